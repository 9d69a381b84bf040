"""A worker's share of a `Linear` on Dask: a `Linear` of its own."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gdcore._cluster.collections import count_rows, join
from gdcore._data.tables import Columns, is_table
from gdcore._objectives.linear import Linear
from gdcore._penalty import Penalty
from gdcore._threads import one_blas_thread
from gdcore.losses import _Loss

T = TypeVar("T")


class Summary(NamedTuple):
    """What the whole model must know of a block."""

    rows: int
    width: int
    entries: int
    sparse: bool
    dtype: np.dtype[Any]
    outputs: int
    labels: tuple[Any, Any] | None
    all_ones: bool  # y is, and so suits either way of naming two classes
    mean_weight: float
    fingerprint: int


class Whole(NamedTuple):
    """What a block must know of the whole model."""

    rows: int
    mean_weight: float
    outputs: int
    intercept: bool
    penalty: Penalty
    threads: int


class Part(NamedTuple):
    """A block, as a function on a worker gets it."""

    index_: int
    linear: Linear
    share: float  # of the whole weight
    weight: float  # its mean weight, relative to that of all the rows
    cache: dict[Any, Any]  # may be emptied at any time


def outline(rows: Any) -> tuple[int, Columns | None]:
    return count_rows(rows), Columns.of(rows) if is_table(rows) else None


class Block:
    """Holds a refusal instead of raising it, so that the user gets the first, with its place."""

    def __init__(
        self,
        X: Any,
        index: int,
        pieces: dict[str, Any],
        *,
        loss: _Loss,
        columns: Columns | None,
        **shared: Any,
    ) -> None:
        self.index, self.cache = index, dict[Any, Any]()
        self.refusal: Exception | None = None
        try:
            given: dict[str, Any] = shared | {name: join(name, its) for name, its in pieces.items()}
            weights = given["sample_weight"]
            self.weightless = weights is not None and bool(np.all(weights == 0))
            if self.weightless:
                given["sample_weight"] = None
            if loss._target == "class" and np.ndim(given["offset"]) == 2:
                # The offsets of a block that lacks the last class still have its column.
                given["n_classes"] = given["n_classes"] or given["offset"].shape[1]
            self.linear = Linear(columns.encode(X) if columns else X, loss=loss, **given)
        except (TypeError, ValueError) as error:
            self.refusal = error

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"cache": {}}

    def __sizeof__(self) -> int:
        """By this Dask judges a worker's memory, and the cost of moving the block."""
        if self.refusal:
            return 0
        X, targets = self.linear._X, self.linear._targets
        arrays = [X.data, X.indices, X.indptr] if self.linear._sparse else [X]
        arrays += [targets.y, targets.weights, targets.offset]
        return sum(array.nbytes for array in arrays if array is not None)

    def summary(self) -> Summary | Exception:
        if self.refusal:
            return self.refusal
        linear, targets = self.linear, self.linear._targets
        return Summary(
            linear.n_samples,
            linear._width,
            linear._X.size,
            linear._sparse,
            linear._dtype,
            targets.outputs,
            targets.labels,
            bool(targets.y.min() == 1),
            0.0 if self.weightless else linear._mean_weight,
            linear._fingerprint(),
        )

    def run(self, function: Callable[[Part], T], whole: Whole) -> T:
        linear = copy.copy(self.linear)
        linear._intercept, linear._threads = whole.intercept, whole.threads
        linear._targets = dataclasses.replace(linear._targets, outputs=whole.outputs)
        linear._penalty = whole.penalty
        weight = linear._mean_weight / whole.mean_weight
        part = Part(
            self.index, linear, weight * (linear.n_samples / whole.rows), weight, self.cache
        )
        # The methods try steps that overflow, and judge the answers themselves.
        with one_blas_thread, np.errstate(all="ignore"):
            return function(part)
