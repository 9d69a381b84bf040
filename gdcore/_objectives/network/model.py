"""A fitted `Network`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gdcore import _checks
from gdcore._objectives.export import Layers
from gdcore._objectives.model import Model
from gdcore._storage import storable
from gdcore._storage.validation import require
from gdcore._types import Array, DType, Matrix

_BLOCK_ENTRIES = 2**20  # of a layer's outputs, held at a time


def _logistic(z: Array) -> Array:
    from scipy.special import expit

    return np.asarray(expit(z, out=z))


# Each may overwrite its argument.
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": lambda z: np.maximum(z, 0, out=z),
    "tanh": lambda z: np.tanh(z, out=z),
    "logistic": _logistic,
}


@storable("network_model", "coefs intercepts activation", schema="_schema")
@dataclass(frozen=True, eq=False, repr=False)
class NetworkModel(Model):
    """A fitted `Network`. A layer's sums are ``inputs @ coef.T + intercept``.

    Attributes
    ----------
    coefs : list of arrays of shape (units, inputs)
    intercepts : list of arrays of shape (units,)
    activation : str
        Applied after each layer but the last.
    """

    coefs: list[Array]
    intercepts: list[Array]
    activation: str

    def _validate(self) -> None:
        _checks.choice("activation", self.activation, ACTIVATIONS)
        units = [*map(len, self.coefs[:-1]), self._schema.outputs]
        shapes = list(zip(units, [self._schema.width, *units], strict=False))
        require([coef.shape for coef in self.coefs] == shapes, "the layers' shapes")
        require([b.shape for b in self.intercepts] == [(n,) for n in units], "the layers' shapes")

    @property
    def _dtype(self) -> DType:
        return self.coefs[0].dtype

    @property
    def _layers(self) -> Layers:
        return Layers(self.coefs, self.intercepts, self.activation)

    def _scores(self, matrix: Matrix) -> Array:
        rows, outputs = matrix.shape[0], self._schema.outputs
        scores = np.empty((rows, outputs), np.result_type(matrix.dtype, self.coefs[0].dtype))
        block = max(_BLOCK_ENTRIES // max(map(len, self.coefs)), 1)
        # SciPy would copy the transpose for each block.
        first = self.coefs[0].T if isinstance(matrix, np.ndarray) else self.coefs[0].T.copy()
        for start in range(0, rows, block):
            sums = matrix[start : start + block] @ first + self.intercepts[0]
            for coef, intercept in zip(self.coefs[1:], self.intercepts[1:], strict=True):
                sums = ACTIVATIONS[self.activation](sums) @ coef.T + intercept
            scores[start : start + block] = sums
        return scores if outputs > 1 else scores[:, 0]
