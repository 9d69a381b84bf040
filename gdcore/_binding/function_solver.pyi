from collections.abc import Callable
from enum import IntEnum

from gdcore._binding.problems import NativeProblem
from gdcore._binding.solver import NativeSolver
from gdcore._types import Array

FEW_PARAMETERS: int

class Finding(IntEnum):
    UNDECIDED = ...
    AT_MINIMUM = ...
    AT_PRECISION = ...
    NO_DESCENT = ...
    AT_WALL = ...
    ENDLESS_FALL = ...
    ENDLESS_TAIL = ...
    BAD_START = ...

def default_memory(size: int) -> int: ...
def wolfe_length(
    attempt: Callable[[float], tuple[float, float]],
    value: float,
    slope: float,
    noise: float,
    longest: float,
) -> float: ...

class NativeFunctionSolver(NativeSolver):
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
    def finding(self) -> Finding: ...
