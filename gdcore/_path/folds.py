"""Folds as weights on the rows, so that they all share one X."""

import functools
import numbers
import operator
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

from gdcore import _checks
from gdcore._data.arrays import as_array
from gdcore._objectives.linear.objective import Block, Linear
from gdcore._penalty import Penalty
from gdcore._types import Array, Data

Splits: TypeAlias = int | Iterable[tuple[Data, Data]]

_WEIGHTLESS = -1  # the stratum of rows that belong to no fold


class Fold(NamedTuple):
    """How many times each row counts."""

    train: Array
    test: Array


def checked_splits(cv: Splits) -> int | list[tuple[Data, Data]]:
    if isinstance(cv, numbers.Number):
        return _checks.integer("cv", cv, 2)
    if isinstance(cv, str) or not isinstance(cv, Iterable):
        raise TypeError(
            f"cv must be a number of folds or (train, test) pairs of row indices, not {cv!r}"
            + ("; pass its split(X, y)" if hasattr(cv, "get_n_splits") else "")
        )
    if not (pairs := list(cv)):
        raise ValueError("cv has no folds; a generator of them can be used only once")
    return pairs


def make_folds(objective: Linear, splits: int | list[tuple[Data, Data]], seed: int) -> list[Fold]:
    strata = np.full(objective.n_samples, _WEIGHTLESS)
    blocks = objective._reduce_blocks(_strata, operator.add, objective.n_samples)
    for rows, its_strata in zip(objective._block_rows, blocks, strict=True):
        strata[rows] = its_strata
    if isinstance(splits, int):
        return _dealt(strata, splits, seed)
    objective._by_block("cv", strata)  # warns if a shuffle on Dask has set the order of the rows
    return [_given(f"fold {number} of cv", pair, strata) for number, pair in enumerate(splits)]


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
    return [Fold(numbers != number, numbers == number) for number in range(count)]


def _given(name: str, pair: tuple[Data, Data], strata: Array) -> Fold:
    try:
        train, test = pair
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a pair (train, test) of row indices") from None
    fold = Fold(
        _counts(f"the training rows of {name}", train, strata),
        _counts(f"the test rows of {name}", test, strata),
    )
    lacking = np.setdiff1d(strata[strata != _WEIGHTLESS], strata[fold.train > 0])
    if lacking.size:
        raise ValueError(
            f"the training rows of {name} lack class {lacking[0]}, so no model of them can "
            "predict it; give cv a number of folds, which are stratified"
        )
    return fold


def _counts(name: str, given: Data, strata: Array) -> Array:
    index, rows = as_array(name, given), len(strata)
    if index.dtype == bool and index.shape == (rows,):
        index = np.flatnonzero(index)
    if index.ndim != 1 or not index.size or index.dtype.kind not in "iu":
        raise ValueError(f"{name} must be a 1-D array of at least one integer, or a mask")
    if not 0 <= index.min() <= index.max() < rows:
        raise ValueError(f"{name} must lie in 0 to {rows - 1}")
    if (strata[index] == _WEIGHTLESS).all():
        raise ValueError(f"{name} all have a sample_weight of zero")
    counts = np.bincount(index.astype(np.intp), minlength=rows)
    return counts.astype(np.min_scalar_type(counts.max()))


def mean_losses(objective: Linear, points: Array) -> Array:
    """At each point, without the penalty. Only the rows that have weight are read."""
    function = functools.partial(_share_of_losses, points)
    return objective._reduce_blocks(function, operator.add, len(points))


def _share_of_losses(points: Array, block: Block) -> Array:
    linear, weights = block.linear, block.linear._targets.weights
    assert weights is not None
    rows = np.flatnonzero(weights).astype(np.int64)
    problem = linear._penalized(Penalty())._native()
    losses = [problem.evaluate(x, rows, None, linear._threads)[0] for x in points]
    shares: Array = np.array(losses) * (block.share * len(rows) / linear.n_samples)
    return shares
