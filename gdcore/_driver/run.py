"""The loop around a method: validation, plateaus, checkpoints, callbacks and the way out."""

import copy
import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Never

import numpy as np

from gdcore import _checks
from gdcore._binding.core import diverged
from gdcore._data.state import copied
from gdcore._driver.result import Result, RunState
from gdcore._errors import ConvergenceWarning, DivergenceError, warn
from gdcore._objectives.base import BaseObjective
from gdcore._solvers.protocol import Clock, RunContext, Trail, Verdict
from gdcore._solvers.select import choose
from gdcore._storage import files
from gdcore._types import Array

if TYPE_CHECKING:
    from tqdm import tqdm

_RUNNING = Verdict(False, "running")
_BAR_INTERVAL = 0.1  # seconds
# Checkpoints skip epochs once they have taken more than this many seconds plus this share of a run.
_FREE_SAVING, _SAVING_SHARE = 1.0, 0.1


class Driver:
    """One call of `minimize` or `resume`. Its own options are not saved with the run."""

    def __init__(
        self,
        context: RunContext,
        state: RunState,
        validation: BaseObjective | None,
        max_seconds: float | None,
        checkpoint: files.FilePath | None,
        callback: Callable[[Result], object] | None,
        shows_bar: bool,
    ) -> None:
        if max_seconds is not None:
            max_seconds = _checks.positive("max_seconds", max_seconds)
        if not (callback is None or callable(callback)):
            raise TypeError(f"callback must be a function of the result, not {callback!r}")
        if isinstance(callback, Trail):
            context = context._replace(trail=callback)
        self._objective, self._history = context.objective, context.history
        self._state, self._validation, self._callback = state, validation, callback
        self._path = None if checkpoint is None else files.destination("checkpoint", checkpoint)
        self._shows_bar = _checks.flag("progress", shows_bar)
        self._first_epoch, self._epochs = state.progress.epochs, context.epochs
        self._clock, self._seconds_saving = Clock(state.seconds, max_seconds), 0.0
        self._capped = Verdict(False, f"reached epochs={context.epochs}")
        self._late = max_seconds and Verdict(False, f"reached max_seconds={max_seconds:g}")
        self._earlier_evaluations = state.evaluations
        self._runner = choose(context)
        self._warns = self._runner.must_converge

    def finish(self) -> Result:
        try:
            verdict, loss = self._advance(), None
            if verdict is not self._late or self._runner.concludes_late:
                loss, verdict = self._runner.conclude(verdict)
            result = self._result(verdict, loss)
            self._save(result)
        except DivergenceError as error:
            if error.result is None:  # else it is from a run inside the user's own function
                error.result = self._result(Verdict(False, str(error)))
                if self._path and math.isfinite(error.result.loss):
                    self._save(error.result, error)
            raise
        except KeyboardInterrupt as interrupt:
            result = vars(interrupt)["result"] = self._result(Verdict(False, "interrupted"))
            self._save(result, interrupt)
            raise
        if self._warns and not verdict.converged:
            remedy = "; raise epochs=, or go on with gd.resume" if verdict == self._capped else ""
            warn(f"did not converge: {result.message}{remedy}", ConvergenceWarning)
        return result

    def _advance(self) -> Verdict:
        """Runs until something stops it."""
        progress, clock = self._state.progress, self._clock
        last = self._first_epoch + self._epochs
        watchers = self._validation, self._path, self._callback, self._state.settings.plateau
        is_watched = any(each is not None for each in watchers)
        with progress_bar(self._epochs, "epoch") if self._shows_bar else nullcontext() as bar:
            while (before := progress.epochs) < last:
                if bar is not None:
                    clock.pause = clock.now() + _BAR_INTERVAL
                verdict = self._runner.advance(1 if is_watched else last - before, clock)
                self._runner.record()
                if progress.epochs > before:
                    if bar is not None:
                        bar.set_postfix(loss=self._latest("loss")[0], refresh=False)
                        bar.update(progress.epochs - before)
                    if is_watched and (reason := self._after_epoch()) and not verdict:
                        self._warns = False
                        return Verdict(False, reason)
                if verdict:
                    return verdict
                if self._late and clock.now() > clock.deadline and progress.epochs < last:
                    return self._late
        return self._capped

    def _latest(self, name: str) -> Array:
        return self._history.rows(name, self._state.progress.epochs - 1, 1)

    def _after_epoch(self) -> str | None:
        """Returns a reason to stop, if there is one."""
        state, settings, epoch = self._state, self._state.settings, self._state.progress.epochs
        loss, x = float(self._latest("loss")[0]), None
        if self._validation:
            x = self._runner.point()
            loss = self._latest("validation_loss")[0] = self._validation._value(x, penalized=False)
            if settings.patience:
                state.best.offer(x, loss, epoch)
        if settings.plateau and state.plateau.reached(loss, x, settings.plateau[1]):
            state.progress.lr_factor *= settings.plateau[0]

        began = self._clock.now()
        saving_time = _FREE_SAVING + _SAVING_SHARE * (began - state.seconds)
        saves = self._path is not None and self._seconds_saving < saving_time
        if saves or self._callback is not None:
            result = self._result(_RUNNING)
            if saves:
                self._save_unless_diverged(result)
                self._seconds_saving += self._clock.now() - began
            if self._callback is not None and self._stops(self._callback(result)):
                return "stopped by the callback"
        if settings.patience and state.best.epochs_without_gain(epoch) >= settings.patience:
            return f"the validation loss did not improve for patience={settings.patience} epochs"
        return None

    def _stops(self, answer: object) -> bool:
        """Only a boolean does: a callback's last expression may be anything."""
        self._objective._verify_data()
        if self._validation:
            self._validation._verify_data()
        return isinstance(answer, bool | np.bool_) and bool(answer)

    def _save_unless_diverged(self, result: Result) -> None:
        """A method sees a divergence only in the next epoch, and the good file must outlive it."""
        if not diverged(self._history.rows("loss", self._first_epoch, 1)[0], result.loss):
            self._save(result)

    def _save(self, result: Result, cause: BaseException | None = None) -> None:
        """A failure to save does not hide the `cause` that has ended the run."""
        try:
            if self._path:
                result.save(self._path)
        except (OSError, ValueError, MemoryError) as error:
            if cause:
                cause.add_note(f"The checkpoint was not saved: {error}")
                return
            vars(error)["result"] = result
            error.add_note("The checkpoint was not saved, but this error's .result holds the run.")
            raise

    def _result(self, verdict: Verdict, loss: float | None = None) -> Result:
        """The run as it stands. Unless it goes on, the result takes over its state and history.

        Without the `loss` that the runner concluded with, a pass waits until it is asked for.
        """
        self._runner.record()
        objective, state, best = self._objective, self._state, self._state.best
        goes_on = verdict is _RUNNING
        x, known, is_concluded = self._runner.point(), self._runner.known(), loss is not None
        if best.x is not None and (best.x != x).any():
            x, known, loss = best.x, None, None
            verdict = Verdict(False, f"{verdict.message}; x is from epoch {best.epoch}, the best")
        if is_concluded and not known:
            known = objective._evaluate(x)
        if known and loss is None:
            loss = known[0]
        epochs, x = state.progress.epochs, copied(x, objective._threads)
        history = self._history.view(epochs) if goes_on else self._history
        if goes_on:
            state = copy.deepcopy(state, {id(state.settings): state.settings})  # which are frozen
        state.seconds = self._clock.now()
        state.evaluations = self._earlier_evaluations + objective._evaluations
        return Result(
            x=x.reshape(objective._shape),
            converged=verdict.converged,
            message=verdict.message,
            epochs=epochs,
            steps=state.progress.steps,
            model=objective._model(x),
            _history=history,
            _loss=partial(_evaluate, objective, x.copy()) if loss is None else loss,
            _state=state,
            _gradient=known[1].reshape(objective._shape) if known else None,
        )


def _evaluate(objective: BaseObjective, x: Array) -> tuple[float, Array]:
    """At any later time, by when the user may have changed their arrays."""
    objective._verify_data()
    return objective._evaluate(x)


def progress_bar(total: int, unit: str) -> "tqdm[Never]":
    from tqdm.auto import tqdm

    return tqdm(total=total, unit=unit)
