"""Adam's relatives, with the recurrences of torch.optim."""

from gdcore._rules.base import PRESET, FirstOrderRule


class Adamax(FirstOrderRule, kernel="adamax"):
    """Kingma and Ba's rule with a fading maximum: ``u = max(β₂ u, |g| + ε); θ -= η m̂ / u``.

    Parameters
    ----------
    lr, weight_decay, lazy, betas, eps
        As for `Adam`.

    Examples
    --------
    >>> x = np.zeros(2)
    >>> gd.Optimizer(x, gd.Adamax(0.1)).step([1000.0, -0.1])
    >>> x.round(6)
    array([-0.1,  0.1])
    """

    betas: tuple[float, float] = PRESET
    eps: float = PRESET


class NAdam(FirstOrderRule, kernel="nadam"):
    """Dozat's Adam with Nesterov's look-ahead, whose momentum warms up.

    With ``μₜ = β₁ (1 - 0.96^(t ψ) / 2)`` and their running product Πₜ, Adam's m̂ becomes
    ``μₜ₊₁ m / (1 - Πₜ₊₁) + (1 - μₜ) g / (1 - Πₜ)``.

    Parameters
    ----------
    lr, weight_decay, lazy, betas, eps
        As for `Adam`.
    momentum_decay : float
        ψ.
    decoupled_weight_decay : bool
        Decay as `AdamW` does.

    Examples
    --------
    >>> x = np.zeros(1)
    >>> gd.Optimizer(x, gd.NAdam(1.0)).step([3.0])
    >>> x.round(3)
    array([-1.056])
    """

    betas: tuple[float, float] = PRESET
    eps: float = PRESET
    momentum_decay: float = PRESET
    decoupled_weight_decay: bool = PRESET


class RAdam(FirstOrderRule, kernel="radam"):
    """Liu et al.'s rectified Adam, which needs no warm-up.

    While the mean square rests on too few gradients, a step is ``θ -= η m̂``. After that it is
    Adam's, times a factor that rises to 1.

    Parameters
    ----------
    lr, weight_decay, lazy, betas, eps
        As for `Adam`, but ε is added to √s before its correction.
    decoupled_weight_decay : bool
        Decay as `AdamW` does.

    Examples
    --------
    >>> x = np.zeros(1)
    >>> gd.Optimizer(x, gd.RAdam(0.5)).step([3.0])
    >>> x.round(6)
    array([-1.5])
    """

    betas: tuple[float, float] = PRESET
    eps: float = PRESET
    decoupled_weight_decay: bool = PRESET
