"""The weighted means and variances of a matrix's columns."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from gdcore._binding.core import RowPasses
from gdcore._storage import storable
from gdcore._types import Array, Matrix

# Below this share of its mean square, a variance found by subtraction has lost too many digits.
_CANCELLED = 1e-6


@storable("column_moments", "weight mean variance")
@dataclass(frozen=True, eq=False)
class Moments:
    """In float64, whatever the matrix's type. A sparse matrix's zeros count."""

    weight: float = 0.0  # of all the rows; by default there are none
    mean: Array = field(default_factory=lambda: np.zeros(1))
    variance: Array = field(default_factory=lambda: np.zeros(1))

    @classmethod
    def of(cls, X: Matrix, shares: Array, weight: float = 1.0, threads: int = 0) -> Self:
        """The rows' `shares` of the `weight` add up to 1. A row with none may hold anything."""
        passes = RowPasses(X, None, 1.0, threads, np.ascontiguousarray(shares, np.float64))

        def about(centre: Array) -> Array:
            return passes.moments(np.append(centre, 0))[:, :-1]

        mean, square = about(np.zeros(X.shape[1]))
        with np.errstate(over="ignore", invalid="ignore"):
            variance = square - mean**2
        # Such columns are read again, less their means. They are full even in a sparse X.
        if (far := variance < _CANCELLED * square).any():
            rest, square = about(mean * far)
            mean[far], variance[far] = (mean + rest)[far], np.maximum(square - rest**2, 0)[far]
        return cls(weight, mean, variance)

    def __add__(self, other: Self) -> Self:
        """Those of both sets of rows, by the formula of Chan, Golub and LeVeque."""
        weight = self.weight + other.weight
        mine, theirs = self.weight / weight, other.weight / weight
        with np.errstate(over="ignore", invalid="ignore"):
            change = other.mean - self.mean
            variance = mine * self.variance + theirs * (other.variance + mine * change**2)
        return type(self)(weight, self.mean + theirs * change, variance)

    def square_about(self, centre: Array | float) -> Array:
        """Each column's mean squared distance from a centre."""
        return np.asarray(self.variance + (self.mean - centre) ** 2)

    def require_finite(self, name: str = "column {} of X") -> Self:
        """`name` is formatted with the index of a column that is too large."""
        if not (finite := np.isfinite(self.variance)).all():
            raise ValueError(
                f"the squares of {name.format(finite.argmin())} overflow float64: rescale it"
            )
        return self


def share_filled(X: Matrix, shares: Array, empty: Array | float = 0) -> Array:
    """For each column, the total of the rows' `shares` where it is not `empty`. For a sparse X,
    that is always zero."""
    if isinstance(X, np.ndarray):
        step = 2**18 // (X.shape[1] + 1) + 1  # rows at a time, so that X is never copied whole
        blocks = (slice(start, start + step) for start in range(0, len(X), step))
        return np.asarray(sum(np.einsum("i,ij->j", shares[at], X[at] != empty) for at in blocks))
    return np.asarray(shares @ type(X)((X.data != 0, X.indices, X.indptr), X.shape))
