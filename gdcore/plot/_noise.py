"""The noise of a batch's gradient."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes

from gdcore import _checks
from gdcore._diagnostics.gradient_stats import gradient_stats
from gdcore._objectives.base import BaseObjective
from gdcore._types import Data
from gdcore.plot._axes import axes_for, show_legend


def batch_variance(
    objective: BaseObjective,
    x: Data,
    batch_sizes: Iterable[int] | None = None,
    *,
    draws: int = 100,
    seed: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """The variance of a batch's gradient at x against its size: measured, and by the formula.

    A level line marks ‖∇F‖². Batches to the left of where it crosses are mostly noise.

    Parameters
    ----------
    objective : Linear, Network, Nonlinear, or Objective with n_samples
    x : array
    batch_sizes : iterable of int, optional
        By default the powers of 2 below the number of rows.
    draws : int
        The random batches that are measured at each size.
    seed : int
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> problem = gd.Linear(np.arange(20.0)[:, None], np.ones(20))
    >>> ax = gd.plot.batch_variance(problem, [0.0, 0.0])
    >>> ax.lines[1].get_xdata()
    array([ 1,  2,  4,  8, 16])
    """
    stats = gradient_stats(objective, x)
    rows, draws = stats.n_samples, _checks.integer("draws", draws, 1)
    if not stats.variance:
        raise ValueError("every row has the same gradient at x, so there is no variance to plot")
    if batch_sizes is None:
        batch_sizes = 2 ** np.arange((rows - 1).bit_length())
    sizes = np.array([_checks.integer("a batch size", size, 1, rows) for size in batch_sizes])
    if not sizes.size:
        raise ValueError("batch_sizes is empty")
    rng = np.random.default_rng(_checks.integer("seed", seed))

    def squared_error(size: int) -> float:
        gradient = objective.value_and_grad(x, rng.choice(rows, size, replace=False))[1]
        return float(np.square(gradient - stats.gradient, dtype=np.float64).sum())

    # A batch of all the rows has no variance, and so no place on these axes.
    measured = [np.mean([squared_error(b) for _ in range(draws)]) if b < rows else 0 for b in sizes]
    curve = np.unique(np.geomspace(sizes.min(), sizes.max(), 200).round().astype(int))
    ax = axes_for(ax)
    ax.plot(curve, stats.batch_variance(curve), label="σ²/B · (n − B)/(n − 1)")
    ax.plot(sizes, np.array(measured), "o", label="measured")
    ax.set_xscale("log")
    ax.set_yscale("log", nonpositive="mask")
    # At a minimum the line would lie far below, and flatten all else.
    if stats.noise_scale < 100 * rows:
        ax.axhline(stats.variance / stats.noise_scale, color="0.5", linestyle=":", label="‖∇F‖²")
    ax.set(xlabel="batch size B", ylabel="variance of the gradient")
    show_legend(ax)
    return ax
