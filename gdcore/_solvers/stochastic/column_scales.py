"""The scales of X's columns, which can make a first-order run stand still."""

import numpy as np

from gdcore._data.moments import Moments, share_filled
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.linear.objective import Block, Linear
from gdcore._objectives.network import Network
from gdcore._types import Array

# Scales this far apart give a condition number of 10,000, and as many steps of plain descent.
_WIDE_RATIO = 100
# A network starts with weights for inputs near 1. Inputs this large saturate or kill its units, and
# then no trial step can show how poor the fit is.
_SATURATING = 1000
_CONSTANT = 1e-24  # a variance this small beside the mean square is rounding


class ColumnScales:
    """The columns of a model's X, if it has any.

    In a sparse one only the entries count, however rare they are.
    """

    complaint: str | None = None  # if they differ widely
    saturate = False  # a network's units
    _intercept: bool
    _centre: Array
    _spread: Array  # about the centre; 0 for a column that adds nothing to the intercept

    def __init__(self, objective: BaseObjective) -> None:
        self._objective = objective
        if isinstance(objective, Linear):
            self._intercept, size = objective._intercept, 3 * objective._data_shape.columns
            moments, filled = objective._reduce_blocks(_moments_of_block, _merged, size)
        elif isinstance(objective, Network):
            self._intercept, (moments, filled) = True, _moments(objective)
        else:
            return
        self._centre = centre = np.where(self._intercept & np.isclose(filled, 1), moments.mean, 0.0)
        with np.errstate(all="ignore"):
            variance = moments.square_about(centre) / filled
            self._spread = np.sqrt(np.where(variance > _CONSTANT * centre**2, variance, 0.0))
        sizes = np.append(np.hypot(centre, self._spread), self._intercept)
        spreads = np.append(self._spread, self._intercept)
        spreads[spreads == 0] = np.inf
        self.saturate = isinstance(objective, Network) and sizes.max() > _SATURATING
        if sizes.max() > _WIDE_RATIO * spreads.min():
            extremes = map(self._describe, dict.fromkeys([sizes.argmax(), spreads.argmin()]))
            self.complaint = (
                "the columns of X are badly scaled for a first-order rule: "
                f'{", but ".join(extremes)}. Standardize them, or use optimizer="auto"'
            )

    def _describe(self, column: np.intp) -> str:
        if column == len(self._spread):
            return "the intercept's column is 1"
        return f"column {column} is {self._centre[column]:.3g} ± {self._spread[column]:.3g}"

    def precondition(self, gradient: Array, l2: Array) -> Array:
        """The gradient for standardized columns, as a step in the user's own parameters.

        Of a network it moves only the first layer, as the others' scales are unknown.
        """
        if not isinstance(self._objective, Linear | Network):
            return gradient
        step = np.zeros_like(gradient)
        by_coef, by_intercept = self._first_layer(gradient)
        coefs, intercepts = self._first_layer(step)
        if self._intercept:
            by_coef = by_coef - np.outer(by_intercept, self._centre)
        curvature = self._spread**2 + l2[: coefs.size].reshape(coefs.shape)
        np.divide(by_coef, curvature, out=coefs, where=curvature > 0)
        if self._intercept:
            intercepts[:] = by_intercept - (coefs * self._centre).sum(axis=1)
        return step

    def _first_layer(self, x: Array) -> tuple[Array, Array]:
        """Views of the weights on the columns, a row for each output, and of their intercepts."""
        if isinstance(self._objective, Network):
            coefs, intercepts = self._objective._architecture.layers(x)
            return coefs[0], intercepts[0]
        outputs, count = x.size // (len(self._spread) + self._intercept), self._objective._n_coefs
        return x[:count].reshape(outputs, len(self._spread)), x[count:]


def _moments(objective: Linear | Network, share: float = 1.0) -> tuple[Moments, Array]:
    """With the share of all the rows that count in each column. These rows are `share` of all."""
    X, shares = objective._X, objective._targets.shares
    filled = np.ones(X.shape[1]) if isinstance(X, np.ndarray) else share_filled(X, shares)
    return Moments.of(X, shares, share, objective._threads), share * filled


def _moments_of_block(block: Block) -> tuple[Moments, Array]:
    return _moments(block.linear, block.share)


def _merged(first: tuple[Moments, Array], second: tuple[Moments, Array]) -> tuple[Moments, Array]:
    return first[0] + second[0], first[1] + second[1]
