"""Runs the compiled solver on a linear model."""

from typing import cast

from gdcore._binding.linear_solver import NativeLinearSolver
from gdcore._binding.screening import LEAST_SCREENED, NativeScreen
from gdcore._binding.solver import Outcome
from gdcore._objectives.linear import Linear
from gdcore._objectives.protocols import Distributed
from gdcore._solvers.linear.fit import LinearFit
from gdcore._solvers.linear.state import LinearProgress, LinearState, WorkingSet
from gdcore._solvers.protocol import Clock, RunContext, Verdict
from gdcore._solvers.smooth.lbfgs import Iteration, LBFGSRunner
from gdcore._types import Array


class LinearLBFGS(LBFGSRunner[NativeLinearSolver]):
    def __init__(self, context: RunContext, memory: int | None) -> None:
        linear, settings = cast(Linear, context.objective), context.settings
        self._tol = settings.tol
        self._fit = LinearFit(
            linear,
            context.progress.x,
            settings.limits(linear),
            screens=_gains_by_screening(linear),
            tol=settings.tol,
            memory=memory,
        )
        native, state = self._fit.native, context.progress.state_of(LinearState)
        if state and state.anchor.size == native.x.size:
            native.linear_progress = state.progress.as_struct()
            native.anchor[:] = state.anchor
        resumes = state and native.linear_progress["started"]
        super().__init__(context, native, state.iteration if state and resumes else None)
        if state and resumes and isinstance(native, NativeScreen):
            (state.working_set or WorkingSet.of_every_column()).restore(native, self._tol)

    def advance(self, epochs: int, clock: Clock) -> Verdict | None:
        verdict = super().advance(epochs, clock)
        self._fit.refuse_unsquarable()
        return verdict

    def _state(self, iteration: Iteration) -> LinearState:
        native = self._native
        progress = LinearProgress.of(native.linear_progress)
        working_set = WorkingSet.of(native, self._tol) if isinstance(native, NativeScreen) else None
        return LinearState(iteration, progress, native.anchor, native.data_loss, working_set)

    def point(self) -> Array:
        return self._fit.outward(self._native.x)

    def known(self) -> tuple[float, Array] | None:
        """The solver's last pass serves, unless that was of a part, a smoothing or another type."""
        native, layout = self._native, self._fit.layout
        is_whole = not isinstance(native, NativeScreen) and layout.used is None
        if not (is_whole and native.outcome is Outcome.OPTIMAL) or native.linear_progress["width"]:
            return None
        if self._objective._dtype != native.x.dtype:
            return None
        return native.loss, layout.outward(native.gradient)

    def _verdict(self, outcome: Outcome) -> Verdict:
        return self._fit.verdict(outcome, self._native.x, self._native.data_loss)


def _gains_by_screening(linear: Linear) -> bool:
    """On Dask a pass costs a round however short it is, and one fit has few to save."""
    is_wide = linear._data_shape.columns >= LEAST_SCREENED
    return is_wide and linear._penalty.l1 > 0 and not isinstance(linear, Distributed)
