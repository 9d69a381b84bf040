import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import rosen_der, rosen_hess
from scipy.special import gammaln

import gdcore as gd
from tests import nist_nonlinear
from tests.functions import Quadratic, double_well, rosenbrock, transformed
from tests.likelihoods import LIKELIHOODS

PLAIN = gd.Newton(damping=0, line_search=False)
ROSENBROCK = gd.Objective(rosenbrock, hessian=rosen_hess)


def newton(objective, x0=None, rule=None, **options):
    return gd.minimize(objective, x0, optimizer=rule or gd.Newton(), **options)


def path(objective, x0, rule, epochs):
    visited = []

    def record(result):
        visited.append(result.x)
        return len(visited) == epochs

    newton(objective, x0, rule, callback=record, epochs=epochs)
    return visited


@pytest.mark.parametrize("rule", [PLAIN, gd.Newton(damping=0), gd.Newton()])
def test_one_step_solves_a_quadratic(rng, rule):
    bowl = Quadratic(rng, 8)
    (x,) = path(gd.Objective(bowl, hessian=bowl.hessian), np.zeros(8), rule, 1)
    assert_allclose(x, bowl.minimum, rtol=1e-11)


@pytest.mark.parametrize("damping", [0, 0.5, 1000])
def test_plain_step_is_the_formula_even_where_the_hessian_is_indefinite(damping):
    rule = gd.Newton(lambda k: 0.1 * (k + 1), damping=damping, line_search=False)
    x = np.array([0.0, 1.0])
    for k, reached in enumerate(path(ROSENBROCK, x, rule, 3)):
        x = x - 0.1 * (k + 1) * np.linalg.solve(rosen_hess(x) + damping * np.eye(2), rosen_der(x))
        assert_allclose(reached, x, rtol=1e-12)


def test_a_schedule_without_steps_spans_the_run():
    with pytest.warns(gd.ConvergenceWarning):
        result = newton(ROSENBROCK, [-1.2, 1], gd.Newton(gd.schedules.Ramp(0, 0.4)), epochs=4)
    assert_allclose(result.history["lr"], [0, 0.1, 0.2, 0.3])


@pytest.mark.parametrize("objective", [ROSENBROCK, rosenbrock])
@pytest.mark.parametrize("x0", [(-1.2, 1.0), (0.0, 1.0)])
@pytest.mark.parametrize("rule", [gd.Newton(), gd.Newton(line_search=False), gd.Newton(damping=0)])
def test_rosenbrock(objective, x0, rule):
    result = newton(objective, x0, rule, epochs=50)
    assert result.converged
    assert_allclose(result.x, 1, rtol=1e-8)
    assert np.all(np.diff(result.history["loss"]) <= 0)


def test_units_do_not_change_the_path():
    units = np.array([2.0**30, 2.0**-30])
    changed = gd.Objective(
        transformed(rosenbrock, factor=2.0**-200, units=units),
        hessian=lambda x: 2.0**-200 * rosen_hess(x * units) * np.outer(units, units),
    )
    usual = newton(ROSENBROCK, [-1.2, 1], tol=1e-4)
    result = newton(changed, [-1.2, 1] / units, tol=1e-4)
    assert result.epochs == usual.epochs < newton(ROSENBROCK, [-1.2, 1]).epochs
    assert_array_equal(result.x * units, usual.x)


@pytest.mark.filterwarnings("ignore::gdcore.ConvergenceWarning")
@pytest.mark.parametrize(("start", "required"), [(0, 23), (1, 26)])
def test_nist_nonlinear(data_folder, start, required):
    solved = 0
    for name in nist_nonlinear.MODELS:
        problem = nist_nonlinear.load(data_folder, name)
        result = newton(problem, problem.starts[start], epochs=1000)
        solved += problem.digits(result.x) >= 6
        assert problem.is_stationary(result.x) or not result.converged, name
    assert solved >= required


@pytest.mark.parametrize("loss", LIKELIHOODS)
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_stata_log_likelihoods(loss, layout):
    X, y, _, expected = LIKELIHOODS[loss]
    result = newton(gd.Linear(layout(X), y, loss))
    constant = gammaln(y + 1).sum() if loss == "poisson" else 0
    assert result.converged
    assert result.epochs <= 12
    assert -result.loss * len(y) - constant == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("l2", [0, 0.01])
def test_softmax_parameters_sum_to_zero_over_the_classes(l2):
    X, y, *_ = LIKELIHOODS["softmax"]
    model = newton(gd.Linear(X, y, "softmax", l2=l2)).model
    assert_allclose([*model.coef.sum(axis=0), model.intercept.sum()], 0, atol=1e-9)


@pytest.mark.parametrize("loss", ["squared_hinge", gd.losses.Huber(0.1), gd.losses.Tweedie(1.5)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 1e-3)])
def test_other_smooth_losses(rng, loss, dtype, tolerance):
    X = rng.normal(size=(200, 3)) * [1e-3, 1, 1e3]
    y = (X[:, 1] + rng.normal(size=200) > 0) * (1 if loss == "squared_hinge" else 50)
    result = newton(gd.Linear(X.astype(dtype), y, loss))
    gradient = gd.Linear(X, y, loss).value_and_grad(result.x)[1]
    assert result.converged
    assert result.x.dtype == dtype
    assert_allclose(gradient / [1e-3, 1, 1e3, 1], 0, atol=tolerance)


@pytest.mark.parametrize("units", [(1, 1, 1), (1e-6, 1, 1e6)])
def test_a_start_with_no_curvature_at_all(rng, units):
    X = rng.normal(size=(200, 3))
    y = 100 + X.sum(axis=1) + rng.normal(size=200)
    problem = gd.Linear(X * units, y, gd.losses.Huber(0.5))
    result = newton(problem)
    assert result.converged
    assert_allclose(problem.value_and_grad(result.x)[1] / [*units, 1], 0, atol=1e-9)


def test_a_line_far_from_the_origin():
    x = np.arange(1000.0, 1021.0)
    assert_allclose(newton(gd.Linear(x[:, None], 2 * x + 1)).x, [2, 1], rtol=1e-8)


@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax"])
@pytest.mark.parametrize("rule", [gd.Newton(), gd.Newton(damping=0)])
@pytest.mark.parametrize("seconds", [10, 1e4])
def test_timestamps_beside_a_constant_column(rng, loss, rule, seconds):
    X = rng.normal(size=(300, 3)) * [1, 1, 0]
    y = np.digitize(X.sum(axis=1) + rng.logistic(size=300), [0] if loss == "logistic" else [-1, 1])
    result = newton(gd.Linear(X * [seconds, 1, 1] + [1.7e9, 0, 0.1], y, loss), rule=rule)
    assert result.converged
    assert result.loss == pytest.approx(newton(gd.Linear(X[:, :2], y, loss)).loss, rel=1e-7)


def test_dependent_float32_columns_do_not_drift(rng):
    level = rng.integers(24, size=5000)
    X, y = np.eye(24, dtype=np.float32)[level], rng.poisson(200 + 20 * level)
    result = newton(gd.Linear(X, y, "poisson"))
    assert result.converged
    assert "singular" in result.message
    assert np.abs(result.x).max() < 10


@pytest.mark.parametrize(
    ("rule", "exact"), [(gd.Newton(), True), (gd.Newton(), False), (PLAIN, True)]
)
def test_repeated_columns_share_their_weight_and_an_empty_one_gets_none(rule, exact):
    X, y, *_ = LIKELIHOODS["logistic"]
    single = newton(gd.Linear(X, y, "logistic")).x
    problem = gd.Linear(np.c_[0 * y, X[:, 0], X], y, "logistic")
    result = newton(problem if exact else problem.value_and_grad, np.zeros(6), rule)
    assert result.converged
    assert_allclose(result.x, [0, single[0] / 2, single[0] / 2, *single[1:]], atol=1e-5)


@pytest.mark.parametrize(("wholly", "dtype"), [(True, "f8"), (True, "f4"), (False, "f8")])
def test_separable_classes_give_finite_weights_and_a_warning(rng, wholly, dtype):
    X = rng.normal(size=(100, 3)).astype(dtype)
    y = X[:, 0] + (0 if wholly else rng.normal(size=100)) > 0
    X[:, 2] = np.arange(100) == 0
    with pytest.warns(gd.ConvergenceWarning, match="separable"):
        result = newton(gd.Linear(X, y, "logistic"))
    assert not result.converged
    assert np.isfinite(result.x).all()
    assert result.epochs < 60
    assert newton(gd.Linear(X, y, "logistic", l2=1e-4)).converged


def test_separable_classes_leave_squared_hinge_a_minimum(rng):
    X = rng.normal(size=(500, 3))
    result = newton(gd.Linear(X, X[:, 0] > 0, "squared_hinge"))
    assert result.converged
    assert result.loss < 1e-25


@pytest.mark.parametrize("x0", [(0.0, 0.0), (1.0, 0.0)])
def test_a_saddle_is_left_or_reported(x0):
    result = newton(double_well, x0)
    assert result.converged
    assert_allclose(np.abs(result.x), [0, 1], atol=1e-9)
    with pytest.warns(gd.ConvergenceWarning, match="saddle"):
        assert_allclose(newton(double_well, x0, PLAIN).x, 0, atol=1e-9)


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("target", [2.0, -2.0])
def test_a_start_at_an_inflection_is_left_or_reported(size, target):
    def cubed(x):
        miss = x.mean() ** 3 - target
        return miss**2, np.full(size, 6 * miss * x.mean() ** 2 / size)

    result = newton(cubed, np.zeros(size))
    assert result.converged
    assert result.x.mean() == pytest.approx(np.cbrt(target))
    with pytest.warns(gd.ConvergenceWarning, match="saddle"):
        newton(cubed, np.zeros(size), PLAIN)


def test_a_plateau_is_not_called_a_minimum():
    def fading(x):
        # A step in x[0] switches x[1] off.
        gate = np.exp(-100 * x[0])
        value = 1 + (x[0] - 2) ** 2 + gate * (x[1] - 1) ** 2
        return value, np.array(
            [2 * (x[0] - 2) - 100 * gate * (x[1] - 1) ** 2, 2 * gate * (x[1] - 1)]
        )

    with pytest.warns(gd.ConvergenceWarning, match="plateau, where parameter 1"):
        newton(fading, [0.0, 3.0])

    def dimple(x):
        return 1 - np.exp(-x * x), 2 * x * np.exp(-x * x)

    with pytest.warns(gd.ConvergenceWarning, match="plateau"):
        newton(dimple, 20.0)


def test_a_steep_wall_is_not_taken_for_an_endless_tail():
    result = newton(lambda x: (np.exp(x) + x**2, np.exp(x) + 2 * x), 100.0)
    assert result.converged
    assert np.exp(result.x) == pytest.approx(-2 * result.x)


def test_plain_steps_that_run_away_raise():
    def cone(x):
        return np.sqrt(1 + x * x), x / np.sqrt(1 + x * x)

    with pytest.raises(gd.DivergenceError, match="line search") as caught:
        newton(gd.Objective(cone, hessian=lambda x: (1 + x * x) ** -1.5), 2.0, PLAIN)
    assert np.isfinite(caught.value.result.x)
    assert newton(cone, 2.0).loss == pytest.approx(1)


@pytest.mark.parametrize(
    "form", [np.asarray, np.ndarray.tolist, sparse.csr_array, lambda h: h.reshape(2, 3, 2, 3)]
)
def test_forms_of_a_hessian(rng, form):
    bowl = Quadratic(rng, 6)
    matrix = bowl.matrix.copy()

    def fun(x):
        value, gradient = bowl(x.ravel())
        return value, gradient.reshape(2, 3)

    result = newton(gd.Objective(fun, hessian=lambda x: form(bowl.matrix)), np.zeros((2, 3)))
    assert_allclose(result.x, bowl.minimum.reshape(2, 3))
    assert_array_equal(bowl.matrix, matrix)


def test_a_bad_hessian():
    with pytest.raises(ValueError, match=r"Hessian has shape \(2,\)"):
        newton(gd.Objective(rosenbrock, hessian=lambda x: x), [0.0, 0.0])
    with pytest.warns(gd.ConvergenceWarning, match="Hessian that is not finite"):
        newton(gd.Objective(rosenbrock, hessian=lambda x: np.full((2, 2), np.nan)), [0.0, 0.0])


def test_a_hessian_too_large_for_memory_is_refused_before_any_work():
    def fun(x):
        raise AssertionError("the objective was evaluated")

    with pytest.raises(MemoryError, match=r'2,000,000 parameters.*optimizer="auto"'):
        newton(fun, np.zeros(2_000_000))
    with pytest.raises(MemoryError, match='optimizer="auto"'):
        newton(gd.Linear(sparse.eye(2, 2_000_000, format="csr"), [0, 1]))


@pytest.mark.parametrize(
    ("settings", "options", "cause"),
    [({"l1": 0.1}, {}, "l1"), ({"loss": "hinge"}, {}, "kink"), ({}, {"bounds": (0, 1)}, "bounds")],
)
def test_refusals(settings, options, cause):
    with pytest.raises(ValueError, match=f'{cause}.*optimizer="auto"'):
        newton(gd.Linear([[0.0], [1.0]], [0, 1], **settings), **options)


def test_the_same_bits_at_any_thread_count(rng):
    problem = gd.Linear(rng.normal(size=(5000, 40)), rng.integers(3, size=5000), "softmax")
    first, *others = (newton(problem, threads=count).x for count in (1, 2, 3, 8))
    for x in others:
        assert_array_equal(x, first)


def test_resuming_on_new_data_finds_the_new_optimum():
    X, y, *_ = LIKELIHOODS["poisson"]
    earlier, later = gd.Linear(X[::7], y[::7], "poisson"), gd.Linear(X, y, "poisson")
    assert_allclose(gd.resume(newton(earlier), later).x, newton(later).x, rtol=1e-8)
