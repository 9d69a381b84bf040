"""The covariance of a traced model's parameters, from its Jacobian. Each fit has its own."""

from typing import NamedTuple, cast

import numpy as np

from gdcore import _limits
from gdcore._diagnostics.inference.options import Options, cluster_correction
from gdcore._diagnostics.inference.rows import least_loss
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.differences import probe
from gdcore._objectives.nonlinear.jacobian import Piece
from gdcore._objectives.protocols import Traced
from gdcore._objectives.second_order import hessian_at, hessian_precision
from gdcore._types import Array
from gdcore.losses import _Loss

_SINGULAR = 1e-14  # an eigenvalue of the equilibrated matrix, for each parameter
_INVOLVED = 1e-6  # the share of a parameter that lies in the singular directions
_FAR = 0.1  # a step to the minimum, in standard errors
_DIGITS = 1e-6  # a step that changes a parameter by less is none


class _Sums(NamedTuple):
    """Over each fit's rows, whose weights have a mean of 1."""

    hessian: Array
    gradient: Array
    products: Array  # of the gradients of the rows or clusters, for the sandwich
    pearson: Array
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
        rows, l2, precision = problem.n_samples, problem._penalty.l2, _SINGULAR * size
        self._weight = rows * problem._data.mean_weights
        with np.errstate(all="ignore"):
            sums = _sum_rows(problem, x, options)
            hessian = sums.hessian / rows + l2 * np.eye(size)
            if problem._loss is None:  # a likelihood has no Gauss-Newton matrix
                hessian = hessian_at(objective, probe(objective, x))[None]
                precision = 100 * hessian_precision(objective)
            inverse = self._invert(hessian, precision)
            self.observations = self._weight if options.repeats else sums.counted
            self.degrees_of_freedom = self.observations - self._rank
            self.deviance = sums.deviance * problem._data.mean_weights
            self.dispersion: Array | None = None
            self.clusters = 0
            if options.robust:
                matrix = inverse @ self._middle(problem, sums, options) @ inverse
            else:
                self.dispersion = self._dispersion(problem, sums, options)
                matrix = inverse * (self.dispersion / self._weight)[:, None, None]
            is_known = ~(self.is_held | self.is_undetermined)
            self.matrix = np.where(is_known[:, None] & is_known[..., None], matrix, np.nan)
            self.errors = np.sqrt(np.diagonal(self.matrix, axis1=1, axis2=2))
            step = np.abs(inverse @ (sums.gradient / rows + l2 * self.coef)[..., None])[..., 0]
            self.is_far = (step > _FAR * self.errors + _DIGITS * np.abs(self.coef)).any(axis=1)

    def _invert(self, hessian: Array, precision: float) -> Array:
        """Within the directions that the data determine."""
        is_free = ~self.is_held & np.isfinite(hessian.sum(axis=(1, 2)))[:, None]
        hessian = np.where(is_free[:, None] & is_free[..., None], hessian, 0)
        scale = np.sqrt(np.abs(np.diagonal(hessian, axis1=1, axis2=2)))
        scale[scale == 0] = 1
        outer = scale[:, None] * scale[..., None]
        values, vectors = np.linalg.eigh(hessian / outer)
        is_strong = values > precision
        self._rank = is_strong.sum(axis=1)
        self.is_undetermined: Array = (vectors**2 * ~is_strong[:, None]).sum(axis=2) > _INVOLVED
        self.is_undetermined &= ~self.is_held
        scaled = vectors * np.where(is_strong, 1 / values, 0)[:, None]
        return np.asarray(scaled @ vectors.swapaxes(1, 2) / outer)

    def _dispersion(self, problem: Traced, sums: _Sums, options: Options) -> Array:
        loss = problem._loss
        if known := options.dispersion or (loss._dispersion if loss else 1.0):
            return np.full(len(self.coef), known)
        if not (loss and loss._is_likelihood):
            raise ValueError(
                f"the loss {loss!r} is no likelihood, so it has no model-based errors; "
                'use errors="robust", or give covariance a dispersion='
            )
        if self.degrees_of_freedom.max() <= 0:
            raise ValueError(
                "estimating the dispersion needs more rows, or total weight, than the "
                f"{self._rank.max()} parameters, but there is {self.observations.max():g}; "
                'if the weights do not count repeated rows, pass weights="variance"'
            )
        degrees = np.where(self.degrees_of_freedom > 0, self.degrees_of_freedom, np.nan)
        return np.asarray(sums.pearson * problem._data.mean_weights / degrees)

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
    hessian, products = np.zeros((2, fits, size, size))
    gradient, (pearson, deviance, counted) = np.zeros((fits, size)), np.zeros((3, fits))
    groups = 0 if options.clusters is None else int(options.clusters.max()) + 1
    _limits.require_memory(8 * groups * x.size, "a gradient for each cluster")
    by_cluster = np.zeros((groups, fits, size))
    for piece in problem._pieces(x):
        own, weights, gradients = piece.fits, piece.weights, piece.gradients
        weighted = gradients * weights[:, None]
        gradient[own] += weighted.sum(axis=2)
        counted[own] += np.count_nonzero(weights, axis=1)
        least = least_loss(loss, piece.y) if loss else 0
        deviance[own] += 2 * ((piece.values - least) * weights).sum(axis=1)
        if options.clusters is not None:
            np.add.at(by_cluster[:, own], options.clusters[piece.rows], np.moveaxis(weighted, 2, 0))
        elif options.robust:
            products[own] += weighted @ (gradients if options.repeats else weighted).swapaxes(1, 2)
        if loss:
            hessian[own] += _gauss_newton(piece, loss)
        if loss and loss._is_likelihood and loss._dispersion is None:
            mean = loss._predict(piece.scores[:, 0])
            pearson[own] += ((piece.y - mean) ** 2 / loss._variance(mean) * weights).sum(axis=1)
    if groups:
        products = np.einsum("gfi,gfj->fij", by_cluster, by_cluster)
    return _Sums(hessian, gradient, products, pearson, deviance, counted)


def _gauss_newton(piece: Piece, loss: _Loss) -> Array:
    jacobian, curvatures = piece.jacobian, piece.curvatures
    if loss._multiclass:  # its curvature is the covariance of the classes' derivatives
        curvatures = loss._probabilities(piece.scores[0].T).T[None]
        jacobian = jacobian - (curvatures[:, :, None] * jacobian).sum(axis=1, keepdims=True)
    weighted = jacobian * (curvatures * piece.weights[:, None])[:, :, None]
    return np.asarray((weighted @ jacobian.swapaxes(2, 3)).sum(axis=1))
