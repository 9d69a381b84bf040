"""The numbers that a step produces."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gdcore as gd
from tests.reference import RULES, Stepper, at, changing_rate

TOLERANCE = {np.float32: 2e-5, np.float64: 1e-12}


def gradients(rng, steps, size):
    """Of every size from far below ε to far above it."""
    return rng.normal(size=(steps, size)) * np.logspace(-9, 0, size)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("name", RULES)
def test_200_steps_match_numpy(name, dtype, isa, rng):
    x = rng.normal(size=37).astype(dtype)
    expected, optimizer = Stepper(RULES[name], x), gd.Optimizer(x, RULES[name])
    for gradient in gradients(rng, 200, 37).astype(dtype):
        optimizer.step(gradient)
        expected.step(gradient.astype(np.float64))
        assert_allclose(x, expected.x, rtol=0, atol=TOLERANCE[dtype])
    assert optimizer.steps == 200


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("name", RULES)
def test_every_length_moves_its_own_elements_and_no_others(name, dtype, isa, rng):
    room = rng.normal(size=(131, 133)).astype(dtype)
    inside = (np.arange(133) >= 1) & (np.arange(133) <= np.arange(131)[:, None])
    expected = Stepper(RULES[name], room)
    optimizer = gd.Optimizer([room[n, 1 : n + 1] for n in range(131)], RULES[name])
    for gradient in rng.normal(size=(3, 131, 133)).astype(dtype):
        optimizer.step([gradient[n, 1 : n + 1] for n in range(131)])
        expected.step(gradient.astype(np.float64), only=inside)
    assert_allclose(room, expected.x, rtol=0, atol=TOLERANCE[dtype])
    assert_array_equal(room[~inside], expected.x[~inside])


@pytest.mark.parametrize(
    ("rule", "peer", "settings"),
    [
        (gd.SGD, "SGD", {}),
        (gd.Momentum, "SGD", {"momentum": 0.9}),
        (gd.Nesterov, "SGD", {"momentum": 0.9, "nesterov": True}),
        (gd.RMSprop, "RMSprop", {}),
        (gd.Adam, "Adam", {}),
        (gd.AdamW, "AdamW", {}),
        (gd.Adagrad, "Adagrad", {}),
    ],
)
@pytest.mark.parametrize("decay", [{}, {"weight_decay": 0.1}], ids=str)
def test_defaults_give_torchs_numbers(rule, peer, settings, decay, rng):
    torch = pytest.importorskip("torch")
    x = rng.normal(size=30)
    theirs = torch.tensor(x, requires_grad=True)
    ours = gd.Optimizer(x, rule(**decay))
    optimizer = getattr(torch.optim, peer)([theirs], **settings, **decay)
    for k, gradient in enumerate(gradients(rng, 200, 30)):
        if k >= 100:
            ours.lr = optimizer.param_groups[0]["lr"] = changing_rate(k)
        theirs.grad = torch.tensor(gradient)
        optimizer.step()
        ours.step(gradient)
    assert_allclose(x, theirs.detach(), rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", ["momentum", "nesterov", "rmsprop", "adam", "lion"])
def test_textbook_forms_give_optaxs_numbers(name, rng):
    optax, jax = pytest.importorskip("optax"), pytest.importorskip("jax")
    rates = changing_rate(np.arange(60))

    def rate(k):
        return jax.numpy.asarray(rates)[k]

    scaled = optax.scale_by_learning_rate(rate)
    rule, peer = {
        "momentum": (
            gd.Momentum(changing_rate, lr_in_velocity=True),
            optax.chain(scaled, optax.trace(0.9)),
        ),
        "nesterov": (
            gd.Nesterov(changing_rate, lr_in_velocity=True),
            optax.chain(scaled, optax.trace(0.9, nesterov=True)),
        ),
        "rmsprop": (gd.RMSprop(changing_rate, eps_in_sqrt=True), optax.rmsprop(rate, 0.99)),
        "adam": (gd.Adam(changing_rate, eps_in_sqrt=True), optax.adam(rate, eps=0, eps_root=1e-8)),
        "lion": (gd.Lion(changing_rate, weight_decay=0.1), optax.lion(rate, weight_decay=0.1)),
    }[name]
    x, theirs = np.zeros(30), np.zeros(30)
    ours = gd.Optimizer(x, rule)
    with jax.enable_x64(True):
        state = peer.init(jax.numpy.asarray(theirs))
        for gradient in gradients(rng, 60, 30):
            update, state = peer.update(gradient, state, theirs)
            theirs = theirs + np.asarray(update)
            ours.step(gradient)
    assert_allclose(x, theirs, rtol=0, atol=1e-12)


def test_iterate_is_the_point_of_nesterovs_own_recurrence():
    rule, curvature = RULES["nesterov-textbook"], np.array([1.0, 9.0])
    x, u, v = np.ones(2), np.ones(2), np.zeros(2)
    optimizer = gd.Optimizer(x, rule)
    for k in range(50):
        momentum = at(rule.momentum, k)
        v = momentum * v + at(rule.lr, k) * curvature * (u - momentum * v)
        u = u - v
        optimizer.step(curvature * x)
        assert_allclose(optimizer.iterate(), u, rtol=0, atol=1e-14)


def test_iterate_of_other_rules_is_a_copy_of_the_parameters():
    x = np.ones(2)
    optimizer = gd.Optimizer({"x": x}, gd.Nesterov(0.1))
    optimizer.step({"x": x})
    assert_array_equal(optimizer.iterate()["x"], x)
    assert not np.shares_memory(optimizer.iterate()["x"], x)


def test_adams_epsilon_stands_outside_the_corrected_root():
    x = np.zeros(1)
    gd.Optimizer(x, gd.Adam(1.0)).step([1e-8])
    assert x[0] == pytest.approx(-0.5, rel=1e-12)


@pytest.mark.parametrize("rule", [gd.RMSprop, gd.Adam, gd.Adagrad])
@pytest.mark.parametrize("dtype", TOLERANCE)
def test_no_gradient_and_no_epsilon_is_no_step(rule, dtype):
    x = np.ones(20, dtype)
    gd.Optimizer(x, rule(eps=0)).step(np.zeros(20))
    assert_array_equal(x, 1)


def test_float32_keeps_the_digits_of_a_beta_near_one_and_counts_past_32_bits():
    x = np.zeros(1, np.float32)
    optimizer = gd.Optimizer(x, gd.Adam(1.0, betas=(0.9, 0.9999)))
    optimizer.step([1.0])
    state = optimizer.state_dict()
    assert state["state"]["square"][0] == pytest.approx(1e-4, rel=2e-7)

    state["steps"] = state["state"]["steps"] = 2**31 - 1
    optimizer.load_state_dict(state)
    expected = Stepper(gd.Adam(1.0, betas=(0.9, 0.9999)), x)
    expected.t, expected.m[:], expected.s[:] = 2**31 - 1, 0.1, 1e-4
    for _ in range(2):
        optimizer.step([1.0])
        expected.step(np.ones(1))
    assert optimizer.steps == optimizer.state_dict()["state"]["steps"] == 2**31 + 1
    assert_allclose(x, expected.x, rtol=1e-6)


@pytest.mark.parametrize("size", [40, 300_000])
def test_fading_moments_never_turn_subnormal_and_the_processs_mode_is_kept(size, isa):
    """Subnormal operands are what would slow the steps down."""
    optimizer = gd.Optimizer(np.zeros(size, np.float32), gd.Adam(betas=(0.5, 0.6)))
    optimizer.step(np.ones(size, np.float32))
    zeros, tiny = np.zeros(size, np.float32), np.finfo(np.float32).tiny
    for step in range(200):
        optimizer.step(zeros)
        if step in (130, 175, 199):  # where the mean, and then the square, would be subnormal
            state = optimizer.state_dict()["state"]
            for moment in (state["mean"], state["square"]):
                assert ((moment == 0) | (moment >= tiny)).all()
    assert (np.full(8, tiny, np.float32) / 4 > 0).all()


def test_each_step_takes_its_own_rate():
    x = np.zeros(1)
    optimizer = gd.Optimizer(x, gd.SGD(gd.schedules.Exponential(1, factor=10)))
    for rate in (1, 10, 100):
        assert optimizer.lr == rate
        optimizer.step([1.0])
    assert x[0] == -111


@pytest.mark.parametrize("scale", [1e-3, 1.0, 1e25])
@pytest.mark.parametrize("size", [5, 200_000])
def test_clipping_takes_the_norm_over_all_arrays(scale, size, rng):
    params = [np.zeros(size, np.float32), np.zeros((2, 3)), np.zeros(4)]
    grads = [(scale * rng.normal(size=size)).astype(np.float32), scale * np.ones((2, 3)), None]
    kept = grads[0].copy()
    gd.Optimizer(params, gd.SGD(1.0), clip_norm=2).step(grads)
    norm = np.linalg.norm(np.append(grads[0], grads[1]))
    for parameter, gradient in zip(params[:2], grads, strict=False):
        assert_allclose(parameter, -gradient * min(1, 2 / norm), rtol=1e-6)
    assert_array_equal(grads[0], kept)


@pytest.mark.parametrize(
    ("dtype", "size", "clip_norm"),
    [
        (np.float32, 1e38, 1),
        (np.float32, 1e30, 1e-20),
        (np.float64, 1e308, 1),
        (np.float64, 1e200, 1e-200),
        (np.float64, 1e-200, 1e-250),
    ],
)
@pytest.mark.parametrize("rows", [False, True])
def test_clipping_holds_over_the_whole_range_of_a_type(dtype, size, clip_norm, rows, rng):
    direction = rng.uniform(-1, 1, (30, 701))
    x, gradient = np.zeros(direction.shape, dtype), (size * direction).astype(dtype)
    optimizer = gd.Optimizer(x, gd.Momentum(1.0), clip_norm=clip_norm)
    optimizer.step(gd.Rows(np.arange(30), gradient) if rows else gradient)
    assert_allclose(x, -clip_norm * direction / np.linalg.norm(direction), rtol=1e-6)
    assert_array_equal(optimizer.state_dict()["state"]["velocity"], -x)


@pytest.mark.parametrize("gradient", [[1e39], gd.Rows([0], [1e39])])
def test_a_gradient_to_clip_that_the_parameters_type_cannot_hold_is_refused(gradient):
    x = np.zeros(1, np.float32)
    with pytest.raises(ValueError, match="in the parameters' precision"):
        gd.Optimizer(x, gd.SGD(1.0), clip_norm=1).step(gradient)
    assert x[0] == 0


@pytest.mark.parametrize("name", RULES)
def test_threads_do_not_change_the_bits(name, rng):
    sizes = [300_001, 7, 70_000]
    grads = [rng.standard_normal(size, np.float32) for size in sizes]
    ends = []
    for threads in (1, 2, 3, 8):
        params = [np.ones(size, np.float32) for size in sizes]
        optimizer = gd.Optimizer(params, RULES[name], clip_norm=100, threads=threads)
        optimizer.step(grads)
        optimizer.step(grads)
        ends.append(np.concatenate(params).tobytes())
    assert len(set(ends)) == 1


def test_each_array_may_have_its_own_rule_and_skip_steps(rng):
    rules = {"a": gd.Adam(0.1), "b": gd.Momentum(0.01), "c": gd.Adam(0.1)}
    params = {key: rng.normal(size=3) for key in rules}
    expected = {key: Stepper(rules[key], params[key]) for key in rules}
    optimizer = gd.Optimizer(params, rules)
    for k in range(6):
        grads = {"c": None if k % 2 else rng.normal(size=3), "b": np.ones(3), "a": params["b"] + 1}
        optimizer.step(grads)
        for key in rules:
            if grads[key] is not None:
                expected[key].step(grads[key])
    for key in rules:
        assert_allclose(params[key], expected[key].x, rtol=1e-13)
    assert optimizer.lr == {"a": 0.1, "b": 0.01, "c": 0.1}


def test_signal_to_noise(rng):
    rule = dataclasses.replace(RULES["adam"], weight_decay=0)
    x = np.zeros((2, 3))
    optimizer, expected = gd.Optimizer(x, rule), Stepper(rule, x)
    assert_array_equal(optimizer.signal_to_noise(), np.zeros((2, 3)))
    for gradient in rng.normal(0.5, 1, (30, 2, 3)):
        optimizer.step(gradient)
        expected.step(gradient)
    mean, square = expected.m / (1 - 0.9**30), expected.s / (1 - 0.999**30)
    assert_allclose(optimizer.signal_to_noise(), abs(mean) / np.sqrt(square - mean**2), rtol=1e-10)

    steady = gd.Optimizer(np.zeros(2), gd.Adam(betas=(0.5, 0.5)))
    steady.step([2.0, 0.0])
    assert_array_equal(steady.signal_to_noise(), [np.inf, 0])
    with pytest.raises(TypeError, match="needs Adam"):
        gd.Optimizer(x, gd.SGD()).signal_to_noise()


@pytest.mark.slow
def test_both_ends_of_an_array_of_more_than_2_to_the_31_elements_move():
    x, gradient = np.zeros(2**31 + 9, np.float32), np.zeros(2**31 + 9, np.float32)
    gradient[[0, -1]] = 1, 2
    gd.Optimizer(x, gd.SGD(0.5), clip_norm=10).step(gradient)
    assert (x[0], x[1], x[-2], x[-1]) == (-0.5, 0, 0, -1)
