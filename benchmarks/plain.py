"""Adam and minibatch logistic regression as one would write them without a compiled library."""

import math
from collections.abc import Iterable

import numpy as np

BETA1, BETA2, EPS = 0.9, 0.999, 1e-8


class NumpyAdam:
    def __init__(self, x: np.ndarray, lr: float = 1e-3) -> None:
        self.x, self.lr, self.t = x, lr, 0
        self.m, self.s = np.zeros_like(x), np.zeros_like(x)

    def step(self, g: np.ndarray) -> None:
        self.t += 1
        self.m *= BETA1
        self.m += (1 - BETA1) * g
        self.s *= BETA2
        self.s += (1 - BETA2) * g * g
        rate = self.lr / (1 - BETA1**self.t)
        self.x -= rate * self.m / (np.sqrt(self.s / (1 - BETA2**self.t)) + EPS)


class PythonAdam:
    def __init__(self, x: list[float], lr: float = 1e-3) -> None:
        self.x, self.lr, self.t = x, lr, 0
        self.m, self.s = [0.0] * len(x), [0.0] * len(x)

    def step(self, gradient: list[float]) -> None:
        self.t += 1
        x, m, s = self.x, self.m, self.s
        rate, bias = self.lr / (1 - BETA1**self.t), 1 - BETA2**self.t
        for i, g in enumerate(gradient):
            m[i] = BETA1 * m[i] + (1 - BETA1) * g
            s[i] = BETA2 * s[i] + (1 - BETA2) * g * g
            x[i] -= rate * m[i] / (math.sqrt(s[i] / bias) + EPS)


def numpy_logistic(X: np.ndarray, y: np.ndarray, batches: Iterable[np.ndarray]) -> np.ndarray:
    x = np.zeros(X.shape[1] + 1, X.dtype)
    adam, gradient = NumpyAdam(x), np.empty_like(x)
    for rows in batches:
        batch = X.take(rows, axis=0)
        slopes = (1 / (1 + np.exp(-(batch @ x[:-1] + x[-1]))) - y[rows]) / len(rows)
        gradient[:-1], gradient[-1] = slopes @ batch, slopes.sum()
        adam.step(gradient)
    return x


def python_logistic(
    X: list[list[float]], y: list[float], batches: Iterable[np.ndarray]
) -> list[float]:
    x = [0.0] * (len(X[0]) + 1)
    adam = PythonAdam(x)
    for rows in batches:
        gradient = [0.0] * len(x)
        for i in rows.tolist():
            row = [*X[i], 1.0]
            z = sum(a * b for a, b in zip(row, x, strict=True))
            slope = (1 / (1 + math.exp(-z)) - y[i]) / len(rows)
            gradient = [g + slope * a for g, a in zip(gradient, row, strict=True)]
        adam.step(gradient)
    return x
