"""scikit-learn's own checks, and its tools around the estimators."""

import pickle

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_diabetes, load_iris
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import gdcore as gd
from gdcore.estimators import GDClassifier, GDRegressor


def expected_failures(estimator):
    if not (estimator.batch_size or estimator.hidden):
        return {}
    reason = "repeating a row changes the minibatches, and weighting it does not"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@pytest.mark.filterwarnings("ignore:did not converge. every row has the same y")
@parametrize_with_checks(
    [
        GDClassifier(),
        GDRegressor(),
        GDRegressor(l2=1e-3),
        GDRegressor(hidden=(8,), epochs=100),
        GDClassifier("hinge", optimizer=gd.Adam(0.3), batch_size=16, epochs=100),
    ],
    expected_failed_checks=expected_failures,
)
def test_checks(estimator, check):
    check(estimator)


def test_a_search_reaches_the_settings_of_a_rule():
    X, y = load_iris(return_X_y=True)
    rule = gd.Adam(1e-9)
    pipeline = make_pipeline(StandardScaler(), GDClassifier(optimizer=rule, epochs=60))
    search = GridSearchCV(pipeline, {"gdclassifier__optimizer__lr": [0.0, 0.3]}, cv=3).fit(X, y)
    assert search.best_estimator_[-1].optimizer == gd.Adam(0.3)
    assert search.best_score_ > 0.95
    assert pipeline[-1].optimizer is rule


def test_settings_nest_to_any_depth():
    model = GDRegressor(gd.losses.Huber(2.0))
    model.set_params(
        optimizer__lr__start=0.5,
        optimizer=gd.Momentum(gd.schedules.Cosine(0.1)),
        optimizer__momentum=0.5,
        loss__delta=3.0,
    )
    assert model.optimizer == gd.Momentum(gd.schedules.Cosine(0.5), momentum=0.5)
    assert model.get_params()["loss__delta"] == 3.0
    assert "loss__delta" not in model.get_params(deep=False)
    assert clone(model).set_params(**model.get_params()).get_params() == model.get_params()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"optimizer__beta": 0.5}, "Invalid parameter 'beta' for optimizer=SGD"),
        ({"optimizer__lr": -1}, "lr must lie in"),
        ({"loss__delta": 1}, "Invalid parameter 'delta' for loss='squared'"),
        ({"alpha": 1}, "Invalid parameter 'alpha' for GDRegressor"),
    ],
)
def test_a_bad_setting_changes_nothing(change, message):
    model = GDRegressor(optimizer=gd.SGD())
    with pytest.raises(ValueError, match=message):
        model.set_params(l2=1.0, **change)
    assert model.l2 == "auto"


def test_meta_estimators():
    X, y = load_iris(return_X_y=True)
    calibrated = CalibratedClassifierCV(GDClassifier("squared_hinge"), cv=2).fit(X, y)
    assert calibrated.score(X, y) > 0.9
    X, y = load_diabetes(return_X_y=True)
    chosen = SelectFromModel(GDRegressor(l1=1.0), threshold=1e-12).fit(X, y).get_support()
    assert np.flatnonzero(chosen).tolist() == [2, 3, 8]


def test_offsets_are_routed_to_fit_and_score(rng):
    X, offset = rng.normal(size=(60, 2)), 10 * rng.normal(size=60)
    with sklearn.config_context(enable_metadata_routing=True):
        model = GDRegressor().set_fit_request(offset=True).set_score_request(offset=True)
        scores = cross_val_score(model, X, X[:, 0] + offset, params={"offset": offset})
    assert scores == pytest.approx(1, abs=1e-9)


def test_a_pickle_holds_no_training_data(rng):
    X = rng.normal(size=(20_000, 3))
    assert len(pickle.dumps(GDClassifier().fit(X, X[:, 0] > rng.normal(size=len(X))))) < 10_000
