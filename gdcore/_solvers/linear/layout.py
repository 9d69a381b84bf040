"""From the user's parameters to the solver's, and back."""

import numpy as np

from gdcore._types import Array, Matrix

# Finding the empty columns takes a pass over the indices, which only a very wide X repays.
_LEAST_WIDTH, _MOST_ENTRIES_A_COLUMN = 4096, 8


class Layout:
    """The solver always has intercepts, and lacks the empty columns of a very wide sparse X."""

    def __init__(self, outputs: int, width: int, intercept: bool, used: Array | None) -> None:
        self.outputs, self.used = outputs, used
        self._full_width, self._intercept = width, intercept
        self.width = width if used is None else len(used)
        self.coefficients = outputs * self.width

    def inward(self, values: Array, intercepts: float = 0.0) -> Array:
        """`intercepts` stands in where the values have none."""
        boundary = self.outputs * self._full_width
        inner = np.full(self.coefficients + self.outputs, intercepts)
        if self.used is None:
            inner[: len(values)] = values
        else:
            coefs = values[:boundary].reshape(self.outputs, -1)[:, self.used]
            kept = np.append(coefs, values[boundary:])
            inner[: len(kept)] = kept
        return inner

    def outward(self, inner: Array) -> Array:
        """Zero for the empty columns."""
        inner = inner if self._intercept else inner[: self.coefficients]
        if self.used is None:
            return inner
        boundary = self.outputs * self._full_width
        values = np.zeros(boundary + self.outputs * self._intercept, inner.dtype)
        values[:boundary].reshape(self.outputs, -1)[:, self.used] = self.coefs(inner)
        values[boundary:] = inner[self.coefficients :]
        return values

    def coefs(self, inner: Array) -> Array:
        return inner[: self.coefficients].reshape(self.outputs, self.width)


def used_columns(X: Matrix) -> Array | None:
    """Those that have entries, if leaving out the others is worth it."""
    if isinstance(X, np.ndarray) or X.shape[1] < max(_LEAST_WIDTH, X.nnz / _MOST_ENTRIES_A_COLUMN):
        return None
    used = np.zeros(X.shape[1], bool)
    used[X.indices] = True
    return np.flatnonzero(used) if np.count_nonzero(used) < X.shape[1] / 2 else None


def narrowed(X: Matrix, used: Array) -> Matrix:
    """It shares the values of X."""
    places = np.zeros(X.shape[1], X.indices.dtype)
    places[used] = np.arange(len(used))
    matrix = type(X)((X.shape[0], len(used)))  # assigned, since the constructor may copy
    matrix.data, matrix.indices, matrix.indptr = X.data, places[X.indices], X.indptr
    return matrix
