"""Second derivatives of a `Linear`, in float64 whatever its dtype.

Here parameters are a table, with a row for each output and the intercept in its last
column; a model without intercepts has zeros there.
"""

import numpy as np

from gdcore._binding.surveys import Surveyor
from gdcore._data.targets import Targets
from gdcore._objectives.linear.objective import Linear
from gdcore._types import Array

# Small Gram matrices share one reading of the rows, up to this many entries in all.
ENTRIES_AT_ONCE = 2**16


def widen(targets: Targets) -> Targets:
    return targets.astype(np.float64)


def to_table(x: Array, outputs: int, columns: int) -> Array:
    table = np.zeros((outputs, columns + 1))
    table[:, :-1] = x[: outputs * columns].reshape(outputs, columns)
    if len(x) > outputs * columns:
        table[:, -1] = x[outputs * columns :]
    return table


def from_table(table: Array) -> Array:
    """The coefficients, then the intercepts. One output needs no copy."""
    if len(table) == 1:
        return table.reshape(-1)
    return np.concatenate([table[:, :-1].reshape(-1), table[:, -1]])


def hide_weightless(curvature: Array, targets: Targets) -> None:
    """Zeroes the curvature of rows without weight, which may have overflowed."""
    if targets.weights is not None:
        curvature[:, targets.weights == 0] = 0.0


def own_curvature(curvature: Array) -> Array:
    """The second derivative of each row's loss by each of its scores."""
    return curvature if len(curvature) == 1 else curvature * (1 - curvature)


def sum_hessians(
    surveyor: Surveyor,
    shift: Array,
    rows: Array,
    weights: Array | float,
    curvature: Array,
    coupled: bool,
) -> Array:
    """The weighted sum of some rows' Hessians, whose `curvature` is given.

    The result is one matrix over the flattened table if `coupled`, else one for each output.
    """
    outputs, width = len(curvature), len(shift)
    if outputs == 1:
        factors, concave = weights * curvature, curvature[0] < 0
        total = np.ascontiguousarray(surveyor.grams(shift, rows, np.maximum(factors, 0.0)))
        if concave.any():
            total -= surveyor.grams(shift, rows[concave], -factors[:, concave])
        return total
    first, second = np.triu_indices(outputs) if coupled else np.diag_indices(outputs)
    total = np.empty((outputs, width, outputs, width) if coupled else (outputs, width, width))
    at_once = max(1, min(ENTRIES_AT_ONCE // width**2, 64 * ENTRIES_AT_ONCE // (len(rows) + 1)))
    for start in range(0, len(first), at_once):
        j, k = first[start : start + at_once], second[start : start + at_once]
        factors = curvature[k]
        factors[j == k] = 1 - factors[j == k]
        factors *= curvature[j]
        factors *= weights
        grams = surveyor.grams(shift, rows, np.ascontiguousarray(factors))
        if coupled:
            grams[j != k] *= -1
            total[j, :, k] = total[k, :, j] = grams
        else:
            total[j] = grams
    return total.reshape(1, outputs * width, -1) if coupled else total


def hessian(linear: Linear, x: Array, centre: Array | None = None) -> Array:
    """The exact Hessian at `x`, with L2's part: float64, of shape (size, size).

    With `centre`, it is that of the same scores, in a model of the columns less `centre`.
    """
    targets = widen(linear._targets)
    surveyor = Surveyor(linear._X, targets, linear._threads)
    (count, columns), outputs = linear._X.shape, targets.outputs
    curvature = np.empty((outputs, count))
    surveyor.gradient(from_table(to_table(x, outputs, columns)), 0.0, curvature)
    hide_weightless(curvature, targets)
    rows = np.flatnonzero(curvature.any(axis=0))
    weights = 1.0 if targets.weights is None else targets.weights[rows]
    shift = np.zeros(columns + 1) if centre is None else np.append(centre, 0.0)
    (total,) = sum_hessians(surveyor, shift, rows, weights / count, curvature[:, rows], True)
    order = from_table(np.arange(len(total)).reshape(outputs, -1))[: len(x)]
    total = total[np.ix_(order, order)]
    total[np.diag_indices(outputs * columns)] += linear._penalty.strengths(outputs * columns)[0]
    return np.asarray(total)
