"""Tables as they are loaded: from one to a fit against glum, and predictions for one row."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.contest import GAP, Contest, glum_peer
from benchmarks.harness import Options, duration, print_table, race, versus
from gdcore.estimators import GDClassifier

ROWS, NUMBERS, LEVELS = 300_000, 6, {"postcode": 3_900, "make": 80, "region": 15, "fuel": 5}


def policies() -> tuple[pd.DataFrame, np.ndarray]:
    """Made-up counts, with categories as text. A few levels are common and most are rare."""
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(ROWS, NUMBERS))
    frame, scores = pd.DataFrame(numbers).add_prefix("x"), numbers @ rng.normal(0, 0.1, NUMBERS)
    for name, count in LEVELS.items():
        shares = 1 / np.arange(10, count + 10)
        codes = rng.choice(count, ROWS, p=shares / shares.sum())
        frame[name] = np.array([f"{name}-{i:04}" for i in range(count)])[codes]
        scores += rng.normal(0, 0.3, count)[codes]
    return frame, rng.poisson(np.exp(scores - 1)).astype(float)


class FromText:
    """glum takes categories, so its time includes the cast."""

    def __init__(self, solver: str, **settings: Any) -> None:
        self._model = glum_peer("poisson", ROWS, solver)(**settings)

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> Any:
        return self._model.fit(X.astype(dict.fromkeys(LEVELS, "category")), y)


def fits(options: Options) -> Iterator[list[str]]:
    if options.only not in "fit":
        return
    X, y = policies()
    contest = Contest(X, y, "poisson", {"glum, lbfgs": partial(FromText, "lbfgs")})
    yield contest.run("glum's fastest solver", options.rounds)[1]
    # Each of its iterations takes seconds, so it is not tuned, and has one round.
    timings = race({"gdcore": contest.ours}, options.rounds)
    default = FromText("auto", tol=1e-4, max_iter=100)
    timings |= race({"glum": partial(default.fit, X, y)}, 1, warm_up=False)
    model, gap = timings["glum"].answer, contest.gap(timings["gdcore"].answer)
    theirs = contest.gap(np.append(model.coef_, model.intercept_))
    settings = f"its defaults, {model.n_iter_} iterations, a gap of {theirs:.0e}"
    seconds = duration(timings["gdcore"].seconds)
    yield ["glum's default solver", seconds, f"{gap:.0e}", versus(timings, "glum"), settings]


def predictions(options: Options) -> Iterator[list[str]]:
    if options.only not in "predict":
        return
    path = options.data / "tabular/adult-train.csv.gz"
    frame = pd.read_csv(path, header=None, skipinitialspace=True).add_prefix("x")
    rich, is_number = (
        frame.pop("x14") == ">50K",
        partial(make_column_selector, dtype_include="number"),
    )
    coder = make_column_transformer(
        (StandardScaler(), is_number()), remainder=OneHotEncoder(), sparse_threshold=0
    )
    theirs = make_pipeline(coder, LogisticRegression(max_iter=1000)).fit(frame, rich)
    ours, row, array = GDClassifier().fit(frame, rich), frame[:1], coder.transform(frame)
    rows = {
        "pandas": row,
        "pandas, with categories": frame.astype(
            dict.fromkeys(frame.select_dtypes("str"), "category")
        )[:1],
        "polars": pl.from_pandas(row),
        "Arrow": pa.Table.from_pandas(row, preserve_index=False),
    }
    cases = {name: (ours, each, theirs, row) for name, each in rows.items()}
    cases["An array"] = GDClassifier().fit(array, rich), array[:1], theirs[-1], array[:1]
    for name, (model, X, peer, its_X) in cases.items():
        calls = {"gdcore": partial(model.predict, X), "peer": partial(peer.predict, its_X)}
        timings = race(calls, options.rounds, 1000 if name == "An array" else 30)
        if timings["gdcore"].answer != timings["peer"].answer:
            raise AssertionError(f"the predictions differ on {name}")
        yield [name, duration(timings["gdcore"].seconds), versus(timings, "peer")]


def run(options: Options) -> None:
    title = f"From {ROWS:,} raw rows with {sum(LEVELS.values()):,} levels to a gap of {GAP:g}"
    print_table(title, ["Against", "gdcore", "Its gap", "glum", "Its settings"], fits(options))
    print_table(
        "predict on one row of Adult", ["X", "gdcore", "scikit-learn"], predictions(options)
    )
