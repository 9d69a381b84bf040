"""Ridge regression of several targets, at one strength or many, from the one Hessian they share.

One pass finds the gradient, and so Newton's steps, and a second confirms them. Where that fails for
any target, as on nearly dependent columns or an exact fit, each is left to a solver of its own.
"""

import functools
import operator
from typing import NamedTuple

import numpy as np

from gdcore._binding.core import MOST_HESSIAN_ENTRIES
from gdcore._objectives.linear import Linear
from gdcore._objectives.linear.objective import Block
from gdcore._threads import one_blas_thread
from gdcore._types import Array

PASSES = 2
_PROMISE = 1e-3  # of the median residual, within which each score must be
_DAMPING = 1e-12  # of the Hessian's diagonal: above its rounding, so that repeats have a factor
# Shares below which a difference has lost half of its digits: of a column's mean square, for its
# variance, and of the held-out loss under the weakest penalty, for that under another.
_LEAST_LEFT = 1e-8
# What most residuals should exceed, as a share of their root mean square. In float32 it must leave
# room for the rounding of x.
_LEAST_MEDIAN = {np.float64: 1e-4, np.float32: 0.1}
_NO_THRESHOLD = np.zeros(1)


class Optima(NamedTuple):
    points: Array  # (strengths, targets, size of a target's x)
    losses: Array  # (strengths, targets)
    baselines: Array  # each target's loss with an intercept alone


class _Expansion(NamedTuple):
    """The targets' losses about a point for each, without the penalty. It is exact."""

    hessian: Array
    points: Array
    gradients: Array
    losses: Array
    beyond: Array  # the weight of the rows whose residuals there exceed a threshold

    def at(self, points: Array) -> tuple[Array, Array]:
        """The losses and the gradients."""
        moves = np.subtract(points, self.points, dtype=np.float64)
        gradients = self.gradients + moves @ self.hessian
        return self.losses + _dots(self.gradients + gradients, moves) / 2, gradients


def suits(linear: Linear) -> bool:
    """Whether `solve` is worth trying, given that there is no L1 penalty."""
    shape, targets = linear._data_shape, linear._targets
    is_quadratic = targets.loss._constant_curvature and not linear._penalty.bounds
    is_narrow = (shape.columns + 1) ** 2 <= min(shape.entries, MOST_HESSIAN_ENTRIES)
    return is_quadratic and is_narrow and targets.models > 1


def solve(linear: Linear, strengths: Array, held_out: Linear | None = None) -> Optima | None:
    """The `strengths` of L2 take the place of the objective's. With `held_out` rows, the losses
    are theirs, without the penalty."""
    width, count = linear._width, linear._targets.outputs
    factors = np.zeros(width + linear._intercept)
    factors[:width] = 1 if linear._penalty.l2_factors is None else linear._penalty.l2_factors
    l2, weakest = strengths[:, None, None] * factors, strengths.argmin()
    with np.errstate(all="ignore"), one_blas_thread.for_numpy():
        hessian = _hessian(linear)
        if not (inverses := _inverses(hessian, width, factors, strengths)):
            return None
        basis, scales = inverses
        start = _expansion(linear, hessian, np.zeros((count, len(factors))))
        points = -(start.gradients @ basis * scales) @ basis.T
        gradients = start.gradients + points @ hessian + l2 * points
        losses, _ = start.at(points[weakest])
        points -= (gradients @ basis * scales) @ basis.T  # undoes the damping
        points = points.astype(linear._dtype, copy=False)

        units = _LEAST_MEDIAN[linear._dtype.type] * np.sqrt(2 * np.abs(losses))
        end = _expansion(linear, hessian, points[weakest], units)
        losses, gradients = end.at(points)
        losses += _dots(l2 * points, points) / 2
        # A further step would move no score by more, were all its gain on the lightest row.
        slopes = (gradients + l2 * points) @ basis
        least_share = linear._reduce_blocks(_least_share, min, 1)
        moves = np.sqrt(_dots(slopes * scales, slopes) / least_share)
        is_sound = (moves <= _PROMISE * units) & (end.beyond > 0.5)
        if held_out:
            losses, _ = _expansion(held_out, _hessian(held_out), points[weakest]).at(points)
            is_sound &= losses >= _LEAST_LEFT * losses[weakest]
    baselines = start.losses - (start.gradients[:, width:] ** 2).sum(axis=1) / 2
    return Optima(points, losses, baselines) if is_sound.all() else None


def _inverses(
    hessian: Array, width: int, factors: Array, strengths: Array
) -> tuple[Array, Array] | None:
    """A basis B and each strength's scales s, so that its Hessian has about the inverse B s Bᵀ."""
    squares, least = hessian.diagonal(), strengths.min()
    variances = squares[:width] - (hessian[:width, width:] ** 2).sum(axis=1)
    if not (variances >= _LEAST_LEFT * squares[:width]).all():
        return None
    added = _DAMPING * squares + least * factors + (squares == 0)
    try:
        basis = np.linalg.inv(np.linalg.cholesky(hessian + np.diag(added)).T)
        if len(strengths) == 1:
            return basis, np.ones((1, 1, 1))
        rates, rotation = np.linalg.eigh(basis.T * factors @ basis)
    except np.linalg.LinAlgError:
        return None
    return basis @ rotation, 1 / (1 + (strengths[:, None, None] - least) * rates.clip(0))


def _dots(first: Array, second: Array) -> Array:
    return np.asarray(np.einsum("...j,...j", first, second))


def _hessian(linear: Linear) -> Array:
    size = linear._width + linear._intercept
    hessian: Array = linear._reduce_blocks(_share_of_hessian, operator.add, size**2)
    return hessian[:size, :size]


def _expansion(
    linear: Linear, hessian: Array, points: Array, thresholds: Array = _NO_THRESHOLD
) -> _Expansion:
    function = functools.partial(_share_of_sums, points, thresholds)
    sums = linear._reduce_blocks(function, operator.add, points.size)
    return _Expansion(hessian, points, sums[:, : len(hessian)], sums[:, -2], sums[:, -1])


def _share_of_hessian(block: Block) -> Array:
    zeros = np.zeros(block.X.shape[1] + 1)
    return block.with_targets(block.targets.target(0), {}).passes().hessian(zeros, zeros, True)


def _share_of_sums(points: Array, thresholds: Array, block: Block) -> Array:
    """A row for each target: its gradient with an intercept, its loss and its weight `beyond`."""
    count, width = len(points), block.X.shape[1]
    x = np.zeros(count * (width + 1))
    x[: points.size] = np.concatenate([points[:, :width], points[:, width:]], axis=None)
    sums = block.passes().each_target(x, thresholds)
    by_coef, others = sums[: count * width], sums[count * width :]
    return np.concatenate([by_coef.reshape(count, width), others.reshape(3, count).T], axis=1)


def _least_share(block: Block) -> float:
    shares = block.share * block.targets.shares
    return float(shares.min(where=shares > 0, initial=1))
