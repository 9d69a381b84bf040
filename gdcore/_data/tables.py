"""Tables from pandas, polars and Arrow as matrices, with their categories one-hot coded."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

import numpy as np

from gdcore import _limits
from gdcore._data.arrays import as_finite
from gdcore._storage import storable
from gdcore._types import Array, Data, DType, Matrix

if TYPE_CHECKING:
    from narwhals import DataFrame, Series

Label: TypeAlias = str | int | float  # a column's name or a level, as a file can hold it
Column: TypeAlias = "Series[Any]"

# With this many coded columns, nearly all of them zero, the matrix is made sparse.
_SPARSE_WIDTH = 512
_SPARSE_RATIO = 16


def is_table(X: object) -> bool:
    if not hasattr(type(X), "columns"):  # spares those who use arrays the import
        return False
    from narwhals.dependencies import is_into_dataframe

    return hasattr(type(X), "__arrow_c_stream__") or is_into_dataframe(X)


def as_frame(table: Data) -> DataFrame[Any]:
    """Any table behind one interface, without a copy."""
    import narwhals.stable.v2 as nw

    names = table.column_names if hasattr(type(table), "column_names") else table.columns
    for name, count in Counter(map(as_label, names)).items():
        if count > 1:
            raise ValueError(f"X has two columns named {name!r}")
    frame = nw.from_native(table, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return frame
    return nw.from_arrow(table, backend="pyarrow")  # such as a record batch


@storable("columns", "names levels")
@dataclass(frozen=True)
class Columns:
    """A table's names and, for each column of categories, its levels."""

    names: tuple[Label, ...]
    levels: tuple[tuple[Label, ...] | None, ...]

    @classmethod
    def of(cls, table: Data) -> Self:
        columns = _by_name(table)
        return cls(tuple(columns), tuple(map(_levels, columns.values())))

    @property
    def coded_names(self) -> list[str]:
        return [
            f"{name}{suffix}"
            for name, levels in zip(self.names, self.levels, strict=True)
            for suffix in ([""] if levels is None else [f"={level}" for level in levels])
        ]

    @property
    def categories(self) -> list[range]:
        """For each category, the coded columns of its levels."""
        spans, start = [], 0
        for levels in self.levels:
            if levels:
                spans.append(range(start, start + len(levels)))
            start += 1 if levels is None else len(levels)
        return spans

    @property
    def spans(self) -> dict[Label, slice]:
        """Where each of the table's columns is among the coded ones."""
        spans, start = {}, 0
        for name, levels in zip(self.names, self.levels, strict=True):
            spans[name] = slice(start, start := start + (1 if levels is None else len(levels)))
        return spans

    def encode(self, table: Data) -> Matrix:
        """The matrix of these columns, wherever the table has them. Other columns are ignored."""
        found = _by_name(table)
        if missing := [name for name in self.names if name not in found]:
            raise ValueError(f"X lacks the columns {missing}, which the model was fitted with")
        full: list[_Source] = []
        sparse: list[_Source] = []
        width = 0
        for name, levels in zip(self.names, self.levels, strict=True):
            source = _Source(f"column {name!r} of X", found[name], levels, width)
            (sparse if source.is_sparse else full).append(source)
            width += 1 if levels is None else len(levels)
        single = {each.is_float32 for each in full + sparse if each.levels is None} == {True}
        dtype = np.dtype(np.float32 if single else np.float64)
        rows = len(next(iter(found.values()), table))

        if sparse:
            return _csr(full, rows, width, dtype) + _csr_of_sparse(sparse, rows, width, dtype)
        if width >= max(_SPARSE_WIDTH, _SPARSE_RATIO * len(full)):
            return _csr(full, rows, width, dtype)
        _limits.require_memory(rows * width * dtype.itemsize, "the coded table")
        matrix = np.zeros((rows, width), dtype)
        for where, values in _entries(full, dtype):
            matrix[np.arange(rows) if np.ndim(where) else slice(None), where] = values
        return matrix


def sorted_levels(levels: Iterable[Label]) -> tuple[Label, ...]:
    """Numbers first and then text, as pandas sorts them."""
    return tuple(sorted(levels, key=lambda level: (isinstance(level, str), level)))


def as_label(given: Hashable) -> Label:
    if type(given) is str:
        return given
    plain = given.item() if isinstance(given, np.number | np.bool_) else given
    return plain if isinstance(plain, int | float) else str(plain)


def _by_name(table: Data) -> dict[Label, Column]:
    frame = as_frame(table)
    return dict(zip(map(as_label, frame.columns), frame.iter_columns(), strict=True))


def _levels(column: Column) -> tuple[Label, ...] | None:
    """A column's categories: in their declared order, or sorted if they declare none."""
    import narwhals.stable.v2 as nw

    if column.dtype not in (nw.Categorical, nw.Enum):
        return None
    native = column.to_native()
    if column.implementation.is_pyarrow():
        levels = map(as_label, column.cat.get_categories().drop_nulls().to_list())
        return tuple(levels) if native.type.ordered else sorted_levels(levels)
    if column.dtype == nw.Enum or str(native.dtype) == "category":
        return tuple(map(as_label, column.cat.get_categories().to_list()))
    return sorted_levels(map(as_label, column.drop_nulls().unique().to_list()))


class _Source(NamedTuple):
    """A column of the table, and where it goes in the matrix."""

    title: str
    column: Column
    levels: tuple[Label, ...] | None
    start: int

    @property
    def is_sparse(self) -> bool:
        """Whether it is one of pandas' sparse columns, and what it leaves out is zero."""
        dtype = getattr(self.column.to_native(), "dtype", None)
        fill = getattr(dtype, "fill_value", None)
        return self.levels is None and isinstance(fill, int | float | np.generic) and fill == 0

    @property
    def is_float32(self) -> bool:
        import narwhals.stable.v2 as nw

        dtype = getattr(self.column.to_native(), "dtype", None)
        return self.column.dtype == nw.Float32 or getattr(dtype, "subtype", None) == np.float32

    def numbers(self, dtype: DType) -> Array:
        try:
            native = self.column.to_native()
            # pandas' own arrays are read as they are, which is much quicker for a few rows.
            plain = isinstance(getattr(native, "dtype", None), np.dtype)
            return as_finite(self.title, native.to_numpy() if plain else self.column, dtype)
        except TypeError as error:
            raise TypeError(
                f'{error}. Make it numeric, or a category, as by .astype("category") in pandas'
            ) from None

    def codes(self, levels: tuple[Label, ...]) -> Array:
        """Each row's position among the levels."""
        import narwhals.stable.v2 as nw

        column = self.column
        if column.implementation.is_pandas_like():  # where replace_strict is a slow join
            codes, present = column.to_native().factorize()
        elif column.null_count() or not len(column):
            codes, present = np.where(column.is_null().to_numpy(), -1, 0), []
        else:
            present = column.unique(maintain_order=True).to_list()
            numbered = column.replace_strict(present, range(len(present)), return_dtype=nw.Int64)
            codes = numbered.to_numpy()
        if (codes < 0).any():
            raise ValueError(f"{self.title} has a missing value at row {codes.argmin()}")
        position = {level: i for i, level in enumerate(levels)}
        try:
            positions = np.array([position[as_label(level)] for level in present], np.int64)
        except KeyError as level:
            raise ValueError(f"{self.title} has the level {level}, unseen in training") from None
        return np.asarray(positions[codes])


def _entries(sources: list[_Source], dtype: DType) -> Iterator[tuple[Array | int, Array | int]]:
    """For one column at a time, the matrix's column that each row fills, and its value there."""
    for source in sources:
        if source.levels is None:
            yield source.start, source.numbers(dtype)
        else:
            yield source.start + source.codes(source.levels), 1


def _csr(sources: list[_Source], rows: int, width: int, dtype: DType) -> Matrix:
    from scipy.sparse import csr_array

    indices = np.empty((rows, len(sources)), np.int64)
    data = np.empty(indices.shape, dtype)
    for j, (where, values) in enumerate(_entries(sources, dtype)):
        indices[:, j], data[:, j] = where, values
    starts = np.arange(rows + 1) * len(sources)
    return csr_array((data.ravel(), indices.ravel(), starts), (rows, width))


def _csr_of_sparse(sources: list[_Source], rows: int, width: int, dtype: DType) -> Matrix:
    from scipy.sparse import csc_array

    arrays = [source.column.to_native().array for source in sources]
    counts = np.zeros(width + 1, np.int64)
    for source, array in zip(sources, arrays, strict=True):
        counts[source.start + 1] = len(array.sp_values)
        if array.sp_values.dtype.kind not in "biuf" or not np.isfinite(array.sp_values).all():
            source.numbers(dtype)  # raises, with the row
    data = np.concatenate([array.sp_values for array in arrays]).astype(dtype, copy=False)
    indices = np.concatenate([array.sp_index.to_int_index().indices for array in arrays])
    return csc_array((data, indices, counts.cumsum()), (rows, width)).tocsr()
