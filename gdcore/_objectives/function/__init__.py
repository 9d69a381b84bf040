"""The user's own function, in Python or in C."""

from gdcore._objectives.function.objective import Objective, ObjectiveLike, as_objective

__all__ = ["Objective", "ObjectiveLike", "as_objective"]
