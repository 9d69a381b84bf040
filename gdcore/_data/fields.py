"""One column of a table, from whichever library, as numbers or as codes of its levels."""

from __future__ import annotations

import datetime
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gdcore._data.arrays import as_array, as_floats
from gdcore._data.levels import Label, as_label, is_blank, marks_gap, sorted_levels
from gdcore._data.tables import as_frame, column_names
from gdcore._data.text import dates_error, is_plain_number
from gdcore._types import Array, Data, DType

if TYPE_CHECKING:
    from narwhals import Series

_TIMES = datetime.date, datetime.time, datetime.timedelta


class Factors(NamedTuple):
    codes: Array  # for each row, its position among the values, or -1 if it is missing
    values: list[Data]


class Field:
    def __init__(self, name: Label, column: Series[Any]) -> None:
        if column.implementation.is_pyarrow():
            column = _without_views(column)
        self.title, self._column = f"column {name!r} of X", column
        self._native = column.to_native()
        self._is_pandas = column.implementation.is_pandas_like()

    def __len__(self) -> int:
        return len(self._column)

    @property
    def _numpy_kind(self) -> str | None:
        dtype = self._native.dtype if self._is_pandas else None
        return dtype.kind if isinstance(dtype, np.dtype) else None

    @property
    def is_category(self) -> bool:
        import narwhals.stable.v2 as nw

        return not self._numpy_kind and self._column.dtype in (nw.Categorical, nw.Enum)

    @functools.cached_property
    def _has_strings(self) -> bool:
        import narwhals.stable.v2 as nw

        if self._numpy_kind != "O":
            return not self._numpy_kind and self._column.dtype == nw.String
        try:
            return any(isinstance(value, str) for value in self.factors.values)
        except TypeError:  # such as lists, which `numbers` refuses with their place
            return False

    @functools.cached_property
    def _spells_numbers(self) -> bool:
        """Whether it has strings, and holds nothing but numbers and gaps."""
        return self._has_strings and all(marks_gap(v) or is_plain_number(v) for v in self.labels)

    @property
    def is_text(self) -> bool:
        """A column without any value is none, whatever type a reader has given it. Nor are numbers
        that a reader has left as text because of a mark such as "NA"."""
        if not self._has_strings or all(v is None or is_blank(v) for v in self.factors.values):
            return False
        if not self._spells_numbers:
            return True
        marks = [marks_gap(v) for v in self.labels if v is not None and not is_blank(v)]
        return all(marks) or not any(marks)

    @property
    def may_have_lost_marks(self) -> bool:
        """Whether it is text only for want of such a mark, as a fold of polars' can be."""
        return (
            self._column.implementation.is_polars()
            and self._spells_numbers
            and self.is_text
            and not any(map(marks_gap, self.labels[:-1]))
        )

    @property
    def is_plain_number(self) -> bool:
        kind = self._numpy_kind
        return kind in "biuf" if kind else self._column.dtype.is_numeric()

    @property
    def is_float32(self) -> bool:
        import narwhals.stable.v2 as nw

        dtype = getattr(self._native, "dtype", None)
        if self._numpy_kind:
            return bool(dtype == np.float32)
        return self._column.dtype == nw.Float32 or getattr(dtype, "subtype", None) == np.float32

    @property
    def stored(self) -> tuple[Array, Array] | None:
        """The rows and values of one of pandas' sparse columns, if what it leaves out is zero."""
        fill = getattr(getattr(self._native, "dtype", None), "fill_value", None)
        if not (isinstance(fill, int | float | np.generic) and fill == 0):
            return None
        array = self._native.array
        return array.sp_index.to_int_index().indices, array.sp_values

    def numbers(self, dtype: DType) -> Array:
        """A missing one is NaN. It may be the table's own array."""
        kind = self._numpy_kind
        if kind in ("m", "M") or (not kind and self._column.dtype.is_temporal()):
            raise dates_error(self.title, type(self._column.dtype).__name__)
        if self._spells_numbers:
            spelled = ["nan" if marks_gap(label) else label for label in self.labels]
            return np.array(spelled, object).astype(dtype)[self.factors.codes]
        values = self._native.to_numpy() if kind else as_array(self.title, self._column)
        try:
            return as_floats(self.title, values, dtype)
        except TypeError as error:
            for value in values:
                is_period = type(value).__name__ == "Period"  # pandas', which has no such base
                if is_period or isinstance(value, _TIMES):
                    raise dates_error(self.title, type(value).__name__) from None
            raise TypeError(
                f'{error}. Make it numeric, or a category, as by .astype("category") in pandas'
            ) from None

    @functools.cached_property
    def factors(self) -> Factors:
        import narwhals.stable.v2 as nw

        if self._is_pandas:  # where replace_strict is a slow join
            if str(self._native.dtype) == "category":
                array = self._native.array
                return Factors(array.codes, array.categories.tolist())
            codes, values = self._native.factorize()
            return Factors(codes.astype(np.int32), values.tolist())
        column, codes = self._column, np.full(len(self._column), -1, np.int32)
        if column.implementation.is_polars() and column.dtype in (nw.Categorical, nw.Enum):
            column = column.cast(nw.String)  # some releases of polars cannot replace a category
        present: Array | slice = slice(None)
        if column.null_count():
            column, present = column.drop_nulls(), ~column.is_null().to_numpy()
        values = column.unique().to_list()
        if values:
            numbered = column.replace_strict(values, range(len(values)), return_dtype=nw.Int32)
            codes[present] = numbered.to_numpy()
        for position, value in enumerate(values):
            if value is None or value != value:  # in a dictionary, or among floats
                codes[codes == position] = -1
        return Factors(codes, values)

    @functools.cached_property
    def labels(self) -> list[Label | None]:
        """Those of the codes. The last, which -1 indexes, is None."""
        values = self.factors.values
        if set(map(type, values)) == {str}:
            return [*values, None]
        return [None if v is None or v != v else as_label(v) for v in values] + [None]

    @property
    def levels(self) -> tuple[Label, ...]:
        """In their declared order, or sorted if they declare none."""
        import narwhals.stable.v2 as nw

        column = self._column
        if self.is_category and column.implementation.is_pyarrow():
            levels = map(as_label, column.cat.get_categories().drop_nulls().to_list())
            return tuple(levels) if self._native.type.ordered else sorted_levels(levels)
        if self.is_category and self._is_pandas and str(self._native.dtype) == "category":
            return tuple(label for label in self.labels if label is not None)
        if self.is_category and column.dtype == nw.Enum:
            return tuple(map(as_label, column.cat.get_categories().to_list()))
        return sorted_levels({label for label in self.labels if label is not None})


def _without_views(column: Series[Any]) -> Series[Any]:
    """Arrow cannot search or filter views of strings, which are how polars hands it text."""
    import narwhals.stable.v2 as nw
    import pyarrow as pa

    array = column.to_native()
    if str(array.type) == "string_view":
        array = array.cast(pa.large_string())
    elif pa.types.is_dictionary(array.type) and str(array.type.value_type) == "string_view":
        plain = pa.dictionary(array.type.index_type, pa.large_string(), array.type.ordered)
        array = array.cast(plain)
    else:
        return column
    readable: Series[Any] = nw.from_native(array, series_only=True)
    return readable


def joined_error(errors: Sequence[Exception]) -> Exception:
    """One for all the columns that cannot be used, of the first one's type."""
    lines = "".join(f"\n- {error}" for error in errors)
    whole = type(errors[0])(f"{len(errors)} columns of X cannot be used as they are:{lines}")
    return errors[0] if len(errors) == 1 else whole


def read_fields(table: Data) -> dict[Label, Field]:
    pairs = zip(column_names(table), as_frame(table).iter_columns(), strict=True)
    return {name: Field(name, column) for name, column in pairs}


def plain_numbers(table: Data) -> Array | None:
    """A table of nothing but numbers, read at once. It may be the table's own memory."""
    import narwhals.stable.v2 as nw
    from narwhals.dependencies import is_pandas_dataframe

    if is_pandas_dataframe(table):
        types = set(table.dtypes.tolist())
        if not all(isinstance(each, np.dtype) and each.kind in "biuf" for each in types):
            return None
        single = types == {np.dtype(np.float32)}
        return np.asarray(table.to_numpy(np.float32 if single else np.float64))
    types = set((frame := as_frame(table)).schema.dtypes())
    if not (types and all(each.is_float() or each.is_integer() for each in types)):
        return None
    return np.asarray(frame.to_numpy(), np.float32 if types == {nw.Float32()} else np.float64)


def few_rows(table: Data) -> list[list[object]]:
    """As Python's own values, which for a few rows is quicker than any reading of the columns."""
    from narwhals.dependencies import is_pandas_dataframe

    if is_pandas_dataframe(table):
        return list(table.to_numpy(object).tolist())
    return list(map(list, as_frame(table).rows()))
