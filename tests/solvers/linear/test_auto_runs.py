"""How a run of ``optimizer="auto"`` starts, ends, resumes and reports."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import gdcore as gd
from gdcore._solvers.linear import rows as linear_rows
from tests.saved.runs import RUNS
from tests.solvers.linear.auto_oracle import LOSSES, Case, draw_targets


def problem_of(loss, rows, columns, rng, **options):
    X = rng.normal(size=(rows, columns)) + 3
    return gd.Linear(X, draw_targets(loss, X[:, :3] - 3, rng), loss, **options)


def ill_conditioned(rng):
    t = rng.uniform(3, 9, 200)
    return gd.Linear(t[:, None] ** np.arange(1, 10), rng.poisson(np.exp(np.sin(3 * t))), "poisson")


# One problem for each path, with a word of its message.
PATHS = {
    "from about": lambda rng: problem_of("logistic", 20_000, 60, rng, l2=1e-4),
    "Newton": lambda rng: problem_of("softmax", 300, 4, rng),
    "smoothed": lambda rng: problem_of("absolute", 3000, 20, rng),
    "proximal": lambda rng: problem_of("logistic", 200, 600, rng, l1=0.01),
    "rows' space": lambda rng: problem_of("poisson", 40, 600, rng, l2=0.1),
    "QR": ill_conditioned,
    "standardized": lambda rng: gd.Linear(
        sparse.random(12_000, 5000, 0.001, random_state=rng),
        rng.integers(0, 2, 12_000),
        "logistic",
        l2=1e-4,
    ),
}


@pytest.mark.parametrize("path", PATHS)
def test_the_same_bits_at_any_thread_count(path, rng):
    problem = PATHS[path](rng)
    results = [gd.minimize(problem, threads=threads) for threads in (1, 2, 3, 8)]
    assert path in results[0].message
    assert len({result.x.tobytes() for result in results}) == 1


@pytest.mark.filterwarnings("ignore::gdcore.ConvergenceWarning")
@pytest.mark.parametrize("path", PATHS)
def test_resuming_at_every_epoch_gives_the_same_bits(path, rng, tmp_path):
    problem = PATHS[path](rng)
    whole, result = gd.minimize(problem), gd.minimize(problem, epochs=1)
    for _ in range(whole.epochs - 1):
        assert not result.converged
        result.save(tmp_path / "run")
        result = gd.resume(gd.load(tmp_path / "run"), problem, epochs=1)
    assert result.converged
    assert result.x.tobytes() == whole.x.tobytes()
    assert gd.resume(result, problem).epochs == whole.epochs


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_resuming_with_another_penalty_finds_its_optimum(loss, rng):
    X = rng.normal(size=(100, 3))
    y = draw_targets(loss, X, rng)
    first = gd.minimize(gd.Linear(X, y, loss, l2=1.0))
    second = gd.resume(first, gd.Linear(X, y, loss, l1=0.01))
    assert Case(X, y, loss, l1=0.01).gap(second.x) < (1e-3 if loss == "hinge" else 1e-6)


@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_a_start_at_the_optimum_is_no_worse_at_the_end(loss, rng):
    problem = problem_of(loss, 200, 4, rng, l2=0.01)
    first = gd.minimize(problem)
    again = gd.minimize(problem, first.x)
    assert again.converged
    assert again.loss <= first.loss + 1e-12 * abs(first.loss)
    assert again.loss == pytest.approx(problem.value_and_grad(again.x)[0], rel=1e-12)


def test_separable_hinge_from_a_hundred_times_the_solution():
    """The margins hold from the start, so only the penalty is left to gain."""
    problem = gd.Linear([[-2.0], [-1.0], [1.0], [2.0]], [0, 0, 1, 1], "hinge", l2=0.1)
    np.testing.assert_allclose(gd.minimize(problem, [100.0, 0.0]).x, [1, 0], atol=1e-2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_separable_classes_warn_and_stay_finite(loss, dtype, rng):
    X = rng.normal(size=(500, 3)).astype(dtype)
    y = X.argmax(axis=1) if loss == "softmax" else X[:, 0] > X[:, 1]
    with pytest.warns(gd.ConvergenceWarning, match="separable.*Set l2"):
        result = gd.minimize(gd.Linear(X, y, loss))
    assert not result.converged
    assert np.abs(result.x).max() < 1e6
    assert (result.model.predict(X) == y).all()
    assert gd.minimize(gd.Linear(X, y, loss, l2=1e-6)).converged


@pytest.mark.parametrize(("loss", "y"), [("logistic", 1), ("softmax", 0), ("poisson", 0)])
def test_one_class_alone_warns(loss, y, rng):
    X = rng.normal(size=(20, 2))
    with pytest.warns(gd.ConvergenceWarning, match="same y"):
        result = gd.minimize(gd.Linear(X, np.full(20, y), loss, l2=0.1))
    np.testing.assert_allclose(result.model.predict(X), y, atol=1e-9)


@pytest.mark.parametrize("rows", [1, 2, 50])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("loss", ["squared", "absolute", "poisson", *LOSSES[7:]], ids=str)
def test_a_constant_target_is_predicted(loss, dtype, rows, rng):
    X = rng.normal(size=(rows, 3)).astype(dtype)
    result = gd.minimize(gd.Linear(X, np.full(rows, 0.3), loss))
    np.testing.assert_allclose(result.model.predict(X), 0.3, rtol=1e-6)


def test_a_class_without_rows_gets_no_probability(rng):
    X = rng.normal(size=(100, 3))
    y = draw_targets("softmax", X, rng)
    three = gd.minimize(gd.Linear(X, y, "softmax"))
    with pytest.warns(gd.ConvergenceWarning, match="class 3.*no finite optimum"):
        four = gd.minimize(gd.Linear(X, y, "softmax", n_classes=4))
    np.testing.assert_allclose(
        four.model.predict_proba(X)[:, :3], three.model.predict_proba(X), atol=1e-4
    )


def test_a_tolerance_is_relative(rng):
    X = rng.normal(size=(2000, 5))
    y = draw_targets("absolute", X, rng)
    case = Case(X, y, "absolute")
    small, large = (
        gd.minimize(gd.Linear(X, y * s, "absolute"), tol=1e-2) for s in (2.0**-20, 2.0**20)
    )
    assert small.epochs == large.epochs
    tight = gd.minimize(gd.Linear(X, y, "absolute"), tol=1e-7)
    assert case.gap(tight.x) < 1e-7 < case.gap(large.x / 2.0**20) < 1e-2


def test_an_optimum_that_float32_cannot_hold_warns(rng):
    X = (2.0**22 + rng.integers(-8, 8, (200, 3))).astype(np.float32)
    with pytest.warns(gd.ConvergenceWarning, match="float64"):
        gd.minimize(gd.Linear(X, (X - 2.0**22) @ [0.3, 0.7, 1.1]))


@pytest.mark.parametrize("size", [1e200, 1e-200])
def test_columns_that_cannot_be_squared_are_refused(size):
    with pytest.raises(ValueError, match="column 1"):
        gd.minimize(gd.Linear([[1.0, size], [2.0, -3 * size]], [0.0, 1.0]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_x_is_never_copied(dtype, rng):
    X = (rng.normal(size=(20_000, 200)) + 100).astype(dtype)
    problem = gd.Linear(X, draw_targets("logistic", X[:, :3] - 100, rng), "logistic")
    gd.minimize(problem)  # imports are not counted
    tracemalloc.start()
    gd.minimize(problem)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * (20 * 20_000 + 4 * 200**2) < X.nbytes / 3


def test_no_hessian_passes_the_cap(rng):
    X = sparse.random(4000, 3000, 0.002, random_state=rng)
    assert X.shape[1] ** 2 > linear_rows.MOST_ENTRIES
    result = gd.minimize(gd.Linear(X, rng.normal(size=4000), l2=1e-3), optimizer=gd.LBFGS())
    assert "standardized" in result.message


@pytest.mark.parametrize("name", ["auto-linear", "auto-screened", "auto-dual"])
def test_evaluations_count_each_steps_passes(name):
    result = gd.minimize(RUNS[name][0])
    assert result.epochs <= result.evaluations <= 2 * result.epochs + 2


def test_the_gradient_is_that_at_the_answer(rng):
    X = rng.normal(size=(50, 3)) + np.array([0, 100, 0])
    for intercept in (True, False):
        problem = gd.Linear(X, X[:, 0] > 0, "logistic", l2=0.1, intercept=intercept)
        result = gd.minimize(problem, bounds=(-0.3, 0.3))
        assert np.allclose(result.gradient, problem.value_and_grad(result.x)[1], atol=1e-12)
        assert np.abs(result.gradient).max() > 0.01


def test_a_working_set_may_be_empty_from_the_start(rng):
    y = rng.normal(size=30)
    result = gd.minimize(gd.Linear(sparse.csr_array((30, 5000)), y, l1=0.1))
    assert result.converged
    assert not result.x[:-1].any()
    assert result.x[-1] == pytest.approx(y.mean())
