"""gd_problem_covariance, beside Python's `covariance`, NumPy and NIST."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import curve_fit

import gdcore as gd
from tests.c import library as c
from tests.c.test_nonlinear import START, curve, decay
from tests.c.test_solve import DTYPES, solve, solved, table


def assert_same(found, expected, tolerance):
    """Each entry to within a share of its two errors' product."""
    errors = np.sqrt(np.diag(expected))
    assert_allclose((found - expected) / np.outer(errors, errors), 0, atol=tolerance)


@DTYPES
@pytest.mark.parametrize("l2", [0, 0.01])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("name", "loss", "settings"),
    [
        *((name, name, {}) for name in ("squared", "logistic", "softmax", "poisson")),
        ("tweedie", gd.losses.Tweedie(1.5), {}),
        ("tweedie", gd.losses.Tweedie(0), {"power": 0}),
        ("negative_binomial", gd.losses.NegativeBinomial(0.5), {"alpha": 0.5}),
        ("huber", gd.losses.Huber(1), {"dispersion": 2.0}),
    ],
)
def test_a_linear_model_gets_pythons(name, loss, settings, layout, l2, dtype, rng):
    X, y = table("poisson" if name in ("tweedie", "negative_binomial") else name, dtype)
    X, factors = layout(X), np.array([1, 0, 2, 1, 1], dtype)
    weights = rng.integers(0, 4, len(y)).astype(dtype)
    offset = rng.normal(0, 0.1, (len(y), 3) if name == "softmax" else len(y)).astype(dtype)
    problem = c.linear(X, y, name, l2=l2, threads=2, **settings)
    problem.give(weights=weights, offset=offset, penalty_weights=factors)
    x = solved(problem, dtype)
    peer = gd.Linear(
        X, y, loss, l2=l2, sample_weight=weights, offset=offset, penalty_weights=factors
    )
    expected = gd.covariance(peer, x, dispersion=settings.get("dispersion"))
    assert_same(c.covariance(problem, x), expected, 1e-9 if dtype == np.float64 else 1e-6)


@pytest.mark.parametrize("intercept", [0, 1])
def test_least_squares_gets_the_textbooks_from_any_x(intercept):
    X, y = table("squared")
    design = np.column_stack([X, np.ones((len(y), intercept))])
    squares = np.linalg.lstsq(design, y, rcond=None)[1][0]
    expected = np.linalg.inv(design.T @ design) * squares / np.subtract(*design.shape)
    problem = c.linear(X, y, "squared", intercept=intercept)
    assert_same(c.covariance(problem, np.zeros(5 + intercept)), expected, 1e-10)


def test_a_close_fit_needs_no_exact_x():
    X, noise = table("squared")
    y, design = X @ np.full(5, 1e6) + noise / 1e3, np.column_stack([X, np.ones(len(X))])
    x, (squares,) = np.linalg.lstsq(design, y, rcond=None)[:2]
    expected = np.linalg.inv(design.T @ design) * squares / np.subtract(*design.shape)
    assert_same(c.covariance(c.linear(X, y, "squared"), x * (1 + 1e-7)), expected, 1e-4)


@pytest.mark.parametrize("name", ["Norris", "Pontius", "Longley", "Filip", "Wampler4", "Wampler5"])
def test_nists_linear_errors(name, data_folder):
    text = (data_folder / "nist" / "linear" / f"{name}.dat").read_text()
    x, errors = np.roll(np.array(re.findall(r"\n +B\d+ +(\S+) +(\S+)", text), float), -1, 0).T
    y, *columns = np.loadtxt(text.splitlines()[60:]).T
    X = np.column_stack(
        columns if len(columns) > 1 else [columns[0] ** k for k in range(1, len(x))]
    )
    found = c.covariance(c.linear(X, y.copy(), "squared"), x.copy())
    assert_allclose(np.sqrt(np.diag(found)), errors, 1e-6)


@DTYPES
def test_a_curve_gets_pythons_and_scipys(dtype, both_isa):
    (t, y, model), x = curve(dtype=dtype), START.astype(dtype)
    problem, tolerance = c.nonlinear(model, y, 3), 1e-10 if dtype == np.float64 else 1e-5
    weights = (np.arange(len(y)) % 3 + 1).astype(dtype) / 2  # their mean is 1, as SciPy's count
    problem.give(weights=weights)
    solve(problem, x)
    peer = curve_fit(lambda t, *p: decay(p, t), t, y, np.float64(x), weights**-0.5)[1]
    assert_same(c.covariance(problem, x), peer, 1e-4)
    problem.set(l2=0.01)
    problem.give(weights=3 * weights)
    solve(problem, x)
    expected = gd.covariance(gd.Nonlinear(decay, t, y, l2=0.01, sample_weight=3 * weights), x)
    assert_same(c.covariance(problem, x), expected, tolerance)


def test_a_point_that_is_no_minimum_gets_a_status():
    with c.refused("STOPPED_SHORT"):
        c.covariance(c.nonlinear(curve()[2], curve()[1], 3), START)


@DTYPES
def test_a_refusal_writes_nothing(dtype):
    X, y = table("squared", dtype)
    dependent, empty = X.copy(), X * np.array([1, 1, 0, 1, 1], dtype)
    dependent[:, 4] = X[:, 0] - 0.3 * X[:, 1] + 7
    x, bounded = np.zeros(6, dtype), c.linear(X, y, "squared")
    c.call("problem_set_bounds", bounded, np.array([-1, -1, 0, -1, -1, -1], dtype), None)
    for status, problem, point in (
        ("UNDETERMINED", c.linear(dependent, y, "squared"), x),
        ("UNDETERMINED", c.linear(empty, y, "squared"), x),
        ("UNDETERMINED", c.linear(X[:6], y[:6], "squared", l2=1), x),
        ("UNDETERMINED", bounded, x),
        ("UNSUPPORTED", c.linear(X, y, "squared", l1=0.1), x),
        ("UNSUPPORTED", c.linear(X, y, "huber"), x),
        ("UNSUPPORTED", c.linear(X, y, "absolute", dispersion=1), x),
        ("UNSUPPORTED", c.function(lambda x: (x @ x, 2 * x), x), x),
        ("NOT_FINITE", c.linear(X, y, "squared"), x + np.nan),
        ("NOT_FINITE", c.linear(X, y**2, "poisson"), x + 100),
        ("BAD_TARGET", c.linear(X, y, "tweedie"), x),
    ):
        out = np.ones((6, 6))
        with c.refused(status):
            c.call("problem_covariance", problem, point, out)
        assert (out == 1).all()


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_a_wide_sparse_matrix_gets_pythons(loss, rng):
    X = sparse.csr_array(rng.normal(size=(900, 45)) * (rng.random((900, 45)) < 0.1))
    y = rng.integers(2 if loss == "logistic" else 3, size=900) * 1.0
    problem = c.linear(X, y, loss)
    x = solved(problem, np.float64)
    assert_same(c.covariance(problem, x), gd.covariance(gd.Linear(X, y, loss), x), 1e-9)
