"""Problems for paths and working sets, and their optimality conditions in plain NumPy."""

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, softmax

# Each loss's derivative by the scores.
SLOPES = {
    "squared": lambda z, y: z - y,
    "logistic": lambda z, y: expit(z) - y,
    "poisson": lambda z, y: np.exp(z) - y,
    "softmax": lambda z, y: softmax(z, axis=1) - np.eye(z.shape[1])[y.astype(int)],
    "squared_hinge": lambda z, y: -2 * (2 * y - 1) * np.maximum(0, 1 - (2 * y - 1) * z),
}


def draw(rng, loss, rows, columns, density=1.0):
    """Neighbouring columns are correlated, and a few of them matter."""
    X = rng.normal(size=(rows, columns))
    X[:, 1:] += 0.7 * X[:, :-1]
    X = (X + 0.5) * (rng.random(X.shape) < density)
    z = X[:, rng.choice(columns, 6)] @ rng.normal(size=(6, 3)) / np.sqrt(6 * density)
    if loss == "softmax":
        y = (z + rng.gumbel(size=z.shape)).argmax(axis=1)
    elif loss == "poisson":
        y = rng.poisson(np.exp(z[:, 0].clip(-3, 3)))
    elif loss in ("logistic", "hinge", "squared_hinge"):
        y = z[:, 0] + rng.logistic(size=rows) / 2 > np.median(z[:, 0])
    else:
        y = z[:, 0] + 3 + rng.normal(size=rows) / 2
    return X if density == 1 else sp.csr_array(X), y.astype(float)


def violation(X, y, loss, model, l1, l2=0.0, weights=None, offset=0.0, bounds=(-np.inf, np.inf)):
    """The largest entry of the least subgradient, over the coefficients and the intercepts."""
    shares = np.ones(len(y)) / len(y) if weights is None else weights / weights.sum()
    coef = np.asarray(model.coef, float)
    slopes = SLOPES[loss](X @ coef.T + model.intercept + offset, y).T * shares
    gradient = slopes @ X + l2 * coef
    rightward = np.where(coef < bounds[1], gradient + np.where(coef >= 0, l1, -l1), 0)
    leftward = np.where(coef > bounds[0], gradient + np.where(coef > 0, l1, -l1), 0)
    return max(-rightward.min(), leftward.max(), np.abs(slopes.sum(axis=-1)).max())
