import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import rosen_hess

import gdcore as gd
from tests import nist_nonlinear
from tests.functions import Quadratic, double_well, ramp, rosenbrock, transformed


def test_auto_says_what_it_ran():
    assert gd.minimize(rosenbrock, np.zeros(60)).message == "L-BFGS converged"
    assert gd.minimize(rosenbrock, np.zeros(2)).message == "L-BFGS converged"
    with_hessian = gd.Objective(rosenbrock, hessian=rosen_hess)
    assert gd.minimize(with_hessian, np.zeros(2)).message == "Newton's method converged"


def test_most_steps_cost_one_evaluation(rng):
    bowl, calls = Quadratic(rng, 100), []
    result = gd.minimize(lambda x: calls.append(x) or bowl(x), np.zeros(100))
    assert_allclose(result.x, bowl.minimum, atol=1e-5)
    assert result.epochs < 100
    assert len(calls) < result.epochs + 30


@pytest.mark.parametrize("size", [60, 1100])
def test_bounds_that_never_bind_change_no_step(size, rng):
    start, options = 1 + rng.normal(size=size) / 3, {"optimizer": gd.LBFGS(7)}
    free, bounded = (
        gd.minimize(rosenbrock, start, bounds=bounds, callback=lambda r: r.epochs == 16, **options)
        for bounds in (None, (-1e9, 1e9))
    )
    assert_allclose(free.x, bounded.x, atol=1e-9)

    begun = gd.minimize(rosenbrock, start, callback=lambda r: r.epochs == 9, **options)
    resumed = gd.resume(begun, rosenbrock, callback=lambda r: r.epochs == 16)
    assert_array_equal(resumed.x, free.x)


def test_it_learns_the_parameters_scales(rng):
    bowl, units = Quadratic(rng, 60, condition=10), np.geomspace(1e-3, 1e3, 60)
    result = gd.minimize(transformed(bowl, units=units), np.zeros(60))
    assert_allclose(result.x * units, bowl.minimum, atol=1e-4)


def test_an_objective_over_rows_with_a_shaped_x(rng):
    data = rng.normal(size=(30, 8, 9))

    def spread(x, rows):
        return np.sum((x - data[rows]) ** 2) / len(rows) / 2, x - data[rows].mean(axis=0)

    result = gd.minimize(gd.Objective(spread, n_samples=30), np.zeros((8, 9)))
    assert_allclose(result.x, data.mean(axis=0))


def test_a_small_problem_does_not_end_at_a_saddle():
    assert gd.minimize(double_well, [1.0, 0.0]).loss == pytest.approx(0)


def test_an_endless_descent_is_named():
    with pytest.warns(gd.ConvergenceWarning, match="without limit"):
        gd.minimize(ramp, np.zeros(3))


@pytest.mark.filterwarnings("ignore::gdcore.ConvergenceWarning")
def test_nist_nonlinear_from_the_nearer_start(data_folder):
    solved = 0
    for name in nist_nonlinear.MODELS:
        problem = nist_nonlinear.load(data_folder, name)
        result = gd.minimize(problem, problem.starts[1])
        is_certified = problem.digits(result.x) >= 6
        solved += is_certified
        assert is_certified or problem.is_stationary(result.x) or not result.converged, name
    assert solved >= 25
