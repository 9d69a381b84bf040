"""The loop around a method: validation, plateaus, checkpoints, callbacks and the way out."""

import copy
import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Never

import numpy as np

from gdcore import _checks
from gdcore._binding.core import diverged
from gdcore._data.state import copied
from gdcore._driver.result import Result, RunState
from gdcore._errors import ConvergenceWarning, DivergenceError, warn
from gdcore._objectives.base import BaseObjective
from gdcore._solvers.history import History
from gdcore._solvers.protocol import Clock, RunContext, Trail, Verdict
from gdcore._solvers.select import choose
from gdcore._storage import files
from gdcore._types import Array

if TYPE_CHECKING:
    from tqdm import tqdm

_BAR_INTERVAL = 0.1  # seconds
# Checkpoints skip epochs once they have taken more than this many seconds plus this share of a run.
_FREE_SAVING, _SAVING_SHARE = 1.0, 0.1


@dataclass(frozen=True)
class Controls:
    """The options of one call, which are not saved."""

    epochs: int
    validation: BaseObjective | None
    max_seconds: float | None
    checkpoint: files.FilePath | None
    callback: Callable[[Result], object] | None
    progress: bool
    is_default_start: bool = False

    def __post_init__(self) -> None:
        _checks.settle(
            self,
            epochs=_checks.integer("epochs", self.epochs),
            progress=_checks.flag("progress", self.progress),
        )
        if self.max_seconds is not None:
            _checks.settle(self, max_seconds=_checks.positive("max_seconds", self.max_seconds))
        if self.checkpoint is not None:
            _checks.settle(self, checkpoint=files.destination("checkpoint", self.checkpoint))
        if not (self.callback is None or callable(self.callback)):
            raise TypeError(f"callback must be a function of the result, not {self.callback!r}")


class Driver:
    def __init__(
        self, objective: BaseObjective, state: RunState, history: History, controls: Controls
    ) -> None:
        self._objective, self._state = objective, state
        self._history, self._controls = history, controls
        self._clock = Clock(state.seconds, controls.max_seconds)
        self._first_epoch = state.progress.epochs
        self._last_epoch = state.progress.epochs + controls.epochs
        self._capped = Verdict(False, f"reached epochs={controls.epochs}")
        self._seconds_saving = 0.0
        self._earlier_evaluations = state.evaluations
        trail = controls.callback if isinstance(controls.callback, Trail) else None
        self._runner = choose(
            RunContext(
                objective,
                state.settings,
                state.progress,
                history,
                controls.epochs,
                trail,
                controls.is_default_start,
            )
        )
        self._watched = any(
            option is not None
            for option in (
                controls.validation,
                controls.checkpoint,
                controls.callback,
                state.settings.plateau,
            )
        )

    def finish(self) -> Result:
        try:
            verdict, unfinished = self._advance()
            if self._lacks_time_for_a_pass() and not verdict.converged:
                result = self._snapshot(verdict.message, self._history.copy)
            else:
                loss, verdict = self._runner.conclude(verdict)
                result = self._final_result(loss, verdict)
            self._save(result)
        except DivergenceError as error:
            if error.result is None:  # else it is from a run inside the user's own function
                error.result = self._snapshot(str(error), self._history.copy)
                if self._controls.checkpoint is not None and math.isfinite(error.result.loss):
                    self._save_despite(error, error.result)
            raise
        except KeyboardInterrupt as interrupt:
            result = self._snapshot("interrupted", self._history.copy)
            vars(interrupt)["result"] = result
            self._save_despite(interrupt, result)
            raise
        if unfinished and self._runner.must_converge and not verdict.converged:
            capped = verdict.message == self._capped.message
            remedy = "; raise epochs=, or go on with gd.resume" if capped else ""
            warn(f"did not converge: {result.message}{remedy}", ConvergenceWarning)
        return result

    def _lacks_time_for_a_pass(self) -> bool:
        """A function's pass in batches is as long as an epoch. But lr="auto" must review its x."""
        settings = self._state.settings
        is_dear = self._objective._calls_user and settings.batching.splits
        is_late = self._clock.now() > self._clock.deadline
        is_cut_short = is_late and self._state.progress.epochs < self._last_epoch
        return is_dear and is_cut_short and getattr(settings.optimizer, "lr", None) != "auto"

    def _advance(self) -> tuple[Verdict, bool]:
        """Run until something stops it. The flag is false if a callback or patience did."""
        progress, clock, controls = self._state.progress, self._clock, self._controls
        with progress_bar(controls.epochs, "epoch") if controls.progress else nullcontext() as bar:
            while progress.epochs < self._last_epoch:
                before = progress.epochs
                if bar is not None:
                    clock.pause = clock.now() + _BAR_INTERVAL
                verdict = self._runner.advance(
                    1 if self._watched else self._last_epoch - before, clock
                )
                self._runner.record()
                if progress.epochs > before:
                    if bar is not None:
                        bar.set_postfix(loss=self._latest("loss")[0], refresh=False)
                        bar.update(progress.epochs - before)
                    if self._watched and (reason := self._after_epoch()) and not verdict:
                        return Verdict(False, reason), False
                if verdict:
                    return verdict, True
                if clock.now() > clock.deadline and progress.epochs < self._last_epoch:
                    return Verdict(False, f"reached max_seconds={controls.max_seconds:g}"), True
        return self._capped, True

    def _latest(self, name: str) -> Array:
        return self._history.rows(name, self._state.progress.epochs - 1, 1)

    def _after_epoch(self) -> str | None:
        """Returns a reason to stop, if there is one."""
        state, controls = self._state, self._controls
        settings, epoch = state.settings, state.progress.epochs
        loss, x = float(self._latest("loss")[0]), None
        if controls.validation is not None:
            x = self._runner.point()
            loss = self._latest("validation_loss")[0] = controls.validation._value(
                x, penalized=False
            )
            if settings.patience:
                state.best.offer(x, loss, epoch)
        if settings.plateau and state.plateau.reached(loss, x, settings.plateau[1]):
            state.progress.lr_factor *= settings.plateau[0]

        saving = controls.checkpoint is not None and (
            self._seconds_saving
            < _FREE_SAVING + _SAVING_SHARE * (self._clock.now() - state.seconds)
        )
        if saving or controls.callback is not None:
            result = self._snapshot("running", self._history.view)
            if saving:
                self._save_unless_diverged(result)
            if controls.callback is not None and self._callback_stops(controls.callback, result):
                return "stopped by the callback"
        if settings.patience and state.best.epochs_without_gain(epoch) >= settings.patience:
            return f"the validation loss did not improve for patience={settings.patience} epochs"
        return None

    def _callback_stops(self, callback: Callable[[Result], object], result: Result) -> bool:
        answer = callback(result)
        self._objective._verify_data()
        if self._controls.validation is not None:
            self._controls.validation._verify_data()
        return _is_true(answer)

    def _save(self, result: Result) -> None:
        if self._controls.checkpoint is None:
            return
        try:
            result.save(self._controls.checkpoint)
        except (OSError, ValueError, MemoryError) as error:
            vars(error)["result"] = result
            error.add_note("The checkpoint was not saved, but this error's .result holds the run.")
            raise

    def _save_unless_diverged(self, result: Result) -> None:
        """A method sees a divergence only in the next epoch, and the good file must outlive it."""
        began = self._clock.now()
        if not diverged(self._history.rows("loss", self._first_epoch, 1)[0], result.loss):
            self._save(result)
        self._seconds_saving += self._clock.now() - began

    def _save_despite(self, cause: BaseException, result: Result) -> None:
        """Saves a run that an exception has ended. A failure to save does not hide that one."""
        try:
            self._save(result)
        except (OSError, ValueError, MemoryError) as error:
            cause.add_note(f"The checkpoint was not saved: {error}")

    def _final_result(self, loss: float, verdict: Verdict) -> Result:
        """It takes over the run's state and history. `loss` is that at the runner's point."""
        self._runner.record()
        x = self._runner.point()
        if (best := self._earlier_best()) is not None:
            x, (loss, gradient) = best, self._objective._evaluate(best)
        else:
            gradient = (self._runner.known() or self._objective._evaluate(x))[1]
        gradient = gradient.reshape(self._objective._shape)
        return self._result(x, loss, gradient, verdict, self._state, self._history)

    def _snapshot(self, message: str, rows: Callable[[int], dict[str, Array]]) -> Result:
        """The run as it stands. A loss that costs a pass waits until it is asked for."""
        self._runner.record()
        frozen = self._state.settings
        best, state = self._earlier_best(), copy.deepcopy(self._state, {id(frozen): frozen})
        x = self._runner.point() if best is None else best
        late = _LateEvaluation(self._objective, x, self._runner.known() if best is None else None)
        verdict, history = Verdict(False, message), rows(state.progress.epochs)
        return self._result(x, late.loss, late.gradient, verdict, state, history)

    def _earlier_best(self) -> Array | None:
        best = self._state.best.x
        return best if best is not None and (best != self._runner.point()).any() else None

    def _result(
        self,
        x: Array,
        loss: float | Callable[[], float],
        gradient: Array | Callable[[], Array],
        verdict: Verdict,
        state: RunState,
        history: History | dict[str, Array],
    ) -> Result:
        if x is self._state.best.x:
            verdict = Verdict(
                False, f"{verdict.message}; x is from epoch {state.best.epoch}, the best"
            )
        x, state.seconds = copied(x, self._objective._threads), self._clock.now()
        state.evaluations = self._earlier_evaluations + self._objective._evaluations
        return Result(
            x=x.reshape(self._objective._shape),
            converged=verdict.converged,
            message=verdict.message,
            epochs=state.progress.epochs,
            steps=state.progress.steps,
            model=self._objective._model(x),
            _history=history,
            _loss=loss,
            _state=state,
            _gradient=gradient,
        )


class _LateEvaluation:
    """For a snapshot, whose loss and gradient the user may ask for at any time."""

    def __init__(
        self, objective: BaseObjective, x: Array, known: tuple[float, Array] | None
    ) -> None:
        self._objective, self._x, self._known = objective, copied(x, objective._threads), known

    def loss(self) -> float:
        return self._evaluated()[0]

    def gradient(self) -> Array:
        return self._evaluated()[1].reshape(self._objective._shape)

    def _evaluated(self) -> tuple[float, Array]:
        if not self._known:
            self._objective._verify_data()
            self._known = self._objective._evaluate(self._x)
        return self._known


def _is_true(answer: object) -> bool:
    """Only a boolean stops a run: a callback's last expression may be anything."""
    return isinstance(answer, bool | np.bool_) and bool(answer)


def progress_bar(total: int, unit: str) -> "tqdm[Never]":
    from tqdm.auto import tqdm

    return tqdm(total=total, unit=unit)
