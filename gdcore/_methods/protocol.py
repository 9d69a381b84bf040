"""What the driver and a method say to each other."""

import math
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from gdcore._binding import core
from gdcore._storage import storable
from gdcore._types import Array


class Verdict(NamedTuple):
    converged: bool
    message: str


class Iterate(NamedTuple):
    """The point after one outer iteration of a solver."""

    x: Array
    loss: float
    lr: float
    verdict: Verdict | None = None  # if it is already known to be the last


Solver: TypeAlias = Generator[Iterate, None, Verdict]
Memory: TypeAlias = dict[str, Any]


@storable("progress", "x unit_weight epochs steps lr_factor memory")
@dataclass
class Progress:
    """Where a run stands: all that `resume` needs beside the settings."""

    x: Array  # the live iterate, flat
    unit_weight: float
    epochs: int = 0
    steps: int = 0
    lr_factor: float = 1.0  # what plateaus have left of the rate
    memory: Memory = field(default_factory=dict)  # the method's own


class History:
    """Columns with a row for each epoch. Rows past `Progress.epochs` are only room."""

    def __init__(self, columns: dict[str, Array] | None = None) -> None:
        self.columns = {name: np.empty(0) for name in ("loss", "lr", "seconds")}
        self.columns |= {k: np.array(v, float) for k, v in (columns or {}).items() if k != "epoch"}
        self._epochs = np.arange(1, len(self.columns["loss"]) + 1)

    def rows(self, name: str, first: int, count: int) -> Array:
        """A view to write into."""
        if first + count > len(self._epochs):
            room = max(first + count, 2 * len(self._epochs))
            self.columns = {
                key: np.concatenate([column, np.full(room - len(column), np.nan)])
                for key, column in self.columns.items()
            }
            self._epochs = np.arange(1, room + 1)
        if name not in self.columns:
            self.columns[name] = np.full(len(self._epochs), np.nan)
        return self.columns[name][first : first + count]

    def until(self, epochs: int) -> dict[str, Array]:
        return {k: v[:epochs] for k, v in ({"epoch": self._epochs} | self.columns).items()}


class Clock:
    """A run's seconds, counted on through every resume."""

    def __init__(self, elapsed: float, allowed: float | None) -> None:
        self.origin = core.seconds() - elapsed
        self.deadline = math.inf if allowed is None else elapsed + allowed
        self.pause = math.inf  # a method returns at the first epoch's end after this

    def now(self) -> float:
        return core.seconds() - self.origin


class Runner(Protocol):
    """A method at work on one objective. It writes to the run's `Progress` and `History`."""

    must_converge: bool

    def advance(self, epochs: int, clock: Clock) -> Verdict | None:
        """Run at most `epochs`. A verdict ends the run; so does `DivergenceError`."""

    def record(self) -> None:
        """Bring `Progress` up to the last whole step, even after an interrupt."""

    def point(self) -> Array:
        """The answer so far, which the caller must not change."""

    def conclude(self) -> tuple[float, Verdict | None]:
        """The loss at `point`, and a verdict if a last look brings one."""
