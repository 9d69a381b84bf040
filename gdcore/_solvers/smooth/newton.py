"""Newton's method: the plain regularized step, and the safer one of Levenberg and Marquardt.

Neither a factor on the objective nor a change of a parameter's units alters its tests.
"""

import math
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from gdcore import _checks, schedules
from gdcore._binding.core import diverged, wolfe_length
from gdcore._errors import DivergenceError
from gdcore._objectives.differences import Point, probe
from gdcore._objectives.linear import Linear
from gdcore._objectives.linear.variables import Variables, conditioned_linear_hessian
from gdcore._objectives.second_order import hessian_at, hessian_precision
from gdcore._rules import Newton
from gdcore._solvers.protocol import Clock, RunContext, Runner, Verdict, bad_start
from gdcore._solvers.smooth.quadratic_model import QuadraticModel, regularized_step
from gdcore._solvers.smooth.verdicts import AT_PRECISION, CONVERGED, NO_DESCENT, NO_MINIMUM
from gdcore._solvers.state import SolverState, check_vectors
from gdcore._storage import storable
from gdcore._threads import one_blas_thread
from gdcore._types import Array

_DEFAULT_TOL = {"float64": 1e-12, "float32": 1e-6}
_VALUE_ULPS, _STEP_ULPS = 16, 8  # the rounding of each, in units of ε
_FAR = 1000  # steps: beyond any minimum that the model has foreseen
_SADDLE = Verdict(False, "stopped at a saddle point or a maximum; with line_search=True it goes on")
_SINGULAR = Verdict(
    True, "converged; the Hessian is singular to rounding, so some parameters are not determined"
)


@storable("descent_start", "loss size")
@dataclass(frozen=True)
class Start:
    """Where a descent began, which the tests are relative to."""

    loss: float
    size: float  # of the largest parameter


@storable("newton_state", "steps start peak_curvature predicted_gain damping")
@dataclass
class NewtonState(SolverState):
    steps: int = 0  # which a schedule reads
    start: Start | None = None
    peak_curvature: Array | None = None  # the most that each parameter has shown
    predicted_gain: float = math.inf  # of the last undamped step
    damping: float | None = None  # Levenberg-Marquardt's factor on `peak_curvature`

    def for_another_objective(self) -> Self:
        return type(self)(self.steps)

    def check_size(self, size: int) -> None:
        check_vectors(size, self.peak_curvature)


class _Trial(NamedTuple):
    point: Point
    length: float  # of the step that led there, in units of its direction


class NewtonRunner(Runner):
    """Takes a step an epoch, until the undamped one is negligible."""

    def __init__(self, rule: Newton, context: RunContext) -> None:
        super().__init__(context)
        progress = context.progress
        self._state = progress.solver_state = progress.state_of(NewtonState) or NewtonState()
        if callable(rule.lr) and context.epochs:  # which fits a schedule's ``steps=None``
            progress.horizon = progress.horizon or self._state.steps + context.epochs
            rule = replace(rule, lr=schedules._spanning(rule.lr, progress.horizon))
        self._rule = rule
        self._here = self._first = probe(self._objective, progress.x)

    def advance(self, epochs: int, clock: Clock) -> Verdict | None:
        if not self._first.finite:
            raise bad_start(self._first.loss)
        blas = nullcontext() if self._objective._calls_user else one_blas_thread
        with blas, np.errstate(all="ignore"):  # overflow far from a minimum is routine, and checked
            for _ in range(epochs):
                step = _Step(self._context, self._rule, self._state, self._here)
                trial, verdict = step.find()
                if trial:
                    self._take(trial, step.state, clock)
                if verdict:
                    return Verdict(verdict.converged, f"Newton's method {verdict.message}")
                if clock.now() > min(clock.pause, clock.deadline):
                    break
        return None

    def _take(self, trial: _Trial, state: NewtonState, clock: Clock) -> None:
        progress, (there, length) = self._progress, trial
        if diverged(self._first.loss, there.loss) or not np.isfinite(there.x).all():
            raise DivergenceError(
                f"the loss went from {self._first.loss:.6g} to {there.loss:.6g} in epoch "
                f"{progress.epochs + 1}; use a line search, more damping or a lower lr"
            )
        losses, lengths, times = self._history.log(progress.epochs, 1)
        losses[0], lengths[0], times[0] = self._here.loss, length, clock.now()
        self._here, self._state = there, state
        vars(progress).update(  # in one call, which an interrupt cannot divide
            x=there.x, epochs=progress.epochs + 1, steps=progress.steps + 1, solver_state=state
        )

    def conclude(self, verdict: Verdict) -> tuple[float, Verdict]:
        is_known = np.array_equal(self._here.x, self.point())
        return (self._here.loss, verdict) if is_known else super().conclude(verdict)


class _Step:
    """One step from `here`. Its `state`, a copy, gets what the next step must know."""

    def __init__(self, context: RunContext, rule: Newton, state: NewtonState, here: Point) -> None:
        self.objective, self.rule, self.here = context.objective, rule, here
        self.start = state.start or Start(here.loss, float(np.abs(here.x).max()))
        self.state = replace(state, start=self.start, steps=state.steps + 1)
        lr = rule.lr(state.steps) if callable(rule.lr) else rule.lr
        self.lr = _checks.number(f"lr at step {state.steps}", lr)
        self.eps, default = float(np.finfo(here.x.dtype).eps), _DEFAULT_TOL[here.x.dtype.name]
        self.tol = default if context.settings.tol is None else context.settings.tol
        self.loose_tol = max(self.tol, default**0.5)
        self.noise = _VALUE_ULPS * self.eps * abs(here.loss)
        self.fall = max(self.start.loss - here.loss, 0.0)  # since the run began

    def find(self) -> tuple[_Trial | None, Verdict | None]:
        """Where to go, and why the run ends; at least one of them."""
        objective, rule, state, here = self.objective, self.rule, self.state, self.here
        # A given damping is meant for the user's own variables.
        if rule.damping in ("auto", 0) and isinstance(objective, Linear):
            hessian, variables = conditioned_linear_hessian(objective, here.x)
        else:
            hessian, variables = hessian_at(objective, here), Variables()
        if not np.isfinite(hessian).all():
            fault = f"met a Hessian that is not finite, at a loss of {here.loss:g}"
            return None, Verdict(False, fault)
        formula = None
        if rule.damping != "auto" and not rule.line_search:
            formula = regularized_step(here, hessian, variables, rule.damping)
        precision = hessian_precision(objective)
        model = QuadraticModel(here, hessian, variables, precision, state.peak_curvature)
        self.model, self.full = model, model.step()
        self.gain = gain = self._gain_of(self.full)
        # The loss alone would be fooled by a large constant term, the fall by a poor start.
        is_stationary = not model.unbounded and (
            gain <= self.tol * min(abs(here.loss), self.fall)
            or state.predicted_gain <= gain <= self.noise
            or self._is_short(self.tol**0.75)
        )
        state.peak_curvature, state.predicted_gain = model.peak, gain

        if is_stationary and model.negative_direction is not None and not rule.line_search:
            return None, _SADDLE
        if is_stationary and (escape := self._leave_saddle()):
            return (escape, None) if rule.line_search else (None, _SADDLE)
        if gain > self.noise and self._has_no_minimum(is_stationary):
            return None, NO_MINIMUM
        if is_stationary:
            return self._finish()
        if formula is not None:
            return self._move(formula, self.lr), None
        if rule.damping == "auto":
            trial = self._levenberg_marquardt()
        else:
            trial = self._descend(model.step(rule.damping))
        return trial, None if trial else self._plateau() or self._stall()

    def _gain_of(self, step: Array) -> float:
        """The fall in the loss, if `step` leads to the minimum of a quadratic."""
        return -float(self.here.gradient @ step) / 2

    def _is_short(self, share: float) -> bool:
        """The test of the full step for a loss that ends at zero, beside which no gain is small."""
        x, step = np.abs(self.here.x), np.abs(self.full)
        if max(x.max(), step.max()) <= self.eps * self.start.size:
            return True  # The minimum is at the origin, beside which no step is small.
        size = x * self.model.scale
        rounding = _STEP_ULPS * self.eps * size.max()
        return bool(np.all(step * self.model.scale <= share * size + rounding))

    def _finish(self) -> tuple[_Trial | None, Verdict]:
        if plateau := self._plateau():
            return None, plateau
        is_singular = self.objective._convex and self.model.flat_direction is not None
        verdict = _SINGULAR if is_singular else CONVERGED
        if self.rule.damping == "auto":
            # The step is already computed, and doubles the number of correct digits.
            last = self._move(self.full, 1.0)
            has_moved = last.point.finite and not np.array_equal(last.point.x, self.here.x)
            if has_moved and last.point.loss <= self.here.loss + self.noise:
                return last, verdict
        return None, verdict

    def _stall(self) -> Verdict:
        """No step helps. Many functions are less exact than their type, so looser tests decide."""
        is_slight = self.gain <= self.loose_tol * abs(self.here.loss)
        return AT_PRECISION if is_slight or self._is_short(self.loose_tol) else NO_DESCENT

    def _has_no_minimum(self, is_stationary: bool) -> bool:
        """Whether the loss has levelled off towards a limit that no finite point reaches."""
        # A loss that tends to zero never looks stationary, so its fall is the measure. Only
        # a convex one that has all but stopped falling is sure not to pick up again.
        negligible = self.tol if self.objective._convex else self.eps**2
        if not (is_stationary or self.gain <= negligible * self.fall):
            return False
        # Far past a minimum the loss would be huge. Near an asymptote it is a little lower.
        far = self._gained_by(_FAR)
        if not self.gain <= far <= 10 * self.gain:
            return False
        # A loss that is flat beyond its minimum, as squared hinge is, has no more to lose.
        if far - self._gained_by(1) < self.gain / 10:
            return False
        return is_stationary or self._gained_by(2 * _FAR) >= far

    def _plateau(self) -> Verdict | None:
        """A verdict if some parameter's curvature has faded below the loss's rounding error."""
        now, peak = self.model.curvature, self.model.peak
        least_visible = self.eps * abs(self.here.loss) / np.square(self.here.x, dtype=np.float64)
        faded = (now < least_visible) & (least_visible < peak) & (now < self.eps * peak)
        began_there = self.model.negative_direction is not None and np.all(now < least_visible)
        if self.objective._convex or not (faded.any() or began_there):
            return None
        return Verdict(
            False,
            f"stopped on a plateau, where parameter {faded.argmax()} no longer affects the loss; "
            "try another start",
        )

    def _leave_saddle(self) -> _Trial | None:
        """Searches along negative curvature. If the loss will not fall, that was rounding."""
        down, flat = self.model.negative_direction, self.model.flat_direction
        directions = [] if down is None else [-down if self._gain_of(down) < 0 else down]
        if not (self.fall or self.objective._convex) and self.gain <= self.eps * self.noise:
            # A start without any slope may be an inflection, whose curvature is zero or mere error.
            flat = 1 / self.model.scale if flat is None else flat
            directions += [flat, -flat]
        for direction in directions:
            trial = self._search((abs(self.here.loss) ** 0.5 or 1.0) * direction, 1.0)
            if trial and trial.point.loss < self.here.loss - self.noise:
                return trial
        return None

    def _levenberg_marquardt(self) -> _Trial | None:
        """Damps each parameter in proportion to the most curvature that it has ever shown.

        A parameter whose curvature has faded, as on a plateau, is then still held back.
        """
        model, damping = self.model, self.state.damping
        if damping is None:
            # An undamped first step can lead to a poor local minimum, unless there is only one,
            # or the step gains just what a quadratic would.
            is_safe = self.objective._convex or math.isclose(
                self._gained_by(1), self.gain, rel_tol=1e-6
            )
            damping = 0.0 if is_safe else 1.0
        step = model.step(damping * model.peak)
        trial = self._descend(step)
        if trial is None and damping > 0:
            # Heavy damping can shrink a step to nothing that the loss could show.
            trial = self._descend(self.full)
            damping /= 1000
        while trial is None and damping < 1 / self.eps:
            damping = 100 * damping or self.eps**0.5
            step = model.step(damping * model.peak)
            trial = self._descend(step)
        if trial is None:
            return None
        gained = self.here.loss - trial.point.loss
        if trial.length < self.lr:
            damping = 4 * damping or self.eps**0.5
        elif gained + self.noise > trial.length * self._gain_of(step) / 2:
            damping /= 10
        self.state.damping = damping
        return trial

    def _descend(self, step: Array) -> _Trial | None:
        if not self.lr:  # as at the start of a ramp
            return _Trial(self.here, 0.0)
        if self.rule.line_search:
            return self._search(step, self.lr)
        trial = self._move(step, self.lr)
        return trial if trial.point.finite and trial.point.loss < self.here.loss else None

    def _search(self, direction: Array, longest: float) -> _Trial | None:
        """Finds a step that meets the strong Wolfe conditions, or else a clearly lower one."""
        tried: dict[float, _Trial] = {}

        def attempt(length: float) -> tuple[float, float]:
            point, _ = tried[length] = self._move(direction, length)
            return point.loss, float(point.gradient @ direction)

        slope = float(self.here.gradient @ direction)
        length = wolfe_length(attempt, self.here.loss, slope, self.noise, longest)
        return tried[length] if length else None

    def _move(self, direction: Array, length: float) -> _Trial:
        return _Trial(probe(self.objective, self.here.x + length * direction), length)

    def _gained_by(self, full_steps: float) -> float:
        return self.here.loss - self._move(self.full, full_steps).point.loss
