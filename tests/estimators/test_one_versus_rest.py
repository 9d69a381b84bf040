import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gdcore as gd
from gdcore.estimators import GDClassifier, _each_task


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_model_is_that_of_its_class_against_the_rest(dtype, rng):
    X, y = rng.normal(size=(90, 3)).astype(dtype), rng.integers(3, size=90)
    weights, offset = rng.random(90), rng.normal(size=(90, 3))
    model = GDClassifier("squared_hinge", l2=1e-4).fit(X, y, weights, offset=offset)
    for k, found in enumerate(model.result_):
        given = {"sample_weight": weights, "offset": offset[:, k]}
        alone = gd.Linear(X, y == k, "squared_hinge", l2=model.l2, **given)
        assert_array_equal(found.x, gd.minimize(alone).x)


def test_the_classes_share_max_seconds(rng):
    """Each run reports its own seconds. Alone, each would take all of `max_seconds`."""
    X, y = rng.normal(size=(400, 3)), np.arange(400) % 8
    model = GDClassifier("hinge", optimizer=gd.SGD(1e-3), epochs=10**9, max_seconds=0.08).fit(X, y)
    allowed = [float(result.message.rpartition("=")[2]) for result in model.result_]
    assert sum(allowed) < 0.0801


def test_time_that_one_class_leaves_goes_to_the_others(monkeypatch):
    monkeypatch.setattr(_each_task.core, "seconds", iter([100, 100, 101, 110, 113]).__next__)
    assert list(_each_task._time_shares(12, 4)) == pytest.approx([3, 11 / 3, 1, 0], abs=1e-6)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_the_classes_share_one_coded_table(method, rng):
    table, y = pd.DataFrame(rng.normal(size=(10_000, 20))), np.arange(10_000) % 30
    model = GDClassifier("hinge", optimizer=gd.SGD(), epochs=1, class_weight={0: 2})
    options = {"classes": y} if method == "partial_fit" else {}
    getattr(model, method)(table, y, **options)  # imports what it needs
    tracemalloc.start()
    getattr(model, method)(table, y, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * table.to_numpy().nbytes


@pytest.mark.parametrize(
    "parameters",
    [{}, {"fit_intercept": False}, {"hidden": (5, 4), "epochs": 9}, {"early_stopping": True}],
    ids=str,
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_saved_model_gives_the_labels(parameters, dtype, rng, tmp_path):
    X, offset = rng.normal(size=(90, 3)).astype(dtype), rng.normal(size=(90, 3))
    y = np.array(["a", "b", "c"])[(X + rng.normal(size=X.shape)).argmax(axis=1)]
    model = GDClassifier("squared_hinge", **parameters).fit(X, y, offset=offset)
    for _ in range(2):
        model.result_.save(tmp_path / "model")
        saved = gd.load(tmp_path / "model")
        assert_array_equal(saved.model.predict(X, offset), model.predict(X, offset=offset))
        scores = model.decision_function(X, offset=offset)
        assert_allclose(saved.model.decision_function(X, offset), scores, 0, 1e-5)
        assert saved.loss == sum(each.loss for each in model.result_)
        last = sum(each.history["loss"][-1] for each in model.result_)
        assert saved.history["loss"][-1] == pytest.approx(last)
        model.set_params(early_stopping=False).partial_fit(X, y, offset=offset)


def test_a_path_gives_the_labels():
    X, y = np.tile(np.eye(3), (9, 1)), np.tile(["a", "b", "c"], 9)
    path = GDClassifier("squared_hinge", l2="cv").fit(X, y).path_
    assert_array_equal(path.model(path.best).predict(X), y)


@pytest.mark.parametrize("intercept", [False, True])
def test_a_stream_of_several_labels_is_saved_as_one_run(intercept, rng, tmp_path):
    X = rng.normal(size=(50, 2))
    model = GDClassifier(fit_intercept=intercept).partial_fit(X, X > 0)
    model.result_.save(tmp_path / "model")
    saved = gd.load(tmp_path / "model")
    assert_array_equal(saved.model.predict(X), model.predict(X))
    problem = gd.Linear(X, X > 0, "logistic", intercept=intercept)
    resumed = gd.resume(saved, problem, optimizer=gd.SGD(1e-12), epochs=1)
    assert_allclose(resumed.model.coef, model.coef_)
