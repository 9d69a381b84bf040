"""Functions on which a run can stand still, run out of steps, or go on for too long."""

import warnings

import numpy as np
from numpy.testing import assert_allclose
from scipy import optimize

import gdcore as gd


def test_a_line_search_against_a_wall_is_not_convergence():
    def walled(x):
        a, b = x
        if a >= 1:
            return np.inf, np.zeros(2)
        miss = a + b - 3.9
        return 3 * miss**2 + (b - 3) ** 2, np.array([6 * miss, 6 * miss + 2 * (b - 3)])

    with warnings.catch_warnings(record=True, action="always") as caught:
        result = gd.minimize(walled, [0.0, 0.0], bounds=(-5, 5))
    if result.converged:
        assert_allclose(result.x, [0.9, 3], atol=1e-5)
    else:
        assert [each.category for each in caught] == [gd.ConvergenceWarning]


def test_the_default_cap_lets_a_long_rosenbrock_chain_finish():
    result = gd.minimize(
        lambda x: (optimize.rosen(x), optimize.rosen_der(x)), np.resize([-1.2, 1.0], 1000)
    )
    assert result.converged
    assert_allclose(result.x, 1, atol=1e-4)


def test_powells_singular_function_stops_soon_after_it_is_solved():
    values = []

    def powell(x):
        a, b, c, d = x[0] + 10 * x[1], x[2] - x[3], x[1] - 2 * x[2], x[0] - x[3]
        values.append(a**2 + 5 * b**2 + c**4 + 10 * d**4)
        gradient = [2 * a + 40 * d**3, 20 * a + 4 * c**3, 10 * b - 8 * c**3, -10 * b - 40 * d**3]
        return values[-1], np.array(gradient)

    start, tight = [3.0, -1.0, 0.0, 1.0], {"ftol": 1e-15, "gtol": 1e-12, "maxcor": 20}
    result = gd.minimize(powell, start)
    evaluations = len(values)
    peer = optimize.minimize(powell, start, jac=True, method="L-BFGS-B", options=tight)
    assert result.converged
    assert result.loss < 1e-10
    assert evaluations <= 1.5 * peer.nfev
