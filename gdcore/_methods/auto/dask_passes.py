"""`Passes` over rows that are on Dask's workers."""

import functools
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from gdcore._methods.auto.passes import Passes, merge_triangles
from gdcore._objectives.dask_block import Part
from gdcore._objectives.dask_linear import DaskLinear
from gdcore._types import Array

LATENCY = 3e7  # of a round through Dask's scheduler, in nanoseconds


class DaskPasses:
    """Each method of `Passes` is one round, in which every block's own `Passes` does its part."""

    def __init__(self, linear: DaskLinear) -> None:
        self._linear, self._fit = linear, os.urandom(16)
        no_rows = np.empty((0, linear._width), linear._dtype)
        self.facts = Passes(no_rows, linear._targets, linear._intercept, 1, 1).facts._replace(
            rows=sum(each.rows for each in linear._summaries),
            entries=sum(each.entries for each in linear._summaries),
            sparse=all(each.sparse for each in linear._summaries),
            latency=LATENCY,
            local=False,
        )

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return functools.partial(self._round, getattr(Passes, name))

    def _round(self, method: Callable[..., Any], *arguments: Any) -> Any:
        square = method in (Passes.hessian, Passes.triangles)
        return self._linear._merged(
            functools.partial(_on_block, self._fit, method, arguments),
            size=self._linear._size ** (2 if square else 1),
            merge=_merge_factors if method is Passes.triangles else np.add,
        )


def _on_block(
    fit: bytes, method: Callable[..., Any], arguments: tuple[Any, ...], part: Part
) -> Any:
    """A block keeps the `Passes` of its latest fit, which remember the rows' scores."""
    if (passes := part.cache.get(fit)) is None:
        linear, weight = part.linear, part.linear.n_samples / part.share
        passes = Passes(linear._X, linear._targets, linear._intercept, weight, linear._threads)
        part.cache.clear()
        part.cache[fit] = passes
    return method(passes, *arguments)


def _merge_factors(first: Array, second: Array) -> Array:
    return np.array(list(map(merge_triangles, first, second)))
