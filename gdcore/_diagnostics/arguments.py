"""The arguments that every diagnostic takes."""

from gdcore import _threads
from gdcore._data.arrays import as_finite
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.differences import Point, probe
from gdcore._objectives.function import as_objective
from gdcore._objectives.nonlinear import Nonlinear
from gdcore._types import Data


def evaluate_at(
    objective: object, x: Data, threads: int | None = None
) -> tuple[BaseObjective, Point]:
    """Checks the user's objective and x, and finds the value and the gradient there."""
    problem = as_objective(objective)._prepared(x, _threads.requested(threads))
    point = probe(problem, as_finite("x", problem._flat("x", x)))
    has_other_fits = isinstance(problem, Nonlinear) and problem._fits > 1  # one spoils no other
    if not (point.finite or has_other_fits):
        raise ValueError("the objective's value or gradient is not finite at x")
    return problem, point
