"""gd_solve, beside Python's "auto" and independent optima."""

import contextlib
from ctypes import CFUNCTYPE, byref, c_double, c_int, c_int64, c_void_p

import numpy as np
import pytest
from scipy import optimize, sparse, special

import gdcore as gd
from tests.c import library as c

DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])
PROGRESS = CFUNCTYPE(c_int, c_void_p, c_int64, c_int64, c_double, c_void_p)


def solve(problem, x):
    loss = c_double()
    c.call("solve", problem, x, byref(loss))
    return loss.value


def solved(problem, dtype=np.float64):
    x = np.zeros(int(problem["size"]), dtype)
    solve(problem, x)
    return x


def table(loss, dtype=np.float64, rows=300):
    """Raw columns: far from zero, and of all sizes."""
    rng = np.random.default_rng(0)
    standard = rng.normal(size=(rows, 5)) * (rng.random((rows, 5)) < 0.6)
    score = standard @ rng.normal(size=5) / 2 + rng.normal(size=rows)
    if loss in ("logistic", "hinge", "squared_hinge"):
        y = score > 0
    elif loss == "softmax":
        y = np.digitize(score, [-0.5, 0.5])
    else:
        y = rng.poisson(np.exp(score / 2)) if loss == "poisson" else score
    return (standard * [1, 100, 0.01, 1, 5] + [0, 0, 0, 20, 0]).astype(dtype), y.astype(dtype)


def rosenbrock(x):
    return optimize.rosen(x), optimize.rosen_der(x)


@DTYPES
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("settings", [{"l2": 0.01}, {"l1": 0.01, "intercept": False}], ids=str)
@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax", "poisson", "hinge", "absolute"])
def test_a_linear_model_gets_pythons_bits(loss, settings, form, dtype):
    X, y = table(loss, dtype)
    expected = gd.minimize(gd.Linear(form(X), y, loss, **settings))
    x = np.zeros_like(expected.x)
    assert solve(c.linear(form(X), y, loss, **settings), x) == expected.loss
    np.testing.assert_array_equal(x, expected.x)


def test_each_instruction_set_and_thread_count_gets_pythons_bits(both_isa):
    X, y = table("logistic", rows=30_000)
    expected = gd.minimize(gd.Linear(X, y, "logistic")).x
    for threads in (1, 3):
        np.testing.assert_array_equal(solved(c.linear(X, y, "logistic", threads=threads)), expected)


@DTYPES
@pytest.mark.parametrize(
    ("loss", "l2", "is_dual"),
    [("logistic", 1e-3, True), ("hinge", 1e-3, True), ("squared", 1e-7, False)],
)
def test_wide_sparse_data_gets_pythons_bits(loss, l2, is_dual, dtype):
    rng = np.random.default_rng(0)
    X = sparse.random(4000, 2500, density=0.004, format="csr", dtype=dtype, random_state=0)
    y, factors = X @ rng.normal(size=2500) > 0, rng.choice([1, 2], 2500).astype(dtype)
    expected = gd.minimize(gd.Linear(X, y, loss, l2=l2, penalty_weights=factors))
    assert expected.message.startswith("dual") == is_dual
    problem, x = c.linear(X, y, loss, l2=l2), np.zeros(2501, dtype)
    problem.give(penalty_weights=factors)
    assert solve(problem, x) == pytest.approx(expected.loss, rel=1e-6)
    np.testing.assert_array_equal(x, expected.x)

    stop = PROGRESS(lambda *_: 1)
    c.call("problem_set_progress", problem, stop, None)
    with c.refused("INTERRUPTED"):
        solved(problem, dtype)


@DTYPES
@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax"])
def test_l1_on_many_columns_gets_the_bits_of_pythons_working_sets(loss, dtype):
    X, y = table(loss, dtype, rows=100)
    X = np.hstack([X, np.random.default_rng(1).normal(size=(100, 600)).astype(dtype)])
    expected = gd.minimize(gd.Linear(X, y, loss, l1=0.1))
    assert "working set" in expected.message
    problem, steps = c.linear(X, y, loss, l1=0.1), []
    watch = PROGRESS(lambda x, size, step, *_: steps.append(step) or 0)
    for progress in None, watch:
        c.call("problem_set_progress", problem, progress, None)
        np.testing.assert_array_equal(solved(problem, dtype), expected.x)
    assert steps == list(range(1, expected.epochs + 1))


def hashed(loss, dtype=np.float64, index_type=np.int32):
    """A table whose five columns are scattered among many empty ones."""
    X, y = table(loss, dtype)
    X, places = sparse.csr_array(X), np.array([3, 70, 2000, 2001, 4999], index_type)
    return sparse.csr_array((X.data, places[X.indices], X.indptr), (len(y), 5000)), y


@pytest.mark.parametrize(("dtype", "index_type"), [(np.float32, np.int32), (np.float64, np.int64)])
@pytest.mark.parametrize("settings", [{"l2": 0.01, "intercept": False}, {"l1": 0.01}], ids=str)
def test_empty_columns_are_left_out_as_in_python(settings, dtype, index_type):
    X, y = hashed("softmax", dtype, index_type)
    factors = np.linspace(1, 2, 5000, dtype=dtype)
    problem = c.linear(X, y, "softmax", **settings)
    problem.give(penalty_weights=factors)
    x = np.full(int(problem["size"]), 1e-3, dtype)
    same = gd.Linear(X, y, "softmax", penalty_weights=factors, **settings)
    expected = gd.minimize(same, x.copy())
    assert solve(problem, x) == expected.loss
    np.testing.assert_array_equal(x, expected.x)


def test_an_empty_column_that_may_not_be_zero_pays_its_penalty():
    X, y = hashed("squared")
    problem, low = c.linear(X, y, "squared", l2=0.5), np.full(5001, -np.inf)
    x, least = np.zeros(5001), []
    for low[10] in 0, 2:
        c.call("problem_set_bounds", problem, low, None)
        least.append(solve(problem, x))
    assert (x[10], least[1] - least[0]) == (2, pytest.approx(1))


def test_a_matrix_without_entries_fits_the_intercept():
    x = solved(c.linear(sparse.csr_array((3, 5000)), [1, 2, 6], "squared"))
    np.testing.assert_allclose(x, [0] * 5000 + [3])


def test_a_tolerance_means_what_it_does_in_python():
    X, y = table("logistic")
    loose = gd.minimize(gd.Linear(X, y, "logistic"), tol=0.1).x
    np.testing.assert_array_equal(solved(c.linear(X, y, "logistic", tol=0.1)), loose)
    assert (loose != solved(c.linear(X, y, "logistic"))).any()


@DTYPES
def test_weights_offsets_and_penalty_weights_give_the_ridge_solution(dtype):
    X, y = table("squared", dtype)
    weights, offset = np.random.default_rng(1).random((2, len(y))).astype(dtype)
    factors = np.array([0, 1, 2, 3, 4], dtype)
    problem = c.linear(X, y, "squared", l2=0.1)
    problem.give(weights=7 * weights, offset=offset, penalty_weights=factors)
    design, shares = np.column_stack([X, np.ones(len(y))]), weights / weights.sum(dtype=float)
    normal = design.T * shares @ design + np.diag(0.1 * np.append(factors, 0))
    expected = np.linalg.solve(normal, design.T @ (shares * (y - offset)))
    np.testing.assert_allclose(design @ solved(problem, dtype), design @ expected, atol=1e-5)

    problem.give(weights=None, offset=None, penalty_weights=None)
    plain = solved(c.linear(X, y, "squared", l2=0.1), dtype)
    np.testing.assert_array_equal(solved(problem, dtype), plain)


def test_softmax_takes_an_offset_for_each_class_and_a_factor_for_each_column():
    X, y = table("softmax")
    offset, factors = np.random.default_rng(1).normal(size=(len(y), 3)), np.arange(1.0, 6)
    problem = c.linear(X, y, "softmax", l2=0.1, l1=0.01)
    problem.give(offset=offset, penalty_weights=factors)
    same = gd.Linear(X, y, "softmax", l2=0.1, l1=0.01, offset=offset, penalty_weights=factors)
    np.testing.assert_array_equal(solved(problem), gd.minimize(same).x)


def test_bounds_give_nonnegative_least_squares():
    X, y = table("squared")
    problem = c.linear(X, y, "squared", intercept=0)
    c.call("problem_set_bounds", problem, np.zeros(5), None)
    x, expected = np.full(5, -3.0), optimize.nnls(X, y)[0]
    solve(problem, x)
    assert 0 < np.count_nonzero(expected) < 5
    np.testing.assert_allclose(x, expected, rtol=1e-6)


@DTYPES
@pytest.mark.parametrize(("size", "optimizer"), [(4, "auto"), (60, gd.LBFGS(6))])
def test_a_function_gets_pythons_bits(size, optimizer, dtype):
    x = np.full(size, 0.5, dtype)
    expected = gd.minimize(rosenbrock, x, optimizer=optimizer)
    assert solve(c.function(rosenbrock, x), x) == expected.loss
    np.testing.assert_array_equal(x, expected.x)
    np.testing.assert_allclose(x, 1, atol=1e-3)


def test_a_function_is_never_called_outside_its_bounds():
    def entropy(x):
        assert (x >= 0.5).all()
        return x @ np.log(x) - x[0], np.log(x) + 1 - [1, 0]

    x = np.array([-1.0, 4])
    problem = c.function(entropy, x)
    c.call("problem_set_bounds", problem, np.full(2, 0.5), np.full(2, np.inf))
    solve(problem, x)
    np.testing.assert_allclose(x, [1, 0.5])


def test_a_function_with_rows_is_solved_on_all_of_them():
    points = np.arange(10.0)

    def spread(x, rows):
        return np.mean((x - points[rows]) ** 2), 2 * (x - points[rows].mean())

    problem = c.function(spread, np.zeros(1), rows=10, batch_size=2)
    np.testing.assert_allclose(solved(problem), 4.5)


@pytest.mark.parametrize("kind", ["linear", "function"])
def test_progress_sees_each_step_and_can_stop_the_run(kind):
    if kind == "linear":
        problem = c.linear(*table("logistic"), "logistic")
    else:
        problem = c.function(rosenbrock, np.zeros(6))
    unwatched, seen, last = solved(problem), [], None

    @PROGRESS
    def watch(x, size, steps, loss, _):
        seen.append((steps, loss, np.array((c_double * size).from_address(x))))
        return steps == last

    c.call("problem_set_progress", problem, watch, None)
    np.testing.assert_array_equal(solved(problem), unwatched)
    assert [each[0] for each in seen] == list(range(1, len(seen) + 1))
    np.testing.assert_array_equal(seen[-1][2], unwatched)

    x, loss, last = np.zeros(6), c_double(), 2
    with c.refused("INTERRUPTED"):
        c.call("solve", problem, x, byref(loss))
    assert seen[-1][:2] == (2, loss.value)
    np.testing.assert_array_equal(x, seen[1][2])
    value = c_double()
    c.call("problem_evaluate", problem, x, byref(value), None)
    assert loss.value == pytest.approx(value.value, rel=1e-12)


@pytest.mark.parametrize("steps", [0, 2])
def test_a_run_that_is_cut_short_says_so_and_can_go_on(steps):
    X, y = table("logistic")
    problem, x = c.linear(X, y, "logistic", max_steps=steps), np.zeros(6)
    with c.refused("STOPPED_SHORT"):
        solve(problem, x)
    problem.set(max_steps=100)
    solve(problem, x)
    residuals = special.expit(X @ x[:5] + x[5]) - y
    np.testing.assert_allclose(residuals @ (X / X.std(axis=0)) / len(y), 0, atol=1e-5)


def test_no_finite_optimum_is_a_status():
    X, _ = table("logistic")
    with c.refused("NO_OPTIMUM"):
        solved(c.linear(X, X[:, 0] > 0, "logistic"))
    with c.refused("NO_OPTIMUM"):
        solved(c.function(lambda x: (x.sum(), np.ones(2)), np.zeros(2)))


def test_a_wrong_gradient_is_not_success():
    x = np.ones(3)
    with c.refused("STOPPED_SHORT"):
        solve(c.function(lambda x: (x @ x, -2 * x), x), x)


def test_an_optimum_that_float32_cannot_hold_is_not_success():
    rng = np.random.default_rng(0)
    first = rng.normal(size=500).astype(np.float32) * 1000
    X = np.column_stack([first, first + rng.normal(size=500) / 100]).astype(np.float32)
    y = (X[:, 1] - X[:, 0]) * 77.7 + rng.normal(size=500) / 100
    with c.refused("NEEDS_F64"):
        solved(c.linear(X, y, "squared"), np.float32)
    solved(c.linear(X.astype(float), y, "squared"))


def test_float32_columns_that_a_sentinel_merges_are_not_success():
    X = np.r_[np.random.default_rng(0).normal(size=(200, 2)), [[1e9, 1e9]]].astype(np.float32)
    with c.refused("NEEDS_F64"):
        solved(c.linear(X, np.sign(X[:, 0] - X[:, 1]), "squared"), np.float32)


def test_a_failed_callback_leaves_the_last_whole_step():
    values = []

    def failing(x):
        values.append(optimize.rosen(x))
        return rosenbrock(x) if len(values) < 15 else None

    x = np.zeros(4)
    with c.refused("CALLBACK_FAILED"):
        solve(c.function(failing, x), x)
    assert optimize.rosen(x) in values[1:-1]


def test_a_refused_solve_changes_nothing():
    X, y = table("squared")
    stray = np.append(np.zeros(len(y) - 1), 1e6)
    for status, problem, start in [
        ("BAD_SCALE", c.linear(X * 1e200, y, "squared"), 1),
        ("BAD_TARGET", c.linear(X, y, "tweedie"), 1),
        ("BAD_TARGET", c.linear(X[:, :1].copy(), stray, "softmax"), 1),
        ("NOT_FINITE", c.linear(X, y, "squared"), np.inf),
        ("NOT_FINITE", c.function(lambda x: (np.nan, x), np.zeros(2)), 1),
        ("NOT_FINITE", c.function(lambda x: (0, x * np.inf), np.zeros(2)), 1),
        ("NO_MEMORY", c.linear(X, y, "squared", memory=2**52), 1),
    ]:
        x, loss = np.full(int(problem["size"]), float(start)), c_double(7)
        with c.refused(status):
            c.call("solve", problem, x, byref(loss))
        assert (x == start).all()
        assert loss.value == 7
    with c.refused("NULL_POINTER"):
        c.call("solve", problem, None, None)


@pytest.mark.filterwarnings("ignore::gdcore.ConvergenceWarning")
def test_python_has_the_same_verdict_on_what_float32_can_hold():
    rng, verdicts = np.random.default_rng(0), set()
    for origin in np.geomspace(1e2, 1e6, 25):
        X = (origin + rng.normal(size=(60, 2))).astype(np.float32)
        y = ((X - origin) @ [0.3, 0.7] + origin * rng.integers(2)).astype(np.float32)
        verdicts.add(converged := gd.minimize(gd.Linear(X, y)).converged)
        with contextlib.nullcontext() if converged else c.refused("NEEDS_F64"):
            solved(c.linear(X, y, "squared"), np.float32)
    assert verdicts == {True, False}
