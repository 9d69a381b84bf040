"""The iteration: a direction from an estimate of the Hessian, a line search, and upkeep."""

import math
from typing import Any

import numpy as np

from gdcore._solvers.linear.baseline import Baseline
from gdcore._solvers.linear.lasso import orthant_step, proximal_step, working_columns
from gdcore._solvers.linear.metrics import Core, Diagonal, Hessian, Orthogonal, Shared
from gdcore._solvers.linear.plan import Plan, plans
from gdcore._solvers.linear.problem import Point, Problem
from gdcore._solvers.linear.rounding import first_width
from gdcore._solvers.linear.row_space import RowSpace
from gdcore._solvers.linear.score_search import search
from gdcore._solvers.linear.state import State
from gdcore._solvers.linear.two_loop import Pair, two_loop
from gdcore._types import Array

PAIRS = 10
SAMPLE_GROWTH = 1.25
FIRST_BUDGET = 15  # the passes that a first estimate may cost
SHORT_STEP = 0.1  # a step cut to this length shows that the estimate is poor


class Descent:
    metric: Diagonal | Hessian | Orthogonal | RowSpace | Shared

    def __init__(
        self, problem: Problem, baseline: Baseline, raw: Array, memory: dict[str, Any]
    ) -> None:
        self.problem, self.facts = problem, problem.facts
        self._next: tuple[Array, float] | None = None
        self._plans = plans(self.facts, bool(problem.l1), problem.shape[1])
        if self._resume(memory):
            self._build()
        else:
            self._start(baseline, raw)

    def _resume(self, memory: dict[str, Any]) -> bool:
        if "theta" not in memory or memory["theta"].shape != self.problem.shape:
            return False
        self.state = State.load(memory)
        self.point = self.problem.evaluate(self.state.theta, self.state.width)
        return self.point.value == self.state.value

    def _start(self, baseline: Baseline, raw: Array) -> None:
        """From the user's parameters, unless the intercepts alone do better."""
        problem, width = self.problem, first_width(self.facts, baseline)
        theta = np.zeros(problem.shape)
        theta[:, -1] = baseline.intercept * self.facts.intercept
        point = problem.evaluate(theta, width)
        first_loss = point.loss
        if raw.any():
            given = problem.evaluate(problem.from_raw(raw), width)
            point = given if given.loss < point.loss else point
        self.point = point
        self.state = State(point.theta, width, point.value, first_loss, point.theta, point.loss)
        self._choose(FIRST_BUDGET)

    @property
    def sharp(self) -> bool:
        """Whether the metric models every interaction between the parameters."""
        kind = self.state.kind
        return kind == "whole" or (kind in ("rows", "qr") and self.facts.outputs == 1)

    @property
    def exact(self) -> bool:
        return self.sharp and self.state.sample == self.facts.rows

    @property
    def can_sharpen(self) -> bool:
        """Whether it runs on the diagonal although something better fits."""
        return self.state.kind == "diagonal" and len(self._offered(self.state.columns)) > 1

    def _offered(self, columns: Array) -> list[Plan]:
        under_l1 = self.problem.l1 and len(columns)
        return plans(self.facts, True, len(columns)) if under_l1 else self._plans

    def _build(self) -> None:
        state, kind = self.state, self.state.kind
        offered = self._offered(state.columns)
        self.plan = next((plan for plan in offered if plan.kind == kind), offered[0])
        place = self.problem, state.anchor, state.anchor_width
        vars(self).pop("metric", None)  # two Hessians need not be held at once
        self._next = None
        if kind in ("whole", "blocks"):
            columns = state.columns if len(state.columns) else None
            self.metric = Hessian(*place, state.sample, kind == "whole", columns)
        elif kind == "shared":
            self.metric = Shared(self.problem, state.anchor, state.sample)
        elif kind == "core":
            self.metric = Core(*place, state.sample, self.problem.fullest(self.plan.width))
        elif kind == "rows":
            self.metric = RowSpace(*place)
        else:
            self.metric = Orthogonal(*place) if kind == "qr" else Diagonal(*place)

    def refresh(self, kind: str) -> None:
        """Estimates the Hessian anew where the parameters now are."""
        state, point = self.state, self.point
        state.kind, state.age = kind, 0
        if kind == "qr":
            state.sample = self.facts.rows
        state.anchor, state.anchor_width, state.anchor_value = point.raw, point.width, point.value
        self._build()
        if self.sharp or not state.length:
            state.pairs = []

    def _choose(self, passes: float, growth: float = 1.0, only_better: bool = False) -> bool:
        """Refreshes to the best estimate that costs less than so many passes, if there is one.

        With no limit on the passes, it takes the present kind, or the next above the diagonal.
        """
        state, columns = self.state, working_columns(self.problem, self.point)
        offered = self._offered(columns)
        if passes == math.inf:
            offered = [
                plan for plan in offered if plan.kind == state.kind != "diagonal"
            ] or offered[-2:]
        if only_better:
            state.columns = columns
        for plan in offered:
            if only_better and plan.kind in (state.kind, "diagonal"):
                break
            sample = plan.sample(state.sample * growth if plan.kind == state.kind else 0)
            if plan.affords(sample, passes):
                state.sample, state.columns = sample, columns
                self.refresh(plan.kind)
                return True
        return False

    def keep_up(self, doubted: bool) -> None:
        """Moves to a better kind of estimate, or refreshes this one, once the passes so far
        have cost as much as that does.

        So neither kind of work is ever much more than half of the time. Each sample is larger
        than the last, and a problem that resists them all comes to the exact Hessian. `doubted`
        means that the estimate sees nothing left to gain, but cannot be trusted for that.
        """
        state, l1 = self.state, self.problem.l1
        constant = self.facts.loss == "squared"
        urgent = state.kind == "diagonal" and (doubted or not state.length)
        # Under L1, choosing columns costs about as much as a step.
        looks = urgent or not (self.sharp or state.kind == "qr" or (l1 and state.steps % 8))
        if looks and self._choose(math.inf if urgent else 2 * state.steps, only_better=True):
            return
        if state.kind == "diagonal":
            stale = not constant and state.age >= max(3, 0.75 * len(state.values))
            if stale or not state.length:
                self.refresh("diagonal")
            return
        passes = state.age / 8 if state.kind == "qr" else max(0.6 * state.age, 3 * self.exact)
        due = (
            doubted or state.anchor_width != state.width or self.plan.affords(state.sample, passes)
        )
        poor, partial = state.length < SHORT_STEP, len(state.columns) > 0
        settled = constant and state.sample == self.facts.rows and not partial
        if poor or (partial and self.exact) or (due and not settled):
            if state.kind == "qr":
                self.refresh("qr")
            else:
                budget = 30 + 4 * state.steps if partial and not doubted else math.inf
                self._choose(budget, growth=2 if poor else SAMPLE_GROWTH)

    def set_width(self, width: float) -> None:
        self.point = self.problem.evaluate(self.point.theta, width)
        self.state.width, self.state.values, self.state.failures = width, [], 0
        self._next = None
        # The first step with the old Hessian follows the tangent of the path of optima.
        if not self.sharp:
            self.refresh(self.state.kind)

    def _solve(self, gradient: Array) -> Array:
        if self.facts.outputs == 1:
            return self.metric.solve(gradient)
        # Adding one vector to every class changes no probability, and L2 wants it to be zero.
        step = self.metric.solve(gradient - gradient.mean(axis=0))
        step -= step.mean(axis=0)
        return step

    def _direction(self, point: Point) -> Array:
        problem, metric, pairs = self.problem, self.metric, self.state.pairs
        if problem.l1 and isinstance(metric, Diagonal):
            return orthant_step(problem, point, metric, pairs)
        if problem.l1 and isinstance(metric, Hessian):
            return proximal_step(problem, point, metric, pairs)
        return two_loop(point.gradient, pairs, self._solve, rescale=not self.sharp)

    def look_ahead(self) -> tuple[Array, float]:
        """The next step, and what the model expects it to gain."""
        if self._next is None:
            l1, point = self.problem.l1, self.point
            step = self._direction(point)
            promised = -float(np.vdot(point.gradient, step))
            if l1:
                growth = np.abs(point.theta + step) - np.abs(point.theta)
                promised -= l1 * growth[:, :-1].sum()
            self._next = step, promised if l1 else promised / 2
        return self._next

    def advance(self, negligible: float) -> None:
        """Takes one step. Changes of the value below `negligible` may be rounding errors."""
        problem, state, start = self.problem, self.state, self.point
        (step, promised), self._next = self.look_ahead(), None
        end, state.length = search(problem, start, step, negligible)
        if state.length:
            pair = Pair.of(end.theta - start.theta, end.gradient - start.gradient)
            state.pairs = [*state.pairs[1 - PAIRS :], pair]
        elif state.age == 0 and (state.sample == self.facts.rows or state.kind == "diagonal"):
            state.failures += 1
        state.former_gain, state.gain = state.gain, max(promised, start.value - end.value)
        state.values.append(start.value)
        state.theta, state.value = end.theta, end.value
        if not end.width or end.loss <= state.loss:
            state.answer, state.loss = end.theta, end.loss
        state.age += 1
        state.steps += 1
        self.point = end
