"""Multi-output regression and multilabel classification, against a fit of each column."""

import pickle

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import gdcore as gd
from gdcore.estimators import GDClassifier, GDRegressor

RULE = {"optimizer": gd.Adam(0.05), "batch_size": 16, "epochs": 3}


@pytest.fixture
def data(rng):
    X = rng.normal(size=(120, 4))
    return X, X @ rng.normal(size=(4, 3)) + rng.normal(size=(120, 3))


@pytest.mark.parametrize(
    "calls", ["fit", "partial_fit partial_fit", "fit partial_fit", "partial_fit fit"]
)
@pytest.mark.parametrize(
    "model",
    [
        GDRegressor("poisson", warm_start=True),
        GDRegressor(l1=0.01, warm_start=True, **RULE),
        GDClassifier(warm_start=True),
        GDClassifier("hinge", warm_start=True, **RULE),
    ],
    ids=["poisson", "lasso", "logistic", "hinge"],
)
def test_each_column_has_the_model_that_it_has_alone(model, calls, data):
    X, Y = data[0], (data[1] > 0).astype(np.int8)

    def run(y):
        fitted = clone(model)
        for call in calls.split():
            needs_classes = (
                call == "partial_fit" and y.ndim == 1 and isinstance(model, GDClassifier)
            )
            getattr(fitted, call)(X, y, **{"classes": np.unique(y)} if needs_classes else {})
            fitted = pickle.loads(pickle.dumps(fitted))
        return fitted

    together, alone = run(Y), [run(y) for y in Y.T]
    assert_allclose(together.coef_, np.vstack([each.coef_ for each in alone]), atol=1e-9)
    assert_allclose(together.intercept_, np.hstack([each.intercept_ for each in alone]), atol=1e-9)
    wanted = np.column_stack([each.predict(X) for each in alone])
    predicted = together.predict(X)
    assert (predicted.shape, predicted.dtype) == (wanted.shape, wanted.dtype)
    assert_allclose(predicted, wanted, atol=1e-9)
    if hasattr(together, "predict_proba"):
        assert_allclose(together.predict_proba(X)[:, 2], alone[2].predict_proba(X)[:, 1])
        assert_allclose(np.exp(together.predict_log_proba(X)), together.predict_proba(X))


def test_sparse_labels_dask_and_early_stopping(data):
    X, Y = data[0], data[1] > 0
    wanted = GDClassifier().fit(X, Y)
    assert_array_equal(GDClassifier().fit(X, scipy.sparse.csr_array(Y)).coef_, wanted.coef_)
    lazy = da.from_array(X, (50, 4)), da.from_array(Y, (50, 3))
    remote = GDClassifier().fit(*lazy)
    assert remote.score(*lazy) == wanted.score(X, Y)
    assert isinstance(remote.result_, gd.Result)
    stopped = GDClassifier(early_stopping=True, **RULE).fit(X, Y)
    assert len(stopped.result_.history["validation_loss"]) == 3


def test_each_class_of_a_shared_fit_has_a_result_that_resumes(data):
    X, y = data[0], data[1].argmax(axis=1)
    with pytest.warns(gd.ConvergenceWarning):
        model = GDClassifier("squared_hinge", l2=1e-4, epochs=1).fit(X, y)
    for k, result in enumerate(model.result_):
        alone = gd.Linear(X, y == k, "squared_hinge", l2=model.l2)
        resumed, unbroken = gd.resume(result, alone), gd.minimize(alone)
        assert_array_equal(resumed.x, unbroken.x)
        assert_array_equal(resumed.history["loss"], unbroken.history["loss"])


def test_refusals(data):
    X, Y = data
    with pytest.raises(
        ValueError, match="is 2 at row 0, column 0, but with a column for each label"
    ):
        GDClassifier().fit(X, np.full(Y.shape, 2))
    with pytest.raises(ValueError, match="class_weight needs one class for each row"):
        GDClassifier(class_weight="balanced").fit(X, Y > 0)
    with pytest.raises(ValueError, match="fitted on a y with a column for each label"):
        GDClassifier().fit(X, Y > 0).partial_fit(X, Y.argmax(axis=1))
    with pytest.raises(ValueError, match="has 2 scores for each row, but the model has 3"):
        GDRegressor().fit(X, Y).partial_fit(X, Y[:, :2])
