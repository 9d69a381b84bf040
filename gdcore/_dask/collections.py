"""Dask arrays and DataFrames as blocks of rows, which pair up across X, y, weights and offsets.

Dask optimizes each DataFrame's graph by itself, so ``df[columns]`` and ``df["y"]`` would each run
their own copy of a merge, a shuffle or a random filter, and get their rows in different orders.
Collections that belong together therefore become blocks in one call of `partition`.
"""

# mypy: disable-error-code="attr-defined, no-untyped-call"

import itertools
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from gdcore._dask.pairing import Order, require_paired
from gdcore._data.arrays import as_array
from gdcore._types import Array, Data

if TYPE_CHECKING:
    from dask.delayed import Delayed


@dataclass(frozen=True)
class Partitions:
    """A collection as one lazy task for each block of whole rows."""

    blocks: Sequence["Delayed"]
    empty: Data  # an array or a table in this process, with the same columns and no rows
    counts: Sequence[int] | None  # the rows of each block, if they are known without computing
    order: Order = Order()  # noqa: RUF009

    def __array__(self, dtype: None = None, copy: None = None) -> Array:
        return np.asarray(gather(column=self)["column"])


def is_dask(given: object) -> bool:
    dask = sys.modules.get("dask")
    return isinstance(given, Partitions) or (
        dask is not None and dask.is_dask_collection(given) and hasattr(given, "ndim")
    )


def without_rows(given: Data) -> Data:
    """For a collection, an empty array or table with its columns. Anything else is returned."""
    if isinstance(given, Partitions):
        return given.empty
    if not is_dask(given):
        return given
    return given._meta if _is_frame(given) else np.empty((0, *given.shape[1:]), given.dtype)


def partition(**given: Data) -> dict[str, Data]:
    """The same arguments, with each collection as `Partitions` of one shared graph."""
    lazy = {k: v for k, v in given.items() if is_dask(v) and not isinstance(v, Partitions)}
    if not lazy:
        return given
    frames = {name: each for name, each in lazy.items() if _is_frame(each)}
    found = {name: _array_partitions(each) for name, each in lazy.items() if name not in frames}
    if frames:
        found |= _frame_partitions(frames)
    for name, each in found.items():
        found[name] = replace(each, order=Order.of(lazy[name], each.blocks, name in frames))
    has_rows = (
        k
        for k, v in given.items()
        if not (v is None or np.isscalar(v) or isinstance(v, Partitions))
    )
    require_paired({name: found[name].order if name in found else Order() for name in has_rows})
    return given | found


def persist(**given: Data) -> dict[str, Data]:
    """Like `partition`, but computed now and once, so that every later use sees the same rows."""
    found = partition(**given)
    lazy = {name: each for name, each in found.items() if isinstance(each, Partitions)}
    if not lazy:
        return found
    import dask

    # DataFrames' blocks are held in bundles, so that a lost worker cannot take half of a pair.
    frames = [name for name, each in lazy.items() if not isinstance(each.empty, np.ndarray)]
    bundle = dask.delayed(tuple, pure=False)
    bundles = [bundle(row) for row in itertools.zip_longest(*(lazy[n].blocks for n in frames))]
    arrays = {name: list(each.blocks) for name, each in lazy.items() if name not in frames}
    bundles, blocks = dask.persist(bundles, arrays, optimize_graph=False)
    for position, name in enumerate(frames):
        blocks[name] = [each[position] for each in bundles[: len(lazy[name].blocks)]]
    return found | {name: replace(each, blocks=blocks[name]) for name, each in lazy.items()}


def gather(**given: Data) -> dict[str, Data]:
    """The same arguments, with the collections brought to this process by one computation."""
    found = partition(**given)
    lazy = {name: list(each.blocks) for name, each in found.items() if isinstance(each, Partitions)}
    if not lazy:
        return found
    import dask

    for name, blocks in dask.compute(lazy, optimize_graph=False)[0].items():
        found[name] = np.concatenate([as_array(name, block) for block in blocks])
    return found


def _is_frame(collection: Data) -> bool:
    return hasattr(type(collection), "divisions")


def _array_partitions(array: Data) -> Partitions:
    whole_rows = array.rechunk(dict.fromkeys(range(1, array.ndim), -1))
    blocks = list(whole_rows.to_delayed(optimize_graph=False).ravel())
    known = array.ndim and not np.isnan(array.chunks[0]).any()
    return Partitions(blocks, without_rows(array), array.chunks[0] if known else None)


def _frame_partitions(frames: Mapping[str, Data]) -> dict[str, Partitions]:
    from dask.delayed import Delayed
    from dask.highlevelgraph import HighLevelGraph

    # In graphs that are not optimized apart, a shared step has one name, and so it runs once.
    narrowed = _without_unused_columns(list(frames.values()))
    tasks = {key: task for frame in narrowed for key, task in frame.__dask_graph__().items()}
    layer = "gdcore-" + "-".join(frame._name for frame in narrowed)
    graph = HighLevelGraph.from_collections(layer, tasks)
    return {
        name: Partitions(
            [Delayed(key, graph, layer=layer) for key in frame.__dask_keys__()], frame._meta, None
        )
        for name, frame in zip(frames, narrowed, strict=True)
    }


def _without_unused_columns(frames: Sequence[Data]) -> Sequence[Data]:
    """If the frames all select columns from one source, Dask may optimize that for them all.

    Only the selected columns are then read from a file, or shuffled.
    """
    from dask.dataframe.dask_expr._collection import new_collection
    from dask.dataframe.dask_expr._expr import Projection

    if len(frames) == 1:
        return [frames[0].optimize()]
    steps = [{step._name: step for step in frame.expr.walk()} for frame in frames]
    shared = set.intersection(*map(set, steps))
    uses = [
        (step, source)
        for own in steps
        for name, step in own.items()
        for source in step.dependencies()
        if name not in shared and source._name in shared
    ]
    if (
        len({source._name for _, source in uses}) != 1
        or any(frame._name in shared for frame in frames)
        or not all(isinstance(step, Projection) and source.ndim == 2 for step, source in uses)
    ):
        return frames
    source = uses[0][1]
    used = {column for step, _ in uses for column in step.columns}
    narrow = source[[column for column in source.columns if column in used]].simplify()
    return [new_collection(frame.expr.substitute(source, narrow)) for frame in frames]
