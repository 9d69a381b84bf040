"""`local_sgd`, on Dask's threads."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gdcore as gd
from gdcore.distributed import local_sgd
from tests import reference
from tests.dask.spread import ROWS, sorted_rows, spread, twins
from tests.reference import RULES, unless_refused


@pytest.fixture
def problem(rng):
    return twins(*sorted_rows("softmax", rng), "softmax", l2=0.01)[0]


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
@pytest.mark.parametrize("sparse", [False, True])
@unless_refused
def test_one_block_is_plain_minibatch_descent(rule, sparse, rng):
    X, y = sorted_rows("logistic", rng)
    terms = {"l2": 0.1, "l1": 0.01, "sample_weight": rng.random(ROWS)}
    options = {"optimizer": rule, "n_batches": 11, "epochs": 2, "seed": 3, "average": True}
    far = gd.Linear(spread(X, (ROWS,), sparse), y, "logistic", **terms)
    found = local_sgd(far, interval=4, **options)
    expected = gd.minimize(gd.Linear(X, y, "logistic", **terms), **options)
    assert_allclose(found.x, expected.x, 1e-10, 1e-12)
    assert (found.epochs, found.steps) == (2, 22)
    assert_allclose(found.history["lr"], expected.history["lr"])
    assert_allclose(found.history["loss"], expected.history["loss"], 0.01)


def test_blocks_are_averaged_by_their_weight(rng):
    X, y = sorted_rows("squared", rng)
    weights, chunks, batches, interval = rng.random(ROWS), (200, 37, 3), 5, 2
    far = gd.Linear(spread(X, chunks), y, sample_weight=weights)
    found = local_sgd(
        far, optimizer=gd.Momentum(0.05), n_batches=5, shuffle=False, interval=interval, epochs=2
    )
    blocks = np.split(np.arange(ROWS), np.cumsum(chunks)[:-1])
    state = np.zeros((2, 6))
    for first, last in [(0, 2), (2, 4), (4, 5), (5, 7), (7, 9), (9, 10)]:
        states = []
        for rows in blocks:
            local = gd.Linear(X[rows], y[rows], sample_weight=weights[rows])
            own = np.array_split(np.arange(len(rows)), min(batches, len(rows)))
            x, velocity = state
            for step in range(first, last):
                velocity = 0.9 * velocity + local.value_and_grad(x, own[step % len(own)])[1]
                x = x - 0.05 * velocity
            states.append([x, velocity])
        state = np.average(states, axis=0, weights=[weights[rows].sum() for rows in blocks])
    assert_allclose(found.x, state[0], 1e-12)


@pytest.mark.parametrize("kind", [gd.SGD, gd.Adam])
def test_a_falling_rate_reaches_the_optimum_of_sorted_rows(kind, rng):
    far, near = twins(*sorted_rows("logistic", rng), "logistic", l2=0.01)
    best = gd.minimize(near, optimizer=gd.Nesterov(0.5), epochs=300).loss
    rule = kind(gd.schedules.Cosine(0.2 if kind is gd.SGD else 0.03))
    found = local_sgd(far, optimizer=rule, batch_size=8, interval=4, epochs=15)
    assert 0 <= found.loss - best < 5e-3 * (np.log(2) - best)


def test_a_saved_run_goes_on_with_the_same_bits(problem, tmp_path):
    options = {"optimizer": gd.Adam(gd.schedules.Cosine(0.1, steps=40)), "batch_size": 16}
    whole = local_sgd(problem, interval=3, epochs=4, **options)
    local_sgd(problem, interval=3, epochs=2, checkpoint=tmp_path / "fit", **options)
    resumed = local_sgd(problem, gd.load(tmp_path / "fit"), interval=3, epochs=2)
    assert_array_equal(resumed.x, whole.x)
    assert_array_equal(resumed.history["loss"], whole.history["loss"])
    with pytest.raises(ValueError, match="local_sgd"):
        gd.resume(whole, problem, epochs=1)


def test_max_seconds_stops_between_averages(problem):
    options = {"optimizer": gd.SGD(0.1), "batch_size": 2, "interval": 1}
    cut = local_sgd(problem, epochs=1000, max_seconds=0.02, **options)
    assert "max_seconds" in cut.message
    resumed = local_sgd(problem, cut, epochs=1, interval=1)
    assert_array_equal(resumed.x, local_sgd(problem, epochs=resumed.epochs, **options).x)


def test_bounds_hold_exactly(problem):
    options = {"optimizer": gd.SGD(1.0), "batch_size": 30, "interval": 2, "epochs": 2}
    assert_array_equal(local_sgd(problem, bounds=(0.1, 0.1), **options).x, 0.1)


def test_tol_looks_at_the_whole_objective(problem):
    options = {"optimizer": gd.Nesterov(0.5), "n_batches": 1, "interval": 1, "epochs": 500}
    result = local_sgd(problem, tol=1e-2, **options)
    assert result.converged
    assert result.epochs < 100


def test_lazy_updates_spare_untouched_columns(rng):
    X, y = sorted_rows("squared", rng)
    X[:, 2] = 0
    far = twins(X, y, sparse=True, l2=0.1)[0]
    options = {"optimizer": gd.SGD(0.1, lazy=True), "epochs": 1}
    assert local_sgd(far, np.ones(6), batch_size=9, interval=5, **options).x[2] == 1
    with pytest.raises(ValueError, match="lazy"):
        gd.minimize(far, **options)


def test_divergence_carries_a_good_state(rng):
    far = twins(*sorted_rows("squared", rng))[0]
    rule = gd.SGD(gd.schedules.Piecewise({0: 0.01, 22: 1e3}))
    options = {"optimizer": rule, "n_batches": 10, "interval": 3}
    with pytest.raises(gd.DivergenceError) as caught:
        local_sgd(far, epochs=5, **options)
    assert_array_equal(caught.value.result.x, local_sgd(far, epochs=1, **options).x)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"interval": 0}, "interval"),
        ({"optimizer": "auto"}, "first-order rule"),
        ({"optimizer": gd.Adam("auto")}, "a rate or a schedule"),
        ({"batch_size": None}, "batch_size or n_batches"),
        ({"drop_last": True}, "drop_last"),
        ({"reduction": "sum"}, "reduction"),
        ({"epochs": None}, "epochs"),
    ],
)
def test_what_it_cannot_do_is_refused(change, message, problem):
    options = {"optimizer": gd.SGD(), "batch_size": 8, "interval": 2, "epochs": 1}
    with pytest.raises(ValueError, match=message):
        local_sgd(problem, **options | change)


def test_it_needs_dask_blocks(rng):
    near = gd.Linear(np.ones((4, 1)), reference.targets("squared", 4, rng))
    with pytest.raises(TypeError, match="use minimize"):
        local_sgd(near, optimizer=gd.SGD(), batch_size=2, interval=1, epochs=1)
