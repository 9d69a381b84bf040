"""The methods give the one-machine answer on Dask's blocks. These run on Dask's threads."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gdcore as gd
from tests.dask.spread import ROWS, sorted_rows, twins
from tests.reference import LOSSES, RULES, unless_refused


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
@unless_refused
def test_full_batch_rules_take_the_same_steps(rule, rng):
    X, y = sorted_rows("softmax", rng)
    pair = twins(X, y, "softmax", l2=0.1, l1=0.02, sample_weight=rng.random(ROWS))
    found, expected = (gd.minimize(each, optimizer=rule, epochs=12) for each in pair)
    assert_allclose(found.x, expected.x, 1e-10, 1e-13)
    assert_array_equal(found.x == 0, expected.x == 0)
    assert_allclose(found.history["loss"], expected.history["loss"], 1e-12)


def test_tol_and_bounds_mean_the_same(rng):
    pair = twins(*sorted_rows("logistic", rng), "logistic", l1=0.02)
    options = {"optimizer": gd.Nesterov(1.0), "epochs": 500, "tol": 1e-3, "bounds": (-0.2, 0.2)}
    found, expected = (gd.minimize(each, **options) for each in pair)
    assert found.converged
    assert found.epochs == expected.epochs
    assert_allclose(found.x, expected.x, 1e-10, 1e-13)
    assert np.abs(found.x).max() == 0.2


@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_auto_finds_the_same_optimum(loss, rng):
    X, y = sorted_rows(loss, rng)
    X[:, 1] = 1e3 * X[:, 1] + 1e4
    offset = rng.normal(size=(ROWS, 3) if loss == "softmax" else ROWS) / 4
    weights = rng.random(ROWS) * (np.arange(ROWS) != 70)
    far, near = twins(X, y, loss, l2=0.01, sample_weight=weights, offset=offset)
    found, expected = gd.minimize(far), gd.minimize(near)
    assert found.converged
    assert_allclose(found.loss, near.value_and_grad(found.x)[0], 1e-10)
    assert_allclose(found.loss, expected.loss, 1e-9 if near._smooth else 1e-4)


def test_auto_finds_the_same_zeros(rng):
    pair = twins(*sorted_rows("softmax", rng, 12), "softmax", True, l1=0.03, intercept=False)
    found, expected = (gd.minimize(each).x for each in pair)
    assert_allclose(found, expected, atol=1e-5)
    assert_array_equal(found == 0, expected == 0)
    assert 0 < np.count_nonzero(found) < len(found)


def test_auto_keeps_its_digits_on_nearly_dependent_columns():
    X = np.vander(np.linspace(1, 2, ROWS), 9)[:, :-1]
    found = gd.minimize(twins(X, X.sum(axis=1) + 1)[0])
    assert "QR" in found.message
    assert_allclose(found.x, 1, 1e-3)


def test_auto_copes_with_more_columns_than_rows(rng):
    pair = twins(*sorted_rows("logistic", rng, 800), "logistic", l2=0.1)
    assert_allclose(*(gd.minimize(each).loss for each in pair), rtol=1e-7)


def test_auto_sees_that_the_blocks_are_separable(rng):
    X = rng.normal(size=(ROWS, 2))
    with pytest.warns(gd.ConvergenceWarning, match="separable"):
        gd.minimize(twins(X, X[:, 0] > 0, "logistic")[0])


def test_auto_resumes_with_the_same_bits(rng):
    far = twins(*sorted_rows("poisson", rng), "poisson")[0]
    first = gd.minimize(far, callback=lambda result: result.epochs == 2)
    assert_array_equal(gd.resume(first, far).x, gd.minimize(far).x)


def test_auto_takes_bounds(rng):
    pair = twins(*sorted_rows("logistic", rng), "logistic")
    assert_allclose(*(gd.minimize(each, bounds=(-0.2, 0.2)).x for each in pair), atol=1e-8)


@pytest.mark.parametrize("loss", ["squared", "softmax"])
def test_newton_and_the_diagnostics_are_those_of_one_machine(loss, rng):
    X, y = sorted_rows(loss, rng)
    weights = rng.random(ROWS) * np.maximum(np.arange(ROWS) - 69, 0)
    far, near = pair = twins(X, y, loss, l2=0.01, sample_weight=weights)
    found, expected = (gd.minimize(each, optimizer=gd.Newton()) for each in pair)
    assert_allclose(found.x, expected.x, 1e-9)
    assert_allclose(gd.covariance(far, found.x), gd.covariance(near, found.x), 1e-8, 1e-12)
    assert_allclose(*(gd.gradient_stats(each, found.x + 1).variance for each in pair), rtol=1e-12)
    assert gd.check_gradient(far, found.x + 1)
