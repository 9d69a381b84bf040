"""Exceptions and warnings."""

from typing import Any


class DivergenceError(ArithmeticError):
    """The loss is not finite, or is far above its start.

    Attributes
    ----------
    result : Result
        The last good state, from which `resume` can go on with a lower rate.
    """

    result: Any = None


class ConvergenceWarning(UserWarning):
    """A run that was to converge stopped before it did."""


class TooLargeError(MemoryError, ValueError):
    """The arguments ask for more memory than there is."""
