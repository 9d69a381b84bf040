"""`penalty_weights` and `coef_bounds`, against closed forms, SciPy and scikit-learn."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import lsq_linear
from sklearn.linear_model import ElasticNet

import gdcore as gd
from gdcore.estimators import GDClassifier, GDRegressor
from tests.dask.spread import ROWS, spread

LAYOUTS = {"dense": np.asarray, "sparse": scipy.sparse.csr_array, "dask": spread}
DESCENT = {"optimizer": gd.Nesterov(0.1), "epochs": 400}


@pytest.fixture
def data(rng):
    X = rng.normal(size=(ROWS, 5)) * (rng.random((ROWS, 5)) < 0.8)
    return X, X @ [2, -1, 0.5, 0, 0.02] + 1 + rng.normal(size=ROWS) / 3


@pytest.fixture
def table(rng):
    frame = pd.DataFrame(
        {"a": rng.normal(size=90), "g": pd.Categorical(list("xyz") * 30), "b": rng.normal(size=90)}
    )
    return frame, (frame.a - frame.b + frame.g.cat.codes).to_numpy()


def ridge(X, y, strengths):
    centred = X - X.mean(axis=0)
    return np.linalg.solve(
        centred.T @ centred / len(y) + np.diag(strengths), centred.T @ y / len(y)
    )


@pytest.mark.parametrize(
    ("layout", "options"),
    [(layout, {"optimizer": each}) for layout in LAYOUTS for each in ("auto", gd.Newton())]
    + [("dense", DESCENT), ("sparse", DESCENT)],
    ids=str,
)
def test_ridge_with_a_factor_for_each_column(layout, options, data):
    (X, y), factors = data, np.array([0, 1, 5, 0.1, 2])
    problem = gd.Linear(LAYOUTS[layout](X), y, l2=0.5, penalty_weights=factors)
    assert_allclose(gd.minimize(problem, **options).model.coef, ridge(X, y, factors / 2), atol=1e-6)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_standardized_elastic_net_is_the_same_in_any_units(layout, data, rng):
    (X, y), weights = data, rng.integers(4, size=ROWS)
    repeated = np.repeat(X, weights, axis=0)
    spreads = repeated.std(axis=0)
    peer = ElasticNet(0.2, l1_ratio=0.5, tol=1e-12).fit(repeated / spreads, np.repeat(y, weights))
    units = np.array([1e-6, 1, 1e7, 1e4, 1e5])
    given = {"l1": 0.1, "l2": 0.1, "sample_weight": weights, "penalty_weights": "standardized"}
    coef = gd.minimize(gd.Linear(LAYOUTS[layout](X * units), y, **given)).model.coef
    assert_allclose(coef * units * spreads, peer.coef_, atol=1e-4)
    assert (coef == 0).tolist() == (peer.coef_ == 0).tolist() == [False] * 3 + [True] * 2


@pytest.mark.parametrize("intercept", [True, False])
def test_a_constant_column_is_zero_or_else_the_intercept(intercept, data):
    X, y = data
    given = {"l2": 0.3, "penalty_weights": "standardized", "intercept": intercept}
    coef = gd.minimize(gd.Linear(np.column_stack([X, np.full(ROWS, 0.1)]), y, **given)).model.coef
    wanted = ridge(X, y, 0.3 * X.var(axis=0))
    level = 0 if intercept else 10 * np.mean(y - X @ wanted)
    assert_allclose(coef, [*wanted, level], atol=1e-5)


@pytest.mark.parametrize(
    ("layout", "options"), [*((each, {}) for each in LAYOUTS), ("sparse", DESCENT)], ids=str
)
def test_bounds_spare_the_intercept(layout, options, data):
    X, y = data[0], data[1] - 9
    wanted = lsq_linear(
        np.column_stack([X, np.ones(ROWS)]), y, ([0] * 5 + [-np.inf], [1] * 5 + [np.inf]), "bvls"
    )
    found = gd.minimize(gd.Linear(LAYOUTS[layout](X), y, coef_bounds=(0, 1)), **options)
    assert_allclose(found.x, wanted.x, atol=1e-4)


@pytest.mark.parametrize("options", [{}, DESCENT], ids=str)
def test_a_nonnegative_lasso(options, data):
    peer = ElasticNet(0.05, l1_ratio=1, positive=True, tol=1e-12).fit(*data)
    found = gd.minimize(gd.Linear(*data, l1=0.05, coef_bounds=(0, None)), **options)
    assert_allclose(found.model.coef, peer.coef_, atol=1e-4)


@pytest.mark.parametrize(
    "weights",
    [
        {"g": 3, "b": 0},
        {"g=x": 3, "g=y": 3, "g": 9, "g=z": 3, "b": 0},
        [1, 3, 0],
        [1, 3, 3, 3, 0],
        pd.Series({"b": 0, "a": 1, "g": 3}),
    ],
    ids=["names", "levels", "columns", "coded", "series"],
)
def test_a_name_covers_its_levels(weights, table):
    frame, y = table
    coded = np.column_stack([frame.a, np.eye(3)[frame.g.cat.codes], frame.b])
    model = GDRegressor(l2=0.1, penalty_weights=weights).fit(frame, y)
    assert_allclose(model.coef_, ridge(coded, y, [0.1, 0.3, 0.3, 0.3, 0]), atol=1e-6)


def test_names_on_dask_and_numbers_for_an_array(table):
    frame, y = table
    given = {"l2": 0.01, "penalty_weights": {"g": 5}, "coef_bounds": {"b": (-0.5, None)}}
    local = gd.minimize(gd.Linear(frame, y, **given))
    assert local.model.coef[-1] == -0.5
    assert_allclose(
        gd.minimize(gd.Linear(dd.from_pandas(frame, 3), y, **given)).x, local.x, atol=1e-4
    )
    array = gd.Linear(frame[["a", "b"]].to_numpy(), y, coef_bounds={1: (-0.5, None)})
    assert gd.minimize(array).x[1] == -0.5


@pytest.mark.parametrize("weights", [{"g=z": 7, "b": 0}, "standardized"], ids=str)
def test_a_recoded_table_keeps_each_column_its_own(weights, table):
    frame, y = table
    given = {"l2": 0.1, "penalty_weights": weights, "coef_bounds": {"a": (None, 0.2)}}
    first = gd.minimize(gd.Linear(frame, y, **given), optimizer=gd.SGD(0.1), epochs=3)
    chunk, y = frame[frame.g != "x"], y[frame.g != "x"]
    other = chunk.assign(g=chunk.g.cat.remove_unused_categories())[["b", "g", "a"]]
    stored = pickle.loads(pickle.dumps(gd.Linear(other, y, **given)))
    wanted = gd.resume(first, gd.Linear(chunk, y, **given), epochs=20)
    assert_array_equal(gd.resume(first, stored, epochs=20).x, wanted.x)
    assert wanted.x[0] == 0.2


@pytest.mark.parametrize("layout", ["dense", "sparse"])
@pytest.mark.parametrize("optimizer", ["auto", gd.SGD(0.05)], ids=str)
def test_a_stream_keeps_to_its_bounds_and_factors(optimizer, layout, data):
    X, y = data
    given = {"penalty_weights": [0, 0, 100, 0, 0], "coef_bounds": {0: (0.5, 1.5)}}
    model = GDRegressor(l1=0.1, optimizer=optimizer, batch_size=4, **given)
    for rows in np.array_split(np.tile(np.arange(ROWS), 4), 20):
        model.partial_fit(LAYOUTS[layout](X[rows]), y[rows])
        assert 0.5 <= model.coef_[0] <= 1.5
    assert_allclose(model.coef_[:3], [1.5, -1, 0], atol=0.15)


def test_a_stream_is_standardized_by_all_its_rows_so_far(data):
    X, y = data
    given = {"l2": 1.0, "penalty_weights": "standardized", "optimizer": gd.SGD(0.1)}
    model = GDRegressor(**given).fit(X[:-1], y[:-1])
    coef, error = model.coef_, model.predict(X[-1:])[0] - y[-1]
    model.partial_fit(X[-1:], y[-1:])
    assert_allclose(model.coef_, coef - 0.1 * (error * X[-1] + X.var(axis=0) * coef))


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_every_class_has_the_bounds(loss, data):
    X, y = data
    model = GDClassifier(loss, l2=0.01, coef_bounds=(0, None)).fit(X, np.digitize(y, [0, 2]))
    assert model.coef_.min() == 0 < model.coef_.max()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"penalty_weights": "standard"}, "must be one of 'standardized'"),
        ({"penalty_weights": [1, 2]}, r"shape \(2,\), but X has 3 columns, coded as 5"),
        ({"penalty_weights": {"c": 1}}, "names 'c', but the columns of X are"),
        ({"penalty_weights": {"g=y": -1}}, "is -1 for column 'g=y'"),
        ({"penalty_weights": [1, np.nan, 1]}, "is nan for column 'g=x'"),
        ({"penalty_weights": {"a": [1, 2]}}, "must be a number"),
        ({"coef_bounds": 0}, "must be a pair"),
        ({"coef_bounds": {"a": 0}}, r"coef_bounds\['a'\] must be a pair"),
        ({"coef_bounds": {"b": (1, 0)}}, r"is \(1, 0\) for column 'b'"),
        ({"coef_bounds": [(0, 1), (0, 1)]}, "not a pair for each column"),
    ],
)
def test_refusals(given, message, table):
    with pytest.raises((TypeError, ValueError), match=message):
        gd.Linear(*table, **given)


def test_methods_that_cannot_honour_them_say_so(data):
    problem = gd.Linear(*data, coef_bounds=(0, None))
    with pytest.raises(ValueError, match="Newton takes no bounds"):
        gd.minimize(problem, optimizer=gd.Newton())
    with pytest.raises(ValueError, match="is on its bound"):
        gd.covariance(problem, gd.minimize(problem).x)
    with pytest.raises(ValueError, match="are for linear models"):
        GDRegressor(hidden=(3,), penalty_weights="standardized").fit(*data)


def test_a_series_goes_by_its_labels_and_names_do_not_clash(rng):
    def coef(X, weights):
        problem = gd.Linear(X, y, l2=1e9, penalty_weights=weights, missing="indicate")
        return gd.minimize(problem).model.coef

    A = rng.normal(size=(50, 2))
    y = A @ [2, -2]
    for X, free in ((pd.DataFrame(A, columns=[2024, 2023]), 2023), (A, 1)):
        weights = pd.Series({free: 0, free - 1 if free == 1 else 2024: 1})
        assert_allclose(coef(X, weights), [0, np.polyfit(A[:, 1], y, 1)[0]], atol=1e-6)
    with pytest.raises(ValueError, match="names 7"):
        coef(A, pd.Series({7: 0, 8: 1}))
    gaps = np.arange(50) < 9
    X = pd.DataFrame({"a": np.where(gaps, np.nan, A[:, 0]), "a is missing": A[:, 1]})
    assert_allclose(coef(X, [1, 1, 0]), [0, 0, y[gaps].mean() - y[~gaps].mean()], atol=1e-6)
