"""`covariance`: the uncertainty of fitted parameters."""

import numpy as np

from gdcore._diagnostics.arguments import evaluate_at
from gdcore._diagnostics.inference.general import general_covariance
from gdcore._diagnostics.inference.linear import LinearEstimates
from gdcore._diagnostics.inference.nonlinear import CurveEstimates
from gdcore._diagnostics.inference.options import RESAMPLE, Errors, Options, Weights
from gdcore._errors import ConvergenceWarning, warn
from gdcore._objectives.linear import Linear
from gdcore._objectives.nonlinear import Nonlinear
from gdcore._objectives.second_order import require_room_for_hessian, require_smooth
from gdcore._threads import one_blas_thread
from gdcore._types import Array, Data

_NOT_AT_MINIMUM = (
    "x is not at the objective's minimum, so its residuals give the wrong covariance; "
    "fit to convergence first"
)


def covariance(
    objective: object,
    x: Data,
    *,
    errors: Errors = "model",
    weights: Weights = "frequency",
    clusters: Data = None,
    dispersion: float | None = None,
    threads: int | None = None,
) -> Array:
    """The covariance of the estimates x, a minimum of the objective: ``dispersion * H⁻¹ / Σw``.

    The standard errors are the square roots of its diagonal. H includes L2, which makes this the
    Laplace approximation to a posterior. The rows determine only differences between softmax's
    classes, and between a category's levels. Unless L2 settles the rest, the result is for
    parameters that sum to zero over the classes, with each category's first level held fixed.

    Parameters
    ----------
    objective : Linear, Nonlinear, Objective or callable
        For a `Nonlinear` with a y, H is the Gauss-Newton matrix, as in SciPy's ``curve_fit``.
        A function is taken as a negative log-likelihood: the mean over its `n_samples` rows, or
        without those the total.
    x : array
    errors, weights, clusters
        As for `summary`. Robust and clustered errors need a `Linear`, a `Nonlinear`, or a function
        with `n_samples`.
    dispersion : float, optional
        By default Pearson's estimate for "squared" and `Tweedie`, and 1 for functions and for
        the other likelihoods. A loss that is no likelihood needs one, or robust errors.
    threads : int, optional

    Returns
    -------
    array of shape (x.size, x.size)
        For K fits of d parameters it is (K, d, d), with NaN for what a fit does not determine.

    Examples
    --------
    >>> problem = gd.Linear([[0.0], [1.0], [2.0], [3.0]], [1.0, 3.0, 4.0, 8.0])
    >>> fit = gd.minimize(problem, optimizer=gd.Newton())
    >>> np.sqrt(np.diag(gd.covariance(problem, fit.x))).round(3)  # of the slope and the intercept
    array([0.424, 0.794])
    """
    problem, point = evaluate_at(objective, x, threads)
    options = Options.read(errors, weights, clusters, dispersion, problem.n_samples)
    require_smooth(problem, "covariance", RESAMPLE)
    if not isinstance(problem, Nonlinear):
        require_room_for_hessian(problem, RESAMPLE)
    with one_blas_thread:
        if isinstance(problem, Linear):
            matrix = _at_minimum(problem, point.x, options).covariance_of_x()
        elif isinstance(problem, Nonlinear):
            matrix = _of_curves(problem, point.x, options)
        else:
            matrix = general_covariance(problem, point, options)
    return np.asarray((matrix + matrix.swapaxes(-1, -2)) / 2)


def _of_curves(problem: Nonlinear, x: Array, options: Options) -> Array:
    estimates = CurveEstimates(problem, x, options)
    if len(estimates.covariance) > 1:
        return estimates.covariance
    if unknown := np.array(problem._names())[estimates.is_undetermined[0]].tolist():
        raise ValueError(
            f"the data do not determine {', '.join(unknown):.200} at x: a parameter is unused, or "
            "only their combination counts, or x is no minimum. Drop one, or add l2; summary gives "
            "the others' errors"
        )
    if estimates.is_far[0]:
        warn(_NOT_AT_MINIMUM, ConvergenceWarning)
    return np.asarray(estimates.covariance[0])


def _at_minimum(linear: Linear, x: Array, options: Options) -> LinearEstimates:
    """An estimated dispersion and a sandwich rest on the residuals, which must be the minimum's."""
    estimates, loss = LinearEstimates(linear, x, options), linear._targets.loss
    if estimates.is_far and (options.robust or not (options.dispersion or loss._dispersion)):
        if loss._constant_curvature:  # so one step is exact, and leaves the Hessian as it was
            step = estimates.step[estimates.contrasts.places.argsort(axis=None)]
            return LinearEstimates(linear, x + step, options)
        warn(_NOT_AT_MINIMUM, ConvergenceWarning)
    return estimates
