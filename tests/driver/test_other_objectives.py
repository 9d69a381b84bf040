"""Nothing that one objective left in a result counts as evidence about another."""

import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gdcore as gd
from gdcore.estimators import GDRegressor

pytestmark = pytest.mark.filterwarnings('ignore:"auto" finds the optimum')

ROWS = 5000
UNSAMPLED = slice(520, 600)  # rows that the fingerprint of the data does not read


def changed(array, value):
    array = array.copy()
    array[UNSAMPLED] = value
    return array


def pairs(rng):
    """In each, the first objective's gradient is far larger than the second's."""
    X = rng.normal(size=(ROWS, 2))
    y = X @ [1.0, -2.0] + rng.normal(size=ROWS)
    wild, ones = changed(y, 1e9), np.ones(ROWS)
    return {
        "X": (gd.Linear(X * 1e4, y * 1e4), gd.Linear(X, y)),
        "y": (gd.Linear(X, wild), gd.Linear(X, y)),
        "weights": (gd.Linear(X, wild), gd.Linear(X, wild, sample_weight=changed(ones, 0))),
        "offset": (gd.Linear(X, y, offset=1e7 * ones), gd.Linear(X, y)),
        "loss": (gd.Linear(X, wild), gd.Linear(X, wild, gd.losses.Huber(1.0))),
    }


@pytest.mark.filterwarnings("ignore::gdcore.ConvergenceWarning")
@pytest.mark.parametrize("change", ["X", "y", "weights", "offset", "loss"])
def test_tol_is_relative_to_the_objective_in_hand(change, rng, tmp_path):
    first, second = pairs(rng)[change]
    gd.minimize(first, optimizer=gd.Adam(0.1), epochs=2, tol=1e-6).save(tmp_path / "run")
    result = gd.resume(gd.load(tmp_path / "run"), second, optimizer=gd.Adam(0.1), epochs=0)
    assert not result.converged


@pytest.mark.filterwarnings("ignore::gdcore.ConvergenceWarning")
def test_adam_goes_on_to_the_optimum_of_other_data(rng):
    X = rng.normal(size=(100, 2))
    first = gd.minimize(
        gd.Linear(X * 1e4, X @ [1e4, 1e4]), optimizer=gd.Adam(0.1), epochs=2000, tol=1e-6
    )
    result = gd.resume(first, gd.Linear(X, X @ [3.0, -2.0]), epochs=100_000)
    assert result.converged
    assert_allclose(result.x, [3, -2, 0], atol=1e-4)


@pytest.mark.parametrize(("before", "after"), [(1e12, 1.0), (1.0, 1e12)])
def test_another_function_has_its_own_scale(before, after):
    def bowl(size, centre):
        return lambda x: (size * np.sum((x - centre) ** 2), 2 * size * (x - centre))

    first = gd.minimize(bowl(before, 1), [0.0], optimizer=gd.SGD(0.2 / before), epochs=99, tol=1e-6)
    result = gd.resume(first, bowl(after, 3), optimizer=gd.SGD(0.2 / after), epochs=99)
    assert result.converged
    assert_allclose(result.x, 3, rtol=1e-5)


def test_a_weaker_penalty_is_noticed_where_every_coefficient_is_zero(rng):
    X = rng.normal(size=(200, 2))
    y = X[:, 0] + 5
    first = gd.minimize(gd.Linear(X, y, l1=10), optimizer=gd.SGD("auto"), batch_size=8, epochs=200)
    assert not first.model.coef.any()
    weaker = gd.Linear(X, y, l1=0.01)
    assert gd.resume(first, weaker, epochs=3).loss < 1.01 * gd.minimize(weaker).loss


def test_bounds_may_come_and_go_under_auto(rng):
    X = rng.normal(size=(200, 3))
    problem = gd.Linear(X, rng.logistic(size=200) < X @ [1, -2, 0.5], "logistic")
    for old, new in itertools.permutations([None, (-10, 10), (-0.5, 0.5)], 2):
        result = gd.resume(gd.minimize(problem, bounds=old), problem, bounds=new)
        assert result.converged
        assert_allclose(result.x, gd.minimize(problem, bounds=new).x, atol=1e-3)


def test_the_best_epoch_obeys_new_bounds(rng):
    problem = gd.Linear(np.eye(2), [5.0, 5.0])
    watch = {"validation": problem, "epochs": 20}
    first = gd.minimize(problem, optimizer=gd.SGD(0.5), patience=5, **watch)
    assert gd.resume(first, problem, bounds=(-1, 1), **watch).x.max() == 1


@pytest.mark.parametrize("batch_size", [None, 50])
@pytest.mark.parametrize("watched", [(False, False), (True, True), (True, False), (False, True)])
def test_a_lower_loss_on_other_data_makes_no_plateau(batch_size, watched, rng):
    X = rng.normal(size=(200, 2))
    small, large = gd.Linear(X, X[:, 0]), gd.Linear(X, 1e3 * X[:, 0])
    options = {"optimizer": gd.SGD(0.01), "batch_size": batch_size, "plateau": (0.5, 1)}
    first = gd.minimize(small, epochs=5, validation=small if watched[0] else None, **options)
    result = gd.resume(first, large, epochs=5, validation=large if watched[1] else None)
    assert_array_equal(result.history["lr"], 0.01)


def test_a_stream_of_noise_still_reaches_plateaus(rng):
    chunks = (gd.Linear(rng.normal(size=(50, 2)), rng.normal(size=50)) for _ in range(20))
    options = {"optimizer": gd.SGD(0.3), "batch_size": 1, "plateau": (0.5, 2)}
    result = gd.minimize(next(chunks), epochs=1, **options)
    for chunk in chunks:
        result = gd.resume(result, chunk, epochs=1)
    assert result.history["lr"][-1] < 0.1


def test_a_slow_divergence_is_seen_across_calls():
    problem = gd.Linear([[1.0]], [1.0], intercept=False)
    result = gd.minimize(problem, optimizer=gd.SGD(3.0), epochs=1)
    with pytest.raises(gd.DivergenceError):  # noqa: PT012
        for _ in range(20):
            result = gd.resume(result, problem, epochs=1)


def test_results_never_share_their_histories():
    problem = gd.Linear([[1.0]], [1.0], intercept=False)
    first = gd.resume(gd.minimize(problem, optimizer=gd.SGD(0.1), epochs=4), problem, epochs=1)
    slow = gd.resume(first, problem, optimizer=gd.SGD(0.01), epochs=1, validation=problem)
    fast = gd.resume(first, problem, optimizer=gd.SGD(0.5), epochs=2)
    first.history["lr"][:] = -1
    assert slow.history["lr"].tolist() == [0.1] * 5 + [0.01]
    assert fast.history["lr"].tolist() == [0.1] * 5 + [0.5] * 2
    assert "validation_loss" not in first.history | fast.history


def test_a_chain_of_resumes_does_not_copy_the_history():
    problem, epochs = gd.Linear([[1.0]], [1.0]), 100_000
    result = gd.resume(gd.minimize(problem, optimizer=gd.SGD(), epochs=epochs), problem, epochs=1)
    tracemalloc.start()
    for _ in range(5):
        result = gd.resume(result, problem, epochs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < epochs  # a column has 8 bytes for each
    assert result.history["epoch"][-1] == epochs + 6


def test_patience_starts_again_on_other_validation_data():
    def distance_to(centre):
        return lambda x: (abs(x[0] - centre), x)

    def slope(x):
        return 1.0, -np.ones(1)

    options = {"optimizer": gd.SGD(1), "patience": 3, "epochs": 99}
    first = gd.minimize(slope, [0.0], validation=distance_to(1), **options)
    assert first.epochs == 4
    assert gd.resume(first, slope, validation=distance_to(1), epochs=99).epochs == 5
    assert gd.resume(first, slope, validation=distance_to(0), epochs=99).epochs == 7


def test_partial_fit_sees_plateaus_across_full_batches(rng):
    model = GDRegressor(optimizer=gd.SGD(0.3), plateau=(0.5, 2))
    for _ in range(20):
        model.partial_fit(rng.normal(size=(50, 2)), rng.normal(size=50))
    assert model.result_.history["lr"][-1] < 0.1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("units", "is_same"), [(3, True), (300, False)])
def test_a_rule_knows_its_objective_by_a_loss_that_was_rounded_otherwise(
    units, is_same, dtype, rng
):
    X = rng.normal(size=(40, 3)).astype(dtype)
    problem = gd.Linear(X, X[:, 0] > rng.logistic(size=40), "logistic")
    first = gd.minimize(problem, optimizer=gd.SGD("auto"), batch_size=4, epochs=3)
    unbroken = gd.resume(first, problem, epochs=3)
    first._loss *= 1 + units * float(np.finfo(dtype).eps)
    assert np.array_equal(gd.resume(first, problem, epochs=3).x, unbroken.x) == is_same
