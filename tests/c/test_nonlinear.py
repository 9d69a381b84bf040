"""gd_problem_nonlinear, beside NIST, SciPy and Python's `Nonlinear`."""

import contextlib
import threading
from ctypes import byref, c_double
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import least_squares

import gdcore as gd
from tests import nist_nonlinear as nist
from tests.c import library as c
from tests.c.test_solve import DTYPES, PROGRESS, solve

START = np.array([1.0, 1, 0])


def decay(p, t):
    return p[0] * np.exp(-p[1] * t) + p[2]


def curve(rows=1500, dtype=np.float64):
    """The points, and the model with its Jacobian."""
    t = np.linspace(0, 4, rows, dtype=dtype)
    y = decay([2, 1.3, 0.5], t) + np.random.default_rng(0).normal(0, 0.05, rows).astype(dtype)

    def model(p, rows):
        e = np.exp(-p[1] * t[rows])
        return p[0] * e + p[2], np.column_stack([e, -p[0] * t[rows] * e, np.ones_like(e)])

    return t, y, model


def solved(problem, start=START):
    x = start.copy()
    solve(problem, x)
    return x


def nist_model(case, b, rows):
    residuals, jacobian = case.linearize(b.astype(float))
    return (residuals + case.y)[rows], jacobian.T[rows]


@pytest.mark.parametrize("name", nist.MODELS)
def test_nists_starts_reach_the_certified_values_and_errors(name, data_folder):
    case = nist.load(data_folder, name)
    problem = c.nonlinear(partial(nist_model, case), case.y.copy(), case.certified.size)
    for start in case.starts:
        x = solved(problem, start)
        assert case.digits(x) > 6
        errors = np.sqrt(np.diag(c.covariance(problem, x)))
        assert_allclose(errors, case.errors, 1e-2 if name == "Lanczos1" else 1e-4)


@pytest.mark.parametrize("name", sorted(nist.MODELS.keys() - {"Lanczos1", "Lanczos2"}))
def test_float32_claims_no_minimum_far_above_nists(name, data_folder):
    """The residuals of those two are as small as float32's rounding."""
    case = nist.load(data_folder, name)
    problem = c.nonlinear(partial(nist_model, case), np.float32(case.y), case.certified.size)
    for start in case.starts:
        with contextlib.suppress(c.Refused), np.errstate(over="ignore"):
            x = solved(problem, np.float32(start))
            assert case(np.float64(x))[0] < 1.003 * case(case.certified)[0]


@DTYPES
@pytest.mark.parametrize(
    ("name", "loss", "settings"),
    [
        ("squared", "squared", {}),
        ("squared", "squared", {"l2": 0.01}),
        ("huber", gd.losses.Huber(0.05), {"delta": 0.05}),
        ("poisson", "poisson", {}),
        ("tweedie", gd.losses.Tweedie(1.2), {"power": 1.2}),
    ],
)
def test_it_gets_pythons_answer(name, loss, settings, dtype, both_isa):
    t, y, model = curve(dtype=dtype)
    weights = (np.arange(len(y)) % 4).astype(dtype)
    problem = c.nonlinear(model, y, 3, name, **settings)
    problem.give(weights=weights)
    peer = gd.Nonlinear(decay, t, y, loss, l2=settings.get("l2", 0), sample_weight=weights)
    x, fit = START.astype(dtype), gd.minimize(peer, START)
    tolerance = 1e-7 if dtype == np.float64 else 1e-4
    assert solve(problem, x) == pytest.approx(fit.loss, tolerance)
    assert_allclose(x, fit.x, tolerance)


@DTYPES
@pytest.mark.parametrize("seed", range(5))
def test_bounds_give_scipys_answer(seed, dtype):
    (t, y, model), rng = curve(80, dtype), np.random.default_rng(seed)
    low = (np.array([2, 1.3, 0.5]) * rng.uniform(0.3, 1.2, 3)).astype(dtype)
    high = (low * rng.uniform(1.01, 2.5, 3)).astype(dtype)
    problem = c.nonlinear(model, y, 3)
    c.call("problem_set_bounds", problem, low, high)
    exact = np.float64(t)  # NumPy 1 would keep the model in float32, too coarse for differences
    peer = least_squares(
        lambda p: decay(p, exact) - y, np.float64(low), bounds=(low, high), xtol=1e-14, ftol=None
    )
    assert_allclose(solved(problem, START.astype(dtype)), peer.x, 1e-4)


@DTYPES
def test_epochs_follow_pythons_and_never_ask_for_more_than_a_batch(dtype):
    (t, y, model), counts = curve(300, dtype), []

    def counting(p, rows):
        counts.append(len(rows))
        return model(p, rows)

    x = START.astype(dtype)
    options = {"optimizer": gd.Adam(0.05), "batch_size": 45, "epochs": 3, "seed": 7}
    fit = gd.minimize(gd.Nonlinear(decay, t, y, l2=0.01), x, **options)
    problem = c.nonlinear(counting, y, 3, l2=0.01, batch_size=45, seed=7)
    c.call("minimize", c.optimizer("adam", x, lr=0.05), problem, x, 3, None)
    assert_allclose(x, fit.x, 100 * np.finfo(dtype).eps)
    assert max(counts) == 45


def test_the_value_and_the_gradient_are_numpys():
    t, y, model = curve()
    value, gradient = c_double(), np.empty(3)
    problem, residuals = c.nonlinear(model, y, 3), decay(START, t) - y
    for wanted in (None, gradient):
        c.call("problem_evaluate", problem, START, byref(value), wanted)
        assert value.value == pytest.approx(np.mean(residuals**2) / 2, 1e-14)
    assert_allclose(gradient, residuals @ model(START, slice(None))[1] / len(y), 1e-13)


@pytest.mark.usefixtures("eager_threads")
def test_only_a_thread_safe_model_is_shared_and_its_bits_stay():
    (_, y, model), callers = curve(5000), set()

    def noting(p, rows):
        callers.add(threading.get_ident())
        return model(p, rows)

    solved(c.nonlinear(noting, y, 3, threads=3))
    assert callers == {threading.get_ident()}
    answers = []
    for threads in (1, 2, 3):
        problem = c.nonlinear(model, y, 3, thread_safe=1, threads=threads, batch_size=1000)
        x = START.copy()
        c.call("minimize", c.optimizer("adam", x, threads=threads), problem, x, 1, None)
        x = solved(problem, x)
        answers.append([*x, *c.covariance(problem, x).ravel()])
    assert answers[0] == answers[1] == answers[2]


def test_progress_costs_no_evaluation_and_may_stop_the_run():
    (_, y, model), calls, seen = curve(60), [], []

    def counting(p, rows):
        calls.append(p.copy())
        return model(p, rows)

    problem = c.nonlinear(counting, y, 3)
    plain, needed = solved(problem), len(calls)
    progress = PROGRESS(lambda x, size, steps, loss, _: seen.append((steps, loss)) or 0)
    c.call("problem_set_progress", problem, progress, None)
    assert_array_equal(solved(problem), plain)
    assert len(calls) == 2 * needed
    assert [steps for steps, _ in seen] == list(range(1, len(seen) + 1))

    stop, x, loss = PROGRESS(lambda x, size, steps, *_: steps == 2), START.copy(), c_double()
    c.call("problem_set_progress", problem, stop, None)
    with c.refused("INTERRUPTED"):
        c.call("solve", problem, x, byref(loss))
    assert loss.value == seen[1][1]


def test_progress_cannot_change_the_objective_under_the_solver():
    (_, y, model), statuses = curve(60), set()
    problem = c.nonlinear(model, y, 3)
    plain = solved(problem)

    @PROGRESS
    def meddle(*_):
        problem.set(l2=1)
        statuses.add(c.STATUSES[c.library.gd_problem_set_weights(problem, None)])
        return 0

    c.call("problem_set_progress", problem, meddle, None)
    assert_array_equal(solved(problem), plain)
    assert statuses == {"BUSY"}
    problem.give(weights=None)


@pytest.mark.parametrize("thread_safe", [0, 1])
def test_a_failure_leaves_the_last_whole_step(thread_safe):
    _, y, model = curve()
    two, x = START.copy(), START.copy()
    with c.refused("STOPPED_SHORT"):
        solve(c.nonlinear(model, y, 3, max_steps=2, thread_safe=thread_safe), two)
    passed = []

    def failing(p, rows):
        if passed and 700 in rows:
            return None
        if 700 in rows and (p == two).all():
            passed.append(True)
        return model(p, rows)

    with c.refused("CALLBACK_FAILED"):
        solve(c.nonlinear(failing, y, 3, thread_safe=thread_safe, threads=2), x)
    assert_array_equal(x, two)


@DTYPES
@pytest.mark.parametrize("unwritten", [(0,), (1,), (0, 1)])
def test_outputs_that_were_never_written_are_a_failure(unwritten, dtype):
    _, y, model = curve(dtype=dtype)

    def forgetful(p, rows):
        return [None if k in unwritten else each for k, each in enumerate(model(p, rows))]

    problem, x = c.nonlinear(forgetful, y, 3), START.astype(dtype)
    for call in (
        lambda: solve(problem, x),
        lambda: c.covariance(problem, x),
        lambda: c.call("minimize", c.optimizer("sgd", x), problem, x, 1, None),
    ):
        with c.refused("CALLBACK_FAILED"):
            call()
    assert_array_equal(x, START)


def test_scores_that_are_negative_zeros_are_an_answer():
    t = np.arange(1.0, 9)
    problem = c.nonlinear(lambda p, rows: (-p * t[rows], -t[rows, None]), -3 * t, 1)
    assert_allclose(solved(problem, np.zeros(1)), 3)


def test_no_minimum_is_claimed_without_one():
    t, y, model = curve(80)
    with c.refused("STOPPED_SHORT"):
        solved(c.nonlinear(model, y, 3, "absolute"))
    with c.refused("STOPPED_SHORT"):  # both slopes are zero at this saddle
        product = c.nonlinear(lambda p, i: (p.prod() * t[i], np.outer(t[i], p[::-1])), y, 2)
        solved(product, np.zeros(2))
    x = np.array([1, -1e3, 0])
    with c.refused("NOT_FINITE"), np.errstate(all="ignore"):
        solve(c.nonlinear(model, y, 3), x)
    assert x.tolist() == [1, -1e3, 0]


def test_a_row_without_weight_may_have_no_value():
    t, y, model = curve(80)
    weights = np.r_[0, np.ones(79)]
    expected = solved(c.nonlinear(lambda p, rows: model(p, rows + 1), y[1:], 3))
    t[0] = np.nan
    problem = c.nonlinear(model, y, 3)
    problem.give(weights=weights)
    assert_allclose(solved(problem), expected)


def test_many_parameters_go_to_lbfgs(rng):
    X, y = rng.normal(size=(600, 250)), rng.normal(size=600)
    problem = c.nonlinear(lambda p, rows: (X[rows] @ p, X[rows]), y, 250, l2=0.1)
    expected = np.linalg.solve(X.T @ X / 600 + 0.1 * np.eye(250), X.T @ y / 600)
    assert_allclose(solved(problem, np.zeros(250)), expected, atol=1e-6)


def test_what_it_refuses():
    _, y, model = curve(9)
    for status, targets, loss in (
        ("UNSUPPORTED", np.zeros(9), "softmax"),
        ("UNKNOWN_NAME", y, "cubic"),
        ("BAD_TARGET", -y, "poisson"),
        ("NOT_FINITE", y * np.inf, "squared"),
    ):
        with c.refused(status):
            c.nonlinear(model, targets, 3, loss)
    problem = c.nonlinear(model, y, 3)
    for array in ("offset", "penalty_weights"):
        with c.refused("UNSUPPORTED"):
            problem.give(**{array: y})
    with c.refused("UNKNOWN_NAME"):
        problem.set(l1=1)
