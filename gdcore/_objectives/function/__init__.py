"""The user's own function, in Python or in C."""

from gdcore._objectives.function.objective import Objective, as_objective

__all__ = ["Objective", "as_objective"]
