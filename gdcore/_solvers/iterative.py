"""Runs a solver that is written as a generator, one outer iteration an epoch."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from gdcore._binding.loop import diverged
from gdcore._errors import DivergenceError
from gdcore._solvers.protocol import Clock, Iterate, RunContext, Solver, Verdict
from gdcore._solvers.state import State
from gdcore._threads import one_blas_thread
from gdcore._types import Array


class Iterative:
    """``solve(x, state)`` makes the generator, from a state of the given `kind`.

    It replaces the state's arrays and never writes into them, so that a `snapshot` at each yield
    is a state to resume from.
    """

    must_converge = True

    def __init__(
        self, context: RunContext, kind: type[State], solve: Callable[[Array, State], Solver]
    ) -> None:
        objective, progress = context.objective, context.progress
        self._objective, self._progress, self._history = objective, progress, context.history
        state = progress.state_of(kind) or kind()
        self._reached = replace(progress, solver_state=state.snapshot())
        self._snapshot = state.snapshot
        self._solver = solve(progress.x.copy(), state)
        self._first_loss = self._loss = objective._value(progress.x)
        self._guard: AbstractContextManager[None] = (
            nullcontext() if objective._calls_user else one_blas_thread
        )

    def advance(self, epochs: int, clock: Clock) -> Verdict | None:
        if not math.isfinite(self._first_loss):
            raise DivergenceError(f"the loss is {self._first_loss} at the start; choose another x0")
        with self._guard:
            for _ in range(epochs):
                verdict = self._iterate(clock)
                if verdict or clock.now() > min(clock.pause, clock.deadline):
                    return verdict
        return None

    def _iterate(self, clock: Clock) -> Verdict | None:
        iterate, before = _next(self._solver), self._reached
        if isinstance(iterate, Verdict):
            return iterate
        if diverged(self._first_loss, iterate.loss) or not np.isfinite(iterate.x).all():
            raise DivergenceError(
                f"the loss went from {self._first_loss:.6g} to {iterate.loss:.6g} in epoch "
                f"{before.epochs + 1}; use a line search, more damping or a lower lr"
            )
        for name, value in (("loss", self._loss), ("lr", iterate.lr), ("seconds", clock.now())):
            self._history.rows(name, before.epochs, 1)[0] = value
        self._reached = replace(  # in one assignment, which an interrupt cannot divide
            before,
            x=np.array(iterate.x, self._objective._dtype).reshape(-1),
            epochs=before.epochs + 1,
            steps=before.steps + 1,
            solver_state=self._snapshot(),
        )
        self._loss = iterate.loss
        return iterate.verdict

    def record(self) -> None:
        vars(self._progress).update(vars(self._reached))

    def point(self) -> Array:
        return self._reached.x

    def known(self) -> None:
        return None

    def conclude(self, verdict: Verdict) -> tuple[float, Verdict]:
        return float(self._loss), verdict


def _next(solver: Solver) -> Iterate | Verdict:
    try:
        return next(solver)
    except StopIteration as stop:
        verdict: Verdict = stop.value
        return verdict
    except RuntimeError as error:
        # Python wraps a StopIteration that leaves a generator. If that generator is one of the
        # solvers, the exception is the objective's, as when its stream of data has run dry.
        cause = error.__cause__
        if not (isinstance(cause, StopIteration) and cause.__traceback__):
            raise
        if not cause.__traceback__.tb_frame.f_globals.get("__name__", "").startswith("gdcore."):
            raise
    raise cause
