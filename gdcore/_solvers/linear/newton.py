"""Newton's method on a linear model, held to the same promise as "auto".

Newton's own tests are of the loss, in which one large count or a nearly singular Hessian can hide
rows that are still far off. So the compiled solver, which tests each score, has the last word.
"""

import numpy as np

from gdcore._binding.records import Outcome
from gdcore._objectives.linear import Linear
from gdcore._rules import Newton
from gdcore._solvers.linear.fit import LinearFit
from gdcore._solvers.protocol import Clock, RunContext, Verdict
from gdcore._solvers.smooth.newton import NewtonRunner

_MOST_STEPS = 1000


class CheckedNewton(NewtonRunner):
    def __init__(self, rule: Newton, linear: Linear, context: RunContext) -> None:
        super().__init__(rule, context)
        self._linear = linear
        self._is_plain_formula = rule.damping != "auto" and not rule.line_search

    def advance(self, epochs: int, clock: Clock) -> Verdict | None:
        verdict = super().advance(epochs, clock)
        return self._checked(verdict, clock) if verdict and verdict.converged else verdict

    def _checked(self, claim: Verdict, clock: Clock) -> Verdict:
        fit = LinearFit(self._linear, self.point(), None)
        native = fit.native
        losses, lengths, times = np.empty((3, _MOST_STEPS))
        native.advance(losses, lengths, times, clock.without_pause())
        self._objective._count(native.evaluations)
        if native.outcome is Outcome.RUNNING and clock.now() > clock.deadline:
            return Verdict(False, "reached max_seconds before Newton's optimum was confirmed")
        if native.outcome is Outcome.RUNNING:
            return Verdict(False, "Newton's method stopped at a point that may be no optimum")
        is_optimal = native.outcome in (Outcome.OPTIMAL, Outcome.LOST_IN_FLOAT32)
        if is_optimal and native.is_near(self.point()):
            return claim
        verdict = fit.verdict(native.outcome)
        if not verdict.converged:
            return verdict
        if self._is_plain_formula:
            return Verdict(False, 'Newton\'s method stopped short of the optimum; use "auto"')
        self._progress.x = native.x.astype(self._objective._dtype)
        return Verdict(True, f"Newton's method stopped short, and then {verdict.message}")
