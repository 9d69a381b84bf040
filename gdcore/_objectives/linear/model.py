"""A fitted `Linear`."""

from dataclasses import dataclass

import numpy as np

from gdcore._objectives.layers import Layers, weighted_sums
from gdcore._objectives.model import Model
from gdcore._storage import storable
from gdcore._storage.validation import require
from gdcore._types import Array, Matrix


@storable("linear_model", "coef intercept", schema="_schema")
@dataclass(frozen=True, eq=False, repr=False)
class LinearModel(Model):
    """A fitted `Linear`.

    Attributes
    ----------
    coef : array of shape (d,), or (K, d) for softmax or K targets
    intercept : float, or array of shape (K,) for softmax or K targets
    """

    coef: Array
    intercept: float | Array

    def _validate(self) -> None:
        outputs = () if self._schema.outputs == 1 else (self._schema.outputs,)
        shapes = self.coef.shape, np.shape(self.intercept)
        require(shapes == ((*outputs, self._schema.width), outputs), "the coefficients' shapes")

    @property
    def _layers(self) -> Layers:
        intercept = np.array(self.intercept, self.coef.dtype, ndmin=1)
        return Layers([np.atleast_2d(self.coef)], [intercept])

    def _scores(self, matrix: Matrix, threads: int | None = None) -> Array:
        return weighted_sums(matrix, self.coef, self.intercept)
