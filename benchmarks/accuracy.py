"""A `Network` with no settings on raw columns, against scikit-learn's on standardized ones."""

import statistics
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gdcore as gd
from benchmarks import fashion, tables
from benchmarks.harness import Options, print_table

HIDDEN, SEEDS = (100,), range(3)


def ours(loss: str, X: Any, X_test: Any, y: Any, y_test: Any) -> str:
    scores = []
    for seed in SEEDS:
        model = gd.minimize(gd.Network(X, y, loss, hidden=HIDDEN), seed=seed).model
        errors = model.predict(X_test) - y_test
        scores.append(
            1 - np.mean(errors**2) / y_test.var() if loss == "squared" else np.mean(errors == 0)
        )
    return f"{statistics.median(scores):.3f} ({min(scores):.3f} to {max(scores):.3f})"


def theirs(loss: str, X: Any, X_test: Any, y: Any, y_test: Any) -> str:
    options = {"hidden_layer_sizes": HIDDEN, "random_state": 0}
    scores = []
    for early in (False, True):
        if loss == "squared":
            network = MLPRegressor(early_stopping=early, **options)
            model = TransformedTargetRegressor(network, transformer=StandardScaler())
        else:
            model = MLPClassifier(early_stopping=early, **options)
        with warnings.catch_warnings(action="ignore"):  # it may run out of epochs
            scores.append(make_pipeline(StandardScaler(), model).fit(X, y).score(X_test, y_test))
    return f"{max(scores):.3f}"


def rows(options: Options) -> Iterator[list[str]]:
    cases = {"California, R²": (tables.california, "squared"), "Adult": (tables.adult, "logistic")}
    for name, (load, loss) in cases.items():
        if options.only in name:
            split = train_test_split(*load(options.data), test_size=0.2, random_state=0)
            yield [name, ours(loss, *split), theirs(loss, *split)]
    if options.only in (name := "Fashion-MNIST"):
        (X, y), (X_test, y_test) = fashion.load(), fashion.load("t10k")
        yield [name, ours("softmax", X, X_test, y, y_test), ""]


def run(options: Options) -> None:
    header = ["Held-out score", "gdcore, over three seeds", "scikit-learn's MLP"]
    print_table("A network with no settings", header, rows(options))
