"""Runs the descent until it can say how it ended."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gdcore._objectives.linear.curvature import to_table
from gdcore._solvers.dict_states import Memory
from gdcore._solvers.linear import gap
from gdcore._solvers.linear.baseline import Baseline, fit_baseline
from gdcore._solvers.linear.descent import Descent
from gdcore._solvers.linear.passes import Passes
from gdcore._solvers.linear.problem import Problem
from gdcore._solvers.linear.rounding import KINKED, next_width
from gdcore._solvers.protocol import Iterate, Solver, Verdict
from gdcore._types import Array

MOST_FAILURES = 3
LAST_STEP = 30  # about the factor by which a step near the optimum shrinks the gap
SLOW = 15  # steps at one width, after which ill-conditioning is suspected


def descend(
    passes: Passes, l2: float, l1: float, x: Array, tol: float | None, memory: Memory
) -> Solver:
    """`solve`, for rows that are reached through `passes` wherever they are."""
    facts = passes.facts
    # Trial steps may overflow, which the line search takes for "too far".
    with np.errstate(all="ignore"):
        problem = Problem(passes, l2, l1)
        baseline = fit_baseline(passes)
        descent = Descent(problem, baseline, to_table(x, facts.outputs, facts.columns), memory)
        state = descent.state
        outcome = _review(descent, baseline, tol) if state.steps else None
    while not isinstance(outcome, Verdict):
        with np.errstate(all="ignore"):
            if outcome:
                outcome()
            descent.advance(1e-6 * gap.target_gap(descent, baseline, None))
            outcome = _review(descent, baseline, tol)
            x = problem.to_x(state.answer)
        state.save(memory)
        yield Iterate(
            x, state.loss, state.length, outcome if isinstance(outcome, Verdict) else None
        )
    return outcome


def _review(
    descent: Descent, baseline: Baseline, tol: float | None
) -> Verdict | Callable[[], None]:
    """How the run ends, or what must be done before its next step."""
    state, point = descent.state, descent.point
    target = gap.target_gap(descent, baseline, tol)
    perfect = descent.facts.loss in KINKED and state.loss <= target  # they are never below zero
    if perfect or (baseline.unbounded and descent.facts.intercept):
        return _conclude(descent, baseline)
    # The gap is the rounded problem's plus the slack, so a wide rounding is solved only roughly.
    goal = max(target - point.slack, 0.3 * point.slack, 0.2 * target)
    left, estimate = gap.gap_bound(descent), gap.gap_estimate(descent)
    if estimate <= goal < left and gap.is_current(descent, estimate, goal):
        left = estimate
    if stuck := state.failures >= MOST_FAILURES:  # then the step's own promise is all there is
        left = min(left, state.gain)

    if (left <= goal or len(state.values) % SLOW == 0) and gap.needs_qr(descent, goal):
        return partial(descent.refresh, "qr")
    narrower = point.width and (left + point.slack > target or descent.facts.loss not in KINKED)
    if left <= goal and narrower:
        return partial(descent.set_width, next_width(descent.facts, point, target))
    if left <= goal and (tol is not None or not gap.worth_polishing(descent, estimate, target)):
        return _conclude(descent, baseline)
    if stuck:
        return Verdict(
            False,
            f"{_name(descent)} could make no more progress, short of the tolerance: rounding "
            "errors outweigh what is left to gain. Raise tol or l2",
        )
    # A Hessian that is too old to confirm the last step is better renewed before it.
    near = descent.sharp and estimate <= LAST_STEP * goal
    doubted = estimate <= goal or (near and gap.is_stale(descent, estimate / LAST_STEP, goal))
    return partial(descent.keep_up, doubted)


def _conclude(descent: Descent, baseline: Baseline) -> Verdict:
    problem, facts, point = descent.problem, descent.facts, descent.point
    if baseline.unbounded and facts.intercept:
        return Verdict(
            False,
            f"every row has the same y, so the {facts.loss} loss has no minimum: "
            "it falls for ever as the intercept grows",
        )
    if (
        facts.loss in ("logistic", "softmax")
        and not (problem.l2 or problem.l1)
        and point.loss < 0.1 * descent.state.first_loss
        and not problem.passes.misclassified(point.raw)
    ):
        return Verdict(
            False,
            "the classes are separable, so without a penalty the loss has no minimum: it falls "
            f"for ever as the weights grow. {_name(descent)} stopped at weights that classify "
            "every row; set l2 to get a unique optimum",
        )
    if gap.is_lost_in_float32(descent, baseline):
        return Verdict(
            False,
            f"{_name(descent)} reached the optimum, but float32 cannot hold it: its terms are "
            "large and cancel. Convert X to float64, centre its columns, or raise l2",
        )
    return Verdict(True, f"{_name(descent)} reached the optimum")


def _name(descent: Descent) -> str:
    state = descent.state
    rows = "" if state.sample == descent.facts.rows else f" from about {state.sample:,} rows"
    if state.kind == "diagonal":
        method = "L-BFGS on standardized columns"
    elif state.kind == "core":
        method = f"L-BFGS with a Hessian of the {descent.plan.width:,} fullest columns{rows}"
    elif state.kind == "shared":
        method = f"L-BFGS with one Hessian for all classes{rows}"
    elif descent.exact:
        method = "Newton's method" + {"qr": " by QR", "rows": " in the rows' space"}.get(
            state.kind, ""
        )
    elif descent.sharp:
        method = f"L-BFGS with a Hessian{rows}"
    else:
        method = f"L-BFGS with a Hessian for each class{rows}" + " by QR" * (state.kind == "qr")
    notes = ["proximal for L1"] * bool(descent.problem.l1)
    notes += ["with the loss's kink rounded off in stages"] * bool(state.width)
    return f"{method} ({', '.join(notes)})" if notes else method
