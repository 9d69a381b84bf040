"""What `tol` means for a first-order rule. Both tests look at the whole objective."""

import math
from functools import cached_property

import numpy as np

from gdcore._binding.core import Loop
from gdcore._rules import FirstOrderRule
from gdcore._solvers.protocol import RunContext, Verdict
from gdcore._solvers.stochastic.column_scales import ColumnScales
from gdcore._solvers.stochastic.state import UNMEASURED, FirstOrderState
from gdcore._types import Array

_WINDOW = 5  # epochs
_EXACT_FIT = 1e-6  # residuals that are at most this share of their first size
_DECAYED = "the rate has decayed while the loss can still fall; lower it more slowly"


class Tolerance:
    """Converged is a gradient that has fallen to `tol` times its size at the start.

    Noise or a kink keeps the gradient from vanishing. There, it is also a loss that varied over
    the last few epochs by at most `tol` times the lesser of its size and its fall so far. The
    fall is what keeps a run that merely crawls from passing.

    Badly scaled columns can fool both tests, and a rate that decays the second. In those cases a
    trial step must confirm that little is left to gain.
    """

    def __init__(
        self,
        rule: FirstOrderRule,
        context: RunContext,
        state: FirstOrderState,
        loop: Loop,
        loop_may_test: bool,
    ) -> None:
        self._rule, self._context, self._state, self._loop = rule, context, state, loop
        self._objective, self._tol = context.objective, context.settings.tol or 0.0
        self._bounds, self._stalled = context.bounds, False
        is_whole = state.partition is not None and state.partition.whole
        self._may_settle = not (is_whole and self._objective._smooth)
        averages = context.settings.average or rule._traits.averages
        self.precedes_steps = not (self._may_settle or averages)
        self._reference_loss, first_gradient = self._reference()
        self._threshold = self._tol * first_gradient
        self._fell = Verdict(True, f"the gradient fell to tol={self._tol:g} of its first size")
        # The test is left to the loop if each step's own gradient is the one to test.
        self.is_compiled = self.precedes_steps and loop_may_test
        if self.is_compiled and math.isfinite(self._threshold):
            loop.stop_at_stationarity(self._threshold)

    def _reference(self) -> tuple[float, float]:
        """The loss and the size of the gradient at the start."""
        objective, state = self._objective, self._state
        # A model's usual start, so that neither a warm nor a wild x0 changes the test.
        start = objective._default_start(self._context.settings.seed)
        if start is None and state.first_gradient is not None:
            return state.first_loss, state.first_gradient
        x = self._context.progress.x if start is None else start
        x = np.clip(x, *self._bounds) if self._bounds else x
        loss, gradient = objective._evaluate(x)
        size = self._loop.stationarity(x, gradient)
        if start is None:  # a resumed function's start is known by its first batch at least
            loss, state.first_gradient = float(np.fmax(loss, self._loop.cursor.start)), size
        if state.first_loss == UNMEASURED:
            state.first_loss = loss
        return loss, size

    def review_compiled_stop(self, x: Array) -> Verdict | None:
        if not self._scales.complaint:
            return self._fell
        # Unless it is confirmed, the loop would stop at the same point again.
        self.is_compiled = False
        self._loop.stop_at_stationarity(0.0)
        return self.test(x)

    def test(self, x: Array) -> Verdict | None:
        loss, gradient = self._objective._evaluate(x)
        stationary = self._loop.stationarity(x, gradient) <= self._threshold < math.inf
        settled = self._may_settle and self._has_settled(loss)
        self._stalled = False
        if not (stationary or settled) or self._scales.saturate:
            return None
        if self._scales.complaint or (not stationary and self._rate_varies()):
            self._stalled = self._can_gain(x, loss, gradient, self._worthwhile(loss, stationary))
        if self._stalled:
            return None
        if stationary:
            return self._fell
        return Verdict(True, f"the loss settled within tol={self._tol:g} for {_WINDOW} epochs")

    def conclude(self, x: Array, verdict: Verdict) -> Verdict:
        """The last look at a run that has not converged, which names any cause that is known."""
        if self.precedes_steps and (converged := self.test(x)):
            return converged
        cause = self._scales.complaint or (_DECAYED if self._stalled else None)
        return Verdict(False, f"{verdict.message}; {cause}") if cause else verdict

    def _has_settled(self, loss: float) -> bool:
        recent = self._state.recent_losses = [*self._state.recent_losses, loss][-_WINDOW:]
        fall = self._state.first_loss - loss
        if len(recent) < _WINDOW or not fall > 0:
            return False
        return bool(np.ptp(recent) <= self._tol * min(fall, abs(loss)))

    def _rate_varies(self) -> bool:
        """By a schedule, by "auto", at a plateau, or from one call to the next."""
        if not isinstance(self._rule.lr, float):
            return True
        rates = self._context.history.columns["lr"]
        return bool(rates[0] != rates[self._loop.cursor.epoch - 1])

    def _worthwhile(self, loss: float, stationary: bool) -> float:
        """The least gain that shows a run not to have converged.

        It is far above `tol`, since a loss settles long before noise lets it reach the minimum.
        """
        fall = max(self._reference_loss - loss, 0.0)
        # A loss that tends to zero can always lose a share of itself, so the fall sets a floor.
        # It may be higher for a rule that moves every column alike, but not in a network, whose
        # first loss can be huge.
        if stationary and self._rule._traits.is_normalized and self._objective._convex:
            floor = self._tol
        else:
            rounding = 10 * float(np.finfo(self._objective._dtype).eps)
            floor = max(min(self._tol, _EXACT_FIT), rounding) ** 2
        share = max(self._tol, float(np.finfo(self._objective._dtype).eps)) ** 0.5
        return max(share * min(fall or math.inf, abs(loss)), floor * fall)

    def _can_gain(self, x: Array, loss: float, gradient: Array, gain: float) -> bool:
        """Whether a step of steepest descent lowers the loss by more than `gain`.

        One trial decides. It is at the length where the slope alone promises twice the gain: along
        a parabola, that length achieves the gain whenever any length does.
        """
        l2, l1 = self._objective._penalty.strengths(self._objective._n_coefs)
        slope, coefs = gradient.astype(np.float64), x[: l1.size]
        by_coef = slope[: l1.size]
        by_coef += np.where(coefs, np.sign(coefs) * l1, np.clip(-by_coef, -l1, l1))
        low, high = self._bounds or (-np.inf, np.inf)
        slope[np.where(slope > 0, x <= low, x >= high)] = 0
        with np.errstate(all="ignore"):
            step = self._scales.precondition(slope, l2)
            trial = np.clip(x - 2 * gain / (slope * step).sum() * step, low, high).astype(x.dtype)
        return bool(np.isfinite(trial).all()) and self._objective._value(trial) < loss - gain

    @cached_property
    def _scales(self) -> ColumnScales:
        return ColumnScales(self._objective)
