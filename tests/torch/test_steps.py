"""The interface of ``torch.optim.Optimizer``, beside the classes that are replaced."""

import copy
import importlib
import inspect
import subprocess
import sys
import tracemalloc

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import gdcore as gd
import gdcore.torch
from tests.torch.pairs import SETTINGS, assert_same_bits, both, parameters, take, weights


def test_importing_gdcore_does_not_import_torch():
    code = "import sys, gdcore; gdcore.Adam(); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_signature_is_torchs_with_more_keywords():
    ours, theirs = (list(inspect.signature(cls).parameters) for cls in both("AdamW"))
    assert ours == [*theirs, "clip_norm", "state_dtype", "master_weights", "seed"]
    assert gd.torch.SGD(weights(), 0.5, 0.25).defaults["momentum"] == 0.25


def test_what_is_not_sped_up_is_torchs_own():
    for name in set(torch.optim.__all__) - set(gdcore.torch.__all__):
        assert getattr(gdcore.torch, name) is getattr(torch.optim, name)
    assert importlib.import_module("gdcore.torch.lr_scheduler") is torch.optim.lr_scheduler
    assert not hasattr(gdcore.torch, "Shampoo")


@pytest.mark.parametrize("name", SETTINGS)
def test_groups_that_come_late_under_a_schedule(name):
    ends = []
    for cls in both(name):
        first, second, *rest = weights(torch.float64)
        own = {} if name == "Rprop" else {"weight_decay": 0.3}
        optimizer = cls([{"params": [first]}, {"params": [second], **own}], **SETTINGS[name])
        cycles = bool({"betas", "momentum"} & optimizer.defaults.keys())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, 9, cycle_momentum=cycles)
        for step in range(8):
            take(optimizer, [step])
            schedule.step()
        optimizer.add_param_group({"params": rest, "lr": optimizer.param_groups[0]["lr"]})
        ends.append(take(optimizer, range(8, 12)))
    assert_close(*ends)


def test_lion_is_gdcores():
    ours, twins = weights(), weights()
    take(gdcore.torch.Lion(ours, 0.1, weight_decay=0.2), range(4))
    plain = gd.Optimizer(twins, gd.Lion(0.1, weight_decay=0.2))
    for step in range(4):
        take(torch.optim.SGD(twins, lr=0), [step])
        plain.step([tensor.grad for tensor in twins])
    assert_same_bits(ours, twins)


def test_closures_hooks_and_skipped_parameters():
    used, unused = nn.Parameter(torch.ones(2)), nn.Parameter(torch.ones(2))
    optimizer, calls = gdcore.torch.Adam([used, unused], lr=0.5), []
    optimizer.register_step_pre_hook(lambda *_: calls.append("before"))
    optimizer.register_step_post_hook(lambda *_: calls.append("after"))

    def closure():
        calls.append("closure")
        optimizer.zero_grad()
        (loss := used.sum()).backward()
        return loss

    with torch.no_grad():
        assert optimizer.step(closure) == 2
    assert calls == ["before", "closure", "after"]
    assert list(optimizer.state) == [used]
    assert_close(torch.cat([used, unused]), torch.tensor([0.5, 0.5, 1, 1]))


@pytest.mark.parametrize("name", ["SGD", "Adagrad", "SparseAdam"])
@pytest.mark.parametrize("layout", ["rows", "transposed", "entries"])
def test_sparse_gradients(name, layout):
    for settings in [{}, {"momentum": 0.9}] if name == "SGD" else [{"eps": 1e-2}]:
        ends = []
        for cls in both(name):
            torch.manual_seed(0)
            start = torch.randn(2, 3, 9).permute(2, 0, 1)
            table = nn.Parameter(start.contiguous() if layout == "rows" else start)
            optimizer = cls([table], lr=0.1, maximize=True, **settings)
            for count in (5, 0, 12, 2):
                index = torch.randint(
                    2 if layout == "entries" else 9, (1 + (layout == "entries"), count)
                )
                values = torch.randn(count, *table.shape[len(index) :])
                table.grad = torch.sparse_coo_tensor(
                    index, values, table.shape, check_invariants=True
                )
                optimizer.step()
            ends.append(table)
        assert_close(*ends)


@pytest.mark.parametrize(
    "values",
    [
        lambda table: torch.arange(8.0).view(2, 4).T,
        lambda table: torch.ones(1, 1).expand(4, 2),
        lambda table: torch.ones(4, 2, dtype=torch.complex64).mul(1j).conj().imag,
        lambda table: table.data,
    ],
    ids=["transposed", "expanded", "negated", "the table itself"],
)
def test_sparse_rows_that_cannot_be_read_in_place(values):
    table, index = nn.Parameter(torch.arange(8.0).view(4, 2)), torch.tensor([[1, 2, 3, 0]])
    expected = table.detach() - values(table).roll(1, 0)
    table.grad = torch.sparse_coo_tensor(index, values(table), (4, 2), check_invariants=True)
    gdcore.torch.SGD([table], lr=1).step()
    assert_same_bits(table.detach(), expected)


def test_the_wrong_kind_of_gradient_is_refused_as_by_torch():
    table = nn.Embedding(4, 2, sparse=True)
    table(torch.tensor([1])).sum().backward()
    with pytest.raises(RuntimeError, match="Adam does not support sparse"):
        gdcore.torch.Adam(table.parameters()).step()
    with pytest.raises(RuntimeError, match="does not support dense"):
        take(gdcore.torch.SparseAdam(weights()), [0])


@pytest.mark.filterwarnings("ignore:optimizer contains a parameter group with duplicate")
@pytest.mark.parametrize("how", ["listed twice", "one storage"])
def test_tied_weights(how):
    ends = []
    for cls in both("AdamW"):
        first, other = weights()[:2]
        second = first if how == "listed twice" else nn.Parameter(first.data[5:])
        ends.append(take(cls([first, second, other], lr=0.1), range(3)))
    assert_close(*ends)
    with pytest.raises(ValueError, match="overlap in memory"):
        take(gdcore.torch.AdamW(ends[0], clip_norm=1), [0])


def test_a_gradient_that_is_a_parameter_or_a_conjugate():
    real, other = nn.Parameter(torch.ones(3)), nn.Parameter(torch.full((3,), 1j))
    real.grad, other.grad = real.data, torch.full((3,), 1j).conj()
    gdcore.torch.SGD([real, other], lr=0.25).step()
    assert (real[0], other[0]) == (0.75, 1.25j)


def test_gradients_that_only_look_like_their_parameters():
    negated, turned, freed = (nn.Parameter(torch.zeros(shape)) for shape in [1, (2, 2), 3])
    negated.grad, turned.grad = torch.tensor([1j]).conj().imag, torch.arange(4.0).view(2, 2).T
    optimizer = gdcore.torch.SGD([negated, turned, freed], lr=1)
    optimizer.step()
    freed.grad = torch.ones(3)
    freed.grad.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="freed or resized"):
        optimizer.step()
    assert (negated.item(), turned.tolist()) == (1, [[0, -2], [-1, -3]])


CHANGES = {
    "share_memory": lambda o, p: (p.share_memory_(), o.state[p]["exp_avg"].share_memory_()),
    "data": lambda o, p: setattr(p, "data", p.data.clamp(-1, 1).T.contiguous().T),
    "new state": lambda o, p: o.state[p].update(exp_avg=torch.ones_like(p), step=torch.tensor(9.0)),
    "state in place": lambda o, p: (o.state[p]["exp_avg"].zero_(), o.state[p]["step"].zero_()),
    "cleared": lambda o, p: o.state.clear(),
    "replaced": lambda o, p: o.param_groups[0]["params"].__setitem__(0, nn.Parameter(p + 1)),
    "settings": lambda o, p: o.param_groups[0].update(decoupled_weight_decay=True, maximize=True),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_what_the_user_changes_between_steps_is_followed(change):
    ends = []
    for cls in both("Adam"):
        optimizer = cls(weights(), lr=0.1, weight_decay=0.1)
        change(optimizer, take(optimizer, range(2))[0])
        ends.append(take(optimizer, range(2, 4)))
    assert_close(*ends)


def test_a_model_that_changes_its_type_keeps_its_state():
    layer = nn.Linear(3, 2)
    optimizer = gdcore.torch.Adam(layer.parameters())
    twin = copy.deepcopy(optimizer)
    take(optimizer, [0])
    layer.double()
    assert_close([each.float() for each in take(optimizer, [1, 2])], take(twin, range(3)))
    assert optimizer.state[layer.bias]["exp_avg"].dtype == torch.float64


def test_a_backward_pass_that_needs_the_old_weights_is_refused():
    (weight, *_) = params = weights()
    loss = (weight * weight).sum()
    take(gdcore.torch.SGD(params), [0])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_clipping_is_over_all_the_groups_and_leaves_the_gradients():
    ours, theirs = weights(), weights()
    groups = [{"params": ours[:1]}, {"params": ours[1:], "maximize": False}]
    take(optimizer := gdcore.torch.SGD(groups, lr=1, clip_norm=2), [0])
    assert optimizer.grad_norm == pytest.approx(nn.utils.get_total_norm([p.grad for p in ours]))
    peer = torch.optim.SGD(theirs, lr=1)
    peer.register_step_pre_hook(lambda *_: nn.utils.clip_grad_norm_(theirs, 2) and None)
    assert_close(ours, take(peer, [0]))
    assert ours[0].grad.norm() > 10


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_a_norm_that_is_not_finite_refuses_the_step(name, bad):
    optimizer, twin = (both(name)[0](weights(), clip_norm=1, **SETTINGS[name]) for _ in range(2))
    for step in range(3):
        for tensor in parameters(optimizer):
            tensor.grad = torch.full_like(tensor, bad if tensor.ndim == 0 else 1e6)
        with pytest.raises(ValueError, match="norm of the gradients"):
            optimizer.step()
        assert_same_bits(optimizer.state_dict()["state"], twin.state_dict()["state"])
        assert_same_bits(take(optimizer, [step]), take(twin, [step]))


@pytest.mark.parametrize("name", gdcore.torch.__all__)
def test_what_cannot_be_done_is_refused_by_name(name):
    cls = getattr(gdcore.torch, name)
    with pytest.raises(ValueError, match="parameter 0 of group 0 is on the device meta"):
        cls([torch.zeros(2, device="meta")])
    optimizer = cls(weights(), foreach=True, fused=True)
    for setting in ("capturable", "differentiable", "clip_norm", "state_dtype"):
        with pytest.raises(ValueError, match=setting):
            optimizer.add_param_group({"params": weights(), setting: True})
    assert len(optimizer.param_groups) == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("lr", float("nan")),
        ("lr", -0.1),
        ("lr", "1"),
        ("betas", (1.0, 0.9)),
        ("betas", 0.9),
        ("eps", None),
    ],
)
def test_a_setting_that_turns_bad_moves_nothing(name, value):
    first, *rest = weights()
    optimizer = gdcore.torch.Adam([{"params": [first]}, {"params": rest}])
    before = copy.deepcopy(take(optimizer, [0]))
    optimizer.param_groups[1][name] = value
    with pytest.raises((TypeError, ValueError), match=f"{name} must"):
        optimizer.step()
    assert_same_bits(parameters(optimizer), before)
    assert optimizer.state[first]["step"] == 1


def test_schedule_free_switches_between_its_two_points():
    ours, theirs = (cls(weights(), lr=0.1) for cls in both("ScheduleFree"))
    for optimizer in (ours, theirs):
        take(optimizer, range(5))
        optimizer.eval()
        optimizer.eval()
    assert_close(parameters(ours), parameters(theirs))
    with pytest.raises(RuntimeError, match="call train"):
        ours.step()
    assert_close(take(ours, [5]), take(theirs, [5]))


def test_schedule_free_switches_its_master_weights_too():
    ends = []
    for switches in (False, True):
        optimizer = gdcore.torch.ScheduleFree(weights(torch.bfloat16), 0.1, master_weights=True)
        first, *_ = take(optimizer, range(5))
        if switches:
            optimizer.eval()
            optimizer.train()
        ends.append(optimizer.state[first]["master"])
    assert_close(*ends)


@pytest.mark.parametrize("options", [{}, {"state_dtype": "int8", "clip_norm": 1.0}], ids=str)
def test_a_step_allocates_nothing_that_grows_with_the_model(options):
    optimizer = gdcore.torch.AdamW([nn.Parameter(torch.zeros(1000, 1000))], **options)
    take(optimizer, [0])
    tracemalloc.start()
    optimizer.param_groups[0]["lr"] = 0.5
    with torch.profiler.profile(profile_memory=True) as profile:
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        optimizer.step()
        peak = tracemalloc.get_traced_memory()[1] - before
    tracemalloc.stop()
    assert peak + sum(max(event.cpu_memory_usage, 0) for event in profile.events()) < 50_000


@pytest.mark.parametrize("when", ["pre", "post"])
@pytest.mark.parametrize("is_global", [False, True])
def test_each_kind_of_hook_runs_by_itself(when, is_global):
    optimizer, calls = gdcore.torch.SGD(weights()), []
    hooks = sys.modules["torch.optim.optimizer"] if is_global else optimizer
    register = getattr(hooks, f"register_{'optimizer_' * is_global}step_{when}_hook")
    with register(lambda *_: calls.append(when)):
        take(optimizer, [0])
    take(optimizer, [1])
    assert calls == [when]


def test_a_profiler_sees_the_step():
    with torch.profiler.profile() as profile:
        take(gdcore.torch.SGD(weights()), [0])
    assert "Optimizer.step#SGD.step" in [event.name for event in profile.events()]


def test_a_compiled_function_may_step():
    optimizer, twin = (gdcore.torch.SGD(weights(), lr=0.1) for _ in range(2))
    for tensor, other in zip(parameters(optimizer), parameters(twin), strict=True):
        tensor.grad, other.grad = torch.ones_like(tensor), torch.ones_like(tensor)
    torch.compile(lambda: optimizer.step(), backend="eager")()
    twin.step()
    assert_same_bits(parameters(optimizer), parameters(twin))
