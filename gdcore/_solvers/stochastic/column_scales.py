"""The scales of X's columns, which can make a first-order run stand still."""

from typing import NamedTuple, Self

import numpy as np

from gdcore._data.moments import Moments, share_filled
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.linear.objective import Block, Linear
from gdcore._objectives.protocols import BlockwiseLinear, Layered
from gdcore._types import Array

# Scales this far apart give a condition number of 10,000, and as many steps of plain descent.
_WIDE_RATIO = 100
# A network starts with weights for inputs near 1. Inputs this large saturate or kill its units, and
# then no trial step can show how poor the fit is.
_SATURATING = 1000
_CONSTANT = 1e-24  # a variance this small beside the mean square is rounding


class ColumnScales(NamedTuple):
    """The columns of a model's X. In a sparse one only the entries count, however rare they are."""

    centre: Array
    spread: Array  # about the centre; 0 for a column that adds nothing to the intercept
    intercept: bool
    objective: BaseObjective

    @classmethod
    def of(cls, objective: BaseObjective) -> Self | None:
        if isinstance(objective, BlockwiseLinear):
            intercept, size = objective._intercept, 3 * objective._data_shape.columns
            moments, filled = objective._reduce_blocks(_moments_of_block, _merged, size)
        elif isinstance(objective, Layered):
            intercept, (moments, filled) = True, _moments(objective)
        else:
            return None
        centre = np.where(intercept & np.isclose(filled, 1), moments.mean, 0.0)
        with np.errstate(all="ignore"):
            variance = moments.square_about(centre) / filled
            spread = np.sqrt(np.where(variance > _CONSTANT * centre**2, variance, 0.0))
        return cls(centre, spread, intercept, objective)

    def _extremes(self) -> tuple[int, int, float]:
        """The largest column, the narrowest, and their ratio. The intercept's comes last."""
        sizes = np.append(np.hypot(self.centre, self.spread), float(self.intercept))
        spreads = np.append(self.spread, float(self.intercept))
        spreads[spreads == 0] = np.inf
        return int(sizes.argmax()), int(spreads.argmin()), sizes.max() / spreads.min()

    @property
    def differ_widely(self) -> bool:
        return self._extremes()[2] > _WIDE_RATIO

    @property
    def saturate(self) -> bool:
        largest = np.hypot(self.centre, self.spread).max(initial=0)
        return bool(largest > _SATURATING) and isinstance(self.objective, Layered)

    def complaint(self) -> str:
        columns = [
            f"column {j} is {self.centre[j]:.3g} ± {self.spread[j]:.3g}"
            if j < len(self.spread)
            else "the intercept's column is 1"
            for j in dict.fromkeys(self._extremes()[:2])
        ]
        return (
            f"the columns of X are badly scaled for a first-order rule: {', but '.join(columns)}. "
            'Standardize them, or use optimizer="auto"'
        )

    def precondition(self, gradient: Array, l2: Array) -> Array:
        """The gradient for standardized columns, as a step in the user's own parameters.

        Of a network it moves only the first layer, as the others' scales are unknown.
        """
        step = np.zeros_like(gradient)
        by_coef, by_intercept = self._first_layer(gradient)
        coefs, intercepts = self._first_layer(step)
        if self.intercept:
            by_coef = by_coef - np.outer(by_intercept, self.centre)
        curvature = self.spread**2 + l2[: coefs.size].reshape(coefs.shape)
        np.divide(by_coef, curvature, out=coefs, where=curvature > 0)
        if self.intercept:
            intercepts[:] = by_intercept - (coefs * self.centre).sum(axis=1)
        return step

    def _first_layer(self, x: Array) -> tuple[Array, Array]:
        """Views of the weights on the columns, a row for each output, and of their intercepts."""
        if isinstance(self.objective, Layered):
            coefs, intercepts = self.objective._architecture.layers(x)
            return coefs[0], intercepts[0]
        outputs, count = x.size // (len(self.spread) + self.intercept), self.objective._n_coefs
        return x[:count].reshape(outputs, len(self.spread)), x[count:]


def _moments(objective: Linear | Layered, share: float = 1.0) -> tuple[Moments, Array]:
    """With the share of all the rows that count in each column. These rows are `share` of all."""
    X, shares = objective._X, objective._targets.shares
    filled = np.ones(X.shape[1]) if isinstance(X, np.ndarray) else share_filled(X, shares)
    return Moments.of(X, shares, share, objective._threads), share * filled


def _moments_of_block(block: Block) -> tuple[Moments, Array]:
    return _moments(block.linear, block.share)


def _merged(first: tuple[Moments, Array], second: tuple[Moments, Array]) -> tuple[Moments, Array]:
    return first[0] + second[0], first[1] + second[1]
