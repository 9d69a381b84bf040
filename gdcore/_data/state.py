"""Arrays for a rule's state, placed where the processor handles them best."""

import numpy as np

from gdcore._binding import core
from gdcore._types import Array, DTypeLike

_CACHE_LINE, _PAGE = 64, 4096
_STAGGER = 17 * _CACHE_LINE
_THREADED_BYTES = 2**21  # from which a copy repays threads


def state_array(
    size: int, dtype: DTypeLike, slot: int, values: Array | None = None, threads: int = 1
) -> Array:
    """Zeros, or a copy of `values`, that begin on a cache line.

    Large arrays all begin at the same place in a page, and a loop over several of them can then
    run at a quarter of its speed. So each `slot`, counted from 0, begins at a place of its own.
    """
    itemsize = np.dtype(dtype).itemsize
    period = _PAGE if size * itemsize >= _PAGE else _CACHE_LINE
    room = np.zeros(size + period // itemsize, dtype)
    start = ((slot + 1) * _STAGGER - room.__array_interface__["data"][0]) % period // itemsize
    array = room[start : start + size]
    if values is not None:
        _copy(array, values, threads)
    return array


def copied(values: Array, threads: int) -> Array:
    """Like ``values.copy()``."""
    _copy(array := np.empty(values.shape, values.dtype), values, threads)
    return array


def _copy(target: Array, values: Array, threads: int) -> None:
    if (
        target.nbytes >= _THREADED_BYTES
        and values.dtype == target.dtype
        and values.flags.c_contiguous
    ):
        core.copy(target, values, threads)
    else:
        target[...] = values
