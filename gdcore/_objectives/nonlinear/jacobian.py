"""The scores' derivatives by the parameters, a piece at a time, and what follows from them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gdcore._binding.problems import apply_loss
from gdcore._binding.traced import TracedProblem
from gdcore._objectives.nonlinear.fits import Fits
from gdcore._types import Array
from gdcore.losses import _Loss

_PIECE = 2**20  # derivatives


class Piece(NamedTuple):
    """Some rows of some fits. The axes are those of the fits, outputs, variables and rows."""

    fits: slice
    rows: slice
    y: Array  # (fits, rows)
    weights: Array  # likewise. Where one is 0, so is all that follows.
    values: Array  # likewise
    scores: Array  # (fits, outputs, rows)
    slopes: Array  # likewise
    curvatures: Array  # likewise; 0 for softmax
    jacobian: Array

    @property
    def gradients(self) -> Array:
        """Of each row's unweighted loss: (fits, variables, rows)."""
        return np.asarray((self.slopes[:, :, None] * self.jacobian).sum(axis=1))


def pieces(
    native: TracedProblem, points: Array, data: Fits, loss: _Loss | None, threads: int
) -> Iterator[Piece]:
    """`native` computes in float64, and `points` has a row of parameters for each fit."""
    count, points = len(data.targets.y), points.astype(np.float64)
    per_row = max(native.score(points[:1], 0, 1, True, 1)[1].size, 1)
    most_rows = min(_PIECE // per_row + 1, count)
    most_fits = _PIECE // (per_row * most_rows) + 1
    all_weights = np.ones(count) if data.weights is None else data.weights
    all_weights = np.broadcast_to(all_weights.reshape(count, -1), (count, len(points)))
    for fit in range(0, len(points), most_fits):
        for row in range(0, count, most_rows):
            fits, rows = slice(fit, fit + most_fits), slice(row, min(row + most_rows, count))
            scores, jacobian = native.score(points[fits], row, rows.stop - row, True, threads)
            y = np.array(data.targets.y.reshape(count, -1)[rows, fits].T, np.float64, order="C")
            weights = all_weights[rows, fits].T * data.is_live[fits, None]
            if loss is None:
                found = scores.copy(), np.ones_like(scores), np.zeros_like(scores)
            else:
                found = apply_loss(loss, scores.reshape(scores.shape[1], -1), y.ravel())
            values, slopes, curvatures = (each.reshape(len(y), -1, y.shape[1]) for each in found)
            if not weights.all():
                for array in (values, scores, slopes, curvatures, jacobian):
                    np.moveaxis(array, -1, 1)[weights == 0] = 0
            yield Piece(fits, rows, y, weights, values[:, 0], scores, slopes, curvatures, jacobian)
