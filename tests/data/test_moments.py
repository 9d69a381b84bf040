"""Column statistics, against exact fractions."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import gdcore as gd
from gdcore._data.moments import Moments


def exact(column, weights):
    pairs = [(Fraction(float(x)), Fraction(w)) for x, w in zip(column, weights, strict=True)]
    total = sum(w for _, w in pairs)
    mean = sum(w * x for x, w in pairs) / total
    return float(mean), float(sum(w * (x - mean) ** 2 for x, w in pairs) / total)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("form", [np.ascontiguousarray, csr_array])
@pytest.mark.parametrize("cuts", [[], [1, 2, 40]], ids=["whole", "merged"])
def test_means_and_variances_keep_their_digits(cuts, form, dtype, rng):
    noise, weights = rng.normal(size=100), rng.uniform(0.1, 9, 100)
    X = np.c_[noise, 1.7e9 + 300 * noise, noise > 2, 0 * noise, 0 * noise + 0.1].astype(dtype)
    X[50], weights[50] = np.finfo(dtype).max, 0
    moments = Moments()
    for rows in np.split(np.arange(100), cuts):
        total = weights[rows].sum()
        moments += Moments.of(form(X[rows]), weights[rows] / total, total)
    mean, variance = zip(*(exact(column, weights) for column in X.T), strict=True)
    assert_allclose(moments.weight, weights.sum())
    assert_allclose(moments.mean, mean, rtol=1e-13)
    # A merge knows each part's mean only to its last bit.
    assert_allclose(moments.variance, variance, rtol=1e-8 if cuts else 1e-13, atol=1e-30)


def test_a_column_whose_squares_overflow_is_named():
    with pytest.raises(ValueError, match="column 1 of X overflow"):
        Moments.of(np.array([[1, 1e200], [2, 0]]), np.full(2, 0.5)).require_finite()


def test_a_row_without_curvature_does_not_hide_a_column_far_from_zero(rng):
    """Which is why a Hessian is centred by its own means, and not by `Moments`."""
    noise = rng.normal(size=200)
    X, y = np.r_[1.7e9 + 10 * noise, 0][:, None], np.r_[noise > rng.logistic(size=200), 0]
    clean, with_zero = gd.Linear(X[:-1], y[:-1], "logistic"), gd.Linear(X, y, "logistic")
    x = gd.minimize(clean, optimizer=gd.Newton()).x
    assert_allclose(gd.covariance(with_zero, x), gd.covariance(clean, x), rtol=1e-6)
