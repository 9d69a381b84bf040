"""Work on a collection block by block, with other arrays cut to match."""

# mypy: disable-error-code="attr-defined, no-untyped-call"

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from gdcore._dask.collections import Partitions, is_dask, partition, without_rows
from gdcore._dask.pairing import require_fixed
from gdcore._data.arrays import as_array
from gdcore._types import Array, Data

Pieces: TypeAlias = list[tuple[Data, slice]]  # blocks, and the rows to take from each


def cut_to_match(
    X: Partitions, arrays: Mapping[str, Data]
) -> tuple[list[int], list[dict[str, Pieces]]]:
    """For each block of X: its count of rows, and the pieces of each array that go with it."""
    import dask

    lazy = {name: each for name, each in arrays.items() if isinstance(each, Partitions)}
    counting = {
        name: list(each.counts or map(dask.delayed(_count_rows), each.blocks))
        for name, each in ({"X": X} | lazy).items()
    }
    (counts,) = dask.compute(counting, optimize_graph=False)
    rows = counts["X"]
    cuts = {
        name: _cut_blocks(name, array.blocks, counts[name], rows)
        if name in lazy
        else _cut_array(name, array, rows)
        for name, array in arrays.items()
    }
    return rows, [{name: cut[i] for name, cut in cuts.items()} for i in range(len(rows))]


def _count_rows(block: Data) -> int:
    return int(block.shape[0])


def _cut_blocks(
    name: str, blocks: Sequence[Data], counts: Sequence[int], wanted: Sequence[int]
) -> list[Pieces]:
    if list(counts) == list(wanted):
        return [[(block, slice(None))] for block in blocks]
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


def _cut_array(name: str, given: Data, wanted: Sequence[int]) -> list[Pieces]:
    """An array in this process is cut here, so that only its pieces are sent."""
    array = as_array(name, given)
    if not array.ndim:
        raise ValueError(f"{name} must have one value for each row, but has shape ()")
    cuts = _cut_blocks(name, [array], [len(array)], wanted)
    return [[(array[rows], slice(None)) for _, rows in pieces] for pieces in cuts]


def join(name: str, pieces: Pieces) -> Array:
    return np.concatenate([as_array(name, block)[rows] for block, rows in pieces])


def distinct_values(name: str, collection: Data) -> list[object]:
    """Only each block's distinct values leave its worker."""
    import dask

    def distinct(block: Data) -> set[object]:
        return set(as_array(name, block).ravel().tolist())

    blocks = partition(values=collection)["values"].blocks
    return list(set().union(*dask.compute(*map(dask.delayed(distinct, pure=False), blocks))))


def map_rows(function: Callable[..., Array], X: Data, **by_row: Data) -> Array:
    """``function(X, **by_row)``. For a collection X it is a Dask array, made block by block."""
    if not is_dask(X):
        return function(X, **by_row)
    import dask
    import dask.array as da

    scalars = {k: v for k, v in by_row.items() if not np.ndim(without_rows(v))}
    arrays = partition(X=X, **{k: v for k, v in by_row.items() if k not in scalars})
    rows: Partitions = arrays.pop("X")
    if rows is not X:  # else the caller has paired them
        require_fixed(rows.order)
    # A trial on no rows finds any mistake in the arguments now, and the answer's type.
    nothing = {k: np.empty((0, *np.shape(without_rows(v))[1:])) for k, v in arrays.items()}
    sample = function(rows.empty, **scalars, **nothing)

    def apply(block: Data, pieces: dict[str, Pieces]) -> Array:
        if not _count_rows(block):
            return sample
        return function(block, **scalars, **{name: join(name, its) for name, its in pieces.items()})

    cuts = cut_to_match(rows, arrays)[1] if arrays else [{}] * len(rows.blocks)
    answers = list(map(dask.delayed(apply, pure=False), rows.blocks, cuts))
    counts: Sequence[float] | None = rows.counts
    if arrays and counts is None:
        # A random filter gives other counts each time, so the answers are held and counted.
        answers = dask.persist(*answers, optimize_graph=False)
        counts = dask.compute(*map(dask.delayed(_count_rows), answers))
    lazy: Array = da.concatenate(
        [
            da.from_delayed(answer, (count, *sample.shape[1:]), meta=sample)
            for answer, count in zip(answers, counts or [np.nan] * len(answers), strict=True)
        ]
    )
    return lazy
