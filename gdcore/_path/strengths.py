"""Which strengths a path visits."""

import numbers
from collections.abc import Iterable

import numpy as np

from gdcore import _checks
from gdcore._data.arrays import as_finite
from gdcore._objectives.linear import Linear
from gdcore._solvers.linear.path import NullModel
from gdcore._types import Array, Data

# The last strength, as a share of a strength that matters. With more columns than rows, a weaker
# penalty only fits the noise more closely, and at great cost.
_TALL_RATIO, _WIDE_RATIO = 1e-4, 1e-2
_RIDGE_TOP = 100  # times the Hessian's trace: the scores then move at most 1% of their way
_PAST_ROUNDING = 1 + 1e-9
_ROUNDING = 1e-12
_FEW = 10  # columns, whose units alone must not set the range of wide data


def checked_strengths(given: Data) -> int | Array:
    """A count, or the strengths themselves."""
    if isinstance(given, numbers.Number):
        if not isinstance(given, numbers.Integral):
            raise TypeError(f"strengths must be a count or an array; for one, give [{given!r}]")
        return _checks.integer("strengths", given, 1)
    strengths = as_finite("strengths", given, np.float64).copy()
    if strengths.ndim != 1 or not strengths.size:
        raise ValueError(
            f"strengths must be a count or a 1-D array, not of shape {strengths.shape}"
        )
    if strengths.min() < 0:
        raise ValueError(f"strengths cannot be negative, but one is {strengths.min():g}")
    return strengths


def spaced_strengths(
    nulls: Iterable[NullModel], count: int, min_ratio: float | None, objective: Linear
) -> Array:
    """Evenly spaced in the logarithm, down to where the columns in small units are let in too."""
    if objective._penalty_options.needs_moments:
        nulls = map(_without_constants, nulls)
    rows = objective._data_shape.rows
    ranges = [(_lasso_range if null.l1.any() else _ridge_range)(null, rows) for null in nulls]
    ends = [end for first, last in ranges if 0 < last < first < np.inf for end in (first, last)]
    # With nothing to select, any strengths will do.
    first, last = max(ends, default=1.0), min(ends, default=_TALL_RATIO)
    return np.geomspace(first, last if min_ratio is None else first * min_ratio, count)


def _without_constants(null: NullModel) -> NullModel:
    """Where the columns are in one unit, any with next to no curvature hold only rounding."""
    factors = np.maximum(null.l1**2, null.l2)
    scaled = np.divide(null.curvatures, factors, np.zeros(len(factors)), where=factors > 0)
    return null._replace(curvatures=null.curvatures * (scaled > _ROUNDING * scaled.max(initial=0)))


def _lasso_range(null: NullModel, rows: int) -> tuple[float, float]:
    """From the least strength that holds every penalized coefficient at zero."""
    live = (null.l1 > 0) & (null.curvatures > 0)
    entries = null.entries[live]
    if not entries.any():
        return 0, 0
    units = np.sqrt(null.curvatures[live]) / null.l1[live]
    first = entries.max() * _PAST_ROUNDING
    # Where each column would enter, were it as closely tied to y as the best of them.
    at_best = np.sort(units) * (entries / units).max()
    if len(units) > rows * null.outputs:
        return first, _WIDE_RATIO * min(first, at_best[-_FEW:][0])
    return first, _TALL_RATIO * min(first, 10 * at_best[len(units) // 10])


def _ridge_range(null: NullModel, rows: int) -> tuple[float, float]:
    """L2 halves a direction whose curvature equals the strength, so this spans the curvatures."""
    live = (null.l2 > 0) & (null.curvatures > 0)
    if not live.any():
        return 0, 0
    curvatures = np.sort(null.curvatures[live] / null.l2[live])
    first = _RIDGE_TOP * curvatures.sum() / null.outputs
    if len(curvatures) > rows * null.outputs:  # then the trace is shared by `rows` directions
        trace = np.minimum(curvatures, curvatures[-_FEW:][0]).sum() / null.outputs
        return first, _WIDE_RATIO * trace / rows
    return first, _TALL_RATIO * curvatures[len(curvatures) // 10]
