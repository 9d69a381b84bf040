"""Paths, summaries, exported models, and the estimators' newer kinds of state."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import clone

import gdcore as gd
from gdcore.estimators import GDClassifier, GDRegressor
from tests.c import test_model as c_model
from tests.saved.cases.case import Case, noise, pickled
from tests.saved.cases.results import GRADES, WIDE, as_file
from tests.saved.runs import SCORE, TABLE, X

GAPS = pd.DataFrame(
    {
        "size": np.where(np.arange(40) % 7, X[:, 0], np.nan),
        "colour": pd.Categorical(["red", "blue", None, "green"] * 10),
    }
)
TARGETS = np.c_[SCORE, SCORE**2]
LENIENT = {"missing": "indicate", "unseen": "average"}

PATHS = {
    "lasso": (partial(gd.Linear, X, SCORE), {}),
    "folds": (partial(gd.Linear, X, GRADES, "softmax"), {"cv": 3, "l1_ratio": 0.5}),
    "targets": (partial(gd.Linear, X, TARGETS), {"cv": 2, "l1_ratio": 0}),
}
MODELS = {
    "tweedie": partial(gd.Linear, X, np.exp(SCORE), gd.losses.Tweedie(1.5)),
    "signs": partial(gd.Linear, WIDE, np.sign(SCORE), "hinge"),
    "table": partial(gd.Linear, GAPS, GRADES, "softmax", **LENIENT),
    "labels": partial(gd.Linear, X, TARGETS > 1, "logistic"),
    "network": partial(gd.Network, TABLE, GRADES, "softmax", hidden=(4, 3), activation="tanh"),
    "float32-network": partial(gd.Network, X.astype(np.float32), SCORE, hidden=(4,)),
}
# Each is an estimator, its X and y, and whether it meets them in chunks.
ESTIMATORS = {
    "cross-validated": (GDClassifier(l2="cv"), TABLE, GRADES, False),
    "cross-validated-l1": (GDRegressor(l1="cv"), X, SCORE, False),
    "targets": (GDRegressor(l2=0.01), X, TARGETS, False),
    "labels": (GDClassifier(l2=0.01), X, TARGETS > 1, False),
    "gaps": (GDRegressor(l2=0.01, **LENIENT), GAPS, SCORE, False),
    "gaps-stream": (GDClassifier(l2=0.01, **LENIENT), GAPS, GRADES, True),
    "targets-stream": (GDRegressor(l2=0.01), X, TARGETS, True),
    "poisson-stream": (GDRegressor("poisson", l2=0.01), X, np.exp(SCORE / 2), True),
    "lazy-stream": (GDClassifier(optimizer=gd.Adam(0.1, lazy=True), l2=0.01), WIDE, GRADES, True),
}


def path_case(objective, options):
    def use(path):
        scored = [path.validation_losses, path.best, path.best_1se] if "cv" in options else []
        fields = path.strengths, path.coefs, path.intercepts, path.losses, path.converged
        return [*fields, *scored, path.model(3).decision_function(X)]

    return pickled(lambda: gd.path(objective(), strengths=5, **options), use)


def summary():
    objective = gd.Linear(TABLE, SCORE > 0, "logistic")
    return gd.summary(objective, gd.minimize(objective), errors="robust")


def read_summary(table):
    assert table.names.tolist() == ["size", "colour=green", "colour=red", "intercept"]
    assert all(name in str(table) and name in table._repr_html_() for name in table.names)
    frame = table.to_frame()[["coef", "errors", "p", "low", "high"]]
    return [frame.to_numpy(), table.deviance, table.level, len(table.notes)]


def export_case(objective):
    def write():
        return as_file(gd.minimize(objective(), optimizer=gd.Adam(0.1), epochs=3).model.export)

    def use(stored):
        handle = c_model.load(stored)
        rows = noise(5, int(handle["features"]))
        outputs = [output for output in c_model.OUTPUTS if handle[output]]
        return [c_model.predict(handle, output, rows) for output in outputs]

    return Case(write, use)


def estimator_cases(name, estimator, rows, y, streams):
    def learn(estimator):
        is_multiclass = isinstance(estimator, GDClassifier) and y.ndim == 1
        return estimator.partial_fit(rows, y, **{"classes": np.unique(y)} if is_multiclass else {})

    def fitted():
        return learn(learn(clone(estimator))) if streams else clone(estimator).fit(rows, y)

    def answers(estimator):
        return [getattr(estimator, "decision_function", estimator.predict)(rows)]

    def attributes(estimator):
        return [*answers(estimator), estimator.coef_, estimator.intercept_]

    cases = {f"estimator/{name}": pickled(fitted, attributes)}
    if streams:  # whose steps a later release may improve
        cases[f"next-chunk/{name}"] = pickled(fitted, lambda each: answers(learn(each)), 0.1)
    return cases


CASES = {"summary": pickled(summary, read_summary)}
CASES |= {f"path/{name}": path_case(*each) for name, each in PATHS.items()}
CASES |= {f"export/{name}": export_case(each) for name, each in MODELS.items()}
for name, each in ESTIMATORS.items():
    CASES |= estimator_cases(name, *each)
