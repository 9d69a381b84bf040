import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gdcore as gd


def model_at(x, loss, y=(1, 1), **options):
    problem = gd.Linear(np.ones((2, 1)), y, loss, **options)
    return gd.minimize(problem, x, optimizer=gd.SGD(), epochs=0).model


@pytest.mark.parametrize(
    ("loss", "link"),
    [
        ("squared", lambda z: z),
        (gd.losses.Quantile(0.9), lambda z: z),
        ("poisson", np.exp),
        (gd.losses.Tweedie(1.5), np.exp),
        ("logistic", lambda z: z > 0),
        ("hinge", lambda z: z > 0),
    ],
)
def test_predict_gives_the_mean_or_the_label(loss, link):
    model = model_at([2, -1], loss, offset=[0, 0])
    assert (model.coef.tolist(), model.intercept) == ([2], -1)
    assert_array_equal(model.decision_function([[0], [1]], [-2, 2]), [-3, 3])
    assert_allclose(model.predict([[0], [1]], offset=[-2, 2]), link(np.array([-3, 3])))
    with pytest.raises(ValueError, match="needs offset="):
        model.predict([[0]])


def test_probabilities_at_extreme_scores():
    softmax = model_at([0, -1, -2, -1000, -1000, -1000], "softmax", n_classes=3)
    assert (softmax.coef.shape, softmax.intercept.shape) == ((3, 1), (3,))
    assert_allclose(softmax.predict_proba([[1]]), [[0.665, 0.245, 0.090]], atol=5e-4)
    assert_array_equal(softmax.predict([[1], [-1]]), [0, 2])
    logistic = model_at([1, 0], "logistic").predict_proba([[50], [-1000]])
    assert_allclose(logistic, [[np.exp(-50), 1], [1, 0]])


def test_a_loss_without_probabilities_says_so():
    with pytest.raises(ValueError, match="no probabilities"):
        model_at([1, 0], "hinge").predict_proba([[1]])


def test_a_result_holds_no_training_data():
    problem = gd.Linear(np.ones((50_000, 2)), np.ones(50_000), sample_weight=np.ones(50_000))
    result = gd.minimize(problem, optimizer=gd.Adam(), batch_size=100, epochs=1)
    assert len(pickle.dumps(result)) < 5000
