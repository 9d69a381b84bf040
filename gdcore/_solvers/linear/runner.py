"""Runs the compiled driver of "auto" on a linear model."""

from gdcore._binding.core import NativeFit
from gdcore._binding.records import Outcome
from gdcore._objectives.linear import Linear
from gdcore._solvers.hint import Hint
from gdcore._solvers.linear.fit import LinearFit
from gdcore._solvers.protocol import Clock, RunContext, Verdict
from gdcore._solvers.smooth.lbfgs import CompiledRunner


class LinearRunner(CompiledRunner[NativeFit]):
    """A `memory` asks for L-BFGS itself."""

    def __init__(self, linear: Linear, context: RunContext, memory: int | None) -> None:
        settings, hint = context.settings, context.progress.state_of(Hint)
        self._fit = LinearFit(
            linear,
            context.progress.x,
            context.bounds,
            tol=settings.tol,
            memory=memory,
            seed=settings.seed,
            may_use_dual=not memory and (hint is None or "dual" in hint.numbers),
        )
        super().__init__(context, self._fit.native)

    def advance(self, epochs: int, clock: Clock) -> Verdict | None:
        self._evaluated = None
        verdict = super().advance(epochs, clock)
        self._fit.refuse_unsquarable()
        return verdict

    def _verdict(self, outcome: Outcome) -> Verdict:
        return self._fit.verdict(outcome)
