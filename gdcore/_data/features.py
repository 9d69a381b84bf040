"""X, of whatever kind, as a matrix for the kernels."""

from gdcore._data.arrays import as_finite
from gdcore._data.sparse import as_csr, is_sparse
from gdcore._data.tables import Columns, is_table
from gdcore._types import Data, Matrix


def read_features(X: Data, columns: Columns | None = None) -> tuple[Matrix, Columns | None]:
    """The matrix and, if X is a table, its coding: `columns` where given, and else its own."""
    if is_table(X):
        columns = columns or Columns.of(X)
        return columns.encode(X), columns
    if not is_sparse(X):
        X = as_finite("X", X)
    if X.ndim != 2:
        hint = "; for a single feature, pass X.reshape(-1, 1)" if X.ndim == 1 else ""
        raise ValueError(f"X must have rows and columns, but has shape {X.shape}{hint}")
    return as_csr(X) if is_sparse(X) else X, None
