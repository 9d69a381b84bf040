"""Small problems that look like text, which "auto" solves by dual coordinate ascent."""

import numpy as np
from scipy import sparse, special

import gdcore as gd

ROWS, WIDTH = 260, 1000
DUAL = "dual coordinate ascent"
SMOOTH = {  # each loss's slope by the score
    "squared": lambda z, y: z - y,
    "logistic": lambda z, y: special.expit(z) - y,
    "poisson": lambda z, y: np.exp(z) - y,
    "squared_hinge": lambda z, y: -2 * (2 * y - 1) * np.maximum(0, 1 - (2 * y - 1) * z),
    "huber": lambda z, y: np.clip(z - y, -1, 1),
    "tweedie": lambda z, y: np.exp(z / 2) - y * np.exp(-z / 2),
    "negative_binomial": lambda z, y: (np.exp(z) - y) / (1 + np.exp(z)),
}
LOSSES = {name: name for name in (*SMOOTH, "hinge", "absolute")} | {
    "huber": gd.losses.Huber(1),
    "tweedie": gd.losses.Tweedie(1.5),
    "negative_binomial": gd.losses.NegativeBinomial(1),
}


def text(rng, rows=ROWS, width=WIDTH, words=20):
    """Rows of about unit length, with a few common words and many rare ones. Two are empty."""
    columns = (width * rng.random((rows, words)) ** 3).astype(int)
    values = rng.uniform(0, 2, columns.shape) / np.sqrt(words)
    values[[0, rows // 2]] = 0
    places = np.repeat(np.arange(rows), words), columns.ravel()
    X = sparse.csr_array((values.ravel(), places), shape=(rows, width))
    X.eliminate_zeros()
    return X


def targets(name, X, rng):
    z = X @ rng.normal(size=X.shape[1]) - 0.5
    if name in ("logistic", "hinge", "squared_hinge"):
        return (3 * z > rng.logistic(size=len(z))).astype(float)
    if name in ("poisson", "tweedie", "negative_binomial"):
        return rng.poisson(np.exp(z.clip(-3, 3))).astype(float)
    return z + rng.standard_t(4, len(z))
