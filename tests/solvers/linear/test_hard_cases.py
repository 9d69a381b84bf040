"""Problems on which a fit can look converged and be wrong, or never end."""

import subprocess
import sys
import textwrap
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy import optimize, special
from sklearn.utils import estimator_checks

import gdcore as gd
from gdcore.estimators import GDRegressor
from tests.solvers.linear.promise import SOON, named_columns

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="measures and caps memory")


def fit(x, y, loss="squared", bounds=None, **options):
    X = x if np.ndim(x) == 2 else np.reshape(x, (-1, 1))
    result = gd.minimize(gd.Linear(X, y, loss, **options), bounds=bounds)
    assert result.converged
    return result


@pytest.mark.parametrize(("loss", "large"), [("poisson", 1e9), (gd.losses.Tweedie(0), 1e4)])
def test_one_large_target_does_not_hide_another_row(loss, large):
    assert_allclose(fit([0, 1], [1, large], loss).model.predict([[0], [1]]), [1, large], rtol=1e-3)


def test_an_outlier_does_not_move_the_median_line():
    assert_allclose(fit(range(7), [0, 1, 2, 1e10, 4, 5, 6], "absolute").x, [1, 0], atol=1e-3)


def test_a_quantile_of_small_residuals_has_its_share_of_rows_below_it():
    i = np.arange(100)
    y = 100 * i + (37 * i % 10) / 100
    result = fit(i, y, gd.losses.Quantile(0.75))
    residuals = y - result.model.predict(i[:, None])
    assert result.model.intercept == pytest.approx(0.07, abs=2e-3)
    assert np.mean(residuals < -1e-4) <= 0.75 <= np.mean(residuals < 1e-4)


@pytest.mark.parametrize(
    ("x", "y", "loss"), [([0, 0, 1], [0, 1, 1], "logistic"), ([0, 1], [1, 0], "poisson")]
)
def test_without_a_finite_optimum_the_column_is_named(x, y, loss):
    with pytest.warns(gd.ConvergenceWarning) as caught:
        result = gd.minimize(gd.Linear(np.c_[x], y, loss))
    assert named_columns(str(caught[0].message)) == [0]
    assert not result.converged
    assert result.epochs <= SOON
    with pytest.warns(gd.ConvergenceWarning, match="smoker"):
        gd.minimize(gd.Linear(pd.DataFrame({"smoker": x}), y, loss))


def test_without_a_finite_optimum_the_level_is_named(rng):
    towns = pd.Categorical(np.repeat(["Ayr", "Bath", "Cork"], [40, 40, 3]))
    table = pd.DataFrame({"age": rng.normal(size=83), "town": towns})
    with pytest.warns(gd.ConvergenceWarning, match="Cork") as caught:
        gd.minimize(gd.Linear(table, rng.poisson(3, 83) * (towns != "Cork"), "poisson"))
    assert "Bath" not in str(caught[0].message)


def test_one_huge_entry_does_not_flatten_the_slope():
    result = fit([0, 0, 0, 1, 1, 1, 1e15], [0, 0, 1, 0, 1, 1, 1], "logistic")
    assert_allclose(result.x, np.log([4, 0.5]), atol=1e-3)


def test_a_sentinel_among_timestamps_does_not_separate_the_classes():
    days = np.array([0, 0, 0, 1, 1, 1])
    x = np.r_[1.7e9 + 86_400 * days, 9.2e18]
    model = fit(x, [0, 0, 1, 0, 1, 1, 1], "logistic").model
    assert_allclose(model.predict_proba(x[:6, None])[:, 1], (days + 1) / 3, atol=1e-3)


def test_powers_of_a_column_that_separates_the_classes_have_no_finite_optimum(rng):
    t = rng.uniform(3, 9, 200)
    with pytest.warns(gd.ConvergenceWarning, match="no finite optimum"):
        gd.minimize(gd.Linear(t[:, None] ** np.arange(1, 7), np.sin(2 * t) > 0, "logistic"))


def test_float32_columns_that_share_a_sentinel_are_not_silently_merged(rng):
    X = np.r_[rng.normal(size=(200, 2)), [[1e9, 1e9]]].astype(np.float32)
    y = X[:, 0] - X[:, 1] + rng.normal(size=201) / 10
    with pytest.warns(gd.ConvergenceWarning, match="float32"):
        assert not gd.minimize(gd.Linear(X, y)).converged
    assert_allclose(fit(X.astype(float), y).x[:2], [1, -1], atol=0.05)


@pytest.mark.parametrize(
    ("centre", "spread", "dtype"), [(48.85, 0.02, np.float32), (1.7e9, 100, np.float64)]
)
def test_bounds_that_do_not_bind_leave_the_fit_of_a_far_column(centre, spread, dtype, rng):
    x = (centre + spread * rng.normal(size=2000)).astype(dtype)
    plain = (x.astype(float) - centre) / spread
    y = plain > rng.logistic(size=2000)
    best = optimize.root(
        lambda w: (special.expit(w[0] * plain + w[1]) - y) @ np.c_[plain, np.ones(2000)], [0, 0]
    ).x
    slope, intercept = fit(x, y, "logistic", bounds=(-1e10, 1e10)).x.astype(float)
    assert_allclose(slope * x.astype(float) + intercept, best[0] * plain + best[1], atol=1e-3)


def test_a_log_link_fits_targets_whose_mean_is_negative():
    x = np.linspace(-3, 1, 50)
    y = np.exp(2 * x) - 1.5
    best = optimize.least_squares(lambda w: np.exp(w[0] * x + w[1]) - y, [2, 0], ftol=1e-15).x
    slope, intercept = fit(x, y, gd.losses.Tweedie(0)).x
    assert_allclose(slope * x + intercept, best[0] * x + best[1], atol=1e-3)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_with_more_columns_than_rows_integer_weights_are_repeated_rows(layout, rng):
    X, y, weights = rng.random((15, 30)), rng.normal(size=15), rng.integers(0, 5, 15)
    weighted = gd.minimize(gd.Linear(layout(X), y, sample_weight=weights))
    repeated = gd.minimize(gd.Linear(layout(X.repeat(weights, axis=0)), y.repeat(weights)))
    assert_allclose(weighted.x, repeated.x, atol=1e-7)


@pytest.mark.parametrize("data", ["dense", "sparse"])
def test_the_default_regressor_passes_scikit_learns_checks_of_weights(data):
    check = getattr(estimator_checks, f"check_sample_weight_equivalence_on_{data}_data")
    check("GDRegressor", GDRegressor())


def exact_standard_errors(A, y):
    """By Gauss-Jordan elimination in fractions."""
    A, y, size = A * Fraction(1), y * Fraction(1), A.shape[1]
    table = np.hstack([A.T @ A, np.eye(size, dtype=int).astype(object)])
    for j in range(size):
        pivot = table[j] / table[j, j]
        table -= np.outer(table[:, j], pivot)
        table[j] = pivot
    inverse = table[:, size:]
    residuals = y - A @ inverse @ A.T @ y
    return np.sqrt((np.diag(inverse) * (residuals @ residuals) / (len(y) - size)).astype(float))


def test_standard_errors_of_nearly_dependent_columns_are_right_or_refused():
    A = np.array([[x**power for power in (1, 2, 3, 4, 5, 6, 7, 0)] for x in range(20, 30)], object)
    y = np.array([i % 3 for i in range(10)], object)
    expected = exact_standard_errors(A, y)
    assert expected[6] == pytest.approx(1.10e-3, rel=0.01)
    problem = gd.Linear(A[:, :-1].astype(float), y.astype(float))
    x = gd.minimize(problem).x
    try:
        errors = np.sqrt(np.diag(gd.covariance(problem, x)))
    except ValueError as refusal:
        assert "dependent" in str(refusal) or "singular" in str(refusal)  # noqa: PT017
    else:
        assert_allclose(errors, expected, rtol=0.01)


def test_a_softmax_with_an_offset_and_many_classes(rng):
    rows, classes, l2 = 2000, 100, 1e-3
    X, offset = rng.normal(size=(rows, 10)), rng.normal(size=(rows, classes))
    y = np.argmax(X @ rng.normal(0, 0.3, (10, classes)) + offset + rng.gumbel(size=offset.shape), 1)
    model = fit(X, y, "softmax", offset=offset, l2=l2).model
    misses = special.softmax(X @ model.coef.T + model.intercept + offset, 1) - np.eye(classes)[y]
    # A class's curvature is about 1 / classes, so this much gradient moves a score by 1e-3.
    assert np.abs(misses.T @ X / rows + l2 * model.coef).max() < 1e-3 / classes
    assert np.abs(misses.mean(axis=0)).max() < 1e-3 / classes


def under_a_memory_cap(program):
    """Prints what it prints, and then the megabytes by which it raised the process's peak."""
    start = """
        import resource, numpy as np, scipy.linalg, scipy.sparse as sp, gdcore as gd
        def status(name):
            return int(open("/proc/self/status").read().split(name + ":")[1].split()[0]) * 1024
        rng = np.random.default_rng(0)
        gd.minimize(gd.Linear(rng.normal(size=(5000, 30)), rng.normal(size=5000)))
        before, cap = status("VmHWM"), status("VmSize") + 10**9
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    """
    parts = [start, program, "print((status('VmHWM') - before) // 10**6)"]
    command = [sys.executable, "-c", "\n".join(map(textwrap.dedent, parts))]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stderr
    printed, megabytes = done.stdout.strip().rsplit("\n", 1)
    return printed, int(megabytes)


@needs_linux
def test_memory_is_for_the_columns_in_use():
    printed, megabytes = under_a_memory_cap("""
        places = np.arange(100), rng.choice(2**23, 100, replace=False)
        X = sp.csr_array((np.ones(100), places), shape=(100, 2**23))
        result = gd.minimize(gd.Linear(X, np.arange(100) % 2, "logistic", l2=0.01))
        print(result.converged, np.count_nonzero(result.x[:-1]))
    """)
    assert printed == "True 100"
    assert megabytes < 6 * 8 * 2**23 / 1e6  # a few copies of the answer itself


@needs_linux
def test_a_stray_label_is_refused_by_name():
    printed, megabytes = under_a_memory_cap("""
        y = np.append(np.arange(99) % 3, 999_999)
        try:
            gd.minimize(gd.Linear(rng.normal(size=(100, 5)), y, "softmax", l2=0.01))
        except (ValueError, MemoryError) as refusal:
            print("refused:", refusal)
    """)
    assert "999999" in printed.replace(",", "")
    assert megabytes < 200


@pytest.mark.parametrize("l2", [1e-6, 1e-8])
def test_poisson_on_wide_sparse_columns_with_a_slight_penalty(l2, rng):
    rows, columns, entries = 1500, 10_000, 20
    places = (
        np.arange(rows).repeat(entries),
        (columns * rng.random(rows * entries) ** 3).astype(int),
    )
    X = sp.csr_array((rng.random(rows * entries), places), shape=(rows, columns))
    y = rng.poisson(np.exp(X @ rng.normal(0, 0.3, columns)))
    model = fit(X, y, "poisson", l2=l2).model

    # One Newton step in the space of the rows says how far each score is from the optimum's.
    mean = model.predict(X)
    slopes, kernel = (mean - y) / rows, (X @ X.T).toarray() / l2
    system = np.block(
        [[np.eye(rows) + kernel * mean / rows, -np.ones((rows, 1))], [mean / rows, 0]]
    )
    step = np.linalg.solve(system, -np.append(kernel @ slopes + X @ model.coef, slopes.sum()))
    assert np.abs(step[:-1]).max() < 1e-3


@pytest.mark.parametrize("rows", [100, pytest.param(1000, marks=pytest.mark.slow)])
def test_the_absolute_loss_with_l1_on_more_columns_than_rows(rows, rng):
    X, l1 = rng.normal(size=(rows, 2 * rows)), rows**-0.5
    y = X[:, :10] @ rng.normal(size=10) + rng.standard_t(3, rows)
    result = fit(X, y, "absolute", l1=l1)
    # The dual program, in which each row's slope is a variable.
    limits = {"A_ub": np.r_[X.T, -X.T], "b_ub": np.full(4 * rows, l1 * rows)}
    dual = optimize.linprog(-y / rows, A_eq=np.ones((1, rows)), b_eq=0, bounds=(-1, 1), **limits)
    assert result.loss == pytest.approx(-dual.fun, abs=1e-3)


def test_the_loss_has_the_penalty_on_an_empty_column_that_a_bound_holds(rng):
    X = sp.csr_array((np.ones(20), (np.arange(20), np.arange(20) % 4)), shape=(20, 10_000))
    problem = gd.Linear(X, rng.normal(size=20), l2=0.5, coef_bounds={10: (2, None)})
    result = gd.minimize(problem)
    assert result.x[10] == 2
    assert result.loss == pytest.approx(problem.value_and_grad(result.x)[0])
    assert gd.resume(result, problem).loss == pytest.approx(result.loss)
