"""The oracle against known answers and other methods, and its check against wrong results."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import gdcore as gd
from tests.solvers.linear import awkward, oracle, promise
from tests.solvers.linear.awkward import Problem
from tests.solvers.linear.long_double import Exact, needs_long_double

pytestmark = needs_long_double


def line(x, y, loss, **options):
    return Exact(
        Problem(np.array(x, float).reshape(len(y), -1), np.array(y, float), loss, **options)
    )


@pytest.mark.parametrize(
    ("exact", "expected"),
    [
        (line([0, 1], [1, 1e9], "poisson"), [np.log(1e9), 0]),
        (line([0, 1], [1, 1e4], "tweedie", parameter=0), [np.log(1e4), 0]),
        (line([0, 0, 0, 1, 1, 1, 1e15], [0, 0, 1, 0, 1, 1, 1], "logistic"), np.log([4, 0.5])),
        (line(range(7), [0, 1, 2, 1e10, 4, 5, 6], "absolute"), [1, 0]),
        (line([-1, 1], [-3, 3], "squared", l1=1, l2=1), [1, 0]),
        (line([-1, 1], [0, 1], "hinge", l2=4, intercept=False), [0.25]),
        (line([0, 1], [0, 1], "logistic", bounds=([-1, 0], [3, 9])), [3, 0]),
    ],
)
def test_known_optima(exact, expected):
    assert_allclose(oracle.solve(exact).x.astype(float), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("x", "y", "loss", "options", "finite"),
    [
        ([0, 0, 1], [0, 1, 1], "logistic", {}, False),
        ([0, 0, 1], [0, 1, 1], "logistic", {"l1": 1e-6}, True),
        ([0, 0, 1], [0, 1, 1], "logistic", {"bounds": (0, np.inf)}, False),
        ([0, 0, 1], [0, 1, 1], "logistic", {"bounds": (-np.inf, 5)}, True),
        ([0, 0, 1], [0, 1, 0.9], "logistic", {}, True),
        ([0, 1], [1, 0], "poisson", {}, False),
        ([0, 1, 2], [0, 1, 0], "poisson", {}, True),
        ([0, 1], [0, 1], "softmax", {"outputs": 3, "l2": 1}, False),
    ],
)
def test_whether_an_optimum_is_finite(x, y, loss, options, finite):
    assert (oracle.solve(line(x, y, loss, **options)) is not None) == finite


@pytest.mark.parametrize("seed", range(40))
def test_the_objective_is_that_of_a_linear(seed, rng):
    problem = awkward.draw(seed)
    problem.dtype = np.float64
    exact = Exact(problem)
    x = rng.normal(size=exact.size) / np.maximum(np.abs(exact.design).max(axis=(0, 1)), 1)
    value, gradient = problem.objective().value_and_grad(x)
    expected, terms = exact.gradient(x, exact.scores(x))
    assert value == pytest.approx(float(exact.value(x)), rel=1e-9)
    assert (np.abs(gradient - expected) <= 1e-9 * terms).all()


@pytest.mark.parametrize("seed", range(6))
def test_a_quantile_with_l1_and_bounds_has_the_linear_programs_loss(seed):
    rng = np.random.default_rng(seed)
    rows, columns, q, l1 = 30, 4 + 8 * seed, 0.25, 0.02
    X, y = rng.normal(size=(rows, columns)).round(1), rng.normal(size=rows).round(1)
    exact = line(X, y, "quantile", parameter=q, l1=l1, intercept=False, bounds=(-0.1, 0.3))
    # The variables are the positive and negative parts of the coefficients and of the residuals.
    counts = [columns, columns, rows, rows]
    program = optimize.linprog(
        np.repeat([l1, l1, q / rows, (1 - q) / rows], counts),
        A_eq=np.hstack([X, -X, np.eye(rows), -np.eye(rows)]),
        b_eq=y,
        bounds=[(0, high) for high in np.repeat([0.3, 0.1, np.inf, np.inf], counts)],
    )
    assert float(exact.value(oracle.solve(exact).x)) == pytest.approx(program.fun, abs=2e-6)


def check(exact, x, warning=None):
    result = SimpleNamespace(x=np.array(x, float), converged=warning is None, epochs=10)
    caught = [SimpleNamespace(category=gd.ConvergenceWarning, message=warning)] if warning else []
    promise.check(exact, oracle.solve(exact), result, caught)


def test_the_check_tells_a_right_score_from_a_wrong_one():
    exact = line([0, 1], [1, 1e9], "poisson")
    check(exact, [np.log(1e9) - 5e-4, 5e-4])
    with pytest.raises(promise.Broken, match=r"false claim: a score is off by 0\.002"):
        check(exact, [np.log(1e9) - 2e-3, 2e-3])
    with pytest.raises(promise.Broken, match="gave up"):
        check(exact, [np.log(1e9), 0], "reached epochs=10")


def test_the_check_sees_a_kinks_loss_behind_an_outlier():
    exact = line(range(7), [0, 1, 2, 1e10, 4, 5, 6], "absolute")
    check(exact, [1, 1e-4])
    with pytest.raises(promise.Broken, match="false claim: the loss is"):
        check(exact, [1, 0.01])


def test_the_check_wants_the_column_at_fault_named():
    exact = line([[1, 0], [1, 0], [2, 0], [2, 0], [1, 1]], [0, 1, 0, 1, 1], "logistic")
    check(exact, [0, 20, 0], "no finite optimum: column 1 separates the classes")
    for warning, kind in {
        None: "false claim",
        "no finite optimum": "no column named",
        "no finite optimum: columns 0 and 1": "wrong column named",
    }.items():
        with pytest.raises(promise.Broken, match=kind):
            check(exact, [0, 20, 0], warning)
