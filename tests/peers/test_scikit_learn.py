"""Each row of the manual's table "From SGDClassifier and SGDRegressor", against scikit-learn."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier, SGDRegressor

import gdcore as gd
from gdcore.estimators import GDClassifier, GDRegressor

ROWS, EPOCHS, RATE, ALPHA = 120, 3, 0.02, 0.05

_rng = np.random.default_rng(0)
X = _rng.normal(size=(ROWS, 4))
TARGETS = X @ [1.0, -2.0, 0.0, 0.5] + 1 + _rng.normal(size=ROWS)
LABELS = (TARGETS > 2).astype(int)
GRADES = np.digitize(TARGETS, [0, 2])


def theirs(kind, **settings):
    usual = {"alpha": ALPHA, "learning_rate": "constant", "eta0": RATE, "max_iter": EPOCHS}
    return kind(**usual | {"tol": None, "shuffle": False} | settings)


def ours(kind, loss, **settings):
    usual = {"l2": ALPHA, "optimizer": gd.SGD(RATE), "epochs": EPOCHS}
    return kind(loss, **usual | {"batch_size": 1, "shuffle": False} | settings)


def parameters(model):
    return np.append(model.coef_, model.intercept_)


def assert_same(first, second, atol=1e-10):
    assert_allclose(parameters(first), parameters(second), rtol=0, atol=atol)


@pytest.mark.parametrize(
    ("their_loss", "loss", "y"),
    [
        ("hinge", "hinge", LABELS),
        ("hinge", "hinge", GRADES),
        ("squared_hinge", "squared_hinge", LABELS),
        ("log_loss", "logistic", LABELS),
    ],
)
def test_a_classifiers_loss_gives_the_same_steps(their_loss, loss, y):
    peer, model = theirs(SGDClassifier, loss=their_loss), ours(GDClassifier, loss)
    assert_same(model.fit(X, y), peer.fit(X, y))


@pytest.mark.parametrize(
    ("settings", "loss"),
    [
        ({"loss": "squared_error"}, "squared"),
        ({"loss": "huber", "epsilon": 0.7}, gd.losses.Huber(0.7)),
        ({"loss": "epsilon_insensitive", "epsilon": 0}, "absolute"),
    ],
)
def test_a_regressors_loss_gives_the_same_steps(settings, loss):
    peer, model = theirs(SGDRegressor, **settings), ours(GDRegressor, loss)
    assert_same(model.fit(X, TARGETS), peer.fit(X, TARGETS))
    assert peer.t_ == model.result_.steps + 1
    assert peer.n_iter_ == model.n_iter_


@pytest.mark.parametrize(
    ("settings", "our_settings"),
    [
        (
            {"learning_rate": "invscaling", "power_t": 0.3},
            {"optimizer": gd.SGD(gd.schedules.InverseTime(RATE, decay=1, power=0.3))},
        ),
        (
            {"learning_rate": "optimal"},
            {"optimizer": gd.SGD(gd.schedules.InverseTime(ALPHA**-0.25, decay=ALPHA**0.75))},
        ),
        ({"average": True}, {"average": True}),
        ({"fit_intercept": False}, {"fit_intercept": False}),
    ],
)
def test_a_setting_gives_the_same_steps(settings, our_settings):
    peer, model = theirs(SGDClassifier, **settings), ours(GDClassifier, "hinge", **our_settings)
    assert_same(model.fit(X, LABELS), peer.fit(X, LABELS))


def test_a_warm_start_and_given_coefficients_give_the_same_steps():
    peer = theirs(SGDRegressor, warm_start=True).fit(X, TARGETS)
    model = ours(GDRegressor, "squared", warm_start=True).fit(X, TARGETS)
    start = parameters(peer)
    assert_same(model.fit(X, -TARGETS), peer.fit(X, -TARGETS))

    peer = theirs(SGDRegressor)
    peer.fit(X, -TARGETS, coef_init=start[:-1].copy(), intercept_init=start[-1:].copy())
    options = {"optimizer": gd.SGD(RATE), "batch_size": 1, "shuffle": False, "epochs": EPOCHS}
    result = gd.minimize(gd.Linear(X, -TARGETS, l2=ALPHA), start, **options)
    assert_allclose(result.x, parameters(peer))


def optimum_of_sgd(kind, **settings):
    """Many steps at a falling rate, which come within about 1e-3 of the optimum."""
    slow = {"learning_rate": "invscaling", "eta0": 0.2, "power_t": 0.7, "max_iter": 2000}
    return theirs(kind, shuffle=True, random_state=0, **slow | settings)


@pytest.mark.parametrize(
    ("settings", "l1_share"),
    [
        ({"penalty": "l2"}, 0),
        ({"penalty": "l1"}, 1),
        ({"penalty": "elasticnet", "l1_ratio": 0.3}, 0.3),
    ],
)
def test_a_penalty_has_the_same_optimum(settings, l1_share):
    peer = optimum_of_sgd(SGDRegressor, alpha=0.3, **settings)
    model = GDRegressor(l1=0.3 * l1_share, l2=0.3 * (1 - l1_share))
    assert_same(model.fit(X, TARGETS), peer.fit(X, TARGETS), atol=5e-3)


@pytest.mark.parametrize("weights", ["balanced", {0: 1, 1: 4}])
def test_class_weights_have_the_same_optimum_once_alpha_is_divided_by_their_mean(weights):
    mean = 1 if weights == "balanced" else np.mean([weights[label] for label in LABELS])
    peer = optimum_of_sgd(SGDClassifier, loss="log_loss", alpha=0.3, class_weight=weights)
    model = GDClassifier(l2=0.3 / mean, class_weight=weights)
    assert_same(model.fit(X, LABELS), peer.fit(X, LABELS), atol=5e-3)


def test_on_sparse_x_only_scikit_learn_damps_the_intercepts_step():
    row, target = sp.csr_matrix([[1.0]]), [1.0]
    peer = theirs(SGDRegressor, max_iter=1).fit(row, target)
    model = ours(GDRegressor, "squared", epochs=1).fit(row, target)
    assert_allclose(parameters(model), [RATE, RATE])
    assert_allclose(parameters(peer), [RATE, RATE / 100])


def test_patience_does_nothing_without_early_stopping():
    model = ours(GDRegressor, "squared", epochs=30, patience=1).fit(X, TARGETS)
    assert model.n_iter_ == 30
    peer = theirs(SGDRegressor, max_iter=30, n_iter_no_change=1, tol=1e-3).fit(X, TARGETS)
    assert peer.n_iter_ < 30


@pytest.mark.parametrize("y", [LABELS, GRADES])
@pytest.mark.parametrize("weights", [None, np.arange(ROWS) % 4])
def test_logistic_regressions_c_is_an_l2(y, weights):
    total = ROWS if weights is None else weights.sum()
    peer = LogisticRegression(C=0.1, tol=1e-10).fit(X, y, sample_weight=weights)
    model = GDClassifier(l2=1 / (0.1 * total)).fit(X, y, sample_weight=weights)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("weights", [None, np.arange(ROWS) % 4])
def test_ridges_alpha_is_an_l2(weights):
    total = ROWS if weights is None else weights.sum()
    peer = Ridge(alpha=30).fit(X, TARGETS, sample_weight=weights)
    model = GDRegressor(l2=30 / total).fit(X, TARGETS, sample_weight=weights)
    assert_same(model, peer, atol=1e-6)
