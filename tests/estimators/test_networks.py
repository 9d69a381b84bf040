import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import gdcore as gd
from gdcore.estimators import GDClassifier, GDRegressor


@pytest.fixture
def saddle(rng):
    """No linear model explains any of it."""
    clean = rng.normal(size=(4000, 2))
    return clean * [1e-4, 1e4] + [0, 1e6], 1e3 * clean.prod(axis=1) + 5e4


def stream(model, X, y, chunks, **options):
    for rows in np.array_split(np.arange(len(y)), chunks):
        model.partial_fit(X[rows], y[rows], **options)
    return model


def test_it_is_minimize_on_a_network(saddle):
    X, y = saddle[0], saddle[1] > 5e4
    layers = {"hidden": (16, 8), "activation": "tanh", "dropout": 0.1, "l2": 0}
    model = GDClassifier(**layers, epochs=10, random_state=5).fit(X, np.where(y, "up", "down"))
    result = gd.minimize(gd.Network(X, y, "logistic", **layers), epochs=10, seed=5)
    assert_array_equal(model.predict_proba(X), result.model.predict_proba(X))
    assert np.mean((model.predict(X) == "up") == y) > 0.9
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_a_stream_of_raw_columns(saddle, form):
    X, y = form(saddle[0]), saddle[1]
    model = stream(GDRegressor(hidden=32), X, y, 20)
    assert model.score(X, y) > 0.9
    last = slice(3800, None)
    assert model.result_.loss == pytest.approx(np.mean((model.predict(X[last]) - y[last]) ** 2) / 2)


def test_a_stream_is_free_of_units_and_survives_a_pickle(saddle):
    X, y = saddle[0][:400], saddle[1][:400] > 5e4
    first, second = (
        stream(GDClassifier(hidden=8, l2=0), each, y, 4, classes=[0, 1]) for each in (X, X * 1e3)
    )
    assert_allclose(first.predict_proba(X), second.predict_proba(X * 1e3), atol=1e-6)
    copy = pickle.loads(pickle.dumps(first))
    assert_array_equal(stream(copy, X, y, 2).result_.x, stream(first, X, y, 2).result_.x)


def test_a_stream_or_a_warm_start_goes_on_from_a_fit(saddle):
    X, y = saddle
    model = GDRegressor(hidden=32, epochs=10, warm_start=True).fit(X, y)
    before = model.score(X, y)
    assert stream(model, X[:20], y[:20], 20).score(X, y) > before - 0.01
    assert model.fit(X, y).score(X, y) > before > 0.9


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"hidden": 4, "l1": 0.1}, "l1 must be 0"),
        ({"hidden": 4, "fit_intercept": False}, "fit_intercept must be True"),
        ({"hidden": (4, 0)}, "hidden must be at least 1"),
        ({"dropout": 0.5}, "dropout needs hidden layers"),
        ({"hidden": 4, "warm_start": True}, "changed the kind of model"),
    ],
)
def test_refusals(saddle, parameters, message):
    with pytest.raises(ValueError, match=message):
        GDRegressor().fit(*saddle).set_params(**parameters).fit(*saddle)
