"""``optimizer="auto"`` for a `Linear`.

`loop` runs a `descent` until the `gap` is small. Each step takes its direction from an estimate of
the Hessian (`metrics`, `row_space`), which `plan` picks by cost, corrects it by `two_loop` or,
under L1, by `lasso`, and takes its length from `score_search`. `rounding` makes kinked losses
smooth. Only `passes` touches the rows.
"""

from typing import cast

from gdcore._objectives.protocols import BlockwiseLinear, Distributed
from gdcore._solvers.dict_states import Memory
from gdcore._solvers.linear.dask_passes import DaskPasses, passes_of
from gdcore._solvers.linear.loop import descend
from gdcore._solvers.linear.passes import Passes
from gdcore._solvers.protocol import Solver
from gdcore._types import Array

__all__ = ["solve"]


def solve(linear: BlockwiseLinear, x: Array, tol: float | None, memory: Memory) -> Solver:
    """Minimize from `x`, or go on from `memory` if that was left by the same objective."""
    if isinstance(linear, Distributed):
        passes = cast(Passes, DaskPasses(linear))
    else:
        passes = linear._reduce_blocks(passes_of, lambda only, _: only, 0)
    return descend(passes, linear._penalty.l2, linear._penalty.l1, x, tol, memory)
