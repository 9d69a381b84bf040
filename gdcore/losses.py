"""The losses that have a parameter. The others are named by strings.

Each is a function of a row's score z and its target y.
"""

import math
from dataclasses import dataclass
from typing import Literal

from gdcore import _checks
from gdcore._storage import storable

__all__ = ["Huber", "Quantile", "Tweedie"]

_Target = Literal["real", "nonnegative", "positive", "binary", "probability", "class"]


class _Loss:
    """What Python needs to know of a loss. Its arithmetic is in ``_kernels/losses.pyx``."""

    @property
    def _name(self) -> str:
        return type(self).__name__.lower()

    @property
    def _parameter(self) -> float:
        return 0.0

    @property
    def _target(self) -> _Target:
        return "real"

    @property
    def _smooth(self) -> bool:
        return self._name not in ("hinge", "absolute", "quantile")

    @property
    def _log_link(self) -> bool:
        return self._name in ("poisson", "tweedie")

    @property
    def _classifies(self) -> bool:
        return self._target in ("binary", "probability", "class")


_NAMED: dict[str, _Target] = {
    "squared": "real",
    "logistic": "probability",
    "softmax": "class",
    "poisson": "nonnegative",
    "hinge": "binary",
    "squared_hinge": "binary",
    "absolute": "real",
}


@storable("named_loss", "name")
@dataclass(frozen=True)
class _Named(_Loss):
    name: str

    def __post_init__(self) -> None:
        if self.name not in _NAMED:
            raise ValueError(
                f"loss must be one of {', '.join(map(repr, _NAMED))}, or a Huber, Quantile or "
                f"Tweedie from gdcore.losses, not {self.name!r}"
            )

    def __repr__(self) -> str:
        return repr(self.name)

    @property
    def _name(self) -> str:
        return self.name

    @property
    def _target(self) -> _Target:
        return _NAMED[self.name]


def _resolve(loss: "str | _Loss") -> _Loss:
    if not isinstance(loss, str | _Loss):
        raise TypeError(f"loss must be a name or an object from gdcore.losses, not {loss!r}")
    return loss if isinstance(loss, _Loss) else _Named(str(loss))


@storable("huber_loss")
@dataclass(frozen=True)
class Huber(_Loss):
    """``r² / 2`` for a residual r within `delta`, and ``delta (|r| - delta / 2)`` beyond.

    Examples
    --------
    >>> gd.Linear([[0.0]], [3.0], gd.losses.Huber(1.0)).value_and_grad([0, 0])[0]
    2.5
    """

    delta: float = 1.0

    def __post_init__(self) -> None:
        _checks.settle(self, delta=_checks.positive("delta", self.delta))

    @property
    def _parameter(self) -> float:
        return self.delta


@storable("quantile_loss")
@dataclass(frozen=True)
class Quantile(_Loss):
    """The pinball loss, ``max(q (y - z), (q - 1) (y - z))``, which fits the `q` quantile.

    Examples
    --------
    >>> gd.Linear([[0.0]], [2.0], gd.losses.Quantile(0.75)).value_and_grad([0, 0])[0]
    1.5
    """

    q: float = 0.5

    def __post_init__(self) -> None:
        _checks.settle(self, q=_checks.number("q", self.q, 0, 1, "()"))

    @property
    def _parameter(self) -> float:
        return self.q


@storable("tweedie_loss")
@dataclass(frozen=True)
class Tweedie(_Loss):
    """``exp((2 - p) z) / (2 - p) - y exp((1 - p) z) / (1 - p)``, for the mean ``exp(z)``.

    The `power` p is at most 0 or at least 1. At 1 this is the Poisson loss, and at 2 the gamma
    loss ``z + y exp(-z)``.

    Examples
    --------
    >>> gd.Linear([[0.0]], [1.0], gd.losses.Tweedie(1.5)).value_and_grad([0, 0])[0]
    4.0
    """

    power: float = 1.5

    def __post_init__(self) -> None:
        _checks.settle(self, power=_checks.number("power", self.power, -math.inf, ends="()"))
        if 0 < self.power < 1:
            raise ValueError(f"no Tweedie distribution has a power of {self.power}, inside (0, 1)")

    @property
    def _parameter(self) -> float:
        return self.power

    @property
    def _target(self) -> _Target:
        return "real" if self.power <= 0 else "nonnegative" if self.power < 2 else "positive"
