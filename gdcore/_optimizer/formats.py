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
    return decode(np.require(array["bfloat16"], np.uint16, ("C", "A"))).reshape(array.shape)


def decode(stored: Array, scales: Array | None = None, dtype: DTypeLike = np.float32) -> Array:
    """The values of a C-ordered array of state, in any format, to be read."""
    if stored.dtype.kind == "f":
        return stored
    core.unpack(stored, scales, values := np.empty(stored.size, dtype))
    return values
