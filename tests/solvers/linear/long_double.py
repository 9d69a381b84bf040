"""A `Problem` in long double, written from the losses' formulas with nothing from gdcore.

Scores have the shape (rows, outputs). A loss gives each row's value, its slopes, and a root R of
its Hessian RᵀR, of shape (rows, outputs, outputs).
"""

import copy
import dataclasses

import numpy as np
import pytest

REAL = np.longdouble
EPS = np.finfo(REAL).eps

needs_long_double = pytest.mark.skipif(EPS > 1e-18, reason="long double is only a double here")


def typical(sizes):
    """The lower median of those that are not zero."""
    sizes = np.sort(sizes[sizes > 0])
    return float(sizes[(len(sizes) - 1) // 2]) if len(sizes) else 0.0


def centred(scores):
    """A softmax is the same for any shift of a row's scores."""
    return scores - scores.mean(axis=1, keepdims=True) if scores.shape[1] > 1 else scores


class Piecewise:
    """The slope is (z - centre) / width, clipped. A width of 0 makes a kink."""

    def __init__(self, centre, width, low, high, fringe=0):
        self.centre, self.width, self.low, self.high = centre, REAL(width), low, high
        self.fringe = fringe  # a score this near the quadratic piece may have missed it by rounding

    def widened(self, width):
        return Piecewise(self.centre, width, self.low, self.high, fringe=1e-6 * width)

    def slopes(self, z):
        if not self.width:
            return np.where(z > self.centre, self.high, self.low)
        return np.minimum(np.maximum((z - self.centre) / self.width, self.low), self.high)

    def values(self, z):
        slopes = self.slopes(z)
        return (slopes * (z - self.centre - slopes * self.width / 2))[:, 0]

    def curved(self, z, margin=0):
        """Whether a score is on the quadratic piece, or within `margin` of it."""
        distance, margin = z - self.centre, margin + self.fringe
        return (self.low * self.width - margin <= distance) & (
            distance <= self.high * self.width + margin
        )

    def roots(self, z):
        return (self.curved(z) / np.sqrt(self.width))[:, :, None]

    def knots(self, z, change):
        """The steps along `change` at which a row passes from one piece to the next."""
        ends = [self.centre + self.width * slope - z for slope in (self.low, self.high)]
        steps = np.ravel(np.array(ends) / change)
        return np.sort(steps[np.isfinite(steps) & (steps > 0)])


class Logistic:
    def __init__(self, y):
        self.y = y

    def values(self, z):
        return (self.y * np.logaddexp(0, -z) + (1 - self.y) * np.logaddexp(0, z))[:, 0]

    def slopes(self, z):
        return (1 - self.y) / (1 + np.exp(-z)) - self.y / (1 + np.exp(z))

    def roots(self, z):
        return (0.5 / np.cosh(z / 2))[:, :, None]


class Softmax:
    def __init__(self, y, classes):
        self.identity = np.eye(classes, dtype=REAL)
        self.chosen = self.identity[y[:, 0].astype(int)]

    def values(self, z):
        return np.logaddexp.reduce(z - (z * self.chosen).sum(axis=1, keepdims=True), axis=1)

    def chances(self, z):
        """And their complements, as sums that keep their digits."""
        odds = np.exp(z - z.max(axis=1, keepdims=True))
        chances = odds / odds.sum(axis=1, keepdims=True)
        return chances, chances @ (1 - self.identity)

    def slopes(self, z):
        chances, complements = self.chances(z)
        return np.where(self.chosen, -complements, chances)

    def roots(self, z):
        chances, complements = self.chances(z)
        deviations = np.where(self.identity, complements[:, None], -chances[:, None])
        return np.sqrt(chances)[:, :, None] * deviations


class Tweedie:
    def __init__(self, y, power):
        self.y, self.a, self.b = y, 2 - REAL(power), 1 - REAL(power)

    def terms(self, z):
        return np.exp(self.a * z), np.where(self.y != 0, self.y * np.exp(self.b * z), 0)

    def values(self, z):
        fitted, observed = self.terms(z)
        first = fitted / self.a if self.a else z
        return (first - (observed / self.b if self.b else self.y * z))[:, 0]

    def slopes(self, z):
        return np.subtract(*self.terms(z))

    def roots(self, z):
        """Where the loss is not convex, a little curvature keeps the step downhill."""
        fitted, observed = self.terms(z)
        return np.sqrt(np.maximum(self.a * fitted - self.b * observed, fitted / 1e3))[:, :, None]


def make_loss(problem, y):
    parameter, positive = problem.parameter, y > 0
    match problem.loss:
        case "squared":
            return Piecewise(y, 1, -np.inf, np.inf)
        case "huber":
            return Piecewise(y, 1, -parameter, parameter)
        case "absolute":
            return Piecewise(y, 0, -1, 1)
        case "quantile":
            return Piecewise(y, 0, -REAL(parameter), 1 - REAL(parameter))
        case "hinge" | "squared_hinge":
            width, steepest = (0, 1) if problem.loss == "hinge" else (0.5, np.inf)
            low, high = np.where(positive, -steepest, 0), np.where(positive, 0, steepest)
            return Piecewise(2 * y - 1, width, low, high)
        case "logistic":
            return Logistic(y)
        case "softmax":
            return Softmax(y, problem.outputs)
    return Tweedie(y, 1 if problem.loss == "poisson" else parameter)


class Exact:
    """The rows that have weight. Its x is ordered as a `Linear`'s."""

    def __init__(self, problem):
        self.problem = problem
        rows, self.columns = problem.X.shape
        weights = np.ones(rows) if problem.weights is None else problem.weights
        used, outputs = weights > 0, problem.outputs
        self.weights = weights[used, None] / weights.sum(dtype=REAL)
        self.y = problem.y[used, None].astype(REAL)
        offset = np.zeros((rows, outputs)) if problem.offset is None else problem.offset
        self.offset = offset.reshape(rows, outputs)[used].astype(REAL)
        self.loss = make_loss(problem, self.y)

        # Each score's derivatives by x, of shape (rows, outputs, parameters).
        identity, X = np.eye(outputs), problem.X[used]
        parts = [np.einsum("kl,ij->iklj", identity, X).reshape(len(X), outputs, -1)]
        if problem.intercept:
            parts.append(np.broadcast_to(identity, (len(X), outputs, outputs)))
        self.design = np.concatenate(parts, axis=2)
        self.size = self.design.shape[2]
        self.sizes = np.array(
            [typical(column) for column in np.abs(self.design.reshape(-1, self.size)).T]
        )
        self._flat = self.design.reshape(-1, self.size).astype(REAL)

        self.is_coef = np.arange(self.size) < outputs * self.columns
        self.l2, self.l1 = REAL(problem.l2) * self.is_coef, REAL(problem.l1) * self.is_coef
        bounds = problem.bounds or (-np.inf, np.inf)
        self.low, self.high = (np.broadcast_to(side, self.size).astype(REAL) for side in bounds)
        self.piecewise = isinstance(self.loss, Piecewise)
        self.kinked = self.piecewise and not self.loss.width
        self.convex = problem.loss != "tweedie" or 1 <= problem.parameter <= 2
        self.regression = problem.loss in ("squared", "huber", "absolute", "quantile")
        self.scale = 1.0  # the robust spread of what there is to fit
        if self.regression:
            y = (self.y - self.offset)[:, 0]
            spread = np.abs(y - np.sort(y)[len(y) // 2])
            noise = 4 * np.finfo(problem.dtype).eps * (np.abs(self.y) + np.abs(self.offset))[:, 0]
            self.scale = typical(spread[spread > noise]) or typical(np.abs(y)) or 1.0

    def smoothed(self, width):
        """With its kink rounded, which lowers the objective by at most half the width."""
        other = copy.copy(self)
        other.loss = self.loss.widened(width)
        return other

    def without_bounds(self):
        return Exact(dataclasses.replace(self.problem, bounds=None))

    def change(self, step):
        """Of the scores."""
        return self._flat.dot(step).reshape(self.offset.shape)

    def scores(self, x):
        return self.change(x) + self.offset

    def terms(self, x):
        """The size of what each score adds up, to which its rounding is proportional."""
        return np.abs(self.design) @ np.abs(x).astype(float) + np.abs(self.offset)

    def penalty(self, x):
        return self.l2 @ x**2 / 2 + self.l1 @ np.abs(x)

    def value(self, x):
        return self.weights[:, 0] @ self.loss.values(self.scores(x)) + self.penalty(x)

    def gradient(self, x, z):
        """Without the L1 penalty; and the size of what each entry adds up."""
        slopes = (self.weights * self.loss.slopes(z)).ravel()
        terms = np.abs(slopes.astype(float)) @ np.abs(self.design.reshape(-1, self.size))
        return slopes.dot(self._flat) + self.l2 * x, terms + self.l2 * np.abs(x) + self.l1

    def hessian_root(self, z):
        """In float64, which is enough for a direction: the gradient decides where steps end."""
        roots = (np.sqrt(self.weights)[:, :, None] * self.loss.roots(z)).astype(float)
        rows = (roots @ self.design).reshape(-1, self.size)
        rows = np.vstack([rows, np.diag(np.sqrt(self.l2.astype(float)))])
        return rows[rows.any(axis=1)]
