"""Cross-validation."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LassoCV, Ridge
from sklearn.model_selection import KFold, LeaveOneOut

import gdcore as gd
from gdcore._path.folds import checked_splits, make_folds
from tests.machine import peak_bytes
from tests.path.wide import draw


def test_the_lasso_agrees_with_scikit_learn(rng):
    X, y = draw(rng, "squared", 60, 40)
    found = gd.path(gd.Linear(X, y), strengths=25, min_ratio=0.01, cv=KFold(4).split(X))
    peer = LassoCV(alphas=found.strengths, cv=4, tol=1e-12, max_iter=10**5).fit(X, y)
    assert_allclose(2 * found.validation_losses, peer.mse_path_, 1e-6)
    assert found.strengths[found.best] == peer.alpha_
    means, errors = peer.mse_path_.mean(axis=1), peer.mse_path_.std(axis=1, ddof=1) / 2
    assert found.best_1se == np.argmax(means <= (means + errors)[found.best]) < found.best

    backwards = gd.path(gd.Linear(X, y), strengths=found.strengths[::-1], cv=KFold(4).split(X))
    assert (backwards.best, backwards.best_1se) == (24 - found.best, 24 - found.best_1se)


@pytest.mark.parametrize("density", [1, 0.5])
@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax", "poisson", "absolute"])
def test_a_fold_is_a_fit_to_its_rows_with_their_weights_and_offsets(loss, density, rng):
    X, y = draw(rng, loss, 150, 5, density)
    weights = rng.integers(0, 4, 150)
    offset = rng.normal(size=(150, 3) if loss == "softmax" else 150)
    pairs = [(rng.integers(0, 100, 120), np.arange(100, 150)), (np.arange(150) > 40, [3, 3, 9, 20])]

    def of(rows, **penalty):
        return gd.Linear(
            X[rows], y[rows], loss, sample_weight=weights[rows], offset=offset[rows], **penalty
        )

    found = gd.path(of(slice(None)), l1_ratio=0.5, strengths=[0.2, 0.02], cv=pairs)
    for i, strength in enumerate(found.strengths):
        for fold, (train, test) in enumerate(pairs):
            x = gd.minimize(of(train, l1=strength / 2, l2=strength / 2)).x
            expected = of(np.r_[test, test]).value_and_grad(x)[0] if fold == 0 else None
            if fold == 1:  # these rows may lack a class
                expected = of(slice(None)).value_and_grad(x, test)[0] * weights.mean()
                expected /= weights[test].mean()
            tolerance = 1e-2 if loss == "absolute" else 1e-4
            assert_allclose(found.validation_losses[i, fold], expected, tolerance)


def test_folds_are_stratified_and_hold_each_row_out_once():
    y = np.repeat([0, 1, 2, 3], [50, 11, 2, 1])
    weights = (np.arange(64) >= 10).astype(float)
    problem = gd.Linear(np.arange(64.0)[:, None], y, "softmax", sample_weight=weights)
    folds = [fold() for fold in make_folds(problem, 5, 0)]
    tests = np.array([fold.test for fold in folds])
    assert_array_equal(tests.sum(axis=0), weights * (y != 3))  # a class's only row always trains
    assert_array_equal([fold.train for fold in folds], ~tests)
    assert np.ptp(tests @ np.eye(4)[y], axis=0).max() == 1
    assert np.ptp(tests.sum(axis=1)) == 1
    assert not np.array_equal(make_folds(problem, 5, 1)[0]().test, tests[0])
    assert np.isfinite(gd.path(problem, strengths=3, min_ratio=0.1, cv=5).validation_losses).all()


@pytest.mark.parametrize(
    ("loss", "shape", "l1_ratio"),
    [
        ("squared", (300, 800, 1), 1),
        ("squared", (3000, 800, 0.05), 1),
        ("logistic", (300, 800, 1), 1),
        ("logistic", (9000, 20, 1), 0),
    ],
)
def test_the_bits_do_not_depend_on_the_threads(loss, shape, l1_ratio, rng, eager_threads):
    problem = gd.Linear(*draw(rng, loss, *shape), loss)
    first, *others = (
        gd.path(problem, l1_ratio=l1_ratio, strengths=9, min_ratio=0.1, cv=2, threads=threads)
        for threads in (1, 2, 6)
    )
    for other in others:
        assert_array_equal(other.coefs, first.coefs)
        assert_array_equal(other.validation_losses, first.validation_losses)


def test_x_is_not_copied(rng):
    X, y = draw(rng, "logistic", 4000, 150)
    problem = gd.Linear(X, y, "logistic")
    tracemalloc.start()
    gd.path(problem, strengths=2, min_ratio=0.5, cv=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


@pytest.mark.parametrize(
    ("cv", "error", "words"),
    [
        (1, ValueError, "cv"),
        (2.5, TypeError, "cv"),
        (7, ValueError, "needs 7 rows to hold out, but there are 5"),
        (KFold(2), TypeError, "pass its split"),
        ([], ValueError, "no folds"),
        ([[0, 1, 2]], TypeError, "fold 0 of cv must be a pair"),
        ([([0, 3], [1]), ([0, 1, 5], [3])], ValueError, "rows of fold 1 of cv lack class 1"),
        ([([0, 3], [])], ValueError, "test rows of fold 0 of cv must be a 1-D array"),
        ([([0, 3], [6])], ValueError, "must lie in 0 to 5"),
        ([([0, 3], [5])], ValueError, "all have a sample_weight of zero"),
    ],
)
def test_bad_folds_are_named(cv, error, words):
    problem = gd.Linear(np.eye(6), [0, 0, 0, 1, 1, 1], "logistic", sample_weight=[1] * 5 + [0])
    with pytest.raises(error, match=words):
        gd.path(problem, cv=cv)


@pytest.mark.parametrize("splitter", [len, lambda X: LeaveOneOut().split(X)])
def test_leave_one_out_holds_no_mask_for_each_fold(splitter, rng):
    def folds(rows):
        X = rng.normal(size=(rows, 1))
        problem = gd.Linear(X, X[:, 0])
        return lambda: make_folds(problem, checked_splits(splitter(X), rows), 0)

    assert peak_bytes(folds(2000)) < min(15 * peak_bytes(folds(200)), 2000**2 / 2)


def test_leave_one_out_has_the_errors_of_the_hat_matrix(rng):
    X, y = rng.normal(size=(25, 2)), rng.normal(size=25)
    design = np.c_[X, np.ones(25)]
    hat = design @ np.linalg.pinv(design)
    found = gd.path(gd.Linear(X, y), strengths=[0.0], cv=LeaveOneOut().split(X))
    assert_allclose(found.validation_losses[0], ((y - hat @ y) / (1 - hat.diagonal())) ** 2 / 2)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_float32_takes_bounds(loss, rng):
    X, y = rng.normal(size=(60, 3)), rng.integers(2, size=60)
    single, double = (
        gd.path(gd.Linear(X.astype(dtype), y, loss, coef_bounds=(0, 0.1)), strengths=4, cv=3)
        for dtype in (np.float32, np.float64)
    )
    assert_allclose(single.validation_losses, double.validation_losses, 1e-4)


@pytest.mark.parametrize("classes", [2, 3])
def test_hashed_columns_cost_by_those_in_use(classes, rng):
    narrow = sparse.random(90, 40, 0.2, "csr", random_state=rng)
    places, y = np.sort(rng.choice(2**18, 40, replace=False)), np.arange(90) % classes
    wide = sparse.csr_array((narrow.data, places[narrow.indices], narrow.indptr), (90, 2**18))

    def traced(X):
        options = {"penalty_weights": "standardized", "coef_bounds": (-1, None)}
        return gd.path(gd.Linear(X, y, "softmax", **options), strengths=20, cv=3)

    stored, expected = pickle.dumps(traced(wide)), traced(narrow)
    found = pickle.loads(stored)
    assert len(stored) < 50_000
    assert_allclose(found.validation_losses, expected.validation_losses)
    assert_allclose(found.coefs[..., places], expected.coefs)
    assert_allclose(found.model(9).predict_proba(wide), expected.model(9).predict_proba(narrow))


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array, np.float32])
@pytest.mark.parametrize("fault", [None, "repeated", "units", "far", "exact"])
def test_ridge_on_several_targets_agrees_with_scikit_learn(fault, layout, rng):
    X, weights = rng.normal(size=(90, 5)), rng.integers(3, size=90)
    Y = X @ rng.normal(size=(5, 3)) + rng.normal(size=(90, 3)) * [1, 1, fault != "exact"]
    if fault == "repeated":
        X[:, 1] = X[:, 0]
    X = X * (np.geomspace(1e-4, 1e4, 5) if fault == "units" else 1) + 1e3 * (fault == "far")
    X = X.astype(np.float32).astype(float)
    problem, folds = gd.Linear(layout(X), Y, sample_weight=weights), list(KFold(3).split(X))
    found = gd.path(problem, l1_ratio=0, strengths=8, cv=folds)

    def ridge(strength, rows):
        peer = Ridge(strength * weights[rows].sum(), solver="svd")
        return peer.fit(X[rows], Y[rows], weights[rows])

    assert found.converged.all()
    for i, strength in enumerate(found.strengths):
        best = ridge(strength, slice(None))
        assert_allclose(X @ found.coefs[i].T + found.intercepts[i], best.predict(X), atol=1e-3)
        squares = np.average((best.predict(X) - Y) ** 2, 0, weights).sum()
        assert_allclose(2 * found.losses[i], squares + strength * np.sum(best.coef_**2), 1e-5)
        for fold, (train, test) in enumerate(folds):
            errors = ridge(strength, train).predict(X[test]) - Y[test]
            squares = np.average(errors**2, 0, weights[test]).sum()
            assert_allclose(2 * found.validation_losses[i, fold], squares, 1e-3)


def test_a_held_out_outlier_costs_several_targets_no_digits(rng):
    X, Y = rng.normal(size=(40, 2)), rng.normal(size=(40, 2))
    X[0, 0], train, test = 1e10, np.arange(10, 40), np.arange(10)
    found = gd.path(gd.Linear(X, Y), l1_ratio=0, strengths=[1e20, 1], cv=[(train, test)])
    squares = np.sum((Y[test] - Y[train].mean(axis=0)) ** 2)
    assert_allclose(found.validation_losses[0, 0], squares / 20)
