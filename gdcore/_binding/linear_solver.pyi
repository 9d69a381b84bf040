from collections.abc import Callable
from enum import IntEnum
from typing import Any, TypeAlias

from gdcore._binding.passes import RowPasses
from gdcore._binding.solver import NativeSolver, Outcome
from gdcore._types import Array
from gdcore.losses import _Loss

MOST_HESSIAN_ENTRIES: int
_Term: TypeAlias = tuple[float, float, Array | None]

class EstimateKind(IntEnum):
    WHOLE = ...
    ROW_SPACE = ...
    BLOCKS = ...

class Method(IntEnum):
    BY_GRAM = ...
    BY_COPY = ...
    EVERY_COLUMN = ...

def has_stray_label(classes: int, rows: int) -> bool: ...

class NativeFit(NativeSolver):
    is_dual: bool
    progress: dict[str, Any]
    method: Method
    working_count: int
    numbers_held: tuple[int, int]
    columns: Array | None
    unsquarable: tuple[int, str] | None
    def __init__(
        self,
        source: RowPasses | Callable[[dict[str, object], int], Array],
        shape: dict[str, float],
        loss: _Loss,
        x: Array,
        l2: _Term,
        l1: _Term,
        bounds: tuple[Array, Array] | None,
        threads: int,
        *,
        distributed: bool,
        tol: float | None = ...,
        memory: int | None = ...,
        seed: int = ...,
        may_use_dual: bool = ...,
        may_screen: bool = ...,
        is_path: bool = ...,
    ) -> None: ...
    def vectors(self) -> dict[str, Array]: ...
    def curved_moments(self) -> Array: ...
    def is_near(self, x: Array) -> bool: ...
    def solve(self, strengths: Array) -> tuple[Array, list[float], list[Outcome]]: ...
