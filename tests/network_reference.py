"""A multilayer perceptron in plain NumPy."""

import itertools

import numpy as np
from scipy.special import expit

from tests import reference

# Each activation, and its slope as a function of its value.
ACTIVATIONS = {
    "relu": (lambda z: np.maximum(z, 0), lambda a: a > 0),
    "tanh": (np.tanh, lambda a: 1 - a**2),
    "logistic": (expit, lambda a: a * (1 - a)),
}


class Network(reference.Linear):
    def __init__(self, X, y, loss, hidden, activation="relu", **options):
        super().__init__(X, y, loss, **options)
        self.sizes = [self.X.shape[1], *hidden, self.outputs]
        self.activate, self.slope = ACTIVATIONS[activation]
        self.boundary = sum(a * b for a, b in itertools.pairwise(self.sizes))
        self.size = self.boundary + sum(self.sizes[1:])
        self.penalized = (np.arange(self.size) < self.boundary).astype(float)

    def layers(self, x):
        weights, biases = x[: self.boundary], x[self.boundary :]
        for inputs, units in itertools.pairwise(self.sizes):
            yield weights[: inputs * units].reshape(units, inputs), biases[:units]
            weights, biases = weights[inputs * units :], biases[units:]

    def value_and_grad(self, x, rows=slice(None)):
        x = np.asarray(x, np.float64)
        layers, inputs, weights = list(self.layers(x)), [self.X[rows]], self.weights[rows]
        for W, b in layers[:-1]:
            inputs.append(self.activate(inputs[-1] @ W.T + b))
        z = inputs[-1] @ layers[-1][0].T + layers[-1][1]
        if self.offset is not None:
            z = z + self.offset[rows].reshape(z.shape)
        values, delta = reference.LOSSES[self.loss](
            z if self.outputs > 1 else z[:, 0], self.y[rows]
        )
        delta = delta.reshape(z.shape) * weights[:, None] / len(z)
        gradient = self.l2 * self.penalized * x
        for (W, _), (dW, db), a in reversed(
            list(zip(layers, self.layers(gradient), inputs, strict=True))
        ):
            dW += delta.T @ a
            db += delta.sum(axis=0)
            delta = delta @ W * self.slope(a)
        return np.mean(weights * values) + self.penalty(x), gradient

    def fit(self, x, rule, batches, reduction="mean"):
        """The iterate after each batch."""
        stepper, iterates = reference.Stepper(rule, x, self.penalized), []
        for rows in batches:
            factor = len(rows) if reduction == "sum" else 1
            stepper.step(factor * self.value_and_grad(stepper.x, rows)[1])
            iterates.append(stepper.answer.copy())
        return np.array(iterates)
