"""16-bit weights and gradients, master weights, and state in 16 and 8 bits."""

import copy
import io
import pickle
import tracemalloc

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import gdcore as gd
from tests.machine import ON_ARM
from tests.reference import RULES

STATE_DTYPES = ["bfloat16", "int8"]
FORMS = {
    "bfloat16 state": (np.float32, {"state_dtype": "bfloat16"}),
    "8-bit state": (np.float32, {"state_dtype": "int8"}),
    "8-bit state of float64": (np.float64, {"state_dtype": "int8"}),
    "bfloat16 weights": (bfloat16, {}),
    "all bfloat16": (bfloat16, {"state_dtype": "bfloat16"}),
    "masters": (bfloat16, {"master_weights": True}),
    "float16": (np.float16, {"master_weights": True, "state_dtype": "int8"}),
}
every_form = pytest.mark.parametrize(("dtype", "options"), FORMS.values(), ids=FORMS)
every_state_dtype = pytest.mark.parametrize("state_dtype", STATE_DTYPES)


def stepped(x, rule, gradients, **options):
    optimizer = gd.Optimizer(x, rule, **options)
    for gradient in gradients:
        optimizer.step(gradient)
    return optimizer


def moved(rule, gradients, dtype=np.float32, **options):
    x = np.zeros(gradients[0].shape, dtype)
    stepped(x, rule, gradients, **options)
    return x.astype(float)


def slots_of(optimizer, rule, shape):
    """The state in float32."""
    plain = gd.Optimizer(np.zeros(shape, np.float32), rule)
    plain.load_state_dict(optimizer.state_dict())
    return plain.state_dict()["state"]


def state_bytes(optimizer):
    arrays = []
    optimizer.state_dict(arrays.append)
    return sum(array.nbytes for array in arrays)


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("dtype", [bfloat16, np.float16])
def test_master_weights_take_the_steps_of_float32(name, dtype, isa, rng):
    x, gradients = rng.normal(size=700).astype(dtype), rng.normal(size=(8, 700)).astype(dtype)
    exact = x.astype(np.float32)
    ours = stepped(x, RULES[name], gradients, master_weights=True, clip_norm=20)
    full = stepped(exact, RULES[name], gradients.astype(np.float32), clip_norm=20)
    master = ours.state_dict()["state"]["master"]
    assert_allclose(master, exact, rtol=1e-6, atol=1e-7)  # sums are taken in another order
    assert_array_equal(x, master.astype(dtype))
    assert_allclose(ours.iterate(), full.iterate(), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize(("state_dtype", "error"), [("bfloat16", 0.02), ("int8", 0.08)])
def test_every_rule_stays_near_its_path_in_float32(name, state_dtype, error, isa, rng):
    gradients = np.float32(rng.normal(size=1000) + rng.normal(size=(30, 1000)))
    exact, ours = (moved(RULES[name], gradients, state_dtype=each) for each in (None, state_dtype))
    assert np.linalg.norm(ours - exact) <= error * np.linalg.norm(exact)


@every_form
def test_every_length_is_stepped_to_its_end_and_no_further(dtype, options, isa):
    for size in [*range(0, 131, 3), 255, 256, 257, 513]:
        room = np.zeros(size + 2, dtype)
        stepped(room[1:-1], gd.Momentum(0.5, momentum=0.5), np.ones((2, size), dtype), **options)
        assert room.astype(float).tolist() == [0, *[-1.25] * size, 0]


@every_form
@pytest.mark.parametrize("sparse", [False, True])
def test_the_bits_do_not_depend_on_the_threads(dtype, options, sparse, rng):
    shapes = [(100, 7), (3001, 11), (1, 1), (901, 50)]
    gradients = [[rng.normal(size=shape).astype(dtype) for shape in shapes] for _ in range(3)]
    if sparse:
        gradients = [[gd.Rows(rng.permutation(len(g)), g) for g in each] for each in gradients]
    found = []
    for threads in (1, 2, 3, 8):
        params = [np.ones(shape, dtype) for shape in shapes]
        optimizer = stepped(params, gd.AdamW(), gradients, threads=threads, clip_norm=9, **options)
        found.append(([p.tobytes() for p in params], optimizer.state_dict()))
    for other in found[1:]:
        assert_equal(other, found[0])


@pytest.mark.parametrize(("dtype", "options"), [(np.float32, {}), *FORMS.values()], ids=str)
@pytest.mark.parametrize("rule", [gd.Adam(eps=1e-3, weight_decay=0.1), gd.AdamW(eps_in_sqrt=True)])
def test_adams_own_loops_have_the_bits_of_the_general_one(dtype, options, rule, isa, rng):
    # A gradient of another type than the weights' takes the general one.
    start, gradients = rng.normal(size=1000), rng.integers(-99, 99, (5, 1000)) / 64
    x, y = start.astype(dtype), start.astype(dtype)
    gradients[2, 600] = np.nan
    own = stepped(x, rule, gradients.astype(dtype), **options)
    general = stepped(y, rule, gradients.astype("f2" if dtype != np.float16 else "f4"), **options)
    assert_array_equal(x.astype(float), y.astype(float))
    convert = with_one_nan if ON_ARM else None
    assert_equal(own.state_dict(convert), general.state_dict(convert))


def with_one_nan(array):
    """Of bfloat16's bits. On Arm, the two loops give NaNs of different signs."""
    return np.where(array == 0xFFC0, 0x7FC0, array) if array.dtype == np.uint16 else array


def test_each_seed_and_each_array_has_its_own_noise():
    def rounded(seed):
        params = [np.ones(1000, bfloat16) for _ in range(2)]
        stepped(params, gd.SGD(0.002), [[np.ones(1000)] * 2], seed=seed)
        return [p.tobytes() for p in params]

    assert rounded(0) == rounded(0)
    assert len({*rounded(0), *rounded(1), *rounded(2**64 - 1)}) == 6


@every_form
@pytest.mark.parametrize("convert", [None, np.ndarray.tolist])
def test_a_restored_optimizer_goes_on_with_the_same_bits(dtype, options, convert, rng):
    x, gradients = np.ones((30, 20), dtype), rng.normal(size=(6, 30, 20)).astype(dtype)
    first = stepped(x, gd.AdamW(0.01), gradients[:3], seed=5, **options)
    y = x.copy()
    second = gd.Optimizer(y, gd.AdamW(0.01), **options)
    second.load_state_dict(first.state_dict(convert))
    z, third = pickle.loads(pickle.dumps((x, first)))
    for gradient in gradients[3:]:
        for optimizer in (first, second, third):
            optimizer.step(gradient)
    assert x.tobytes() == y.tobytes() == z.tobytes()
    assert_equal(second.state_dict(), first.state_dict())


@pytest.mark.parametrize(("state_dtype", "size"), [(None, 8), ("bfloat16", 4), ("int8", 2.03125)])
def test_adams_saved_state_keeps_its_small_size(state_dtype, size):
    x = np.zeros(2**16, bfloat16)
    assert state_bytes(gd.Optimizer(x, gd.Adam(), state_dtype=state_dtype)) == size * x.size


@pytest.mark.parametrize("saved", [None, *STATE_DTYPES])
@pytest.mark.parametrize("loaded", [None, *STATE_DTYPES])
@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_state_loads_into_another_format_and_layout(saved, loaded, dtype):
    gradient = np.arange(600).reshape(20, 30) % 17 * (1 - 2j if dtype == np.complex64 else 1)
    rule = gd.Momentum(1.0, momentum=0.5)
    first = stepped(np.zeros((20, 30), dtype), rule, [gradient], state_dtype=saved)
    x = np.zeros((20, 30), dtype, order="F")
    second = gd.Optimizer(x, rule, state_dtype=loaded)
    second.load_state_dict(first.state_dict())
    second.step(0 * gradient)
    assert_array_equal(x, -gradient / 2)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"square": np.zeros(299, np.uint8)}, "square has shape"),
        ({"square": np.zeros(300)}, "saved as uint8"),
        ({"square_scales": np.zeros(1, np.int32)}, "square_scales has shape"),
        ({"packed": {"mean": "float32"}}, "packed"),
        ({"axes": [1]}, "axes"),
        ({"master": np.zeros(3)}, "master has shape"),
    ],
)
def test_a_damaged_state_is_refused_and_changes_nothing(damage, message):
    optimizer = gd.Optimizer(
        np.ones(300, bfloat16), gd.Adam(), state_dtype="int8", master_weights=True
    )
    state = optimizer.state_dict()
    optimizer.step(np.ones(300))
    before = optimizer.state_dict()
    state["state"] |= damage
    with pytest.raises((TypeError, ValueError), match=message):
        optimizer.load_state_dict(state)
    assert_equal(optimizer.state_dict(), before)


@every_form
@pytest.mark.parametrize("order", "CF")
def test_rows_leave_the_other_rows_and_their_state_alone(dtype, options, order, rng):
    x, rule = np.ones((100, 12), dtype, order=order), gd.Adam(0.1)
    optimizer = stepped(x, rule, rng.uniform(1, 2, (1, 100, 12)), **options)
    before, state = x.astype(float), slots_of(optimizer, rule, x.shape)
    optimizer.step(gd.Rows([21, 99, 21], np.full((3, 12), 2, dtype)))
    after, others = slots_of(optimizer, rule, x.shape), ~np.isin(np.arange(100), [21, 99])
    assert_array_equal(x[others].astype(float), before[others])
    assert_allclose(x[~others].astype(float), before[~others] - 0.095, atol=0.02)
    for name in ("mean", "square"):
        assert_array_equal(after[name][others], state[name][others])
    assert_allclose(after["mean"][21], 0.9 * state["mean"][21] + 0.4, rtol=0.125)


LAYOUTS = {
    "Fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
    "unaligned": lambda a: np.ndarray(a.shape, a.dtype, bytearray(b"\0" + a.tobytes()), 1),
}


@pytest.mark.parametrize("dtype", [bfloat16, np.float16])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_16_bit_arrays_may_have_any_layout(dtype, layout, rng):
    start, gradient = rng.normal(size=(2, 20, 30)).astype(dtype)
    expected = (start.astype(np.float32) - gradient.astype(np.float32)).astype(dtype)
    for x, g in [(layout(start), gradient), (start.copy(), layout(gradient))]:
        stepped(x, gd.SGD(1.0), [g], master_weights=True)
        assert_array_equal(x, expected)


def test_a_gradient_may_be_the_parameter_or_integers_that_look_like_its_bits():
    x, z = np.full(3, 8, bfloat16), np.zeros(3, np.complex64)
    stepped(x, gd.SGD(0.5), [x, np.full(3, 2, np.uint16)])
    stepped(z, gd.SGD(1.0), [x])
    assert x.astype(float).tolist() == (-z).tolist() == [3, 3, 3]


@pytest.mark.parametrize("dtype", [bfloat16, np.float16])
def test_a_weight_that_its_owner_sets_replaces_its_master(dtype):
    x = np.ones(3, dtype)
    optimizer = stepped(x, gd.SGD(2.0**-14), [np.ones(3)], master_weights=True)
    x[1] = 5
    assert optimizer.iterate().tolist() == [1 - 2**-14, 5, 1 - 2**-14]
    optimizer.step(np.ones(3))
    assert optimizer.iterate().tolist() == [1 - 2**-13, 5 - 2**-14, 1 - 2**-13]


@pytest.mark.parametrize(("dtype", "master_weights"), [(bfloat16, False), (np.float16, True)])
def test_updates_far_below_a_weights_last_digit_add_up(dtype, master_weights):
    x = np.full(8192, 1.5, dtype)  # each update is a 400th of bfloat16's last digit
    stepped(x, gd.SGD(2e-5), [np.ones_like(x)] * 5000, master_weights=master_weights)
    # Rounded at random, a weight takes a binomial number of jumps of 2⁻⁷.
    assert x.astype(float).mean() == pytest.approx(1.4, abs=1e-3)
    assert x.astype(float).std() <= (0 if master_weights else 1.2 * np.sqrt(0.1 * 2**-7))


@pytest.mark.parametrize(("state_dtype", "error"), [("bfloat16", 0.06), ("int8", 0.4)])
@pytest.mark.parametrize("falling", [slice(None), slice(None, None, 2)], ids=["all", "half"])
def test_a_slow_second_moment_follows_gradients_that_fall_a_hundredfold(
    state_dtype, error, falling, rng
):
    gradient, rule = rng.uniform(0.5, 2, 512).astype(np.float32), gd.Adam()
    fallen = gradient.copy()
    fallen[falling] /= 100
    optimizer = stepped(np.zeros(512, np.float32), rule, [gradient] * 2000, state_dtype=state_dtype)
    for steps in range(3000, 15001, 3000):
        for _ in range(3000):
            optimizer.step(fallen)
        expected = fallen**2 + ((1 - 0.999**2000) * gradient**2 - fallen**2) * 0.999**steps
        found = slots_of(optimizer, rule, 512)["square"]
        assert_allclose(np.sqrt(found), np.sqrt(expected), rtol=error)
    assert np.mean(found / expected) == pytest.approx(1, abs=error / 8)


@every_state_dtype
@pytest.mark.parametrize("huge", [1e2, 1e4, 1e6, 1e9, 1e15])
@pytest.mark.parametrize("steps", [1, 100], ids=["once", "always"])
def test_one_huge_entry_does_not_wreck_its_neighbours(state_dtype, huge, steps, rng):
    gradients = np.float32(rng.normal(size=(32, 256)) + rng.normal(size=(100, 32, 256)))
    gradients[:steps, :, 7] = huge
    exact, ours = (moved(gd.Adam(), gradients, state_dtype=each) for each in (None, state_dtype))
    assert np.linalg.norm(ours - exact) < 0.15 * np.linalg.norm(exact)
    assert np.abs(ours - exact).max(axis=1).mean() < 0.35 * np.abs(exact).max()  # of each block


@every_state_dtype
def test_a_block_of_mixed_scales_keeps_adams_indifference_to_scale(state_dtype, rng):
    gradients = np.float32(np.logspace(-3, 3, 256) * (1 + rng.normal(size=(100, 256))))
    exact, ours = (moved(gd.Adam(), gradients, state_dtype=each) for each in (None, state_dtype))
    assert_allclose(ours, exact, rtol=0.25)


@every_form
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_nan_is_neither_hidden_nor_spread(dtype, options, bad, isa):
    x, ones = np.zeros(300, dtype), np.ones(300, dtype)
    spoiled = ones.copy()
    spoiled[5] = bad
    with pytest.raises(ValueError, match="grads holds a NaN"):
        stepped(x, gd.Adam(), [spoiled], check_finite=True, **options)
    optimizer = stepped(x, gd.Adam(), [ones, spoiled], **options)
    assert np.flatnonzero(np.isnan(x.astype(float))).tolist() == [5]
    x[5] = 0  # the state alone must now carry it
    optimizer.step(ones)
    assert np.isnan(float(x[5]))
    assert_allclose(np.delete(x.astype(float), 5), -0.003, rtol=0.1)


@every_form
def test_a_step_allocates_nothing_that_grows_with_the_model(dtype, options):
    x, gradient = np.zeros(2**18, dtype), np.ones(2**18, dtype)
    optimizer = gd.Optimizer(x, gd.Adam(), clip_norm=1, **options)
    tracemalloc.start()
    optimizer.step(gradient)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000


@pytest.mark.parametrize(
    ("dtype", "options", "message"),
    [
        (np.float16, {}, "float16.*master_weights=True"),
        (np.uint16, {}, "not uint16"),
        (np.float32, {"state_dtype": "int4"}, "state_dtype"),
        (np.float32, {"master_weights": "yes"}, "master_weights"),
        (np.float32, {"seed": -1}, "seed"),
    ],
)
def test_bad_precision_is_refused(dtype, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gd.Optimizer(np.zeros(3, dtype), gd.Adam(), **options)


@every_state_dtype
def test_torchs_bfloat16_has_the_same_bits_and_its_state_passes_through_torch_save(
    state_dtype, rng
):
    torch = pytest.importorskip("torch")
    gradients = rng.normal(size=(3, 20, 30)).astype(bfloat16)
    x, tensor = np.ones((20, 30), bfloat16), torch.nn.Parameter(torch.ones(20, 30).bfloat16())
    stepped(x, gd.Adam(0.1), gradients, state_dtype=state_dtype)
    given, named = torch.tensor(gradients.astype("f4")).bfloat16(), getattr(torch, state_dtype)
    first = stepped(tensor, gd.Adam(0.1), given[:2], state_dtype=named)
    file = io.BytesIO()
    torch.save(first.state_dict(torch.from_numpy), file)
    tensor = copy.deepcopy(tensor)
    second = gd.Optimizer(tensor, gd.Adam(0.1), state_dtype=named)
    second.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    second.step(given[2])
    assert_array_equal(tensor.detach().float(), x.astype(np.float32))


def test_a_module_is_followed_into_bfloat16_and_back():
    torch = pytest.importorskip("torch")
    module = torch.nn.Linear(3, 2, bias=False)
    torch.nn.init.zeros_(module.weight)
    rule = gd.Momentum(1.0, momentum=0.5)
    optimizer = gd.Optimizer(module.weight, rule, state_dtype="int8", master_weights=True)
    for change in (module.float, module.bfloat16, module.half, module.double):
        change()
        optimizer.step(torch.ones_like(module.weight))
    assert module.weight.flatten().tolist() == [-(1 + 1.5 + 1.75 + 1.875)] * 6
