"""What the driver and a solver say to each other."""

import copy
import math
from typing import NamedTuple

from gdcore._binding import core
from gdcore._errors import DivergenceError
from gdcore._objectives.base import BaseObjective
from gdcore._solvers.history import History
from gdcore._solvers.settings import Settings
from gdcore._solvers.state import Progress
from gdcore._types import Array


class Verdict(NamedTuple):
    converged: bool
    message: str


class Trail(list[Array]):
    """The start, and x after each step of a first-order rule.

    Given as the callback of a new run in one process, it is filled by the compiled loop.
    """

    def __call__(self, result: object) -> None:
        """An epoch's end has nothing to add."""


class RunContext(NamedTuple):
    """What a `Runner` is made from. It writes to `progress` and `history`."""

    objective: BaseObjective
    settings: Settings
    progress: Progress
    history: History
    epochs: int  # the most that this call will run
    is_default_start: bool = False  # x is the objective's own, but for any bounds
    trail: Trail | None = None

    @property
    def bounds(self) -> tuple[Array, Array] | None:
        return self.settings.limits(self.objective)


class Clock:
    """A run's seconds, counted on through every resume."""

    def __init__(self, elapsed: float, allowed: float | None) -> None:
        self.origin = core.seconds() - elapsed
        self.deadline = math.inf if allowed is None else elapsed + allowed
        self.pause = math.inf  # a runner returns at the first epoch's end after this

    def now(self) -> float:
        return core.seconds() - self.origin

    def without_pause(self) -> "Clock":
        unbroken = copy.copy(self)
        unbroken.pause = math.inf
        return unbroken


class Runner:
    """A solver at work on one objective, with its `SolverState` in `Progress.solver_state`."""

    must_converge = True  # whether to warn if it does not
    concludes_late = True  # whether `conclude` is worth its time once `max_seconds` have passed
    _evaluated: tuple[float, Array] | None = None  # by `conclude`

    def __init__(self, context: RunContext) -> None:
        self._context, self._objective = context, context.objective
        self._progress, self._history = context.progress, context.history

    def advance(self, epochs: int, clock: Clock) -> Verdict | None:
        """Run at most `epochs`. A verdict ends the run; so does `DivergenceError`."""
        raise NotImplementedError

    def record(self) -> None:
        """Bring `Progress` up to the last whole step, even after an interrupt."""

    def point(self) -> Array:
        """The answer so far, which the caller must not change."""
        return self._progress.x

    def known(self) -> tuple[float, Array] | None:
        """The loss at `point` and a new array of its gradient, if they cost no evaluation."""
        return self._evaluated

    def conclude(self, verdict: Verdict) -> tuple[float, Verdict]:
        """The loss at `point`, and the verdict, which a last look may amend."""
        self._evaluated = self._objective._evaluate(self.point())
        return self._evaluated[0], verdict


def bad_start(loss: float) -> DivergenceError:
    fault = "gradient" if math.isfinite(loss) else "loss"
    return DivergenceError(f"the {fault} is not finite at the start; choose another x0")
