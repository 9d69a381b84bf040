"""The parameters of a linear model that its rows can determine.

A category's columns add up to the intercept's, and softmax ignores a shift common to its classes,
so x is ``contrasts + redundant @ shifts``, and the loss depends on the contrasts alone. A penalty
may depend on the shifts too. They are integrated out, which leaves a penalty on the contrasts.

Here parameters form a table, with a row for each output and the intercept in its last column. As
contrasts, that table has zeros for the base levels and the base class.
"""

import operator
from collections.abc import Sequence

import numpy as np

from gdcore._data.moments import share_filled
from gdcore._objectives.linear import Linear
from gdcore._objectives.linear.objective import Block
from gdcore._types import Array


class Contrasts:
    """Each category's differences from its base level, and softmax's from its first class."""

    def __init__(self, linear: Linear) -> None:
        outputs, width = linear._targets.outputs, linear._data_shape.columns
        self._multiclass = linear._targets.loss._multiclass
        self.column_names = [f"x{j}" for j in range(width)]
        categories: Sequence[range] = ()
        if linear._columns:
            self.column_names, categories = linear._columns.coded_names, linear._columns.categories
        self.column_names += ["intercept"] * linear._intercept
        count = len(self.column_names)

        places = np.arange(outputs * width).reshape(outputs, width)
        if linear._intercept:
            places = np.column_stack([places, outputs * width + np.arange(outputs)])
        self.places = places  # in x, of each entry of the table
        self._l2 = np.zeros((outputs, count))
        self._l2[:, :width] = linear._penalty.strengths(outputs * width)[0].reshape(outputs, width)

        present, self.empty_levels = _levels_with_rows(linear, categories)
        # Without an intercept, the first category stands in for one, and keeps all its levels.
        constant = [width] if linear._intercept else present.pop(0) if present else []
        self.base_levels = [levels[0] for levels in present]
        by_column = np.zeros((count, len(present) + len(self.empty_levels)))
        for shift, levels in enumerate(present):
            by_column[levels, shift], by_column[constant, shift] = 1, -1
        by_column[self.empty_levels, range(len(present), by_column.shape[1])] = 1

        self.outputs = np.arange(int(self._multiclass), outputs)  # those that have contrasts
        self.columns = np.delete(np.arange(count), self.base_levels + self.empty_levels)
        self.entries = (self.outputs[:, None] * count + self.columns).ravel()  # of the flat table
        self._redundant = np.kron(np.eye(outputs)[:, self.outputs], by_column)
        if self._multiclass:
            by_class = np.tile(np.eye(count), (outputs, 1))
            self._redundant = np.hstack([self._redundant, by_class])
        self._coupling = self._l2.reshape(-1, 1) * self._redundant
        self._shift_covariance = _pseudo_inverse(self._redundant.T @ self._coupling)

    def of(self, x: Array) -> Array:
        table = x[self.places].ravel().astype(np.float64)
        held = np.delete(np.arange(len(table)), self.entries)
        shifts = np.linalg.solve(self._redundant[held], table[held])
        return np.asarray(table - self._redundant @ shifts)

    def require_inside(self, is_held: Array) -> None:
        """Refuses x if one of its entries is marked, as being on a bound."""
        if is_held.any():
            column = np.argwhere(self.places == is_held.argmax())[0, 1]
            raise ValueError(
                f"the coefficient of {self.column_names[column]!r} is on its bound, where "
                "standard errors do not hold; refit without the bound, or with it in the offset"
            )

    def penalty(self) -> Array:
        """The Hessian of L2 in the contrasts, at the shifts that make it least."""
        relief = self._coupling @ self._shift_covariance @ self._coupling.T
        return np.asarray(np.diag(self._l2.ravel()) - relief)

    def covariance_of_x(self, covariance: Array, prior_scale: Array) -> Array:
        """From that of the contrasts. Each output's `prior_scale` turns 1 / L2 into a variance.

        Where no penalty sets the shifts, a base level is fixed and the classes sum to zero.
        """
        if unset := [j for j in self.empty_levels if not self._l2[:, j].all()]:
            raise ValueError(
                f"no row with weight has the level {self.column_names[unset[0]]!r}, so its "
                "coefficient is not determined; drop that level, add l2, or use summary"
            )
        shifts, matrix = self._redundant @ self._shift_covariance, covariance.copy()
        for view in (matrix, matrix.T):  # the shifts follow the contrasts
            view -= shifts @ (self._coupling.T @ view)
        matrix += prior_scale.repeat(self.places.shape[1])[:, None] * shifts @ self._redundant.T
        if self._multiclass:
            free = np.arange(len(matrix)).reshape(self.places.shape)[:, ~self._l2.any(axis=0)]
            for view in (matrix, matrix.T):
                view[free] -= view[free].mean(axis=0)
        order = self.places.ravel().argsort()
        return matrix[np.ix_(order, order)]


def _levels_with_rows(
    linear: Linear, categories: Sequence[range]
) -> tuple[list[list[int]], list[int]]:
    """The columns of each category that some row with weight fills, and all the others."""
    if not categories:
        return [], []
    filled = linear._reduce_blocks(_filled, operator.add, linear._data_shape.columns)
    present = [[j for j in levels if filled[j]] for levels in categories]
    return present, [j for levels in categories for j in levels if not filled[j]]


def _filled(block: Block) -> Array:
    return share_filled(block.linear._X, block.linear._targets.shares)


def _pseudo_inverse(matrix: Array) -> Array:
    """Scaled first, so that a weak penalty beside a strong one is not taken for rounding."""
    diagonal = np.diagonal(matrix)
    if not diagonal.any():
        return np.zeros_like(matrix)
    scale = np.sqrt(np.where(diagonal > 0, diagonal, 1))
    scales = np.outer(scale, scale)
    return np.asarray(np.linalg.pinv(matrix / scales, 1e-13, hermitian=True) / scales)
