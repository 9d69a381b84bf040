"""L-BFGS on an objective that is known only by its values and gradients."""

import math
from dataclasses import dataclass

import numpy as np

from gdcore import _checks, _limits
from gdcore._binding.function_solver import (
    FEW_PARAMETERS,
    LAST_PLAN,
    Finding,
    NativeFunctionSolver,
    default_memory,
)
from gdcore._binding.solver import Outcome
from gdcore._errors import DivergenceError
from gdcore._solvers.protocol import Clock, RunContext, Verdict
from gdcore._solvers.smooth.lbfgs import Iteration, LBFGSRunner
from gdcore._solvers.smooth.stopping import AT_PRECISION, CONVERGED, NO_DESCENT, NO_MINIMUM, signed
from gdcore._solvers.state import SolverState, check_vectors
from gdcore._storage import storable
from gdcore._types import Array

_WORKING_VECTORS = 16  # of x's size, beside the pairs
_VERDICTS = {
    Finding.AT_MINIMUM: CONVERGED,
    Finding.AT_PRECISION: AT_PRECISION,
    Finding.NO_DESCENT: NO_DESCENT,
    Finding.AT_WALL: Verdict(
        False,
        "stopped at the edge of a region where the objective is not finite, though the gradient "
        "is not zero; give that edge as bounds, or try another start",
    ),
    Finding.ENDLESS_FALL: Verdict(False, "found a line along which the loss falls without limit"),
    Finding.ENDLESS_TAIL: NO_MINIMUM,
}


@storable(
    "function_progress",
    "plan finding first_value first_norm calm_steps probed_at probed_gain saddle tried_origin "
    "met_wall",
)
@dataclass(frozen=True)
class FunctionProgress:
    """The struct of this name in ``solver/function/interface.pxd``."""

    plan: int
    finding: int
    first_value: float
    first_norm: float
    calm_steps: int
    probed_at: int
    probed_gain: float
    saddle: int
    tried_origin: bool
    met_wall: bool = False

    def _validate(self) -> None:
        Finding(self.finding)
        _checks.integer("plan", self.plan, 0, LAST_PLAN)


@storable("function_lbfgs_state", "iteration progress diagonal tol")
@dataclass(eq=False)
class FunctionState(SolverState):
    iteration: Iteration
    progress: FunctionProgress
    diagonal: Array
    tol: float | None  # under which the finding holds

    def check_size(self, size: int) -> None:
        self.iteration.check_size(size)
        check_vectors(size, self.diagonal)


class FunctionLBFGS(LBFGSRunner[NativeFunctionSolver]):
    def __init__(self, context: RunContext, memory: int | None) -> None:
        objective, x = context.objective, context.progress.x
        self._tol, bounds = context.settings.tol, context.settings.limits(objective)
        self._name = "L-BFGS-B" if bounds else "L-BFGS"
        memory = memory or default_memory(x.size)
        _limits.require_memory(
            8 * (2 * memory + _WORKING_VECTORS) * x.size,
            f"a quasi-Newton method with a memory of {memory:,} on {x.size:,} parameters",
            "use gd.LBFGS with less memory, or a first-order rule such as gd.Adam()",
        )
        if bounds:
            bounds = np.asarray(bounds[0], np.float64), np.asarray(bounds[1], np.float64)
        few = x.size <= FEW_PARAMETERS
        native = NativeFunctionSolver(
            objective._native(), x, bounds, self._tol, memory, few, objective._threads
        )
        state = context.progress.state_of(FunctionState)
        super().__init__(context, native, state.iteration if state else None)
        if state:
            native.diagonal[:] = state.diagonal
            finding = state.progress.finding if state.tol == self._tol else Finding.UNDECIDED
            native.function_progress = vars(state.progress) | {"finding": finding}

    def advance(self, epochs: int, clock: Clock) -> Verdict | None:
        with np.errstate(all="ignore"):  # a trial may well overflow, or lie outside the domain
            return super().advance(epochs, clock)

    def known(self) -> tuple[float, Array] | None:
        if (gradient := self._native.gradient) is None:
            return None
        return self._native.loss, gradient.astype(self._objective._dtype, copy=False)

    def _state(self, iteration: Iteration) -> FunctionState:
        progress = FunctionProgress(**self._native.function_progress)
        return FunctionState(iteration, progress, self._native.diagonal, self._tol)

    def _verdict(self, outcome: Outcome) -> Verdict:
        finding, loss = self._native.function_progress["finding"], self._native.loss
        if finding == Finding.BAD_START:
            fault = "the gradient is not finite" if math.isfinite(loss) else f"the loss is {loss}"
            raise DivergenceError(f"{fault} at the start; choose another x0")
        return signed(self._name, _VERDICTS[finding])
