"""Where each target's own run stands."""

import math
from dataclasses import dataclass, field

import numpy as np

from gdcore._objectives.base import BaseObjective
from gdcore._objectives.linear import Linear
from gdcore._solvers.state import Progress, SolverState
from gdcore._solvers.targets.shared_rounds import SharedRounds
from gdcore._storage import storable
from gdcore._storage.validation import require
from gdcore._types import Array


@storable("target_run", "progress history loss converged message")
@dataclass(eq=False)
class TargetRun:
    progress: Progress
    history: dict[str, Array] = field(default_factory=dict)
    loss: float = math.nan  # until its solver has started
    converged: bool = False
    message: str = ""  # once it has ended

    def _validate(self) -> None:
        shapes = {column.shape for column in self.history.values()}
        require(shapes <= {(self.progress.epochs,)}, "a target's history and its epochs")


@storable("targets_state", "runs")
@dataclass(eq=False)
class TargetsState(SolverState):
    runs: list[TargetRun]

    def recognizes(self, objective: BaseObjective, x: Array, loss: float) -> bool:
        """One target at a time, as the largest could hide a change to the others."""
        if not isinstance(objective, Linear):
            return False
        rounds = SharedRounds(objective)
        return all(
            state.recognizes(rounds.target(number), run.progress.x, run.loss)
            for number, run in enumerate(self.runs)
            if (state := run.progress.solver_state)
        )

    def targets_converged(self) -> Array:
        return np.array([run.converged for run in self.runs])

    def check_size(self, size: int) -> None:
        sizes = {len(self.runs) * run.progress.x.size for run in self.runs}
        require(sizes == {size}, "the targets' runs and the iterate")
