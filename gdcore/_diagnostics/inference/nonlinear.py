"""The covariance of a traced model's parameters, from its Jacobian. Each fit has its own."""

from collections.abc import Iterator

import numpy as np

from gdcore import _limits
from gdcore._binding.core import FAR
from gdcore._diagnostics.inference.options import Options, cluster_correction
from gdcore._diagnostics.inference.rows import least_loss
from gdcore._objectives.differences import probe
from gdcore._objectives.nonlinear import Nonlinear
from gdcore._objectives.second_order import hessian_at, hessian_precision
from gdcore._types import Array

_PIECE = 2**20  # targets that are copied at a time


class CurveEstimates:
    """Its arrays have a first axis for the fits. A parameter that is not known has NaN errors."""

    def __init__(
        self, problem: Nonlinear, x: Array, options: Options, is_held: Array | bool = False
    ) -> None:
        """`is_held` marks the parameters to take as fixed."""
        self.coef, data, rows = problem._by_fit(x).astype(float), problem._data, problem.n_samples
        _limits.require_memory(48 * x.size * self.coef.shape[1], "a covariance matrix for each fit")
        hessian, resolution = None, 0.0
        if problem._loss is None:  # a likelihood has no Gauss-Newton matrix
            with np.errstate(all="ignore"):
                hessian = hessian_at(problem, probe(problem, x))
            resolution = 10 * hessian_precision(problem) ** 0.5
        is_unknown, self._inverse, self.step, totals = problem._native(True, np.float64).infer(
            self.coef, is_held, hessian, resolution, problem._threads
        )
        rank, self._losses, pearson = totals.T
        self._problem, self._x, self._weight = problem, x, rows * data.mean_weights
        self._weights = np.ones((rows, 1)) if data.weights is None else data.weights
        self._weights = self._weights.reshape(rows, -1)
        self.is_undetermined: Array = is_unknown & np.logical_not(is_held)
        counted = np.count_nonzero(self._weights, axis=0) * data.is_live
        self.observations = self._weight if options.repeats else counted
        self.degrees_of_freedom = (self.observations - rank)[:, None]
        self.dispersion: Array | None = None
        self.clusters = 0
        with np.errstate(all="ignore"):
            matrix = self._covariance(options, rank.astype(int), pearson)
            self.covariance = np.where(is_unknown[:, None] | is_unknown[..., None], np.nan, matrix)
            self.errors = np.sqrt(np.diagonal(self.covariance, axis1=1, axis2=2))
        near = FAR[0] * self.errors + FAR[1] * np.abs(self.coef)
        self.is_far = (np.abs(self.step) > near).any(axis=1)

    def _covariance(self, options: Options, rank: Array, pearson: Array) -> Array:
        if options.clusters is not None:
            self.clusters = len(np.unique(options.clusters[self._weights.any(axis=1)]))
            correction = cluster_correction(self.clusters, self.observations.max(), rank.max())
            return correction * self._sandwich_of_clusters(options.clusters)
        if options.robust:
            return self._sandwich_of_rows(options.repeats)
        loss, weight = self._problem._loss, self._weight
        self.dispersion = options.dispersion_of(loss, pearson * weight, self.observations, rank)
        return np.asarray(self._inverse * (self.dispersion / weight)[:, None, None])

    @property
    def deviance(self) -> float:
        """Of all the fits that have one."""
        problem, weights, excess = self._problem, self._weights, self._losses.copy()
        y, length = problem._data.targets.y.reshape(len(weights), -1), _PIECE // len(excess) + 1
        for row in range(0, len(y) if problem._loss else 0, length):
            least = least_loss(problem._given_loss, y[row : row + length].astype(float))
            excess -= (least * weights[row : row + length]).sum(axis=0) / len(y)
        has_one = np.isfinite(excess) & problem._data.is_live
        return 2 * float(excess[has_one] @ self._weight[has_one])

    def _influences(self) -> Iterator[tuple[slice, slice, Array]]:
        """How far each row moves the estimates. Squaring the gradients first would lose digits."""
        for fits, rows, gradients in self._problem._row_gradients(self._x, dense=True):
            yield fits, rows, self._inverse[fits] @ gradients / len(self._weights)

    def _sandwich_of_rows(self, repeats: bool) -> Array:
        matrix = np.zeros_like(self._inverse)
        weights = np.broadcast_to(self._weights, (len(self._weights), len(matrix)))
        for fits, rows, influences in self._influences():
            if repeats:  # each of a row's copies then has its own share of the influence
                copies = weights[rows, fits] * self._problem._data.mean_weights[fits]
                influences /= np.sqrt(np.where(copies > 0, copies, 1)).T[:, None]
            matrix[fits] += influences @ influences.swapaxes(1, 2)
        return matrix

    def _sandwich_of_clusters(self, clusters: Array) -> Array:
        _limits.require_memory(8 * (clusters.max() + 1) * self._x.size, "a sum for each cluster")
        sums = np.zeros((clusters.max() + 1, *self.coef.shape))
        for fits, rows, influences in self._influences():
            np.add.at(sums[:, fits], clusters[rows], np.moveaxis(influences, 2, 0))
        return np.asarray(np.einsum("gfi,gfj->fij", sums, sums))
