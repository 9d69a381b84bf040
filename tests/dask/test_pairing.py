"""X, y, weights and offsets from one Dask DataFrame keep their rows together."""

import logging

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import gdcore as gd
from gdcore.estimators import GDClassifier, GDRegressor

ROWS = 600


def unseeded_half(part):
    return part[np.random.default_rng().random(len(part)) < 0.5]


def unseeded_mask(part):
    return pd.Series(np.random.default_rng().random(len(part)) < 0.5, part.index)


def merged(frame):
    keys = dd.from_pandas(pd.DataFrame({"k": np.arange(7), "extra": 1.0}), npartitions=3)
    return frame.merge(keys, on="k", broadcast=False)


REORDERINGS = {
    "merge": merged,
    "merge and filter": lambda frame: (both := merged(frame))[both["b"] > -1],
    "shuffle": lambda frame: frame.shuffle("k"),
    "set_index": lambda frame: frame.set_index("k"),
    "sort_values": lambda frame: frame.sort_values("k"),
    "random filter": lambda frame: frame.map_partitions(unseeded_half),
    "random order": lambda frame: frame.map_partitions(lambda part: part.sample(frac=1)),
    "random mask": lambda frame: frame[frame.map_partitions(unseeded_mask)],
}


@pytest.fixture
def table(rng):
    a, b, offset = rng.normal(size=(3, ROWS))
    y, outlier = 3 * a + offset, rng.random(ROWS) < 0.2
    columns = {"k": rng.integers(7, size=ROWS), "a": a, "b": b, "offset": offset, "y": y}
    return pd.DataFrame(columns | {"spoiled": y + 50 * outlier, "weight": 1.0 - outlier})


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(params=["merge", "random filter"])
def frame(request, table):
    return REORDERINGS[request.param](dd.from_pandas(table, npartitions=4))


def assert_paired(frame):
    """y is 3a plus the offset, in every row that has weight."""
    X, offset = frame[["a", "b"]], frame["offset"]
    model = GDRegressor().fit(X, frame["spoiled"], frame["weight"], offset=offset)
    assert_allclose(model.coef_, [3, 0], atol=1e-9)
    assert model.score(X, frame["spoiled"], frame["weight"], offset=offset) == pytest.approx(1)
    with pytest.raises(ValueError, match=r"could not be paired.*df.persist\(\)"):
        model.predict(X, offset=offset)
    held = frame.persist()
    predicted = model.predict(held[["a", "b"]], offset=held["offset"])
    assert_allclose(predicted.compute(), held["y"].compute(), atol=1e-9)


@pytest.mark.parametrize("frame", REORDERINGS, indirect=True)
def test_a_linear_objective(frame):
    given = {"sample_weight": frame["weight"], "offset": frame["offset"]}
    objective = gd.Linear(frame[["a", "b"]], frame["spoiled"], **given)
    assert objective.value_and_grad([3, 0, 0])[0] < 1e-25


def test_a_regressor_with_weights_and_offsets(frame):
    assert_paired(frame)


def test_on_a_cluster(table, client):
    with (
        client.as_current(),
        dask.config.set({"scheduler": client, "dataframe.shuffle.method": "p2p"}),
    ):
        assert_paired(merged(dd.from_pandas(table, npartitions=3)).map_partitions(unseeded_half))


def test_a_validation_set_and_a_score_without_offsets(frame):
    X, y = frame[["a", "offset", "k"]].drop(columns="k"), 2 * frame["y"]
    model = GDRegressor().fit(X, y, X_val=X, y_val=y)
    assert model.result_.history["validation_loss"][-1] < 1e-18
    assert model.score(X, y) == pytest.approx(1)


def test_balanced_classes_weigh_the_rows_that_are_fitted(frame):
    """With no column that varies, the intercept is the log ratio of the classes' weights."""
    model = GDClassifier(class_weight="balanced", tol=1e-12)
    model.fit(0 * frame[["a"]], frame["a"] > 1, frame["b"] ** 2)
    assert_allclose(model.intercept_, 0, atol=1e-9)


def test_a_classifier(frame):
    X, y = frame[["a", "b"]], frame["a"] > 0.5
    assert GDClassifier(class_weight={True: 2}).fit(X, y).score(X, y) > 0.97


def test_only_the_columns_in_use_are_read(table):
    asked = []

    def read(part, columns=None):
        asked.append(columns)
        return table[columns or table.columns]

    frame = dd.from_map(read, range(2), meta=table.iloc[:0]).shuffle("k")
    gd.Linear(frame[["a", "b"]], frame["y"] > 0, "logistic")
    assert [sorted(columns) for columns in asked] == [["a", "b", "k", "y"]] * 2


@pytest.mark.parametrize(
    "separate",
    [
        lambda X, y: (X.to_dask_array(lengths=True), y.to_dask_array(lengths=True)),
        lambda X, y: (X, y.values),
        lambda X, y: (X, y.compute()),
        lambda X, y: (X.compute(), y),
    ],
)
@pytest.mark.parametrize("frame", ["shuffle", "sort_values", "random order"], indirect=True)
def test_rows_that_were_shuffled_apart_are_refused(separate, frame):
    with pytest.raises(ValueError, match=r"the rows of X and y may not pair up.*persist"):
        gd.Linear(*separate(frame[["a", "offset"]], frame["y"]))
    frame = frame.persist()
    objective = gd.Linear(*separate(frame[["a", "offset"]], frame["y"]))
    assert objective.value_and_grad([3, 1, 0])[0] < 1e-25


@pytest.mark.parametrize("frame", REORDERINGS, indirect=True)
def test_predictions_in_an_order_that_may_change_are_refused(frame, table):
    model = GDRegressor().fit(table[["a", "offset"]].to_numpy(), table["y"])
    for predict in (model.predict, model.result_.model.predict):
        with pytest.raises(ValueError, match="could not be paired"):
            predict(frame[["a", "offset"]].values)


def test_a_function_that_repeats_itself_and_slices_of_one_array_pass(table):
    frame = dd.from_pandas(table, npartitions=4).map_partitions(lambda part: part[::-1])
    X, y = frame[["a", "offset"]], frame["y"]
    assert_allclose(GDRegressor().fit(X.values, y.values).predict(X.values), y.compute())
    both = frame.shuffle("k")[["a", "offset", "y"]].to_dask_array()
    assert_allclose(GDRegressor().fit(both[:, :2], both[:, 2]).coef_, [3, 1])
