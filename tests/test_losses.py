"""Each loss's traits, held to its arithmetic. A loss in the reference is tested here."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gdcore as gd
from tests import reference

LOSSES = [*reference.LOSSES, gd.losses.Tweedie(0), gd.losses.Tweedie(3)]
SCALAR = [loss for loss in map(gd.losses._resolve, LOSSES) if not loss._multiclass]


def each(condition=lambda loss: True):
    return pytest.mark.parametrize("loss", list(filter(condition, SCALAR)), ids=repr)


def at(loss, scores, y):
    """The kernel's values and slopes."""
    problem = gd.Linear(np.empty((1, 0)), [y], loss)
    pairs = [problem.value_and_grad([z]) for z in scores]
    return np.array([value for value, _ in pairs]), np.array([slope[0] for _, slope in pairs])


def test_every_public_loss_has_a_reference():
    named = set(gd.losses.__all__) - {"Custom"}  # which test_custom_loss.py holds to the others
    assert named <= {type(loss).__name__ for loss in reference.LOSSES}


@each()
def test_the_shape_of_the_loss_is_as_declared(loss):
    rises = np.diff(at(loss, np.linspace(-2, 2, 200), 1.0)[1])
    finer = np.diff(at(loss, np.linspace(-2, 2, 800), 1.0)[1])
    assert loss._convex == (rises.min() > -1e-12)
    assert loss._constant_curvature == (np.ptp(rises) < 1e-12)
    assert loss._smooth == (np.abs(finer).max() < np.abs(rises).max() / 2)


@each(lambda loss: not (loss._classifies or loss._log_link))
def test_a_regression_scales_with_the_unit_of_y(loss):
    scores = np.linspace(-3, 3, 13)
    rescaled = at(loss._in_units_of(8.0), scores / 8, 1 / 8)[0]
    assert_allclose(rescaled * 8**loss._unit_power, at(loss, scores, 1.0)[0])


@each(lambda loss: loss._is_likelihood)
def test_a_likelihood_has_the_slope_that_its_link_and_variance_imply(loss):
    def mean(z):
        return loss._probabilities(z)[:, 1] if loss._classifies else loss._predict(z)

    variance = {
        "squared": np.ones_like,
        "logistic": lambda mu: mu * (1 - mu),
        "poisson": lambda mu: mu,
        "tweedie": lambda mu: mu**loss.power,
        "negative_binomial": lambda mu: mu * (1 + loss.alpha * mu),
    }
    z = np.linspace(-2, 2, 9)
    derivative = (mean(z + 1e-6) - mean(z - 1e-6)) / 2e-6
    expected = (mean(z) - 0.75) / variance[loss._name](mean(z)) * derivative
    assert_allclose(at(loss, z, 0.75)[1], expected, rtol=1e-7)


@each(lambda loss: loss._is_likelihood and not loss._classifies)
def test_the_score_for_the_mean_has_no_slope(loss):
    problem = gd.Linear(np.empty((3, 0)), [1, 2, 9], loss)
    assert abs(problem.value_and_grad([loss._score_for(4.0)])[1][0]) < 1e-14


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_a_loss_survives_a_file(loss, tmp_path):
    problem = gd.Linear(np.eye(2), [1, 1], loss)
    loss = problem._loss
    gd.minimize(problem, optimizer=gd.SGD(), epochs=1).save(tmp_path / "fit")
    loaded = gd.load(tmp_path / "fit").model._schema.loss
    assert (type(loaded), dataclasses.astuple(loaded)) == (type(loss), dataclasses.astuple(loss))


def test_the_gamma_loss_is_pointed_to():
    with pytest.raises(ValueError, match=r"Tweedie\(2\)"):
        gd.Linear([[1]], [1], "gamma")
