"""Minibatch training across a Dask cluster.

`Linear` itself takes Dask arrays and DataFrames, and `minimize` then gives the one-machine answer.
This module holds the algorithm that has no such twin.
"""

from typing import Any

from gdcore import _checks
from gdcore._driver.minimize import minimize, resume
from gdcore._driver.result import Result
from gdcore._objectives.linear import DistributedLinear
from gdcore._rules import FirstOrderRule
from gdcore._types import Data

__all__ = ["local_sgd"]


def local_sgd(
    objective: object, start: Result | Data = None, *, interval: int, **options: Any
) -> Result:
    """Run a first-order rule on each Dask block, and average the blocks every `interval` steps.

    The parameters and the rule's state are both averaged, each block counting by its weight.
    Every block takes the same number of steps, so `batch_size` is that of the largest block, and
    the others take batches in proportion to their rows.

    Between averages each block drifts towards its own optimum. Where the blocks differ, as when
    rows are sorted by label, that leaves an error which grows with ``lr * interval``: let the
    rate fall, or shorten the interval.

    Parameters
    ----------
    objective : Linear
        Of a Dask array or DataFrame.
    start : array or Result, optional
        The first x, or an earlier result to go on from, as `resume` does.
    interval : int
        The steps between averages. Each epoch also ends with one.
    **options
        The keywords of `minimize`. A new run needs `optimizer`, `epochs`, and `batch_size` or
        `n_batches`.

    Returns
    -------
    Result
        Its ``steps`` are those of one block.

    References
    ----------
    Stich, "Local SGD Converges Fast and Communicates Little", arXiv:1805.09767.

    Examples
    --------
    >>> import dask.array as da
    >>> X = da.linspace(-1, 1, 400, chunks=100)[:, None]
    >>> problem = gd.Linear(X, 2 * X[:, 0] + 1)
    >>> result = gd.distributed.local_sgd(
    ...     problem, optimizer=gd.SGD(0.2), batch_size=10, interval=5, epochs=20
    ... )
    >>> result.x.round(3)
    array([2., 1.])
    """
    if not isinstance(objective, DistributedLinear):
        raise TypeError(
            f"local_sgd needs a Linear of a Dask array or DataFrame, not {objective!r}; "
            "on one machine, use minimize"
        )
    averaged = objective._with(_interval=_checks.integer("interval", interval, 1))
    kept = start._state.settings.options() if isinstance(start, Result) else {}
    chosen = kept | options
    rule = chosen.get("optimizer")
    if not isinstance(rule, FirstOrderRule) or rule.lr == "auto":
        raise ValueError(
            "local_sgd needs optimizer=, a first-order rule with a rate or a schedule, "
            f"such as gd.Adam(0.01), not {rule!r}"
        )
    if chosen.get("batch_size") is None and chosen.get("n_batches") is None:
        raise ValueError("local_sgd needs batch_size or n_batches; for full batches, use minimize")
    if isinstance(start, Result):
        return resume(start, averaged, **options)
    return minimize(averaged, start, **options)
