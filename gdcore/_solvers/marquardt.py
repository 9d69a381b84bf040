"""Runs Levenberg and Marquardt's method, which the kernels take on one fit or on many at once."""

import math
from dataclasses import dataclass

import numpy as np

from gdcore._binding.core import FIT_NUMBERS, survey
from gdcore._errors import DivergenceError
from gdcore._objectives.nonlinear import Nonlinear
from gdcore._solvers.custom_loss import doubted
from gdcore._solvers.protocol import Clock, RunContext, Runner, Verdict
from gdcore._solvers.state import SolverState
from gdcore._storage import storable
from gdcore._storage.validation import require
from gdcore._types import Array

_NAME = "Levenberg-Marquardt"
_STEPS_PER_CALL = 250

# The columns of a fit's state, and its findings. Both are in the order of the kernels'.
_FINDING, _CULPRIT, _STEPS, _EVALUATIONS, _LOSS = range(5)
_RUNNING, _AT_MINIMUM, _STUCK, _UNDETERMINED, _BAD_START, _BAD_DATA = _FINDINGS = range(6)
_FAILURES = {
    _STUCK: "found no step that lowers the loss, though the gradient is not zero, as at a "
    "kink or at the edge of the model's domain; try bounds or another start",
    _UNDETERMINED: "stopped where the data no longer determine {parameter}, as on a "
    "plateau; try another start, bounds or a simpler model",
    _BAD_START: "met a loss or a gradient that is not finite at the start",
    _BAD_DATA: "was left out, since its y has a NaN or an infinity, or it has no weight",
}


@storable("marquardt_state", "fits tol")
@dataclass(eq=False)
class MarquardtState(SolverState):
    fits: Array  # for each, the kernels' `FitState`, then its x in float64 and its scales
    tol: float

    def check_size(self, size: int) -> None:
        fits = self.fits
        is_table = fits.ndim == 2 and fits.dtype == np.float64
        require(is_table and fits.size == len(fits) * FIT_NUMBERS + 2 * size, "the fits and x")
        counts = fits[:, [_STEPS, _EVALUATIONS]]
        are_known = np.isin(fits[:, _FINDING], _FINDINGS).all()
        require(are_known and ((counts >= 0) & (counts < 2**53)).all(), "the fits and their counts")
        culprits = fits[:, _CULPRIT]
        require(((culprits >= -1) & (culprits * len(fits) < size)).all(), "a parameter and x")

    def targets_converged(self) -> Array:
        return np.asarray(self.fits[:, _FINDING] == _AT_MINIMUM)


def _points(fits: Array) -> Array:
    """A view of each fit's x."""
    return fits[:, FIT_NUMBERS : (fits.shape[1] + FIT_NUMBERS) // 2]


class Marquardt(Runner):
    def __init__(self, model: Nonlinear, context: RunContext) -> None:
        super().__init__(context)
        self._model = model
        self._native = model._native(True, np.float64)
        self._bounds = [model._by_fit(side).astype(float) for side in context.bounds or ()]
        tol, state = context.settings.tol or 0.0, self._progress.state_of(MarquardtState)
        if not (state and state.tol == tol and len(state.fits) == model._fits):
            size = self._progress.x.size // model._fits
            state = MarquardtState(np.zeros((model._fits, FIT_NUMBERS + 2 * size)), tol)
            state.fits[:, _STEPS] = self._progress.epochs
            _points(state.fits)[:] = model._by_fit(self._progress.x)
        state.fits = np.ascontiguousarray(state.fits)
        self._state = self._progress.solver_state = state

    def advance(self, epochs: int, clock: Clock) -> Verdict | None:
        progress, fits, first = self._progress, self._state.fits, self._progress.epochs
        steps = min(epochs, _STEPS_PER_CALL if clock.pause == math.inf else 1)
        _, rates, seconds = log = self._history.log(first, steps)
        threads, before = self._objective._threads, survey(fits)[2]
        try:
            self._native.fit(fits, self._bounds, self._state.tol, first, log, clock, threads)
        finally:
            is_running, reached, evaluations = survey(fits)
            count = min(max(reached - first, 0), steps)
            rates[:] = 1
            if len(fits) > 1:
                seconds[:] = clock.now()
            progress.epochs, progress.steps = first + count, progress.steps + count
            progress.x = self._model._from_fits(_points(fits))
            self._objective._count(evaluations - before)
        if len(fits) == 1 and fits[0, _FINDING] == _BAD_START:
            raise DivergenceError(
                "the loss or its gradient is not finite at the start; choose another x0"
            )
        return None if is_running else self._verdict()

    def _verdict(self) -> Verdict:
        fits, flags = self._state.fits, self._state.targets_converged()
        first = int(flags.argmin())  # that failed, if any did
        if flags[first]:
            which = "a local minimum" + (" in every fit" if len(fits) > 1 else "")
            verdict = Verdict(True, f"{_NAME} reached {which}")
        else:
            parameter = self._model._names()[int(fits[first, _CULPRIT])]
            cause = _FAILURES[int(fits[first, _FINDING])].format(parameter=parameter)
            subject = _NAME
            if len(fits) > 1:
                subject = (
                    f"{np.count_nonzero(~flags):,} of {len(fits):,} fits reached no minimum, which "
                    f"result.targets_converged tells apart; the first, number {first},"
                )
            verdict = Verdict(False, f"{subject} {cause}")
        if not self._objective._smooth:
            fits[flags, _FINDING] = _STUCK
        elif len(fits) > 1:
            return verdict
        return doubted(verdict, self._context, self.point())

    def conclude(self, verdict: Verdict) -> tuple[float, Verdict]:
        loss, gradient = self._objective._evaluate(self.point())
        if self._model._fits > 1 and not math.isfinite(loss):  # a bad start spoils no other fit
            losses = self._state.fits[:, _LOSS]
            loss = float(losses[np.isfinite(losses)].sum())
        self._evaluated = loss, gradient
        return loss, verdict
