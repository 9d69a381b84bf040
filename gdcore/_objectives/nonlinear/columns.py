"""X as the fields of a row, and those that a program reads as arrays for the kernels."""

from collections.abc import Mapping

import numpy as np

from gdcore._dask.collections import is_dask
from gdcore._data.arrays import as_array, as_finite, as_floats
from gdcore._data.sparse import is_sparse
from gdcore._data.tables import as_frame, column_names, is_table
from gdcore._tracing.program import Key, Program, Shape
from gdcore._types import Array, Data


class RowFields:
    """A field is converted when a program first reads it, so the others may hold anything."""

    def __init__(self, X: Data) -> None:
        if is_dask(X) or is_sparse(X):
            remedy = "X.compute()" if is_dask(X) else "X.toarray(), or columns of indices"
            raise TypeError(f"Nonlinear takes dense columns in memory; pass {remedy}")
        self._given: dict[Key, Data]
        if is_table(X):
            columns = zip(column_names(X), as_frame(X).iter_columns(), strict=True)
            self._given = {k: each.to_native() for k, each in columns if isinstance(k, str | int)}
            shapes: dict[Key, Shape] = dict.fromkeys(self._given, (len(as_frame(X)),))
        else:
            named = X if isinstance(X, Mapping) else {None: X}
            self._given = {key: as_array(_label(key), each) for key, each in named.items()}
            shapes = {key: array.shape for key, array in self._given.items()}
        self.rows = _common_length(shapes)
        self.shapes = {key: shape[1:] for key, shape in shapes.items()}
        self._numbers: dict[Key, Array] = {}
        if None in self._given and self._given[None].dtype.kind not in "biu":
            self.numbers(None)

    def numbers(self, key: Key) -> Array:
        if key not in self._numbers:
            self._numbers[key] = as_finite(_label(key), self._given[key])
        return self._numbers[key]

    def indices(self, program: Program) -> list[Array]:
        """For each lookup. They are checked afresh, as the user may have changed them."""
        for key, shape in program.fields:
            if key not in self.shapes:
                wanted = "one array" if key is None else f"a table with the column {key!r}"
                raise ValueError(f"X must be {wanted}, as it was for the fit")
            if self.shapes[key] != shape:
                raise ValueError(
                    f"a row of {_label(key)} has shape {self.shapes[key]}, but the model takes "
                    f"{shape}"
                )
        found = []
        for _, rows, _, column in program.lookups:
            _, field, element, _ = program.nodes[column]
            key, shape = program.fields[field]
            label, index = _label(key), as_array(_label(key), self._given[key])
            if shape:
                label, index = f"column {element} of {label}", index[:, element]
            found.append(checked_index(label, index, rows))
        return found


def checked_index(label: str, index: Array, rows: int) -> Array:
    """A C-ordered int64 array, which may be the given one."""
    index = index if index.dtype.kind in "iu" else as_floats(label, index)
    is_whole = index.dtype.kind != "f" or (index == np.floor(index)).all()
    if not (is_whole and 0 <= index.min() <= index.max() < rows):
        first = int(np.argmin((index >= 0) & (index < rows) & (index == np.floor(index))))
        raise ValueError(
            f"{label} is {index[first]} at row {first}, but it indexes a table of {rows} rows, "
            f"and so must hold the integers 0 to {rows - 1}"
        )
    return np.require(index, np.int64, ("C", "A"))


def _label(key: Key) -> str:
    return "X" if key is None else f"X[{key!r}]"


def _common_length(shapes: dict[Key, Shape]) -> int:
    if not shapes:
        raise ValueError("X has no columns")
    first, length = next(iter(shapes)), next(iter(shapes.values()))[:1]
    for key, shape in shapes.items():
        if not isinstance(key, str | int | None):
            raise TypeError(f"the keys of X must be strings or integers, not {key!r}")
        if len(shape) not in (1, 2):
            raise ValueError(f"{_label(key)} must have 1 or 2 axes, but has shape {shape}")
        if shape[:1] != length:
            raise ValueError(
                f"{_label(key)} has {shape[0]} rows, but {_label(first)} has {length[0]}"
            )
    if not length[0]:
        raise ValueError("X has no rows")
    return length[0]
