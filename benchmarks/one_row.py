"""Predictions for one row of a table as it is loaded, against a scikit-learn pipeline."""

from collections.abc import Iterator
from functools import partial

import pandas as pd
import polars as pl
import pyarrow as pa
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.harness import Options, duration, print_table, race, versus
from gdcore.estimators import GDClassifier


def predictions(options: Options) -> Iterator[list[str]]:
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
        if options.only not in name:
            continue
        calls = {"gdcore": partial(model.predict, X), "peer": partial(peer.predict, its_X)}
        timings = race(calls, options.rounds, 1000 if name == "An array" else 30)
        if timings["gdcore"].answer != timings["peer"].answer:
            raise AssertionError(f"the predictions differ on {name}")
        yield [name, duration(timings["gdcore"].seconds), versus(timings, "peer")]


def run(options: Options) -> None:
    header = ["X", "gdcore", "scikit-learn"]
    print_table("predict on one row of Adult", header, predictions(options))
