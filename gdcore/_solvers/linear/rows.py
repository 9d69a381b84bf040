"""The solver's way to a linear model's rows, in this process or on Dask's workers."""

import functools
from collections.abc import Callable

import numpy as np

from gdcore._binding.core import MOST_HESSIAN_ENTRIES, RowPasses
from gdcore._objectives.linear import DistributedLinear, Linear
from gdcore._objectives.linear.objective import Block
from gdcore._types import Array

MOST_ENTRIES = MOST_HESSIAN_ENTRIES


def source_of(linear: Linear) -> RowPasses | Callable[[dict[str, object], int], Array]:
    """The rows themselves if they are in this process, and else a way to ask them."""
    if isinstance(linear, DistributedLinear):
        return functools.partial(_answer, linear)
    return linear._reduce_blocks(Block.passes, lambda only, _: only, 0)


def shape_of(linear: Linear) -> dict[str, float]:
    """The caller's part of the struct ``DataShape`` in ``solver/linear/interface.pxd``."""
    data = linear._data_shape
    return {
        "rows": data.rows,
        "entries": data.entries,
        "width": data.columns,
        "outputs": linear._targets.outputs,
        "sparse": data.sparse,
        "single": linear._dtype == np.float32,
        "intercept": linear._intercept,
        "has_offset": linear._targets.offset is not None,
        "distributed": isinstance(linear, DistributedLinear),
        "most_entries": MOST_ENTRIES,
    }


def _answer(linear: Linear, request: dict[str, object], size: int) -> Array:
    with np.errstate(all="ignore"):  # a trial step may overflow
        return linear._reduce_blocks(functools.partial(_answer_of_block, request), np.add, size)


def _answer_of_block(request: dict[str, object], block: Block) -> Array:
    """A block keeps its passes, which remember the rows' scores."""
    passes = block.cache.get("passes")
    if not isinstance(passes, RowPasses):
        passes = block.cache["passes"] = block.passes()
    return passes.answer(**request)
