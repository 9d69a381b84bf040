"""`Result.gradient` and `Result.evaluations`, for every method."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gdcore as gd
from tests.functions import rosenbrock

pytestmark = pytest.mark.filterwarnings("ignore::gdcore.ConvergenceWarning")

METHODS = [
    {},
    {"optimizer": gd.LBFGS(1)},
    {"optimizer": gd.Newton()},
    {"optimizer": gd.Adam(0.01), "tol": 1e-9},
    {"optimizer": gd.SGD(1e-3), "average": True},
    {"optimizer": gd.SGD("auto")},
]


@pytest.mark.parametrize("options", METHODS)
def test_a_function(options, tmp_path):
    calls, snapshots = [], []

    def counted(x):
        calls.append(x)
        return rosenbrock(x)

    result = gd.minimize(counted, [0.0, 0.5], epochs=5, **options)
    assert result.evaluations == len(calls)
    result.save(tmp_path / "run")
    loaded = gd.load(tmp_path / "run")
    result = gd.resume(loaded, counted, epochs=50, callback=snapshots.append)
    assert result.evaluations == len(calls)
    for each in (loaded, snapshots[0], result):
        assert_array_equal(each.gradient, rosenbrock(each.x)[1])


@pytest.mark.parametrize("options", METHODS)
def test_a_linear_model(rng, options):
    X, y = rng.normal(2, 1, size=(40, 3)), rng.integers(2, size=40)
    result = gd.minimize(gd.Linear(X, y, "logistic", l2=0.1), epochs=2, **options)
    coef = result.x[:3]
    residual = (1 / (1 + np.exp(-X @ coef - result.x[3])) - y) / 40
    assert_allclose(result.gradient, [*(residual @ X + 0.1 * coef), residual.sum()], atol=1e-12)
    assert result.evaluations > 0


def test_each_batch_counts_as_an_evaluation(rng):
    problem = gd.Linear(rng.normal(size=(40, 3)), rng.normal(size=40))
    result = gd.minimize(problem, optimizer=gd.SGD(), batch_size=4, epochs=3)
    assert result.evaluations == 30 + 2  # and the whole objective, at the start and at the end


@pytest.mark.parametrize("optimizer", ["auto", gd.LBFGS()])
def test_a_network(rng, optimizer):
    X, y = rng.normal(5, 3, size=(40, 3)), rng.normal(size=40)
    network = gd.Network(X, y, hidden=(4,), activation="tanh", l2=0.1)
    result = gd.minimize(network, optimizer=optimizer, epochs=20)
    assert_array_equal(result.gradient, network.value_and_grad(result.x)[1])
    assert result.evaluations > result.steps


def test_the_gradient_is_that_of_the_best_epoch():
    def near_the_start(x):
        return x @ x, 2 * x

    options = {"optimizer": gd.SGD(1e-3), "epochs": 50, "patience": 3}
    result = gd.minimize(rosenbrock, [0.0, 0.0], validation=near_the_start, **options)
    assert "epoch 1, the best" in result.message
    assert_array_equal(result.gradient, rosenbrock(result.x)[1])
