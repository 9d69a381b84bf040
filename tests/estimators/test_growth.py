"""A stream's first rows, its way on from `fit`, and the levels and gaps that come later."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.metrics import d2_tweedie_score

import gdcore as gd
from gdcore.estimators import GDClassifier, GDRegressor
from tests.estimators.test_streams import feed
from tests.machine import peak_bytes


@pytest.mark.parametrize("hidden", [(), 16])
@pytest.mark.parametrize("width", [3, 200])
@pytest.mark.parametrize("loss", ["squared", "poisson", "logistic"])
def test_row_by_row_it_is_soon_as_good_as_a_constant(loss, width, hidden, rng):
    X = rng.normal(size=(150, width))
    counts = rng.poisson(np.exp(X.sum(axis=1) / (2 * width**0.5) - 1))
    y = 1 * (counts > 0) if loss == "logistic" else counts
    model = (GDClassifier if loss == "logistic" else GDRegressor)(loss, hidden=hidden)
    classes, means = {"classes": [0, 1]} if loss == "logistic" else {}, []
    for row, target in zip(X[:, None], y, strict=True):
        if hasattr(model, "n_iter_"):
            means.append(model.predict_proba(row)[0, 1] if classes else model.predict(row)[0])
        model.partial_fit(row, [target], **classes)
    running = np.cumsum(y)[:-1] / np.arange(1, 150)
    ours, constant = (np.mean((each - y[1:])[30:] ** 2) for each in (means, running))
    assert ours < 1.1 * constant


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("seed", [11, 12, 13])
def test_far_values_do_not_blow_up_counts(seed, layout):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(0, 2, (20_000, 3))
    X, y = layout(X), rng.poisson(X[:, 0] ** 0.6)
    streamed, pooled = (
        d2_tweedie_score(y, model.predict(X), power=1)
        for model in (feed(GDRegressor("poisson"), X, y, 1000), GDRegressor("poisson").fit(X, y))
    )
    assert streamed > pooled - 0.05


def test_means_that_are_far_too_high_come_down_soon():
    """Without full steps on such rows, the worst of these streams scores below -10,000."""
    scores = []
    for seed in range(24):
        rng = np.random.default_rng(seed)
        X = sparse.csr_array(rng.normal(size=(6000, 200)) * (rng.random((6000, 200)) < 0.03))
        means = np.exp(X @ rng.normal(0, 0.3, 200))
        stream = feed(GDRegressor("poisson"), X[:3000], rng.poisson(means[:3000]), 100)
        scores.append(d2_tweedie_score(means[3000:], stream.predict(X[3000:]), power=1))
    assert np.median(scores) > 0.6
    assert min(scores) > -2


@pytest.mark.parametrize("size", [1, 40])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array, np.float32])
@pytest.mark.parametrize("kind", ["squared", "poisson", "targets", "logistic", "hinge", "network"])
@pytest.mark.parametrize("is_sketched", [True, False])
def test_a_narrow_chunk_leaves_a_fit_as_good_as_it_was(kind, layout, size, is_sketched, rng):
    X = np.c_[np.linspace(-3, 0.5, 3000), rng.normal(size=3000), rng.random(3000) < 0.01]
    X[-40:, 0] = 0.5 + 1e-4 * rng.normal(size=40)
    z = X @ [1, 1, 2] + 0.5 * rng.normal(size=3000)
    model, y = {
        "squared": (GDRegressor(), z),
        "poisson": (GDRegressor("poisson"), rng.poisson(np.exp(z / 2))),
        "targets": (GDRegressor(), np.c_[z, 1e6 * z]),
        "logistic": (GDClassifier(), z > -1),
        "hinge": (GDClassifier("squared_hinge"), np.digitize(z, [-2, 0])),
        "network": (GDRegressor(hidden=8), z),
    }[kind]
    X = layout(X)
    before = model.fit(X[:-40], y[:-40]).score(X, y)
    if not is_sketched:  # as 0.2.0 stored it, and as a rule's stream leaves it
        model._streams = [stream.sketched(None) for stream in model._streams]
    model = pickle.loads(pickle.dumps(model))
    for start in range(2960, 3000, size):
        model.partial_fit(X[start : start + size], y[start : start + size])
    assert model.score(X, y) > before - 0.01


@pytest.mark.parametrize("size", [1, 20])
@pytest.mark.parametrize("is_sketched", [True, False])
def test_outliers_in_a_robust_fit_do_not_lengthen_its_stream_s_steps(is_sketched, size, rng):
    X = rng.normal(size=(1200, 2))
    y = X.sum(axis=1) + 0.2 * rng.normal(size=1200)
    spoiled = np.where(np.arange(1200) % 20 == 7, 1e9, y)
    model = GDRegressor("absolute").fit(X[:1000], spoiled[:1000])
    if not is_sketched:
        model._streams = [stream.sketched(None) for stream in model._streams]
    assert feed(model, X[1000:], spoiled[1000:], size).score(X, y) > 0.95


def test_a_stream_goes_on_from_a_fit_to_a_few_rows_of_rare_columns(rng):
    X = sparse.csr_array(np.c_[rng.normal(size=500), rng.random((500, 300)) < 0.01])
    y = X[:, [0]].toarray().ravel() > 0
    assert feed(GDClassifier().fit(X[:49], y[:49]), X, y, 50).score(X, y) > 0.9


@pytest.fixture
def arrivals(rng):
    """Its first rows lack two towns and every gap, and have no value in the last two columns."""
    rows = 6000
    town = rng.choice(np.array(["Rye", "Ayr", "Ely", None]), rows)
    town[:300], kind = "Rye", rng.choice(np.array(["p", "q"], object), rows)
    a, late = rng.normal(size=(2, rows))
    is_gap, is_early = (rng.random(rows) < 0.3) & (np.arange(rows) >= 300), np.arange(rows) < 300
    y = (
        a * ~is_gap
        + 2 * is_gap
        + 3 * (town == "Ely")
        - pd.isna(town)
        + (late + (kind == "p")) * ~is_early
    )
    a[is_gap], late[is_early], kind[is_early] = np.nan, np.nan, None
    return pd.DataFrame({"town": town, "a": a, "late": 1e9 + late, "kind": kind}), y


@pytest.mark.parametrize("begins", ["partial_fit", "fit"])
@pytest.mark.parametrize(
    "model",
    [GDRegressor(), GDClassifier(), GDRegressor(l2=1e-4, penalty_weights="standardized")],
    ids=repr,
)
def test_later_levels_and_gaps_are_learned(model, begins, arrivals):
    (X, y), model = arrivals, clone(model)
    y = y > 1 if is_classifier(model) else y
    model = model.fit(X[:300], y[:300]) if begins == "fit" else feed(model, X[:300], y[:300], 100)
    model, pooled = feed(model, X[300:], y[300:], 300), clone(model).fit(X, y)
    assert set(model.result_.model.feature_names) == set(pooled.result_.model.feature_names)
    assert model.score(X, y) > pooled.score(X, y) - 0.05


@pytest.mark.parametrize("begins", ["partial_fit", "fit"])
def test_a_network_learns_them_too(begins, arrivals):
    X, y = arrivals[0][["town", "a"]], arrivals[1]
    model = getattr(GDRegressor(hidden=16), begins)(X[:300], y[:300])
    for _ in range(1 if begins == "partial_fit" else 10):
        feed(model, X[300:], y[300:], 1000)
    assert model.score(X, y) > GDRegressor().fit(X, y).score(X, y) - 0.05


@pytest.mark.parametrize("rule", [gd.Adam(0.1), gd.Adagrad(0.1), gd.Momentum(0.01)], ids=str)
@pytest.mark.parametrize("outputs", [1, 3])
def test_a_rule_takes_the_steps_of_a_stream_that_declared_its_levels(rule, outputs, rng):
    town = np.r_[["a"] * 20, rng.choice(["a", "b"], 20), rng.choice(["a", "b", "c"], 20)]
    X = pd.DataFrame({"town": town, "x": rng.normal(size=60)})
    y = rng.normal(size=(60, outputs)).squeeze()
    model = GDRegressor(optimizer=rule, batch_size=4, average=True)
    grown, declared = (
        feed(clone(model), each, y, 20) for each in (X, X.astype({"town": "category"}))
    )
    assert_allclose(grown.coef_, declared.coef_)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("width", [2, 5000])
def test_an_array_s_later_gaps_get_indicators(layout, width, rng):
    X = np.zeros((600, width))
    is_gap = (rng.random(600) < 0.3) & (np.arange(600) >= 100)
    X[:, 1] = np.where(is_gap, np.nan, rng.normal(size=600))
    assert feed(GDRegressor(), layout(X), 1.0 * is_gap, 100).score(layout(X), is_gap) > 0.9


def test_a_warm_start_learns_new_levels(arrivals):
    X, y = arrivals
    model = GDRegressor(warm_start=True).fit(X[:300], y[:300]).fit(X, y)
    assert model.score(X, y) > 0.999


def test_a_refused_chunk_leaves_the_coding_as_it_was(arrivals):
    X, y = arrivals
    model, clean = (GDRegressor().partial_fit(X[:300], y[:300]) for _ in range(2))
    with pytest.raises(ValueError, match="infinity"):
        model.partial_fit(X[300:400].assign(town="Looe", a=np.inf), y[300:400])
    assert_allclose(model.partial_fit(X, y).coef_, clean.partial_fit(X, y).coef_, 0)


def test_numbers_as_text_are_refused_once_a_stream_has_shown_enough():
    with pytest.warns(UserWarning, match="numbers as text.*fitted as a category"):
        model = GDRegressor().partial_fit(pd.DataFrame({"price": ["1,200"]}), [0])
    with pytest.raises(TypeError, match="'price' of X holds numbers as text"):
        model.partial_fit(pd.DataFrame({"price": [f"{i},200" for i in range(30)]}), np.zeros(30))


def test_new_levels_take_memory_by_the_rows_and_the_levels(rng):
    def users(prefix, count):
        return pd.DataFrame({"user": pd.Categorical([f"{prefix}{i}" for i in range(count)])})

    first, later, y = users("a", 5000), users("b", 5000), rng.normal(size=5000)
    model = GDRegressor(unseen="average").partial_fit(first, y)
    assert peak_bytes(lambda: pickle.loads(pickle.dumps(model)).partial_fit(later, y)) < 2000 * 5000
    rule = GDRegressor(unseen="average", optimizer=gd.SGD(1e3), epochs=1)
    assert peak_bytes(lambda: rule.fit(first, y, X_val=later, y_val=y)) < 8000 * 5000
    loss = np.mean((rule.predict(later) - y) ** 2) / 2
    assert rule.result_.history["validation_loss"][-1] == pytest.approx(loss, 0.01)


@pytest.mark.parametrize("model", [GDRegressor(), GDRegressor("poisson"), GDClassifier()], ids=repr)
@pytest.mark.parametrize("size", [20, 500])
def test_a_stream_learns_on_from_a_rule(model, size, rng):
    X = rng.normal(size=(6000, 3))
    y = rng.poisson(np.exp(X @ [0.4, -0.3, 0]))
    y = y > 0 if is_classifier(model) else y
    best = clone(model).fit(X, y).coef_
    model = feed(clone(model).set_params(optimizer=gd.SGD(1e-3)), X[:50], y[:50], 50)
    assert_allclose(feed(model.set_params(optimizer="auto"), X, y, size).coef_, best, atol=0.08)
