"""Type aliases."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]
DTypeLike: TypeAlias = DType | type  # numpy.typing is slow to import
# What users pass for X, y and the like: a list, an array, a tensor, a sparse matrix, a table or one
# of its columns. No protocol covers all their libraries, so `gdcore._data` checks it when it runs.
Data: TypeAlias = Any
Matrix: TypeAlias = Any  # a C-ordered float array, or a canonical CSR matrix
Rate: TypeAlias = float | Callable[[int], float]
