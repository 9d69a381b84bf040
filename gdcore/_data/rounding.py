"""Which columns vary by more than rounding. Standardized, the others would be noise of any size."""

import functools
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from gdcore._data.moments import Moments
from gdcore._data.targets import Targets
from gdcore._types import Array, Matrix

# Sums a function of (X, targets, the rows' shares of all the weight) over the blocks of rows.
OverRows: TypeAlias = Callable[[Callable[[Matrix, Targets, Array], Array]], Array]

# As shares of the mean: a spread that is surely rounding, and those that may be, in either type.
_OF_ROUNDING, _OF_FLOAT64, _OF_FLOAT32 = 1e-13, 1e-10, 5e-7
_RESIDUES = 1e-18, 1e-14  # the size of what is left when everyday numbers cancel in float64
SIGNIFICANT = 4.5  # standard errors


def exceeds_rounding(spread: Array, size: Array) -> Array:
    return spread > _OF_ROUNDING * size


def may_be_rounding(spread: Array, size: Array, is_float32: Array | bool) -> Array:
    """`size` is the root of the mean square."""
    is_residue = (size > _RESIDUES[0]) & (size < _RESIDUES[1])
    return np.asarray(is_residue | (spread < np.where(is_float32, _OF_FLOAT32, _OF_FLOAT64) * size))


def are_clear_of_rounding(centres: Array, factors: Array) -> bool:
    """A quick test that none `may_be_rounding`, from their means' sizes and inverse spreads."""
    return bool(((2 * _OF_FLOAT32 * centres + _RESIDUES[1]) * factors).max(initial=0) < 1)


def varying_columns(moments: Moments, rows: int, over_rows: OverRows) -> Array:
    """A mask. A column that may be noise or may be in tiny units counts if it is tied to y."""
    spread, size = np.sqrt(moments.variance), np.sqrt(moments.square_about(0))
    varies = exceeds_rounding(spread, size)
    doubted = np.flatnonzero(varies & may_be_rounding(spread, size, True))
    if doubted.size:
        spread, size = spread[doubted], size[doubted]
        sums = over_rows(functools.partial(_sums, doubted, moments.mean[doubted], spread))
        is_float32, covariances, variances = sums[:-1, 0] == 0, sums[:-1, 1:], sums[-1, 1:]
        is_tied = (rows * covariances**2 > SIGNIFICANT**2 * variances).any(axis=1)
        varies[doubted] = is_tied | ~may_be_rounding(spread, size, is_float32)
    return varies


def _sums(
    columns: Array, mean: Array, spread: Array, X: Matrix, targets: Targets, shares: Array
) -> Array:
    """A row for each column: how many of its values float32 cannot hold, and its covariances with
    y's columns. A last row has y's variances."""
    rows = np.flatnonzero(shares)
    values, shares = X[:, columns][rows], shares[rows]
    values = (values if isinstance(values, np.ndarray) else values.toarray()).astype(np.float64)
    y = targets.astype(np.float64).y[rows].reshape(len(rows), -1)
    if y.shape[1] < targets.outputs:  # it holds classes
        y = y == np.arange(targets.outputs)
    y = y - np.average(y, 0, shares)
    sums = np.zeros((len(columns) + 1, y.shape[1] + 1))
    with np.errstate(over="ignore"):
        sums[:-1, 0] = np.count_nonzero(values != values.astype(np.float32), axis=0)
    sums[:-1, 1:] = np.einsum("ij,ik->jk", (values - mean) / spread, y * shares[:, None])
    sums[-1, 1:] = np.einsum("ik,i->k", y**2, shares)
    return sums
