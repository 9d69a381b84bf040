"""The states of the solvers that keep theirs by name, in a dictionary."""

from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

from gdcore._objectives.base import BaseObjective
from gdcore._solvers.state import SolverState
from gdcore._storage import storable
from gdcore._types import Array

Memory: TypeAlias = dict[str, Any]


@dataclass
class _DictState(SolverState):
    memory: Memory = field(default_factory=dict)

    def snapshot(self) -> Self:
        inner = {k: v.snapshot() for k, v in self.memory.items() if isinstance(v, SolverState)}
        return type(self)(self.memory | inner)


@storable("linear_solver_state", "memory")
class LinearSolverState(_DictState):
    def recognizes(self, objective: BaseObjective, x: Array, loss: float) -> bool:
        """The solver rounds the loss in its own way, and so makes the comparison itself."""
        return True
