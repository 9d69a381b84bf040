"""Independent runs, and prediction: what each thread count gains over one thread."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

import gdcore as gd
from benchmarks.harness import Options
from benchmarks.synthetic import classes, logistic_data, words
from benchmarks.threads import Work, fit, print_gains
from gdcore.estimators import GDClassifier


def default_network(rows: int, columns: int) -> Work:
    X, _ = logistic_data(rows, columns)
    noise = np.random.default_rng(1).logistic(size=rows)
    return fit(gd.Network(X, 2 * X[:, 0] * X[:, 1] + X[:, 2] > noise, "logistic"))


def automatic_rate(rows: int, columns: int) -> Work:
    objective = gd.Linear(*logistic_data(rows, columns), "logistic")
    return fit(objective, optimizer=gd.Adam("auto"), batch_size=32, epochs=1)


def folds(rows: int, columns: int) -> Work:
    objective = gd.Linear(*logistic_data(rows, columns), "logistic")
    return lambda threads: gd.path(objective, l1_ratio=0, strengths=50, cv=5, threads=threads)


def labels(X: np.ndarray | sparse.csr_array, count: int) -> gd.Linear:
    rng = np.random.default_rng(1)
    scores = X @ rng.standard_normal((X.shape[1], count), np.float32)
    Y = scores / scores.std() > rng.logistic(size=scores.shape)
    return gd.Linear(X, Y, "logistic", l2=1e-4)


def paths_of_labels() -> Work:
    objective = labels(logistic_data(5_000, 50)[0], 16)
    return lambda threads: gd.path(objective, strengths=50, threads=threads)


def one_versus_rest() -> Work:
    X, y = classes(20_000, 50, 16)
    options = {"optimizer": gd.SGD(0.01), "batch_size": 1, "epochs": 5, "random_state": 0}
    return lambda threads: GDClassifier("hinge", n_jobs=threads, **options).fit(X, y)


def prediction(kind: type, data: tuple, loss: str, method: str, **options: object) -> Work:
    X, y = data
    objective = kind(X[:2000], y[:2000], loss, **options)
    model = gd.minimize(objective, optimizer=gd.Adam(), batch_size=32, epochs=1).model
    return lambda _: getattr(model, method)(X)


RUNS: dict[str, Callable[[], Work]] = {
    "Default network, 5,000 x 20": lambda: default_network(5_000, 20),
    "Default network, 5,000 x 200": lambda: default_network(5_000, 200),
    "Default network, 20,000 x 20": lambda: default_network(20_000, 20),
    "Default network, 100 x 4": lambda: default_network(100, 4),
    'One epoch with lr="auto", 1,000,000 x 28': lambda: automatic_rate(1_000_000, 28),
    'One epoch with lr="auto", 60,000 x 784': lambda: automatic_rate(60_000, 784),
    "Five folds of L2, 20,000 x 50": lambda: folds(20_000, 50),
    "Five folds of L2, 200 x 5": lambda: folds(200, 5),
    "16 labels, 5,000 x 50": lambda: fit(labels(logistic_data(5_000, 50)[0], 16)),
    "16 labels, 100,000 x 50": lambda: fit(labels(logistic_data(100_000, 50)[0], 16)),
    "16 labels, 20,000 x 30,000 sparse": lambda: fit(labels(words(20_000, 30_000, 60)[0], 16)),
    "Lasso paths of 16 labels, 5,000 x 50": paths_of_labels,
    "SGD on 16 classes against the rest, 20,000 x 50": one_versus_rest,
}
PREDICTIONS: dict[str, Callable[[], Work]] = {
    "Logistic predict, 2,000,000 x 28": lambda: prediction(
        gd.Linear, logistic_data(2_000_000, 28), "logistic", "predict"
    ),
    "Logistic decision_function, 100,000 x 784": lambda: prediction(
        gd.Linear, logistic_data(100_000, 784), "logistic", "decision_function"
    ),
    "Softmax predict_proba, 500,000 x 100, 10 classes": lambda: prediction(
        gd.Linear, classes(500_000, 100, 10), "softmax", "predict_proba"
    ),
    "Logistic predict_proba, 500,000 x 2²⁰ sparse": lambda: prediction(
        gd.Linear, words(500_000, 2**20, 60), "logistic", "predict_proba"
    ),
    "Network 20-100-1 predict, 1,000,000 rows": lambda: prediction(
        gd.Network, logistic_data(1_000_000, 20), "logistic", "predict"
    ),
    "Network 784-512-512-10 predict_proba, 20,000 rows": lambda: prediction(
        gd.Network, classes(20_000, 784, 10), "softmax", "predict_proba", hidden=(512, 512)
    ),
    "Network 30,000-100-1 predict, 50,000 sparse rows": lambda: prediction(
        gd.Network, words(50_000, 30_000, 60), "logistic", "predict"
    ),
}


def run(options: Options) -> None:
    print_gains("Independent runs", RUNS, options)
    print_gains("Prediction, in float32", PREDICTIONS, options)
