"""Runs a compiled solver, of whichever kind, one step an epoch."""

import math
from typing import Generic, TypeVar

import numpy as np

from gdcore._binding.core import NativeSolver
from gdcore._binding.records import Outcome
from gdcore._solvers.hint import Hint
from gdcore._solvers.protocol import Clock, RunContext, Runner, Verdict
from gdcore._types import Array

_SHORTEST_STRETCH = 128  # steps that the history makes room for at first

Native = TypeVar("Native", bound=NativeSolver)


class CompiledRunner(Runner, Generic[Native]):
    """Each kind of solver derives from it, and says what its outcomes mean."""

    def __init__(self, context: RunContext, native: Native) -> None:
        super().__init__(context)
        self._native = native
        if hint := self._progress.state_of(Hint):
            try:
                native.restore(hint.numbers, hint.arrays)
            except (KeyError, OverflowError, TypeError) as error:
                raise ValueError(f"the saved solver's progress is damaged: {error!r}") from None
        self._reported, self._is_recorded = native.evaluations, False
        # The run's counts include those of any solver that ran before this one.
        self._earlier_epochs = self._progress.epochs - native.steps
        self._earlier_steps = self._progress.steps - native.steps

    def _verdict(self, outcome: Outcome) -> Verdict:
        """For any outcome but RUNNING."""
        raise NotImplementedError

    def advance(self, epochs: int, clock: Clock) -> Verdict | None:
        native = self._native
        done = self._earlier_epochs + native.steps
        count = min(epochs, max(done, _SHORTEST_STRETCH))
        self._is_recorded = False
        native.advance(*self._history.log(done, count), clock)
        outcome = native.outcome
        return None if outcome is Outcome.RUNNING else self._verdict(outcome)

    def record(self) -> None:
        if self._is_recorded:
            return
        native = self._native
        self._objective._count(native.evaluations - self._reported)
        self._reported = native.evaluations
        vars(self._progress).update(  # in one call, which an interrupt cannot divide
            x=self.point(),
            epochs=self._earlier_epochs + native.steps,
            steps=self._earlier_steps + native.steps,
            solver_state=Hint.of(native),
        )
        self._is_recorded = True

    def point(self) -> Array:
        if self._objective._dtype == np.float64:
            return self._native.x
        with np.errstate(over="ignore"):
            return self._native.x.astype(np.float32)

    def known(self) -> tuple[float, Array] | None:
        if (gradient := self._native.gradient) is None:
            return self._evaluated
        return self._native.loss, gradient.astype(self._objective._dtype, copy=False)

    def conclude(self, verdict: Verdict) -> tuple[float, Verdict]:
        if math.isnan(self._native.loss):  # the run ended before its first pass did
            return super().conclude(verdict)
        return self._native.loss, verdict
