"""L-BFGS on an objective that is known only by its values and gradients."""

import numpy as np

from gdcore import _limits
from gdcore._binding.core import FEW_PARAMETERS, NativeFunctionSolver, default_memory
from gdcore._binding.records import Finding, Outcome
from gdcore._solvers.protocol import Clock, RunContext, Verdict, bad_start
from gdcore._solvers.smooth.lbfgs import CompiledRunner
from gdcore._solvers.smooth.verdicts import AT_PRECISION, CONVERGED, NO_DESCENT, NO_MINIMUM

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


class FunctionLBFGS(CompiledRunner[NativeFunctionSolver]):
    def __init__(self, context: RunContext, memory: int | None) -> None:
        objective, x = context.objective, context.progress.x
        tol, bounds = context.settings.tol, context.bounds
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
            objective._native(), x, bounds, tol, memory, few, objective._threads
        )
        super().__init__(context, native)

    def advance(self, epochs: int, clock: Clock) -> Verdict | None:
        with np.errstate(all="ignore"):  # a trial may well overflow, or lie outside the domain
            return super().advance(epochs, clock)

    def _verdict(self, outcome: Outcome) -> Verdict:
        if self._native.finding == Finding.BAD_START:
            raise bad_start(self._native.loss)
        converged, message = _VERDICTS[self._native.finding]
        return Verdict(converged, f"{self._name} {message}")
