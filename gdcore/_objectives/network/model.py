"""A fitted `Network`."""

from dataclasses import dataclass

from gdcore import _checks
from gdcore._objectives.layers import ACTIVATIONS, Layers
from gdcore._objectives.model import Model
from gdcore._storage import storable
from gdcore._storage.validation import require
from gdcore._types import Array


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
    def _layers(self) -> Layers:
        return Layers(self.coefs, self.intercepts, self.activation)

    @property
    def _units(self) -> list[int]:
        return [len(coef) for coef in self.coefs]
