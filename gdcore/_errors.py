"""Exceptions and warnings."""

import sys
import warnings
from contextvars import ContextVar
from types import FrameType
from typing import Any, TypeAlias

Held: TypeAlias = list[tuple[str, type[Warning]]]
# A worker thread has no line of the user's to name, so it keeps its warnings for its caller.
held_warnings: ContextVar[Held | None] = ContextVar("held_warnings", default=None)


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


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called gdcore, through however many of its layers."""
    if (held := held_warnings.get()) is not None:
        held.append((message, category))
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("gdcore."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
