"""Factors on each column's penalty that make a fit independent of the columns' units."""

import numpy as np

from gdcore._data.moments import Moments, share_filled
from gdcore._data.rounding import OverRows, varying_columns
from gdcore._data.tables import Columns
from gdcore._data.targets import Targets
from gdcore._types import Array, Matrix

# So many columns in use, with so few entries, are words or the like.
_LEAST_WORDS, _MOST_FILLED = 64, 0.25
# The prior variance of the score of a row of words is this, over the root of their usual number.
# That suits texts of a dozen words and of hundreds.
_PRIOR_VARIANCE = 150.0
_MOST_RARITY = 5.0  # the inverse document frequency of a word that one row in 55 has
_NOISE_FACTOR = 1e6  # which holds a column of rounding at zero under the slightest penalty


class ColumnScales:
    words = 0  # the columns that `squares` has taken for such

    def __init__(self, moments: Moments, rows: int, over_rows: OverRows, intercept: bool) -> None:
        self._variance, self._square = moments.variance, moments.square_about(0)
        self._over_rows, self._intercept = over_rows, intercept
        self._varies = varying_columns(moments, rows, over_rows)

    @property
    def _spreads(self) -> Array:
        """A constant column adds nothing to an intercept, so a firm penalty holds it at zero."""
        return np.where(self._varies, self._variance, np.maximum(self._square, 1))

    @property
    def _is_constant(self) -> Array:
        """And not zero, so that it can take the part of an intercept."""
        return np.asarray(~self._varies & (self._square > 2 * self._variance))

    def variances(self) -> Array:
        """For "standardized"."""
        return self._spreads if self._intercept else self._spreads * ~self._is_constant

    def squares(self, columns: Columns | None) -> Array:
        """For "scaled": the variances of numbers, and 1 for levels and indicators.

        Standardized, a rare word would be all but free. So words are scaled to the size of their
        entries, and then weighted by their rarity, as in TF-IDF.
        """
        is_noise = ~self._varies & (self._variance > 0)
        spreads, width = self._spreads * np.where(is_noise, _NOISE_FACTOR, 1), len(self._square)
        if not self._intercept:
            spreads = np.where(self._varies | self._is_constant, self._square, spreads)
        numbers = columns.numbers if columns else np.arange(width)
        squares = np.ones(width)
        squares[numbers] = spreads[numbers]
        if len(used := numbers[self._varies[numbers]]) >= _LEAST_WORDS:
            filled = np.maximum(self._over_rows(_filled)[used], 1e-12)
            if filled.mean() <= _MOST_FILLED:
                sizes = filled * np.minimum(1 - np.log(filled), _MOST_RARITY) ** 2
                squares[used] *= sizes.sum() * np.sqrt(filled.sum()) / _PRIOR_VARIANCE / sizes
                self.words = len(used)
        return squares


def _filled(X: Matrix, targets: Targets, shares: Array) -> Array:
    return share_filled(X, shares)
