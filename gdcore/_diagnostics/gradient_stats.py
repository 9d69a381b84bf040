"""`gradient_stats`: how much the rows disagree about the gradient."""

import math
from dataclasses import dataclass
from typing import overload

import numpy as np

from gdcore._data.arrays import as_array
from gdcore._diagnostics.arguments import evaluate_at
from gdcore._types import Array, Data


@dataclass(frozen=True, eq=False)
class GradientStats:
    """The spread of the rows' gradients hᵢ at one point.

    Attributes
    ----------
    gradient : array like x
        ∇F, the whole objective's.
    variance : float
        σ², the mean of ``‖hᵢ - mean h‖²``.
    n_samples : int
    """

    gradient: Array
    variance: float
    n_samples: int

    @property
    def noise_scale(self) -> float:
        """σ² / ‖∇F‖²: about the batch size at which a gradient is as much signal as noise."""
        signal = float(np.square(self.gradient, dtype=np.float64).sum())
        return self.variance / signal if signal else math.inf if self.variance else 0.0

    @overload
    def batch_variance(self, batch_size: int) -> float: ...
    @overload
    def batch_variance(self, batch_size: Array | list[int]) -> Array: ...
    def batch_variance(self, batch_size: int | Array | list[int]) -> float | Array:
        """The mean of ``‖batch's gradient - ∇F‖²``, for one or several batch sizes B.

        It is ``σ² / B * (n - B) / (n - 1)``, as rows are drawn without replacement.
        """
        sizes, rows = as_array("batch_size", batch_size), self.n_samples
        if sizes.dtype.kind not in "iu":
            raise TypeError(f"batch_size must be an integer or several, not {batch_size!r}")
        if np.any((sizes < 1) | (sizes > rows)):
            raise ValueError(f"batch_size must lie in 1 to {rows}, not {batch_size!r}")
        variance = self.variance / sizes * ((rows - sizes.astype(float)) / max(rows - 1, 1))
        return variance if sizes.ndim else float(variance)


def gradient_stats(objective: object, x: Data, *, threads: int | None = None) -> GradientStats:
    """Measure the noise that minibatches would add to the gradient at x.

    A `Linear` or a `Network` takes three compiled passes over its rows. Any other objective is
    evaluated once on each row. Neither stores the rows' gradients.

    Parameters
    ----------
    objective : Linear, Network, Nonlinear, or Objective with n_samples
    x : array
    threads : int, optional

    Returns
    -------
    GradientStats
        With ``variance``, ``batch_variance(B)``, ``noise_scale`` and ``gradient``.

    Examples
    --------
    >>> problem = gd.Linear(np.ones((4, 1)), [-1, -2, -3, -4], intercept=False)
    >>> stats = gd.gradient_stats(problem, [0.0])  # the rows' gradients are 1, 2, 3 and 4
    >>> stats.variance, stats.noise_scale, stats.batch_variance(4)
    (1.25, 0.2, 0.0)
    """
    if (rows := getattr(objective, "n_samples", None)) is None:
        raise ValueError("gradient_stats needs an objective over rows: give Objective n_samples=")
    problem, point = evaluate_at(objective, x, threads)
    variance = problem._gradient_variance(point.x)
    gradient = problem._shaped(point.gradient.astype(problem._dtype))
    return GradientStats(gradient, variance, rows)
