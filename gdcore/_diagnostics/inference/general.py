"""The covariance for any objective, from its Hessian and one evaluation of each row."""

import numpy as np

from gdcore import _limits
from gdcore._diagnostics.inference.inverse import inverse
from gdcore._diagnostics.inference.options import Options, cluster_correction
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.differences import Point
from gdcore._objectives.second_order import hessian_at, hessian_precision
from gdcore._types import Array


def general_covariance(objective: BaseObjective, point: Point, options: Options) -> Array:
    loss = objective._loss
    if options.robust and loss is not None:
        raise ValueError(f"robust errors are for a Linear or a function, not {objective!r}")
    dispersion = options.dispersion or (1.0 if loss is None else loss._dispersion)
    if dispersion is None:
        raise ValueError(
            f"the dispersion cannot be estimated for {objective!r}; pass it as dispersion="
        )
    names = [f"parameter {j}" for j in range(point.x.size)]
    matrix = inverse(hessian_at(objective, point), hessian_precision(objective), names)
    rows = objective.n_samples or 1
    if not options.robust:
        return matrix * (dispersion / (rows * objective._mean_weight))
    groups = np.arange(rows) if options.clusters is None else options.clusters
    count = int(groups.max()) + 1
    correction = 1.0 if options.clusters is None else cluster_correction(count, rows, len(matrix))
    _limits.require_memory(16 * count * len(matrix), "a gradient for each row or cluster")
    gradients = np.zeros((count, len(matrix)))
    for row, group in enumerate(groups):
        gradients[group] += objective._evaluate(point.x, np.array([row], np.int64))[1]
    influence = gradients @ matrix / rows
    return np.asarray(correction * influence.T @ influence)
