"""Newton's method: the plain regularized step, and the safer one of Levenberg and Marquardt."""

import math
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from gdcore import _checks, schedules
from gdcore._binding.core import diverged, wolfe_length
from gdcore._errors import DivergenceError
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.differences import Point, probe
from gdcore._objectives.linear.variables import Variables
from gdcore._objectives.second_order import (
    conditioned_hessian_at,
    equilibrate,
    hessian_at,
    hessian_precision,
)
from gdcore._rules import Newton
from gdcore._solvers.protocol import Clock, RunContext, Verdict
from gdcore._solvers.smooth.quadratic_model import QuadraticModel
from gdcore._solvers.smooth.stopping import (
    CONVERGED,
    NO_MINIMUM,
    Start,
    StoppingTest,
    predicted_gain,
    rounding_error,
    signed,
)
from gdcore._solvers.state import Progress, SolverState, check_vectors
from gdcore._storage import storable
from gdcore._threads import one_blas_thread
from gdcore._types import Array

_NAME = "Newton's method"
_SADDLE = "stopped at a saddle point or a maximum; with line_search=True it goes on"
_SINGULAR = Verdict(
    True, "converged; the Hessian is singular to rounding, so some parameters are not determined"
)


class Trial(NamedTuple):
    point: Point
    length: float  # of the step that led there, in units of its direction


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


class _Reached(NamedTuple):
    """The last whole step. It is replaced at once, which an interrupt cannot divide."""

    point: Point
    state: NewtonState
    epochs: int
    steps: int


class NewtonRunner:
    """Takes a step an epoch, until the undamped one is negligible."""

    must_converge = True

    def __init__(self, rule: Newton, context: RunContext) -> None:
        self._objective, self._progress = context.objective, context.progress
        self._history, self._tol = context.history, context.settings.tol
        self._rule = _with_horizon(rule, context.progress, context.epochs)
        point = probe(self._objective, self._progress.x)
        self._first_loss = point.loss
        state = self._progress.state_of(NewtonState) or NewtonState()
        self._reached = _Reached(point, state, self._progress.epochs, self._progress.steps)

    def advance(self, epochs: int, clock: Clock) -> Verdict | None:
        if not math.isfinite(self._first_loss):
            raise DivergenceError(f"the loss is {self._first_loss} at the start; choose another x0")
        with nullcontext() if self._objective._calls_user else one_blas_thread:
            for _ in range(epochs):
                if verdict := self._step(clock):
                    return signed(_NAME, verdict)
                if clock.now() > min(clock.pause, clock.deadline):
                    break
        return None

    def _step(self, clock: Clock) -> Verdict | None:
        before, state, epochs, steps = self._reached
        state = replace(
            state, start=state.start or Start.at(before)
        )  # a copy, for the step to change
        newton = _NewtonStep(self._objective, self._rule, self._tol, state)
        with np.errstate(all="ignore"):  # overflow far from a minimum is routine, and is checked
            outcome = newton.take(before)
        if isinstance(outcome, Verdict):
            return outcome
        point, state.steps = outcome.point, state.steps + 1
        if diverged(self._first_loss, point.loss) or not np.isfinite(point.x).all():
            raise DivergenceError(
                f"the loss went from {self._first_loss:.6g} to {point.loss:.6g} in epoch "
                f"{epochs + 1}; use a line search, more damping or a lower lr"
            )
        for name, value in ("loss", before.loss), ("lr", outcome.length), ("seconds", clock.now()):
            self._history.rows(name, epochs, 1)[0] = value
        self._reached = _Reached(point, state, epochs + 1, steps + 1)
        return newton.finished

    def record(self) -> None:
        point, state, epochs, steps = self._reached
        vars(self._progress).update(x=point.x, epochs=epochs, steps=steps, solver_state=state)

    def point(self) -> Array:
        return self._reached.point.x

    def known(self) -> None:
        return None

    def conclude(self, verdict: Verdict) -> tuple[float, Verdict]:
        return self._reached.point.loss, verdict


def _with_horizon(rule: Newton, progress: Progress, epochs: int) -> Newton:
    """The rule with a schedule's ``steps=None`` fitted to the run that first used it."""
    if not (callable(rule.lr) and epochs):
        return rule
    state = progress.state_of(NewtonState) or NewtonState()
    progress.horizon = progress.horizon or state.steps + epochs
    return replace(rule, lr=schedules._spanning(rule.lr, progress.horizon))


class _NewtonStep:
    """One step. It notes in `state` what the next must know, and never writes into its arrays."""

    def __init__(
        self, objective: BaseObjective, rule: Newton, tol: float | None, state: NewtonState
    ) -> None:
        assert state.start
        self.objective, self.rule, self.state = objective, rule, state
        self.test = StoppingTest(objective._dtype, tol, state.start)
        self.convex = objective._convex
        self.finished: Verdict | None = None
        self.curvature = self.peak = np.zeros(0)  # the Hessian's diagonal, now and at its most

    @property
    def lr(self) -> float:
        lr, step = self.rule.lr, self.state.steps
        return _checks.number(f"lr at step {step}", lr(step)) if callable(lr) else lr

    def take(self, point: Point) -> Trial | Verdict:
        """Take the step, or say why there is none to take."""
        rule, state = self.rule, self.state
        if rule.damping in ("auto", 0):
            hessian, variables = conditioned_hessian_at(self.objective, point)
        else:  # a given damping is meant for the user's own variables
            hessian, variables = hessian_at(self.objective, point), Variables()
        if not np.isfinite(hessian).all():
            return Verdict(False, f"met a Hessian that is not finite, at a loss of {point.loss:g}")
        plain_step = None
        if rule.damping != "auto" and not rule.line_search:
            gradient = variables.convert(point).gradient
            plain_step = variables.restore(_regularized_step(hessian, gradient, rule.damping))
        self.curvature = self.peak = np.abs(np.diagonal(hessian))
        if state.peak_curvature is not None:
            self.peak = np.maximum(state.peak_curvature, self.curvature)
        state.peak_curvature = self.peak
        precision = hessian_precision(self.objective)
        model = QuadraticModel(point, hessian, variables, precision, self.peak)
        step = model.step()
        if outcome := self._conclude(point, model, step):
            return outcome
        if plain_step is not None:
            return self._move(point, plain_step, self.lr)
        if rule.damping == "auto":
            trial = self._levenberg_marquardt_step(point, model, step)
        else:
            trial = self._descend(point, model.step(rule.damping))
        return (
            trial or self._flat_region(point, model) or self.test.stalled(point, step, model.scale)
        )

    def _conclude(self, point: Point, model: QuadraticModel, step: Array) -> Trial | Verdict | None:
        """Deal with a stationary point; return None if this is not one."""
        gain, noise = predicted_gain(point, step), rounding_error(point)
        at_rounding = self.state.predicted_gain <= gain <= noise
        self.state.predicted_gain = gain
        stationary = at_rounding or self.test.is_met(point, step, gain, model.scale)
        stationary = stationary and not model.unbounded
        if stationary and model.negative_direction is not None:
            if not self.rule.line_search:
                return Verdict(False, _SADDLE)
            if escape := self._leave_saddle(point, model.negative_direction):
                return escape
        if gain > noise and self._has_no_minimum(point, step, stationary):
            return NO_MINIMUM
        if not stationary:
            return None
        if flat := self._flat_region(point, model):
            return flat
        verdict = _SINGULAR if model.singular and self.convex else CONVERGED
        if self.rule.damping == "auto":
            # The step is already computed, and doubles the number of correct digits.
            last = self._move(point, step, 1.0)
            moved = not np.array_equal(last.point.x, point.x)
            if moved and last.point.finite and last.point.loss <= point.loss + noise:
                self.finished = verdict
                return last
        return verdict

    def _has_no_minimum(self, point: Point, step: Array, stationary: bool) -> bool:
        """Whether the loss has levelled off towards a limit that no finite point reaches."""
        gain = predicted_gain(point, step)
        # A loss that tends to zero never looks stationary, so its fall is the measure. Only
        # a convex one that has all but stopped falling is sure not to pick up again.
        negligible = self.test.tol if self.convex else self.test.eps**2
        if not (stationary or gain <= negligible * self.test.fall(point)):
            return False
        # Far past a minimum the loss would be huge. Near an asymptote it is a little lower.
        far = probe(self.objective, point.x + 1000 * step).loss
        if not gain <= point.loss - far <= 10 * gain:
            return False
        # A loss that is flat beyond its minimum, as squared hinge is, has no more to lose.
        if probe(self.objective, point.x + step).loss - far < gain / 10:
            return False
        return stationary or probe(self.objective, point.x + 2000 * step).loss <= far

    def _flat_region(self, point: Point, model: QuadraticModel) -> Verdict | None:
        """A verdict if some parameter's curvature has faded below the loss's rounding error."""
        now, peak, eps = self.curvature, self.peak, self.test.eps
        least_visible = eps * abs(point.loss) / np.square(point.x, dtype=np.float64)
        faded = (now < least_visible) & (least_visible < peak) & (now < eps * peak)
        began_there = model.negative_direction is not None and np.all(now < least_visible)
        if self.convex or not (faded.any() or began_there):
            return None
        return Verdict(
            False,
            f"stopped on a plateau, where parameter {faded.argmax()} no longer affects the loss; "
            "try another start",
        )

    def _leave_saddle(self, point: Point, direction: Array) -> Trial | None:
        """Search along negative curvature. If the loss will not fall, that was rounding."""
        direction = direction * (abs(point.loss) ** 0.5 or 1.0)
        if point.gradient @ direction > 0:
            direction = -direction
        trial = self._search(point, direction, 1.0)
        return trial if trial and trial.point.loss < point.loss - rounding_error(point) else None

    def _levenberg_marquardt_step(
        self, point: Point, model: QuadraticModel, full: Array
    ) -> Trial | None:
        """Damp each parameter in proportion to the most curvature that it has ever shown.

        A parameter whose curvature has faded, as on a plateau, is then still held back.
        """
        damping = self.state.damping
        if damping is None:
            # An undamped first step can lead to a poor local minimum, unless there is only one.
            damping = 0.0 if self.convex or self._is_quadratic(point, full) else 1.0
        step = model.step(damping * self.peak)
        trial = self._descend(point, step)
        if trial is None and damping > 0:
            # Heavy damping can shrink a step to nothing that the loss could show.
            trial = self._descend(point, full)
            damping /= 1000
        while trial is None and damping < 1 / self.test.eps:
            damping = 100 * damping or self.test.eps**0.5
            step = model.step(damping * self.peak)
            trial = self._descend(point, step)
        if trial is None:
            return None
        fall = point.loss - trial.point.loss + rounding_error(point)
        if trial.length < self.lr:
            damping = 4 * damping or self.test.eps**0.5
        elif fall > predicted_gain(point, trial.length * step) / 2:
            damping /= 10
        self.state.damping = damping
        return trial

    def _is_quadratic(self, point: Point, step: Array) -> bool:
        """Whether the undamped step gains what the model predicts, almost exactly."""
        gain = predicted_gain(point, step)
        return abs(point.loss - probe(self.objective, point.x + step).loss - gain) <= 1e-6 * gain

    def _descend(self, point: Point, step: Array) -> Trial | None:
        if not self.lr:  # as at the start of a ramp
            return Trial(point, 0.0)
        if self.rule.line_search:
            return self._search(point, step, self.lr)
        trial = self._move(point, step, self.lr)
        return trial if trial.point.finite and trial.point.loss < point.loss else None

    def _move(self, start: Point, direction: Array, length: float) -> Trial:
        return Trial(probe(self.objective, start.x + length * direction), length)

    def _search(self, start: Point, direction: Array, longest: float) -> Trial | None:
        """Find a step that meets the strong Wolfe conditions, or else one that is clearly lower."""
        tried: dict[float, Trial] = {}

        def attempt(length: float) -> tuple[float, float]:
            point, _ = tried[length] = self._move(start, direction, length)
            return point.loss, float(point.gradient @ direction)

        slope = float(start.gradient @ direction)
        length = wolfe_length(attempt, start.loss, slope, rounding_error(start), longest)
        return tried[length] if length else None


def _regularized_step(hessian: Array, gradient: Array, damping: float) -> Array:
    """-(H + damping I)^-1 g, or the shortest least-squares step if that matrix is singular."""
    from scipy.linalg import lstsq

    matrix = hessian.copy()
    matrix[np.diag_indices_from(matrix)] += damping
    # Equilibrate first, or a mere change of units would pass for a loss of rank.
    scale = equilibrate(matrix)
    rank_tol = len(matrix) * np.finfo(float).eps
    solution = lstsq(matrix.T, gradient / scale, rank_tol, overwrite_a=True, lapack_driver="gelsy")
    return -solution[0] / scale
