"""Small objectives whose minima are known. Each returns its value and its gradient."""

import numpy as np
from scipy.optimize import rosen, rosen_der


def rosenbrock(x):
    return rosen(x), rosen_der(x)


def double_well(x):
    """A saddle at the origin, between minima of 0 at (0, ±1)."""
    return x[0] ** 2 + (x[1] ** 2 - 1) ** 2, np.array([2 * x[0], 4 * x[1] * (x[1] ** 2 - 1)])


def barrier(x):
    """Least at 1, and NaN below 0."""
    return np.sum(x - np.log(x)), 1 - 1 / x


def ramp(x):
    """It has no minimum."""
    return x.sum(), np.ones_like(x)


def wrong_sign(x):
    return rosen(x), -rosen_der(x)


def transformed(fun, factor=1.0, constant=0.0, units=1.0):
    """factor * fun(units * x) + constant"""

    def changed(x):
        value, gradient = fun(x * units)
        return factor * value + constant, factor * gradient * units

    return changed


class Quadratic:
    def __init__(self, rng, size, condition=100.0):
        axes = np.linalg.qr(rng.normal(size=(size, size)))[0]
        self.matrix = axes * np.geomspace(1, condition, size) @ axes.T
        self.minimum = rng.normal(size=size)

    def __call__(self, x):
        gradient = self.matrix @ (x - self.minimum)
        return gradient @ (x - self.minimum) / 2 + 1, gradient

    def hessian(self, x):
        return self.matrix
