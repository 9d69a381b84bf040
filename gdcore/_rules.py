"""The rules: frozen settings with no state. Their arithmetic is in ``_kernels/rules``."""

import dataclasses
import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np

from gdcore import _checks, schedules
from gdcore._storage import storable
from gdcore._types import Array, Rate

_HIGHEST = {"lr": math.inf, "momentum": 1.0}


def _rate(name: str, value: Any) -> Any:
    if callable(value):
        return value
    return _checks.number(name, value, 0, _HIGHEST[name], "[)" if name == "lr" else "[]")


@dataclass(frozen=True)
class FirstOrderRule:
    """What every rule but Newton's has."""

    _kernel: ClassVar[str]
    _slots: ClassVar[tuple[str, ...]]  # the names of its arrays of state

    lr: Rate | Literal["auto"] = 1e-3
    _: KW_ONLY
    weight_decay: float = 0.0
    lazy: bool = False

    def __post_init__(self) -> None:
        automatic = isinstance(self.lr, str) and self.lr == "auto"
        _checks.settle(
            self,
            lr=self.lr if automatic else _rate("lr", self.lr),
            weight_decay=_checks.number("weight_decay", self.weight_decay),
            lazy=_checks.flag("lazy", self.lazy),
        )

    @property
    def _kind(self) -> str:
        """Rules of one kind can take over each other's state."""
        return self._kernel

    @property
    def _looks_ahead(self) -> bool:
        """Whether a step needs the momentum of the next."""
        return False

    @property
    def _scheduled(self) -> list[str]:
        return [name for name in _HIGHEST if callable(getattr(self, name, None))]

    def _constants(self) -> dict[str, Any]:
        """The settings that hold for every step, as the binding takes them."""
        varying = [*self._scheduled, *(["lr"] if isinstance(self.lr, str) else [])]
        return {"name": self._kernel} | {k: v for k, v in vars(self).items() if k not in varying}

    def _spanning(self, steps: int) -> Self:
        fitted = {name: schedules._spanning(getattr(self, name), steps) for name in self._scheduled}
        return dataclasses.replace(self, **fitted)

    def _value(self, name: str, step: int) -> float:
        """The checked value of "lr" or "momentum" at a step."""
        setting = getattr(self, name, 0.0)
        if not callable(setting):
            return float(setting)
        return _checks.number(f"{name} at step {step}", setting(step), 0, _HIGHEST[name], "[]")

    def _values(self, name: str, first: int, count: int) -> Array:
        """The same for consecutive steps."""
        values = schedules._values(getattr(self, name), np.arange(first, first + count))
        for i in np.flatnonzero(
            ~(np.isfinite(values) & (values >= 0) & (values <= _HIGHEST[name]))
        ):
            _checks.number(f"{name} at step {first + i}", values[i], 0, _HIGHEST[name], "[]")
        return values


@storable("sgd")
@dataclass(frozen=True)
class SGD(FirstOrderRule):
    """Plain gradient descent: ``θ -= η g``.

    Parameters
    ----------
    lr : float, schedule or "auto"
        The rate η: a number, or any function of the step, counted from 0. "auto" is for `minimize`.
    weight_decay : float
        Adds ``weight_decay * θ`` to the gradient. A model's intercepts are spared.
    lazy : bool
        On sparse data in `minimize`, update only the columns that a batch touches.

    Examples
    --------
    >>> x = np.zeros(1)
    >>> gd.Optimizer(x, gd.SGD(0.5)).step([1.0])
    >>> x
    array([-0.5])
    """

    _kernel = "sgd"
    _slots = ()


@dataclass(frozen=True, kw_only=True)
class _VelocityRule(FirstOrderRule):
    _slots = ("velocity",)

    momentum: Rate = 0.9
    lr_in_velocity: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        _checks.settle(
            self,
            momentum=_rate("momentum", self.momentum),
            lr_in_velocity=_checks.flag("lr_in_velocity", self.lr_in_velocity),
        )

    @property
    def _kind(self) -> str:
        return self._kernel + " with lr_in_velocity" * self.lr_in_velocity


@storable("momentum")
@dataclass(frozen=True)
class Momentum(_VelocityRule):
    """Polyak's heavy ball: ``v = γ v + g; θ -= η v``, as in torch.optim.

    Parameters
    ----------
    lr, weight_decay, lazy
        As for `SGD`.
    momentum : float or schedule
        γ, in [0, 1].
    lr_in_velocity : bool
        The textbook form, ``v = γ v + η g; θ -= v``. The two differ only when η changes.

    Examples
    --------
    >>> x = np.zeros(1)
    >>> opt = gd.Optimizer(x, gd.Momentum(1.0, momentum=0.5))
    >>> opt.step([1.0]); opt.step([1.0])
    >>> x
    array([-2.5])
    """

    _kernel = "momentum"


@storable("nesterov")
@dataclass(frozen=True)
class Nesterov(_VelocityRule):
    """Nesterov's accelerated gradient: ``v = γ v + g; θ -= η (g + γ v)``, as in torch.optim.

    θ is the look-ahead point, so the gradient is taken where the parameters are.

    Parameters
    ----------
    lr, weight_decay, lazy
        As for `SGD`.
    momentum : float or schedule
        γ, in [0, 1].
    lr_in_velocity : bool
        The textbook form, ``v = γₜ v + η g; θ -= η g + γₜ₊₁ v``. `Optimizer.iterate` then gives
        the textbook's iterate, ``θ + γₜ₊₁ v``.

    Examples
    --------
    >>> x = np.zeros(1)
    >>> gd.Optimizer(x, gd.Nesterov(1.0, momentum=0.5)).step([1.0])
    >>> x
    array([-1.5])
    """

    _kernel = "nesterov"

    @property
    def _looks_ahead(self) -> bool:
        return self.lr_in_velocity


@dataclass(frozen=True, kw_only=True)
class _ScaledRule(FirstOrderRule):
    eps: float = 1e-8
    eps_in_sqrt: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        _checks.settle(
            self,
            eps=_checks.number("eps", self.eps),
            eps_in_sqrt=_checks.flag("eps_in_sqrt", self.eps_in_sqrt),
        )


@storable("rmsprop")
@dataclass(frozen=True)
class RMSprop(_ScaledRule):
    """Tieleman and Hinton's rule: ``s = β s + (1 - β) g²; θ -= η g / (√s + ε)``.

    Parameters
    ----------
    lr, weight_decay, lazy
        As for `SGD`.
    beta : float
        β, in [0, 1). torch.optim calls it ``alpha``.
    eps : float
        ε.
    eps_in_sqrt : bool
        The textbook denominator ``√(s + ε)``, which is also optax's.

    Examples
    --------
    >>> x = np.zeros(1)
    >>> gd.Optimizer(x, gd.RMSprop(1.0, beta=0.75, eps=0)).step([3.0])
    >>> x
    array([-2.])
    """

    _kernel = "rmsprop"
    _slots = ("square",)

    lr: Rate | Literal["auto"] = 1e-2
    _: KW_ONLY
    beta: float = 0.99

    def __post_init__(self) -> None:
        super().__post_init__()
        _checks.settle(self, beta=_checks.number("beta", self.beta, 0, 1))


@storable("adam")
@dataclass(frozen=True, kw_only=True)
class Adam(_ScaledRule):
    """Kingma and Ba's rule: ``θ -= η m̂ / (√ŝ + ε)``.

    m̂ and ŝ are running means of g and g², corrected for their start at zero.

    Parameters
    ----------
    lr, weight_decay, lazy
        As for `SGD`.
    betas : pair of float
        The memories β₁ and β₂ of the two means, each in [0, 1).
    eps : float
        ε.
    eps_in_sqrt : bool
        The denominator ``√(ŝ + ε)``, which in optax is ``eps=0, eps_root=ε``.

    Examples
    --------
    >>> x = np.zeros(2)
    >>> gd.Optimizer(x, gd.Adam(0.1)).step([1000.0, -0.1])
    >>> x.round(6)
    array([-0.1,  0.1])
    """

    _kernel = "adam"
    _slots = ("mean", "square")

    betas: tuple[float, float] = (0.9, 0.999)

    def __post_init__(self) -> None:
        super().__post_init__()
        betas = _checks.pair("betas", self.betas, "of numbers")
        _checks.settle(self, betas=tuple(_checks.number("betas", beta, 0, 1) for beta in betas))


@storable("adamw")
@dataclass(frozen=True, kw_only=True)
class AdamW(Adam):
    """Loshchilov and Hutter's decoupled decay: ``θ *= 1 - η weight_decay``, then `Adam`.

    Examples
    --------
    >>> x = np.ones(1)
    >>> gd.Optimizer(x, gd.AdamW(0.5, weight_decay=0.5)).step([0.0])
    >>> x
    array([0.75])
    """

    _kernel = "adamw"

    weight_decay: float = 1e-2


@storable("adagrad")
@dataclass(frozen=True)
class Adagrad(FirstOrderRule):
    """Duchi, Hazan and Singer's rule: ``s += g²; θ -= η g / (√s + ε)``.

    Parameters
    ----------
    lr, weight_decay, lazy
        As for `SGD`.
    eps : float
        ε.

    Examples
    --------
    >>> x = np.zeros(1)
    >>> opt = gd.Optimizer(x, gd.Adagrad(1.0))
    >>> opt.step([3.0]); opt.step([4.0])
    >>> x.round(6)
    array([-1.8])
    """

    _kernel = "adagrad"
    _slots = ("square",)

    lr: Rate | Literal["auto"] = 1e-2
    _: KW_ONLY
    eps: float = 1e-10

    def __post_init__(self) -> None:
        super().__post_init__()
        _checks.settle(self, eps=_checks.number("eps", self.eps))


@storable("newton")
@dataclass(frozen=True)
class Newton:
    """Newton's method, for `minimize` only: ``θ -= η (H + δI)⁻¹ g``.

    Parameters
    ----------
    lr : float or schedule
        η, the first length that the line search tries.
    damping : float or "auto"
        δ. "auto" adapts it, and scales it to each parameter's curvature.
    line_search : bool
        Shorten a step until it lowers the loss. Without it, and with a number for `damping`,
        the step is exactly the formula.

    Examples
    --------
    >>> gd.Newton(damping=0, line_search=False)
    Newton(lr=1.0, damping=0.0, line_search=False)
    """

    _kind = "newton"

    lr: Rate = 1.0
    _: KW_ONLY
    damping: float | Literal["auto"] = "auto"
    line_search: bool = True

    def __post_init__(self) -> None:
        automatic = isinstance(self.damping, str) and self.damping == "auto"
        _checks.settle(
            self,
            lr=_rate("lr", self.lr),
            damping=self.damping if automatic else _checks.number("damping", self.damping),
            line_search=_checks.flag("line_search", self.line_search),
        )
