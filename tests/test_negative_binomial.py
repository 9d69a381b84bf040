"""`NegativeBinomial`, against statsmodels and against its formula in 400 digits."""

import decimal
import itertools

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import gdcore as gd
from tests.likelihoods import LIKELIHOODS


@pytest.mark.parametrize("alpha", [0.01, 1.3, 20])
def test_the_fit_and_its_errors_are_those_of_statsmodels(alpha):
    X, y = (each[::10] for each in LIKELIHOODS["poisson"][:2])
    offset = np.sin(np.arange(len(y)))
    family = sm.families.NegativeBinomial(alpha=alpha)
    model = sm.GLM(y, np.c_[X, np.ones(len(y))], family, offset=offset)
    expected = model.fit(model.fit().params, method="newton", tol=1e-12)

    problem = gd.Linear(X, y, gd.losses.NegativeBinomial(alpha), offset=offset)
    fit = gd.minimize(problem, optimizer=gd.Newton())
    assert_allclose(fit.x, expected.params, atol=1e-7)
    assert_allclose(np.sqrt(np.diag(gd.covariance(problem, fit.x))), expected.bse, rtol=1e-6)
    assert_allclose(gd.minimize(problem).model.predict(X, offset), expected.mu, rtol=1e-3)


def exact(z, y, alpha):
    with decimal.localcontext(prec=400):
        z, y, alpha = map(decimal.Decimal, (z, y, alpha))
        mean = z.exp()
        value = (y + 1 / alpha) * (1 + alpha * mean).ln() - y * z
        return float(value), float((mean - y) / (1 + alpha * mean))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("alpha", [1e-300, 1e-12, 0.4, 1e6])
def test_extreme_scores_and_a_tiny_alpha_lose_no_digits(alpha, dtype):
    scores = [-1e4, -60, -1, 0, 2, 28, 50] + ([100, 1e4] if alpha > 1e-30 else [])
    for z, y in itertools.product(scores, [0, 3, 1e6]):
        problem = gd.Linear(np.empty((1, 0), dtype), [y], gd.losses.NegativeBinomial(alpha))
        value, (slope,) = problem.value_and_grad([z])
        limits = np.finfo(dtype)
        assert_allclose((value, slope), exact(z, y, alpha), 50 * limits.eps, limits.tiny)
