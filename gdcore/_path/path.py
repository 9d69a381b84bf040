"""`path`."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from gdcore import _checks, _limits, _threads
from gdcore._driver.run import progress_bar
from gdcore._objectives.linear import DistributedLinear, Linear
from gdcore._path.folds import Splits, checked_splits
from gdcore._path.result import Path
from gdcore._path.strengths import checked_strengths
from gdcore._path.tracing import Tracing
from gdcore._solvers.linear.fit import LinearFit, Mix
from gdcore._types import Array, Data


def path(
    objective: Linear,
    *,
    l1_ratio: float = 1.0,
    strengths: int | Data = 100,
    cv: Splits | None = None,
    min_ratio: float | None = None,
    seed: int = 0,
    progress: bool = False,
    threads: int | None = None,
) -> Path:
    """Fit ``l1 = λ * l1_ratio`` and ``l2 = λ * (1 - l1_ratio)`` at each of several strengths λ.

    Parameters
    ----------
    objective : Linear
        The path replaces its `l1` and `l2`, and keeps its `penalty_weights` and `coef_bounds`.
        Several targets share the strengths, and their losses are summed.
    l1_ratio : float
        From 0, for ridge, to 1, for the lasso.
    strengths : int or array
        A count of them, evenly spaced in the logarithm. The first is the least that selects no
        column or, for ridge, one that leaves the model almost constant. An array keeps its order.
    cv : int, or iterable of (train, test) row indices, optional
        Cross-validate by the objective's own loss. A number of folds is drawn at random, and
        stratified by class.
    min_ratio : float, optional
        For a count: the last strength, as a share of the first. By default it is about 1e-4, or
        1e-2 with more columns than rows, and less where the columns' units differ widely.
    seed : int
        Draws the folds.
    progress : bool
        Show a progress bar.
    threads : int, optional
        The most threads to use. The result does not depend on it.

    Returns
    -------
    Path
        A ``KeyboardInterrupt`` carries the strengths that were finished, as ``.result``.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 30))
    >>> y = 3 * X[:, 0] - 2 * X[:, 1] + np.random.default_rng(1).normal(size=200)
    >>> fits = gd.path(gd.Linear(X, y), cv=5)
    >>> np.flatnonzero(fits.model(fits.best_1se).coef)
    array([0, 1])
    """
    if not isinstance(objective, Linear):
        raise TypeError(f"path takes a gd.Linear, not {type(objective).__name__}")
    ratio = _checks.number("l1_ratio", l1_ratio, 0, 1, "[]")
    mix = Mix(l1_rate=ratio, l2_rate=1 - ratio)
    return mixed_path(objective, mix, strengths, cv, min_ratio, seed, progress, threads)


def mixed_path(
    objective: Linear,
    mix: Mix,
    strengths: int | Data,
    cv: Splits | None,
    min_ratio: float | None = None,
    seed: int = 0,
    progress: bool = False,
    threads: int | None = None,
) -> Path:
    """`path` for any mix of the penalties, such as one of them fixed."""
    wanted, seed = checked_strengths(strengths), _checks.integer("seed", seed, 0, 2**64 - 1)
    progress = _checks.flag("progress", progress)
    if min_ratio is not None:
        min_ratio = _checks.number("min_ratio", min_ratio, 0, 1, "()")
        if not isinstance(wanted, int):
            raise ValueError("min_ratio is for a count of strengths, not for an array of them")
    count = wanted if isinstance(wanted, int) else len(wanted)
    if objective._loss._capsule and not (objective._loss._smooth and objective._loss._convex):
        raise ValueError(
            "a path needs a custom loss to be smooth and convex, or it could not certify its fits; "
            "give each strength to minimize instead"
        )
    objective._verify_data()
    whole = objective._prepared(None, _threads.requested(threads))
    objective, used = _without_empty_columns(whole)
    _limits.require_memory(
        count * (objective._size * objective._dtype.itemsize + 64),
        f"a path of {count} strengths with {objective._size} parameters each",
    )
    splits = None if cv is None else checked_splits(cv, objective.n_samples)
    tracing = Tracing(objective, mix, wanted, min_ratio, splits, seed)
    try:
        with progress_bar(tracing.fits, "fit") if progress else nullcontext() as bar:
            tracing.run(None if bar is None else bar.update)
    except KeyboardInterrupt as interrupt:
        vars(interrupt)["result"] = tracing.path(whole._schema, used, is_complete=False)
        raise
    return tracing.path(whole._schema, used, is_complete=True)


def _without_empty_columns(objective: Linear) -> tuple[Linear, Array | None]:
    """And the columns that are left, if most are empty, as with hashed ones."""
    penalty = objective._penalty
    low, high = penalty.bounds or (np.zeros(1), np.zeros(1))
    if not objective._sparse or isinstance(objective, DistributedLinear):
        return objective, None
    if (low > 0).any() or (high < 0).any():
        return objective, None
    used = LinearFit(objective, np.zeros(objective._size), None).native.columns
    if used is None or not used.size:
        return objective, None
    l2, l1 = (None if f is None else f[used] for f in (penalty.l2_factors, penalty.l1_factors))
    bounds = penalty.bounds and (low[used], high[used])
    penalty = replace(penalty, l2_factors=l2, l1_factors=l1, bounds=bounds)
    narrow = objective._with(_penalty=penalty, _columns=None)
    narrow._hold(objective._X[:, used], objective._targets)
    return narrow, used
