"""torch's tensors as parameters: torch owns their memory, and autograd watches them."""

import io
import subprocess
import sys

import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import gdcore as gd

torch = pytest.importorskip("torch")


def assign(change):
    return lambda module: setattr(module.weight, "data", change(module.weight.data))


def through_a_vector(module):
    vector = torch.nn.utils.parameters_to_vector(module.parameters())
    torch.nn.utils.vector_to_parameters(vector.detach().clone(), module.parameters())


MOVES = {
    "share_memory": lambda module: module.share_memory(),
    "clamp": assign(lambda data: data.clamp(-0.2, 0.2)),
    "transpose in place": assign(lambda data: data.t()),
    "other layout": assign(lambda data: data.t().contiguous().t()),
    "strided": assign(lambda data: data.repeat_interleave(2, 1)[:, ::2]),
    "set_": torch.no_grad()(lambda module: module.weight.set_(torch.ones(3, 3))),
    "double": lambda module: module.double(),
    "vector_to_parameters": through_a_vector,
}


def two_modules():
    torch.manual_seed(0)
    ours, theirs = torch.nn.Linear(3, 3), torch.nn.Linear(3, 3)
    theirs.load_state_dict(ours.state_dict())
    return ours, theirs


def gradients(module):
    module.zero_grad()
    X = torch.arange(12.0, dtype=module.weight.dtype).reshape(4, 3).sin()
    module(X).square().mean().backward()
    return [p.grad for p in module.parameters()]


@pytest.mark.parametrize("move", MOVES.values(), ids=MOVES)
def test_a_tensor_that_moves_goes_on_as_with_torchs_own_optimizer(move):
    ours, theirs = two_modules()
    optimizer = gd.Optimizer(ours.parameters(), gd.Adam(lambda step: 0.1))
    peer = torch.optim.Adam(theirs.parameters(), 0.1)
    for step in range(6):
        if step in (2, 4):
            move(ours), move(theirs)
            peer.load_state_dict(peer.state_dict())  # which casts the moments
            assert_array_equal(optimizer.iterate()[0], ours.weight.detach())
            move(ours), move(theirs)
        optimizer.step(gradients(ours))
        gradients(theirs)
        peer.step()
    for p, expected in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert_allclose(p.detach(), expected.detach(), atol=2e-6)


def shrunk(data, size):
    data = data.clone()
    data.untyped_storage().resize_(size)
    return data


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a, b: torch.zeros(5), r"params\[1\] was float32 of shape \(4,\)"),
        (lambda a, b: b[:2], r"now float32 of shape \(2,\)"),
        (lambda a, b: b.to(torch.complex64), "now complex64"),
        (lambda a, b: b.half(), "not float16"),
        (lambda a, b: b.to(torch.float8_e5m2), r"params\[1\] cannot be read"),
        (lambda a, b: b[:1].expand(4), "overlaps itself"),
        (lambda a, b: a, "overlap in memory"),
        (lambda a, b: shrunk(b, 0), "freed or resized"),
        (lambda a, b: shrunk(b, 12), "freed or resized"),
    ],
)
def test_a_tensor_that_cannot_be_followed_is_refused_until_it_is_back(change, message):
    a, b = (torch.nn.Parameter(torch.zeros(4)) for _ in range(2))
    optimizer, kept = gd.Optimizer([a, b], gd.Momentum(1.0, momentum=0.5)), b.data
    optimizer.step([torch.ones(4)] * 2)
    before = optimizer.state_dict()
    b.data = change(a.data, kept)
    for _ in range(2):
        with pytest.raises((TypeError, ValueError), match=message):
            optimizer.step([torch.ones(4)] * 2)
    assert_equal(optimizer.state_dict(), before)
    b.data = kept
    optimizer.step([torch.ones(4)] * 2)
    assert a.tolist() == b.tolist() == [-2.5] * 4


def test_a_tensor_that_moves_away_and_back_is_stepped_where_it_is():
    weight, first, second = torch.nn.Parameter(torch.zeros(2)), torch.zeros(2), torch.zeros(2)
    optimizer = gd.Optimizer(weight, gd.SGD(1.0))
    for place, slope in [(first, 1), (second, 2), (first, 4), (second, 8)]:
        weight.data = place
        optimizer.step(torch.full((2,), float(slope)))
        assert optimizer.iterate().tolist() == place.tolist()
    assert (first.tolist(), second.tolist()) == ([-5, -5], [-10, -10])


def test_state_loads_while_a_tensor_that_has_moved_is_away():
    weight, first = torch.nn.Parameter(torch.zeros(2)), torch.zeros(2)
    optimizer, original = gd.Optimizer(weight, gd.Momentum(1.0, momentum=0.5)), weight.data
    weight.data = first
    optimizer.step(torch.ones(2))
    weight.data = torch.empty(0)
    optimizer.load_state_dict(optimizer.state_dict())
    weight.data = first
    optimizer.step(torch.ones(2))
    assert (first.tolist(), original.tolist()) == ([-2.5, -2.5], [0, 0])


def test_a_gradient_whose_storage_was_freed_is_refused():
    with pytest.raises(ValueError, match="grads has a storage too small"):
        gd.Optimizer(torch.zeros(4), gd.SGD()).step(shrunk(torch.ones(4), 0))


@pytest.mark.parametrize("gradient", [torch.ones(2), [1, 1], gd.Rows([0], [1.0])])
def test_autograd_notices_a_step_between_forward_and_backward(gradient):
    stepped, skipped = (torch.nn.Parameter(torch.ones(2)) for _ in range(2))
    stale, sound = stepped.square().sum(), skipped.square().sum()
    gd.Optimizer([stepped, skipped], gd.SGD(0.5)).step([gradient, None])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        stale.backward()
    sound.backward()
    assert skipped.grad.tolist() == [2, 2]


def test_a_state_passes_through_torch_save_and_the_default_load():
    modules = two_modules()
    first, second = (gd.Optimizer(dict(m.named_parameters()), gd.Adam()) for m in modules)
    first.lr = 0.1
    first.step(dict(zip(["weight", "bias"], gradients(modules[0]), strict=True)))
    file = io.BytesIO()
    torch.save(first.state_dict(torch.from_numpy), file)
    second.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    assert_equal(second.state_dict(), first.state_dict())


def test_stepping_arrays_does_not_import_torch():
    program = (
        "import array, sys, gdcore as gd;"
        "gd.Optimizer(array.array('d', [0]), gd.SGD()).step([1]); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
