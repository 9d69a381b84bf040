"""Random sparse problems that are too wide for a dense Hessian, with oracles that suit their size.

Each oracle is Newton's method with a direct solver, in variables that are well conditioned.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu
from scipy.special import expit

import gdcore as gd
from tests.solvers.linear.promise import MOST_SECONDS

MEANS = {"squared": lambda z: z, "poisson": np.exp, "logistic": expit}
CURVATURES = {
    "squared": np.ones_like,
    "poisson": np.exp,
    "logistic": lambda z: expit(z) * expit(-z),
}


@dataclass
class Large:
    X: sp.csr_array
    y: np.ndarray
    loss: str
    l2: float
    best: np.ndarray | None  # the optimum's scores, if there is one
    traits: str
    bounds: tuple[float, float] | None = None  # which never bind

    @property
    def has_optimum(self):
        return self.best is not None

    def fit(self):
        problem = gd.Linear(self.X, self.y, self.loss, l2=self.l2)
        return gd.minimize(problem, bounds=self.bounds, max_seconds=MOST_SECONDS)

    def miss(self, result):
        if self.best is None:
            return "there is no finite optimum"
        unit = 1.4826 * np.median(np.abs(self.best - self.y)) if self.loss == "squared" else 1
        rounding = 1e-9 + 64 * np.finfo(float).eps * (abs(self.X) @ np.abs(result.x[:-1])).max()
        error = np.abs(result.model.decision_function(self.X) - self.best).max()
        return None if error <= 1e-3 * unit + rounding else f"a score is off by {error:.3g}"

    def __str__(self):
        return f"{self.loss}, {self.X.shape}, l2={self.l2:.1e}, {self.traits}"


def _targets(rng, loss, scores):
    if loss == "squared":
        return scores + 0.1 * rng.normal(size=len(scores))
    if loss == "poisson":
        return rng.poisson(np.exp(scores + rng.choice([0, 4]))).astype(float)
    trials = rng.choice([1, 200])
    return rng.binomial(trials, expit(scores)) / trials


def _is_extreme(loss, y):
    """Whether a mean of y is one that no finite score gives."""
    return (y == 0) & (loss != "squared") | (y == 1) & (loss == "logistic")


def _newton(loss, y, find_change):
    """`find_change(slopes, curvatures)` gives the scores' change, and a function that takes a share
    of that step. Short steps keep an exponential from overflowing.
    """
    z = np.zeros(len(y))
    for _ in range(300):
        change, take = find_change((MEANS[loss](z) - y) / len(y), CURVATURES[loss](z) / len(y))
        size = np.abs(change).max()
        share = 1 if loss == "squared" else np.log1p(size) / size
        z += share * change
        take(share)
        if size < 1e-7:
            return z
    raise AssertionError("the oracle has not converged")


def draw_levels(seed):
    """Start and end times, whose difference is the signal, beside thousands of levels."""
    rng = np.random.default_rng(seed)
    loss, levels = str(rng.choice(list(MEANS))), rng.integers(3000, 4000)
    rows, l2 = 4 * levels, rng.choice([0, 10 ** rng.uniform(-9, -3)])
    codes = [np.arange(rows) % levels, rng.integers(rng.choice([1, 30]), size=rows)]
    one_hot = sp.hstack([sp.csr_array((np.ones(rows), (np.arange(rows), c))) for c in codes])
    spread, seconds = 10 ** rng.uniform(2, 7.5), rng.integers(0, 4, rows)
    start = (spread * rng.random(rows)).round()
    y = _targets(rng, loss, (seconds - 1.5) / 2 + one_hot @ rng.normal(0, 0.5, one_hot.shape[1]))
    X = sp.hstack([1.7e9 + np.c_[start, start + seconds], one_hot], "csr")
    traits = f"spread {spread:.0e}"
    if rng.random() < 0.3:
        X, traits = X[:, rng.permutation(X.shape[1])], f"{traits}, shuffled columns"
    bounds = (-1e30, 1e30) if l2 and rng.random() < 0.4 else None
    problem = Large(sp.csr_array(X), y, loss, l2, None, f"{traits}, bounds {bounds}", bounds)
    if not l2 and _is_extreme(loss, np.bincount(codes[0], y) / 4).any():
        return problem

    # The oracle's first two variables are for start / spread and end - start.
    plain = sp.hstack([np.c_[start / spread, seconds], one_hot, np.ones((rows, 1))], "csc")
    to_coef = sp.block_diag([[[1 / spread, -1], [0, 1]], sp.eye(one_hot.shape[1]), [[0]]])
    penalty, variables = l2 * to_coef.T @ to_coef, np.zeros(plain.shape[1])

    def find_change(slopes, curvatures):
        hessian = plain.T @ sp.diags(curvatures) @ plain + penalty
        hessian += sp.diags(1e-12 * hessian.diagonal())  # the levels add up to the intercept
        factor = splu(sp.csc_array(hessian), "MMD_AT_PLUS_A", diag_pivot_thresh=0)
        step = -factor.solve(plain.T @ slopes + penalty @ variables)
        return plain @ step, lambda share: np.add(variables, share * step, out=variables)

    problem.best = _newton(loss, y, find_change)
    return problem


def draw_text(seed):
    """Word counts of full row rank, with little or no penalty."""
    rng = np.random.default_rng(seed)
    loss, rows, columns = str(rng.choice(list(MEANS))), rng.integers(200, 500), 6000
    l2, length = rng.choice([0, 10 ** rng.uniform(-8, -3)]), rng.integers(10, 60)
    words = (columns * rng.random(rows * length) ** rng.uniform(1.5, 4)).astype(int)
    places = np.arange(rows).repeat(length), words
    X = sp.csr_array((np.ones(len(words)), places), shape=(rows, columns))
    y = _targets(rng, loss, rng.normal(0, 0.7, rows))
    bounds = (-1e30, 1e30) if l2 and rng.random() < 0.5 else None  # which rule out the rows' space
    problem = Large(X, y, loss, l2, None, f"{length} words, bounds {bounds}", bounds)
    if not l2:
        if not _is_extreme(loss, y).any():
            links = {"squared": np.positive, "poisson": np.log}
            problem.best = links.get(loss, lambda y: np.log(y / (1 - y)))(y)
        return problem

    # The oracle's coefficients are Xᵀα, where Σα = 0 since the intercept is free.
    kernel, alpha = (X @ X.T).toarray(), np.zeros(rows)

    def find_change(slopes, curvatures):
        top = np.c_[curvatures[:, None] * kernel + l2 * np.eye(rows), curvatures]
        system = np.vstack([top, np.append(np.ones(rows), 0)])
        step = np.linalg.solve(system, -np.append(slopes + l2 * alpha, alpha.sum()))
        change = kernel @ step[:-1] + step[-1]
        return change, lambda share: np.add(alpha, share * step[:-1], out=alpha)

    problem.best = _newton(loss, y, find_change)
    return problem
