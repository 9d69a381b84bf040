"""For a first-order rule, standing still is not convergence."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import gdcore as gd
from gdcore.estimators import GDRegressor
from gdcore.schedules import Cosine, Exponential, InverseTime, Piecewise

DECAYS = {
    "exponential": {"optimizer": gd.SGD(Exponential(1e-3, factor=0.9))},
    "cosine": {"optimizer": gd.Adam(Cosine(1e-2, steps=20))},
    "to zero": {"optimizer": gd.Momentum(Piecewise({0: 1e-3, 3: 0}))},
    "plateau": {"optimizer": gd.SGD(1e-7), "plateau": (0.01, 1)},
    "averaged": {"optimizer": gd.SGD(Exponential(1e-3, factor=0.0)), "average": True},
}


@pytest.fixture
def line(rng):
    X = rng.normal(size=(256, 2))
    return X, X @ [3.0, -2.0] + 1


@pytest.mark.parametrize("name", DECAYS)
@pytest.mark.parametrize(
    ("loss", "penalty", "bounds"),
    [("squared", {}, None), ("absolute", {"l1": 0.1}, None), ("squared", {"l2": 1}, (0, 9))],
)
def test_a_decayed_rate_has_not_converged(name, loss, penalty, bounds, line):
    problem = gd.Linear(*line, loss, **penalty)
    options = DECAYS[name] | {"batch_size": 32, "bounds": bounds}
    with pytest.warns(gd.ConvergenceWarning, match="the rate has decayed"):
        result = gd.minimize(problem, epochs=60, tol=1e-8, **options)
    assert not result.converged


def test_nor_has_a_function_whose_rate_was_lowered_by_hand(line):
    problem = gd.Objective(gd.Linear(*line).value_and_grad, n_samples=256)
    first = gd.minimize(problem, np.zeros(3), optimizer=gd.SGD(1e-3), batch_size=32, epochs=1)
    with pytest.warns(gd.ConvergenceWarning, match="the rate has decayed"):
        gd.resume(first, problem, optimizer=gd.SGD(1e-15), epochs=10, tol=1e-6)


@pytest.mark.parametrize("penalty", [{}, {"l1": 0.1}, {"l2": 0.1}])
def test_a_rate_that_decays_in_good_time_converges(penalty, line, rng):
    problem = gd.Linear(line[0], line[1] + rng.normal(size=256), **penalty)
    rule = gd.SGD(Exponential(0.1, factor=0.99))
    result = gd.minimize(problem, optimizer=rule, batch_size=32, epochs=1000, tol=1e-6)
    assert result.converged
    assert result.loss == pytest.approx(gd.minimize(problem).loss, rel=1e-3)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("batch_size", [None, 32])
@pytest.mark.parametrize(
    ("mean", "spread", "named"),
    [
        (5e4, 2e4, r"4\.\d+e\+04|5(\.\d+)?e\+04"),
        (0, 1e-5, r"\S+ ± \S+e-0[56]"),
        (1e4, 1, r"1e\+04"),
    ],
)
def test_badly_scaled_columns_are_named(mean, spread, named, batch_size, form, rng):
    X = rng.normal(size=(300, 3))
    y = X @ [2.0, 1.0, -1.0] + 10
    X[:, 1] = mean + spread * X[:, 1]
    model = GDRegressor(optimizer=gd.SGD("auto"), batch_size=batch_size, epochs=60, tol=1e-3, l2=0)
    with pytest.warns(gd.ConvergenceWarning, match=f"badly scaled.*column 1 is ({named})"):
        model.fit(form(X), y)
    assert not model.result_.converged


def test_a_fixed_rate_is_not_fooled_by_one_large_column(rng):
    X = rng.normal(size=(100, 2))
    problem = gd.Linear(X * [1e5, 1], X @ [1.0, 1.0])
    with pytest.warns(gd.ConvergenceWarning, match="badly scaled"):
        assert not gd.minimize(problem, optimizer=gd.SGD(5e-11), epochs=99, tol=1e-3).converged


def test_a_rule_that_copes_with_the_scales_converges(rng):
    X = rng.normal(size=(100, 2))
    problem = gd.Linear(X * [1e3, 1], X @ [1.0, 1.0] + rng.normal(size=100))
    rule = gd.Adam(InverseTime(0.01, decay=1e-3))
    result = gd.minimize(problem, optimizer=rule, epochs=5000, tol=1e-6)
    assert result.converged
    assert result.loss == pytest.approx(gd.minimize(problem).loss, rel=1e-3)


@pytest.mark.parametrize("rule", [gd.SGD, gd.Momentum, gd.Adagrad, gd.Adam])
@pytest.mark.parametrize("warm", [False, True])
def test_a_lazy_full_batch_stops_as_a_plain_one(rule, warm, line):
    problem = gd.Linear(sp.csr_array(line[0]), line[1], l2=0.1)
    x0 = gd.minimize(problem, tol=0).x if warm else None
    lazy, plain = (
        gd.minimize(problem, x0, optimizer=rule(0.3, lazy=lazy), epochs=5000, tol=1e-6)
        for lazy in (True, False)
    )
    assert (lazy.converged, lazy.steps) == (True, plain.steps)
    assert_allclose(lazy.x, plain.x)


@pytest.mark.parametrize("rule", [gd.SGD("auto"), gd.Adam(0.01)])
@pytest.mark.parametrize("batch_size", [None, 32])
def test_a_networks_huge_first_gradient_does_not_end_the_run(rule, batch_size, line):
    X, y = line
    network = gd.Network(X * [2e4, 1] + [5e4, 0], y, hidden=8)
    with pytest.warns(gd.ConvergenceWarning, match="badly scaled.*column 0"):
        gd.minimize(network, optimizer=rule, batch_size=batch_size, epochs=100, tol=1e-3)


def test_an_intercept_alone_can_stand_still_too():
    problem, rule = gd.Linear(np.zeros((5, 0)), np.arange(5.0)), gd.SGD(Exponential(0.01, 0.5))
    with pytest.warns(gd.ConvergenceWarning, match="the rate has decayed"):
        gd.minimize(problem, optimizer=rule, batch_size=2, epochs=30, tol=1e-3)
