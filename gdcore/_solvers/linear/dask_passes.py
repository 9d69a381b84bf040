"""`Passes` over rows that are on Dask's workers."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from gdcore._objectives.linear.objective import Block
from gdcore._objectives.protocols import Distributed
from gdcore._solvers.linear.passes import Passes, merge_triangles
from gdcore._types import Array

LATENCY = 3e7  # of a round through Dask's scheduler, in nanoseconds


class DaskPasses:
    """Each method of `Passes` is one round, in which every block's own `Passes` does its part."""

    def __init__(self, linear: Distributed) -> None:
        self._linear, shape = linear, linear._data_shape
        no_rows = np.empty((0, shape.columns), linear._dtype)
        self.facts = Passes(no_rows, linear._targets, linear._intercept, 1, 1).facts._replace(
            rows=shape.rows,
            entries=shape.entries,
            sparse=shape.sparse,
            latency=LATENCY,
            local=False,
        )

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return functools.partial(self._round, getattr(Passes, name))

    def _round(self, method: Callable[..., Any], *arguments: Any) -> Any:
        square = method in (Passes.hessian, Passes.triangles)
        return self._linear._reduce_blocks(
            functools.partial(_on_block, method, arguments),
            size=(self.facts.outputs * (self.facts.columns + 1)) ** (2 if square else 1),
            merge=_merge_factors if method is Passes.triangles else operator.add,
        )


def passes_of(block: Block) -> Passes:
    linear, total_weight = block.linear, block.linear.n_samples / block.share
    return Passes(linear._X, linear._targets, linear._intercept, total_weight, linear._threads)


def _on_block(method: Callable[..., Any], arguments: tuple[Any, ...], block: Block) -> Any:
    """A block keeps its `Passes`, which remember the rows' scores."""
    if "passes" not in block.cache:
        block.cache["passes"] = passes_of(block)
    return method(block.cache["passes"], *arguments)


def _merge_factors(first: Array, second: Array) -> Array:
    return np.array(list(map(merge_triangles, first, second)))
