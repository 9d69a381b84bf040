"""The iteration: a direction from an estimate of the Hessian, a line search, and upkeep."""

from typing import Any

import numpy as np

from gdcore._methods.auto.baseline import Baseline
from gdcore._methods.auto.lasso import orthant_step, proximal_step, working_columns
from gdcore._methods.auto.line_search import search
from gdcore._methods.auto.metrics import Diagonal, Hessian, Orthogonal
from gdcore._methods.auto.plan import Plan
from gdcore._methods.auto.problem import Point, Problem
from gdcore._methods.auto.quasi_newton import two_loop
from gdcore._methods.auto.rounding import first_width
from gdcore._methods.auto.row_space import RowSpace
from gdcore._methods.auto.state import State
from gdcore._types import Array

PAIRS = 10
SAMPLE_GROWTH = 1.25
SHORT_STEP = 0.1  # a step cut to this length shows that the estimate is poor


class Descent:
    metric: Diagonal | Hessian | Orthogonal | RowSpace

    def __init__(
        self, problem: Problem, baseline: Baseline, raw: Array, memory: dict[str, Any]
    ) -> None:
        self.problem, self.facts = problem, problem.facts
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
        self._choose(passes=15)

    @property
    def sharp(self) -> bool:
        """Whether the metric models every interaction between the parameters."""
        if self.state.kind == "hessian":
            return self.plan.coupled
        return self.state.kind != "diagonal" and self.facts.outputs == 1

    @property
    def exact(self) -> bool:
        return self.sharp and self.state.sample == self.facts.rows

    def _build(self) -> None:
        state, columns = self.state, self.state.columns if len(self.state.columns) else None
        self.plan = Plan(self.facts, bool(self.problem.l1), len(state.columns))
        place = self.problem, state.anchor, state.anchor_width
        vars(self).pop("metric", None)  # two Hessians need not be held at once
        if state.kind == "hessian":
            self.metric = Hessian(*place, state.sample, self.plan.coupled, columns)
        elif state.kind == "rows":
            self.metric = RowSpace(*place)
        else:
            self.metric = Orthogonal(*place) if state.kind == "qr" else Diagonal(*place)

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

    def _choose(self, passes: float, growth: float = 1.0, stay: bool = False) -> bool:
        """Refreshes to the best estimate that costs less than so many passes.

        If that is only the diagonal and `stay` is set, it keeps the present one and returns False.
        """
        state, columns = self.state, working_columns(self.problem, self.point)
        plan = Plan(self.facts, bool(self.problem.l1), None if columns is None else len(columns))
        sample = plan.rounded(max(state.sample * growth, plan.first_sample()))
        affordable = plan.affords(sample, passes)
        state.sample, state.columns = sample, np.arange(0) if columns is None else columns
        self.plan = plan
        if affordable or not stay:
            self.refresh(plan.kind if affordable else "diagonal")
        return affordable

    def keep_up(self, doubted: bool) -> None:
        """Refreshes the estimate once the passes since the last have cost as much as it does.

        So neither kind of work is ever much more than half of the time. Each sample is larger
        than the last, and a problem that resists them all comes to the exact Hessian. `doubted`
        means that the estimate sees nothing left to gain, but cannot be trusted for that.
        """
        state, plan, l1 = self.state, self.plan, self.problem.l1
        constant = self.facts.loss == "squared"
        if state.kind == "diagonal":
            budget = np.inf if doubted or not state.length else 2 * state.steps
            # Choosing columns costs about as much as a step.
            if (l1 and state.steps % 8 and budget < np.inf) or not self._choose(budget, stay=True):
                stale = not constant and state.age >= max(3, 0.75 * len(state.values))
                if stale or not state.length:
                    self.refresh("diagonal")
            return
        passes = state.age / 8 if state.kind == "qr" else max(state.age, 3 * self.exact)
        due = doubted or state.anchor_width != state.width or plan.affords(state.sample, passes)
        poor, partial = state.length < SHORT_STEP, len(state.columns) > 0
        if poor or (partial and self.exact) or (due and (partial or not (constant and self.exact))):
            if state.kind == "qr":
                self.refresh("qr")
            else:
                budget = 30 + 4 * state.steps if partial and not doubted else np.inf
                self._choose(budget, growth=2 if poor else SAMPLE_GROWTH)

    def set_width(self, width: float) -> None:
        self.point = self.problem.evaluate(self.point.theta, width)
        self.state.width, self.state.values = width, []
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

    def advance(self, negligible: float) -> None:
        """Takes one step. Changes of the value below `negligible` may be rounding errors."""
        problem, state, start = self.problem, self.state, self.point
        step = self._direction(start)
        promised = -float(np.vdot(start.gradient, step))
        if problem.l1:
            growth = np.abs(start.theta + step) - np.abs(start.theta)
            promised -= problem.l1 * growth[:, :-1].sum()
        else:
            promised /= 2
        end, state.length = search(problem, start, step, negligible)
        if state.length:
            pair = end.theta - start.theta, end.gradient - start.gradient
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
