"""Rules that give each parameter a rate of its own."""

import numpy as np

from gdcore._rules.base import PRESET, Constants, FirstOrderRule
from gdcore._types import Array, Rate


class Adagrad(FirstOrderRule, kernel="adagrad"):
    """Duchi, Hazan and Singer's rule: ``s += g²; θ -= η g / (√s + ε)``.

    Parameters
    ----------
    lr, weight_decay, lazy
        As for `SGD`.
    eps : float
        ε.
    initial_accumulator_value : float
        The first s.
    lr_decay : float
        Step k, counted from 0, has the rate ``lr / (1 + k lr_decay)``.

    Examples
    --------
    >>> x = np.zeros(1)
    >>> opt = gd.Optimizer(x, gd.Adagrad(1.0))
    >>> opt.step([3.0]); opt.step([4.0])
    >>> x.round(6)
    array([-1.8])
    """

    eps: float = PRESET
    initial_accumulator_value: float = PRESET
    lr_decay: float = PRESET


class RMSprop(FirstOrderRule, kernel="rmsprop"):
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
    momentum : float or schedule
        γ, in [0, 1]. Unless it is 0, ``v = γ v + g / (√s + ε); θ -= η v``.
    centered : bool
        Use the variance ``s - m²`` in place of s, where m is the like mean of g.

    Examples
    --------
    >>> x = np.zeros(1)
    >>> gd.Optimizer(x, gd.RMSprop(1.0, beta=0.75, eps=0)).step([3.0])
    >>> x
    array([-2.])
    """

    eps: float = PRESET
    eps_in_sqrt: bool = PRESET
    beta: float = PRESET
    momentum: Rate = PRESET
    centered: bool = PRESET

    def _constants(self) -> Constants:
        # A schedule needs the velocity, which the table adds for any momentum but 0.
        return super()._constants() | ({"momentum": 1.0} if callable(self.momentum) else {})


class Adam(FirstOrderRule, kernel="adam"):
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
    amsgrad : bool
        Reddi, Kale and Kumar's variant, which divides by the largest s so far.

    Examples
    --------
    >>> x = np.zeros(2)
    >>> gd.Optimizer(x, gd.Adam(0.1)).step([1000.0, -0.1])
    >>> x.round(6)
    array([-0.1,  0.1])
    """

    eps: float = PRESET
    eps_in_sqrt: bool = PRESET
    betas: tuple[float, float] = PRESET
    amsgrad: bool = PRESET

    def _signal_to_noise(self, slots: dict[str, Array], steps: int) -> Array:
        mean = slots["mean"] / (1 - self.betas[0] ** max(steps, 1))
        square = slots["square"] / (1 - self.betas[1] ** max(steps, 1))
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = np.abs(mean) / np.sqrt(np.maximum(square - mean**2, 0))
        return np.where(mean == 0, mean, ratio)


class AdamW(Adam, kernel="adamw"):
    """Loshchilov and Hutter's decoupled decay: ``θ *= 1 - η weight_decay``, then `Adam`.

    Examples
    --------
    >>> x = np.ones(1)
    >>> gd.Optimizer(x, gd.AdamW(0.5, weight_decay=0.5)).step([0.0])
    >>> x
    array([0.75])
    """
