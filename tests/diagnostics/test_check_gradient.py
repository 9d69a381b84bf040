import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gdcore as gd
from tests import nist_nonlinear
from tests.functions import barrier, rosenbrock, transformed


def spoiled(fun, index, factor):
    def wrong(x):
        value, gradient = fun(x)
        gradient[index] *= factor
        return value, gradient

    return wrong


@pytest.mark.parametrize("x", [(-1.2, 0.7, 2.0), (0.0, 1e-17, 3.0)])
@pytest.mark.parametrize("units", [1.0, np.array([1e6, 1, 1e-6])])
@pytest.mark.parametrize(("factor", "constant"), [(1, 0), (1e-100, 0), (1e100, 0), (1, 1e4)])
def test_right_passes_and_wrong_fails_at_any_scale(x, units, factor, constant):
    fun, x = transformed(rosenbrock, factor, constant, units), np.array(x) / units
    check = gd.check_gradient(fun, x)
    assert check
    assert_allclose(check.estimate, check.gradient, rtol=1e-4)
    for index in range(3):
        for error in (0, -1, 1.001):
            check = gd.check_gradient(spoiled(fun, index, error), x)
            assert (check.passed, check.worst) == (False, (index,))


def test_a_right_gradient_passes_at_a_minimum_and_beside_a_pole():
    assert gd.check_gradient(rosenbrock, [1.0, 1.0])
    assert gd.check_gradient(barrier, [1e-20, 1.0])
    assert gd.check_gradient(lambda x: (math.log(x[0] - 1), 1 / (x - 1)), [1.0001])  # or it raises


def rastrigin(x):
    return np.sum(x**2 - 10 * np.cos(2 * np.pi * x)), 2 * x + 20 * np.pi * np.sin(2 * np.pi * x)


@pytest.mark.parametrize(
    ("fun", "low", "high"),
    [
        (rastrigin, 1e2, 1e4),
        (lambda x: (np.sin(x).sum(), np.cos(x)), 1e4, 1e5),
        (lambda x: (np.sum(np.sin(x) + 1e5) - 1e5, np.cos(x)), 0.1, 1),
    ],
    ids=["ripples", "waves", "cancellation"],
)
def test_steps_pass_over_no_ripple_and_are_not_lost_in_rounding(rng, fun, low, high):
    for x in rng.uniform(low, high, (30, 1)):
        assert gd.check_gradient(fun, x)
        assert not gd.check_gradient(spoiled(fun, 0, 1.1), x)


@pytest.mark.parametrize("noise", ["a constant", "cancellation", "random"])
def test_noise_in_float32_hides_no_wrong_gradient_and_fails_no_right_one(rng, noise):
    def fun(x):
        if noise == "random":
            error = np.random.default_rng(x.view(np.uint32)).normal(0, 1e-4)
            return np.sin(x).sum() + error, np.cos(x)
        if noise == "cancellation":
            return np.sum(np.sin(x) + 1000) - 3000, np.cos(x)
        return np.sin(x).sum() + 1000, np.cos(x)

    for x in rng.uniform(0.1, 1.2, (20, 3)).astype(np.float32):
        assert gd.check_gradient(fun, x)
        assert not gd.check_gradient(spoiled(fun, 0, 1.3), x)


def test_a_right_gradient_passes_at_a_fits_minimum(data_folder):
    for name in nist_nonlinear.MODELS:
        problem = nist_nonlinear.load(data_folder, name)
        assert gd.check_gradient(problem, problem.certified), name


def test_the_worst_entry_is_an_index_into_x(rng):
    fun = spoiled(lambda x: (np.sin(x).sum(), np.cos(x)), (1, 2), 2)
    check = gd.check_gradient(fun, rng.random((2, 3)))
    assert (check.worst, check.estimate.shape) == ((1, 2), (2, 3))
    assert check.error == pytest.approx(0.5)
    assert gd.check_gradient(fun, rng.random((2, 3)), tol=0.6)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_built_in_objectives(rng, dtype):
    X, y = rng.normal(size=(50, 4)).astype(dtype), rng.integers(3, size=50)
    problem, x = gd.Linear(X, y, "softmax", l2=0.1, l1=0.1), rng.normal(size=15).astype(dtype)
    before = problem.value_and_grad(x)[0]
    assert gd.check_gradient(problem, x)
    assert problem.value_and_grad(x)[0] == before
    assert not gd.check_gradient(problem.value_and_grad, x)  # whose value alone has L1


def test_a_sample_of_the_entries(rng):
    check = gd.check_gradient(rosenbrock, rng.normal(size=1000), sample=5)
    assert check
    assert np.isfinite(check.estimate).sum() == 5


def test_points_outside_or_on_the_edge_of_the_domain_are_refused():
    with pytest.raises(ValueError, match="not finite at x"):
        gd.check_gradient(barrier, [-1.0])
    with pytest.raises(ValueError, match="both sides"):
        gd.check_gradient(lambda x: (x**1.5, 1.5 * x**0.5), 0.0)
