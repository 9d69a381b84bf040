"""Gradient descent, plain and with momentum."""

from gdcore._rules.base import PRESET, FirstOrderRule
from gdcore._types import Rate


class SGD(FirstOrderRule, kernel="sgd"):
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


class Momentum(FirstOrderRule, kernel="momentum"):
    """Polyak's heavy ball: ``v = γ v + g; θ -= η v``, as in torch.optim.

    Parameters
    ----------
    lr, weight_decay, lazy
        As for `SGD`.
    momentum : float or schedule
        γ, in [0, 1].
    lr_in_velocity : bool
        The textbook form, ``v = γ v + η g; θ -= v``. The two differ only when η changes.
    dampening : float
        From the second step on, g enters v times ``1 - dampening``, unless γ is 0.

    Examples
    --------
    >>> x = np.zeros(1)
    >>> opt = gd.Optimizer(x, gd.Momentum(1.0, momentum=0.5))
    >>> opt.step([1.0]); opt.step([1.0])
    >>> x
    array([-2.5])
    """

    momentum: Rate = PRESET
    lr_in_velocity: bool = PRESET
    dampening: float = PRESET


class Nesterov(FirstOrderRule, kernel="nesterov"):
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

    momentum: Rate = PRESET
    lr_in_velocity: bool = PRESET
