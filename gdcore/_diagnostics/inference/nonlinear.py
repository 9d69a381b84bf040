"""The covariance of a traced model's parameters, from its Jacobian. Each fit has its own."""

from typing import NamedTuple, cast

import numpy as np

from gdcore import _limits
from gdcore._binding.core import FAR
from gdcore._diagnostics.inference.options import Options, cluster_correction
from gdcore._diagnostics.inference.rows import least_loss
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.differences import probe
from gdcore._objectives.protocols import Traced
from gdcore._objectives.second_order import hessian_at, hessian_precision
from gdcore._types import Array


class _Sums(NamedTuple):
    """Over each fit's rows, whose weights have a mean of 1."""

    products: Array  # of the gradients of the rows or clusters, for the sandwich
    deviance: Array
    counted: Array  # the rows with weight


class CurveEstimates:
    """Its arrays have a first axis for the fits. A parameter that is not known has NaN errors."""

    def __init__(
        self, objective: BaseObjective, x: Array, options: Options, is_held: Array | None = None
    ) -> None:
        """The objective is `Traced`. `is_held` marks the parameters to take as fixed."""
        problem = cast(Traced, objective)
        self.coef = problem._by_fit(x).astype(np.float64)
        fits, size = self.coef.shape
        _limits.require_memory(48 * fits * size**2, "a covariance matrix for each fit")
        self.is_held: Array = np.zeros((fits, size), bool) if is_held is None else is_held
        self._weight = problem.n_samples * problem._data.mean_weights
        hessian, resolution = None, 0.0
        with np.errstate(all="ignore"):
            if problem._loss is None:  # a likelihood has no Gauss-Newton matrix
                hessian = hessian_at(objective, probe(objective, x))
                resolution = 10 * hessian_precision(objective) ** 0.5
            is_unknown, inverse, self._rank, step, pearson = problem._native(
                True, np.float64
            ).infer(self.coef, self.is_held, hessian, resolution, objective._threads)
            self.is_undetermined: Array = is_unknown & ~self.is_held
            sums = _sum_rows(problem, x, options)
            self.observations = self._weight if options.repeats else sums.counted
            self.degrees_of_freedom = self.observations - self._rank
            self.deviance = sums.deviance * problem._data.mean_weights
            self.dispersion: Array | None = None
            self.clusters = 0
            if options.robust:
                matrix = inverse @ self._middle(problem, sums, options) @ inverse
            else:
                self.dispersion = options.dispersion_of(
                    problem._loss, pearson * self._weight, self.observations, self._rank
                )
                matrix = inverse * (self.dispersion / self._weight)[:, None, None]
            self.matrix = np.where(is_unknown[:, None] | is_unknown[..., None], np.nan, matrix)
            self.errors = np.sqrt(np.diagonal(self.matrix, axis1=1, axis2=2))
            near = FAR[0] * self.errors + FAR[1] * np.abs(self.coef)
            self.is_far = (np.abs(step) > near).any(axis=1)

    def _middle(self, problem: Traced, sums: _Sums, options: Options) -> Array:
        """The covariance of the mean loss's gradient."""
        rows = problem.n_samples
        if options.clusters is None:
            divisor = rows * self._weight[:, None, None] if options.repeats else rows**2
            return np.asarray(sums.products / divisor)
        weights = problem._data.weights
        counts = slice(None) if weights is None else weights.reshape(rows, -1).any(axis=1)
        self.clusters = len(np.unique(options.clusters[counts]))
        correction = cluster_correction(self.clusters, self.observations.max(), self._rank.max())
        return sums.products * (correction / rows**2)


def _sum_rows(problem: Traced, x: Array, options: Options) -> _Sums:
    fits, size, loss = problem._fits, x.size // problem._fits, problem._loss
    products, (deviance, counted) = np.zeros((fits, size, size)), np.zeros((2, fits))
    groups = 0 if options.clusters is None else int(options.clusters.max()) + 1
    _limits.require_memory(8 * groups * x.size, "a gradient for each cluster")
    by_cluster = np.zeros((groups, fits, size))
    for piece in problem._pieces(x, differentiates=options.robust):
        own, weights, gradients = piece.fits, piece.weights, piece.gradients
        weighted = gradients * weights[:, None]
        counted[own] += np.count_nonzero(weights, axis=1)
        least = least_loss(loss, piece.y) if loss else 0
        deviance[own] += 2 * ((piece.values - least) * weights).sum(axis=1)
        if options.clusters is not None:
            np.add.at(by_cluster[:, own], options.clusters[piece.rows], np.moveaxis(weighted, 2, 0))
        elif options.robust:
            products[own] += weighted @ (gradients if options.repeats else weighted).swapaxes(1, 2)
    if groups:
        products = np.einsum("gfi,gfj->fij", by_cluster, by_cluster)
    return _Sums(products, deviance, counted)
