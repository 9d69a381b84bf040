"""Rules whose state is more than arrays of zeros: scalars, first values, sums and averages."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gdcore as gd
from gdcore.distributed import local_sgd
from tests import reference
from tests.c import library as c
from tests.dask.spread import spread
from tests.reference import RULES, Stepper


@pytest.fixture
def rows(rng):
    X = rng.normal(size=(200, 5))
    return X, (X[:, 0] + rng.normal(size=200) > 0).astype(float)


@pytest.mark.parametrize(
    ("rule", "feature"), [(rule, f) for rule, each in reference.REFUSALS.items() for f in each]
)
def test_what_a_rule_cannot_do_is_refused_by_name(rule, feature, rows):
    X, y = rows

    def fit(rule, l1=0.0, **options):
        gd.minimize(gd.Linear(X, y, l1=l1), optimizer=rule, epochs=1, **options)

    attempts = {
        "lazy": lambda: rule(lazy=True),
        "Rows": lambda: gd.Optimizer(X, rule()).step(gd.Rows([0], X[:1] + 1)),
        "auto": lambda: rule("auto"),
        "l1": lambda: fit(rule(), l1=0.1),
        "centered": lambda: fit(rule(centered=True), l1=0.1),
        "bounds": lambda: fit(rule(), bounds=(0, 1)),
        "Dask": lambda: local_sgd(
            gd.Linear(spread(X, (200,)), y), optimizer=rule(), n_batches=2, interval=1, epochs=1
        ),
    }
    with pytest.raises(ValueError, match=rule.__name__) as caught:
        attempts[feature]()
    assert feature in str(caught.value)


def test_c_refuses_l1_for_rprop(rows):
    x = np.zeros(6)
    with c.refused("UNSUPPORTED"):
        c.call("minimize", c.optimizer("rprop", x), c.linear(*rows, "squared", l1=0.1), x, 1, None)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["schedulefree", "asgd", "nesterov-textbook", "adam"])
def test_the_answer_is_the_same_in_python_and_c(name, dtype, rng):
    rule, x = RULES[name], rng.normal(size=21).astype(dtype)
    twin, out = x.copy(), np.empty_like(x)
    optimizer, handle = gd.Optimizer(x, rule), c.optimizer(rule._kernel, x)
    expected = Stepper(rule, x)
    for step, gradient in enumerate(rng.normal(size=(9, 21)).astype(dtype)):
        c.call("optimizer_iterate", handle, twin, out)
        assert_array_equal(out, optimizer.iterate())
        if name != "nesterov-textbook":
            assert_allclose(out, expected.answer, rtol=0, atol=20 * np.finfo(dtype).eps)
        handle.set(**c.settings_of(rule, step))
        c.call("optimizer_step", handle, twin, gradient)
        optimizer.step(gradient)
        expected.step(gradient.astype(float))
    with c.refused("BAD_ARRAY"):
        c.call("optimizer_iterate", handle, twin, twin)


@pytest.mark.parametrize("name", ["schedulefree", "asgd", "prodigy", "rprop"])
def test_an_array_starts_at_its_own_first_gradient(name):
    params = [np.ones(2), np.ones(2)]
    optimizer = gd.Optimizer(params, RULES[name])
    optimizer.step([np.ones(2), None])
    params[1][:] = 7
    assert_array_equal(optimizer.iterate()[1], 7)
    optimizer.step([None, np.ones(2)])
    assert_allclose(optimizer.iterate()[1], 7, atol=0.1)


@pytest.mark.parametrize("name", ["nadam", "asgd", "schedulefree", "prodigy"])
def test_scalars_outlast_a_pickle_and_new_rates(name, rng):
    grads, ends = rng.normal(0.5, 1, (8, 2, 3)), []
    for disturbed in (False, True):
        optimizer = gd.Optimizer([np.zeros(3), np.ones(3)], RULES[name])
        for step, each in enumerate(grads):
            if disturbed and step == 3:
                optimizer = pickle.loads(pickle.dumps(optimizer))
            if disturbed and step == 5:  # a rule for each array, where there was one for both
                optimizer.lr = [RULES[name].lr, lambda k: RULES[name].lr(k)]
            optimizer.step(list(each))
        ends.append(optimizer.iterate())
    assert_array_equal(*ends)


def test_a_damaged_scalar_is_refused_before_anything_is_loaded():
    optimizer = gd.Optimizer(np.zeros(2), gd.NAdam())
    fresh = optimizer.state_dict()
    optimizer.step([1.0, 1.0])
    for value in (np.nan, "1"):
        damaged = copy.deepcopy(fresh)
        damaged["state"]["momentum_product"] = value
        with pytest.raises((TypeError, ValueError), match="momentum_product must"):
            optimizer.load_state_dict(damaged)
    assert optimizer.state_dict()["state"]["mean"].all()


def test_prodigy_measures_the_clipped_gradient_of_arrays_of_both_types(rng):
    params = [np.zeros(5, np.float32), np.zeros(7)]
    optimizer = gd.Optimizer(params, gd.Prodigy(), clip_norm=1)
    expected = Stepper(gd.Prodigy(), np.zeros(12))
    for gradient in rng.normal(1, 1, (20, 12)):
        optimizer.step([gradient[:5], gradient[5:]])
        expected.step(gradient / np.linalg.norm(gradient))
    assert expected.d > 1e-4
    assert_allclose(np.concatenate(params), expected.x, rtol=1e-4)


def test_prodigy_has_the_same_bits_on_any_threads_in_minimize(rng):
    target = rng.normal(size=200_001)

    def bowl(x):
        return np.sum((x - target) ** 2), 2 * (x - target)

    options = {"optimizer": gd.Prodigy(), "epochs": 6}
    ends = [gd.minimize(bowl, 0 * target, threads=n, **options).x.tobytes() for n in (1, 2, 3)]
    assert len(set(ends)) == 1


@pytest.mark.parametrize(
    "rule", [gd.ScheduleFree(0.3), gd.Prodigy(), gd.Rprop(), gd.ASGD(1.0, lambd=0, t0=300)]
)
def test_tol_is_met_at_the_answer(rule, rows):
    problem = gd.Linear(*rows, "logistic", l2=0.01)
    result = gd.minimize(problem, optimizer=rule, tol=1e-3, epochs=5000)
    first, last = (abs(problem.value_and_grad(x)[1]).max() for x in (np.zeros(6), result.x))
    assert result.converged
    assert last <= 1e-3 * first


@pytest.mark.parametrize(
    ("rule", "name", "value"),
    [("adam", "amsgrad", 1), ("rmsprop", "centered", 1), ("rmsprop", "momentum", 0.5)],
)
def test_in_c_a_setting_adds_and_drops_an_array_and_keeps_the_others(rule, name, value, rng):
    x = np.zeros(2000)
    handle = c.optimizer(rule, x)
    c.call("optimizer_step", handle, x, rng.normal(size=2000))
    plain, header = c.saved(handle), 64
    handle.set(**{name: value})
    assert c.saved(handle)[header:] == plain[header:] + bytes(x.nbytes)
    with c.refused("MISMATCH"):
        c.load(handle, plain)
    handle.set(**{name: 0})
    assert c.saved(handle) == plain
