"""Runs a solver that is written as a generator, one outer iteration an epoch."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from gdcore._binding.loop import diverged
from gdcore._errors import DivergenceError
from gdcore._methods.protocol import Clock, History, Iterate, Memory, Progress, Solver, Verdict
from gdcore._objectives.base import BaseObjective
from gdcore._threads import one_blas_thread
from gdcore._types import Array


class Iterative:
    """`solve(x, memory)` makes the generator.

    It replaces the arrays in `memory` and never changes them in place, so that a shallow copy at
    each yield is a state to resume from.
    """

    must_converge = True

    def __init__(
        self,
        solve: Callable[[Array, Memory], Solver],
        objective: BaseObjective,
        progress: Progress,
        history: History,
    ) -> None:
        self._objective, self._progress, self._history = objective, progress, history
        self._memory = dict(progress.memory)
        self._solver = solve(progress.x.copy(), self._memory)
        self._start = self._loss = objective._value(progress.x)
        self._reached = (progress.x, progress.epochs, progress.steps, progress.memory)
        self._guard: AbstractContextManager[None] = (
            nullcontext() if objective._calls_user else one_blas_thread
        )

    def advance(self, epochs: int, clock: Clock) -> Verdict | None:
        if not math.isfinite(self._start):
            raise DivergenceError(f"the loss is {self._start} at the start; choose another x0")
        with self._guard:
            for _ in range(epochs):
                verdict = self._iterate(clock)
                if verdict or clock.now() > min(clock.pause, clock.deadline):
                    return verdict
        return None

    def _iterate(self, clock: Clock) -> Verdict | None:
        iterate = _next(self._solver)
        if isinstance(iterate, Verdict):
            return iterate
        _, epochs, steps, _ = self._reached
        if diverged(self._start, iterate.loss) or not np.isfinite(iterate.x).all():
            raise DivergenceError(
                f"the loss went from {self._start:.6g} to {iterate.loss:.6g} in epoch "
                f"{epochs + 1}; use a line search, more damping or a lower lr"
            )
        for name, value in (("loss", self._loss), ("lr", iterate.lr), ("seconds", clock.now())):
            self._history.rows(name, epochs, 1)[0] = value
        x = np.array(iterate.x, self._objective._dtype).reshape(-1)
        self._reached = (x, epochs + 1, steps + 1, dict(self._memory))
        self._loss = iterate.loss
        return iterate.verdict

    def record(self) -> None:
        progress = self._progress
        progress.x, progress.epochs, progress.steps, progress.memory = self._reached

    def point(self) -> Array:
        return self._reached[0]

    def conclude(self) -> tuple[float, Verdict | None]:
        return float(self._loss), None


def _next(solver: Solver) -> Iterate | Verdict:
    try:
        return next(solver)
    except StopIteration as stop:
        verdict: Verdict = stop.value
        return verdict
    except RuntimeError as error:
        # Python wraps a StopIteration that leaves a generator. If that generator is one of the
        # methods, the exception is the objective's, as when its stream of data has run dry.
        cause = error.__cause__
        if not (isinstance(cause, StopIteration) and cause.__traceback__):
            raise
        if cause.__traceback__.tb_frame.f_globals.get("__package__") != __package__:
            raise
    raise cause
