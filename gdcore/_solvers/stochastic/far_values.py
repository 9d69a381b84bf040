"""Under a log link, one far value in a column can outweigh all of a stream's other rows.

They would raise its coefficient again as soon as that row had passed. So the stream remembers each
column's extremes, and lets no far one alone predict much more than the largest y so far.
"""

import numpy as np

from gdcore._data.targets import Targets
from gdcore._types import Array, Matrix

_MARGIN, _LEAST_ROOM = 0.5, 1.0  # in the score: above the largest y, and above the typical score


def extremes_after(earlier: Array | None, X: Matrix, targets: Targets) -> Array | None:
    """The least and the greatest of each column, and last of the scores that would fit y exactly.
    Sparse rows keep none, so that a chunk costs by its entries."""
    if not isinstance(X, np.ndarray):
        return earlier
    rows = slice(None) if targets.weights is None else targets.weights > 0
    with np.errstate(divide="ignore"):
        scores = np.log(targets.y) - (0 if targets.offset is None else targets.offset)
    X, scores = X[rows], scores[rows]
    low, high = np.append(X.min(axis=0), scores.min()), np.append(X.max(axis=0), scores.max())
    if earlier is not None:
        low, high = np.fmin(low, earlier[0]), np.fmax(high, earlier[1])
    return np.array([low, high])


def coef_limits(
    extremes: Array, centres: Array, factors: Array, typical: float, far: float
) -> tuple[Array, Array] | None:
    """For the sides on which a column has reached `far` scales from its centre, if any has."""
    distances = extremes[:, :-1] - centres
    is_far = distances * factors * [[-1], [1]] > far
    if not is_far.any():
        return None
    room = max(extremes[1, -1] + _MARGIN - typical, _LEAST_ROOM)
    limits = np.repeat([[-np.inf], [np.inf]], len(centres), axis=1)
    low, high = np.divide(room, distances, out=limits, where=is_far)
    return low, high
