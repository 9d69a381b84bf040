"""Dask arrays and DataFrames as blocks of rows."""

# mypy: disable-error-code="attr-defined, no-untyped-call"

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from gdcore._data.arrays import as_array
from gdcore._types import Array

Delayed: TypeAlias = Any


def is_dask(given: Any) -> bool:
    dask = sys.modules.get("dask")
    return dask is not None and dask.is_dask_collection(given) and hasattr(given, "ndim")


def row_blocks(collection: Any) -> list[Delayed]:
    if not hasattr(collection, "chunks"):
        return list(collection.to_delayed())
    whole_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    # Fusing each collection's graph apart would run twice the tasks that X and y share.
    return list(whole_rows.to_delayed(optimize_graph=False).ravel())


def no_rows(collection: Any) -> Any:
    """An array or a table in this process, with the collection's columns."""
    if hasattr(collection, "chunks"):
        return np.empty((0, *collection.shape[1:]), collection.dtype)
    return collection._meta


def count_rows(block: Any) -> int:
    return int(block.shape[0])


def cut_like(
    name: str, blocks: Sequence[Any], counts: Sequence[int], wanted: Sequence[int]
) -> list[list[tuple[Any, slice]]]:
    """For each of the `wanted` counts of rows, the pieces of `blocks` that `join` makes it from."""
    if sum(counts) != sum(wanted):
        raise ValueError(f"{name} has {sum(counts)} rows, but X has {sum(wanted)}")
    starts, bounds = np.cumsum([0, *counts]).tolist(), np.cumsum([0, *wanted]).tolist()
    firsts = np.searchsorted(starts, bounds[:-1], side="right") - 1
    lasts = np.searchsorted(starts, bounds[1:], side="left")
    return [
        [
            (blocks[j], slice(max(bounds[i] - starts[j], 0), bounds[i + 1] - starts[j]))
            for j in range(first, last)
        ]
        for i, (first, last) in enumerate(zip(firsts, lasts, strict=True))
    ]


def cut_array(name: str, given: Any, wanted: Sequence[int]) -> list[list[tuple[Any, slice]]]:
    """The same for an array in this process. Each piece is cut here, so that only it is sent."""
    array = as_array(name, given)
    if not array.ndim:
        raise ValueError(f"{name} must have one value for each row, but has shape ()")
    cuts = cut_like(name, [array], [len(array)], wanted)
    return [[(array[rows], slice(None)) for _, rows in pieces] for pieces in cuts]


def join(name: str, pieces: Sequence[tuple[Any, slice]]) -> Array:
    return np.concatenate([as_array(name, block)[rows] for block, rows in pieces])


def count_values(name: str, collection: Any) -> Counter[Any]:
    """How often each value occurs. Only the blocks' counts leave the workers."""
    import dask

    def count(block: Any) -> Counter[Any]:
        return Counter(as_array(name, block).ravel().tolist())

    task = dask.delayed(count, pure=False)
    return sum(dask.compute(*map(task, row_blocks(collection))), Counter())


def map_rows(function: Callable[..., Array], X: Any, **by_row: Any) -> Any:
    """A lazy Dask array of ``function(block of X, **the same rows of the other arrays)``.

    A trial on no rows finds any mistake in the arguments now, and the answer's type.
    """
    import dask
    import dask.array as da

    arrays = {name: given for name, given in by_row.items() if np.ndim(given)}
    nothing = {name: np.empty((0, *np.shape(given)[1:])) for name, given in arrays.items()}
    sample = function(no_rows(X), **by_row | nothing)

    blocks = row_blocks(X)
    counts: Any = X.chunks[0] if hasattr(X, "chunks") else [np.nan] * len(blocks)
    if arrays and np.isnan(counts).any():
        counts = _counted(blocks)
    cuts = {}
    for name, given in arrays.items():
        if is_dask(given):
            parts = row_blocks(given)
            cuts[name] = cut_like(name, parts, _counted(parts), counts)
        else:
            cuts[name] = cut_array(name, given, counts)
    scalars = {name: given for name, given in by_row.items() if name not in arrays}

    def apply(block: Any, pieces: dict[str, Any]) -> Array:
        if not count_rows(block):
            return sample
        return function(block, **scalars, **{name: join(name, its) for name, its in pieces.items()})

    task = dask.delayed(apply, pure=False)
    answers = [task(block, {k: v[i] for k, v in cuts.items()}) for i, block in enumerate(blocks)]
    return da.concatenate(
        [
            da.from_delayed(answer, (count, *sample.shape[1:]), meta=sample)
            for answer, count in zip(answers, counts, strict=True)
        ]
    )


def _counted(blocks: Sequence[Delayed]) -> Sequence[int]:
    import dask

    counts: Sequence[int] = dask.compute(*map(dask.delayed(count_rows), blocks))
    return counts
