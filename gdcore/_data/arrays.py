"""Array-likes as NumPy arrays."""

import numbers
import sys

import numpy as np

from gdcore import _limits
from gdcore._binding import core
from gdcore._types import Array, Data, DTypeLike, Matrix


def as_array(name: str, given: Data) -> Array:
    """The given data as a NumPy array, without a copy where that is possible."""
    if type(given) is np.ndarray:
        return given
    if isinstance(given, (float, np.floating)):
        return np.asarray(given)
    if isinstance(given, np.ndarray) and hasattr(given, "mask") and np.ma.is_masked(given):
        return np.ma.filled(given.astype(np.result_type(given, np.float32)), np.nan)
    try:
        if hasattr(given, "requires_grad"):  # torch shares a tensor's memory only once detached
            given = given.detach()
        if hasattr(type(given), "column_names"):  # an Arrow table
            return np.column_stack([_from_column(column) for column in given.columns])
        return _from_column(given) if hasattr(given, "to_numpy") else np.asarray(given)
    except (TypeError, ValueError, RuntimeError) as error:
        raise TypeError(f"{name} cannot be read as an array in CPU memory: {error}") from None


def as_floats(name: str, given: Data, dtype: DTypeLike | None = None) -> Array:
    """A C-ordered float array, which is `given` itself where that is one.

    Missing values become NaN. Without a `dtype`, float32 stays and all else becomes float64.
    """
    array = as_array(name, given)
    if array.dtype.kind in "US":  # a list with one string in it has been made all strings
        array = np.asarray(given, object)
    if array.dtype.kind == "O":
        array = _from_objects(name, array)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    if dtype is None:
        dtype = np.float32 if array.dtype.char == "f" else np.float64
    dtype = np.dtype(dtype)
    if array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned:
        return array
    copy = f"a C-ordered float{8 * dtype.itemsize} copy of {name}"
    _limits.require_memory(array.size * dtype.itemsize, copy)
    with np.errstate(over="ignore"):
        return array.astype(dtype, order="C")


def as_finite(name: str, given: Data, dtype: DTypeLike | None = None) -> Array:
    require_finite(name, array := as_floats(name, given, dtype))
    return array


def require_finite(name: str, given: Matrix, remedy: str = "") -> None:
    """For an array or a CSR matrix. The `remedy` is for a missing value."""
    values = given if isinstance(given, np.ndarray) else given.data
    if (found := core.find_not_finite(values, 0)) < 0:
        return
    if values is given:
        where = place(found, values.shape)
    else:
        row = np.searchsorted(given.indptr, found, side="right") - 1
        where = f" at row {row}, column {given.indices[found]}"
    if np.isnan(values.flat[found]):
        raise ValueError(f"{name} has a NaN or missing value{where}{remedy}")
    raise ValueError(f"{name} has an infinity (in {values.dtype}){where}")


def place(flat_index: int, shape: tuple[int, ...]) -> str:
    index = [int(i) for i in np.unravel_index(flat_index, shape)] if shape else []
    if len(index) in (1, 2):
        return " at " + ", ".join(map("{} {}".format, ("row", "column"), index))
    return f" at {index}" if index else ""


def _from_column(given: Data) -> Array:
    """A column of a table, or else whatever NumPy makes of it."""
    import narwhals.stable.v2 as nw

    if hasattr(type(given), "dictionary_decode"):  # an Arrow array, which narwhals does not take
        given = given.dictionary_decode()
    column = nw.from_native(given, series_only=True, pass_through=True)
    if not isinstance(column, nw.Series):
        return np.asarray(given)
    values: Array = column.to_numpy()
    if column.dtype == nw.Categorical and column.null_count():
        # Arrow would give a missing value the first level.
        values = np.where(column.is_null().to_numpy(), np.array(None), values)
    return values


def _from_objects(name: str, array: Array) -> Array:
    missing = (None, getattr(sys.modules.get("pandas"), "NA", None))
    floats = np.empty(array.size)
    for i, value in enumerate(array.flat):
        if any(value is marker for marker in missing):
            floats[i] = np.nan
        elif isinstance(value, numbers.Number | np.bool_) and not isinstance(value, complex):
            floats[i] = float(value)  # type: ignore[arg-type]
        else:
            kind = "text" if isinstance(value, str | bytes) else f"a {type(value).__name__}"
            raise TypeError(
                f"{name} must hold numbers, but has {kind}{place(i, array.shape)}: {value!r:.40}"
            )
    return floats.reshape(array.shape)
