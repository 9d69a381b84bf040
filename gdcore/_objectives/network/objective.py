"""`Network`."""

import itertools
from collections.abc import Iterable
from typing import Literal, Self

import numpy as np

from gdcore import _checks, _limits, losses
from gdcore._binding.core import NetworkProblem
from gdcore._data.census import Missing, Policy, Unseen
from gdcore._data.state import copied
from gdcore._objectives.layers import ACTIVATIONS
from gdcore._objectives.model import Model
from gdcore._objectives.network.architecture import Architecture
from gdcore._objectives.network.model import NetworkModel
from gdcore._objectives.network.standardized import Standardization, Standardized
from gdcore._objectives.supervised import STORED, Supervised
from gdcore._penalty import Penalty
from gdcore._storage import storable
from gdcore._types import Array, Data


@storable("network", **STORED, hidden="_hidden", activation="_activation", dropout="_dropout")
class Network(Supervised):
    """A multilayer perceptron's mean loss, plus ``l2 / 2 * ‖coefs‖²``.

    A row's score is the last layer's sum, plus its offset. The objective's x is each layer's
    weights, as (units, inputs) flattened, and then each layer's intercepts. It starts at weights
    drawn from `minimize`'s seed, by Glorot's uniform rule, and at intercepts of zero.

    Parameters
    ----------
    X, y, loss
        As for `Linear`.
    hidden : int or sequence of int
        The units of each hidden layer.
    activation : "relu", "tanh" or "logistic"
    dropout : float
        The chance that a hidden unit is silent for a row of a training step; the others are
        scaled up to match. Losses outside a step, and predictions, use all the units.
    l2 : float
        The penalty, which spares the intercepts.
    sample_weight, offset, n_classes, missing, unseen
        As for `Linear`.

    Examples
    --------
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> gd.minimize(gd.Network(X, y, "logistic", hidden=(16,))).model.predict(X)
    array([0, 1, 1, 0])
    """

    def __init__(
        self,
        X: Data,
        y: Data,
        loss: losses._LossLike = "squared",
        *,
        hidden: int | Iterable[int] = (100,),
        activation: Literal["relu", "tanh", "logistic"] = "relu",
        dropout: float = 0,
        l2: float = 0,
        sample_weight: Data = None,
        offset: Data = None,
        n_classes: int | None = None,
        missing: Missing = "refuse",
        unseen: Unseen = "refuse",
    ) -> None:
        self._hidden = _checked_hidden(hidden)
        self._activation: str = _checks.choice("activation", activation, tuple(ACTIVATIONS))
        self._dropout = _checks.number("dropout", dropout, 0, 1)
        self._penalty = Penalty(_checks.number("l2", l2))
        if self._dropout and not self._hidden:
            raise ValueError("dropout needs a hidden layer, but hidden is empty")
        self._read(
            X,
            losses._resolve(loss),
            Policy.read(missing, unseen, self._learns),
            y=y,
            sample_weight=sample_weight,
            offset=offset,
            n_classes=n_classes,
        )
        if not self._width:
            raise ValueError("X has no columns")
        _limits.require_memory(
            2 * self._size * self._dtype.itemsize, f"a network of {self._size:,} parameters"
        )

    def __repr__(self) -> str:
        layers = "-".join(map(str, self._sizes))
        return (
            f"<Network {layers} {self._activation} on {self.n_samples} rows, {self._dtype}, "
            f"{self._targets.loss!r}>"
        )

    @property
    def _smooth(self) -> bool:  # type: ignore[override]
        kinked = self._hidden and (self._activation == "relu" or self._dropout)
        return self._loss._smooth and not kinked

    @property
    def _kink(self) -> str:  # type: ignore[override]
        return 'activation="relu"' if self._loss._smooth else "its loss"

    @property
    def _sizes(self) -> tuple[int, ...]:
        return (self._width, *self._hidden, self._targets.outputs)

    @property
    def _shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return (sum((inputs + 1) * units for inputs, units in itertools.pairwise(self._sizes)),)

    @property
    def _n_coefs(self) -> int:
        return self._size - sum(self._sizes[1:])

    @property
    def _architecture(self) -> Architecture:
        return Architecture(self._sizes, self._activation, self._dropout)

    def _native(self) -> NetworkProblem:
        return NetworkProblem(self._X, self._targets, *self._architecture, self._penalty)

    def _standardized(self, units: Standardization | None = None) -> Standardized:
        """The same objective in these units or, by default, in those of its own data."""
        return Standardized(self, self._architecture, units or Standardization.of(self))

    def _default_start(self, seed: int) -> Array:
        return self._native().start(seed, self._threads)

    def _model(self, x: Array) -> NetworkModel:
        return NetworkModel(
            self._schema, *self._architecture.layers(copied(x, self._threads)), self._activation
        )

    def _matching(self, model: Model | None) -> Self:
        if isinstance(model, NetworkModel):
            hidden = tuple(map(len, model.coefs[:-1]))
            if (hidden, model.activation) != (self._hidden, self._activation):
                raise ValueError(
                    f"the network has hidden={self._hidden} and activation={self._activation!r}, "
                    f"but the model has hidden={hidden} and activation={model.activation!r}"
                )
        return super()._matching(model)


def _checked_hidden(hidden: Data) -> tuple[int, ...]:
    layers = hidden if np.iterable(hidden) and not isinstance(hidden, str) else [hidden]
    return tuple(_checks.integer("hidden", units, 1) for units in layers)
