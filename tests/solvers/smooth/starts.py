"""Random functions with a known least value, from a start that is tiny or has no slope."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import gdcore as gd


@dataclass
class Start:
    fun: Callable
    x0: np.ndarray
    least: float  # which every local minimum has
    bounds: tuple | None
    traits: str
    has_optimum = True

    def fit(self):
        return gd.minimize(self.fun, self.x0, bounds=self.bounds)

    def miss(self, result):
        share = (result.loss - self.least) / (self.fun(self.x0)[0] - self.least)
        allowed = 1e-3 if self.x0.dtype == np.float32 else 1e-7
        return None if share <= allowed else f"{share:.3g} of the fall is left"

    def __str__(self):
        return f"{self.x0.size} x {self.x0.dtype}, {self.traits}"


def _bowl(rng, size):
    centre, curvatures = rng.uniform(1, 5, size), 10 ** rng.uniform(-1, 1, size)
    return lambda x: (curvatures @ (x - centre) ** 2, 2 * curvatures * (x - centre)), 0


def _rank_one(rng, size):
    """The origin is a maximum."""
    target = np.outer(*[rng.uniform(0.5, 2, size)] * 2)

    def fun(x):
        misses = np.outer(x, x) - target
        return np.sum(misses**2), 4 * misses @ x

    return fun, 0


def _one_well(rng, size):
    """The origin is a saddle, with one direction that curves down."""
    curvatures = 10 ** rng.uniform(-1, 1, size)
    curvatures[rng.integers(size)] = depth = -(10 ** rng.uniform(-0.5, 0.5))
    return lambda x: (curvatures @ x**2 + np.sum(x**4), 2 * curvatures * x + 4 * x**3), -(
        depth**2
    ) / 4


def _three_factors(rng, size):
    """At the origin the Hessian is zero too."""
    target = rng.uniform(1, 2)

    def fun(x):
        miss = np.mean(x) ** 3 - target
        return miss**2, np.full(size, 6 * miss * np.mean(x) ** 2 / size)

    return fun, 0


def draw(seed):
    rng = np.random.default_rng(seed)
    make = rng.choice([_bowl, _rank_one, _one_well, _three_factors])
    size, dtype = rng.choice([1, 3, 20, 60, 150]), rng.choice([np.float64] * 3 + [np.float32])
    (fun, least), factor = make(rng, size), 10 ** rng.uniform(-6, 6)
    tiny = rng.choice([0, 1]) * 10 ** rng.uniform(np.log10(np.finfo(dtype).tiny), -6)
    x0 = (tiny * rng.choice([np.ones(size), rng.uniform(1, 2, size)])).astype(dtype)
    if make in (_bowl, _one_well) and size > 1 and rng.random() < 0.4:
        x0[rng.integers(size)] = 3
    bounds = rng.choice(np.array([None, None, (dtype(tiny), np.inf)], object))

    def scaled(x):
        value, gradient = fun(x.astype(float))
        return factor * value, factor * gradient

    traits = f"{make.__name__}, from {tiny:.0e}, factor {factor:.0e}, bounds {bounds}"
    return Start(scaled, x0, factor * least, bounds, traits)
