"""How the rate moves within an epoch, and from one epoch to the next."""

import math

import numpy as np

from gdcore._types import Array

_FEWEST_TO_TAPER = 8  # batches
_NOISE_SHARE = 0.4  # the loss that noise may add, as a share of what is left to gain


def taper(steps: int) -> Array:
    """An epoch's rates, as shares of its peak. They fall, so that it ends with little noise."""
    if steps < _FEWEST_TO_TAPER:
        return np.ones(steps)
    return np.arange(steps, 0, -1) / steps


def full_batch_factor(fell: bool, oscillates: bool, has_momentum: bool) -> float:
    """Grows the rate until the loss rises.

    Momentum can raise the loss by overshooting at any rate, so there the rate is lowered only if
    the run `oscillates`: its step points against the one before.
    """
    if fell:
        return 1.02 if has_momentum else 1.2
    return 0.7 if oscillates or not has_momentum else 1.0


def minibatch_factor(epochs: int, gain: float, mean_excess: float) -> float:
    """Keeps the loss that noise adds in proportion to what is left to gain.

    `gain` is the last epoch's, and `epochs` times it stands for what is left. `mean_excess` is how
    far the epoch's running loss lay above its last; a third of the gain is that of a noiseless
    descent under `taper`, and the rest is noise. The factor tends to 1, so the rate settles.
    """
    limit = (1 + 1 / epochs) ** 2
    noise = mean_excess - gain / 3
    if gain <= 0:
        wanted = 0.0
    else:
        wanted = math.sqrt(_NOISE_SHARE * epochs * gain / noise) if noise > 0 else math.inf
    return min(max(wanted, 1 / limit, 1 / 3), limit, 2.0)
