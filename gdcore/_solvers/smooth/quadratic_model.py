"""The local quadratic model that a Newton step minimizes."""

import numpy as np

from gdcore._objectives.differences import Point
from gdcore._objectives.linear.variables import Variables
from gdcore._objectives.second_order import equilibrate
from gdcore._types import Array

_EPS = float(np.finfo(np.float64).eps)


class QuadraticModel:
    """A gradient and a Hessian whose negative eigenvalues are made positive.

    Plain Newton steps head for saddles and maxima as readily as for minima. With absolute
    eigenvalues they go downhill, and keep the length that the curvature suggests.

    Attributes
    ----------
    curvature, peak : ndarray
        The size of the Hessian's diagonal, and the most that it has been during the run.
    scale : ndarray
        The square root of each parameter's curvature. The matrix is kept divided by it, so
        that the parameters' units play no part.
    negative_direction : ndarray or None
        The direction that curves down the most, if one clearly does.
    unbounded : bool
        Whether the loss is negative and keeps falling along a direction with no curvature.
    flat_direction : ndarray or None
        A direction that has neither curvature nor slope, if there is one.
    """

    def __init__(
        self,
        point: Point,
        hessian: Array,
        variables: Variables,
        precision: float,
        peak: Array | None,
    ) -> None:
        """Take over `hessian`, whose entries have the relative error `precision`.

        It, the earlier `peak` and the damping are in the `variables`. The point and the steps are
        the user's.
        """
        point, self._restore = variables.convert(point), variables.restore
        self.curvature = np.abs(np.diagonal(hessian))
        self.peak = self.curvature if peak is None else np.maximum(peak, self.curvature)
        self.scale = equilibrate(hessian, self._fallback_curvature(point))
        self.negative_direction: Array | None = None
        self.flat_direction: Array | None = None
        self.unbounded = False
        self._matrix = hessian
        self._gradient = point.gradient / self.scale
        self._precision = precision
        self._ridge = 0.0
        factor = self._cholesky(0.0)
        if factor is None or np.diagonal(factor).min() ** 2 < self._precision**0.75:
            del factor
            self._make_definite(point)
            while (factor := self._cholesky(self._ridge)) is None:
                self._ridge = 10 * self._ridge or _EPS
        self._factor = factor

    def step(self, damping: Array | float = 0.0) -> Array:
        """Solve (|H| + diag(damping)) step = -gradient."""
        from scipy.linalg import cho_solve

        factor = None
        if np.any(damping):
            factor = self._cholesky(self._ridge + np.minimum(damping / self.scale**2, 1e300))
        if factor is None:
            factor = self._factor
        solution = cho_solve((factor, True), self._gradient, check_finite=False)
        return self._restore(-solution / self.scale)

    def _make_definite(self, point: Point) -> None:
        from scipy.linalg import eigh

        values, vectors = eigh(self._matrix.T, overwrite_a=True, check_finite=False)
        if values[0] < -(self._precision**0.5):
            self.negative_direction = self._restore(vectors[:, 0] / self.scale)
        values = np.abs(values)
        largest = max(values.max(), 1.0)
        flat = values <= 4 * self._precision * largest
        size = np.abs(point.x * self.scale).sum() + abs(point.loss) ** 0.5
        slopes = np.abs(self._gradient @ vectors)
        # On an endless straight descent x grows until the slope, too, looks like rounding.
        unbounded = flat & (point.loss < 0) & (slopes * size > 1e-3 * abs(point.loss))
        self.unbounded = bool(unbounded.any())
        # Where slope and curvature are both mere error, as with a repeated column, their ratio
        # would move the parameters at random. A large curvature holds them still.
        eps = float(np.finfo(point.x.dtype).eps)
        slope_error = eps * size + max(eps, self._precision) * slopes.sum()
        undetermined = flat & ~unbounded & (slopes <= 4 * largest * slope_error)
        if undetermined.any():
            self.flat_direction = self._restore(vectors @ undetermined / self.scale)
        vectors *= np.sqrt(np.where(undetermined, 1.0, np.maximum(values, 4 * _EPS * largest)))
        np.matmul(vectors, vectors.T, out=self._matrix)

    def _cholesky(self, shift: float | Array) -> Array | None:
        from scipy.linalg.lapack import dpotrf

        shifted = self._matrix.copy()
        shifted[np.diag_indices_from(shifted)] += shift
        factor, failed = dpotrf(shifted.T, lower=True, overwrite_a=True, clean=False)
        return None if failed else factor

    def _fallback_curvature(self, point: Point) -> Array:
        """A curvature in each parameter's own units, for those that have none here.

        It is the `peak` if there is one, and else slope² / loss, which has the right units.
        """
        least = self.curvature[self.curvature > 0].min() if self.curvature.any() else 0.0
        from_slope = np.square(point.gradient / (abs(point.loss) ** 0.5 or 1.0))
        real_slope = from_slope > np.finfo(point.x.dtype).eps ** 2 * least
        return np.where(self.peak > 0, self.peak, np.where(real_slope, from_slope, least or 1.0))


def regularized_step(point: Point, hessian: Array, variables: Variables, damping: float) -> Array:
    """-(H + damping I)^-1 g, or the shortest least-squares step if that matrix is singular."""
    from scipy.linalg import lstsq

    matrix = hessian.copy()
    matrix[np.diag_indices_from(matrix)] += damping
    # Equilibrate first, or a mere change of units would pass for a loss of rank.
    scale = equilibrate(matrix)
    gradient = variables.convert(point).gradient / scale
    solution = lstsq(matrix.T, gradient, len(matrix) * _EPS, True, lapack_driver="gelsy")[0]
    return variables.restore(-solution / scale)
