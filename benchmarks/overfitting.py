"""A network with no settings against the linear model, on the loss of rows that neither saw."""

import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from sklearn.datasets import load_diabetes, load_svmlight_file
from sklearn.metrics import log_loss, mean_poisson_deviance, mean_squared_error

from benchmarks import tables
from benchmarks.harness import Options, print_table
from gdcore.estimators import GDClassifier, GDRegressor

HIDDEN, SPLITS, MOST_HELD_OUT = ((100,), (64, 64)), range(3), 10_000


def rare_positives(folder: Path) -> tables.Table:
    """About 5% are positive, and five of the twenty columns tell a little about which."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(17_000, 20))
    return X, (0.4 * X[:, :5].sum(axis=1) + rng.logistic(size=len(X)) > 3.3).astype(float)


def doctor_visits(folder: Path) -> tables.Table:
    from statsmodels.datasets import randhie

    study = randhie.load_pandas()
    return np.array(study.exog, float), np.array(study.endog, float)


def affairs(folder: Path) -> tables.Table:
    from statsmodels.datasets import fair

    study = fair.load_pandas()
    return np.array(study.exog, float), np.array(study.endog > 0, float)


def heart(folder: Path) -> tables.Table:
    X, y = load_svmlight_file(folder / "sparse/heart_scale")
    return X.toarray(), y


# The loader, the loss, and the rows to train on.
CASES: dict[str, tuple[Callable[[Path], tables.Table], str, int]] = {
    "heart": (heart, "logistic", 150),
    "diabetes": (lambda _: load_diabetes(return_X_y=True, scaled=False), "squared", 300),
    "breast cancer": (tables.breast_cancer, "logistic", 380),
    "ANES": (tables.anes, "logistic", 630),
    "red wine": (tables.red_wine, "logistic", 1000),
    "digits": (tables.digits, "logistic", 1200),
    "bike, a part": (tables.bike, "poisson", 1500),
    "Adult, a part": (tables.adult, "logistic", 2000),
    "Fair's survey": (affairs, "logistic", 3000),
    "RAND, a part": (doctor_visits, "poisson", 5000),
    "rare positives": (rare_positives, "logistic", 7000),
    "California": (tables.california, "squared", 14_000),
}


def held_out_loss(
    table: tables.Table, loss: str, rows: int, seed: int, hidden: tuple[int, ...]
) -> float:
    X, y = table[0].astype(np.float32), table[1]
    order = np.random.default_rng(seed).permutation(len(y))
    seen, unseen = order[:rows], order[rows:][:MOST_HELD_OUT]
    kind = GDClassifier if loss == "logistic" else GDRegressor
    model = kind(loss, hidden=hidden, random_state=seed).fit(X[seen], y[seen])
    if loss == "logistic":
        return log_loss(y[unseen], model.predict_proba(X[unseen]), labels=model.classes_)
    metric = mean_poisson_deviance if loss == "poisson" else mean_squared_error
    return metric(y[unseen], model.predict(X[unseen]))


def rows(options: Options) -> Iterator[list[str]]:
    for name, (load, loss, count) in CASES.items():
        if options.only in name:
            table, cells = load(options.data), []
            linear = [held_out_loss(table, loss, count, seed, ()) for seed in SPLITS]
            for hidden in HIDDEN:
                ratios = [held_out_loss(table, loss, count, k, hidden) / linear[k] for k in SPLITS]
                cells.append(f"{statistics.median(ratios):.2f} ({max(ratios):.2f})")
            yield [name, f"{count:,}", *cells]


def run(options: Options) -> None:
    header = ["Data", "Rows", *(f"hidden={hidden}" for hidden in HIDDEN)]
    print_table("A network's held-out loss over the linear model's", header, rows(options))
