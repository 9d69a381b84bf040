"""The centres and scales of a stream's columns and targets, as far as its chunks have shown."""

import copy
import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from gdcore._data.targets import Targets
from gdcore._objectives.supervised import Supervised
from gdcore._storage import storable
from gdcore._types import Array, Matrix

_ROUNDING = 1e-12  # a spread this small beside the mean is no spread


@storable("column_moments", "total filled mean squares")
@dataclass(frozen=True)
class Moments:
    """Weighted sums over each column's non-zero entries, so that a sparse X stays sparse."""

    total: float = 0.0  # the weight of the rows
    filled: Any = 0.0  # and of the non-zero entries
    mean: Any = 0.0
    squares: Any = 0.0  # of their deviations from that mean

    def updated(self, X: Matrix, weights: Array) -> Self:
        """With more rows, by the formula of Chan, Golub and LeVeque."""
        dense = isinstance(X, np.ndarray)
        values, columns = (X, slice(None)) if dense else (X.data, X.indices)
        each = _for_entries(X, weights) * (values != 0)

        def sums(terms: Array) -> Any:
            return terms.sum(axis=0) if dense else np.bincount(X.indices, terms, X.shape[1])

        added = sums(each)
        mean = ratio(sums(each * values), added)
        squares = sums(each * (values - mean[columns]) ** 2)
        filled = self.filled + added
        change, share = mean - self.mean, ratio(added, filled)
        return type(self)(
            self.total + weights.sum(),
            filled,
            self.mean + share * change,
            self.squares + squares + self.filled * share * change**2,
        )

    @property
    def full(self) -> Any:
        return self.filled >= (1 - _ROUNDING) * self.total

    @property
    def overall_mean(self) -> Any:
        return self.mean * np.where(self.full, 1, self.filled / self.total)

    def squares_about(self, centre: Array) -> Any:
        """Each column's sum of squared deviations from a centre, its zeros included."""
        zeros = np.where(self.full, 0, self.total - self.filled)
        return self.squares + self.filled * (self.mean - centre) ** 2 + zeros * centre**2


@storable("stream_units", "columns target centre scale level spread")
@dataclass(frozen=True)
class Units:
    columns: Moments = field(default_factory=Moments)
    target: Moments = field(default_factory=Moments)
    centre: Any = 0.0
    # That of the non-zero entries, so a rare indicator keeps its size. It is 0 until one varies.
    scale: Any = 0.0
    level: float = 0.0  # a typical score
    spread: float = 1.0  # and how far the scores lie from it

    def updated(self, problem: Supervised) -> Self:
        """With the rows of one more chunk."""
        weights, centred = _weights(problem), getattr(problem, "_intercept", True)
        with np.errstate(over="ignore", invalid="ignore"):
            columns = self.columns.updated(_counted(problem), weights)
            centre = columns.overall_mean * centred * (columns.full | (not problem._sparse))
            scale = np.sqrt(ratio(columns.squares_about(centre), columns.filled))
            target, level, spread = self._of_scores(problem._targets, weights, centred)
        if not (np.isfinite(scale).all() and math.isfinite(spread)):
            column = f"column {np.isfinite(scale).argmin()} of X" if math.isfinite(spread) else "y"
            raise ValueError(f"the squares of {column} overflow float64: rescale it")
        scale *= scale > _ROUNDING * np.abs(centre)
        return type(self)(columns, target, centre, scale, level, spread)

    def _of_scores(
        self, targets: Targets, weights: Array, centred: bool
    ) -> tuple[Moments, float, float]:
        if targets.loss._classifies:
            return self.target, 0.0, 1.0
        counted = weights > 0
        y, weights = targets.y[counted].astype(np.float64), weights[counted]
        offset = 0.0 if targets.offset is None else targets.offset[counted]
        log_link = targets.loss._log_link
        rest = y * np.exp(-offset) if log_link else y - offset
        target = self.target.updated(rest[:, None], weights * (np.exp(offset) if log_link else 1))
        level = float(target.overall_mean[0]) * centred
        if log_link:
            return target, targets.loss._best_intercept(level), 1.0
        return target, level, math.sqrt(target.squares_about(np.array(level))[0] / target.total)

    @property
    def factor(self) -> Array:
        return ratio(1.0, self.scale)

    @property
    def row_square(self) -> float:
        """The mean squared length of a standardized row, with the intercept's 1."""
        return float(1 + self.columns.filled[self.scale > 0].sum() / self.columns.total)

    def standardized(self, problem: Supervised) -> Matrix:
        """A copy of the chunk's X. Only full columns of a sparse one have a centre."""
        X, factor = _counted(problem), self.factor
        if isinstance(X, np.ndarray):
            return _with_values(X, (X - self.centre) * factor)
        return _with_values(X, (X.data - self.centre[X.indices]) * factor[X.indices])


def ratio(above: Any, below: Array) -> Array:
    """Zero where there is nothing to divide by."""
    return np.asarray(np.divide(above, below, np.zeros(below.shape), where=below > 0))


def _weights(problem: Supervised) -> Array:
    weights, relative = np.full(problem.n_samples, problem._mean_weight), problem._targets.weights
    return weights if relative is None else weights * relative


def _counted(problem: Supervised) -> Matrix:
    """X with zeros in the rows that have no weight, and so may hold anything."""
    X, weights = problem._X, problem._targets.weights
    if weights is None or weights.all():
        return X
    return _with_values(X, (X.data if problem._sparse else X) * _for_entries(X, weights > 0))


def _for_entries(X: Matrix, by_row: Array) -> Array:
    return by_row[:, None] if isinstance(X, np.ndarray) else np.repeat(by_row, np.diff(X.indptr))


def _with_values(X: Matrix, values: Array) -> Matrix:
    values = values.astype(X.dtype, copy=False)
    if isinstance(X, np.ndarray):
        return values
    X = copy.copy(X)
    X.data = values
    return X
