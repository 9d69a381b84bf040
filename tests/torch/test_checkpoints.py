"""State that passes between classes and precisions, through the default ``torch.load``."""

import copy
import itertools
import pickle

import pytest
import torch
from torch.testing import assert_close

import gdcore.torch
from tests.torch.pairs import (
    SETTINGS,
    assert_same_bits,
    both,
    parameters,
    take,
    through_a_file,
    weights,
)

FORMATS = {
    "float32": (torch.float32, {}),
    "bfloat16 weights": (torch.bfloat16, {}),
    "all in bfloat16": (torch.bfloat16, {"state_dtype": torch.bfloat16}),
    "masters and int8": (torch.float16, {"master_weights": True, "state_dtype": "int8"}),
    "complex": (torch.complex64, {"state_dtype": "bfloat16"}),
}


def restored(cls, source, **options):
    optimizer = cls([torch.nn.Parameter(p.detach().clone()) for p in parameters(source)], **options)
    optimizer.load_state_dict(through_a_file(source.state_dict()))
    return optimizer


@pytest.mark.parametrize("name", SETTINGS)
def test_a_run_passes_to_the_original_class_and_back(name):
    ours, theirs = both(name)
    optimizer = ours(weights(), **SETTINGS[name])
    for cls, steps in [(theirs, range(3)), (ours, range(3, 6)), (ours, range(6, 9))]:
        take(optimizer, steps)
        optimizer = restored(cls, optimizer)
    expected = take(theirs(weights(), **SETTINGS[name]), range(9))
    assert_close(parameters(optimizer), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("dtype", "options"), FORMATS.values(), ids=FORMATS)
@pytest.mark.parametrize("name", [*SETTINGS, "Lion"])
def test_a_restored_run_has_the_same_bits(name, dtype, options):
    cls = getattr(gdcore.torch, name)
    first = cls(weights(dtype), **SETTINGS.get(name, {}), **options)
    take(first, range(3))
    copies = [
        restored(cls, first, **options),
        copy.deepcopy(first),
        pickle.loads(pickle.dumps(first)),
    ]
    expected = take(first, range(3, 6))
    for optimizer in copies:
        assert_same_bits(take(optimizer, range(3, 6)), expected)


def test_plain_sgd_rounds_with_new_noise_at_each_step():
    weight = torch.ones(4000, dtype=torch.bfloat16, requires_grad=True)
    weight.grad, optimizer = torch.ones_like(weight), gdcore.torch.SGD([weight], lr=1e-3)
    for _ in range(200):
        optimizer.step()
    assert (weight.float() - 0.8).abs().max() < 0.15


def test_a_loaded_state_shares_nothing():
    first, second = (gdcore.torch.NAdam(weights()) for _ in range(2))
    take(first, [0])
    kept = copy.deepcopy(first.state_dict()["state"])
    second.load_state_dict(first.state_dict())
    take(second, [1])
    assert_same_bits(first.state_dict()["state"], kept)


@pytest.mark.parametrize(
    ("state_dtype", "size", "rounding"),
    [(None, 8, 0), ("bfloat16", 4, 2**-8), ("int8", 2.04, 2**-4)],
)
def test_torchs_state_is_converted_and_saved_at_its_small_size(state_dtype, size, rounding):
    start = torch.randn(40, 8, 8, 10).contiguous(memory_format=torch.channels_last)
    theirs = torch.optim.AdamW([torch.nn.Parameter(start)])
    take(theirs, range(3))
    ours = restored(gdcore.torch.AdamW, theirs, state_dtype=state_dtype)
    saved = through_a_file(ours.state_dict())["state"][0].values()
    stored = sum(each.untyped_storage().nbytes() for each in saved if torch.is_tensor(each))
    assert stored / start.numel() == pytest.approx(size, rel=0.01)

    plain = gdcore.torch.AdamW([torch.nn.Parameter(start.contiguous())])  # another layout too
    plain.load_state_dict(ours.state_dict())
    found, expected = (each.state_dict()["state"][0] for each in (plain, theirs))
    assert found.keys() == expected.keys()
    for key, value in expected.items():
        assert (found[key] - value).norm() <= rounding * value.norm()


def test_torch_takes_bfloat16_state_and_cannot_mistake_8_bit_codes_for_values():
    ours = gdcore.torch.Adam(weights(), state_dtype="bfloat16")
    take(ours, range(3))
    theirs = restored(torch.optim.Adam, ours)
    assert_close(take(theirs, [3]), take(ours, [3]))
    with pytest.raises(KeyError, match="exp_avg"):
        take(restored(torch.optim.Adam, restored(gdcore.torch.Adam, ours, state_dtype="int8")), [4])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda state: state.update(exp_avg=torch.zeros(3)), "has shape"),
        (lambda state: state.update(step=torch.tensor(-1.0)), "cannot be at step"),
        (lambda state: state.pop("mu_product"), "lacks 'mu_product'"),
        (lambda state: state.pop("exp_avg_sq"), "lacks 'exp_avg_sq'"),
    ],
)
def test_a_checkpoint_that_does_not_fit_changes_nothing(damage, message):
    optimizer, twin = (gdcore.torch.NAdam(weights()) for _ in range(2))
    take(optimizer, [0])
    saved = through_a_file(optimizer.state_dict())
    take(optimizer, [1])
    saved["param_groups"][0]["lr"] = 9.0
    damage(saved["state"][2])
    with pytest.raises(ValueError, match=message):
        optimizer.load_state_dict(saved)
    assert_same_bits(take(optimizer, [2]), take(twin, range(3)))


def test_hooks_on_loading_see_plain_entries():
    optimizer, seen = gdcore.torch.Adam(weights()), []
    first, *_ = take(optimizer, [0])
    optimizer.register_load_state_dict_pre_hook(lambda _, saved: seen.append(saved["state"][0]))
    optimizer.register_load_state_dict_post_hook(lambda each: seen.append(each.state[first]))
    optimizer.load_state_dict(optimizer.state_dict())
    assert [entry["step"] for entry in seen] == [1, 1]


def test_loading_frees_the_former_state_before_it_allocates():
    with torch.profiler.profile(profile_memory=True) as profile:
        optimizer = gdcore.torch.Adam([torch.nn.Parameter(torch.zeros(100_000))])
        [weight] = take(optimizer, [0])
        saved = copy.deepcopy(optimizer.state_dict())
        with torch.profiler.record_function("load"):
            optimizer.load_state_dict(saved)
    events = sorted(profile.profiler.kineto_results.events(), key=lambda each: each.start_ns())
    first = [each.name() for each in events].index("load")
    changes = [each.nbytes() for each in events[first:] if each.name() == "[memory]"]
    assert sum(change for change in changes if change > 0) >= 2 * weight.nbytes
    assert max(itertools.accumulate(changes)) < weight.nbytes
