"""Levenberg-Marquardt and the standard errors, against NIST, SciPy and the linear solver."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares

import gdcore as gd
from tests import nist_nonlinear as nist

RNG = np.random.default_rng(0)
T = np.linspace(0, 4, 80)
Y = 2 * np.exp(-1.3 * T) + 0.5 + RNG.normal(0, 0.05, 80)
X = RNG.normal(size=(80, 2))
W = RNG.integers(0, 4, 80)


def decay(p, t):
    return p[0] * np.exp(-p[1] * t) + p[2]


@pytest.mark.parametrize("name", nist.MODELS)
def test_nists_starts_reach_the_certified_values_and_errors(name, data_folder, isa):
    case = nist.load(data_folder, name)
    problem = gd.Nonlinear(lambda b, row: nist.MODELS[name](b, *row), case.columns.T, case.y)
    for start in case.starts:
        fit = gd.minimize(problem, start)
        assert fit.converged
        assert case.digits(fit.x) > 6
        # The residuals of Lanczos1 are 1e-13, so float64 holds only three of their digits.
        errors = np.sqrt(np.diag(gd.covariance(problem, fit.x)))
        assert_allclose(errors, case.errors, 1e-2 if name == "Lanczos1" else 1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_bounds_give_scipys_answer(seed):
    rng = np.random.default_rng(seed)
    low = np.array([2, 1.3, 0.5]) * rng.uniform(0.3, 1.2, 3)
    high = low * rng.uniform(1.01, 2.5, 3)
    start = rng.uniform(low, high)
    fit = gd.minimize(gd.Nonlinear(decay, T, Y), start, bounds=(low, high))
    peer = least_squares(
        lambda p: decay(p, T) - Y, start, bounds=(low, high), xtol=1e-14, ftol=None
    )
    assert_allclose(fit.x, peer.x, 1e-5)


@pytest.mark.parametrize(
    ("loss", "name"),
    [(gd.losses.Huber(1.0), "huber"), (lambda z, y: np.log1p((z - y) ** 2), "cauchy")],
)
def test_a_robust_loss_gives_scipys_answer(loss, name):
    y = 20 * Y + 300 * (np.arange(80) % 9 == 4)
    fit = gd.minimize(gd.Nonlinear(decay, T, y, loss), [30.0, 1, 5])
    peer = least_squares(lambda p: decay(p, T) - y, [40, 1.3, 10], loss=name, xtol=1e-14, ftol=None)
    assert_allclose(fit.x, peer.x, 1e-5)


@pytest.mark.parametrize("l2", [0, 0.1])
@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", gd.losses.Tweedie(1.5)])
def test_a_linear_model_has_linears_answer_and_errors(loss, l2):
    y, options = (X[:, 0] + np.sin(np.arange(80) ** 2) > 0) * 1.0, {"l2": l2, "sample_weight": W}
    traced = gd.Nonlinear(lambda p, row: p @ row, X, y, loss, **options)
    linear = gd.Linear(X, y, loss, intercept=False, **options)
    fit = gd.minimize(traced, np.zeros(2))
    peer = gd.minimize(linear, optimizer=gd.Newton())
    assert_allclose(fit.x, peer.x, 1e-6)
    for kind in (
        {},
        {"weights": "variance"},
        {"errors": "robust"},
        {"errors": "robust", "weights": "variance"},
        {"clusters": np.arange(80) // 8},
    ):
        found, expected = gd.summary(traced, fit, **kind), gd.summary(linear, peer, **kind)
        assert_allclose(found.to_frame(), expected.to_frame(), 1e-4)
        assert found.deviance == pytest.approx(expected.deviance)


def test_softmax_has_linears_answer_and_errors():
    y = RNG.integers(3, size=80)
    traced = gd.Nonlinear(lambda p, row: [0, *(p @ row)], X, y, "softmax", sample_weight=W)
    linear = gd.Linear(X, y, "softmax", intercept=False, sample_weight=W)
    fit = gd.minimize(traced, np.zeros((2, 2)))
    found, expected = gd.summary(traced, fit), gd.summary(linear, gd.minimize(linear))
    assert fit.epochs < 8
    assert_allclose(found.to_frame(), expected.to_frame(), 1e-3)


def test_newton_float32_and_other_units_reach_the_same_point():
    problem, start = gd.Nonlinear(decay, T, Y), np.array([1.0, 1, 0])
    x = gd.minimize(problem, start).x
    assert_allclose(gd.minimize(problem, start, optimizer=gd.Newton()).x, x, 1e-6)
    assert_allclose(gd.minimize(problem, start.astype(np.float32)).x, x, 2e-7)
    units = np.array([1e-20, 1e9, 1e-20])
    assert_allclose(gd.minimize(gd.Nonlinear(decay, T / 1e9, Y / 1e20), start * units).x, x * units)


def test_two_terms_that_start_alike_part():
    y = 2 * np.exp(-3 * T) + np.exp(-0.3 * T)
    problem = gd.Nonlinear(lambda p, t: p[:2] @ np.exp(-p[2:] * t), T, y)
    assert_allclose(np.sort(gd.minimize(problem, np.ones(4)).x), [0.3, 1, 2, 3], 1e-6)


def test_an_unused_parameter_and_a_product_are_named():
    problem = gd.Nonlinear(lambda p, t: p["a"] * p["b"] * np.exp(-p["k"] * t), T, Y)
    fit = gd.minimize(problem, dict.fromkeys(["a", "b", "k", "spare"], 1.0))
    plain = gd.Nonlinear(lambda p, t: p[0] * np.exp(-p[1] * t), T, Y)
    expected = gd.summary(plain, gd.minimize(plain, [1.0, 1.0]))
    assert_allclose(
        [fit.x["a"] * fit.x["b"], fit.x["k"], fit.x["spare"]], [*expected.coef, 1], 1e-6
    )
    table = gd.summary(problem, fit)
    assert_allclose(table.errors, [np.nan, np.nan, expected.errors[1], np.nan], 1e-5)
    assert table.notes[-1].endswith("a, b, spare.")
    with pytest.raises(ValueError, match="do not determine a, b, spare"):
        gd.covariance(problem, fit.x)


@pytest.mark.parametrize("height", [2, 2.5, 7])
def test_an_exact_fit_with_a_parameter_of_zero_is_a_minimum_with_no_errors(height):
    problem = gd.Nonlinear(decay, T, decay([height, 1.3, 0], T))
    assert_allclose(gd.covariance(problem, gd.minimize(problem, [1, 1, 0.1]).x), 0, atol=1e-24)


def test_powers_that_square_beyond_float64_have_nists_errors(data_folder):
    text = (data_folder / "nist" / "linear" / "Filip.dat").read_text()
    x, errors = np.array(re.findall(r"\n +B\d+ +(\S+) +(\S+)", text), float).T
    y, t = np.loadtxt(text.splitlines()[60:]).T
    problem = gd.Nonlinear(lambda p, row: p @ row, np.vander(t, len(x), True), y)
    assert_allclose(np.sqrt(np.diag(gd.covariance(problem, x))), errors, 1e-6)


def test_robust_errors_of_nearly_dependent_powers_keep_their_digits():
    powers = np.vander(T + 10, 7)
    root = np.linalg.pinv(powers / powers[-1]) / powers[-1][:, None]
    problem, x = gd.Nonlinear(lambda p, row: p @ row, powers, Y), root @ Y
    expected = np.sum((root * (powers @ x - Y)) ** 2, axis=1)
    assert_allclose(np.diag(gd.covariance(problem, x, errors="robust")), expected, 1e-5)


def test_a_parameter_on_its_bound_has_no_error():
    problem = gd.Nonlinear(decay, T, Y)
    table = gd.summary(problem, gd.minimize(problem, [1.0, 1, 0], bounds=(0, [9, 9, 0.25])))
    fixed = gd.Nonlinear(lambda p, t: decay([*p, 0.25], t), T, Y)
    assert_allclose(table.errors, [*gd.summary(fixed, gd.minimize(fixed, [1.0, 1])).errors, np.nan])
    with pytest.warns(gd.ConvergenceWarning, match="not at the objective's minimum"):
        gd.covariance(problem, table.coef)


@pytest.mark.parametrize(
    ("problem", "start", "message"),
    [
        (gd.Nonlinear(lambda p, t: np.exp(-((t - p[0]) ** 2)), T, Y), [90.0], r"determine p\[0\]"),
        (gd.Nonlinear(lambda p, t: p[0] * p[1] * t, T, Y), [0.0, 0.0], "determine"),
        (gd.Nonlinear(lambda p, t: p * (t - 2.01), T, T > 2, "logistic"), 1.0, "determine|epochs"),
        (gd.Nonlinear(lambda p, t: np.sqrt(p) + 0 * t, T, -Y), 1.0, "edge|determine"),
        (gd.Nonlinear(decay, T, Y, "absolute"), [1.0, 1, 0], "kink"),
    ],
)
def test_no_minimum_is_claimed_without_one(problem, start, message):
    with pytest.warns(gd.ConvergenceWarning, match=message):
        fit = gd.minimize(problem, start)
    assert not fit.converged
    assert np.isfinite(fit.x).all()


def test_a_start_outside_the_domain_is_an_error():
    with pytest.raises(gd.DivergenceError, match="another x0"):
        gd.minimize(gd.Nonlinear(lambda p, t: np.log(p) * t, T, Y), -1.0)


@pytest.mark.parametrize("level", [0, 1e5])
def test_many_parameters_with_a_table_have_the_textbooks_errors(level, rng, isa):
    """A column at a high level is nearly the table's sum, so the rows are summed again."""
    group, X, y = np.arange(333) % 37, rng.normal(size=(333, 6)), rng.normal(size=333)
    root = np.linalg.pinv(np.hstack([np.eye(37)[group], X + level]))
    problem = gd.Nonlinear(
        lambda p, r: p[:37][r["g"]] + p[37:] @ r["x"], {"g": group, "x": X + level}, y
    )
    found = gd.covariance(problem, root @ y, dispersion=1)
    assert_allclose(np.diag(found), np.sum(root**2, axis=1), 1e-7)
    if not level:
        assert_allclose(gd.minimize(problem, np.ones(43)).x, root @ y, atol=1e-9)
