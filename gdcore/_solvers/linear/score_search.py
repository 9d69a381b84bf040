"""How far to step. The search needs only the rows' scores, so it does not read X."""

import math
from collections.abc import Callable

import numpy as np

from gdcore._solvers.linear.problem import Point, Problem
from gdcore._types import Array

# A whole step is kept if it leaves at most this share of the slope.
GOOD_ENOUGH = 0.7
ARMIJO = 0.02  # the share of the first slope that a step must keep on average
LONGEST = 1e6


def find_zero(
    slope: Callable[[float], float],
    at_zero: float,
    at_one: float,
    share: float,
) -> float:
    """A length at which an increasing `slope` has at most `share` of its size at 0.

    A slope that overflows counts as positive. Failing that, the result is the longest
    length known to lead downhill.
    """
    low, below, high, above = 0.0, at_zero, math.inf, math.inf
    length, value, shrink, moved_low = 1.0, at_one, 0.25, False
    for _ in range(60):
        if abs(value) <= -share * at_zero:
            return length
        stuck = moved_low == (value < 0)
        moved_low = value < 0
        if moved_low:
            low, below = length, value
        else:
            high, above = length, value if value > 0 else math.inf
        if low >= LONGEST or low >= high * (1 - 1e-3 * share):
            break
        if high == math.inf:
            secant = at_zero / (at_zero - below) if below > at_zero else math.inf
            length = min(low * min(max(secant, 2.0), 8.0), LONGEST)
        elif low == 0 and stuck and high < 1:
            # A Newton step from a flat place can be too long by any power of ten.
            length, shrink = high * shrink, max(shrink**2, 1e-20)
        elif low > 0 and (stuck or high > 8 * low):
            length = math.sqrt(low * high)
        else:
            length = low + (high - low) * min(max(below / (below - above), 0.1), 0.9)
        value = slope(length)
    return low


def search(problem: Problem, start: Point, step: Array, negligible: float) -> tuple[Point, float]:
    """A lower point along `step` and the length taken, or `start` and 0.

    Slopes decide, as they keep their digits where values have lost them.
    """

    def slope_at(point: Point, side: int) -> float:
        smooth = float(np.vdot(point.gradient, step))
        return smooth + problem.l1_slope(point.theta, step, side)

    def slope(length: float) -> float:
        theta = start.theta + length * step
        data = problem.passes.slope(start.raw, whole.raw, length, start.width)
        ridge = problem.l2 * float(np.vdot(theta[:, :-1], step[:, :-1]))
        return data + ridge + problem.l1_slope(theta, step, -1)

    at_zero = slope_at(start, 1)
    if not at_zero < 0:
        return start, 0.0
    noise = negligible + 1e-10 * abs(start.value)

    def is_lower(point: Point, length: float) -> bool:
        return point.value <= start.value + ARMIJO * length * at_zero + noise

    whole = problem.evaluate(start.theta + step, start.width)
    at_one = slope_at(whole, -1)
    # Going on past a coefficient that has just reached zero would lose that zero.
    zeroed = problem.l1 and np.any((whole.theta == 0) & (step != 0))
    flat = abs(at_one) <= -GOOD_ENOUGH * at_zero or -at_zero < 1e-6 * noise
    if (flat or (zeroed and at_one < 0)) and is_lower(whole, 1.0):
        return whole, 1.0
    # The search aims just short of the minimum. Where the loss levels off for good, as along a
    # column that separates some rows, that keeps the weights from running far out.
    aim = 3 * ARMIJO * at_zero
    for share in (0.05, 1e-4):
        length = find_zero(lambda length: slope(length) - aim, at_zero - aim, at_one - aim, share)
        point = problem.evaluate(start.theta + length * step, start.width)
        if is_lower(point, length):
            return point, length
    return start, 0.0
