"""Single fits with L1 on many columns, which go by working sets."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gdcore as gd
from tests.path.wide import SLOPES, draw, violation


def a_share_of_the_largest(share, X, y, loss):
    return share * gd.path(gd.Linear(X, y, loss), strengths=1).strengths[0]


@pytest.mark.parametrize("density", [1, 0.1])
@pytest.mark.parametrize("loss", SLOPES)
def test_the_optimum_takes_few_rounds_on_few_columns(loss, density, rng):
    X, y = draw(rng, loss, 100, 2000, density)
    l1 = a_share_of_the_largest(0.1, X, y, loss)
    result = gd.minimize(gd.Linear(X, y, loss, l1=l1, l2=l1 / 10))
    assert "working set" in result.message
    assert result.epochs <= 8
    assert violation(X, y, loss, result.model, l1, l1 / 10) < 1e-3 * l1


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("intercept", [np.inf, 0.05])
def test_bounds_hold_even_where_they_exclude_zero(loss, intercept, rng):
    X, y = draw(rng, loss, 60, 900)
    low, high = np.zeros(901), np.full(901, 0.1)
    low[[5, 800]], low[-1], high[-1] = 0.02, -intercept, intercept
    found = gd.minimize(gd.Linear(X, y, loss, l1=0.05), bounds=(low, high))
    assert "working set" in found.message
    gradient = gd.Linear(X, y, loss).value_and_grad(found.x)[1] + np.append(np.full(900, 0.05), 0)
    assert_allclose(np.clip(found.x - gradient, low, high), found.x, atol=1e-5)


@pytest.mark.parametrize(
    ("loss", "shape", "share", "screened"),
    [
        ("squared", (150, 1500, 1), 0.02, True),
        ("squared", (700, 1500, 0.05), 0.02, True),
        ("logistic", (150, 1500, 1), 0.05, True),
        ("absolute", (40, 1500, 1), 0.2, True),
        ("logistic", (600, 500, 0.05), 0.05, False),  # it outgrows the working set
    ],
)
def test_a_resumed_run_has_the_bits_of_an_unbroken_one(loss, shape, share, screened, rng):
    X, y = draw(rng, loss, *shape)
    problem = gd.Linear(X, y, loss, l1=a_share_of_the_largest(share, X, y, loss))
    whole = gd.minimize(problem, threads=3)
    assert ("working set" in whole.message) == screened
    assert whole.epochs > 1
    result = gd.minimize(problem, callback=lambda _: True, threads=1)
    for _ in range(whole.epochs):  # once more than it needs
        result = gd.resume(pickle.loads(pickle.dumps(result)), problem, callback=lambda _: True)
    assert result.converged
    assert_array_equal(result.x, whole.x)
    assert_array_equal(result.history["loss"], whole.history["loss"])


def test_a_huge_outlier_hides_no_column(rng):
    X, y = draw(rng, "squared", 80, 600)
    X[:, 0], X[0] = 0, 0
    X[0, 0] = 1e6
    clean = gd.minimize(gd.Linear(X, y, l1=0.1))
    y[0] = 1e12
    found = gd.minimize(gd.Linear(X, y, l1=0.1))
    assert_allclose(found.model.predict(X[1:]), clean.model.predict(X[1:]), atol=5e-4)
