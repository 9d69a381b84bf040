"""``optimizer="auto"`` reaches the optimum of a `Linear`, whatever its columns are like."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import gdcore as gd
from gdcore._solvers.linear import rows as linear_rows
from tests import reference
from tests.solvers.linear.auto_oracle import LOSSES, Case, draw_targets, is_kinked

every_loss = pytest.mark.parametrize("loss", LOSSES, ids=str)


def table(loss, rng, rows=300, columns=6):
    """Correlated columns, one of them skewed and one mostly zero."""
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    X[:, 1], X[:, 2] = np.exp(X[:, 1] / 2), X[:, 2] > 1
    signal = (X - X.mean(axis=0)) @ rng.normal(size=(columns, 3))
    return X, draw_targets(loss, signal / signal.std(axis=0), rng)


def rescaled(X):
    return X * np.logspace(-6, 6, X.shape[1])


def timestamps(X):
    return np.c_[1.7e9 + 1e3 * X[:, 0], X[:, 1:3], 1.7e18 + 1e15 * X[:, 3], X[:, 4:]]


def redundant(X):
    return np.c_[X, X[:, :2], 1 - X[:, 2], np.full(len(X), 7.3), np.zeros(len(X))]


def single_rows(X):
    return np.c_[X, np.eye(len(X), 4), np.arange(len(X)) != 9]


@every_loss
@pytest.mark.parametrize(
    "penalty", [{}, {"l2": 0.01}, {"l1": 0.02}, {"l2": 0.01, "l1": 0.02}], ids=str
)
@pytest.mark.parametrize("intercept", [True, False])
def test_penalties_weights_and_offsets(loss, penalty, intercept, rng):
    X, y = table(loss, rng, rows=120)
    if not intercept:
        X[:, -1] = 5 + X[:, -1] / 5
    offset = rng.normal(size=(120, 3) if loss == "softmax" else 120) / 2
    weights = rng.integers(0, 5, 120)
    Case(X, y, loss, intercept=intercept, sample_weight=weights, offset=offset, **penalty).check()


@every_loss
@pytest.mark.parametrize("spoil", [rescaled, timestamps, redundant, single_rows])
def test_awkward_columns(loss, spoil, rng):
    X, y = table(loss, rng)
    Case(spoil(X), y, loss, l1=1e-3).check()
    Case(spoil(X), y, loss, l2=1 / len(y)).check()


@every_loss
def test_float32(loss, isa, rng):
    """Once rounded, the repeated columns differ a little, which a fit may or may not use."""
    X, y = table(loss, rng)
    best = Case(X, y, loss).best
    X = rescaled(redundant(X + 30)).astype(np.float32)
    for layout in (np.asarray, sparse.csr_array):
        x = gd.minimize(gd.Linear(layout(X), y, loss)).x
        assert x.dtype == np.float32
        assert Case(X, y, loss, best=best).gap(x) <= (1e-3 if is_kinked(loss) else 1e-4)


@every_loss
def test_many_rows_with_rare_columns(loss, rng):
    """A uniform sample of the rows would miss them."""
    X, y = table(loss, rng, rows=1000)
    Case(rescaled(single_rows(X)), y, loss, l2=1e-3).check()


@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared_hinge", "poisson", "absolute"])
def test_one_positive_in_a_hundred(loss, rng):
    X, score = table("squared", rng, rows=2000)
    Case(X, (score > np.quantile(score, 0.99)).astype(float), loss).check()


@every_loss
@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_more_columns_than_rows(loss, penalty, rng):
    X, y = table(loss, rng, rows=30, columns=210)
    result = Case(X, y, loss, **{penalty: 0.05}).check()
    if penalty == "l1":
        assert np.count_nonzero(result.x) <= 70


@pytest.mark.parametrize("l2", [0, 0.02])
def test_thousands_of_rescaled_columns(l2, rng):
    X, y = table("squared", rng, rows=50, columns=4000)
    X = rescaled(X)
    _, values, vectors = np.linalg.svd((X - X.mean(axis=0)).T, full_matrices=False)
    shrunk = l2 / (values[:-1] ** 2 + 50 * l2)
    best = shrunk @ (vectors[:-1] @ y) ** 2 / 2
    assert "rows' space" in Case(X, y, "squared", best=best, l2=l2).check().message


@every_loss
@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_without_room_for_a_hessian(loss, penalty, rng, monkeypatch):
    monkeypatch.setattr(linear_rows, "MOST_ENTRIES", 0)
    X, y = table(loss, rng, rows=150)
    X = timestamps(X)
    assert "standardized" in Case(X, y, loss, **{penalty: 0.01}).check().message


@pytest.mark.parametrize("seed", range(6))
def test_a_stage_that_is_solved_to_rounding_leads_to_the_next(seed, monkeypatch):
    monkeypatch.setattr(linear_rows, "MOST_ENTRIES", 0)
    X, y = table("hinge", np.random.default_rng(seed), rows=150)
    Case(timestamps(X), y, "hinge", l2=0.01).check()


def test_softmax_with_room_for_a_block_a_class(rng, monkeypatch):
    monkeypatch.setattr(linear_rows, "MOST_ENTRIES", 3 * 7**2)
    X, y = table("softmax", rng)
    assert "each class" in Case(rescaled(X), y, "softmax", l2=1e-3).check().message


@every_loss
def test_powers_of_one_column_need_qr(loss, rng):
    """They span what an orthogonal basis does, and the oracle can solve that."""
    t = rng.uniform(3, 9, 400)
    y = draw_targets(loss, np.c_[np.sin(3 * t), np.cos(2 * t), np.sin(4 * t)], rng)
    best = Case(np.polynomial.legendre.legvander(t / 3 - 2, 9)[:, 1:], y, loss).best
    result = Case(t[:, None] ** np.arange(1, 10), y, loss, best=best).check()
    assert "QR" in result.message


@pytest.mark.parametrize("loss", ["logistic", "poisson", "squared_hinge", "hinge"])
@pytest.mark.parametrize("sentinel", [1e9, -1e9])
def test_one_huge_entry_does_not_hide_its_column(loss, sentinel, rng):
    """That row's loss is zero at the optimum of the others."""
    X, y = table(loss, rng)
    slope = gd.minimize(gd.Linear(X, y, loss)).x[0]
    if loss == "poisson":
        sentinel = -abs(sentinel) * np.sign(slope)
    best = Case(X, y, loss).best * 300 / 301
    X, y = np.r_[X, [[sentinel, 0, 0, 0, 0, 0]]], np.append(y, slope * sentinel > 0)
    Case(X, y, loss, best=best).check()


@pytest.mark.parametrize("loss", ["absolute", gd.losses.Huber(0.7)], ids=str)
def test_a_wild_target_does_not_loosen_a_robust_fit(loss, rng):
    X, y = table(loss, rng)
    near, far = (gd.minimize(gd.Linear(X, np.append(v, y[1:]), loss)).x for v in (1e3, 1e8))
    np.testing.assert_allclose(far, near, atol=0.3)


def test_huber_with_a_delta_far_below_the_residuals(rng):
    """Then it is delta times the absolute loss, to within delta² / 2."""
    X, y = table("absolute", rng)
    least = Case(X, 1e6 * y, "absolute")
    result = gd.minimize(gd.Linear(X, 1e6 * y, gd.losses.Huber(1.0)))
    assert result.loss - least.best <= 1e-6 * (least.worst - least.best)


@pytest.mark.parametrize("power", [-1, 2, 3])
def test_other_tweedie_powers(power, rng):
    X, _ = table("squared", rng)
    problem = gd.Linear(X, rng.gamma(2.0, np.exp(X[:, 0] / 4)), gd.losses.Tweedie(power))
    assert np.abs(problem.value_and_grad(gd.minimize(problem, tol=1e-12).x)[1]).max() < 1e-5


def test_l1_gives_exact_zeros(rng):
    X, y = table("logistic", rng)
    x = gd.minimize(gd.Linear(X, y, "logistic", l1=0.05)).x
    pull = np.abs(reference.Linear(X, y, "logistic").value_and_grad(x)[1][:-1])
    assert 0 < np.count_nonzero(x[:-1]) < 6
    assert ((x[:-1] == 0) == (pull < 0.05 - 1e-8)).all()


def test_a_line_far_from_the_origin():
    x = np.arange(1000, 1021)
    np.testing.assert_allclose(gd.minimize(gd.Linear(x[:, None], 2 * x + 1)).x, [2, 1], rtol=1e-7)


def test_repeated_columns_share_their_coefficient(rng):
    X, y = table("squared", rng)
    x = gd.minimize(gd.Linear(redundant(X), y)).x
    np.testing.assert_allclose(x[6:8], x[:2], rtol=1e-3)
    assert x[9] == x[10] == 0


@every_loss
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_weights_are_repeated_rows_and_zero_hides_a_wild_one(loss, layout, rng):
    X, y = table(loss, rng, rows=40, columns=3)
    weights = np.array([1000, *np.ones(38, int), 0])
    repeated = Case(X.repeat(weights, axis=0), y.repeat(weights), loss, l1=1e-4)
    X[-1] = 1e300
    x = gd.minimize(gd.Linear(layout(X), y, loss, l1=1e-4, sample_weight=weights)).x
    assert repeated.gap(x) <= (1e-3 if is_kinked(loss) else 1e-6)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("origin", [1e5, 4_724_575, 1e8])
@pytest.mark.parametrize("count", [3e6, 3e8, 3e9])
def test_huge_counts_beside_a_far_column_do_not_blur_the_small_ones(count, origin, layout):
    """There are as many distinct rows as parameters, so each is fitted by its mean count."""
    X = np.array([[0, origin], [0, origin], [2, origin + 1], [0, origin - 2]])
    result = gd.minimize(gd.Linear(layout(X), [0, count, 3, 13], "poisson"))
    assert result.converged
    assert_allclose(result.model.predict(X), [count / 2, count / 2, 3, 13], rtol=1e-3)


@pytest.mark.parametrize("origin", [1e5, 4_724_575, 1e8])
@pytest.mark.parametrize("weight", [3e6, 3e8, 3e9])
def test_huge_weights_beside_a_far_column_do_not_blur_the_light_rows(weight, origin):
    """Each distinct row comes once in each class, so its odds are the ratio of the two weights."""
    points = np.array([[0, origin], [2, origin + 1], [0, origin - 2]])
    weights = np.array([[1.7 * weight, weight], [3, 4], [2, 5]])
    X, y = points.repeat(2, axis=0), [0, 1] * 3
    result = gd.minimize(gd.Linear(X, y, "logistic", sample_weight=weights.ravel()))
    assert result.converged
    odds = weights[:, 1] / weights[:, 0]
    assert_allclose(result.model.decision_function(points), np.log(odds), atol=1e-3)
