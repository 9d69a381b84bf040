from enum import IntEnum
from typing import Any

from gdcore._binding.problems import NativeProblem
from gdcore._binding.solver import NativeSolver
from gdcore._types import Array

FEW_PARAMETERS: int
LAST_PLAN: int

class Finding(IntEnum):
    UNDECIDED = ...
    AT_MINIMUM = ...
    AT_PRECISION = ...
    NO_DESCENT = ...
    ENDLESS_FALL = ...
    ENDLESS_TAIL = ...
    BAD_START = ...

def default_memory(size: int) -> int: ...

class NativeFunctionSolver(NativeSolver):
    function_progress: dict[str, Any]  # the struct `FunctionProgress`
    def __init__(
        self,
        problem: NativeProblem,
        x: Array,
        bounds: tuple[Array, Array] | None,
        tol: float | None,
        memory: int,
        may_probe: bool,
        threads: int,
    ) -> None: ...
    @property
    def diagonal(self) -> Array: ...
    @property
    def gradient(self) -> Array | None: ...
