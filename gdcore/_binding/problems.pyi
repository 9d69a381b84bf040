from collections.abc import Callable
from typing import Any

from gdcore._data.targets import Targets
from gdcore._types import Array, Matrix

class NativeProblem:
    def penalize(self, count: int, l2: float, l1: float) -> None: ...
    def evaluate(
        self, x: Array, rows: Array | None, gradient: Array | None, threads: int
    ) -> tuple[float, float]: ...

class LinearProblem(NativeProblem):
    def __init__(
        self, X: Matrix, targets: Targets, intercept: bool, l2: float, l1: float
    ) -> None: ...

class FunctionProblem(NativeProblem): ...

class CProblem(FunctionProblem):
    def __init__(
        self, callback: int, data: int, template: Array, every_row: Array | None
    ) -> None: ...

class PythonProblem(FunctionProblem):
    def __init__(
        self,
        fun: Callable[..., Any],
        tidy: Callable[[Any, Array], tuple[float, Array]],
        template: Array,
        every_row: Array | None,
    ) -> None: ...

def support_of(given: object) -> int: ...
def is_canonical(X: Matrix) -> bool: ...
def open_capsule(capsule: object) -> tuple[str, int, int]: ...
