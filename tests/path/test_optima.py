"""Each point of a path is the optimum, by independent solvers and by the optimality conditions."""

import dataclasses
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from sklearn.linear_model import LogisticRegression, Ridge, enet_path

import gdcore as gd
from tests.path.wide import SLOPES, draw, violation
from tests.solvers.linear import awkward, oracle, promise
from tests.solvers.linear.active_set import Uncertified
from tests.solvers.linear.long_double import REAL, Exact, needs_long_double

SHAPES = {"tall": (200, 12, 1.0), "wide": (40, 700, 1.0), "sparse": (150, 900, 0.05)}


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
@pytest.mark.parametrize("shape", SHAPES)
def test_least_squares_agrees_with_scikit_learn(shape, l1_ratio, rng):
    X, y = draw(rng, "squared", *SHAPES[shape])
    found = gd.path(gd.Linear(X, y), l1_ratio=l1_ratio, strengths=20, min_ratio=0.03)
    X = X.toarray() if sp.issparse(X) else X
    centred = X - X.mean(axis=0), y - y.mean()
    strongest = np.abs(centred[0].T @ centred[1]).max() / (len(y) * l1_ratio)
    alphas = strongest * np.geomspace(1, 0.03, 20)
    coefs = enet_path(*centred, l1_ratio=l1_ratio, alphas=alphas, tol=1e-12, max_iter=10**5)[1]
    assert_allclose(found.strengths, alphas, 1e-8)
    assert_allclose(found.coefs, coefs.T, atol=1e-6)
    assert_allclose(found.intercepts, y.mean() - X.mean(axis=0) @ coefs, atol=1e-6)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("loss", SLOPES)
def test_each_point_meets_the_optimality_conditions(loss, shape, l1_ratio, rng):
    X, y = draw(rng, loss, *SHAPES[shape])
    weights = rng.integers(0, 4, len(y)).astype(float)
    offset = rng.normal(size=(len(y), 3) if loss == "softmax" else len(y)) / 4
    given = {"loss": loss, "sample_weight": weights, "offset": offset}
    found = gd.path(
        gd.Linear(X, y, **given),
        l1_ratio=l1_ratio,
        strengths=10,
        min_ratio=0.05 if l1_ratio else None,
    )
    assert found.converged.all()
    for i, strength in enumerate(found.strengths):
        l1, l2 = strength * l1_ratio, strength * (1 - l1_ratio)
        assert violation(X, y, loss, found.model(i), l1, l2, weights, offset) < 1e-4
        x = np.append(found.coefs[i], found.intercepts[i])
        assert_allclose(
            found.losses[i], gd.Linear(X, y, l1=l1, l2=l2, **given).value_and_grad(x)[0]
        )
    if l1_ratio:  # the first strength is the least that selects nothing
        assert np.abs(found.coefs[0]).max() < 1e-6
        weaker = [0.99 * found.strengths[0]]
        assert gd.path(gd.Linear(X, y, **given), l1_ratio=l1_ratio, strengths=weaker).coefs.any()


@pytest.mark.parametrize("shape", ["tall", "wide"])
def test_ridge_agrees_with_scikit_learn(shape, rng):
    X, y = draw(rng, "squared", *SHAPES[shape])
    found = gd.path(gd.Linear(X, y), l1_ratio=0, strengths=12)
    expected = [Ridge(len(y) * strength).fit(X, y).predict(X) for strength in found.strengths]
    assert_allclose(found.coefs @ X.T + found.intercepts[:, None], expected, atol=1e-5)
    assert np.std(expected[0]) < 0.02 * np.std(expected[-1])


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_l2_on_raw_columns_agrees_with_scikit_learn(loss, rng):
    X, y = draw(rng, loss, 3000, 8)
    X = X * np.geomspace(1e-2, 1e2, 8) + 100
    found = gd.path(gd.Linear(X, y, loss), l1_ratio=0, strengths=12)
    for i, strength in enumerate(found.strengths):
        peer = LogisticRegression(C=1 / (len(y) * strength), solver="newton-cholesky", tol=1e-10)
        expected = peer.fit(X - X.mean(axis=0), y).predict_proba(X - X.mean(axis=0))
        assert_allclose(found.model(i).predict_proba(X), expected, 1e-3)
    # The range reaches the column in the smallest unit.
    assert_allclose(found.losses[-1], gd.minimize(gd.Linear(X, y, loss)).loss, 1e-2)


def test_tweedie_agrees_with_glum(rng):
    glum = pytest.importorskip("glum")
    X, y = draw(rng, "poisson", 300, 15)
    found = gd.path(gd.Linear(X, y, gd.losses.Tweedie(1.5)), l1_ratio=0.7, strengths=8)
    peer = glum.GeneralizedLinearRegressor(
        family=glum.TweedieDistribution(1.5),
        l1_ratio=0.7,
        alpha_search=True,
        alpha=list(found.strengths),
        gradient_tol=1e-9,
    ).fit(X, y)
    assert_allclose(found.coefs, peer.coef_path_, atol=1e-4)


def linear_program(X, y, loss, strength):
    """Over the two signs of the coefficients and of the intercept, and each row's loss."""
    rows, columns = X.shape
    design = np.column_stack([X, -X, np.ones(rows), -np.ones(rows)])
    if loss == "hinge":
        sides = [(-(2 * y - 1), -np.ones(rows))]
    else:
        sides = [(np.full(rows, slope), slope * y) for slope in (1 - loss.q, -loss.q)]
    return linprog(
        np.r_[np.full(2 * columns, strength), 0, 0, np.full(rows, 1 / rows)],
        np.vstack([np.column_stack([s[:, None] * design, -np.eye(rows)]) for s, _ in sides]),
        np.concatenate([limit for _, limit in sides]),
    ).fun


@pytest.mark.parametrize("shape", [(80, 6), (30, 520)])
@pytest.mark.parametrize("loss", ["hinge", gd.losses.Quantile(0.3)], ids=str)
def test_kinked_losses_agree_with_a_linear_program(loss, shape, rng):
    X, y = draw(rng, loss, *shape)
    found = gd.path(gd.Linear(X, y, loss), strengths=4, min_ratio=0.2)
    expected = [linear_program(X, y, loss, strength) for strength in found.strengths]
    assert_allclose(found.losses, expected, atol=2e-4)
    assert found.coefs[-1].any()


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_copies_of_columns_and_full_sets_of_levels_do_no_harm(loss, rng):
    X, y = draw(rng, loss, 60, 300)
    levels = np.eye(3)[np.argsort(np.argsort(y + rng.normal(size=60))) // 20]
    X = np.column_stack([X, -X, 5 * levels, np.full(60, 7.0), np.zeros(60)])
    found = gd.path(gd.Linear(X, y, loss), strengths=15, min_ratio=1e-3)
    for i, strength in enumerate(found.strengths):
        assert violation(X, y, loss, found.model(i), strength) < 1e-3 * strength
    assert not found.coefs[:, -2:].any()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_float32_and_wide_indices_give_the_same_path(loss, shape, rng):
    X, y = draw(rng, loss, *SHAPES[shape])
    narrow = X.astype(np.float32)
    if sp.issparse(X):
        narrow.indices, narrow.indptr = (
            narrow.indices.astype(np.int64),
            narrow.indptr.astype(np.int64),
        )
    expected = gd.path(gd.Linear(narrow.astype(float), y, loss), strengths=10, min_ratio=0.05)
    found = gd.path(gd.Linear(narrow, y, loss), strengths=expected.strengths)
    assert found.coefs.dtype == np.float32
    assert_allclose(found.coefs, expected.coefs, atol=1e-4)
    assert_array_equal(found.coefs[1:] == 0, expected.coefs[1:] == 0)


def awkward_faults(seed):
    """Two points of a path on one of the awkward problems. Some are widened for screening."""
    problem, rng = dataclasses.replace(awkward.draw(seed), bounds=None), np.random.default_rng(seed)
    ratio, columns = rng.choice([0, 0.5, 1, 1]), problem.X.shape[1]
    padded = np.pad(problem.X, [(0, 0), (0, rng.choice([0, 600]) if ratio else 0)])
    with warnings.catch_warnings(action="ignore", category=gd.ConvergenceWarning):
        found = gd.path(
            dataclasses.replace(problem, X=padded).objective(), l1_ratio=ratio, strengths=9
        )
    for i in (4, 8):
        strength = found.strengths[i]
        exact = Exact(dataclasses.replace(problem, l1=strength * ratio, l2=strength * (1 - ratio)))
        x = np.append(found.coefs[i][..., :columns], found.intercepts[i])[: exact.size].astype(REAL)
        try:
            optimum = oracle.solve(exact, None if exact.convex else x)
        except Uncertified:
            continue
        if optimum is None:
            fault = found.converged[i] and "there is no finite optimum"
        elif found.converged[i]:
            fault = promise.miss(exact, optimum, x)
        else:
            fault = optimum.well_posed and "it gave up"
        if fault:
            yield f"{seed} | {exact.problem} | {padded.shape[1]} columns, point {i} | {fault}"


@needs_long_double
def test_the_promise_holds_on_awkward_problems():
    with np.errstate(all="ignore"):
        assert not [fault for seed in range(15) for fault in awkward_faults(seed)]


@pytest.mark.parametrize(("loss", "l1_ratio"), [("logistic", 0), ("logistic", 1), ("poisson", 0.5)])
def test_a_revised_hessian_finds_the_scores_of_rare_columns(loss, l1_ratio, rng):
    X, y = draw(rng, loss, 8000, 60)
    X[:, 30:] = rng.random((8000, 30)) < np.geomspace(2e-4, 0.05, 30)
    found = gd.path(gd.Linear(X, y, loss), l1_ratio=l1_ratio, strengths=np.geomspace(0.1, 1e-6, 12))
    design = np.column_stack([X, np.ones(8000)])
    for i, strength in enumerate(found.strengths):
        # The Newton step on the coefficients in use is the distance to the optimum.
        x, l2 = np.append(found.coefs[i], found.intercepts[i]), strength * (1 - l1_ratio)
        penalized, z = np.arange(61) < 60, design @ x
        means = SLOPES[loss](z, 0)
        gradient = design.T @ (means - y) / 8000 + penalized * (
            l2 * x + (strength - l2) * np.sign(x)
        )
        hessian = design.T * (means if loss == "poisson" else means * (1 - means)) @ design / 8000
        hessian = (hessian + np.diag(l2 * penalized))[x != 0][:, x != 0]
        assert np.abs(design[:, x != 0] @ np.linalg.solve(hessian, gradient[x != 0])).max() < 1e-3
        assert (np.abs(gradient[x == 0]) <= 1.001 * strength * l1_ratio).all()
