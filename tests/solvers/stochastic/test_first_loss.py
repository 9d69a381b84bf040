"""A run that puts off the pass for its first loss ends just as one that does not."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gdcore as gd
from gdcore._solvers.stochastic import first_order

X = np.random.default_rng(0).normal(size=(40, 3))
Y = X @ [1.0, -2.0, 0.5]
OUTLYING = np.where(np.arange(40) == 7, 1e5, Y)


def network(y=Y):
    return gd.Network(X, y, hidden=(4,), activation="tanh")


def fit(y=Y, rate=0.01, **options):
    return gd.minimize(network(y), optimizer=gd.SGD(rate), batch_size=8, **{"epochs": 6} | options)


def jump(step, rate):
    return gd.schedules.Piecewise({0: 0.01, step: rate, step + 1: 1e-9})


def outcome(run):
    try:
        return run()
    except gd.DivergenceError as error:
        return error.result


def both(monkeypatch, run):
    """The results with the first loss put off, and with it evaluated at once."""
    for work in (0, math.inf):
        monkeypatch.setattr(first_order, "_DEAR_WORK", work)
        yield outcome(run)


def assert_same(late, early):
    assert (late.message, late.epochs, late.loss) == (early.message, early.epochs, early.loss)
    assert_array_equal(late.x, early.x)
    assert_array_equal(late.history["loss"], early.history["loss"])


def test_a_good_run_saves_the_pass(monkeypatch):
    late, early = both(monkeypatch, fit)
    assert_same(late, early)
    assert late.evaluations == early.evaluations - 1


@pytest.mark.parametrize(
    ("y", "rate", "message"),
    [
        (OUTLYING, 1e-9, "reached epochs"),  # every loss is above a million, from the start on
        (Y, jump(2, 1e5), "diverged after epoch 0"),
        (Y, jump(17, 1e5), "diverged after epoch 2"),
        (Y, jump(17, 1e200), "diverged after epoch 2"),  # the loss overflows
        (Y, jump(29, 1e5), "diverged after epoch 5"),  # in the very last step
    ],
)
def test_divergence_is_judged_alike(monkeypatch, y, rate, message):
    late, early = both(monkeypatch, lambda: fit(y, rate))
    assert message in late.message
    assert_same(late, early)


@pytest.mark.parametrize("options", [{}, {"bounds": (1, 1e9)}, {"x0": np.ones(4)}])
@pytest.mark.parametrize("rate", [0.01, jump(17, 1e5)])
def test_a_linear_model_saves_the_pass_only_from_its_default_start(monkeypatch, rate, options):
    def run():
        rule = gd.SGD(rate)
        return gd.minimize(gd.Linear(X, Y), optimizer=rule, batch_size=8, epochs=6, **options)

    late, early = both(monkeypatch, run)
    assert_same(late, early)
    if rate == 0.01:
        assert late.evaluations == early.evaluations - (not options)


def test_a_start_that_overflows_is_named(monkeypatch):
    monkeypatch.setattr(first_order, "_DEAR_WORK", 0)
    with pytest.raises(gd.DivergenceError, match="not finite at the start"):
        fit(Y * 1e160)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"tol": 0.03}, "settled"), ({"optimizer": gd.SGD(1e3)}, "above its start")],
)
def test_a_saved_run_still_knows_its_start(monkeypatch, tmp_path, options, message):
    def run():
        fit(epochs=200).save(tmp_path / "run.npz")
        return gd.resume(gd.load(tmp_path / "run.npz"), network(), epochs=20, **options)

    late, early = both(monkeypatch, run)
    assert message in late.message
    assert_same(late, early)


def test_a_run_on_other_data_can_still_diverge(monkeypatch):
    monkeypatch.setattr(first_order, "_DEAR_WORK", 0)
    with pytest.raises(gd.DivergenceError):
        gd.resume(fit(), network(-Y), optimizer=gd.SGD(jump(32, 1e5)), epochs=2)
