"""Rules that find the length of their own steps."""

from gdcore._rules.base import PRESET, FirstOrderRule


class Adadelta(FirstOrderRule, kernel="adadelta"):
    """Zeiler's rule: ``Δ = g √(u + ε) / √(s + ε); θ -= η Δ``, as in torch.optim.

    s is a running mean of g², and u one of the earlier Δ².

    Parameters
    ----------
    lr, weight_decay, lazy
        As for `SGD`.
    rho : float
        The memory of both means, in [0, 1].
    eps : float
        ε, whose root sets the length of the first steps.

    Examples
    --------
    >>> x = np.zeros(1)
    >>> gd.Optimizer(x, gd.Adadelta(rho=0)).step([5.0])
    >>> x.round(6)
    array([-0.001])
    """

    rho: float = PRESET
    eps: float = PRESET


class Rprop(FirstOrderRule, kernel="rprop"):
    """Riedmiller and Braun's rule for full batches, as in torch.optim: ``θ -= Δ sign(g)``.

    A parameter's Δ grows while its gradient keeps its sign. When the sign changes, Δ shrinks, and
    the parameter rests for that step.

    Parameters
    ----------
    lr : float
        The first Δ. Later values, as of a schedule, have no effect.
    weight_decay, lazy
        As for `SGD`.
    etas : pair of float
        The factors by which Δ shrinks and grows: below 1, and above.
    step_sizes : pair of float
        The least and the greatest Δ.

    Examples
    --------
    >>> x = np.zeros(1)
    >>> opt = gd.Optimizer(x, gd.Rprop(1.0))
    >>> opt.step([5.0]); opt.step([0.1])
    >>> x
    array([-2.2])
    """

    etas: tuple[float, float] = PRESET
    step_sizes: tuple[float, float] = PRESET


class Prodigy(FirstOrderRule, kernel="prodigy"):
    """Mishchenko and Defazio's Adam with no rate to tune, as in the package prodigyopt.

    Its rate is ``lr * d``, where d is a growing estimate of the distance from the start to the
    solution. All the arrays of an `Optimizer` that use it share one d.

    Parameters
    ----------
    lr : float or schedule
        Leave it at 1, or let a schedule fall from 1.
    betas, eps
        As for `Adam`.
    weight_decay : float
        As in `AdamW`, or as in `Adam` if `decouple` is False.
    d0 : float
        The first d, which must be too small rather than too large.
    d_coef : float
        Multiplies the estimate.
    use_bias_correction : bool
        Correct the moments for their start at zero, which acts as a warm-up.
    safeguard_warmup : bool
        Keep a rising `lr` from inflating the estimate.

    Examples
    --------
    >>> x = np.zeros(1)
    >>> opt = gd.Optimizer(x, gd.Prodigy())
    >>> for _ in range(300):
    ...     opt.step(x - 1000)
    >>> x.round()
    array([1000.])
    """

    betas: tuple[float, float] = PRESET
    eps: float = PRESET
    d0: float = PRESET
    d_coef: float = PRESET
    decouple: bool = PRESET
    use_bias_correction: bool = PRESET
    safeguard_warmup: bool = PRESET
