"""Saving, restoring and sharing an Optimizer."""

import copy
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import gdcore as gd
from tests.reference import RULES


@pytest.mark.parametrize(
    ("rule", "slot", "move"),
    [
        (gd.Adagrad(1.0, initial_accumulator_value=0.1), "square", 1 / 2),
        (gd.Rprop(), "step_size", 3),
    ],
)
def test_state_that_is_loaded_before_the_first_step_is_kept(rule, slot, move):
    optimizer = gd.Optimizer(x := np.zeros(2), rule)
    state = optimizer.state_dict()
    state["state"][slot][:] = 3
    optimizer.load_state_dict(state)
    optimizer.step(np.ones(2))
    assert x == pytest.approx(-move)


@pytest.mark.parametrize("name", RULES)
def test_a_loaded_state_goes_on_alike_and_shares_nothing(name, rng):
    grads = [{"w": g} for g in rng.normal(size=(6, 3, 2))]
    x = np.zeros((3, 2))
    first = gd.Optimizer({"w": x}, RULES[name])
    for each in grads[:3]:
        first.step(each)
    state, y = first.state_dict(), np.asfortranarray(x)
    kept, second = copy.deepcopy(state), gd.Optimizer({"w": y}, RULES[name])
    second.load_state_dict(state)

    for each in grads[3:]:
        first.step(each)
    assert_equal(second.state_dict(), kept)
    for each in grads[3:]:
        second.step(each)
    assert_equal(state, kept)
    assert_array_equal(y, x)


def test_a_state_of_version_1_loads():
    entry = {"rule": "adam", "steps": 1, "mean": [0.1], "square": [0.001], "lr": 0.5}
    x = np.zeros(1)
    optimizer = gd.Optimizer([x], gd.Adam())
    optimizer.load_state_dict({"version": 1, "steps": 1, "state": [entry]})
    optimizer.step([[1.0]])
    assert x[0] == pytest.approx(-0.5)


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda pair: pickle.loads(pickle.dumps(pair))], ids=["copy", "pickle"]
)
def test_a_clone_steps_the_clones_of_its_parameters(clone):
    x = np.zeros(3)
    optimizer = gd.Optimizer([x], gd.Adam(gd.schedules.Cosine(0.1, steps=5)), clip_norm=1)
    optimizer.step([[1, 2, 3]])
    y, second = clone((x, optimizer))
    optimizer.step([[3, 2, 1]])
    assert (x != y).all()
    second.step([[3, 2, 1]])
    assert_array_equal(x, y)


def test_an_assigned_rate_replaces_the_schedule_and_keeps_the_state():
    a, b = np.zeros(1), np.zeros(1)
    optimizer = gd.Optimizer([a, b], gd.Momentum(lambda k: 1.0, momentum=0.5))
    optimizer.step([[1], [1]])
    optimizer.lr = [2, lambda k: 10 * k]
    assert optimizer.lr == [2, 10]
    optimizer.step([[0], [0]])
    assert (a[0], b[0]) == (-2, -6)
    with pytest.raises(ValueError, match="lr"):
        optimizer.lr = [1, -1]
    assert optimizer.lr == [2, 20]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda state: state.update(version=2), "version"),
        (lambda state: state.update(version=3, seed=0), "version"),
        (lambda state: state.pop("steps"), "lacks 'steps'"),
        (lambda state: state["state"].pop(), "1 items"),
        (lambda state: state["state"][1].update(rule="rmsprop"), "rmsprop"),
        (lambda state: state["state"][1].update(square=np.zeros(3)), "shape"),
        (lambda state: state["state"][1].update(steps=-1), "steps"),
        (lambda state: state["state"][1].update(lr=-1), "lr"),
    ],
)
def test_a_refused_state_changes_nothing(damage, message):
    optimizer = gd.Optimizer([np.zeros(2), np.zeros(2)], gd.Adam())
    state = optimizer.state_dict()
    optimizer.step([[1, 1], [1, 1]])
    before = optimizer.state_dict()
    damage(state)
    with pytest.raises(ValueError, match=message):
        optimizer.load_state_dict(state)
    assert_equal(optimizer.state_dict(), before)


def test_an_entry_of_state_that_is_no_dict_is_refused():
    optimizer = gd.Optimizer([np.zeros(2)], gd.Adam())
    with pytest.raises(TypeError, match="a dict for each array"):
        optimizer.load_state_dict(optimizer.state_dict() | {"state": [None]})


@pytest.mark.parametrize("value", [np.nan, -1.0, np.inf, None])
def test_a_schedule_that_returns_no_rate_is_refused(value):
    x = np.zeros(1)
    optimizer = gd.Optimizer(x, gd.SGD(lambda k: value if k else 1.0))
    optimizer.step([1.0])
    with pytest.raises((TypeError, ValueError), match="lr at step 1"):
        optimizer.step([1.0])
    assert (x[0], optimizer.steps) == (-1, 1)


@pytest.mark.parametrize(
    ("rule", "options", "message"),
    [
        (gd.Newton(), {}, "for minimize"),
        ("auto", {}, "for minimize"),
        (gd.Adam, {}, "first-order rule"),
        (gd.Adam("auto"), {}, "for minimize"),
        (gd.Adam(lazy=True), {}, "gd.Rows"),
        (gd.Adam(gd.schedules.Cosine(1)), {}, "steps="),
        (gd.Adam(), {"clip_norm": 0}, "clip_norm"),
        (gd.Adam(), {"threads": 0}, "threads"),
        (gd.Adam(), {"check_finite": "yes"}, "check_finite"),
    ],
)
def test_bad_settings_are_refused(rule, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gd.Optimizer(np.zeros(1), rule, **options)


def test_steps_from_two_threads_take_turns():
    shared, alone, gradient = np.zeros(100_000), np.zeros(100_000), np.ones(100_000)
    optimizer, expected = (gd.Optimizer(x, RULES["adam"], threads=1) for x in (shared, alone))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(optimizer.step, [gradient] * 100))
    for _ in range(100):
        expected.step(gradient)
    assert optimizer.steps == 100
    assert_array_equal(shared, alone)


@pytest.mark.parametrize("state_dtype", [None, "bfloat16", "int8"])
def test_loading_holds_no_second_copy_of_the_state(state_dtype):
    arrays = [np.zeros(100_000, np.float32) for _ in range(20)]
    optimizer = gd.Optimizer(arrays, gd.Adam(), state_dtype=state_dtype)
    state = optimizer.state_dict()
    tracemalloc.start()
    optimizer.load_state_dict(state)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * arrays[0].nbytes


def test_master_weights_that_were_not_saved_come_from_the_weights():
    x = np.ones(1, np.float16)
    optimizer = gd.Optimizer(x, gd.SGD(1e-4), master_weights=True)
    state = optimizer.state_dict()
    del state["state"]["master"]
    optimizer.step([1.0])
    assert (x[0], optimizer.iterate()[0]) == (1, np.float32(0.9999))
    optimizer.load_state_dict(state)
    assert optimizer.iterate()[0] == 1
