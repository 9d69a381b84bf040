"""SciPy's sparse matrices as canonical CSR.

SciPy's own routines trust a matrix's indices, so they are checked here before any of them runs.
"""

import sys
from collections.abc import Sequence

import numpy as np

from gdcore._binding.core import is_canonical
from gdcore._data.arrays import as_floats
from gdcore._types import Array, Data, Matrix


def is_sparse(X: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(X))


def as_csr(X: Data) -> Matrix:
    """The matrix shares the arrays of X, if that is already canonical CSR of floats."""
    from scipy.sparse import csr_array

    if X.format in ("csr", "csc", "bsr"):
        _check_compressed(X)
    elif X.format == "coo":
        _check_range("row", X.row, X.shape[0])
        _check_range("column", X.col, X.shape[1])
        if not len(X.row) == len(X.col) == len(X.data):
            raise ValueError("X is malformed: its coordinates and its values differ in number")
        X = X.astype(as_floats("X", X.data[:0]).dtype)  # small integers must not wrap when summed
    if X.format != "csr":
        X = X.tocsr()
        _check_compressed(X)

    count = X.indptr[-1]
    narrow = X.indices.dtype == X.indptr.dtype == np.int32
    matrix = csr_array(X.shape)  # assigned, since the constructor may copy to narrow the indices
    matrix.data = as_floats("X", X.data[:count])
    matrix.indices, matrix.indptr = (
        np.require(array, np.int32 if narrow else np.int64, ("C", "A"))
        for array in (X.indices[:count], X.indptr)
    )
    if not is_canonical(matrix):
        _check_range("column", matrix.indices, X.shape[1])
        matrix = csr_array((matrix.data, matrix.indices, matrix.indptr), X.shape, copy=True)
        matrix.sum_duplicates()
    return matrix


def csr_rows(X: Matrix, rows: slice) -> Matrix:
    """Consecutive rows of a canonical matrix, without the copy that SciPy's slices make."""
    starts = X.indptr[rows.start : rows.stop + 1]
    part, entries = type(X)((len(starts) - 1, X.shape[1])), slice(starts[0], starts[-1])
    part.data, part.indices, part.indptr = X.data[entries], X.indices[entries], starts - starts[0]
    return part


def without_empty_columns(X: Matrix) -> tuple[Matrix, Array]:
    """And the numbers of those that are left. The first stays if there would be none."""
    if not X.nnz:
        return type(X)((X.shape[0], 1), dtype=X.dtype), np.zeros(1, np.int64)
    columns, places = np.unique(X.indices, return_inverse=True)
    entries = X.data, places.astype(X.indptr.dtype), X.indptr
    return type(X)(entries, (X.shape[0], len(columns))), columns.astype(np.int64)


def stacked(parts: Sequence[Matrix], axis: int = 0) -> Matrix:
    """Like ``np.concatenate``, and sparse if any part is."""
    if len(parts) == 1 or not any(map(is_sparse, parts)):
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis)
    from scipy import sparse

    stack = sparse.hstack if axis else sparse.vstack
    return sparse.csr_array(stack([sparse.csr_array(part) for part in parts], "csr"))


def _check_compressed(X: Data) -> None:
    rows, columns = np.floor_divide(X.shape, getattr(X, "blocksize", 1))
    lines, inner, length = (
        (columns, "row", rows) if X.format == "csc" else (rows, "column", columns)
    )
    starts = X.indptr
    if starts.dtype.kind not in "iu" or X.indices.dtype.kind not in "iu":
        raise TypeError("X is malformed: its indptr and indices must be integers")
    if X.indices.ndim != 1 or X.data.shape[1:] != getattr(X, "blocksize", ()):
        raise ValueError("X is malformed: its indices or its data have the wrong shape")
    if starts.shape != (lines + 1,) or starts[0] != 0 or (starts[1:] < starts[:-1]).any():
        raise ValueError(f"X is malformed: its indptr must rise from 0 in {lines + 1} entries")
    if starts[-1] > min(len(X.indices), len(X.data)):
        raise ValueError("X is malformed: its indptr points past its indices or its data")
    if X.format != "csr":  # whose indices are checked together with their order
        _check_range(inner, X.indices[: starts[-1]], length)


def _check_range(axis: str, indices: Array, length: int) -> None:
    if indices.size and not 0 <= indices.min() <= indices.max() < length:
        wrong = indices[(indices < 0) | (indices >= length)][0]
        raise ValueError(f"X has the {axis} index {wrong}, outside its {length} {axis}s")
