"""Folds as weights on the rows, so that they all share one X."""

import functools
import numbers
import operator
import zlib
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from gdcore import _checks
from gdcore._binding.core import LinearProblem
from gdcore._data.arrays import as_array
from gdcore._objectives.linear.objective import Block, Linear
from gdcore._penalty import Penalty
from gdcore._types import Array, Data

Splits: TypeAlias = int | Iterable[tuple[Data, Data]]

_WEIGHTLESS = -1  # the stratum of rows that belong to no fold


class Counts(NamedTuple):
    """How many times each row counts."""

    train: Array
    test: Array


# Only the folds that are at work hold an array for each row.
Fold: TypeAlias = Callable[[], Counts]


def checked_splits(cv: Splits, rows: int) -> int | list[Fold]:
    if isinstance(cv, numbers.Number):
        return _checks.integer("cv", cv, 2)
    if isinstance(cv, str) or not isinstance(cv, Iterable):
        raise TypeError(
            f"cv must be a number of folds or (train, test) pairs of row indices, not {cv!r}"
            + ("; pass its split(X, y)" if hasattr(cv, "get_n_splits") else "")
        )
    if not (folds := [_given(f"fold {k} of cv", pair, rows) for k, pair in enumerate(cv)]):
        raise ValueError("cv has no folds; a generator of them can be used only once")
    return folds


def make_folds(objective: Linear, splits: int | list[Fold], seed: int) -> list[Fold]:
    strata = np.full(objective.n_samples, _WEIGHTLESS)
    blocks = objective._reduce_blocks(_strata, operator.add, objective.n_samples)
    for rows, its_strata in zip(objective._block_rows, blocks, strict=True):
        strata[rows] = its_strata
    if isinstance(splits, int):
        return _dealt(strata, splits, seed)
    objective._by_block("cv", strata)  # refuses if a shuffle on Dask has set the order of the rows
    for number, fold in enumerate(splits):
        _require_classes(f"fold {number} of cv", fold(), strata)
    return splits


def _strata(block: Block) -> list[Array]:
    """Each row's class. A regression's rows are all of one stratum."""
    targets = block.linear._targets
    strata = np.zeros(len(targets.y), np.int32)
    if targets.loss._classifies:
        strata[:] = np.rint(targets.y)
    if targets.weights is not None:
        strata[targets.weights == 0] = _WEIGHTLESS
    return [strata]


def _dealt(strata: Array, count: int, seed: int) -> list[Fold]:
    """Shuffles each class and deals it out. A class's only row is never held out."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(strata != _WEIGHTLESS))
    rows = rows[np.bincount(strata[rows])[strata[rows]] > 1]
    if len(rows) < count:
        raise ValueError(f"cv={count} needs {count} rows to hold out, but there are {len(rows)}")
    numbers = np.full(len(strata), -1)
    numbers[rows[np.argsort(strata[rows], kind="stable")]] = np.arange(len(rows)) % count
    return [functools.partial(_holding_out, numbers, number) for number in range(count)]


def _holding_out(numbers: Array, number: int) -> Counts:
    return Counts(numbers != number, numbers == number)


def _given(name: str, pair: tuple[Data, Data], rows: int) -> Fold:
    try:
        train, test = pair
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a pair (train, test) of row indices") from None
    counts = np.array(
        [
            _counts(f"the training rows of {name}", train, rows),
            _counts(f"the test rows of {name}", test, rows),
        ]
    )
    packed, dtype = zlib.compress(counts.data, 1), counts.dtype
    return lambda: Counts(*np.frombuffer(zlib.decompress(packed), dtype).reshape(2, rows))


def _counts(name: str, given: Data, rows: int) -> Array:
    index = as_array(name, given)
    if index.dtype == bool and index.shape == (rows,):
        index = np.flatnonzero(index)
    if index.ndim != 1 or not index.size or index.dtype.kind not in "iu":
        raise ValueError(f"{name} must be a 1-D array of at least one integer, or a mask")
    if not 0 <= index.min() <= index.max() < rows:
        raise ValueError(f"{name} must lie in 0 to {rows - 1}")
    counts = np.bincount(index.astype(np.intp), minlength=rows)
    return counts.astype(np.min_scalar_type(counts.max()))


def _require_classes(name: str, fold: Counts, strata: Array) -> None:
    has_weight = strata != _WEIGHTLESS
    for part, counts in zip(("training", "test"), fold, strict=True):
        if not counts[has_weight].any():
            raise ValueError(f"the {part} rows of {name} all have a sample_weight of zero")
    classes = strata[has_weight]
    is_lacking = np.bincount(classes, fold.train[has_weight])[classes] == 0
    if is_lacking.any():
        raise ValueError(
            f"the training rows of {name} lack class {classes[is_lacking].min()}, so no model of "
            "them can predict it; give cv a number of folds, which are stratified"
        )


def mean_losses(objective: Linear, points: Array) -> Array:
    """At each point, without the penalty. Only the rows that have weight are read."""
    function = functools.partial(_share_of_losses, points)
    return objective._reduce_blocks(function, operator.add, len(points))


def _share_of_losses(points: Array, block: Block) -> Array:
    linear = block.linear
    if "held out" not in block.cache:
        rows = np.flatnonzero(block.targets.shares).astype(np.int64)
        block.cache["held out"] = linear._with(_penalty=Penalty())._native(), rows
    problem, rows = cast(tuple[LinearProblem, Array], block.cache["held out"])
    losses = [problem.evaluate(x, rows, None, linear._threads)[0] for x in points]
    return np.asarray(np.multiply(losses, block.share * len(rows) / linear.n_samples))
