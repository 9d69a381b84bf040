"""What a stream needs to know of the rows behind a fit, so that it can go on from there."""

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np

from gdcore._binding.core import apply_loss
from gdcore._data.moments import Moments, share_filled
from gdcore._data.outliers import OUTLYING, winsorized
from gdcore._data.sparse import is_sparse, stacked, without_empty_columns
from gdcore._objectives.linear.objective import Block, Linear
from gdcore._storage import storable
from gdcore._types import Array, Matrix
from gdcore.losses import _Loss

SKETCHED_ROWS = 128
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2  # its multiples spread evenly, in step with no period
# A fit's own rows understate its errors. Slopes count as at least this share of a constant's.
_LEAST_SLOPE = 0.1
_LEAST_SIZE = 1e-100  # of a coefficient that tells a scale whose square is finite

_Sample: TypeAlias = tuple[Matrix, Array, Array]  # X, y and the offsets


@storable("fit_sketch", "columns means variances filled slope_squares levels spreads")
@dataclass(frozen=True, eq=False)
class Sketch:
    """Statistics of a sample of the rows, but none of those rows."""

    columns: Array  # those that have entries there
    means: Array  # of these columns
    variances: Array
    filled: Array  # their shares of non-zero entries
    # For each output: the mean square of the loss's slope, and a regression's `ScoreRange`.
    slope_squares: Array
    levels: Array
    spreads: Array

    @classmethod
    def deferred(cls, linear: Linear, x: Array) -> Callable[[], Self]:
        """Most fits never go on, so the sums wait. Until then only the sample is held."""
        blocks = linear._reduce_blocks(_sample, operator.add, SKETCHED_ROWS * linear._width)
        outline = linear._targets.loss, linear._targets.outputs, linear._intercept
        return functools.partial(cls._of, blocks, x, *outline)

    @classmethod
    def _of(
        cls, blocks: list[_Sample], x: Array, loss: _Loss, outputs: int, intercept: bool
    ) -> Self:
        parts, y, offset = zip(*blocks, strict=True)
        X = stacked(parts)
        X, columns = without_empty_columns(X) if is_sparse(X) else (X, np.arange(X.shape[1]))
        coefs, intercepts = np.split(x.astype(np.float64), [x.size - outputs * intercept])
        scores = X @ coefs.reshape(outputs, -1)[:, columns].T + (intercepts if intercept else 0)
        shares = np.full(X.shape[0], 1 / X.shape[0])
        moments, filled = Moments.of(X, shares, threads=1), share_filled(X, shares)
        by_column = (each[filled > 0] for each in (columns, moments.mean, moments.variance, filled))
        return cls(*by_column, *_of_outputs(loss, scores, np.vstack(y), np.vstack(offset)))

    @classmethod
    def guessed(
        cls, chunk: Linear, x: Array, weight: float, mean_loss: float, converged: bool
    ) -> Self:
        """For an x that was fitted to unknown rows of so much weight. A chunk may show little of a
        column's range, so the column's coefficients speak for it too.

        In units of the scores' spread, a column adds between about one over the root of the rows,
        as noise does, and one. The guess is the geometric mean of the two.
        """
        sketch, loss = cls.deferred(chunk, x)(), chunk._loss
        # A few rows may also fit by chance, so slopes count as at least those of a wrong score.
        unit, spreads, level = 1.0, sketch.spreads, float(sketch.levels[0])
        if loss._classifies:
            z, y = 0.0, 1.0
        elif loss._log_link:
            z, y = loss._score_for(level) + 0.5, level
        else:
            error = max(mean_loss, 0) ** (1 / loss._unit_power) if loss._unit_power else 0
            if not loss._constant_curvature:  # outliers may make up most of a robust loss
                error = min(error, OUTLYING * (spreads[0] or abs(level)))
            spreads = np.maximum(spreads, error)
            unit = float(spreads[0])
            z, y = level + unit, level
        slopes = apply_loss(loss, np.full((len(spreads), 1), z), np.array([y]))[1]
        squares = np.maximum(sketch.slope_squares, np.square(slopes).mean())

        sizes = np.abs(chunk._by_target(x)[:, sketch.columns], dtype=np.float64).max(axis=0)
        rows = max(weight / chunk._mean_weight, 1)
        added = unit / rows**0.25
        scales = np.divide(added, sizes, np.abs(sketch.means), where=sizes > _LEAST_SIZE * added)
        if not converged or rows <= chunk.n_samples:
            # Small coefficients may only be unlearned. A trend would have this range at most.
            seen = np.sqrt(sketch.variances) * rows / chunk.n_samples
            scales = np.minimum(scales, seen if chunk.n_samples > 1 else np.abs(sketch.means))
        is_full = sketch.filled > 1 - 1e-12  # the others' zeros show their range
        variances = np.maximum(sketch.variances, is_full * scales**2)
        return replace(sketch, variances=variances, slope_squares=squares, spreads=spreads)

    def target(self, number: int) -> Self:
        """For one of several."""
        own = slice(number, number + 1)
        squares, levels, spreads = self.slope_squares[own], self.levels[own], self.spreads[own]
        return replace(self, slope_squares=squares, levels=levels, spreads=spreads)

    def widened(self, places: Array, fills: Array) -> Self:
        """As `ImplicitStream.widened`."""
        filled = np.flatnonzero(fills)
        return replace(
            self,
            columns=np.append(places[self.columns], filled),
            means=np.append(self.means, fills[filled]),
            variances=np.append(self.variances, np.zeros(len(filled))),
            filled=np.append(self.filled, np.ones(len(filled))),
        )


def _sample(block: Block) -> list[_Sample]:
    """Rows are drawn by their weights."""
    targets = block.targets
    points = np.sort(np.arange(math.ceil(SKETCHED_ROWS * block.share)) * _GOLDEN_RATIO % 1)
    rows = (points * block.linear.n_samples).astype(np.intp)
    if targets.weights is not None:
        ends = np.cumsum(targets.shares)
        rows = ends.searchsorted(points * ends[-1], side="right")
    picked = functools.partial(_as_table, rows)
    offset = np.zeros((len(rows), 1)) if targets.offset is None else picked(targets.offset)
    return [(block.X[rows], picked(targets.y), offset)]


def _as_table(rows: Array, values: Array) -> Array:
    return values[rows].reshape(len(rows), -1).astype(np.float64)


def _of_outputs(loss: _Loss, scores: Array, y: Array, offset: Array) -> tuple[Array, ...]:
    """As in a `Sketch`. The arguments have a row for each sampled one."""
    outputs = scores.shape[1]
    if not loss._multiclass and y.shape[1] < outputs:  # each class against the rest
        y = 1.0 * (y == np.arange(outputs))

    def slope_squares(at: Array) -> Array:
        z = np.ascontiguousarray((at + offset).T)
        slopes = apply_loss(loss, z if loss._multiclass else z.reshape(1, -1), y.T.ravel())[1]
        return np.asarray(np.square(slopes.reshape(z.shape)).mean(axis=1))

    levels = spreads = np.zeros(outputs)
    with np.errstate(all="ignore"):
        if loss._log_link:
            levels = np.exp(scores + offset).mean(axis=0)
        elif not loss._classifies:
            levels = np.median(y - offset, axis=0)
            spreads = np.abs(np.apply_along_axis(winsorized, 0, y - offset) - levels).mean(axis=0)
        constant = np.broadcast_to(scores.mean(axis=0) * (not loss._classifies), scores.shape)
        squares = np.maximum(slope_squares(scores), _LEAST_SLOPE**2 * slope_squares(constant))
    return tuple(np.nan_to_num(each, posinf=0) for each in (squares, levels, spreads))
