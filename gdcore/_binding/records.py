"""What the compiled loop tells of itself, as Python values."""

import enum
import math
from dataclasses import dataclass, field


class LoopExit(enum.Enum):
    """Why the loop returned."""

    FINISHED = enum.auto()  # it ran all its epochs, or paused between two
    STOPPED = enum.auto()  # by the deadline, perhaps within an epoch
    DIVERGED = enum.auto()  # and rolled back
    CONVERGED = enum.auto()


@dataclass(frozen=True)
class Cursor:
    """How far a run has come: the struct of this name in ``interface.pxd``."""

    epoch: int = 0
    batch: int = 0
    steps: int = 0  # of this rule, for its bias corrections
    averaged: int = 0  # iterates in the total
    seen: int = 0  # rows of this epoch
    loss_sum: float = 0.0  # over those rows
    penalty: float = 0.0  # at the epoch's start
    start: float = math.nan  # the loss that divergence is judged by; NaN takes the first one
    scalars: dict[str, float] = field(default_factory=dict)  # the rule's; zero if left out
