"""`Nonlinear`: a model that the user writes in NumPy, for one row."""

from gdcore._objectives.nonlinear.objective import Nonlinear

__all__ = ["Nonlinear"]
