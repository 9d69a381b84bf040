"""Optima from a linear program or from plain Newton steps in NumPy, and the gap of a fit."""

import numpy as np
from scipy import optimize, sparse

import gdcore as gd
from tests import reference

LOSSES = list(reference.LOSSES)[:10]


def is_kinked(loss):
    return not gd.losses._resolve(loss)._smooth


def draw_targets(loss, signal, rng):
    """`signal` has three columns of about unit size."""
    rows, score = len(signal), signal[:, 0]
    if loss == "softmax":
        return np.argmax(signal + rng.gumbel(size=signal.shape), axis=1)
    if loss in ("logistic", "hinge", "squared_hinge"):
        return (score + rng.logistic(size=rows) > 0.5).astype(float)
    if gd.losses._resolve(loss)._log_link:
        return rng.poisson(np.exp(score.clip(-3, 3) + 1)).astype(float)
    return 50 + 10 * (score + rng.standard_t(3, rows))


def _kinks(plain):
    """Where each row's loss bends, and its slopes on the two sides."""
    kink = 2 * plain.y - 1 if plain.loss == "hinge" else plain.y
    return kink, *(reference.LOSSES[plain.loss](kink + side, plain.y)[1] for side in (-1, 1))


def _linear_program(plain, A, offset, l1):
    """The dual, in which each row's slope is a variable within bounds."""
    kink, low, high = _kinks(plain)
    weights = plain.weights / len(A)
    limits = {"A_ub": np.r_[A.T, -A.T] * weights, "b_ub": np.r_[l1, l1]}
    return -optimize.linprog(weights * (kink - offset[:, 0]), bounds=np.c_[low, high], **limits).fun


def _newton(plain, A, offset, l2, l1):
    """Every absolute value is a hyperbola, which is sharpened until it makes no difference."""
    outputs, weights = plain.outputs, plain.weights / len(A)

    def at(z):
        return reference.LOSSES[plain.loss](z if outputs > 1 else z[:, 0], plain.y)

    def rows(z, blur):
        """Values, slopes and each row's Hessian."""
        if is_kinked(plain.loss):
            kink, low, high = _kinks(plain)
            r, mid, half = z[:, 0] - kink, (high + low) / 2, (high - low) / 2
            size = np.hypot(r, blur)
            return mid * r + half * size, mid + half * r / size, half * blur**2 / size**3
        bends = [(at(z + e)[1] - at(z - e)[1]) / 2e-5 for e in 1e-5 * np.eye(outputs)]
        return *at(z), np.stack(bends, axis=1)

    def value(x, blur):
        penalty = l2 * x**2 / 2 + l1 * np.hypot(x, blur)
        return weights @ rows(A @ x.T + offset, blur)[0] + penalty.sum()

    x = np.zeros((outputs, A.shape[1]))
    for blur in np.logspace(1, -9, 11) if l1.any() or is_kinked(plain.loss) else [1e-9]:
        for _ in range(200):
            _, slopes, bends = rows(A @ x.T + offset, blur)
            size, bends = np.hypot(x, blur), bends.reshape(len(A), outputs, outputs)
            gradient = (slopes.reshape(len(A), -1).T * weights @ A + l2 * x + l1 * x / size).ravel()
            H = np.block(
                [[A.T * (weights * bend) @ A for bend in row] for row in bends.transpose(1, 2, 0)]
            )
            H += np.diag((l2 + l1 * blur**2 / size**3 + 1e-10).ravel())
            step, now = -np.linalg.solve(H, gradient).reshape(x.shape), value(x, blur)
            if -gradient @ step.ravel() < max(1e-3 * blur, 1e-14 * abs(now)):
                break
            while not value(x + step, blur) <= now + 0.1 * gradient @ step.ravel() + 1e-14 * abs(
                now
            ):
                step /= 2
            x += step
    return value(x, 1e-12)


def minimum(X, y, loss, l2=0.0, l1=0.0, intercept=True, **rows):
    X = np.asarray(X, np.float64)
    X = X - np.median(X, axis=0) * intercept
    size = np.sqrt(np.mean(X**2, axis=0) + l2)
    X, size = X[:, size > 0] / size[size > 0], size[size > 0]
    plain = reference.Linear(X, y, loss, intercept=intercept, **rows)
    A = np.c_[X, np.ones((len(X), int(intercept)))]
    scale = np.append(1 / size, np.zeros(int(intercept)))
    offset = np.reshape(rows.get("offset", np.zeros(len(X))), (len(X), -1))
    if is_kinked(loss) and not l2:
        return _linear_program(plain, A, offset, l1 * scale)
    with np.errstate(all="ignore"):
        return _newton(plain, A, offset, l2 * scale**2, l1 * scale)


class Case:
    """A problem with its optimum. The options are those of `Linear`."""

    def __init__(self, X, y, loss, best=None, **options):
        self.X, self.y, self.loss, self.options = X, y, loss, options
        self.best = minimum(X, y, loss, **options) if best is None else best
        rows = {name: options[name] for name in ("sample_weight", "offset") if name in options}
        self.worst = minimum(np.zeros((len(y), 0)), y, loss, **rows)

    def gap(self, x):
        value = reference.Linear(self.X, self.y, self.loss, **self.options).value_and_grad(x)[0]
        floor = 0.01 * self.worst if is_kinked(self.loss) else 0
        return (value - self.best) / max(self.worst - self.best, floor)

    def check(self, layouts=(np.asarray, sparse.csr_array), **settings):
        """The gap must also not be far below zero, which would show a careless oracle."""
        smooth = 1e-4 if self.X.dtype == np.float32 else 1e-6
        allowed = 1e-3 if is_kinked(self.loss) else smooth
        for layout in layouts:
            problem = gd.Linear(layout(self.X), self.y, self.loss, **self.options)
            result = gd.minimize(problem, **settings)
            assert result.converged
            assert -10 * allowed <= self.gap(result.x) <= allowed, result.message
        return result
