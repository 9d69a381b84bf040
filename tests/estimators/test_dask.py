import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from gdcore.estimators import GDClassifier, GDRegressor

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

CHUNKS = (70, 0, 100, 30)


@pytest.fixture
def never_gathered(monkeypatch):
    """Fails the test if a collection is brought whole to this process."""

    def refuse(*arguments, **options):
        pytest.fail("a Dask collection was gathered")

    def guard(*collections):
        for kind in {type(each) for each in collections}:
            original = kind.compute
            monkeypatch.setattr(
                kind,
                "compute",
                lambda self, original=original, **options: (
                    refuse if any(self is each for each in collections) else original
                )(self, **options),
            )

    return guard


@pytest.fixture
def data(rng):
    """Sorted by label, so that blocks lack classes."""
    X = rng.normal(size=(200, 3))
    y = (X + rng.gumbel(size=(200, 3))).argmax(axis=1)
    return X[np.argsort(y)], np.array(["ash", "elm", "oak"])[np.sort(y)]


@pytest.mark.parametrize(
    "model",
    [GDClassifier(class_weight="balanced"), GDClassifier("squared_hinge", class_weight={"oak": 3})],
    ids=repr,
)
def test_arrays(data, rng, model, never_gathered):
    (X, y), weights, offset = data, rng.random(200), rng.normal(size=(200, 3))
    expected = clone(model).fit(X, y, weights, offset=offset)
    remote = da.from_array(X, (CHUNKS, 2)), da.from_array(y, 64), da.from_array(weights, 90)
    never_gathered(*remote)
    found = clone(model).fit(*remote, offset=da.from_array(offset, 150))
    assert_allclose(found.coef_, expected.coef_, atol=1e-4)
    assert found.n_features_in_ == 3
    labels = found.predict(remote[0], offset=offset)
    assert dask.is_dask_collection(labels)
    assert_array_equal(labels.compute(), expected.predict(X, offset=offset))


def test_tables(data, rng, never_gathered):
    table = pd.DataFrame(data[0], columns=list("abc"))
    table["town"], table["tree"] = pd.Categorical(rng.choice(["x", "y"], 200)), data[1]
    remote = dd.from_pandas(table, npartitions=3)
    X, y = remote.drop(columns="tree"), remote["tree"]
    local = table.drop(columns="tree")
    never_gathered(X)
    found, expected = (
        GDClassifier(class_weight="balanced").fit(*each) for each in ((X, y), (local, data[1]))
    )
    assert found.feature_names_in_.tolist() == ["a", "b", "c", "town"]
    assert_allclose(found.predict_proba(X).compute(), expected.predict_proba(local), atol=1e-4)
    assert found.score(X, y) == expected.score(local, data[1])


def test_regression_with_a_validation_set(data):
    X = da.from_array(data[0], 80)
    y = X @ np.array([1.0, 2, 3])
    model = GDRegressor(early_stopping=True).fit(X, y, X_val=X[:50], y_val=y[:50])
    assert_allclose(model.coef_, [1, 2, 3])
    assert model.score(X, y) == pytest.approx(1)
    with pytest.raises(ValueError, match="needs X_val"):
        model.fit(X, y)
    with pytest.raises(ValueError, match="use fit"):
        GDRegressor().partial_fit(X, y)


def test_a_local_x_may_have_dask_targets(data):
    X, y = data[0], data[0] @ [1.0, 2, 3]
    lazy = da.from_array(y, 80)
    found, expected = (GDRegressor(early_stopping=True).fit(X, each, each**2) for each in (lazy, y))
    assert_array_equal(found.coef_, expected.coef_)
