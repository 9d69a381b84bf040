"""Targets, weights and offsets that float32 cannot hold."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gdcore as gd
from gdcore.estimators import GDRegressor

X = np.float32([[0], [1]])
FAR = 1.7e9 + np.array([0.0, 10.0])


def test_auto_sees_the_digits_of_y_and_of_the_offset():
    assert_allclose(gd.minimize(gd.Linear(X, FAR, offset=1.7e9)).x, [10, 0], atol=1e-4)
    assert_allclose(gd.minimize(gd.Linear(X, [1.7e9] * 2, offset=FAR)).x, [-10, 0], atol=1e-4)


def test_float64_solvers_get_the_weights_as_given():
    weights = np.array([1, 1e-50])
    targets = gd.Linear(X, [0, 1], sample_weight=weights)._targets
    assert_allclose(targets.astype(np.float64).weights, 2 * weights, rtol=1e-15)


@pytest.mark.parametrize("optimizer", [gd.SGD(0.1), gd.Adam("auto"), gd.Newton()], ids=repr)
@pytest.mark.parametrize(("y", "offset"), [(FAR, None), ([1.7e9] * 2, FAR)])
@pytest.mark.filterwarnings("ignore::gdcore.ConvergenceWarning")
def test_a_method_in_float32_warns_that_the_spread_is_lost(optimizer, y, offset):
    with pytest.warns(RuntimeWarning, match="rounds y and offset to float32"):
        gd.minimize(gd.Linear(X, y, offset=offset), optimizer=optimizer, epochs=2)


@pytest.mark.parametrize("hidden", [(), (3,)])
def test_a_stream_warns_too(hidden):
    with pytest.warns(RuntimeWarning, match="rounds y and offset to float32"):
        GDRegressor(hidden=hidden).partial_fit(X, FAR)


def test_harmless_rounding_is_silent_and_is_that_of_float32_targets(rng):
    features, y = rng.normal(size=(50, 2)).astype(np.float32), 1000 + rng.normal(size=50)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        fits = [
            gd.minimize(gd.Linear(features, each), optimizer=gd.Adam(), epochs=3).x
            for each in (y, y.astype(np.float32))
        ]
    assert_array_equal(*fits)


@pytest.mark.parametrize("level", [0, 2**24, -(2**40)])
def test_whole_targets_keep_their_digits_beside_a_float32_x(level):
    y = level + np.array([1, 3, 5, 7])
    problem = gd.Linear(np.arange(4, dtype=np.float32)[:, None], y, offset=np.full(4, level))
    model = gd.minimize(problem).model
    assert (model.coef[0], model.intercept) == pytest.approx((2, 1), abs=1e-4)
