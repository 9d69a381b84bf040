"""Dual coordinate ascent reaches the optimum of wide sparse problems, or hands them on."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn.linear_model import Ridge
from sklearn.svm import SVC

import gdcore as gd
from tests.solvers.linear import awkward, oracle, promise
from tests.solvers.linear.active_set import Uncertified
from tests.solvers.linear.long_double import Exact, needs_long_double
from tests.solvers.linear.texts import DUAL, LOSSES, ROWS, SMOOTH, WIDTH, targets, text


def scores(X, x):
    return X @ x[:WIDTH].astype(float) + x[WIDTH:].sum()


def newton_scores(X, y, name, l2, weights=1.0, offset=0.0, intercept=True):
    """The optimum's, by Newton's method on the rows' coefficients in the Gram matrix."""
    gram = (X / l2 @ X.T).toarray()
    shares = np.broadcast_to(weights / np.mean(weights) / ROWS, ROWS)
    slope, a, b = SMOOTH[name], np.zeros(ROWS), 0.0
    for _ in range(200):
        z = gram @ a + b + offset
        curvature = shares * (slope(z + 1e-6, y) - slope(z - 1e-6, y)) / 2e-6
        system = np.eye(ROWS + 1)
        system[:-1] += curvature[:, None] * np.column_stack([gram, np.ones(ROWS)])
        if intercept:
            system[-1] = np.append(np.ones(ROWS), 0)
        residual = np.append(a + shares * slope(z, y), a.sum() if intercept else b)
        step = np.linalg.solve(system, -residual)
        move = np.abs(gram @ step[:-1] + step[-1]).max()
        a, b = a + step[:-1] / max(move, 1), b + step[-1] / max(move, 1)
        if move < 1e-8:
            return gram @ a + b
    raise AssertionError("the oracle has not converged")


def unit(name, residuals):
    return 1.4826 * np.median(np.abs(residuals)) if name in ("squared", "huber") else 1


@pytest.mark.parametrize("name", SMOOTH)
@pytest.mark.parametrize("l2", [1 / ROWS, 1.0])
def test_each_score_is_the_optimums(name, l2, rng):
    X = text(rng)
    y = targets(name, X, rng)
    result = gd.minimize(gd.Linear(X, y, LOSSES[name], l2=l2))
    best = newton_scores(X, y, name, l2)
    assert result.converged
    assert DUAL in result.message
    assert result.epochs < 60
    assert_allclose(scores(X, result.x), best, rtol=0, atol=1e-3 * unit(name, best - y))


@pytest.mark.parametrize("name", ["logistic", "squared_hinge", "poisson"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_weights_offsets_factors_and_each_type(name, intercept, dtype, index, rng):
    X = text(rng).astype(dtype)
    X.indices, X.indptr = X.indices.astype(index), X.indptr.astype(index)
    y, weights = targets(name, X, rng), rng.integers(0, 4, ROWS)
    offset, factors = rng.normal(size=ROWS) + 3 * intercept, rng.uniform(0.2, 5, WIDTH)
    offset[weights == 0] = 1e30
    options = {"l2": 1 / ROWS, "sample_weight": weights, "offset": offset, "intercept": intercept}
    problem = gd.Linear(X, y, name, **options)
    problem._penalty = dataclasses.replace(problem._penalty, l2_factors=factors)
    result = gd.minimize(problem)
    offset = np.where(weights, offset, 0)
    best = newton_scores(X.astype(float), y, name, factors / ROWS, weights, offset, intercept)
    assert DUAL in result.message
    assert result.x.dtype == dtype
    assert_allclose(scores(X, result.x), best, rtol=0, atol=1e-3)


@pytest.mark.parametrize("l2", [1e-6, 1e-8])
def test_poisson_with_a_slight_penalty(l2, rng):
    X = sparse.csr_array(sparse.random(ROWS, 4 * WIDTH, density=0.01, random_state=rng))
    y = targets("poisson", X, rng)
    result = gd.minimize(gd.Linear(X, y, "poisson", l2=l2))
    best = newton_scores(X, y, "poisson", l2)
    assert DUAL in result.message
    assert_allclose(result.model.decision_function(X), best, rtol=0, atol=1e-3)


@pytest.mark.parametrize("c", [0.01, 1, 10])
def test_the_hinge_has_the_loss_of_libsvm_whose_intercept_is_free(c, rng):
    X = text(rng)
    y, weights = targets("hinge", X, rng), rng.uniform(0.5, 2, ROWS)
    problem = gd.Linear(X, y, "hinge", l2=1 / (c * weights.sum()), sample_weight=weights)
    svm = SVC(kernel="precomputed", C=c, tol=1e-8).fit((X @ X.T).toarray(), y, weights)
    best = np.append(svm.dual_coef_ @ X[svm.support_], svm.intercept_)
    least = problem.value_and_grad(best)[0]
    baseline = 2 * min(weights @ y, weights @ (1 - y)) / weights.sum()
    for tol, share in ((None, 1e-3), (1e-2, 1e-2), (1e-4, 1e-4)):
        result = gd.minimize(problem, tol=tol)
        assert DUAL in result.message
        assert -1e-7 < result.loss - least <= share * (baseline - least)


@pytest.mark.parametrize("q", [0.5, 0.9])
def test_a_quantile_has_the_duals_loss_and_its_share_of_the_rows(q, rng):
    X, l2 = text(rng), 3 / ROWS
    y = targets("squared", X, rng)
    result = gd.minimize(gd.Linear(X, y, gd.losses.Quantile(q), l2=l2))
    residuals = y - scores(X, result.x)

    def negated_dual(slopes):  # with the intercept held, which the shares then test
        coef = X.T @ slopes / (ROWS * l2)
        targets = y - result.x[-1]
        return slopes @ targets / ROWS + l2 / 2 * coef @ coef, (targets + X @ coef) / ROWS

    options = {"bounds": [(-q, 1 - q)] * ROWS, "tol": 1e-14, "jac": True}
    least = -optimize.minimize(negated_dual, np.zeros(ROWS), **options).fun
    band = 1e-3 * unit("squared", residuals)
    assert DUAL in result.message
    assert 0 <= result.loss - least <= band
    assert np.mean(residuals < -band) - 0.01 <= q <= np.mean(residuals < band) + 0.01


@pytest.mark.parametrize("tol", [1e-2, 1e-5, 1e-11])
def test_a_tol_is_a_share_of_the_gain_over_the_best_intercept(tol, rng):
    X = text(rng)
    y = targets("logistic", X, rng)
    problem = gd.Linear(X, y, "logistic", l2=1 / ROWS)
    least = gd.minimize(problem, optimizer=gd.Newton()).loss
    baseline = -(y.mean() * np.log(y.mean()) + (1 - y.mean()) * np.log(1 - y.mean()))
    result = gd.minimize(problem, tol=tol)
    assert DUAL in result.message
    assert 1e-4 * tol < (result.loss - least) / (baseline - least) <= tol


def test_tall_rows_under_a_weak_penalty_soon_go_on_to_lbfgs(rng):
    X = text(rng, 4 * WIDTH)
    problem = gd.Linear(X, targets("logistic", X, rng), "logistic", l2=1e-6)
    result, direct = gd.minimize(problem), gd.minimize(problem, optimizer=gd.LBFGS())
    assert result.converged
    assert DUAL not in result.message
    assert 8 < result.epochs <= 16 + direct.epochs


def test_a_raw_column_sends_the_run_on_to_lbfgs(rng):
    X = text(rng).tolil()
    X[:, 0] = rng.normal(1e4, 1e3, ROWS)
    X = X.tocsr()
    y = targets("logistic", text(rng), rng)
    problem, stages = gd.Linear(X, y, "logistic", l2=1 / ROWS), []
    result = gd.minimize(problem, callback=lambda r: stages.append(r._state.progress.solver_state))
    assert result.converged
    assert 0 < sum("dual" in state.numbers for state in stages) <= 16
    best = gd.minimize(problem, optimizer=gd.Newton()).x
    assert_allclose(scores(X, result.x), scores(X, best), rtol=0, atol=1e-3)


@pytest.mark.parametrize("name", ["logistic", "poisson"])
def test_targets_that_are_all_zero_have_no_optimum(name, rng):
    with pytest.warns(gd.ConvergenceWarning, match="no finite optimum"):
        gd.minimize(gd.Linear(text(rng), np.zeros(ROWS), name, l2=1e-3))


def test_an_intercept_that_float32_cannot_hold_is_not_called_converged(rng):
    X = text(rng).astype(np.float32)
    y, offset = targets("logistic", X, rng), np.full(ROWS, -1e7)
    with pytest.warns(gd.ConvergenceWarning, match="float32 cannot hold"):
        gd.minimize(gd.Linear(X, y, "logistic", offset=offset, l2=1e-2))


@pytest.mark.filterwarnings("ignore::gdcore.ConvergenceWarning")
def test_scores_that_float32_rounds_coarsely_are_left_to_lbfgs(rng):
    X = text(rng).astype(np.float32)
    y = targets("squared", X, rng)
    assert DUAL in gd.minimize(gd.Linear(X, y + 10, l2=1e-2)).message
    assert DUAL not in gd.minimize(gd.Linear(X, y + 1e7, l2=1e-2)).message


@pytest.mark.parametrize(
    ("rows", "columns", "options"),
    [
        (ROWS, WIDTH, {"l2": 1e-2, "l1": 1e-3}),
        (ROWS, WIDTH, {"l2": 1e-2, "loss": "softmax"}),
        (ROWS, WIDTH, {"l2": 1e-2, "loss": gd.losses.Tweedie(0)}),
        (ROWS, 100, {"l2": 1e-2}),
        (50, WIDTH, {"l2": 1e-2}),
    ],
)
def test_other_problems_are_left_to_lbfgs(rows, columns, options, rng):
    X = text(rng)[:rows, :columns]
    result = gd.minimize(gd.Linear(X, rng.integers(0, 2, rows), **options))
    assert result.converged
    assert DUAL not in result.message


def test_bounds_hold(rng):
    X = text(rng)
    result = gd.minimize(gd.Linear(X, targets("squared", X, rng), l2=1e-2), bounds=(0, None))
    assert result.x.min() == 0


def test_a_row_whose_squares_overflow_is_refused_as_by_lbfgs(rng):
    X = sparse.csr_array(text(rng) * 1e160)
    with pytest.raises(ValueError, match="overflow float64"):
        gd.minimize(gd.Linear(X, rng.integers(0, 2, ROWS), "logistic", l2=1e-3))


def padded(problem):
    """With empty columns, and rows that have no weight."""
    rows, columns = problem.X.shape
    weights = np.ones(rows) if problem.weights is None else problem.weights
    return dataclasses.replace(
        problem,
        X=np.pad(problem.X, [(0, 250 - rows), (0, WIDTH - columns)]),
        y=np.resize(problem.y, 250),
        weights=np.pad(weights, (0, 250 - rows)),
        offset=None if problem.offset is None else np.resize(problem.offset, 250),
    )


@needs_long_double
def test_no_claim_on_an_awkward_problem_is_false():
    """They get dual steps only by their padding, and are far harder than the usual cases."""
    claims = 0
    for seed in (*range(100), 332, 512, 656, 694, 1129, 1166):
        problem = awkward.draw(seed)
        if len(problem.y) > 200 or problem.loss == "softmax":
            continue
        natural = np.sum(problem.X**2) / len(problem.y) ** 2 or 1.0
        l2 = natural * 10 ** np.random.default_rng(seed).uniform(-2, 1.5)
        problem = dataclasses.replace(problem, l1=0, l2=l2, bounds=None, sparse=True)
        exact, (result, caught) = Exact(problem), promise.fit(padded(problem))
        if DUAL in result.message:
            result.x = np.delete(result.x, range(exact.columns, WIDTH))
            try:
                promise.check(exact, oracle.solve(exact), result, caught)
            except Uncertified:
                continue
            claims += 1
    assert claims > 50


@pytest.mark.parametrize(("dtype", "index"), [(np.float32, np.int64), (np.float64, np.int32)])
def test_many_rows_and_more_columns_than_a_cache_holds(dtype, index, rng):
    rows, width = 20_000, 150_000
    X = text(rng, rows, width, 120).astype(dtype)
    X.indices, X.indptr = X.indices.astype(index), X.indptr.astype(index)
    y, weights = 1e6 * targets("squared", X, rng), rng.integers(3, size=rows)
    factors = rng.uniform(0.5, 2, width)
    problem = gd.Linear(X, y, l2=1 / rows, sample_weight=weights, penalty_weights=factors)
    result = gd.minimize(problem, threads=1)
    assert DUAL in result.message
    assert gd.minimize(problem, threads=3).x.tobytes() == result.x.tobytes()

    scaled = X.astype(float) @ sparse.diags(factors**-0.5)
    ridge = Ridge(weights.mean(), solver="sparse_cg", tol=1e-9).fit(scaled, y, weights)
    best, counted = ridge.predict(scaled)[weights > 0], weights > 0
    unit = np.median(np.abs(best - y[counted]))
    assert_allclose(result.model.predict(X)[counted], best, rtol=0, atol=1e-3 * unit)
