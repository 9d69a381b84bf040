"""`covariance`: the uncertainty of fitted parameters."""

import operator
from functools import partial

import numpy as np

from gdcore import _checks
from gdcore._diagnostics.arguments import evaluate_at
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.linear.objective import Block
from gdcore._objectives.protocols import BlockwiseLinear
from gdcore._objectives.second_order import (
    conditioned_hessian_at,
    equilibrate,
    require_room_for_hessian,
    require_smooth,
)
from gdcore._threads import one_blas_thread
from gdcore._types import Array, Data

_RESAMPLE = "refit on resampled rows instead"


def covariance(
    objective: object, x: Data, *, dispersion: float | None = None, threads: int | None = None
) -> Array:
    """The covariance of the estimates x, a minimum of the objective: ``dispersion * H⁻¹ / Σw``.

    The standard errors are the square roots of its diagonal. Weights count as repeated rows. H
    includes L2, which makes this the Laplace approximation to a posterior. Softmax determines
    only differences between classes, so its result is for parameters that sum to zero over them.

    Parameters
    ----------
    objective : Linear, Objective or callable
        A function is taken as a negative log-likelihood: the mean over its `n_samples` rows, or
        without those the total.
    x : array
    dispersion : float, optional
        By default Pearson's estimate for "squared" and `Tweedie`, and 1 for functions and for
        the other likelihoods. A loss that is no likelihood needs one.
    threads : int, optional

    Returns
    -------
    array of shape (x.size, x.size)

    Examples
    --------
    >>> problem = gd.Linear([[0.0], [1.0], [2.0], [3.0]], [1.0, 3.0, 4.0, 8.0])
    >>> fit = gd.minimize(problem, optimizer=gd.Newton())
    >>> np.sqrt(np.diag(gd.covariance(problem, fit.x))).round(3)  # of the slope and the intercept
    array([0.424, 0.794])
    """
    problem, point = evaluate_at(objective, x, threads)
    require_smooth(problem, "covariance", _RESAMPLE)
    require_room_for_hessian(problem, _RESAMPLE)
    total_weight = (problem.n_samples or 1) * problem._mean_weight
    if dispersion is not None:
        dispersion = _checks.positive("dispersion", dispersion)
    else:
        dispersion = _dispersion(problem, point.x, total_weight)
    hessian, variables = conditioned_hessian_at(problem, point)
    if not np.isfinite(hessian).all():
        raise ValueError("the Hessian is not finite at x")
    with one_blas_thread:
        matrix = _inverse(hessian)
    for view in (matrix, matrix.T):
        variables.restore(view)
    matrix *= dispersion / total_weight / 2
    return np.add(matrix, matrix.T)


def _inverse(hessian: Array) -> Array:
    from scipy.linalg import cho_solve
    from scipy.linalg.lapack import dpotrf

    scale = equilibrate(hessian)
    factor, failed = dpotrf(hessian, lower=True)
    # A pivot is the share of a parameter's curvature that those before it leave unexplained.
    weak = np.diagonal(factor) ** 2 < 64 * len(hessian) * np.finfo(float).eps
    if failed or weak.any():
        first = failed - 1 if failed else weak.argmax()
        raise ValueError(
            f"the Hessian is not positive definite, from parameter {first} on: "
            "x is not a minimum, or the parameters are not all determined, as when a column is a "
            "combination of others; drop such a column, or add l2"
        )
    inverse: Array = cho_solve((factor, True), np.diag(1 / scale), overwrite_b=True)
    inverse /= scale[:, None]
    return inverse


def _dispersion(objective: BaseObjective, x: Array, total_weight: float) -> float:
    loss = objective._loss
    if loss is None:
        return 1.0
    if loss._dispersion is not None:
        return loss._dispersion
    if not isinstance(objective, BlockwiseLinear) or not loss._is_likelihood:
        raise ValueError(
            f"the dispersion cannot be estimated for {objective!r}; pass it as dispersion="
        )
    if total_weight <= x.size:
        raise ValueError(
            f"estimating the dispersion needs more rows, or total weight, than the {x.size} "
            f"parameters, but there is {total_weight:g}; pass dispersion="
        )
    pearson = objective._reduce_blocks(partial(_pearson, x), operator.add, 1)
    return float(pearson * total_weight / (total_weight - x.size))


def _pearson(x: Array, block: Block) -> float:
    """The block's share of the mean squared Pearson residual."""
    linear, targets = block.linear, block.linear._targets.astype(np.float64)
    scores = linear._model(x)._scores(linear._X).reshape(-1).astype(np.float64)
    scores += 0 if targets.offset is None else targets.offset
    weights = np.ones(len(scores)) if targets.weights is None else targets.weights
    scores, y, weights = (column[weights > 0] for column in (scores, targets.y, weights))
    mean = targets.loss._predict(scores)
    return block.share * float(
        np.average((y - mean) ** 2 / targets.loss._variance(mean), weights=weights)
    )
