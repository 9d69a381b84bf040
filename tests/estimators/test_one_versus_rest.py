import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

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
