"""The line search of the Newton and quasi-Newton methods."""

import math
from typing import NamedTuple

import numpy as np

from gdcore._objectives.base import BaseObjective
from gdcore._objectives.differences import Point, probe
from gdcore._types import Array

# The Wolfe conditions' usual constants for Newton-like steps, which seldom need shortening.
_ARMIJO = 1e-4
_CURVATURE = 0.9
_MAX_TRIALS = 60


class Trial(NamedTuple):
    """A point on the line, its distance in units of the direction, and the slope there."""

    point: Point
    length: float
    slope: float


def rounding_error(point: Point) -> float:
    """A change in the loss that may be rounding alone."""
    return 16 * float(np.finfo(point.x.dtype).eps) * abs(point.loss)


def move(objective: BaseObjective, start: Point, direction: Array, length: float) -> Trial:
    """Evaluate the objective at `length` times `direction` from `start`."""
    with np.errstate(all="ignore"):
        point = probe(objective, start.x + length * direction)
        return Trial(point, length, float(point.gradient @ direction))


def search(
    objective: BaseObjective,
    start: Point,
    direction: Array,
    length: float = 1.0,
    longest: float = math.inf,
) -> Trial | None:
    """Find a step that meets the strong Wolfe conditions, trying `length` first.

    Failing that, return the lowest point seen, or None if none is lower than the start.
    """
    origin = Trial(start, 0.0, float(start.gradient @ direction))
    noise = rounding_error(start)
    low, high = origin, None
    for _ in range(_MAX_TRIALS):
        trial = move(objective, start, direction, length)
        point = trial.point
        if high is not None and np.array_equal(point.x, low.point.x):
            break
        # Near a minimum, rounding hides changes of the value long before those of the slope. So
        # a value rejects a step only if it is too high by more than its rounding error.
        ceiling = min(start.loss + _ARMIJO * length * origin.slope, low.point.loss) + noise
        if not (point.finite and point.loss <= ceiling):
            high = trial
        elif abs(trial.slope) <= _CURVATURE * abs(origin.slope):
            return trial
        elif trial.slope > 0:
            high = trial
        else:
            low = trial
        if high is not None:
            length = _interpolate(low, high)
        elif length < longest:
            length = min(4 * length, longest)
        else:
            break
    return low if low.point.loss < start.loss - noise else None


def _interpolate(low: Trial, high: Trial) -> float:
    """The minimum of the cubic through two trials, kept well inside them."""
    width = high.length - low.length
    fraction = 0.1
    if high.point.finite:
        with np.errstate(all="ignore"):
            secant = np.float64(high.point.loss - low.point.loss) / width
            excess = low.slope + high.slope - 3 * secant
            root = np.sqrt(excess * excess - low.slope * high.slope)
            cubic = 1 - (high.slope + root - excess) / (high.slope - low.slope + 2 * root)
        if np.isfinite(cubic):
            fraction = min(max(float(cubic), 0.1), 0.7)
    return low.length + fraction * width
