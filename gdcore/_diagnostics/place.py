"""The objective and the point that every diagnostic is asked about."""

from typing import Any

from gdcore import _threads
from gdcore._data.arrays import as_finite
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.differences import Point, probe
from gdcore._objectives.function import as_objective


def locate(objective: Any, x: Any, threads: int | None = None) -> tuple[BaseObjective, Point]:
    """Check the user's arguments, and evaluate the one at the other."""
    problem = as_objective(objective)._prepared(x, _threads.requested(threads))
    point = probe(problem, as_finite("x", problem._flat("x", x)))
    if not point.finite:
        raise ValueError("the objective's value or gradient is not finite at x")
    return problem, point
