from typing import Any

import numpy as np
from numpy.typing import NDArray

_Array = NDArray[np.float64]
_Rows = NDArray[np.int64] | None

class Surveyor:
    def __init__(self, X: Any, targets: Any, threads: int) -> None: ...
    def gradient(
        self, x: _Array, width: float, curvature: _Array | None = None
    ) -> tuple[_Array, _Array, _Array]: ...
    def judge(
        self,
        scores: _Array,
        target: _Array,
        length: float,
        width: float,
        curvature: _Array | None = None,
    ) -> tuple[float, float, _Array]: ...
    def moments(self, shift: _Array, rows: _Rows, factors: _Array) -> _Array: ...
    def norms(self, shift: _Array, factors: _Array) -> _Array: ...
    def grams(self, shift: _Array, rows: _Rows, factors: _Array) -> _Array: ...

def descend_coordinates(
    matrix: _Array, gradient: _Array, bound: _Array, x: _Array, damping: float, rounds: int
) -> float: ...
