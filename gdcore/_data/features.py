"""X, of whatever kind, as a matrix for the kernels or for a model."""

import functools

import numpy as np

from gdcore._binding import core
from gdcore._data.arrays import as_floats, require_finite
from gdcore._data.census import Census, Policy, has_words
from gdcore._data.encoding import (
    MISSING_REMEDY,
    Averaged,
    TableEncoder,
    fields_of,
    filled,
    require_width,
)
from gdcore._data.fields import Field, plain_numbers, read_fields
from gdcore._data.levels import Label
from gdcore._data.sparse import as_csr, is_sparse
from gdcore._data.tables import Columns, column_names, index_names, is_table
from gdcore._data.targets import row_weights
from gdcore._types import Array, Data, Matrix

_MOST_READ_AT_ONCE = 2**23  # entries of a table to train on, which may then be copied twice


class Features:
    """A table or an array, on its way to being coded. Its text is factorized only once."""

    def __init__(self, X: Data) -> None:
        self._given, self._matrix = X, None if is_table(X) else _as_matrix(X)
        self.rows = int(len(X) if self._matrix is None else self._matrix.shape[0])

    @functools.cached_property
    def _fields(self) -> dict[Label, Field]:
        return read_fields(self._given)

    @functools.cached_property
    def _numbers(self) -> Array | None:
        """The table as one array, if it has nothing but finite numbers."""
        if (numbers := plain_numbers(self._given)) is None:
            return None
        return numbers if core.find_not_finite(as_floats("X", numbers.ravel("K")), 0) < 0 else None

    def _is_coded(self, columns: Columns | None, predicting: bool = False) -> bool:
        """Whether a table is its own matrix, which spares it some 30 µs for each column."""
        names = column_names(self._given)
        if not 0 < self.rows * len(names) <= (np.inf if predicting else _MOST_READ_AT_ONCE):
            return False
        if columns is None:
            return not index_names(self._given) and self._numbers is not None
        return columns.are_just(names) and self._numbers is not None

    @property
    def needs_no_coding(self) -> bool:
        """Found without a census, whose cost would grow with the columns."""
        X = self._matrix
        return X is not None and has_words(X) and core.find_not_finite(X.data, 0) < 0

    def census(self, policy: Policy, sample_weight: Data, known: Columns | None) -> Census | None:
        """None where these rows need no coding, or add nothing to a `known` one."""
        if known:
            if known.weights is None:
                return None
            fills = policy.learns and known.means is not None
            policy = Policy("indicate" if fills else "refuse", "average")
        weights = None if policy.is_strict else row_weights(sample_weight, self.rows)
        if self._matrix is not None:
            is_raw = not known or known.fills(self._matrix.shape[1])
            wanted = is_raw and policy.missing == "indicate"
            return Census.of_matrix(self._matrix, weights) if wanted else None
        if self._is_coded(known):
            return Census.of_matrix(self._numbers, weights, column_names(self._given))
        if known:
            return Census.of_table(fields_of(known, self._fields), weights, policy, known)
        index = index_names(self._given)
        fields = {name: field for name, field in self._fields.items() if name not in index}
        return Census.of_table(fields, weights, policy, None)

    def for_training(self, columns: Columns | None) -> Matrix:
        coded = self._coded(columns, predicting=False)
        return coded.written_out() if isinstance(coded, Averaged) else coded

    def for_prediction(self, columns: Columns | None) -> "Matrix | Averaged":
        if not columns and (census := self.census(Policy(), None, None)):
            columns = census.columns(Policy())
        return self._coded(columns, predicting=True)

    def _coded(self, columns: Columns | None, predicting: bool) -> "Matrix | Averaged":
        """An array that is not the columns themselves is taken to be coded already."""
        if (matrix := self._matrix) is None:
            assert columns
            if self._is_coded(columns, predicting):
                return self._numbers if predicting else np.array(self._numbers, order="C")
            return TableEncoder(columns, self._fields, predicting).encode(self.rows)
        if columns and columns.fills(matrix.shape[1]):
            values = matrix if isinstance(matrix, np.ndarray) else matrix.data
            if not columns.indicated and core.find_not_finite(values, 0) < 0:
                return matrix
            matrix = _as_matrix(filled(columns, matrix))
        elif columns and not columns.named:
            require_width(matrix.shape[1], len(columns.names))
        require_finite("X", matrix, MISSING_REMEDY)
        return matrix


def read_features(
    X: Data, columns: Columns | None, policy: Policy, sample_weight: Data
) -> tuple[Matrix, Columns | None]:
    """The matrix to train on, and its coding: `columns` after these rows, or X's own, if any."""
    features = Features(X)
    if not columns and features.needs_no_coding:
        return features._matrix, columns
    if census := features.census(policy, sample_weight, columns):
        after = census.columns(policy, columns)
        return features.for_training(columns if columns and not policy.learns else after), after
    return features.for_training(columns), columns


def _as_matrix(X: Data) -> Matrix:
    for method in ("collect", "read_all"):  # polars' and Arrow's tables that are yet to be read
        if hasattr(type(X), method):
            raise TypeError(f"X is a {type(X).__name__}, which has no rows yet; pass X.{method}()")
    if not is_sparse(X):
        X = as_floats("X", X)
    if X.ndim != 2:
        hint = "; for a single feature, pass X.reshape(-1, 1)" if X.ndim == 1 else ""
        raise ValueError(f"X must have rows and columns, but has shape {X.shape}{hint}")
    return X if isinstance(X, np.ndarray) else as_csr(X)
