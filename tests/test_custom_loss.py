"""A loss that the user writes, against the built-in ones and SciPy."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.base import clone

import gdcore as gd
from gdcore._binding.core import apply_loss
from gdcore.estimators import GDClassifier, GDRegressor
from gdcore.losses import Custom

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 4)) * (RNG.random((300, 4)) < 0.7)
SCORE = X @ [1, -1, 0.5, 0]
Y = 3 + SCORE + RNG.standard_t(2, 300)
LABELS = RNG.logistic(size=300) < SCORE


def logistic(z, y):
    return np.logaddexp(0, z) - y * z


def stable_logistic(z, y):
    return np.maximum(z, 0) - z * y + np.log1p(np.exp(-abs(z)))


def huber(z, y):
    return np.where(abs(z - y) <= 1, (z - y) ** 2 / 2, abs(z - y) - 0.5)


def cauchy(z, y):
    return np.log1p((z - y) ** 2)


def focal(z, y):
    chance = np.clip(np.where(y == 1, expit(z), expit(-z)), 1e-9, 1)
    return -((1 - chance) ** 2) * np.log(chance)


TWINS = {
    "squared": (lambda z, y: (z - y) ** 2 / 2, "squared", Y),
    "huber": (huber, gd.losses.Huber(1.0), Y),
    "logistic": (Custom(logistic, link="logit"), "logistic", LABELS),
    "without a link": (logistic, "logistic", LABELS),
    "stable": (Custom(stable_logistic, link="logit"), "logistic", 2 * LABELS - 1),
    "poisson": (
        Custom(lambda z, y: np.exp(z) - y * z, link="log"),
        "poisson",
        np.exp(SCORE + 5) // 9,
    ),
}


@pytest.mark.parametrize("twin", TWINS)
def test_the_value_slope_and_curvature_are_the_built_in_losss(twin, isa):
    custom, known = map(gd.losses._resolve, TWINS[twin][:2])
    for count in (1, 31, 32, 70):
        z, y = 3 * SCORE[None, :count] + 0.01, 1.0 * LABELS[:count]
        for found, expected in zip(apply_loss(custom, z, y), apply_loss(known, z, y), strict=True):
            assert_allclose(found, expected, 1e-12, 1e-14)
    assert custom._smooth
    assert custom._convex


@pytest.mark.parametrize("twin", TWINS)
@pytest.mark.parametrize(
    ("matrix", "options"),
    [(X, {}), (csr_array(X), {"l1": 0.02}), (X.astype(np.float32), {"coef_bounds": (-0.5, None)})],
    ids=["dense", "sparse with l1", "float32 with bounds"],
)
def test_auto_and_a_rule_fit_as_with_the_built_in_loss(twin, matrix, options):
    *both, y = TWINS[twin]
    problems = [gd.Linear(matrix, y, loss, **options) for loss in both]
    found, expected = map(gd.minimize, problems)
    assert found.converged
    assert_allclose(found.x, expected.x, atol=2e-3)
    if twin != "without a link":
        assert_allclose(found.model.predict(X), expected.model.predict(X), 1e-2, 1e-2)
    rule = {"optimizer": gd.Adam(0.01), "batch_size": 50, "epochs": 2}
    assert_allclose(*(gd.minimize(problem, **rule).x for problem in problems), atol=1e-5)


@pytest.mark.parametrize(("loss", "y"), [(cauchy, Y), (Custom(focal, link="logit"), LABELS)])
def test_a_loss_that_is_not_convex_ends_at_a_local_minimum(loss, y):
    function = cauchy if loss is cauchy else focal
    fit = gd.minimize(gd.Linear(X, y, loss))
    assert "local minimum" in fit.message
    peer = optimize.minimize(lambda x: function(X @ x[:4] + x[4], y).mean(), fit.x, tol=1e-9)
    assert_allclose(fit.x, peer.x, atol=1e-3)
    with pytest.raises(ValueError, match="smooth and convex"):
        gd.path(gd.Linear(X, y, loss))


@pytest.mark.parametrize("width", [1, 1200])
def test_a_maximum_is_not_called_a_minimum(width):
    rows, y = csr_array(np.repeat(np.eye(width), 2, axis=0)), np.tile([-3.0, 3.0], width)
    with pytest.warns(gd.ConvergenceWarning, match="saddle point or a maximum"):
        assert not gd.minimize(gd.Linear(rows, y, cauchy, intercept=False)).converged


@pytest.mark.parametrize(
    ("loss", "known", "y"),
    [
        (lambda z, y: abs(z - y), "absolute", Y),
        (lambda z, y: np.sqrt((z - y) ** 2), "absolute", Y),
        (lambda z, y: np.maximum(0.8 * (y - z), 0.2 * (z - y)), gd.losses.Quantile(0.8), Y),
        (Custom(lambda z, y: np.maximum(0, 1 - (2 * y - 1) * z), link="logit"), "hinge", LABELS),
    ],
)
def test_a_kink_gets_a_near_answer_and_no_claim(loss, known, y, isa):
    with pytest.warns(gd.ConvergenceWarning, match="has a kink"):
        fit = gd.minimize(gd.Linear(X, y, loss))
    assert fit.loss == pytest.approx(gd.minimize(gd.Linear(X, y, known)).loss, rel=1e-2)
    with pytest.raises(ValueError, match="has a kink"):
        gd.minimize(gd.Linear(X, y, loss), optimizer=gd.Newton())
    with pytest.warns(gd.ConvergenceWarning, match="has a kink"):
        both = gd.minimize(gd.Linear(X, np.column_stack([y, y]), loss))
    assert both.loss == pytest.approx(2 * fit.loss, rel=1e-2)


@pytest.mark.parametrize("loss", [logistic, Custom(logistic, link="logit")])
def test_separable_classes_have_no_optimum(loss):
    with pytest.warns(gd.ConvergenceWarning):
        assert not gd.minimize(gd.Linear(X, SCORE > 0.1, loss)).converged


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_network_fits_in_any_unit(unit):
    y = (np.abs(SCORE) + 10) * unit
    fit = gd.minimize(gd.Network(X, y, lambda z, y: ((z - y) / y) ** 2 * unit**2, hidden=20))
    assert np.std(fit.model.predict(X) - y) < 0.3 * y.std()
    assert fit.history["loss"][-1] == pytest.approx(fit.loss, rel=0.5)


def test_dask_paths_and_files_take_it(tmp_path):
    da, loss = pytest.importorskip("dask.array"), Custom(logistic, link="logit")
    fit = gd.minimize(gd.Linear(da.from_array(X, (100, 4)), LABELS, loss))
    assert_allclose(fit.x, gd.minimize(gd.Linear(X, LABELS, "logistic")).x, atol=1e-3)
    paths = [gd.path(gd.Linear(X, LABELS, each), strengths=5) for each in (loss, "logistic")]
    assert_allclose(paths[0].coefs, paths[1].coefs, atol=2e-3)
    fit.save(tmp_path / "fit.npz")
    for again in (gd.load(tmp_path / "fit.npz"), pickle.loads(pickle.dumps(fit))):
        assert again.model._schema.loss == loss
        assert_array_equal(again.model.predict_proba(X), fit.model.predict_proba(X))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_the_estimators_take_it(method):
    def fitted(estimator, y, **classes):
        return getattr(clone(estimator), method)(X, y, **({} if method == "fit" else classes))

    found, expected = (fitted(GDRegressor(loss), Y) for loss in (huber, gd.losses.Huber(1.0)))
    assert_allclose(found.predict(X), expected.predict(X), atol=0.1)
    found, expected = (
        fitted(GDClassifier(loss), LABELS, classes=[False, True]) for loss in (logistic, "logistic")
    )
    assert_allclose(found.predict_proba(X), expected.predict_proba(X), atol=1e-3)
    grades = np.digitize(SCORE, [-0.5, 0.5])
    several = fitted(GDClassifier(Custom(focal, link="logit")), grades, classes=[0, 1, 2])
    assert_allclose(several.predict_proba(X).sum(axis=1), 1)
    assert_array_equal(several.predict_proba(X).argmax(axis=1), several.predict(X))
    assert several.score(X, grades) > 0.7


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Custom(lambda z, y: [z, y]), "one number"),
        (lambda: Custom(lambda z, y: y**2), "no slope"),
        (lambda: Custom(cauchy, link="probit"), "link"),
        (lambda: Custom("cauchy"), "must be a function"),
        (lambda: Custom(lambda z, y: sum(np.sin(k * z) for k in range(300))), "limit is 256"),
        (lambda: GDClassifier(Custom(cauchy)).fit(X, LABELS), 'needs link="logit"'),
    ],
)
def test_a_bad_loss_is_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
