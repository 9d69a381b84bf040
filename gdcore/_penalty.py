"""The penalty on a model's coefficients."""

from dataclasses import dataclass

import numpy as np

from gdcore._binding.core import penalty_value
from gdcore._storage import storable
from gdcore._types import Array


@storable("penalty", "l2 l1 l2_factors l1_factors bounds")
@dataclass(frozen=True, eq=False)
class Penalty:
    """``Σⱼ l2 / 2 · l2_factors[j] · coef[j]² + l1 · l1_factors[j] · |coef[j]|``, within `bounds`.

    It covers the leading parameters of an objective, and spares the intercepts that follow them.
    An array shorter than the coefficients is repeated, so one entry for each column serves every
    output. The two terms have their own factors because a change of units scales them differently.
    The gradient and the proximal step are the kernels' work.
    """

    l2: float = 0.0
    l1: float = 0.0
    l2_factors: Array | None = None  # None is all ones
    l1_factors: Array | None = None
    bounds: tuple[Array, Array] | None = None

    def value(self, coefs: Array) -> float:
        return penalty_value(self, coefs)

    def strengths(self, count: int) -> tuple[Array, Array]:
        """L2's and L1's strength on each of `count` coefficients, in float64."""
        l2, l1 = (
            np.full(count, strength) if factors is None else strength * _repeated(factors, count)
            for strength, factors in ((self.l2, self.l2_factors), (self.l1, self.l1_factors))
        )
        return l2, l1

    def narrow(self, low: Array, high: Array) -> None:
        """Narrows other bounds on the coefficients to these, in place."""
        if self.bounds is not None:
            np.maximum(low, _repeated(self.bounds[0], len(low)), out=low)
            np.minimum(high, _repeated(self.bounds[1], len(high)), out=high)
            if (low > high).any():
                raise ValueError(f"the bounds leave no value for parameter {(low > high).argmax()}")


def _repeated(values: Array, count: int) -> Array:
    if count % len(values):
        raise ValueError(f"the penalty has {len(values)} entries for {count} coefficients")
    return np.tile(values.astype(np.float64), count // len(values))
