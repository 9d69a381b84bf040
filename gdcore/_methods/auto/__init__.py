"""``optimizer="auto"`` for a `Linear`.

`loop` runs a `descent` until the `gap` is small. Each step takes its direction from an estimate of
the Hessian (`metrics`, `row_space`), which `plan` picks by cost, corrects it by `two_loop` or,
under L1, by `lasso`, and takes its length from `score_search`. `rounding` makes kinked losses
smooth. Only `passes` touches the rows.
"""

from typing import cast

from gdcore._methods.auto.dask_passes import DaskPasses
from gdcore._methods.auto.loop import descend
from gdcore._methods.auto.passes import Passes
from gdcore._methods.protocol import Memory, Solver
from gdcore._objectives.dask_linear import DaskLinear
from gdcore._objectives.linear import Linear
from gdcore._types import Array

__all__ = ["solve"]


def solve(linear: Linear, x: Array, tol: float | None, memory: Memory) -> Solver:
    """Minimize from `x`, or go on from `memory` if that was left by the same objective."""
    if isinstance(linear, DaskLinear):
        passes = cast(Passes, DaskPasses(linear))
    else:  # its weights have a mean of 1
        passes = Passes(
            linear._X, linear._targets, linear._intercept, linear.n_samples, linear._threads
        )
    return descend(passes, linear._penalty.l2, linear._penalty.l1, x, tol, memory)
