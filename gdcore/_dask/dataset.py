"""Reads Dask collections into blocks on the workers, and makes the blocks agree."""

import copy
import dataclasses
import functools
import operator
import zlib
from collections.abc import Callable, Sequence
from typing import Self, TypeVar, cast

import numpy as np

from gdcore._dask.block import BlockSummary, HeldBlock, LocalRows
from gdcore._dask.cluster import Blocks
from gdcore._dask.collections import Partitions, partition, persist, without_rows
from gdcore._dask.rowwise import Pieces, cut_to_match, join
from gdcore._data.census import Census, Policy
from gdcore._data.features import Features
from gdcore._data.tables import Columns, is_table
from gdcore._data.targets import Targets
from gdcore._types import Array, Data
from gdcore.losses import _Loss

T = TypeVar("T")


class DaskDataset:
    """X and its targets, on Dask's workers. Blocks without any weight are left out.

    `given` holds X, y, sample_weight, offset and n_classes. A table is coded by `columns`, or else
    by its own levels.
    """

    def __init__(
        self, given: dict[str, Data], loss: _Loss, columns: Columns | None, policy: Policy
    ) -> None:
        if (axes := without_rows(given["X"]).ndim) != 2:
            raise ValueError(f"X must have rows and columns, but has {axes} axes")
        self._given, self._loss = given, loss
        self._changes: list[Callable[[Targets], Targets]] = []
        blocks, self.columns, self._starts = _make_blocks(given, loss, columns, policy)
        summaries = _checked(blocks.each(HeldBlock.summary), self._starts)
        self.rows = sum(each.rows for each in summaries)
        self.width, self.dtype = summaries[0].width, summaries[0].dtype
        no_rows = np.empty(0, self.dtype)
        self.targets = Targets(
            loss=loss,
            outputs=max(each.outputs for each in summaries),
            y=no_rows,
            labels=_common_labels(summaries),
            weights=None,
            mean_weight=_mean_weight(summaries, self.rows),
            offset=None if given["offset"] is None else no_rows,
        )
        firsts = self._starts.values()
        places = [slice(at, at + each.rows) for at, each in zip(firsts, summaries, strict=True)]
        self._hold(blocks, summaries, places)

    def _hold(self, blocks: Blocks, summaries: list[BlockSummary], places: list[slice]) -> None:
        weighted = [i for i, each in enumerate(summaries) if each.mean_weight]
        self.blocks, self.summaries = blocks.select(weighted), [summaries[i] for i in weighted]
        self.block_rows = [places[i] for i in weighted]

    def recoded(self, columns: Columns) -> Self:
        """The table, read again with another coding."""
        dataset = type(self)(self._given, self._loss, columns, Policy())
        return functools.reduce(type(self).retargeted, self._changes, dataset)

    def retargeted(self, change: Callable[[Targets], Targets]) -> Self:
        """The same X, not copied, with other targets of the same weights."""
        dataset = copy.copy(self)
        dataset._changes, dataset.targets = [*self._changes, change], change(self.targets)
        dataset.blocks = self.blocks.derive(HeldBlock.retargeted, [[change]] * len(self.blocks))
        dataset.summaries = cast(list[BlockSummary], dataset.blocks.each(HeldBlock.summary))
        return dataset

    def cut(self, name: str, values: Array) -> dict[int, Array]:
        """A value for each row, as a piece for each block's number."""
        partition(X=self._given["X"], **{name: values})  # refuses if a shuffle set the rows' order
        pieces = np.split(values, list(self._starts.values())[1:])
        return dict(zip(self._starts, pieces, strict=True))

    def reweighted(self, counts: Array) -> Self:
        """The same X, not copied, with each row counted so many times. It cannot be recoded."""
        dataset = copy.copy(self)
        blocks = self.blocks.derive(HeldBlock.reweighted, [[counts[at]] for at in self.block_rows])
        summaries = cast(list[BlockSummary], blocks.each(HeldBlock.summary))
        mean_weight = _mean_weight(summaries, self.rows)
        dataset.targets = dataclasses.replace(self.targets, mean_weight=mean_weight)
        dataset._hold(blocks, summaries, self.block_rows)
        return dataset

    def fingerprint(self) -> int:
        return zlib.crc32(np.array([each.fingerprint for each in self.summaries], np.int64).data)

    def reduce(
        self,
        function: Callable[[LocalRows], T],
        merge: Callable[[T, T], T],
        size: int,
        caller: bytes,
    ) -> T:
        """One round: the blocks' answers, of about `size` numbers each, merged in a fixed order."""
        job = functools.partial(HeldBlock.run, function=function, caller=caller)
        with np.errstate(all="ignore"):
            return self.blocks.merged(job, merge, size)


def _make_blocks(
    given: dict[str, Data], loss: _Loss, columns: Columns | None, policy: Policy
) -> tuple[Blocks, Columns | None, dict[int, int]]:
    """The blocks that have rows, a table's coding, and each such block's number and first row."""
    scalars: dict[str, Data] = {}
    arrays: dict[str, Data] = {}
    for name, value in persist(**given).items():
        if isinstance(value, Partitions):  # a collection may be wrong about its own counts
            arrays[name] = dataclasses.replace(value, counts=None)
        elif name == "n_classes" or (name != "y" and (value is None or np.isscalar(value))):
            scalars[name] = value
        else:
            arrays[name] = value
    X = arrays.pop("X")
    rows, cuts = cut_to_match(X, arrays)
    if not (filled := np.flatnonzero(rows).tolist()):
        raise ValueError("X has no rows")
    of_X, after = Blocks(X.blocks[i] for i in filled), columns
    if columns.weights if columns else (is_table(X.empty) or not policy.is_strict):
        job = functools.partial(_census, policy, columns, scalars.get("sample_weight"))
        weights = [[cuts[i].get("sample_weight")] for i in filled]
        if any(censuses := of_X.derive(job, weights).each(copy.copy)):
            if not all(censuses):
                raise ValueError("the blocks of X differ in their columns")
            after = functools.reduce(operator.add, censuses).columns(policy, columns)
    columns = columns if columns and not policy.learns else after
    hold = functools.partial(HeldBlock, loss=loss, columns=columns, **scalars)
    blocks, starts = of_X.derive(hold, [(i, cuts[i]) for i in filled]), np.cumsum([0, *rows])
    return blocks, after, {i: int(starts[i]) for i in filled}


def _census(
    policy: Policy, known: Columns | None, scalar: Data, block: Data, weights: Pieces | None
) -> Census | None:
    given = join("sample_weight", weights) if weights else scalar
    return Features(block).census(policy, given, known)


def _checked(
    answers: Sequence[BlockSummary | Exception], starts: dict[int, int]
) -> list[BlockSummary]:
    summaries: list[BlockSummary] = []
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


def _common_labels(summaries: Sequence[BlockSummary]) -> tuple[int, int] | None:
    telling = [each.labels for each in summaries if not each.all_ones]
    if len(set(telling)) > 1:
        raise ValueError("y has both -1 and 0, but two classes are 0 and 1, -1 and 1, or booleans")
    return telling[0] if telling else summaries[0].labels


def _mean_weight(summaries: Sequence[BlockSummary], rows: int) -> float:
    heaviest = max(each.mean_weight for each in summaries)
    if not heaviest:
        raise ValueError("sample_weight is zero for every row")
    # A plain sum might overflow.
    return heaviest * (sum(each.rows * (each.mean_weight / heaviest) for each in summaries) / rows)
