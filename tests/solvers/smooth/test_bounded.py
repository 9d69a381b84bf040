import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import lsq_linear, rosen_hess
from sklearn.datasets import load_breast_cancer

import gdcore as gd
from tests.functions import rosenbrock


@pytest.mark.parametrize("bounds", [(0, np.inf), (-0.1, 0.1)])
@pytest.mark.parametrize("spread", [0, 6])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_bounded_least_squares_on_raw_columns(rng, bounds, spread, layout):
    X, y = load_breast_cancer(return_X_y=True)
    best = lsq_linear(np.c_[X, np.ones(len(y))], y, bounds, method="bvls", tol=1e-14)
    units = np.append(10 ** rng.uniform(-spread, spread, 30), 1)
    low, high = (bound / units for bound in bounds)
    result = gd.minimize(gd.Linear(layout(X * units[:-1]), y), bounds=(low, high))
    assert result.converged
    assert result.loss == pytest.approx(best.cost / len(y), rel=1e-8)
    assert_array_equal(result.x == low, best.active_mask < 0)


@pytest.mark.parametrize("hessian", [None, rosen_hess])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_function_is_called_in_this_thread_and_within_the_bounds(hessian, dtype):
    low, high = np.array([-2, 0.3], dtype), np.array([0.7, 3], dtype)

    def fun(x):
        assert threading.current_thread() is threading.main_thread()
        assert np.all((low <= x) & (x <= high))
        return rosenbrock(x)

    objective = gd.Objective(fun, hessian=hessian)
    result = gd.minimize(objective, np.array([9, 9], dtype), bounds=(low, high))
    assert result.converged
    assert result.x[0] == high[0]
    assert result.x[1] == pytest.approx(0.49, rel=1e-4)


def test_equal_bounds_freeze_parameters():
    result = gd.minimize(rosenbrock, [0.0, 0.0], bounds=([0.3, -5], [0.3, 5]))
    assert_allclose(result.x, [0.3, 0.09])
    frozen = gd.minimize(rosenbrock, [0.0, 0.0], bounds=(0.3, 0.3))
    assert (frozen.converged, frozen.epochs, frozen.x.tolist()) == (True, 0, [0.3, 0.3])


def test_resuming_with_other_bounds_or_none():
    held = gd.minimize(rosenbrock, [-1.2, 1], bounds=(None, 0.5))
    for bounds in [(None, 2), None]:
        assert_allclose(gd.resume(held, rosenbrock, bounds=bounds).x, 1, rtol=1e-6)
    free = gd.minimize(rosenbrock, [-1.2, 1], callback=lambda result: result.epochs == 5)
    assert_allclose(gd.resume(free, rosenbrock, bounds=(-9, 9)).x, 1, rtol=1e-6)


def test_no_thread_outlives_a_run_that_is_stopped():
    before = set(threading.enumerate())
    gd.minimize(rosenbrock, [-1.2, 1], bounds=(-5, 5), callback=lambda result: result.epochs == 3)
    for thread in set(threading.enumerate()) - before:
        thread.join(timeout=10)
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize(("settings", "slope"), [({"l1": 0.1}, 0.6), ({"loss": "absolute"}, 0.8)])
def test_a_kink_takes_bounds(settings, slope):
    result = gd.minimize(gd.Linear([[0.0], [1.0]], [0, 1], **settings), bounds=(0, 0.8))
    assert result.x[0] == pytest.approx(slope, abs=1e-3)
