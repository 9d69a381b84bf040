"""The Hessian from differences of the gradient, with steps that suit each parameter's scale."""

import math
from typing import NamedTuple

import numpy as np

from gdcore._objectives.base import BaseObjective
from gdcore._types import Array

# A step relative to the parameter is nearly always right. A parameter at or near zero says
# nothing of its scale, so these sizes are tried next.
_FALLBACK_SIZES = (1.0, 1e-3, 1e-6, 1e-9, 1e-12)
_ACCEPTABLE_ERROR = 1e-3


class Point(NamedTuple):
    """An x with the objective's value and gradient there, the gradient in float64."""

    x: Array
    loss: float
    gradient: Array

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.loss) and np.isfinite(self.gradient).all())


def probe(objective: BaseObjective, x: Array) -> Point:
    """Evaluate at a trial point, which may well overflow or lie outside the domain."""
    with np.errstate(all="ignore"):
        x = x.astype(objective._dtype)
        loss, gradient = objective._evaluate(x)
    return Point(x, float(loss), np.array(gradient, dtype=np.float64))


def difference_hessian(objective: BaseObjective, center: Point) -> Array:
    """The Hessian from central differences of the gradient: about two gradients a parameter."""
    size = center.x.size
    hessian = np.empty((size, size))
    for index in range(size):
        hessian[index] = _hessian_row(objective, center, index)
    hessian += hessian.T
    hessian *= 0.5
    return hessian


def _hessian_row(objective: BaseObjective, center: Point, index: int) -> Array:
    """One row of the Hessian, from the first step that is neither too long nor too short."""
    x, eps = center.x, float(np.finfo(objective._dtype).eps)
    size, shift = abs(float(x[index])), np.zeros(x.size)
    best, least_error = np.full(x.size, np.nan), np.nan
    for unit in dict.fromkeys((size, *_FALLBACK_SIZES)):
        shift[index] = unit * eps ** (1 / 3)
        if shift[index] <= max(4 * eps * size, np.finfo(x.dtype).tiny):
            continue
        below, above = probe(objective, x - shift), probe(objective, x + shift)
        width = float(above.x[index]) - float(below.x[index])
        if not (below.finite and above.finite):
            continue
        error = _relative_error(below, center, above, index, width, eps)
        if np.isnan(least_error) or error < least_error:
            best, least_error = (above.gradient - below.gradient) / width, error
        if error < _ACCEPTABLE_ERROR:
            break
    return best


def _relative_error(
    below: Point, center: Point, above: Point, index: int, width: float, eps: float
) -> float:
    """Estimate the error of a diagonal entry, by how far the three points are from a parabola."""
    low, middle, high = (float(point.gradient[index]) for point in (below, center, above))
    rise = (high - low) * width / 4  # A parabola's second difference.
    if rise == 0:
        return np.inf
    bend = abs(high - 2 * middle + low) / abs(high - low)
    # A gradient that saturates on both sides looks linear, so compare the values too.
    mismatch = abs(above.loss - 2 * center.loss + below.loss - rise)
    mismatch = max(mismatch - eps**0.5 * abs(center.loss), 0.0) / abs(rise)
    rounding = eps * math.sqrt(abs(center.loss / rise))
    return bend + mismatch + rounding
