from collections.abc import Callable
from enum import IntEnum
from typing import Any

from gdcore._binding.passes import RowPasses
from gdcore._binding.solver import NativeSolver
from gdcore._types import Array
from gdcore.losses import _Loss

class EstimateKind(IntEnum):
    WHOLE = ...
    ROW_SPACE = ...
    BLOCKS = ...

class NativeLinearSolver(NativeSolver):
    linear_progress: dict[str, Any]
    def __init__(
        self,
        source: RowPasses | Callable[[dict[str, object], int], Array],
        shape: dict[str, float],
        loss: _Loss,
        x: Array,
        l2: Array,
        l1: Array | None,
        bounds: tuple[Array, Array] | None,
        tol: float | None,
        memory: int,
        threads: int,
    ) -> None: ...
    @property
    def anchor(self) -> Array: ...
    @property
    def recession(self) -> Array: ...
    @property
    def shift(self) -> Array: ...
    @property
    def data_loss(self) -> float: ...
    @property
    def gradient(self) -> Array: ...
    def keeps_promise(self, rise: float, move: float) -> bool: ...
    def rounded_to_float32(self, x: Array) -> Array: ...
    @property
    def unsquarable(self) -> tuple[int, str] | None: ...
