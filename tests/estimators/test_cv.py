"""``l1="cv"`` and ``l2="cv"``."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LassoCV
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit

from gdcore.estimators import GDClassifier, GDRegressor
from tests.path.wide import draw


def test_the_lasso_is_scikit_learn_s_and_survives_a_pickle(rng):
    X, y = draw(rng, "squared", 80, 20)
    found = pickle.loads(pickle.dumps(GDRegressor(l1="cv", cv=KFold(4)).fit(X, y)))
    scales, X = X.std(axis=0), X / X.std(axis=0)
    peer = LassoCV(alphas=found.path_.strengths, cv=4, tol=1e-12, max_iter=10**5).fit(X, y)
    assert (found.l1, found.l1_, found.l2_) == ("cv", peer.alpha_, 0)
    assert_allclose(found.coef_ * scales, peer.coef_, atol=1e-6)


def test_the_other_penalty_stays_as_it_was_given(rng):
    X, y = draw(rng, "logistic", 90, 4)
    found = GDClassifier(l2="cv", l1=0.01, penalty_weights=1, cv=TimeSeriesSplit(2)).fit(X, y)
    grid = {"l2": found.path_.strengths[::10]}
    peer = GridSearchCV(GDClassifier(l1=0.01), grid, scoring="neg_log_loss", cv=found.cv).fit(X, y)
    expected = -peer.cv_results_["mean_test_score"]
    assert_allclose(found.path_.validation_losses[::10].mean(axis=1), expected, 1e-5)
    assert (found.l1_, found.l2_) == (0.01, found.path_.strengths[found.path_.best])


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
@pytest.mark.parametrize("given", [{"l2": "cv"}, {"l1": "cv", "l2": "cv"}])
def test_three_classes_end_with_the_fit_at_the_best_strength(loss, given, rng):
    X, codes = draw(rng, "softmax", 120, 4)
    y = np.array(["a", "b", "c"])[codes.astype(int)]
    found = GDClassifier(loss, cv=3, class_weight="balanced", **given).fit(X, y)
    assert found.path_.validation_losses.shape == (50, 3)
    fixed = clone(found).set_params(l1=found.l1_, l2=found.l2_, penalty_weights="scaled").fit(X, y)
    assert_array_equal(found.coef_, fixed.coef_)
    assert_allclose(found.coef_, found.path_.coefs[found.path_.best], atol=1e-3)
    assert not hasattr(found.set_params(l1=0, l2=1).fit(X, y), "path_")


def test_a_stream_goes_on_with_the_strength_that_fit_found(rng):
    X, y = draw(rng, "squared", 60, 4)
    with pytest.raises(ValueError, match='"cv" needs all the data'):
        GDRegressor(l1="cv").partial_fit(X, y)
    found = GDRegressor(l1="cv").fit(X, y)
    fixed = GDRegressor(l1=found.l1_, penalty_weights="scaled").fit(X, y)
    assert_array_equal(found.partial_fit(X, y).coef_, fixed.partial_fit(X, y).coef_)


@pytest.mark.parametrize(
    ("given", "words"),
    [({"l1": "auto"}, "l1"), ({"l2": "cv", "hidden": 3}, "linear"), ({"l1": "cv", "cv": 1}, "cv")],
)
def test_bad_settings_are_named_and_leave_it_unfitted(given, words):
    estimator = GDRegressor(**given)
    with pytest.raises(ValueError, match=words):
        estimator.fit(np.eye(6), np.arange(6))
    assert not hasattr(estimator, "l1_")
