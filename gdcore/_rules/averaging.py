"""Rules whose answer is an average of the points that they visit."""

from gdcore._rules.base import PRESET, FirstOrderRule


class ASGD(FirstOrderRule, kernel="asgd"):
    """Polyak and Juditsky's averaged SGD, as in torch.optim: ``θ -= ηₜ (g + λ θ)``.

    `Optimizer.iterate` and ``Result.x`` are the average of θ over the steps after `t0` + 1.

    Parameters
    ----------
    lr, weight_decay
        As for `SGD`. The step after step t has the rate ``lr / (1 + λ lr t) ** α``.
    lambd : float
        λ, which shrinks every parameter, intercepts too.
    alpha : float
        α.
    t0 : float
        The step after which the average begins. Until then it is θ.

    Examples
    --------
    >>> x = np.zeros(1)
    >>> opt = gd.Optimizer(x, gd.ASGD(1.0, lambd=0, t0=0))
    >>> for _ in range(4):
    ...     opt.step([1.0])
    >>> x, opt.iterate()
    (array([-4.]), array([-3.]))
    """

    lambd: float = PRESET
    alpha: float = PRESET
    t0: float = PRESET


class ScheduleFree(FirstOrderRule, kernel="schedulefree", stored_as="schedule_free"):
    """Defazio et al.'s schedule-free AdamW, which needs no decay of the rate.

    A point z takes the steps ``z -= η (g / (√ŝ + ε) + weight_decay θ)``, and the answer is a
    weighted average of the z's: `Optimizer.iterate` and ``Result.x`` give it. θ, where the
    gradient is taken, is ``β₁ average + (1 - β₁) z``.

    Parameters
    ----------
    lr, eps
        As for `Adam`. The best rate is often several times Adam's.
    weight_decay : float
        Decoupled, as in `AdamW`.
    betas : pair of float
        β₁, in (0, 1), and β₂, in [0, 1).
    warmup_steps : int
        The rate rises in a line over so many steps.
    r, weight_lr_power : float
        Step t has the weight ``t ** r`` times the highest rate so far to `weight_lr_power`.

    Examples
    --------
    >>> x = np.zeros(1)
    >>> opt = gd.Optimizer(x, gd.ScheduleFree(1.0, eps=0))
    >>> opt.step([3.0]); opt.step([3.0])
    >>> x.round(6), opt.iterate().round(6)
    (array([-1.55]), array([-1.5]))
    """

    betas: tuple[float, float] = PRESET
    eps: float = PRESET
    warmup_steps: float = PRESET
    r: float = PRESET
    weight_lr_power: float = PRESET
