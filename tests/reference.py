"""The rules and the losses in plain NumPy, read from their formulas and sharing no code."""

import functools
import re

import numpy as np
from scipy.special import expit, logsumexp, softmax

import gdcore as gd


def changing_rate(k):
    return 0.02 * (1.5 + np.sin(k / 3))


def small_rate(k):
    return changing_rate(k) / 8


def large_rate(k):
    return changing_rate(k) * 10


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
    "momentum-dampened": gd.Momentum(changing_rate, dampening=0.3, weight_decay=0.01),
    "rmsprop-centered": gd.RMSprop(changing_rate, beta=0.9, eps=1e-3, centered=True),
    "rmsprop-momentum": gd.RMSprop(small_rate, eps=1e-2, momentum=changing_momentum),
    "amsgrad": gd.AdamW(changing_rate, betas=(0.8, 0.7), eps=1e-3, amsgrad=True),
    "adagrad-primed": gd.Adagrad(changing_rate, initial_accumulator_value=0.1, lr_decay=0.05),
    "adamax": gd.Adamax(changing_rate, betas=(0.8, 0.9), eps=1e-3, weight_decay=0.1),
    "nadam": gd.NAdam(changing_rate, eps=1e-3, momentum_decay=0.5, weight_decay=0.1),
    "radam": gd.RAdam(changing_rate, eps=1e-3, weight_decay=0.1, decoupled_weight_decay=True),
    "adadelta": gd.Adadelta(changing_rate, rho=0.8, eps=1e-3, weight_decay=0.1),
    "rprop": gd.Rprop(0.02, etas=(0.4, 1.3), step_sizes=(1e-3, 0.05)),
    "asgd": gd.ASGD(changing_rate, lambd=0.1, t0=1),
    "schedulefree": gd.ScheduleFree(changing_rate, eps=1e-3, weight_decay=0.1, warmup_steps=3),
    "prodigy": gd.Prodigy(large_rate, eps=1e-3, d0=1e-2, weight_decay=0.1),
}
# What a rule refuses, by a word of the error. test_rule_state.py tries each.
REFUSALS = {
    gd.RMSprop: ["centered"],  # with l1
    gd.RAdam: ["auto"],
    gd.Rprop: ["l1", "auto"],
    gd.ASGD: ["lazy", "Rows", "auto"],
    gd.ScheduleFree: ["lazy", "Rows", "bounds", "auto"],
    gd.Prodigy: ["lazy", "Rows", "auto", "Dask"],
}


def unless_refused(test):
    """For a test of every rule with every option: one of those refusals is right too."""

    @functools.wraps(test)
    def tolerant(*args, **kwargs):
        try:
            test(*args, **kwargs)
        except ValueError as error:
            words = set(re.findall(r"\w+", str(error)))
            if not any(r.__name__ in words and words & set(each) for r, each in REFUSALS.items()):
                raise

    return tolerant


def at(setting, k):
    return setting(k) if callable(setting) else setting


class Stepper:
    """`penalized` marks the parameters that take weight decay and L1.

    Each rule has a method, which puts new arrays in place of the state's.
    """

    ARRAYS = ("x", "v", "m", "s", "u", "average")

    def __init__(self, rule, x, penalized=1.0):
        self.rule, self.penalized, self.t = rule, penalized, 0
        self.x = np.array(x, np.float64)
        self.v, self.m, self.s, self.u, self.average = (np.zeros_like(self.x) for _ in range(5))
        self.s += getattr(rule, "initial_accumulator_value", 0)
        self.u += at(rule.lr, 0) if isinstance(rule, gd.Rprop) else 0

    @property
    def answer(self):
        averages = isinstance(self.rule, gd.ASGD | gd.ScheduleFree)
        return self.average if averages and self.t else self.x

    def step(self, g, l1=0.0, only=...):
        rule, before = self.rule, {name: getattr(self, name) for name in self.ARRAYS}
        self.t += 1
        self.l1, self.decay = l1 * self.penalized, rule.weight_decay * self.penalized
        decoupled = isinstance(rule, gd.AdamW | gd.Lion | gd.ScheduleFree) or any(
            getattr(rule, name, False) for name in ("decoupled_weight_decay", "decouple")
        )
        if not decoupled:
            g, self.decay = g + self.decay * self.x, 0
        getattr(self, type(rule).__name__.lower())(rule, g, at(rule.lr, self.t - 1), self.t)
        for name, array in before.items():
            array[only] = getattr(self, name)[only]
            setattr(self, name, array)

    def shrunk(self, x, rate):
        return np.sign(x) * np.maximum(np.abs(x) - rate * self.l1, 0)

    def move(self, lr, step, rate):
        """`rate` is that at which a steady gradient moves x, and so that of L1's step."""
        self.x = self.shrunk(self.x * (1 - lr * self.decay) - step, rate)

    def moments(self, g):
        """Both, corrected for their start at zero."""
        b1, b2 = self.rule.betas
        self.m, self.s = b1 * self.m + (1 - b1) * g, b2 * self.s + (1 - b2) * g**2
        return self.m / (1 - b1**self.t), self.s / (1 - b2**self.t)

    def root(self, square):
        inside = getattr(self.rule, "eps_in_sqrt", False)
        return np.sqrt(square + self.rule.eps) if inside else np.sqrt(square) + self.rule.eps

    def sgd(self, rule, g, lr, t):
        self.move(lr, lr * g, lr)

    def momentum(self, rule, g, lr, t):
        gamma = at(rule.momentum, t - 1)
        share = 1 - rule.dampening if t > 1 and gamma else 1
        self.v = gamma * self.v + share * (lr * g if rule.lr_in_velocity else g)
        self.move(lr, self.v if rule.lr_in_velocity else lr * self.v, share * lr / (1 - gamma))

    def nesterov(self, rule, g, lr, t):
        gamma = at(rule.momentum, t - 1)
        if rule.lr_in_velocity:
            self.v = gamma * self.v + lr * g
            self.move(lr, lr * g + at(rule.momentum, t) * self.v, lr / (1 - gamma))
        else:
            self.v = gamma * self.v + g
            self.move(lr, lr * (g + gamma * self.v), lr / (1 - gamma))

    def lion(self, rule, g, lr, t):
        b1, b2 = rule.betas
        blend, self.m = b1 * self.m + (1 - b1) * g, b2 * self.m + (1 - b2) * g
        rate = lr / np.maximum(np.abs(blend), np.maximum(self.l1, 1e-300))
        self.move(lr, rate * blend, rate)

    def adagrad(self, rule, g, lr, t):
        self.s = self.s + g**2
        rate = lr / (1 + (t - 1) * rule.lr_decay) / self.root(self.s)
        self.move(lr, rate * g, rate)

    def rmsprop(self, rule, g, lr, t):
        self.s = rule.beta * self.s + (1 - rule.beta) * g**2
        self.m = rule.beta * self.m + (1 - rule.beta) * g
        root = self.root(self.s - self.m**2 if rule.centered else self.s)
        gamma = at(rule.momentum, t - 1)
        self.v = gamma * self.v + g / root
        self.move(lr, lr * self.v, lr / root / (1 - gamma))

    def adam(self, rule, g, lr, t):
        mean, square = self.moments(g)
        if rule.amsgrad:
            self.u = np.maximum(self.u, self.s)
            square = self.u / (1 - rule.betas[1] ** t)
        self.move(lr, lr * mean / self.root(square), lr / self.root(square))

    adamw = adam

    def adamax(self, rule, g, lr, t):
        self.u = np.maximum(rule.betas[1] * self.u, np.abs(g) + rule.eps)
        self.move(lr, lr * self.moments(g)[0] / self.u, lr / self.u)

    def nadam(self, rule, g, lr, t):
        mu = rule.betas[0] * (1 - 0.96 ** (np.arange(1, t + 2) * rule.momentum_decay) / 2)
        now, ahead = (1 - mu[-2]) / (1 - mu[:-1].prod()), mu[-1] / (1 - mu.prod())
        rate = lr / self.root(self.moments(g)[1])
        steady = now + ahead * (1 - rule.betas[0] ** t)
        self.move(lr, rate * (now * g + ahead * self.m), rate * steady)

    def radam(self, rule, g, lr, t):
        mean, b2, rate = self.moments(g)[0], rule.betas[1], lr
        limit = 2 / (1 - b2) - 1
        if (rho := limit - 2 * t * b2**t / (1 - b2**t)) > 5:
            rectifier = np.sqrt((rho - 4) * (rho - 2) * limit / (limit - 4) / (limit - 2) / rho)
            rate = lr * rectifier * np.sqrt(1 - b2**t) / self.root(self.s)
        self.move(lr, rate * mean, rate)

    def adadelta(self, rule, g, lr, t):
        self.s = rule.rho * self.s + (1 - rule.rho) * g**2
        ratio = np.sqrt(self.u + rule.eps) / np.sqrt(self.s + rule.eps)
        self.u = rule.rho * self.u + (1 - rule.rho) * (ratio * g) ** 2
        self.move(lr, lr * ratio * g, lr * ratio)

    def rprop(self, rule, g, lr, t):
        agreement = np.sign(g) * np.sign(self.v)
        factor = np.select([agreement < 0, agreement > 0], rule.etas, 1)
        self.u, self.v = np.clip(self.u * factor, *rule.step_sizes), np.where(agreement < 0, 0, g)
        self.move(lr, self.u * np.sign(self.v), 0)

    def asgd(self, rule, g, lr, t):
        earlier = at(rule.lr, max(t - 2, 0))
        rate = earlier / (1 + rule.lambd * earlier * (t - 1)) ** rule.alpha
        self.move(lr, rate * (g + rule.lambd * self.x), rate)
        self.average = self.average + (self.x - self.average) / max(1, t - 1 - rule.t0)

    def schedulefree(self, rule, g, lr, t):
        """With all three sequences of the paper. v is its z."""
        steps = np.arange(1, t + 1)
        rates = [at(rule.lr, k - 1) * min(1, k / (rule.warmup_steps or 1)) for k in steps]
        weights = steps**rule.r * np.maximum.accumulate(rates) ** rule.weight_lr_power
        rate = rates[-1] / self.root(self.moments(g)[1])
        z = self.x if t == 1 else self.v
        self.v = self.shrunk(z - rate * g - rates[-1] * self.decay * self.x, rate)
        self.average = self.average + weights[-1] / weights.sum() * (self.v - self.average)
        self.x = rule.betas[0] * self.average + (1 - rule.betas[0]) * self.v

    def prodigy(self, rule, g, lr, t):
        if t == 1:
            self.start, self.d, self.numerator = self.x.copy(), rule.d0, 0.0
        (b1, b2), d = rule.betas, self.d
        lr *= np.sqrt(1 - b2**t) / (1 - b1**t) if rule.use_bias_correction else 1
        self.moments(d * g)
        gain = d**2 * lr * np.sum(g * (self.start - self.x))
        self.numerator = np.sqrt(b2) * self.numerator + gain
        self.u = np.sqrt(b2) * self.u + d**2 * (1 if rule.safeguard_warmup else lr) * g
        if self.u.any():
            self.d = max(d, rule.d_coef * self.numerator / np.abs(self.u).sum())
            rate = d * lr / (np.sqrt(self.s) + self.d * rule.eps)
            self.move(d * lr, rate * self.m, rate * d)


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


def lazily_penalized(problem, stepper, gradient, factor, batching):
    """The gradient and L1's strength, with each penalty over its column's chance of a step."""
    rule, rows = stepper.rule, len(problem.y)
    size = min(batching.get("batch_size") or rows // batching.get("n_batches", 1), rows)
    chance = np.ones(problem.size)
    counts = np.maximum(np.count_nonzero(problem.X, axis=0), 1)
    chance[: problem.boundary] = np.tile(1 - (1 - size / rows) ** counts, problem.outputs)
    l2 = problem.l2 / chance
    if isinstance(rule, gd.SGD | gd.Momentum | gd.Nesterov):
        l2 = np.minimum(l2, 1 / (factor * at(rule.lr, stepper.t)))
    return gradient + (l2 - problem.l2) * problem.penalized * stepper.x, problem.l1 / chance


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
            l1 = problem.l1
            if rule.lazy:
                gradient, l1 = lazily_penalized(problem, stepper, gradient, factor, batching)
            stepper.step(factor * gradient, factor * l1, only if rule.lazy else ...)
            if bounds:
                stepper.x = np.clip(stepper.x, *bounds)
            iterates.append(stepper.x.copy())
        losses.append(total / seen + penalty)
    answer = np.clip(stepper.answer, *bounds) if bounds else stepper.answer
    return np.mean(iterates, axis=0) if average else answer, np.array(losses)
