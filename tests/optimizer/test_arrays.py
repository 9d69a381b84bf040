"""Parameters and gradients as users hold them."""

import array
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gdcore as gd
from tests.reference import RULES, Stepper, unless_refused


def unaligned(values):
    room = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    room[...] = values
    return room


LAYOUTS = {
    "C": np.array,
    "Fortran": np.asfortranarray,
    "permuted": lambda a: np.ascontiguousarray(a.transpose(1, 2, 0)).transpose(2, 0, 1),
    "strided": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "unaligned": unaligned,
}


@pytest.mark.parametrize("gradient_layout", LAYOUTS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_updated_element_for_element(layout, gradient_layout, rng):
    x = LAYOUTS[layout](rng.normal(size=(3, 3, 4)))
    optimizer, expected = gd.Optimizer(x, RULES["adam"]), Stepper(RULES["adam"], x)
    for gradient in rng.normal(size=(3, 3, 3, 4)):
        x[0, 1] = expected.x[0, 1] = 5  # the user may write between steps
        optimizer.step(LAYOUTS[gradient_layout](gradient))
        expected.step(gradient)
    assert_allclose(x, expected.x, rtol=1e-13)
    assert_allclose(optimizer.state_dict()["state"]["mean"], expected.m, rtol=1e-13)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", RULES)
@unless_refused
def test_rows_move_only_themselves_with_repeats_summed(name, layout, rng):
    x = LAYOUTS[layout](rng.normal(size=(9, 2, 3)))
    optimizer, expected = gd.Optimizer(x, RULES[name]), Stepper(RULES[name], x)
    for shape in [(6,), (2, 2), (0,), (40,), ()]:
        index, values = rng.integers(0, 9, shape), rng.normal(size=(*shape, 2, 3))
        optimizer.step(gd.Rows(index, values))
        dense = np.zeros(x.shape)
        np.add.at(dense, index, values)
        expected.step(dense, only=np.unique(index))
    assert_allclose(x, expected.x, rtol=0, atol=1e-12)


def test_rows_are_clipped_after_they_are_summed():
    table = np.zeros((3, 1))
    gd.Optimizer(table, gd.SGD(1.0), clip_norm=1).step(gd.Rows([1, 2, 1], [[1], [4], [2]]))
    assert_allclose(table.ravel(), [0, -0.6, -0.8])


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("order", "CF")
def test_a_complex_array_is_its_two_parts(dtype, order, rng):
    parts = rng.normal(size=(2, 4, 3))
    z = np.array(parts[0] + 1j * parts[1], dtype, order=order)
    optimizer, expected = gd.Optimizer(z, RULES["adam"]), Stepper(RULES["adam"], parts)
    for gradient in rng.normal(size=(4, 2, 4, 3)):
        optimizer.step(gradient[0] + 1j * gradient[1])
        expected.step(gradient)
    assert_allclose([z.real, z.imag], expected.x, atol=20 * np.finfo(dtype).eps)


def test_gradients_of_other_types_and_arrays_without_elements_or_axes():
    params = [np.zeros(2, np.float32), np.zeros((0, 3)), np.zeros(()), np.zeros(2), np.zeros(2)]
    grads = [np.array([1.0, 2.0]), np.zeros((0, 3)), 3.0, [1, 2], np.broadcast_to(True, 2)]
    gd.Optimizer(params, gd.SGD(1.0)).step(grads)
    assert [p.tolist() for p in params] == [[-1, -2], [], -3, [-1, -2], [-1, -1]]


def test_a_gradient_that_is_a_parameter_is_read_before_any_is_written():
    a, b = np.array([1.0, 2.0]), np.array([10.0, 20.0])
    gd.Optimizer([a, b], gd.SGD(1.0)).step([b[::-1], a])
    assert (a.tolist(), b.tolist()) == ([-19, -8], [9, 18])


def test_other_owners_of_memory(tmp_path):
    buffer, mapped = array.array("d", [1, 2]), np.memmap(tmp_path / "x", np.float32, "w+", shape=2)
    gd.Optimizer([buffer, mapped], gd.SGD(1.0)).step([[1, 1], [1, 1]])
    assert (buffer.tolist(), mapped.tolist()) == ([0, 1], [-1, -1])


def test_a_torch_module_trains_as_with_torchs_own_optimizer():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    ours, theirs, X = torch.nn.Linear(4, 2), torch.nn.Linear(4, 2), torch.randn(9, 4)
    theirs.load_state_dict(ours.state_dict())
    optimizer = gd.Optimizer(ours.parameters(), gd.Adam(0.1))
    peer = torch.optim.Adam(theirs.parameters(), 0.1)
    for _ in range(5):
        for module in (ours, theirs):
            module.zero_grad()
            module(X).square().mean().backward()
        optimizer.step([p.grad for p in ours.parameters()])
        peer.step()
    assert_allclose(ours.weight.detach(), theirs.weight.detach(), atol=1e-6)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("gradient_type", [np.float32, np.float64])
def test_a_step_allocates_nothing_that_grows_with_the_parameters(order, gradient_type):
    x, gradient = np.zeros((1000, 1000), np.float32, order), np.ones((1000, 1000), gradient_type)
    optimizer = gd.Optimizer(x, gd.Adam(), clip_norm=1, check_finite=True)
    optimizer.step(gradient)
    tracemalloc.start()
    optimizer.step(gradient)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 20


def read_only(values):
    values.flags.writeable = False
    return values


SHARED = np.zeros(6)


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        (np.zeros(2, int), TypeError, "params must be float32"),
        ([np.zeros(2), np.zeros(2, np.float16)], TypeError, r"params\[1\] must be float32"),
        ({"w": read_only(np.zeros(2))}, ValueError, r"params\['w'\] is read-only"),
        ([1.0, 2.0], TypeError, "cannot be updated in place"),
        ([[1.0, 2.0]], TypeError, "cannot be updated in place"),
        (np.float64(1), TypeError, "cannot be updated in place"),
        ([], ValueError, "empty"),
        ([SHARED, SHARED], ValueError, "overlap"),
        ([SHARED[:4], np.zeros(1), SHARED[3:]], ValueError, r"params\[0\] and params\[2\] overlap"),
        (np.lib.stride_tricks.as_strided(SHARED, (2, 2), (8, 8)), ValueError, "overlaps itself"),
    ],
)
def test_unusable_parameters_are_refused(params, error, message):
    with pytest.raises(error, match=message):
        gd.Optimizer(params, gd.SGD())


def test_interleaved_parameters_do_not_overlap():
    room = np.zeros(4)
    gd.Optimizer([room[::2], room[1::2]], gd.SGD(1.0)).step([[1, 3], [2, 4]])
    assert_array_equal(room, [-1, -2, -3, -4])


@pytest.mark.parametrize(
    ("last", "error", "message"),
    [
        (np.ones((2, 3)), ValueError, r"grads\[1\] has shape \(2, 3\)"),
        (np.ones(6), ValueError, "shape"),
        (1.0, ValueError, "shape"),
        (np.ones((3, 2), complex), TypeError, "complex"),
        ("text", TypeError, "dtype"),
        (np.full((3, 2), np.nan), ValueError, r"grads\[1\] holds a NaN"),
        (np.full((3, 2), 1e300), ValueError, "precision"),
        (gd.Rows([3], [[1, 1]]), ValueError, "index 3 is outside"),
        (gd.Rows([-1], [[1, 1]]), ValueError, "index -1 is outside"),
        (gd.Rows([0.0], [[1, 1]]), TypeError, "integers"),
        (gd.Rows([0, 1], [[1, 1]]), ValueError, "shape"),
        (gd.Rows([0], [[1, np.inf]]), ValueError, "infinity"),
    ],
)
@pytest.mark.parametrize("setting", [{"check_finite": True}, {"clip_norm": 1}], ids=str)
def test_a_refused_step_changes_nothing(last, error, message, setting):
    params = [np.zeros(4), np.zeros((3, 2), np.float32)]
    optimizer = gd.Optimizer(params, gd.Adam(), **setting)
    before = optimizer.state_dict()
    with pytest.raises(error, match=message):
        optimizer.step([np.ones(4), last])
    np.testing.assert_equal(optimizer.state_dict(), before)
    assert not any(parameter.any() for parameter in params)


@pytest.mark.parametrize(
    ("params", "grads", "message"),
    [
        ([np.zeros(1)], [[1], [1]], "2 items"),
        ([np.zeros(1)], np.ones((1, 1)), "must be a list"),
        ({"a": np.zeros(1)}, {"b": [1]}, "keys"),
        ({"a": np.zeros(1)}, [[1]], "must be a dict"),
    ],
)
def test_gradients_need_the_structure_of_the_parameters(params, grads, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gd.Optimizer(params, gd.SGD()).step(grads)


def test_rows_whose_values_lie_in_the_table_are_read_before_any_is_written():
    table = np.arange(8.0).reshape(4, 2)
    expected = table - np.roll(table, 1, axis=0)
    gd.Optimizer(table, gd.SGD(1.0)).step(gd.Rows([1, 2, 3, 0], table))
    assert table.tolist() == expected.tolist()


MASKED = np.ma.array([1.0, 2.0], mask=[False, True])


@pytest.mark.parametrize(
    "gradient",
    [
        np.ma.vstack([MASKED, MASKED]),
        np.ma.vstack([MASKED, MASKED]).astype(int),
        [[1.0, 2.0], MASKED],
        [[1.0, 2.0], [1.0, np.ma.masked]],
        gd.Rows([0], MASKED[None]),
        gd.Rows(MASKED.astype(int), np.ones((2, 2))),
    ],
)
def test_masked_entries_of_a_gradient_are_refused(gradient):
    x = np.zeros((2, 2))
    optimizer = gd.Optimizer(x, gd.SGD(1.0))
    with pytest.raises(ValueError, match=r"grads\S* has masked entries"):
        optimizer.step(gradient)
    optimizer.step(np.ma.array(np.ones((2, 2)), mask=False))
    assert_array_equal(x, -1)


def test_any_owner_that_replaces_its_memory_is_followed():
    class Owner:
        values = np.zeros(2)

        def __array__(self, dtype=None, copy=None):
            return self.values

    owner = Owner()
    optimizer = gd.Optimizer(owner, gd.Momentum(1.0, momentum=0.5))
    optimizer.step([1, 2])
    owner.values = owner.values.astype(np.float32)
    optimizer.step([0, 0])
    assert owner.values.tolist() == [-1.5, -3]
