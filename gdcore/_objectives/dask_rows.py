"""Reads Dask collections into blocks on the workers, and makes the blocks agree."""

import dataclasses
import functools
import itertools
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from gdcore import losses
from gdcore._cluster.blocks import Blocks
from gdcore._cluster.collections import cut_array, cut_like, is_dask, row_blocks
from gdcore._data.tables import Columns
from gdcore._data.targets import Targets
from gdcore._objectives.dask_block import Block, Summary, outline
from gdcore._objectives.supervised import Supervised


class DaskRows(Supervised):
    """There is no `_X`, and `_targets` has no rows. Blocks without any weight are left out."""

    def __init__(self, X: Any, y: Any, loss: Any, **options: Any) -> None:
        if X.ndim != 2:
            raise ValueError(f"X must have rows and columns, but has {X.ndim} axes")
        self._loss, self._given = losses._resolve(loss), {"y": y, **options}
        self._read(X, None)
        nothing = np.empty(0, self._dtype)
        self._targets = Targets(
            loss=self._loss,
            outputs=self._outputs,
            y=nothing,
            labels=self._labels,
            weights=None,
            mean_weight=self._mean_weight,
            offset=None if options["offset"] is None else nothing,
        )
        self._smooth = self._loss._smooth

    def _read(self, X: Any, columns: Any) -> None:
        blocks, self._columns, starts = _make_blocks(X, columns, self._loss, self._given)
        summaries = _accepted(blocks.each(Block.summary), starts)
        self._table = X if self._columns else None
        self.n_samples, self._width = sum(each.rows for each in summaries), summaries[0].width
        self._dtype = summaries[0].dtype
        self._outputs = max(each.outputs for each in summaries)
        self._labels = _common_labels(summaries)
        heaviest = max(each.mean_weight for each in summaries)
        if not heaviest:
            raise ValueError("sample_weight is zero for every row")
        relative = sum(each.rows * (each.mean_weight / heaviest) for each in summaries)
        self._mean_weight = heaviest * (relative / self.n_samples)
        weighty = [i for i, each in enumerate(summaries) if each.mean_weight]
        self._blocks, self._summaries = blocks.select(weighty), [summaries[i] for i in weighty]

    def _fingerprint(self) -> int:
        return zlib.crc32(np.array([each.fingerprint for each in self._summaries], np.int64).data)


def _make_blocks(
    X: Any, columns: Columns | None, loss: losses._Loss, given: dict[str, Any]
) -> tuple[Blocks, Columns | None, dict[int, int]]:
    """The blocks that have rows, a table's coding, and each such block's number and first row."""
    sources = {"X": row_blocks(X)} | {k: row_blocks(v) for k, v in given.items() if is_dask(v)}
    raw = Blocks(itertools.chain(*sources.values()))
    outlines = raw.each(outline)
    places = itertools.count()
    indices = {name: list(itertools.islice(places, len(its))) for name, its in sources.items()}
    counts = {name: [outlines[i][0] for i in its] for name, its in indices.items()}
    rows = counts["X"]
    filled = np.flatnonzero(rows).tolist()
    if not filled:
        raise ValueError("X has no rows")

    cuts, shared = {}, {}
    for name, value in given.items():
        if name in sources:
            cuts[name] = cut_like(name, raw.select(indices[name]).tasks, counts[name], rows)
        elif name == "n_classes" or (name != "y" and (value is None or np.isscalar(value))):
            shared[name] = value
        else:
            cuts[name] = cut_array(name, value, rows)
    columns = columns or _common_columns([outlines[i][1] for i in filled])
    blocks = raw.select(filled).derive(
        functools.partial(Block, loss=loss, columns=columns, **shared),
        [(i, {name: pieces[i] for name, pieces in cuts.items()}) for i in filled],
    )
    starts = np.cumsum([0, *rows])
    return blocks, columns, {i: int(starts[i]) for i in filled}


def _common_columns(codings: Sequence[Columns | None]) -> Columns | None:
    """Where the blocks' levels differ, they are all those seen, sorted as pandas would."""
    tables = [each for each in codings if each]
    if not tables:
        return None
    if len(tables) < len(codings) or any(each.names != tables[0].names for each in tables):
        raise ValueError("the blocks of X differ in their columns")
    levels = []
    for variants in zip(*(each.levels for each in tables), strict=True):
        seen = {level for its in variants for level in its or ()}
        ordered = tuple(sorted(seen, key=lambda level: (isinstance(level, str), level)))
        levels.append(variants[0] if len(set(variants)) == 1 else ordered)
    return dataclasses.replace(tables[0], levels=tuple(levels))


def _accepted(answers: Sequence[Summary | Exception], starts: dict[int, int]) -> list[Summary]:
    summaries: list[Summary] = []
    for answer, (index, start) in zip(answers, starts.items(), strict=True):
        place = f"in block {index} of X, whose row 0 is row {start} of the whole"
        if isinstance(answer, Exception):
            raise type(answer)(f"{place}: {answer}")
        if summaries and answer.width != summaries[0].width:
            raise ValueError(f"{place}: X has {answer.width} columns, not {summaries[0].width}")
        if summaries and answer.dtype != summaries[0].dtype:
            raise TypeError(f"{place}: X is {answer.dtype}, not {summaries[0].dtype}; use astype")
        summaries.append(answer)
    return summaries


def _common_labels(summaries: Sequence[Summary]) -> tuple[Any, Any] | None:
    telling = [each.labels for each in summaries if not each.all_ones]
    if len(set(telling)) > 1:
        raise ValueError("y has both -1 and 0, but two classes are 0 and 1, -1 and 1, or booleans")
    return telling[0] if telling else summaries[0].labels
