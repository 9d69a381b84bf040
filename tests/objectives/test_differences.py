import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import rosen_hess

import gdcore as gd
from gdcore._objectives.differences import difference_hessian, probe
from gdcore._objectives.numeric_gradient import NumericGradient
from tests.functions import barrier, rosenbrock, transformed


def estimate(fun, x):
    x = np.array(x, float)
    objective = gd.Objective(fun)._prepared(x)
    return difference_hessian(objective, probe(objective, x))


@pytest.mark.parametrize("x", [(-1.2, 1), (0, 0), (1e-17, 1), (1e-300, 1e-12), (1e6, -1e6)])
def test_parameters_of_any_size(x):
    exact = rosen_hess(np.array(x, float))
    assert_allclose(estimate(rosenbrock, x), exact, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_a_parameter_at_zero_whose_gradient_saturates(unit):
    def soft_absolute(x):
        return np.logaddexp(x, -x).sum(), np.tanh(x)

    assert_allclose(estimate(transformed(soft_absolute, units=unit), [0]), unit**2, rtol=1e-3)


def test_beside_the_edge_of_the_domain():
    assert_allclose(estimate(barrier, [1e-30]), 1e60, rtol=1e-8)


def test_a_forward_difference_that_meets_a_wall_is_not_used():
    def walled(x):
        return np.inf if x[0] > 1 else float(np.sum((x - 5) ** 2))

    bounds = np.full(12, -np.inf), np.full(12, np.inf)
    differences = NumericGradient(walled, bounds, may_be_rough=True, is_probed=False)
    for x in (np.full(12, 0.9), np.full(12, 1 - 2e-9)):
        assert_allclose(differences(x, walled(x)), 2 * (x - 5), rtol=1e-3)
