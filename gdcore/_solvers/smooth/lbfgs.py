"""Runs the compiled L-BFGS solver, of whichever kind, one step an epoch."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, Self, TypeVar

from gdcore._binding.solver import NativeSolver, Outcome
from gdcore._solvers.protocol import Clock, RunContext, Verdict
from gdcore._solvers.state import SolverState, check_vectors
from gdcore._storage import storable
from gdcore._storage.validation import require
from gdcore._types import Array

_SHORTEST_STRETCH = 128  # steps that the history makes room for at first

Native = TypeVar("Native", bound=NativeSolver)


@storable(
    "lbfgs_iteration", "x moves changes steps evaluations pairs reviewed length promised gained"
)
@dataclass(frozen=True, eq=False)
class Iteration:
    """What the iteration hands on from step to step: a field of each kind's `SolverState`.

    The numbers are those of ``Progress`` in ``solver/lbfgs/interface.pxd``.
    """

    x: Array  # in float64, whatever the objective's type
    moves: Array  # the rows of the ring that are in use
    changes: Array
    steps: int
    evaluations: int
    pairs: int
    reviewed: bool
    length: float
    promised: float
    gained: float

    @classmethod
    def of(cls, native: NativeSolver) -> Self:
        """It shares the solver's arrays, so it holds only until the next step."""
        numbers = native.progress
        # A run that has ended is judged afresh if it is resumed, perhaps under another tol.
        numbers["reviewed"] &= numbers.pop("outcome") == Outcome.RUNNING
        pairs = numbers["pairs"]
        return cls(native.x, native.moves[:pairs], native.changes[:pairs], **numbers)

    def restore(self, native: NativeSolver) -> None:
        numbers = vars(self) | {"outcome": Outcome.RUNNING}
        native.x[...] = self.x
        kept = min(self.pairs, len(native.moves))
        if kept == len(self.moves):
            native.moves[:kept], native.changes[:kept] = self.moves, self.changes
        else:  # the memory has changed, and with it the order of the ring
            numbers["pairs"] = 0
        native.progress = numbers

    def check_size(self, size: int) -> None:
        check_vectors(size, self.x)
        shapes = {self.moves.shape, self.changes.shape}
        require(shapes == {(*self.moves.shape[:1], size)}, "the pairs and the iterate")


class LBFGSRunner(ABC, Generic[Native]):
    """Each kind of solver derives from it, and says what it stores and what its outcomes mean."""

    must_converge = True

    def __init__(self, context: RunContext, native: Native, saved: Iteration | None) -> None:
        self._objective, self._native = context.objective, native
        self._progress, self._history = context.progress, context.history
        if saved:
            saved.restore(native)
        self._reported = saved.evaluations if saved else 0
        # The run's counts include those of any solver that ran before this one.
        self._earlier_epochs = self._progress.epochs - native.steps
        self._earlier_steps = self._progress.steps - native.steps

    @abstractmethod
    def _state(self, iteration: Iteration) -> SolverState:
        """The state to store. It may share the solver's arrays, as a snapshot copies them."""

    @abstractmethod
    def _verdict(self, outcome: Outcome) -> Verdict:
        """For any outcome but RUNNING."""

    def advance(self, epochs: int, clock: Clock) -> Verdict | None:
        native, rows = self._native, self._history.rows
        done = self._earlier_epochs + native.steps
        count = min(epochs, max(done, _SHORTEST_STRETCH))
        native.advance(
            rows("loss", done, count), rows("lr", done, count), rows("seconds", done, count), clock
        )
        outcome = native.outcome
        return None if outcome is Outcome.RUNNING else self._verdict(outcome)

    def record(self) -> None:
        iteration = Iteration.of(self._native)
        self._objective._count(iteration.evaluations - self._reported)
        steps, self._reported = iteration.steps, iteration.evaluations
        vars(self._progress).update(  # in one call, which an interrupt cannot divide
            x=self.point(),
            epochs=self._earlier_epochs + steps,
            steps=self._earlier_steps + steps,
            solver_state=self._state(iteration),
        )

    def point(self) -> Array:
        return self._native.x.astype(self._objective._dtype, copy=False)

    def known(self) -> tuple[float, Array] | None:
        return None

    def conclude(self, verdict: Verdict) -> tuple[float, Verdict]:
        loss = self._native.loss
        if math.isnan(loss):  # the run ended before its first pass did
            loss = self._objective._value(self.point())
        return loss, verdict
