"""The user's objective, in the coordinates that the solver works in."""

from dataclasses import dataclass

import numpy as np

from gdcore._objectives.linear.curvature import from_table
from gdcore._solvers.linear.passes import Passes
from gdcore._types import Array

EPS, TINY = float(np.finfo(np.float64).eps), float(np.finfo(np.float64).tiny)


@dataclass(frozen=True)
class Point:
    """Parameters, and what one pass found there."""

    theta: Array
    raw: Array  # the same parameters for unshifted columns
    width: float  # how far the loss's kink was rounded off; 0 for the loss itself
    value: float  # the rounded objective, with both penalties
    gradient: Array  # of the value, less its L1 term
    loss: float  # the user's objective
    slack: float  # what the rounding adds to the duality gap


class Problem:
    """A `Linear` as a function of `theta`: a row an output, the intercept last.

    Columns that lie far from zero are shifted to their mean, which moves only the
    intercept. Columns that can change no score are not `live`, and stay at zero; so
    does the intercept of a model without one. `mean` and `spread` are the means of the
    shifted columns and of their squares.
    """

    def __init__(self, passes: Passes, l2: float, l1: float) -> None:
        self.passes, self.l2, self.l1 = passes, l2, l1
        facts = self.facts = passes.facts
        self.shape = (facts.outputs, facts.columns + 1)
        self.shift = np.zeros(facts.columns + 1)
        self.live = np.ones(facts.columns + 1, bool)
        self.penalized = np.ones(facts.columns + 1)
        self.penalized[-1] = 0.0
        self._by_fullness: Array | None = None

        self.mean, self.square = passes.moments(self.shift)
        if not np.isfinite(self.square).all():
            column = np.isfinite(self.square).argmin()
            raise ValueError(f"the squares of column {column} of X overflow float64: rescale it")
        if not (l2 or l1) and (lost := (self.square < TINY) & (self.mean != 0)).any():
            raise ValueError(
                f"the squares of column {lost.argmax()} of X underflow float64: rescale it"
            )
        self.spread = self.square
        if facts.intercept:
            self._centre()
        else:
            self.live[-1] = False
        self.live &= self.spread > 0
        self._shifted, self._dead = np.flatnonzero(self.shift), np.flatnonzero(~self.live)

    def _centre(self) -> None:
        # A shift slows the passes over a sparse X, so there it is kept for columns that need it.
        far = self.mean**2 > (0.98 if self.facts.sparse else 0.5) * self.square
        far[-1] = False
        self.shift = self.mean * far
        self.mean, self.spread = self.mean - self.shift, self.square - self.shift**2
        if np.any(self.spread < 1e-9 * self.square):
            self.mean, self.spread = self.passes.moments(self.shift)
            rest = self.mean * far
            self.shift += rest
            self.mean, self.spread = self.mean - rest, self.spread - rest**2
            self.live = self.spread > (4 * EPS) ** 2 * self.square

    def fullest(self, count: int) -> Array:
        """So many columns of a sparse X, with the intercept's among them."""
        if self._by_fullness is None:
            entries = np.append(self.passes.fullness() * self.live[:-1], np.inf)
            self._by_fullness = np.argsort(-entries, kind="stable")
        return np.sort(self._by_fullness[:count])

    def from_raw(self, raw: Array) -> Array:
        theta = raw.copy()
        theta[:, -1] += raw @ self.shift
        return theta * self.live

    def to_raw(self, theta: Array) -> Array:
        if not len(self._shifted):
            return theta
        raw = theta.copy()
        raw[:, -1] -= theta @ self.shift
        return raw

    def to_x(self, theta: Array) -> Array:
        """The user's parameters. The intercept makes up for the rounding of the others."""
        table = theta.astype(self.facts.dtype)
        if len(self._shifted):
            table[:, -1] = theta[:, -1] - table @ self.shift
        return from_table(table)[: table.size - len(table) * (not self.facts.intercept)]

    def penalty(self, theta: Array) -> float:
        coef = theta[:, :-1]
        value = 0.5 * self.l2 * np.vdot(coef, coef)
        return float(value + self.l1 * np.abs(coef).sum() if self.l1 else value)

    def evaluate(self, theta: Array, width: float) -> Point:
        raw = self.to_raw(theta)
        sums = self.passes.evaluate(raw, width)
        (value, loss, slack), gradient = sums[:3].tolist(), sums[3:].reshape(self.shape)
        if len(self._shifted):
            gradient -= gradient[:, -1:] * self.shift
        gradient[:, :-1] += self.l2 * theta[:, :-1]
        gradient[:, self._dead] = 0.0
        penalty = self.penalty(theta)
        return Point(theta, raw, width, value + penalty, gradient, loss + penalty, slack)

    def l1_slope(self, theta: Array, step: Array, side: int) -> float:
        """The L1 term's derivative along `step`, ahead of `theta` (1) or behind (-1)."""
        if not self.l1:
            return 0.0
        sign = np.where(theta != 0, np.sign(theta), side * np.sign(step))
        return self.l1 * float(np.vdot(sign * self.penalized, step))

    def least_gradient(self, point: Point) -> Array:
        """The shortest subgradient, which is zero at the optimum."""
        if not self.l1:
            return point.gradient
        bound = self.l1 * self.penalized
        at_zero = np.clip(-point.gradient, -bound, bound)
        away = np.sign(point.theta) * bound
        return point.gradient + np.where(point.theta != 0, away, at_zero)
