"""Lion: momentum that keeps only the sign."""

from gdcore._rules.base import PRESET, FirstOrderRule


class Lion(FirstOrderRule, kernel="lion"):
    """Chen et al.'s rule: ``θ -= η sign(β₁ m + (1 - β₁) g); m = β₂ m + (1 - β₂) g``, as in optax.

    Parameters
    ----------
    lr, lazy
        As for `SGD`. Each parameter moves by η, whatever the size of its gradient.
    betas : pair of float
        β₁ and β₂, each in [0, 1).
    weight_decay : float
        Decoupled, as in `AdamW`. optax's default is 1e-3.

    Examples
    --------
    >>> x = np.zeros(3)
    >>> gd.Optimizer(x, gd.Lion(0.5)).step([1000.0, -0.1, 0.0])
    >>> x
    array([-0.5,  0.5,  0. ])
    """

    betas: tuple[float, float] = PRESET
