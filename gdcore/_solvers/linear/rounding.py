"""Losses with a kink are solved as a sequence of smooth ones, rounded ever more narrowly.

Huber's loss is among them while its `delta` is small beside the residuals, since it then
behaves as the absolute loss does.
"""

from gdcore._solvers.linear.baseline import Baseline
from gdcore._solvers.linear.passes import Facts
from gdcore._solvers.linear.problem import Point

KINKED = ("hinge", "absolute", "quantile")
NARROWING = 0.2


def first_width(facts: Facts, baseline: Baseline) -> float:
    sharp_huber = facts.loss == "huber" and baseline.unit > facts.parameter
    return baseline.unit if facts.loss in KINKED or sharp_huber else 0.0


def next_width(facts: Facts, point: Point, target: float) -> float:
    if facts.loss == "huber":
        width = point.width * NARROWING
        return width if width > facts.parameter else 0.0
    # The slack falls at least in proportion to the width.
    needed = 0.5 * target / point.slack if point.slack > 0 else 1.0
    return point.width * min(max(needed, NARROWING), 0.7)
