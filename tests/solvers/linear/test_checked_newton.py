"""Newton's method on a linear model keeps the promise of "auto", or says that it does not."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gdcore as gd
from gdcore._solvers.smooth.newton import NewtonRunner
from tests.solvers.linear import awkward, oracle, promise
from tests.solvers.linear.long_double import Exact

POWERS = np.arange(20.0, 30)[:, None] ** np.arange(1, 8)
Y = np.arange(10) % 3


def test_nearly_dependent_columns_reach_the_least_squares_fit():
    result = gd.minimize(gd.Linear(POWERS, Y), optimizer=gd.Newton())
    expected = np.polynomial.Chebyshev.fit(POWERS[:, 0], Y, 7)(POWERS[:, 0])
    assert result.converged
    assert_allclose(result.model.predict(POWERS), expected, atol=1e-3)


def test_the_plain_formula_is_left_where_it_stops():
    rule = gd.Newton(damping=0, line_search=False)
    with pytest.warns(gd.ConvergenceWarning):
        assert not gd.minimize(gd.Linear(POWERS, Y), optimizer=rule, epochs=50).converged


@pytest.mark.parametrize("large", [1e9, 1e13])
def test_one_large_count_does_not_hide_another_row(large):
    result = gd.minimize(gd.Linear([[0.0], [1.0]], [1, large], "poisson"), optimizer=gd.Newton())
    assert_allclose(result.model.predict([[0], [1]]), [1, large], rtol=1e-3)


def test_the_check_keeps_to_max_seconds(monkeypatch):
    advance = NewtonRunner.advance

    def until_the_time_is_up(runner, epochs, clock):
        verdict = advance(runner, epochs, clock)
        clock.origin -= 2 * clock.deadline
        return verdict

    problem = gd.Linear(POWERS, Y)
    with monkeypatch.context() as patch:
        patch.setattr(NewtonRunner, "advance", until_the_time_is_up)
        with pytest.warns(gd.ConvergenceWarning, match="max_seconds"):
            result = gd.minimize(problem, optimizer=gd.Newton(), max_seconds=1000)
    assert not result.converged
    assert gd.resume(result, problem).converged


def test_no_claim_is_false_on_awkward_problems():
    claims = 0
    for problem in map(awkward.draw, range(60)):
        exact = Exact(problem)
        if problem.bounds is not None or problem.l1 or exact.kinked:
            continue
        with warnings.catch_warnings(record=True, action="always") as caught:
            result = gd.minimize(problem.objective(), optimizer=gd.Newton(), epochs=100)
        if result.converged:
            promise.check(exact, oracle.solve(exact), result, caught)
            claims += 1
    assert claims > 10
