"""The stopping tests of Newton's method, and the verdicts that it shares with L-BFGS.

Neither a factor on the objective nor a change of a parameter's units alters the tests.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gdcore._errors import DivergenceError
from gdcore._objectives.differences import Point
from gdcore._solvers.protocol import Verdict
from gdcore._storage import storable
from gdcore._types import Array, DType

_DEFAULT_TOL = {"float64": 1e-12, "float32": 1e-6}

CONVERGED = Verdict(True, "converged")
AT_PRECISION = Verdict(True, "converged as far as the objective's precision allows")
NO_DESCENT = Verdict(
    False,
    "found no step that lowers the loss, though the gradient is not zero; the objective "
    "may have a kink or no minimum, or a wrong gradient, which gd.check_gradient can tell",
)
NO_MINIMUM = Verdict(
    False,
    "found no finite minimum: the loss levels off while the parameters keep growing, as when "
    "classes are separable; a penalty such as l2 gives it one",
)


def signed(name: str, verdict: Verdict) -> Verdict:
    """The verdict, with the method's name as its message's subject."""
    return Verdict(verdict.converged, f"{name} {verdict.message}")


@storable("descent_start", "loss size")
@dataclass(frozen=True)
class Start:
    """Where a descent began, which the tests are relative to."""

    loss: float
    size: float  # of the largest parameter

    @classmethod
    def at(cls, point: Point) -> Self:
        if not point.finite:
            raise DivergenceError("the gradient is not finite at the start; choose another x0")
        return cls(point.loss, _size(point.x))


class StoppingTest:
    """Judges the step that a method proposes, and the gain in loss that it predicts."""

    def __init__(self, dtype: DType, tol: float | None, start: Start) -> None:
        self.eps = float(np.finfo(dtype).eps)
        self.tol = _DEFAULT_TOL[dtype.name] if tol is None else tol
        self._loose_tol = max(self.tol, _DEFAULT_TOL[dtype.name] ** 0.5)
        self._start = start

    def fall(self, point: Point) -> float:
        """How far the loss has fallen since the run began."""
        return self._start.loss - point.loss

    def is_met(self, point: Point, step: Array, gain: float, scale: Array) -> bool:
        """Whether `step`, which lowers the loss by `gain`, is not worth taking.

        `scale` is the square root of each parameter's curvature.
        """
        return self._small_gain(point, gain, self.tol) or self._small_step(
            point, step, scale, self.tol**0.75
        )

    def stalled(self, point: Point, step: Array, scale: Array) -> Verdict:
        """The verdict when `step` should lower the loss, and no part of it does.

        Many functions are less exact than their type, so a looser test decides.
        """
        gain = predicted_gain(point, step)
        if (
            gain <= rounding_error(point)
            or gain <= self._loose_tol * abs(point.loss)
            or self._small_step(point, step, scale, self._loose_tol)
        ):
            return AT_PRECISION
        return NO_DESCENT

    def _small_gain(self, point: Point, gain: float, tol: float) -> bool:
        # The loss alone would be fooled by a large constant term, the fall by a poor start.
        return gain <= tol * min(abs(point.loss), max(self.fall(point), 0.0))

    def _small_step(self, point: Point, step: Array, scale: Array, tol: float) -> bool:
        """The test for a loss that ends at zero, beside which no gain is small."""
        if max(_size(point.x), _size(step)) <= self.eps * self._start.size:
            return True  # The minimum is at the origin, beside which no step is small.
        size = np.abs(point.x) * scale
        return bool(np.all(np.abs(step) * scale <= tol * size + 8 * self.eps * size.max()))


def rounding_error(point: Point) -> float:
    """A change in the loss that may be rounding alone."""
    return 16 * float(np.finfo(point.x.dtype).eps) * abs(point.loss)


def predicted_gain(point: Point, step: Array) -> float:
    """The fall in the loss, if `step` leads to the minimum of a quadratic."""
    return -float(point.gradient @ step) / 2


def _size(x: Array) -> float:
    return float(np.abs(x).max())
