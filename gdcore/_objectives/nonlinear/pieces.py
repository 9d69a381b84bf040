"""Each row's loss and gradient, a piece at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gdcore._binding.core import TracedProblem, apply_loss
from gdcore._objectives.nonlinear.fits import Fits
from gdcore._types import Array
from gdcore.losses import _Loss

_PIECE = 2**20  # scores and derivatives


class Piece(NamedTuple):
    """Some rows of some fits."""

    fits: slice
    rows: slice
    y: Array  # (fits, rows)
    weights: Array  # likewise. Where one is 0, so is all that follows.
    values: Array  # likewise
    gradients: Array  # of each row's unweighted loss: (fits, variables or 0, rows)


def pieces(
    native: TracedProblem,
    points: Array,
    data: Fits,
    loss: _Loss | None,
    differentiates: bool,
    threads: int,
) -> Iterator[Piece]:
    """`native` computes in float64, and `points` has a row of parameters for each fit."""
    count, points = len(data.targets.y), points.astype(np.float64)
    per_row = sum(each.size for each in native.score(points[:1], 0, 1, differentiates, 1))
    most_rows = min(_PIECE // per_row + 1, count)
    most_fits = _PIECE // (per_row * most_rows) + 1
    all_weights = np.ones(count) if data.weights is None else data.weights
    all_weights = np.broadcast_to(all_weights.reshape(count, -1), (count, len(points)))
    for fit in range(0, len(points), most_fits):
        for row in range(0, count, most_rows):
            fits, rows = slice(fit, fit + most_fits), slice(row, min(row + most_rows, count))
            length = rows.stop - row
            scores, jacobian = native.score(points[fits], row, length, differentiates, threads)
            y = np.array(data.targets.y.reshape(count, -1)[rows, fits].T, np.float64, order="C")
            weights = all_weights[rows, fits].T * data.is_live[fits, None]
            values, slopes = scores, np.ones_like(scores)
            if loss:
                values, slopes, _ = apply_loss(loss, scores.reshape(scores.shape[1], -1), y.ravel())
            gradients = (slopes.reshape(scores.shape)[:, :, None] * jacobian).sum(axis=1)
            values = np.where(weights == 0, 0, values.reshape(y.shape))
            gradients = np.where(weights[:, None] == 0, 0, gradients)
            yield Piece(fits, rows, y, weights, values, gradients)
