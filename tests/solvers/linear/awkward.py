"""Random awkward problems for `Linear`, each fixed by its seed."""

import json
from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp

import gdcore as gd

CLASSIFIERS = ("logistic", "hinge", "squared_hinge", "softmax")
LOG_LINKS = ("poisson", "tweedie")
# Each loss's share of the problems, and the values of its parameter.
LOSSES = {
    "squared": (0.12, [None]),
    "logistic": (0.18, [None]),
    "softmax": (0.10, [None]),
    "poisson": (0.14, [None]),
    "tweedie": (0.10, [0, 1.2, 1.5, 1.9, 2, 3]),
    "huber": (0.08, [0.1, 1, 10]),
    "squared_hinge": (0.06, [None]),
    "hinge": (0.07, [None]),
    "absolute": (0.07, [None]),
    "quantile": (0.08, [0.05, 0.25, 0.75, 0.9]),
}
SHAPES = {"tiny": 0.2, "usual": 0.62, "wide": 0.14, "tall": 0.03, "wide sparse": 0.01}


@dataclass
class Problem:
    """The arrays are float64, and hold only numbers that `dtype` can."""

    X: np.ndarray
    y: np.ndarray
    loss: str
    parameter: float | None = None
    l2: float = 0.0
    l1: float = 0.0
    intercept: bool = True
    weights: np.ndarray | None = None
    offset: np.ndarray | None = None
    bounds: tuple[np.ndarray, np.ndarray] | None = None  # each like x
    outputs: int = 1
    dtype: type = np.float64
    sparse: bool = False
    traits: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, path):
        """From a file in hard_cases/."""
        fields = json.loads(path.read_text("utf-8"))
        for name in fields.keys() & {"X", "y", "weights", "offset", "bounds"}:
            fields[name] = np.array(fields[name], float)
        if "bounds" in fields:
            fields["bounds"] = tuple(fields["bounds"])
        return cls(**fields | {"dtype": getattr(np, fields["dtype"])})

    def objective(self):
        kinds = {"huber": gd.losses.Huber, "quantile": gd.losses.Quantile}
        kinds["tweedie"] = gd.losses.Tweedie
        X = self.X.astype(self.dtype)
        return gd.Linear(
            sp.csr_array(X) if self.sparse else X,
            self.y,
            kinds[self.loss](self.parameter) if self.loss in kinds else self.loss,
            l2=self.l2,
            l1=self.l1,
            intercept=self.intercept,
            sample_weight=self.weights,
            offset=self.offset,
            n_classes=self.outputs if self.loss == "softmax" else None,
        )

    def __str__(self):
        loss = self.loss if self.parameter is None else f"{self.loss}({self.parameter:.3g})"
        penalties = [f"{name}={k:.1e}" for name, k in (("l2", self.l2), ("l1", self.l1)) if k]
        return ", ".join([loss, "{} x {}".format(*self.X.shape), *penalties, *self.traits])


def draw(seed):
    return _Draw(seed).problem()


def draw_cancelling(seed):
    """Two large, exact columns whose difference is the signal, often beside a category."""
    return _CancellingDraw(seed).problem()


class _Draw:
    def __init__(self, seed):
        self.rng, self.traits = np.random.default_rng(seed), []
        self.loss = self.pick({name: share for name, (share, _) in LOSSES.items()})
        self.parameter = self.rng.choice(LOSSES[self.loss][1])
        self.outputs = int(self.rng.integers(3, 5)) if self.loss == "softmax" else 1
        self.shape = self.pick(SHAPES)
        if self.shape == "wide sparse" and self.loss not in ("squared", "logistic", "poisson"):
            self.shape = "wide"
        self.dtype = np.float32 if self.has("float32", 0.12) else np.float64
        self.intercept = not self.has("no intercept", 0.15)
        self.unit = 1.0  # of a regression's y

    def pick(self, shares):
        return str(self.rng.choice(list(shares), p=list(shares.values())))

    def has(self, trait, chance):
        if self.rng.random() >= chance:
            return False
        self.traits.append(trait)
        return True

    def magnitude(self, low, high, size=None):
        """Between two powers of ten."""
        return 10 ** self.rng.uniform(low, high, size)

    def some(self, count, most):
        return self.rng.choice(count, self.rng.integers(1, min(most, count) + 1), replace=False)

    def rounded(self, array):
        return None if array is None else np.asarray(array, self.dtype).astype(np.float64)

    def problem(self):
        plain = self.plain_columns()
        rows, columns = plain.shape
        coef = self.rng.normal(size=(self.outputs, columns)) * self.rng.choice([0.5, 1, 3])
        coef /= np.sqrt(max(1, np.count_nonzero(plain) / rows))
        offset = self.rng.normal(size=(rows, self.outputs)) * self.has("offset", 0.2)
        y = self.targets(plain @ coef.T + self.rng.normal(size=self.outputs) + offset)
        X, scales = self.distorted(plain)
        weights = self.weights(X, y)
        l2, l1 = self.penalties()
        bounds = self.bounds(coef * self.unit / scales)
        offset = self.unit * (offset if self.outputs > 1 else offset[:, 0])
        return Problem(
            self.rounded(X),
            self.rounded(y),
            self.loss,
            self.parameter * self.unit if self.loss == "huber" else self.parameter,
            l2,
            l1,
            self.intercept,
            self.rounded(weights),
            self.rounded(offset) if offset.any() else None,
            bounds and tuple(map(self.rounded, bounds)),
            self.outputs,
            self.dtype,
            self.has("sparse", 1 if self.shape == "wide sparse" else 0.25),
            self.traits,
        )

    def size(self):
        between = self.rng.integers
        match self.shape:
            case "tiny":
                return between(3, 13), between(1, 4)
            case "usual":
                return between(20, 200), between(2, 10)
            case "tall":
                return int(self.magnitude(3.3, 4.3) / self.outputs), between(3, 10)
            case "wide":
                rows = between(4, 16 if self.outputs == 1 else 9)
                return rows, between(rows + 1, 2 * rows + 1)
        return between(100, 200), between(250, 400)

    def plain_columns(self):
        """Of about unit size."""
        rng, (rows, columns) = self.rng, self.size()
        X = rng.normal(size=(rows, columns))
        if self.shape == "wide sparse":
            return X * (rng.random(X.shape) < 2 / np.arange(4, columns + 4))
        if self.has("correlated", 0.2):
            X = rng.normal(size=(rows, 1)) + self.magnitude(-4, -0.5) * X
        if self.has("skewed", 0.15):
            X[:, self.some(columns, 2)] = rng.lognormal(-1, 1.2, (rows, 1))
        if self.has("ties", 0.2):
            X = X.round()
        if self.has("mostly zeros", 0.15):
            X *= rng.random(X.shape) < 0.3
        if columns > 2 and self.has("one-hot", 0.15):
            X[:, :3] = np.eye(3)[rng.choice(3, rows, p=[0.65, 0.3, 0.05])]
        if self.has("rare columns", 0.2):
            for column in self.some(columns, 2):
                X[:, column] = np.isin(np.arange(rows), self.some(rows, 4))
        return X

    def targets(self, scores):
        rng, rows = self.rng, len(scores)
        if self.loss == "softmax":
            return np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)
        scores = scores[:, 0]
        if self.loss in LOG_LINKS:
            return self.amounts(scores.clip(-4, 4))
        if self.loss not in CLASSIFIERS:
            return self.measurements(scores)
        if self.has("rare class", 0.15):
            scores = scores - 3
        if self.loss == "logistic" and self.has("probabilities", 0.15):
            return rng.binomial(5, (1 + np.tanh(scores / 2)) / 2) / 5
        return scores > rng.logistic(size=rows)

    def amounts(self, scores):
        rng, rows, mean = self.rng, len(scores), np.exp(scores)
        if self.parameter is not None and not 1 < self.parameter < 2:
            # These take no zeros, or are not convex and may then have no best fit.
            scale = self.magnitude(-3, 4) if self.intercept and self.has("scaled y", 0.3) else 1
            return scale * np.exp(scores / 2) * rng.gamma(20, 1 / 20, rows)
        if self.has("huge counts", 0.2):
            mean *= self.magnitude(3, 9)
        y = rng.poisson(mean).astype(float)
        if self.has("outliers in y", 0.2):
            y[self.some(rows, 2)] = np.round(self.magnitude(3, 9))
        return y if self.loss == "poisson" else y * rng.gamma(5, 1 / 5, rows)

    def measurements(self, scores):
        rows = len(scores)
        noise = self.magnitude(-5, -1) if self.has("little noise", 0.2) else 1
        y = scores + (0 if self.has("exact", 0.06) else noise) * self.rng.standard_t(3, rows)
        if self.has("ties in y", 0.15):
            y = y.round()
        if self.has("outliers in y", 0.25):
            y[self.some(rows, 2)] = self.rng.choice([-1, 1]) * self.magnitude(2, 10)
        if self.intercept and self.has("far-off y", 0.12):
            y += self.magnitude(2, 3 if self.dtype == np.float32 else 7)
        if self.has("scaled y", 0.3):
            self.unit = self.magnitude(-6, 6)
        return y * self.unit

    def distorted(self, plain):
        """The columns as users hold them, and the factor on each."""
        X, (rows, columns) = plain.copy(), plain.shape
        if self.has("outlier in X", 0.12):
            X[self.rng.integers(rows), self.rng.integers(columns)] = self.magnitude(2, 10)
        if self.intercept and self.has("far-off columns", 0.25):
            far = self.some(columns, 2)
            X[:, far] += self.magnitude(1, 3.5 if self.dtype == np.float32 else 7.3, len(far))
        scales = self.magnitude(-6, 6, columns) if self.has("wild scales", 0.3) else 1
        X *= scales
        if columns > 1 and self.has("repeated columns", 0.12):
            first, second = self.rng.choice(columns, 2, replace=False)
            X[:, second] = X[:, first] * self.rng.choice([1, 1, -1, 4])
        if self.has("constant column", 0.06):
            X[:, self.rng.integers(columns)] = self.rng.choice([0, 1, 0.1])
        return X, scales

    def weights(self, X, y):
        """Also writes wild values into rows that have no weight."""
        rows, weights = len(y), None
        if self.has("integer weights", 0.12):
            weights = self.rng.integers(1, 6, rows).astype(float)
        elif self.has("wild weights", 0.12):
            weights = self.magnitude(-3, 3, rows)
        if self.has("zero weights", 0.15):
            weights = np.ones(rows) if weights is None else weights
            unused = self.some(rows, rows // 3)
            weights[unused], X[unused[0]] = 0, 1e12
            if self.loss not in CLASSIFIERS:
                y[unused[0]] = 1e12
        return weights

    def penalties(self):
        kind = self.pick({"none": 0.4, "l2": 0.3, "l1": 0.17, "both": 0.13})
        if self.shape == "wide sparse":
            kind = "l2"
        l2, l1 = self.magnitude(-7, 0), self.magnitude(-4, -0.5)
        # So that the penalties matter as much in any unit of y.
        if self.loss in ("absolute", "quantile"):
            l2 /= self.unit
        else:
            l1 *= self.unit
        return l2 * (kind in ("l2", "both")), l1 * (kind in ("l1", "both"))

    def bounds(self, coef):
        """`coef` is the truth, in the units of X and y."""
        if self.shape == "wide sparse" or self.rng.random() > 0.3:
            return None
        coef, intercepts = coef.ravel(), self.outputs * self.intercept
        kind = self.pick({"loose": 0.3, "sign": 0.25, "tight": 0.25, "box": 0.1, "equal": 0.1})
        self.traits.append(f"{kind} bounds")
        low, high = (np.full(len(coef) + intercepts, side * np.inf) for side in (-1, 1))
        chosen = self.some(len(coef), len(coef))
        match kind:
            case "loose":
                high[:] = 1e4 * np.abs(coef).max()
                high[len(coef) :] = 1e12 * self.unit
                low = -high
            case "sign":
                low[: len(coef)] = 0
            case "tight":
                ends = coef[chosen] * self.rng.uniform(-0.5, 1.5, (2, len(chosen)))
                low[chosen], high[chosen] = np.sort(ends, axis=0)
            case "box":
                low[:], high[:] = -self.unit, self.unit
            case "equal" if len(low) > 1:
                low[chosen[0]] = high[chosen[0]] = coef[chosen[0]] / 2
        return low, high


class _CancellingDraw(_Draw):
    def __init__(self, seed):
        super().__init__(seed)
        self.dtype = np.float32 if self.has("float32", 0.3) else np.float64
        self.traits = ["float32"] * (self.dtype == np.float32)
        self.intercept, self.shape = True, "usual"
        self.levels = self.rng.integers(32, 45) * (self.outputs == 1 and self.has("levels", 0.6))

    def has(self, trait, chance):
        return super().has(trait, 1 if trait == "sparse" and self.levels else chance)

    def plain_columns(self):
        rng, rows = self.rng, self.rng.integers(40, 150) + 5 * self.levels
        X = rng.normal(size=(rows, rng.integers(2, 5)))
        X[:, 1] = rng.integers(0, rng.choice([2, 4]), rows)
        return np.c_[X, np.eye(self.levels)[np.arange(rows) % self.levels]] if self.levels else X

    def distorted(self, plain):
        X, single = plain.copy(), self.dtype == np.float32
        spread = self.magnitude(1, 4 if single else 7.5)
        origin = self.rng.choice([0, 2.46e6 if single else 1.7e9])
        X[:, 0] = (origin + spread * X[:, 0]).round()
        X[:, 1] += X[:, 0]
        return X, 1
