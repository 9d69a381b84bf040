"""Numbers in 16 and 8 bits, as NumPy arrays."""

import numpy as np

from gdcore._binding import core
from gdcore._types import Array, DType, DTypeLike

# NumPy has no such type. Unlike plain uint16, this cannot be mistaken for a user's integers.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)], align=True)
HALVES = (BFLOAT16, np.dtype(np.float16))


def is_bfloat16(dtype: DType) -> bool:
    """In either byte order."""
    return dtype.names == BFLOAT16.names and dtype.newbyteorder("=") == BFLOAT16


def name_of(dtype: DType) -> str:
    return "bfloat16" if is_bfloat16(dtype) else str(dtype)


def widened(array: Array) -> Array:
    """bfloat16 as float32, and anything else as it is."""
    if not is_bfloat16(array.dtype):
        return array
    return decode(array.astype(BFLOAT16, copy=False)).reshape(array.shape)


def decode(stored: Array, scales: Array | None = None, dtype: DTypeLike = np.float32) -> Array:
    """The values of an array in any format, as a flat one, to be read."""
    if stored.dtype.kind == "f":
        return np.asarray(stored, dtype, order="C").reshape(-1)
    values = np.empty(stored.size, dtype)
    core.unpack(np.require(_raw(stored), requirements=("C", "A")), scales, values)
    return values


def encode(values: Array, stored: Array, scales: Array | None = None) -> None:
    """Rounds the values to the nearest that a C-ordered array can hold, and writes them there."""
    if stored.dtype.kind == "f":
        stored[...] = values.reshape(stored.shape)
    else:
        real = np.float64 if values.dtype == np.float64 else np.float32
        core.pack(np.require(values, real, ("C", "A")), _raw(stored), scales)


def _raw(stored: Array) -> Array:
    return stored.view(np.uint16) if stored.dtype == BFLOAT16 else stored
