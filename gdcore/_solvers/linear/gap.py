"""When to stop: an estimate of the distance to the optimum, against the tolerance."""

import math

import numpy as np

from gdcore._objectives.linear.curvature import to_table
from gdcore._solvers.linear.baseline import Baseline
from gdcore._solvers.linear.descent import Descent
from gdcore._solvers.linear.metrics import Hessian
from gdcore._solvers.linear.plan import Plan
from gdcore._solvers.linear.problem import EPS
from gdcore._solvers.linear.rounding import KINKED
from gdcore._solvers.linear.row_space import RowSpace
from gdcore._types import Array

SMOOTH_TOL = {np.float64: 1e-7, np.float32: 1e-5}
KINKED_TOL = 1e-4

# The least curvature, relative to a column's own, that data can have in any direction.
FLATTEST = {np.float64: 1e-22, np.float32: 1e-14}


def target_gap(descent: Descent, baseline: Baseline, tol: float | None) -> float:
    """How far above its minimum the objective may end."""
    loss, facts = descent.point.loss, descent.facts
    scale = baseline.loss - loss
    if not facts.intercept:
        scale = min(abs(scale), descent.state.first_loss - loss)
    if facts.loss in KINKED:
        scale = max(scale, 1e-4 * baseline.loss)  # a constant can be their optimum
    if tol is None:
        tol = KINKED_TOL if facts.loss in KINKED else SMOOTH_TOL[facts.dtype.type]
    residual = EPS * float(np.abs(baseline.intercept).max())
    rounding = EPS * abs(loss) + (residual if facts.loss in KINKED else residual**2)
    return tol * max(scale, 0.0) + rounding


def gap_bound(descent: Descent) -> float:
    """‖gradient‖² / (2 · least curvature): safe, and useful only where L2 is strong enough."""
    return _most_gain(descent, descent.problem.least_gradient(descent.point))


def _most_gain(descent: Descent, gradient: Array) -> float:
    diagonal, l2 = descent.metric.diagonal, descent.problem.l2
    shares = diagonal * FLATTEST[descent.facts.dtype.type]
    np.maximum(shares, l2, out=shares)
    shares[:, -1] = diagonal[:, -1] * 1e-2
    np.divide(gradient, shares, out=shares)
    return 0.5 * float(np.vdot(gradient, shares))


def gap_estimate(descent: Descent) -> float:
    """What a Newton step gains or, without a whole Hessian, what many steps have gained."""
    state = descent.state
    if state.kind == "whole" and not descent.problem.l1 and state.length:
        return abs(descent.look_ahead()[1])  # this costs no pass
    if descent.sharp:
        return state.gain
    window = max(15, len(state.values) // 3)
    return 10 * (state.values[-window] - state.value) if len(state.values) >= window else math.inf


def is_stale(descent: Descent, estimate: float, goal: float) -> bool:
    """Whether the objective may have flattened since its Hessian was taken, enough to hide a gap.

    Where a loss tails off, the curvature is about the gap. So a Hessian from when the gap was A
    takes a gap of g for one of g² / A.
    """
    state = descent.state
    if descent.facts.loss == "squared":
        return False
    fall = state.anchor_value - state.value
    return state.anchor_width != state.width or estimate * fall > (6 * goal) ** 2


def is_current(descent: Descent, estimate: float, goal: float) -> bool:
    """Whether the Hessian that the estimate rests on still describes the objective."""
    state, problem = descent.state, descent.problem
    if state.kind == "diagonal":
        return not descent.can_sharpen  # where a Hessian fits, it has the last word
    if len(state.columns):
        pull = np.abs(problem.least_gradient(descent.point))
        pull[:, state.columns] = 0
        # A column that is left out may add to the model, or take over from those in it.
        adding = 1e6 * np.vdot(pull, pull / descent.metric.diagonal)
        if max(adding, pull.max() * np.abs(state.theta[:, :-1]).sum()) > goal:
            return False
    if not descent.sharp or descent.facts.loss == "squared":
        return True
    if is_stale(descent, estimate, goal):
        return False
    if state.gain <= 1e-7 * goal or goal < descent.point.slack:  # a narrower stage will follow
        return True
    # One row with a huge entry can make up a column's curvature, and so hide what the other
    # rows have to gain, until its own loss has faded away.
    arguments = state.anchor, descent.point.raw, state.width, problem.shift
    fading = problem.passes.fading(*arguments, True) > 0.5 * descent.metric.diagonal
    return not (fading.any() and problem.passes.fading(*arguments, False)[fading].any())


def needs_qr(descent: Descent, target: float) -> bool:
    """Whether much may be left to gain in directions too flat for Cholesky's method."""
    metric, problem, facts = descent.metric, descent.problem, descent.facts
    if not isinstance(metric, Hessian | RowSpace) or problem.l1:
        return False
    if not Plan(facts, "blocks", problem.shape[1]).fits:
        return False

    def hides_much(metric: Hessian | RowSpace) -> bool:
        hidden = descent.point.gradient
        for _ in range(2):  # this keeps the part along which the damping outweighs the curvature
            hidden = metric.damping * metric.solve(hidden)
        return _most_gain(descent, hidden) > target

    if not hides_much(metric):
        return False
    # A direction is also flat if its rows' losses have faded away, and then it has little to give.
    # Only the columns' own near-dependence calls for QR.
    if facts.loss == "squared":
        return True
    level = float(metric.diagonal[0, -1]) if facts.outputs == 1 else 1 / facts.outputs
    return hides_much(Hessian(problem, level, 0.0, facts.rows, descent.state.kind == "whole"))


def worth_polishing(descent: Descent, estimate: float, target: float) -> bool:
    """Whether exact Newton steps are still multiplying the correct digits."""
    state = descent.state
    cheap = descent.facts.loss == "squared" or descent.plan.affords(state.sample, passes=3)
    former = state.gain if estimate != state.gain else state.former_gain
    gaining = 1e-13 * target < estimate < 0.02 * former
    return descent.exact and cheap and gaining and not state.width and state.length > 0


def is_lost_in_float32(descent: Descent, baseline: Baseline) -> bool:
    """Whether rounding the answer to X's dtype raises the loss by much."""
    problem, state = descent.problem, descent.state
    if descent.facts.dtype != np.float32:
        return False
    raw = to_table(problem.to_x(state.answer), descent.facts.outputs, descent.facts.columns)
    loss = problem.evaluate(problem.from_raw(raw), 0.0).loss
    eps = np.finfo(np.float32).eps.item()
    power = 1 if descent.facts.loss in ("absolute", "quantile") else 2
    inevitable = eps * abs(loss) + (eps * np.abs(baseline.intercept).max()) ** power
    return not loss - state.loss <= 8 * target_gap(descent, baseline, None) + inevitable
