"""A rule on several independent fits, of which one that diverges spoils no other."""

import math

import numpy as np

from gdcore._errors import ConvergenceWarning, DivergenceError, warn
from gdcore._objectives.nonlinear import Nonlinear
from gdcore._rules import FirstOrderRule
from gdcore._solvers.protocol import Clock, RunContext, Verdict
from gdcore._solvers.stochastic.auto_rate.runner import AutoRate
from gdcore._solvers.stochastic.first_order import FirstOrder
from gdcore._solvers.stochastic.state import FirstOrderState, FitsState
from gdcore._types import Array

_REMEDY = "or had no finite loss at the start; lower the learning rate lr, or choose another x0"


class SeveralFits(FirstOrder):
    """It steps on a copy of the objective whose kernels drop the fits that diverge."""

    def __init__(self, rule: FirstOrderRule, model: Nonlinear, context: RunContext) -> None:
        self._whole, self._model = context.objective, model
        progress, data, dtype = context.progress, model._data, context.objective._dtype
        state = progress.solver_state = progress.state_of(FirstOrderState) or FirstOrderState()
        self._had_data, is_new = data.is_live, state.fits is None
        self._fits = fits = state.fits = state.fits or FitsState(
            progress.x.copy(), np.full(model._fits, np.nan), data.is_live.copy()
        )
        fits.converged = None
        data = data._replace(is_live=fits.is_live)
        watched = data._replace(first=(fits.x.astype(dtype), fits.losses))
        if is_new:
            model._with_data(watched)._value(progress.x)
            self._whole._count(1)
        # lr="auto" must see each divergence, to find a rate for all the fits.
        dropping = model._with_data(data if rule.lr == "auto" else watched)
        super().__init__(rule, context._replace(objective=dropping))

    def advance(self, epochs: int, clock: Clock) -> Verdict | None:
        verdict = super().advance(epochs, clock)
        self._require_survivor()
        return verdict

    def _require_survivor(self) -> None:
        if self._had_data.any() and not self._fits.is_live.any():
            self._evaluated = None
            raise DivergenceError(f"every fit diverged, {_REMEDY}")

    def record(self) -> None:
        super().record()
        self._whole._count(self._objective._counted)
        self._objective._counted = 0

    def point(self) -> Array:
        """A fit that was dropped is at its start."""
        x, fits, model = super().point(), self._fits, self._model
        if fits.is_live.all():
            return x
        points = np.where(fits.is_live[:, None], model._by_fit(x), model._by_fit(fits.x))
        return model._from_fits(points)

    def conclude(self, verdict: Verdict) -> tuple[float, Verdict]:
        loss, verdict = super().conclude(verdict)
        self._require_survivor()
        is_lost = self._had_data & ~self._fits.is_live
        if not is_lost.any():
            return loss, verdict
        self._fits.converged = self._fits.is_live & verdict.converged
        message = (
            f"{is_lost.sum():,} of {is_lost.size:,} fits are left at their start, the first being "
            f"number {is_lost.argmax()}: they diverged, {_REMEDY}"
        )
        if not self.must_converge:  # or else the driver warns
            warn(message, ConvergenceWarning)
        whole, _ = self._evaluated = self._whole._evaluate(self.point())
        verdict = Verdict(False, f"{verdict.message}; {message}")
        return whole if math.isfinite(whole) else loss, verdict


class SeveralFitsAtAutoRate(SeveralFits, AutoRate):
    """With one rate for them all."""
