import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_breast_cancer
from sklearn.feature_extraction.text import HashingVectorizer

import gdcore as gd
from gdcore.estimators import GDClassifier, GDRegressor


def stream(model, X, y, chunks, **by_row):
    classes = {"classes": np.unique(y)} if is_classifier(model) else {}
    for rows in np.array_split(np.arange(len(y)), chunks):
        others = {name: values[rows] for name, values in by_row.items()}
        model.partial_fit(X[rows], y[rows], **classes, **others)
    return model


@pytest.fixture
def raw(rng):
    """Columns as they come, and scores that they explain."""
    clean = rng.normal(size=(3000, 4))
    rare, constant = rng.random(3000) < 0.02, np.full(3000, 0.1)
    X = np.column_stack([clean * [1e-6, 1, 1e6, 1e5] + [0, 50, 0, 1.7e9], rare, constant])
    return X, clean @ [0.5, -0.5, 0.4, 0.3] + 0.5 * rare


def targets(model, scores, rng):
    if is_classifier(model):
        return np.digitize(2 * scores + rng.logistic(size=len(scores)), [-1, 1])
    if model.loss in ("poisson", gd.losses.Tweedie()):
        return rng.poisson(200 * np.exp(scores))
    return 1e6 + 1e4 * (scores + 0.5 * rng.normal(size=len(scores)))


MODELS = [
    GDClassifier(),
    GDClassifier("hinge"),
    GDRegressor(),
    GDRegressor("absolute"),
    GDRegressor("poisson"),
    GDRegressor(gd.losses.Tweedie()),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_one_pass_over_raw_columns_comes_close_to_a_pooled_fit(raw, rng, model, form):
    X, y = form(raw[0]), targets(model, raw[1], rng)
    pooled = clone(model).set_params(l2=0).fit(X, y).score(X, y)
    assert stream(clone(model), X, y, 10).score(X, y) > pooled - 0.02


@pytest.mark.parametrize("model", [GDClassifier(l1=1e-3), GDRegressor(l2=0.1)], ids=repr)
def test_the_units_of_the_columns_do_not_matter(raw, rng, model):
    X, y = raw[0], targets(model, raw[1], rng)
    other = X * 10.0 ** rng.integers(-6, 7, 6)
    first, second = (stream(clone(model), each, y, 7) for each in (X, other))
    assert_allclose(
        first.result_.model.decision_function(X),
        second.result_.model.decision_function(other),
        rtol=1e-7,
        atol=1e-7,
    )


def test_a_row_at_a_time():
    X, y = load_breast_cancer(return_X_y=True)
    assert stream(GDClassifier(), X, y, len(y)).score(X, y) > 0.96


def test_a_column_that_widens_a_millionfold(rng):
    X = rng.normal(size=(2000, 2))
    X[:100, 1] *= 1e-6
    y = X.sum(axis=1) + rng.normal(size=2000)
    assert_allclose(stream(GDRegressor(), X, y, 20).coef_, 1, atol=0.1)


def test_a_stream_goes_on_from_a_fit(raw, rng):
    X, y = raw[0], targets(GDRegressor(), raw[1], rng)
    model = GDRegressor().fit(X[30:], y[30:])
    before = model.score(X, y)
    assert stream(model, X[:30], y[:30], 30).score(X, y) > before - 0.005


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_rows_without_weight_may_hold_anything(raw, rng, form):
    X, y, weights = raw[0], targets(GDRegressor(), raw[1], rng), np.arange(3000) % 3
    expected = stream(GDRegressor(), form(X), y, 3, sample_weight=weights).coef_
    X[weights == 0], y[weights == 0] = 1e300, -1e300
    assert_allclose(stream(GDRegressor(), form(X), y, 3, sample_weight=weights).coef_, expected)


def test_offsets(raw, rng):
    exposure = np.log(rng.uniform(1, 1000, 3000))
    y = rng.poisson(np.exp(raw[1] + exposure))
    model = stream(GDRegressor("poisson"), raw[0], y, 5, offset=exposure)
    assert model.score(raw[0], y, offset=exposure) > 0.98


@pytest.mark.parametrize("penalty", [{"l1": 0.01, "l2": 0}, {"l2": 0.05}])
def test_sparse_columns_are_penalized_between_their_rows(rng, penalty):
    X = scipy.sparse.csr_array(rng.random((4000, 40)) < 0.05, dtype=float)
    y = X[:, :4].sum(axis=1) + 0.3 * rng.normal(size=4000)
    pooled = GDRegressor(**penalty).fit(X, y).coef_
    found = stream(GDRegressor(**penalty), X, y, 40).coef_
    assert_allclose(found, pooled, atol=0.12)
    assert (found == 0).sum() >= 0.9 * (pooled == 0).sum()


def test_hashed_messages(data_folder):
    lines = (data_folder / "text/SMSSpamCollection.txt").read_text("utf-8").splitlines()
    y, messages = map(np.array, zip(*(line.split("\t", 1) for line in lines), strict=True))
    X = HashingVectorizer(n_features=2**16).transform(messages)
    pooled = GDClassifier().fit(X[:4500], y[:4500]).score(X[4500:], y[4500:])
    assert stream(GDClassifier(), X[:4500], y[:4500], 10).score(X[4500:], y[4500:]) > pooled - 0.005


def test_chunks_of_a_table_may_lack_levels_and_classes():
    first = pd.DataFrame({"town": pd.Categorical(["a", "b"] * 20, ["a", "b", "c"]), "size": 1.0})
    second = pd.DataFrame({"size": 1.0, "town": pd.Categorical(["c", "a"] * 20)})
    model = GDClassifier().partial_fit(first, ["x", "y"] * 20, classes=["z", "y", "x"])
    model.partial_fit(second, ["z", "x"] * 20)
    assert model.predict(second[:2]).tolist() == ["z", "x"]
    assert model.predict(first[:2]).tolist() == ["x", "y"]


@pytest.mark.parametrize(
    "optimizer", ["auto", gd.Adam(gd.schedules.InverseTime(0.1, decay=0.01))], ids=str
)
def test_a_pickle_goes_on_with_the_same_bits(rng, optimizer):
    X, y = rng.normal(size=(120, 3)), np.arange(120) % 3
    model = GDClassifier(optimizer=optimizer, batch_size=4, random_state=None)
    copy = pickle.loads(pickle.dumps(stream(model, X[:60], y[:60], 3)))
    assert_array_equal(
        stream(copy, X[60:], y[60:], 3).coef_, stream(model, X[60:], y[60:], 3).coef_
    )


def test_with_a_rule_each_call_is_an_epoch_of_one_run(rng):
    X, y = rng.normal(size=(50, 3)), rng.normal(size=50)
    rule = gd.Momentum(gd.schedules.Exponential(0.1, factor=0.9))
    model = GDRegressor(optimizer=rule, batch_size=8, epochs=3)
    expected = clone(model).fit(X, y).coef_
    for _ in range(3):
        model.partial_fit(X, y)
    assert_array_equal(model.coef_, expected)
    assert_array_equal(model.set_params(optimizer__lr=0.0).partial_fit(X, y).coef_, expected)


def test_weights_keep_their_meaning_from_chunk_to_chunk():
    model = GDRegressor(optimizer=gd.SGD(0.001))
    assert model.partial_fit([[0.0]], [1.0], [100]).intercept_ == pytest.approx(0.1)
    assert model.partial_fit([[0.0]], [1.1], [1]).intercept_ == pytest.approx(0.101)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"class_weight": "balanced"}, "needs all the data"),
        ({"early_stopping": True}, "early_stopping is for fit"),
        ({"optimizer": gd.Newton()}, "remember the earlier data"),
        ({"average": True}, "average needs a rule"),
    ],
)
def test_refused_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        GDClassifier(**parameters).partial_fit(np.eye(2), [0, 1], [0, 1])


def test_a_refused_chunk_leaves_no_trace(rng):
    X, y = rng.normal(size=(40, 2)), np.arange(40) % 2
    with pytest.raises(ValueError, match="classes must be passed"):
        GDClassifier().partial_fit(X, y)
    model, clean = (GDClassifier().partial_fit(X, y, [0, 1]) for _ in range(2))
    for chunk, message in [
        ((X, y + 1), "2 at row 1, which is not among"),
        ((X, y, [0, 2]), "the model has"),
        ((X * [1, 1e200], y), "squares of column 1 of X overflow"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*chunk)
    assert_array_equal(model.partial_fit(X, y).coef_, clean.partial_fit(X, y).coef_)
