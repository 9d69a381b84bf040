"""What the linear solver hands on from one call to the next."""

import math
from dataclasses import dataclass, fields
from typing import Any, Self, cast

import numpy as np

from gdcore._binding.linear_solver import EstimateKind
from gdcore._binding.screening import Method, NativeScreen
from gdcore._binding.solver import Outcome
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.protocols import BlockwiseLinear
from gdcore._solvers.linear.rows import RowSource
from gdcore._solvers.smooth.lbfgs import Iteration
from gdcore._solvers.state import SolverState, check_vectors
from gdcore._storage import storable
from gdcore._storage.validation import require
from gdcore._types import Array

_PLAN = ("kind", "count", "sample")


@storable(
    "linear_progress",
    "started baseline first_loss unit first_unit least_unit score_size width stage_steps "
    "kind count sample refined centred anchor_width age drift move calm calm_size "
    "failures",
)
@dataclass(frozen=True)
class LinearProgress:
    """The struct of this name in ``solver/linear/interface.pxd``, with its plan's members."""

    started: bool
    baseline: float
    first_loss: float
    unit: float
    first_unit: float
    least_unit: float
    score_size: float
    width: float
    stage_steps: int
    kind: int
    count: int
    sample: int
    refined: bool
    centred: bool
    anchor_width: float
    age: int
    drift: float
    move: float
    calm: int
    calm_size: float
    failures: int

    @classmethod
    def of(cls, struct: dict[str, Any]) -> Self:
        return cls(**struct.pop("plan"), **struct)

    def as_struct(self) -> dict[str, Any]:
        struct = {field.name: getattr(self, field.name) for field in fields(self)}
        return struct | {"plan": {name: struct[name] for name in _PLAN}}

    def _validate(self) -> None:
        EstimateKind(self.kind)


@storable("working_set", "method columns solved tol")
@dataclass(frozen=True, eq=False)
class WorkingSet:
    """The struct of this name in ``solver/path/interface.pxd``."""

    method: int
    columns: Array
    solved: bool  # to `tol`; a further round would change x by its rounding
    tol: float | None

    @classmethod
    def of(cls, native: NativeScreen, tol: float | None) -> Self:
        method, columns = native.working_set
        solved = native.outcome is Outcome.OPTIMAL and method != Method.EVERY_COLUMN
        return cls(int(method), columns, solved, tol)

    @classmethod
    def of_every_column(cls) -> Self:
        return cls(int(Method.EVERY_COLUMN), np.empty(0, np.int64), False, None)

    def restore(self, native: NativeScreen, tol: float | None) -> None:
        native.working_set = self.method, self.columns
        if self.solved and tol == self.tol:
            native.progress = native.progress | {"outcome": Outcome.OPTIMAL}

    def _validate(self) -> None:
        Method(self.method)
        require(self.columns.dtype == np.int64 and self.columns.ndim == 1, "the working set")


@storable("linear_lbfgs_state", "iteration progress anchor data_loss working_set")
@dataclass(eq=False)
class LinearState(SolverState):
    """Its arrays are in the solver's `Layout`."""

    iteration: Iteration
    progress: LinearProgress
    anchor: Array
    data_loss: float  # at the iteration's x, without the penalties
    working_set: WorkingSet | None = None

    def recognizes(self, objective: BaseObjective, x: Array, loss: float) -> bool:
        """This solver's sums are in float64, and so not rounded as the objective's own are."""
        point = self.iteration.x
        rows = RowSource(cast(BlockwiseLinear, objective), narrows=point.size < objective._size)
        if rows.layout.coefficients + rows.layout.outputs != point.size:
            return False
        return math.isclose(rows.loss_and_move(point, None, 1)[0], self.data_loss, rel_tol=1e-13)

    def check_size(self, size: int) -> None:
        self.iteration.check_size(self.anchor.size)
        check_vectors(self.iteration.x.size, self.anchor)
