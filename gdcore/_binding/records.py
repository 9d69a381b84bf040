"""What the kernels tell of themselves, as Python values."""

import math
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto

# These are in the order of the solver's enums of the same names, which explain them.
Outcome = IntEnum("Outcome", "RUNNING OPTIMAL STALLED UNBOUNDED MERGED LOST_IN_FLOAT32", start=0)
Finding = IntEnum(
    "Finding",
    "UNDECIDED AT_MINIMUM AT_PRECISION NO_DESCENT AT_WALL ENDLESS_FALL ENDLESS_TAIL BAD_START",
    start=0,
)
EstimateKind = IntEnum("EstimateKind", "WHOLE ROW_SPACE BLOCKS BY_COLUMN", start=0)
Method = IntEnum("Method", "BY_GRAM BY_COPY EVERY_COLUMN", start=0)


class LoopExit(Enum):
    """Why the loop returned."""

    FINISHED = auto()  # it ran all its epochs, or paused between two
    STOPPED = auto()  # by the deadline, perhaps within an epoch
    DIVERGED = auto()  # and rolled back
    CONVERGED = auto()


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
