"""What Newton, L-BFGS and L-BFGS-B all promise: an honest status, and exact resumption."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gdcore as gd
from gdcore._solvers.smooth import function
from tests.functions import Quadratic, barrier, ramp, rosenbrock, transformed, wrong_sign

OPTIONS = {
    "Newton": {"optimizer": gd.Newton()},
    "L-BFGS, with probes": {},
    "L-BFGS": {},
    "L-BFGS-B": {"bounds": (-1e30, None)},
    "L-BFGS-B, with probes": {"bounds": (-1e30, None)},
}


@pytest.fixture(params=OPTIONS)
def solve(request, monkeypatch):
    if request.param in ("L-BFGS", "L-BFGS-B"):  # as for many parameters
        monkeypatch.setattr(function, "FEW_PARAMETERS", 0)
    return lambda fun, x0, **options: gd.minimize(fun, x0, **OPTIONS[request.param], **options)


@pytest.mark.parametrize("factor", [1e-100, 1, 1e100])
@pytest.mark.parametrize("constant", [0, 1])
def test_the_scale_of_the_objective_does_not_matter(solve, factor, constant):
    result = solve(transformed(rosenbrock, factor, constant * factor), [-1.2, 1])
    assert result.converged
    assert_allclose(result.x, 1, rtol=1e-6)


@pytest.mark.parametrize("x0", [(0.0, 0.0), (-1.2, 1.0)])
def test_the_units_of_the_parameters_do_not_matter(solve, x0):
    units = np.array([1e9, 1e-9])
    result = solve(transformed(rosenbrock, units=units), x0 / units)
    assert result.converged
    assert_allclose(result.x * units, 1, rtol=1e-6)


def test_a_large_constant_term_does_not_end_the_run_early(solve):
    assert_allclose(solve(transformed(rosenbrock, constant=1e7), [-1.2, 1]).x, 1, rtol=1e-3)


def test_a_flat_minimum_at_the_origin(solve):
    result = solve(lambda x: (np.sum(x**4), 4 * x**3), [1.0, -2.0, 0.0])
    assert result.converged
    assert_allclose(result.x, 0, atol=1e-12)


def test_a_start_at_the_optimum(solve):
    result = solve(rosenbrock, [1.0, 1.0])
    assert (result.converged, result.epochs, result.loss) == (True, 0, 0)


def test_trial_points_outside_the_domain_are_backed_away_from(solve):
    assert_allclose(solve(barrier, [100.0, 1e-3]).x, 1, rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_function_computed_in_float32(solve, dtype):
    def coarse(x):
        value, gradient = rosenbrock(x.astype(np.float32) - np.float32(0.1))
        return np.float32(value + 1), gradient

    result = solve(coarse, np.array([-1.2, 1], dtype))
    assert result.converged
    assert result.x.dtype == dtype
    assert_allclose(result.x, 1.1, rtol=1e-2)


def test_a_looser_tol_stops_sooner(solve, rng):
    def fun(x):
        return 5 + np.sum(x**4), 4 * x**3

    x0 = 3 * rng.normal(size=5)
    loose = solve(fun, x0, tol=1e-2)
    assert loose.converged
    assert loose.epochs < solve(fun, x0).epochs
    assert loose.loss == pytest.approx(5, rel=0.05)


def test_a_tol_of_zero_ends_at_rounding(solve, rng):
    bowl = Quadratic(rng, 5)
    assert_allclose(solve(bowl, np.zeros(5), tol=0).x, bowl.minimum, rtol=1e-6)


def test_a_wrong_gradient_is_suspected(solve):
    with pytest.warns(gd.ConvergenceWarning, match="check_gradient"):
        result = solve(wrong_sign, [-1.2, 1])
    assert not result.converged
    assert_array_equal(result.x, [-1.2, 1])


def test_an_objective_without_a_minimum_never_converges(solve):
    with pytest.warns(gd.ConvergenceWarning):
        assert not solve(transformed(ramp, factor=-1), [0.0, 0.0], epochs=100).converged


@pytest.mark.parametrize("answer", [(np.nan, 1.0), (1.0, np.inf)])
def test_a_start_that_is_not_finite(solve, answer):
    with pytest.raises(gd.DivergenceError, match="another x0"):
        solve(lambda x: answer, 0.0)


def test_a_run_resumed_after_every_epoch_equals_an_unbroken_one(solve, tmp_path):
    fun = transformed(rosenbrock, constant=1)
    whole = solve(fun, [0.5, 1])
    result = solve(fun, [0.5, 1], callback=lambda _: True)
    while not result.converged:
        result.save(tmp_path / "run")
        result = gd.resume(gd.load(tmp_path / "run"), fun, callback=lambda _: True)
    assert result.message == whole.message
    assert_array_equal(result.x, whole.x)
    assert_array_equal(result.history["loss"], whole.history["loss"])


def test_a_finished_run_goes_on_under_a_tighter_tol(solve):
    fun = transformed(rosenbrock, constant=1)
    result = gd.resume(solve(fun, [-1.2, 1], tol=1e-3), fun, tol=1e-14)
    assert_allclose(result.x, 1, rtol=1e-6)
