"""Least squares on several targets at once, from the one Hessian that they share.

One pass finds Newton's step for them all, and a second confirms it. Where that fails for any, as on
dependent columns or an exact fit, each is left to a solver of its own.
"""

import functools
import operator
from typing import NamedTuple

import numpy as np

from gdcore._binding.core import MOST_HESSIAN_ENTRIES
from gdcore._objectives.linear.curvature import share_of_hessian
from gdcore._objectives.linear.objective import Block
from gdcore._objectives.protocols import BlockwiseLinear
from gdcore._threads import one_blas_thread
from gdcore._types import Array

PASSES = 2
_PROMISE = 1e-3  # of the median residual, within which each score must be
_WORST_CONDITION = 1e10  # of the scaled Hessian, whose inverse then has some digits left
# What most residuals should exceed, as a share of their root mean square. In float32 it must leave
# room for the rounding of x.
_LEAST_MEDIAN = {"float64": 1e-4, "float32": 0.1}


class Optimum(NamedTuple):
    x: Array
    first_loss: float  # of an intercept alone
    loss: float


class _Sums(NamedTuple):
    """With a row or an entry for each target."""

    gradients: Array
    losses: Array
    beyond: Array  # the weight of the rows whose residuals exceed a threshold


def suits(linear: BlockwiseLinear) -> bool:
    shape, penalty = linear._data_shape, linear._penalty
    is_quadratic = linear._targets.loss._constant_curvature and not (penalty.l1 or penalty.bounds)
    return is_quadratic and (shape.columns + 1) ** 2 <= min(shape.entries, MOST_HESSIAN_ENTRIES)


def solve(linear: BlockwiseLinear) -> list[Optimum] | None:
    width, count = linear._data_shape.columns, linear._targets.outputs
    zeros = np.zeros((count, width + linear._intercept))
    with np.errstate(all="ignore"), one_blas_thread.for_numpy():
        function = functools.partial(_share_of_hessian, zeros[0])
        inverse = _inverse(linear._reduce_blocks(function, operator.add, zeros[0].size ** 2))
        if inverse is None:
            return None
        start = _sums(linear, zeros, np.zeros(count))
        points = (-start.gradients @ inverse).astype(linear._dtype)
        left = np.abs(start.losses + np.sum(start.gradients * points, axis=1) / 2)
        units = _LEAST_MEDIAN[linear._dtype.name] * np.sqrt(2 * left)
        end = _sums(linear, points.astype(np.float64), units)
        # A further step would move no score by more, were all its gain on the lightest row.
        gains = np.sum(end.gradients @ inverse * end.gradients, axis=1)
        moves = np.sqrt(np.abs(gains) / linear._reduce_blocks(_least_share, min, 1))
    if not ((moves <= _PROMISE * units) & (end.beyond > 0.5)).all():
        return None
    baselines = start.losses - np.sum(start.gradients[:, width:] ** 2, axis=1) / 2
    return list(map(Optimum, points, baselines.tolist(), end.losses.tolist()))


def _inverse(hessian: Array) -> Array | None:
    scales = np.outer(*2 * [np.diag(hessian) ** -0.5])
    try:
        inverse = np.linalg.inv(hessian * scales)
    except np.linalg.LinAlgError:
        return None
    return inverse * scales if np.linalg.norm(inverse, 1) < _WORST_CONDITION else None


def _sums(linear: BlockwiseLinear, points: Array, thresholds: Array) -> _Sums:
    """With the penalty, at a point for each target."""
    count, width = len(points), linear._data_shape.columns
    coefs, intercepts = points[:, :width], points[:, width:].sum(axis=1)
    function = functools.partial(_share_of_sums, np.append(coefs, intercepts), thresholds)
    sums = linear._reduce_blocks(function, operator.add, points.size)
    by_intercept, losses, beyond = sums[coefs.size :].reshape(3, count)
    pulls = linear._penalty.strengths(width)[0] * coefs
    gradients = np.column_stack([sums[: coefs.size].reshape(coefs.shape) + pulls, by_intercept])
    return _Sums(gradients[:, : points.shape[1]], losses + np.sum(pulls * coefs, 1) / 2, beyond)


def _share_of_hessian(x: Array, block: Block) -> Array:
    return share_of_hessian(x, None, block.with_targets(block.targets.target(0), {}))


def _share_of_sums(x: Array, thresholds: Array, block: Block) -> Array:
    return block.passes().each_target(x, thresholds)


def _least_share(block: Block) -> float:
    shares = block.share * block.targets.shares
    return float(shares.min(where=shares > 0, initial=1))
