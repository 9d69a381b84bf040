"""The gradient of a function that gives only values, from differences.

Each step follows its parameter's size, and grows or shrinks until the difference stands clear of
both the function's noise and its higher derivatives.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gdcore._binding.core import FEW_PARAMETERS
from gdcore._types import Array

_RESIZE, _MOST_RESIZES = 16, 12  # of one step: the factor, and their number in one direction
_LONGEST = 1 / 16  # of a step, as a share of the parameter or of 1, whichever is larger
_CLEAR = 1e-5  # the error of a difference, as a share of it, at which no other step is tried
# Forward differences serve while the gradient is this many times the error that they last showed,
# has kept this share of its size since, and for at most so many gradients.
_STEEP, _KEPT, _MOST_UNCHECKED = 1e4, 1e-3, 40
_LEAST_ROUGH = 10  # parameters. With fewer, the calls that they save take little time
_WELL_POSED = 1e-4  # the least eigenvalue, at a unit diagonal, of a Hessian that may give gradients
_FLAT = 0.01  # the share by which the value may rise along a flat valley
_FAR_FACTORS = (2, 10, 100, 0, -1)  # by which a parameter may leave a plateau
_NEAREST = 1e-4  # as a share of it or of 1: how near to zero it looks for the plateau's edge
_UNSEEN = 1e-11  # as a share of the value: an effect too slight for a run to follow
_FAR = 10  # times the way that a parameter has come: past any minimum, the value would have risen
_HALVINGS = 64  # of the way to a plateau's edge


class Difference(NamedTuple):
    step: float
    slope: float
    error: float = math.inf  # as a share of the change that it saw; infinite if it saw none
    uncertainty: float = math.inf  # of the slope
    curvature: float = math.inf  # its size, with that of its noise


class Axis:
    """A function along one parameter, from an x where it has this value.

    It is never called outside the bounds, where it may be undefined.
    """

    _power = 1 / 4  # of ε, which gives the usual step as a share of the parameter
    _factors: tuple[float, float] = _RESIZE, 1 / _RESIZE  # on that step, in the order of trial

    def __init__(
        self,
        function: Callable[[Array], float],
        x: Array,
        value: float,
        parameter: int,
        bounds: tuple[float, float] = (-math.inf, math.inf),
    ) -> None:
        self._function, self._x, self._value, self._parameter = function, x, value, parameter
        self._low, self._high = bounds
        self._here = here = float(x[parameter])
        self._eps = float(np.finfo(x.dtype).eps)
        room = max(here - self._low, self._high - here) / 4
        self.longest = min(_LONGEST * max(abs(here), 1), room)
        size = abs(here) if abs(here) > 1e-100 else 1
        self._usual = min(self._eps**self._power * size, self.longest)

    def _moved(self, position: float) -> Array:
        moved = self._x.copy()
        moved[self._parameter] = min(max(position, self._low), self._high)
        return moved

    def _rise(self, distance: float) -> float:
        return self._function(self._moved(self._here + distance)) - self._value

    def _allows(self, step: float) -> bool:
        return self._eps * abs(self._here) * 16 < step <= self.longest

    def slope(self, earlier_step: float = 0, clear: float = _CLEAR) -> Difference:
        """From a longer step that served earlier, the usual one, or the best of any others."""
        if not self.longest:
            return Difference(0, 0)
        if earlier_step > _RESIZE / 4 * self._usual and self._allows(earlier_step):
            best = self._difference(earlier_step)
            if best.error < clear:
                return best
        best = self._difference(self._usual)
        for factor in self._factors:
            step = self._usual
            for _ in range(_MOST_RESIZES):
                # A step that shows nothing at all is too short by any factor.
                is_blind = best.error == math.inf and not best.slope
                leaps = is_blind and factor > 1 and step * factor**2 < self.longest
                step = math.sqrt(step * self.longest) if leaps else step * factor
                if best.error < clear or not self._allows(step):
                    break
                tried = self._difference(step)
                if tried.error >= best.error and best.error < 0.1:
                    break
                best = tried if tried.error < best.error else best
        return best

    def _difference(self, step: float) -> Difference:
        """Of fourth order, from five points. Their fourth difference has the noise and the bias."""
        step = 2.0 ** math.floor(math.log2(step))  # so that the points are evenly spaced
        if self._low <= self._here - 2 * step and self._here + 2 * step <= self._high:
            right, left, far_right, far_left = (self._rise(k * step) for k in (1, -1, 2, -2))
            change, second = max(abs(right), abs(left)), right + left
            slope = (8 * (right - left) - (far_right - far_left)) / (12 * step)
            fourth = far_right + far_left - 4 * second
        else:
            inwards = math.copysign(step, self._low + self._high - 2 * self._here)
            one, two, three, four = (self._rise(k * inwards) for k in (1, 2, 3, 4))
            slope = (48 * one - 36 * two + 16 * three - 3 * four) / (12 * inwards)
            change, second = abs(one), two - 2 * one
            fourth = four - 4 * three + 6 * two - 4 * one
        if not math.isfinite(slope):
            return Difference(step, math.nan)
        noise = abs(fourth) + self._eps * abs(self._value)
        error = noise / change if change else math.inf
        return Difference(step, slope, error, 8 * noise / step, (abs(second) + noise) / step / step)

    def has_faded(self, start: float) -> bool:
        """Whether its effect has died away since its start, as a rate's does towards infinity.

        A floor with a sharp edge, as beyond a hinge, is a true minimum.
        """
        noise = _UNSEEN * abs(self._value)
        inner, outer = start - self._here, 0.0  # the distances between which the plateau ends
        onward = -math.copysign(max(abs(inner), abs(self._here)), inner)
        if not self._low <= self._here + _FAR * onward <= self._high:
            return False
        is_level = all(abs(self._rise(share * onward)) <= noise for share in (_LONGEST, _FAR))
        if not (is_level and abs(self._rise(inner)) > noise):
            return False
        for _ in range(_HALVINGS):
            middle = (inner + outer) / 2
            inner, outer = (inner, middle) if abs(self._rise(middle)) <= noise else (middle, outer)
        edge = self._here + inner
        past_edge = inner - math.copysign(max(abs(edge), abs(start - edge)) / 1000, onward)
        return abs(self._rise(past_edge)) < 100 * noise

    def beyond_plateau(self) -> Array | None:
        noise = self._eps**0.5 * abs(self._value)
        step = _LONGEST * (abs(self._here) or 1)
        if max(abs(self._rise(step)), abs(self._rise(-step))) > noise:
            return None
        halvings = round(math.log2(max(abs(self._here), 1)) - math.log2(_NEAREST))
        factors = (*(0.5**count for count in range(1, halvings + 1)), *_FAR_FACTORS)
        points = (self._moved(factor * (self._here or 1)) for factor in factors)
        return next((each for each in points if self._function(each) < self._value - noise), None)


class CautiousAxis(Axis):
    """It spends more calls on short steps, since a long one may pass over ripples or an edge."""

    _power = 1 / 3
    _factors = 1 / _RESIZE, _RESIZE


class _Anchor(NamedTuple):
    """The last point whose gradient was exact."""

    x: Array
    value: float
    gradient: Array


class NumericGradient:
    """Exact differences take four calls a parameter, or more.

    Two cheaper kinds serve wherever their error is a small share of the gradient. If it
    `may_be_rough`, forward differences do on steep slopes, where no run ends. If it `is_probed`, as
    by L-BFGS before a claim, a well-posed Hessian does just beside an exact gradient.
    """

    _hessian: Array
    _is_well_posed: bool  # it curves up in every direction, by far more than its errors

    def __init__(
        self,
        function: Callable[[Array], float],
        bounds: tuple[Array, Array],
        may_be_rough: bool,
        is_probed: bool,
    ) -> None:
        self._function, (self._low, self._high) = function, bounds
        size = len(self._low)
        self._anchor: _Anchor | None = None
        self._steps, self._curvatures = np.zeros((2, size))  # at the anchor
        self._least_steep = 0.0 if may_be_rough and size >= _LEAST_ROUGH else math.inf
        self._unchecked = 0  # the gradients that may still be rough
        self._may_extrapolate = is_probed and size <= FEW_PARAMETERS
        self._hessian_x = np.full(size, np.nan)  # where it was last measured

    def __call__(self, x: Array, value: float) -> Array:
        """The gradient at x, where the function has this value."""
        if not math.isfinite(value):
            return np.full_like(x, np.nan)
        if was_steep := self._unchecked > 0:
            self._unchecked -= 1
            if self._least_steep < self._size(x, rough := self._rough(x, value)) < math.inf:
                return rough
        elif (extrapolated := self._extrapolated(x, value)) is not None:
            return extrapolated
        gradient = self._exact(x, value)
        size = self._size(x, gradient) if self._least_steep < math.inf else 0
        if was_steep or size > self._least_steep:
            error = self._size(x, (rough if was_steep else self._rough(x, value)) - gradient)
            self._least_steep = max(_STEEP * error, _KEPT * size)
        self._unchecked = _MOST_UNCHECKED if size > self._least_steep else 0
        return gradient

    def _extrapolated(self, x: Array, value: float) -> Array | None:
        """The gradient from the anchor's, if x is within its steps and no nearer to a minimum."""
        anchor = self._anchor
        if not (self._may_extrapolate and anchor and self._is_near(x, anchor.x)):
            return None
        if value <= anchor.value and not self._is_near(x, self._hessian_x):
            return None  # the run is still on its way down
        self._measure_hessian(anchor.x, anchor.value)
        self._may_extrapolate = self._is_well_posed
        change = self._hessian @ (x - anchor.x)
        gradient = anchor.gradient + change
        has_cancelled = self._size(x, gradient) < self._size(x, change) / 2
        return gradient if self._is_well_posed and not has_cancelled else None

    def _is_near(self, x: Array, other: Array) -> bool:
        return bool((np.abs(x - other) <= self._steps).all())

    def _measure_hessian(self, x: Array, value: float) -> None:
        """From second differences by the anchor's steps, unless it is known near x."""
        if self._is_near(x, self._hessian_x):
            return
        centre = self._clipped(x.clip(self._low + self._steps, self._high - self._steps), x)
        value = value if np.array_equal(centre, x) else self._function(centre)
        moves, bends = np.diag(self._steps), np.empty((x.size, x.size))
        for j, move in enumerate(moves):
            pairs = np.vstack([move + moves[:j], move])
            for k, ends in enumerate(self._clipped(centre + np.stack([pairs, -pairs], 1), x)):
                bends[j, k] = bends[k, j] = sum(self._function(end) - value for end in ends)
        own = np.diagonal(bends)
        bends = np.where(np.eye(x.size), bends, (bends - own - own[:, None]) / 2)
        self._hessian_x, self._hessian = x.copy(), bends / np.outer(self._steps, self._steps)
        scaled = bends / np.sqrt(np.abs(np.outer(own, own)))
        self._is_well_posed = bool(
            np.isfinite(scaled).all() and np.linalg.eigvalsh(scaled)[0] > _WELL_POSED
        )

    def _size(self, x: Array, gradient: Array) -> float:
        """In units that make each curvature 1, without the slopes that press against a bound."""
        is_pressed = np.where(gradient > 0, x <= self._low, x >= self._high)
        roots = np.sqrt(self._curvatures + np.finfo(float).tiny)
        return float(np.abs(np.where(is_pressed, 0, gradient) / roots).max())

    def _rough(self, x: Array, value: float) -> Array:
        nudges = np.finfo(x.dtype).eps ** 0.25 * self._steps
        ends = self._clipped(x + np.where(x + nudges <= self._high, nudges, -nudges), x)
        moving, gradient = np.flatnonzero(ends != x), np.zeros_like(x)
        values = []
        for j, end in zip(moving.tolist(), ends[moving].tolist(), strict=True):
            moved = x.copy()
            moved[j] = end
            values.append(self._function(moved))
        gradient[moving] = (np.array(values) - value) / (ends - x)[moving]
        return gradient

    def _exact(self, x: Array, value: float) -> Array:
        gradient = np.empty_like(x)
        for j, axis in enumerate(self._axes(x, value)):
            self._steps[j], gradient[j], *_, self._curvatures[j] = axis.slope(float(self._steps[j]))
        self._anchor = _Anchor(x.copy(), value, gradient.copy())
        return gradient

    def faded_parameter(self, x: Array, value: float, start: Array) -> int | None:
        """The first that has run onto a plateau since the start."""
        starts = self._clipped(start, x).tolist()
        return next((j for j, a in enumerate(self._axes(x, value)) if a.has_faded(starts[j])), None)

    def other_starts(self, x: Array, value: float) -> Iterator[Array]:
        """Far points from which a run may find what differences at x could not show.

        A difference that rounds to zero proves nothing: a parameter may be on a plateau, or several
        may cancel along the flat floor of a valley that leads on to a saddle.
        """
        for axis in self._axes(x, value):
            if (lower := axis.beyond_plateau()) is not None:
                yield lower
        if 1 < x.size <= FEW_PARAMETERS and (far := self._along_valley(x, value)) is not None:
            yield far

    def _along_valley(self, x: Array, value: float) -> Array | None:
        """Follows the flattest direction until a parameter has the other sign, if it stays flat."""
        gradient, step = self._exact(x, value), np.finfo(x.dtype).eps ** 0.4
        self._measure_hessian(x, value)
        if self._is_well_posed:
            return None
        nudged = self._clipped(x + np.diag(step * x), x)
        hessian = x * (np.array([self._exact(at, self._function(at)) for at in nudged]) - gradient)
        if not np.isfinite(hessian).all():
            return None
        flattest = np.linalg.eigh(hessian + hessian.T)[1][:, 0]
        far = self._clipped(x * (1 - 2 * flattest / flattest[np.abs(flattest).argmax()]), x)
        is_flat = self._function(far) <= value + _FLAT * abs(value)
        return far if is_flat and not np.array_equal(far, x) else None

    def _clipped(self, points: Array, like: Array) -> Array:
        return points.clip(self._low, self._high).astype(like.dtype)

    def _axes(self, x: Array, value: float) -> Iterator[Axis]:
        for j, bounds in enumerate(zip(self._low.tolist(), self._high.tolist(), strict=True)):
            yield Axis(self._function, x, value, j, bounds)
