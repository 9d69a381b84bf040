"""Type aliases."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Matrix: TypeAlias = Any  # a C-ordered float array, or a canonical CSR matrix
Rate: TypeAlias = float | Callable[[int], float]
