"""The centres and scales of a network's columns and targets, as far as a stream has shown them."""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from gdcore._data.moments import Moments, share_filled
from gdcore._data.outliers import winsorized
from gdcore._data.rounding import varying_columns
from gdcore._data.targets import Targets
from gdcore._objectives.supervised import Supervised
from gdcore._storage import storable
from gdcore._types import Array

# A chunk of so few rows cannot tell its own outliers, and is held within so many earlier spreads.
_FEW_ROWS, _REACH = 20, 3.0


@storable("stream_units", "columns filled target centre scale level spread")
@dataclass(frozen=True)
class Units:
    columns: Moments = field(default_factory=Moments)
    filled: Array = field(default_factory=lambda: np.zeros(1))  # the weight of non-zero entries
    target: Moments = field(default_factory=Moments)
    centre: Array = field(default_factory=lambda: np.zeros(1))
    # That of the non-zero entries, so a rare indicator keeps its size. It is 0 until one varies.
    scale: Array = field(default_factory=lambda: np.zeros(1))
    level: float = 0.0  # a typical score
    spread: float = 1.0  # and how far the scores lie from it

    def updated(self, problem: Supervised) -> Self:
        """With the rows of one more chunk."""
        X, shares = problem._X, problem._targets.shares
        weight, centred = len(shares) * problem._mean_weight, problem._intercept
        columns = (self.columns + Moments.of(X, shares, weight, threads=1)).require_finite()
        filled = self.filled + weight * share_filled(X, shares)
        # Centring would fill in a sparse column.
        full = filled >= (1 - 1e-12) * columns.weight if problem._sparse else True
        centre = columns.mean * centred * full
        scale = np.sqrt(columns.square_about(centre) * _ratio(columns.weight, filled))
        varies = varying_columns(columns, len(shares), lambda of: of(X, problem._targets, shares))
        scale *= varies | (self.scale > 0) | (centre != columns.mean)
        target, level, spread = self._of_scores(problem._targets, shares * weight, centred)
        return type(self)(columns, filled, target, centre, scale, level, spread)

    def _of_scores(
        self, targets: Targets, weights: Array, centred: bool
    ) -> tuple[Moments, float, float]:
        loss, counted = targets.loss, weights > 0
        if loss._classifies:
            return self.target, 0.0, 1.0
        y, weights = targets.y[counted].astype(np.float64), weights[counted]
        if targets.offset is not None and loss._log_link:  # the mean rate for a unit of exposure
            with np.errstate(over="ignore", invalid="ignore"):
                offset = targets.offset[counted].astype(np.float64)
                y, weights = y * np.exp(-offset), weights * np.exp(offset)
        elif targets.offset is not None:
            y -= targets.offset[counted]
        if not (loss._log_link or loss._constant_curvature):
            reach = _REACH * self.spread if self.target.weight and len(y) < _FEW_ROWS else 0
            y = y.clip(self.level - reach, self.level + reach) if reach else winsorized(y)
        total = float(weights.sum())
        with np.errstate(all="ignore"):
            added = Moments.of(y[:, None], weights / total, total, threads=1)
        target = self.target + added if total else self.target
        level = float(target.mean[0]) * centred
        if loss._log_link:
            return target, loss._score_for(level), 1.0
        return target, level, math.sqrt(target.require_finite("y").square_about(level)[0])

    @property
    def factor(self) -> Array:
        return _ratio(1.0, self.scale)


def _ratio(above: Array | float, below: Array) -> Array:
    """Zero where there is nothing to divide by."""
    return np.asarray(np.divide(above, below, np.zeros(below.shape), where=below > 0))
