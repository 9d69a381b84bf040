"""A `Linear` whose rows are on Dask's workers."""

import dataclasses
import functools
import operator
import os
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast

import numpy as np

from gdcore import losses
from gdcore._binding.core import NativeProblem
from gdcore._dask.block import LocalRows
from gdcore._dask.dataset import DaskDataset
from gdcore._data.census import Policy
from gdcore._data.tables import Columns
from gdcore._data.targets import Targets
from gdcore._objectives.function import Objective
from gdcore._objectives.linear.objective import Block, DataShape, Linear
from gdcore._penalty import Penalty
from gdcore._types import Array, Data

T = TypeVar("T")


class DistributedLinear(Linear):
    """What `Linear` makes of a Dask collection. Each evaluation is one round on the workers.

    It has no `_X`, and its `_targets` have no rows.
    """

    _is_passing = True  # the workers' blocks are out of the user's reach
    _interval: int | None = None  # the steps between averages, which only `local_sgd` sets
    _caller = b""  # tells the workers whose cache to use
    # Takes the place of `_reduce_blocks`, in one of several targets that share their rounds.
    _shared_round: Callable[..., Any] | None = None

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, in {len(self._dataset.blocks)} Dask blocks>"

    def _read(self, X: Data, loss: losses._Loss, policy: Policy, **given: Data) -> None:
        self._hold_dataset(DaskDataset({"X": X} | given, loss, self._columns, policy))

    def _hold_dataset(self, dataset: DaskDataset) -> None:
        self._dataset, self._targets, self._columns = dataset, dataset.targets, dataset.columns
        self.n_samples, self._width, self._dtype = dataset.rows, dataset.width, dataset.dtype
        self._sparse = all(each.sparse for each in dataset.summaries)
        self._mean_weight = dataset.targets.mean_weight

    def _read_again(self, columns: Columns) -> None:
        self._hold_dataset(self._dataset.recoded(columns))

    def _retargeted(self, change: Callable[[Targets], Targets]) -> Self:
        retargeted = super()._retargeted(change)
        retargeted._dataset = self._dataset.retargeted(change)
        return retargeted

    def _reweighted(self, counts: Array) -> Self:
        reweighted = self._with()
        reweighted._hold_dataset(self._dataset.reweighted(counts))
        return reweighted

    @property
    def _block_rows(self) -> list[slice]:
        return self._dataset.block_rows

    def _prepared(self, x: Data, threads: int = 0) -> Self:
        prepared = super()._prepared(x, threads)
        prepared._caller = os.urandom(16)
        return prepared

    @property
    def _data_shape(self) -> DataShape:
        blocks = self._dataset.summaries
        rows, entries = sum(each.rows for each in blocks), sum(each.entries for each in blocks)
        return DataShape(rows, entries, self._width, self._sparse)

    @property
    def _largest_block(self) -> int:
        return max(each.rows for each in self._dataset.summaries)

    @property
    def _sparse_steps(self) -> bool:
        """The compiled loop sees the rows only if it runs on the workers."""
        return self._sparse and self._interval is not None

    def _fingerprint(self) -> int:
        return self._dataset.fingerprint()

    def _rounding_warning(self) -> str | None:
        return max(self._dataset.summaries, key=lambda each: each.rows).rounding_warning

    def _batch_rows(self, rows: Data) -> None:
        if rows is not None:
            raise ValueError("rows cannot be picked from Dask's blocks; make a Linear of X[rows]")

    def _reduce_blocks(
        self, function: Callable[[Block], T], merge: Callable[[T, T], T], size: int
    ) -> T:
        if self._shared_round:
            return cast(T, self._shared_round(function, merge, size))
        whole = object.__new__(_WorkerLinear)
        vars(whole).update(vars(self), _dataset=None, _columns=None, _cache=None)
        whole._threads = self._threads or 1  # Dask's own threads already share out the cores
        job = functools.partial(_on_worker, function, whole)
        return self._dataset.reduce(job, merge, size, self._caller or os.urandom(16))

    def _by_block(self, name: str, values: Array) -> dict[int, Array]:
        return self._dataset.cut(name, values)

    def _native(self) -> NativeProblem:  # type: ignore[override]
        problem = Objective(self._mean_loss)._prepared(np.zeros(self._size, self._dtype))._native()
        problem.penalize(self._penalty, self._n_coefs)
        return problem

    def _verify_data(self, *, indices: bool = True) -> None:
        """The workers' blocks are out of the user's reach."""

    def _mean_loss(self, x: Array) -> tuple[float, Array]:
        """The mean loss and its gradient, both without the penalties."""
        both = self._reduce_blocks(functools.partial(_share_of_loss, x), operator.add, self._size)
        return float(both[0]), both[1:]

    def _gradient_variance(self, x: Array) -> float:
        """The spread within the blocks, plus that between them. Rows without weight have none."""
        mean, rows = self._mean_loss(x)[1], self.n_samples
        scatter = self._reduce_blocks(functools.partial(_scatter, x, mean, rows), operator.add, 1)
        return float(scatter + (1 - self._data_shape.rows / rows) * (mean @ mean))


Linear._for_dask = DistributedLinear


class _WorkerLinear(Linear):
    """A `DistributedLinear`'s settings alone, which go to each worker to be given its rows."""


def _on_worker(function: Callable[[Block], T], whole: Linear, rows: LocalRows) -> T:
    linear = whole._with()
    linear._hold(rows.X, dataclasses.replace(rows.targets, outputs=whole._targets.outputs))
    share = linear._mean_weight / whole._mean_weight * (linear.n_samples / whole.n_samples)
    return function(Block(rows.number, linear, share, rows.cache))


def _share_of_loss(x: Array, block: Block) -> Array:
    """The block's part of the mean loss and then of its gradient, in one array."""
    value, gradient = block.linear._with(_penalty=Penalty())._evaluate(x)
    return np.asarray(np.concatenate([[value], gradient]) * block.share)


def _scatter(x: Array, mean: Array, all_rows: int, block: Block) -> float:
    share_of_rows = block.linear.n_samples / all_rows
    distance = _share_of_loss(x, block)[1:] / share_of_rows - mean
    within = (block.share / share_of_rows) ** 2 * block.linear._gradient_variance(x)
    return float(share_of_rows * (within + distance @ distance))
