"""Rules that find the length of their own steps."""

from dataclasses import KW_ONLY, dataclass

from gdcore._rules.base import FirstOrderRule, LearningRate, defaults
from gdcore._storage import storable


@storable("adadelta")
@dataclass(frozen=True)
class Adadelta(FirstOrderRule):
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

    _kernel = "adadelta"
    _defaults = defaults(_kernel)

    lr: LearningRate = _defaults["lr"]
    _: KW_ONLY
    weight_decay: float = _defaults["weight_decay"]
    rho: float = _defaults["rho"]
    eps: float = _defaults["eps"]


@storable("rprop")
@dataclass(frozen=True)
class Rprop(FirstOrderRule):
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

    _kernel = "rprop"
    _defaults = defaults(_kernel)

    lr: LearningRate = _defaults["lr"]
    _: KW_ONLY
    weight_decay: float = _defaults["weight_decay"]
    etas: tuple[float, float] = _defaults["etas"]
    step_sizes: tuple[float, float] = _defaults["step_sizes"]


@storable("prodigy")
@dataclass(frozen=True)
class Prodigy(FirstOrderRule):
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

    _kernel = "prodigy"
    _defaults = defaults(_kernel)

    lr: LearningRate = _defaults["lr"]
    _: KW_ONLY
    weight_decay: float = _defaults["weight_decay"]
    betas: tuple[float, float] = _defaults["betas"]
    eps: float = _defaults["eps"]
    d0: float = _defaults["d0"]
    d_coef: float = _defaults["d_coef"]
    decouple: bool = _defaults["decouple"]
    use_bias_correction: bool = _defaults["use_bias_correction"]
    safeguard_warmup: bool = _defaults["safeguard_warmup"]
