"""The rules and the losses in plain NumPy, read from their formulas and sharing no code."""

import numpy as np
from scipy.special import expit, logsumexp, softmax

import gdcore as gd


def changing_rate(k):
    return 0.02 * (1.5 + np.sin(k / 3))


def changing_momentum(k):
    return 0.7 + 0.2 * np.cos(k / 5)


# Every test that goes over the rules takes them from here.
RULES = {
    "sgd": gd.SGD(changing_rate),
    "sgd-decay": gd.SGD(changing_rate, weight_decay=0.1),
    "momentum": gd.Momentum(changing_rate, weight_decay=0.01),
    "momentum-textbook": gd.Momentum(changing_rate, lr_in_velocity=True),
    "nesterov": gd.Nesterov(changing_rate, momentum=changing_momentum),
    "nesterov-textbook": gd.Nesterov(
        changing_rate, momentum=changing_momentum, lr_in_velocity=True
    ),
    "rmsprop": gd.RMSprop(changing_rate, beta=0.9, eps=1e-3),
    "rmsprop-textbook": gd.RMSprop(changing_rate, eps=1e-3, eps_in_sqrt=True, weight_decay=0.1),
    "adam": gd.Adam(changing_rate, eps=1e-3, weight_decay=0.1),
    "adam-textbook": gd.Adam(changing_rate, betas=(0.5, 0.7), eps=1e-3, eps_in_sqrt=True),
    "adamw": gd.AdamW(changing_rate, eps=1e-3, weight_decay=0.1),
    "adamw-textbook": gd.AdamW(changing_rate, eps=1e-3, eps_in_sqrt=True),
    "adagrad": gd.Adagrad(changing_rate, eps=1e-3),
    "lion": gd.Lion(changing_rate, betas=(0.8, 0.95), weight_decay=0.1),
}


def at(setting, k):
    return setting(k) if callable(setting) else setting


class Stepper:
    """`penalized` marks the parameters that take weight decay and L1."""

    def __init__(self, rule, x, penalized=1.0):
        self.rule, self.penalized, self.t = rule, penalized, 0
        self.x = np.array(x, np.float64)
        self.v, self.m, self.s = (np.zeros_like(self.x) for _ in range(3))

    def step(self, g, l1=0.0, only=...):
        rule, name = self.rule, type(self.rule).__name__
        self.t += 1
        t, x, v, m, s = self.t, self.x, self.v, self.m, self.s
        rate = lr = at(rule.lr, t - 1)
        if name in ("AdamW", "Lion"):
            x = x * (1 - lr * rule.weight_decay * self.penalized)
        else:
            g = g + rule.weight_decay * self.penalized * x

        if name == "SGD":
            x = x - lr * g
        elif name in ("Momentum", "Nesterov"):
            gamma = at(rule.momentum, t - 1)
            rate = lr / (1 - gamma)
            if rule.lr_in_velocity:
                v = gamma * v + lr * g
                x = x - (v if name == "Momentum" else lr * g + at(rule.momentum, t) * v)
            else:
                v = gamma * v + g
                x = x - lr * (v if name == "Momentum" else g + gamma * v)
        elif name == "Lion":
            b1, b2 = rule.betas
            blend, m = b1 * m + (1 - b1) * g, b2 * m + (1 - b2) * g
            rate = lr / np.maximum(np.abs(blend), np.maximum(l1 * self.penalized, 1e-300))
            x = x - rate * blend
        else:
            if name == "Adagrad":
                s = s + g**2
                top, under = g, s
            elif name == "RMSprop":
                s = rule.beta * s + (1 - rule.beta) * g**2
                top, under = g, s
            else:
                b1, b2 = rule.betas
                m = b1 * m + (1 - b1) * g
                s = b2 * s + (1 - b2) * g**2
                top, under = m / (1 - b1**t), s / (1 - b2**t)
            inside = getattr(rule, "eps_in_sqrt", False)
            rate = lr / (np.sqrt(under + rule.eps) if inside else np.sqrt(under) + rule.eps)
            x = x - rate * top
        x = np.sign(x) * np.maximum(np.abs(x) - rate * l1 * self.penalized, 0)
        for state, new in ((self.x, x), (self.v, v), (self.m, m), (self.s, s)):
            state[only] = new[only]


def _hinge(z, y):
    return np.maximum(0, 1 - (2 * y - 1) * z)


def _softmax(z, y):
    chosen = np.eye(z.shape[1])[y.astype(int)]
    return logsumexp(z, axis=1) - (z * chosen).sum(axis=1), softmax(z, axis=1) - chosen


# Each loss, as gdcore names it, and a function that gives its values and its slopes.
LOSSES = {
    "squared": lambda z, y: ((z - y) ** 2 / 2, z - y),
    "logistic": lambda z, y: (np.logaddexp(0, z) - y * z, expit(z) - y),
    "softmax": _softmax,
    "poisson": lambda z, y: (np.exp(z) - y * z, np.exp(z) - y),
    "hinge": lambda z, y: (_hinge(z, y), (1 - 2 * y) * ((2 * y - 1) * z <= 1)),
    "squared_hinge": lambda z, y: (_hinge(z, y) ** 2, 2 * (1 - 2 * y) * _hinge(z, y)),
    "absolute": lambda z, y: (np.abs(z - y), np.sign(z - y)),
    gd.losses.Huber(0.7): lambda z, y: (
        np.where(np.abs(z - y) <= 0.7, (z - y) ** 2 / 2, 0.7 * (np.abs(z - y) - 0.35)),
        np.clip(z - y, -0.7, 0.7),
    ),
    gd.losses.Quantile(0.8): lambda z, y: (
        np.maximum(0.8 * (y - z), -0.2 * (y - z)),
        0.2 * (z > y) - 0.8 * (z < y),
    ),
    gd.losses.Tweedie(1.5): lambda z, y: (
        2 * np.exp(z / 2) + 2 * y * np.exp(-z / 2),
        np.exp(z / 2) - y * np.exp(-z / 2),
    ),
    gd.losses.Tweedie(1): lambda z, y: (np.exp(z) - y * z, np.exp(z) - y),
    gd.losses.Tweedie(2): lambda z, y: (z + y * np.exp(-z), 1 - y * np.exp(-z)),
    gd.losses.NegativeBinomial(0.4): lambda z, y: (
        (y + 2.5) * np.logaddexp(0, z + np.log(0.4)) - y * z,
        (y + 2.5) * expit(z + np.log(0.4)) - y,
    ),
}


def targets(loss, rows, rng, classes=3):
    if loss == "softmax":
        return rng.permutation(np.arange(rows) % classes).astype(float)
    if loss in ("logistic", "hinge", "squared_hinge"):
        return rng.integers(0, 2, rows).astype(float)
    return rng.gamma(2.0, 1.0, rows)


class Linear:
    def __init__(self, X, y, loss, l2=0.0, l1=0.0, intercept=True, sample_weight=None, offset=None):
        self.X, self.y, self.loss = np.asarray(X, np.float64), np.asarray(y, np.float64), loss
        self.l2, self.l1, self.intercept, self.offset = l2, l1, intercept, offset
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
        self.weights = weights / weights.mean()
        self.outputs = int(self.y.max()) + 1 if loss == "softmax" else 1
        self.boundary = self.outputs * self.X.shape[1]
        self.size = self.boundary + self.outputs * intercept
        self.penalized = (np.arange(self.size) < self.boundary).astype(float)

    def penalty(self, x):
        coef = x[: self.boundary]
        return self.l2 / 2 * coef @ coef + self.l1 * np.abs(coef).sum()

    def value_and_grad(self, x, rows=slice(None)):
        x = np.asarray(x, np.float64)
        X, weights = self.X[rows], self.weights[rows]
        z = X @ x[: self.boundary].reshape(self.outputs, -1).T
        z = z + (x[self.boundary :] if self.intercept else 0)
        if self.offset is not None:
            z = z + self.offset[rows].reshape(z.shape)
        values, slopes = LOSSES[self.loss](z if self.outputs > 1 else z[:, 0], self.y[rows])
        slopes = slopes.reshape(z.shape) * weights[:, None] / len(X)
        gradient = np.append(slopes.T @ X, slopes.sum(axis=0))[: self.size]
        return np.mean(weights * values) + self.penalty(x), gradient + self.l2 * self.penalized * x


def fit(problem, rule, epochs, average=False, reduction="mean", bounds=None, **batching):
    """The answer, and the history's losses."""
    stepper = Stepper(rule, np.zeros(problem.size), problem.penalized)
    iterates, losses = [], []
    for epoch in range(epochs):
        total, seen, penalty = 0.0, 0, problem.penalty(stepper.x)
        for rows in gd.minibatches(len(problem.y), epoch=epoch, **batching):
            value, gradient = problem.value_and_grad(stepper.x, rows)
            total += len(rows) * (value - problem.penalty(stepper.x))
            seen += len(rows)
            factor = len(rows) if reduction == "sum" else 1
            touched = np.tile(problem.X[rows].any(axis=0), problem.outputs)
            only = np.append(touched, [True] * (problem.size - problem.boundary)).astype(bool)
            stepper.step(factor * gradient, factor * problem.l1, only if rule.lazy else ...)
            if bounds:
                stepper.x = np.clip(stepper.x, *bounds)
            iterates.append(stepper.x.copy())
        losses.append(total / seen + penalty)
    return np.mean(iterates, axis=0) if average else stepper.x, np.array(losses)
