"""pandas DataFrames as matrices, with their ``category`` columns one-hot coded."""

import sys
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gdcore import _limits
from gdcore._data.arrays import as_finite
from gdcore._storage import storable
from gdcore._types import Array, Matrix

# With this many coded columns, nearly all of them zero, the matrix is made sparse.
_SPARSE_WIDTH = 512
_SPARSE_RATIO = 16


def is_table(X: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(X, pandas.DataFrame)


def _plain(label: Any) -> Any:
    """A name or a level in a form that a file can hold."""
    if isinstance(label, np.number | np.bool_):
        return label.item()
    return label if isinstance(label, int | float) else str(label)


def _by_name(table: Any) -> dict[Any, Any]:
    columns = {}
    for name, column in table.items():
        if _plain(name) in columns:
            raise ValueError(f"X has two columns named {name!r}")
        columns[_plain(name)] = column
    return columns


@storable
@dataclass(frozen=True)
class Columns:
    """A table's names and, for each ``category`` column, its levels."""

    names: tuple[Any, ...]
    levels: tuple[tuple[Any, ...] | None, ...]

    @classmethod
    def of(cls, table: Any) -> Self:
        columns = _by_name(table)
        levels = [
            tuple(map(_plain, column.cat.categories)) if column.dtype == "category" else None
            for column in columns.values()
        ]
        return cls(tuple(columns), tuple(levels))

    @property
    def coded_names(self) -> list[str]:
        return [
            f"{name}{suffix}"
            for name, levels in zip(self.names, self.levels, strict=True)
            for suffix in ([""] if levels is None else [f"={level}" for level in levels])
        ]

    def encode(self, table: Any) -> Matrix:
        """The matrix of these columns, wherever the table has them. Other columns are ignored."""
        found = _by_name(table)
        if missing := [name for name in self.names if name not in found]:
            raise ValueError(f"X lacks the columns {missing}, which the model was fitted with")
        columns = [(n, found[n], levels) for n, levels in zip(self.names, self.levels, strict=True)]
        types = {str(column.dtype).lower() for _, column, levels in columns if levels is None}
        dtype = np.dtype(np.float32 if types == {"float32"} else np.float64)

        rows, width = len(table), 0
        entries: list[tuple[Any, Any]] = []  # for each column, where its values go, and those
        for name, column, levels in columns:
            if levels is None:
                entries.append((width, _numbers(name, column, dtype)))
            else:
                entries.append((width + _codes(name, column, levels), 1))
            width += 1 if levels is None else len(levels)

        if width >= max(_SPARSE_WIDTH, _SPARSE_RATIO * len(columns)):
            return _sparse(entries, (rows, width), dtype)
        _limits.require_memory(rows * width * dtype.itemsize, "the coded table")
        matrix = np.zeros((rows, width), dtype)
        for where, values in entries:
            matrix[np.arange(rows) if np.ndim(where) else slice(None), where] = values
        return matrix


def _numbers(name: Any, column: Any, dtype: np.dtype[Any]) -> Array:
    try:
        return as_finite(f"column {name!r} of X", column, dtype)
    except TypeError as error:
        raise TypeError(f'{error}. Make it numeric, or code it by .astype("category")') from None


def _codes(name: Any, column: Any, levels: tuple[Any, ...]) -> Array:
    codes, present = column.factorize()
    if (codes < 0).any():
        raise ValueError(f"column {name!r} of X has a missing value at row {np.argmax(codes < 0)}")
    position = {level: i for i, level in enumerate(levels)}
    if unseen := [level for level in map(_plain, present) if level not in position]:
        raise ValueError(f"column {name!r} of X has the level {unseen[0]!r}, unseen in training")
    positions: Array = np.array([position[_plain(level)] for level in present], np.int64)[codes]
    return positions


def _sparse(entries: list[tuple[Any, Any]], shape: tuple[int, int], dtype: Any) -> Matrix:
    from scipy.sparse import csr_array

    indices = np.empty((shape[0], len(entries)), np.int64)
    data = np.empty(indices.shape, dtype)
    for j, (where, values) in enumerate(entries):
        indices[:, j], data[:, j] = where, values
    starts = np.arange(shape[0] + 1) * len(entries)
    return csr_array((data.ravel(), indices.ravel(), starts), shape)
