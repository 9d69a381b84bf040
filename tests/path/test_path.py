"""`path`'s arguments, its result, and how it ends."""

import _thread
import pickle
import threading
import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gdcore as gd
from tests.path.wide import draw, violation


def test_a_model_is_that_of_minimize_and_takes_tables(rng):
    table = pd.DataFrame({"x": rng.normal(size=90), "g": pd.Categorical([*"abc"] * 30)})
    y = table["x"] + (table["g"] == "b") + rng.normal(size=90) > 0.5
    found = gd.path(gd.Linear(table, y, "logistic", l1=9, l2=9), l1_ratio=0.25, strengths=[0.04])
    expected = gd.minimize(gd.Linear(table, y, "logistic", l1=0.01, l2=0.03))
    model = pickle.loads(pickle.dumps(found)).model(-1)
    assert model.feature_names == expected.model.feature_names
    assert_allclose(model.predict_proba(table), expected.model.predict_proba(table), 1e-4)
    assert_allclose(found.losses, [expected.loss])
    assert (found.validation_losses, found.best, found.best_1se) == (None, None, None)
    with pytest.raises(TypeError, match="only with cv="):
        found.model(found.best)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_strengths_keep_their_order_and_may_repeat_or_be_zero(loss, rng):
    X, y = draw(rng, loss, 100, 5)
    strengths = [0.01, 0.0, 1e3, 0.01, 0.1]
    found = gd.path(gd.Linear(X, y, loss), strengths=strengths)
    assert_array_equal(found.strengths, strengths)
    for i, strength in enumerate(strengths):
        assert violation(X, y, loss, found.model(i), strength) < 1e-6


def test_without_an_intercept_they_are_zero(rng):
    X, y = draw(rng, "squared", 30, 600)
    found = gd.path(gd.Linear(X, y, intercept=False), strengths=12)
    assert_array_equal(found.intercepts, np.zeros(12))
    pulls = (y - found.coefs @ X.T) @ X / 30
    assert_allclose(np.abs(pulls).max(axis=1), found.strengths, 1e-7)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("case", ["constant y", "constant X", "no columns"])
def test_with_nothing_to_select_every_model_is_the_mean(case, l1_ratio, rng):
    X, y = draw(rng, "squared", 20, 3)
    X, y = {"constant y": (X, 0 * y + 0.1), "constant X": (0 * X + 0.3, y)}.get(case, (X[:, :0], y))
    found = gd.path(gd.Linear(X, y), l1_ratio=l1_ratio, strengths=5, cv=2)
    assert (np.diff(found.strengths) < 0).all()
    assert found.strengths[-1] > 0
    assert_allclose(found.coefs, 0, atol=1e-12)
    assert_allclose(found.intercepts, y.mean())


def test_a_strength_without_an_optimum_is_reported():
    problem = gd.Linear([[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1], "logistic")
    with pytest.warns(
        gd.ConvergenceWarning, match="1 of the path's 2 fits.*strength 0: .*column 0"
    ):
        found = gd.path(problem, strengths=[0.1, 0])
    assert_array_equal(found.converged, [True, False])


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"strengths": [1, -0.5]}, ValueError, "cannot be negative, but one is -0.5"),
        ({"strengths": [1, np.nan]}, ValueError, "strengths"),
        ({"strengths": []}, ValueError, "1-D array"),
        ({"strengths": [[1.0]]}, ValueError, "1-D array"),
        ({"strengths": 0}, ValueError, "strengths"),
        ({"strengths": 0.1}, TypeError, r"for one, give \[0.1\]"),
        ({"strengths": 10**15}, MemoryError, "a path of"),
        ({"l1_ratio": 1.5}, ValueError, "l1_ratio"),
        ({"min_ratio": 0}, ValueError, "min_ratio"),
        ({"min_ratio": 0.1, "strengths": [1]}, ValueError, "for a count"),
    ],
)
def test_bad_arguments_are_named(options, error, words):
    with pytest.raises(error, match=words):
        gd.path(gd.Linear(np.eye(4), np.arange(4)), **options)


def test_only_a_linear_model_has_a_path():
    with pytest.raises(TypeError, match=r"takes a gd\.Linear, not Network"):
        gd.path(gd.Network(np.eye(4), np.arange(4), hidden=2))


def test_the_bar_counts_the_fits(rng, capsys):
    gd.path(gd.Linear(*draw(rng, "squared", 30, 3)), strengths=11, cv=3, progress=True)
    assert "44/44" in capsys.readouterr().err


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.usefixtures("interruptible")
def test_an_interrupt_ends_every_fold_and_keeps_the_finished_strengths(cv, rng):
    X, y = draw(rng, "logistic", 5000, 40)
    problem, strengths = gd.Linear(X, y, "logistic"), np.geomspace(0.1, 1e-4, 10**5)
    before, timer = threading.active_count(), threading.Timer(0.3, _thread.interrupt_main)
    began = time.monotonic()
    timer.start()
    with pytest.raises(KeyboardInterrupt) as caught:
        gd.path(problem, strengths=strengths, cv=cv, threads=2)
    timer.join()
    assert time.monotonic() - began < 10  # of some minutes
    assert threading.active_count() == before
    part = caught.value.result
    assert_array_equal(part.strengths, strengths[: len(part.coefs)])
    for i in range(len(part.coefs))[-2:]:
        assert violation(X, y, "logistic", part.model(i), strengths[i]) < 1e-5


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("shape", [(80, 6), (50, 600)])
def test_free_columns_are_fitted_first_and_bounds_hold(loss, shape, rng):
    X, y = draw(rng, loss, *shape)
    factors = rng.uniform(0.5, 2, shape[1]) * (np.arange(shape[1]) > 1)
    bounds = (np.where(np.arange(shape[1]) % 2, 0, -np.inf), 0.4)
    problem = gd.Linear(X, y, loss, penalty_weights=factors, coef_bounds=bounds)
    found = gd.path(problem, l1_ratio=0.8, strengths=10, min_ratio=0.05)
    for i, strength in enumerate(found.strengths):
        l1, l2 = 0.8 * strength * factors, 0.2 * strength * factors
        assert violation(X, y, loss, found.model(i), l1, l2, bounds=bounds) < 1e-5
    assert_allclose(found.coefs[0, 2:], 0, atol=1e-7)
    assert gd.path(problem, l1_ratio=0.8, strengths=0.99 * found.strengths[:1]).coefs[0, 2:].any()
    assert (np.clip(found.coefs, *bounds) == found.coefs).all()


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_standardized_path_is_the_same_in_any_units(l1_ratio, rng):
    X, y = draw(rng, "logistic", 200, 7)
    units = 10.0 ** np.arange(-3, 4)
    plain, scaled = (
        gd.path(gd.Linear(each, y, "logistic", penalty_weights="standardized"), l1_ratio=l1_ratio)
        for each in (X, X * units + 50)
    )
    assert_allclose(scaled.strengths, plain.strengths, 1e-6)
    assert_allclose(scaled.coefs * units, plain.coefs, atol=1e-4)


def test_several_targets_share_the_strengths(rng):
    X, y = draw(rng, "squared", 60, 5)
    Y = np.column_stack([y, 10 * X[:, 2] + rng.normal(size=60)])
    found = gd.path(gd.Linear(X, Y), strengths=6, cv=3)
    each = [gd.path(gd.Linear(X, column), strengths=found.strengths, cv=3) for column in Y.T]
    assert not found.coefs[0].any()
    assert_allclose(found.model(4).predict(X).T, [path.model(4).predict(X) for path in each])
    assert_allclose(found.validation_losses, sum(path.validation_losses for path in each))


def test_an_interrupted_ridge_path_has_no_strength_without_its_coefficients(rng, monkeypatch):
    def interrupt(optima):
        raise KeyboardInterrupt

    monkeypatch.setattr("gdcore._solvers.targets.least_squares.Optima.points", property(interrupt))
    with pytest.raises(KeyboardInterrupt) as caught:
        gd.path(gd.Linear(*rng.normal(size=(2, 50, 3))), l1_ratio=0)
    assert not caught.value.result.strengths.size
