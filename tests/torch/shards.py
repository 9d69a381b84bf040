"""One of the processes that share a model's tensors: ``shards.py RANK RANKS FOLDER``.

Each checks its own results against torch's class on the whole model in one process.
"""

import copy
import datetime
import importlib.util
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch import distributed, nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import CPUOffloadPolicy, fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor, parallel
from torch.testing import assert_close

import gdcore.torch
from tests.torch.pairs import SETTINGS, assert_same_bits, original

PACKAGES = {"ScheduleFree": "schedulefree", "Prodigy": "prodigyopt"}
FORMATS = {
    "float32": (torch.float32, {}),
    "8-bit state": (torch.float32, {"state_dtype": "int8"}),
    "all in bfloat16": (torch.bfloat16, {"state_dtype": "bfloat16"}),
    "masters": (torch.bfloat16, {"master_weights": True}),
}


def network(dtype=torch.float64):
    """On two ranks, the first layers' shards are uneven, and one of the last's is empty."""
    torch.manual_seed(0)
    layers = nn.Linear(16, 41), nn.Tanh(), nn.Linear(41, 6), nn.LayerNorm(6), nn.Linear(6, 1)
    return nn.Sequential(*layers).to(dtype)


def line():
    return init_device_mesh("cpu", (distributed.get_world_size(),))


def fsdp(model):
    return fully_shard(model, mesh=line())


def offloaded(model):
    return fully_shard(model, mesh=line(), offload_policy=CPUOffloadPolicy(pin_memory=False))


def replicated(model):
    mesh = init_device_mesh("cpu", (distributed.get_world_size(), 1), mesh_dim_names=("all", "one"))
    return fully_shard(model, mesh=mesh)


def tensor_parallel(model):
    """It has shards by rows and by columns, replicas with partial gradients, and plain tensors."""
    styles = {
        "0": parallel.ColwiseParallel(use_local_output=False),
        "2": parallel.RowwiseParallel(output_layouts=Shard(0), use_local_output=False),
        "3": parallel.SequenceParallel(sequence_dim=0),
        "4": parallel.PrepareModuleInput(
            input_layouts=Shard(0), desired_input_layouts=Replicate(), use_local_output=True
        ),
    }
    return parallel.parallelize_module(model, line(), styles)


def whole(tensor):
    return (tensor.full_tensor() if isinstance(tensor, DTensor) else tensor).detach()


def train(model, optimizer, steps, clip_norm=None):
    """Returns the whole weights and the gradients' norms."""
    getattr(optimizer, "train", lambda: None)()
    norms = []
    for step in steps:
        rows = torch.randn(12, 16, generator=torch.Generator().manual_seed(step))
        rows = rows.to(next(model.parameters()).dtype)
        optimizer.zero_grad()
        (model(rows) - rows[:, :1]).square().mean().backward()
        if clip_norm:
            norms.append(nn.utils.clip_grad_norm_(model.parameters(), clip_norm).item())
        optimizer.step()
        norms += filter(None, [getattr(optimizer, "grad_norm", None)])
    getattr(optimizer, "eval", lambda: None)()
    return [whole(tensor) for tensor in model.parameters()], norms


def check_every_class():
    for name, settings in SETTINGS.items():
        if not importlib.util.find_spec(PACKAGES.get(name, "torch")):
            continue
        for shard, clip in [(fsdp, None), (offloaded, 2), (tensor_parallel, 2), (replicated, 2)]:
            model, twin = shard(network()), network()
            ours = getattr(gdcore.torch, name)(model.parameters(), clip_norm=clip, **settings)
            theirs = original(name)(twin.parameters(), **settings)
            found, expected = train(model, ours, range(4)), train(twin, theirs, range(4), clip)
            case = f"{name} under {shard.__name__}"
            assert_close(found, expected, rtol=1e-4, atol=1e-6, msg=f"{case}: {{}}".format)
            assert not clip or max(found[1]) > clip, case


def check_lion_and_sparse_adam():
    start = torch.randn(5, 3, generator=torch.Generator().manual_seed(0))
    sharded, plain = nn.Parameter(distribute_tensor(start, line(), [Shard(0)])), start.clone()
    sharded.grad, plain.grad = sharded.detach().cos(), plain.cos()
    for tensor in (sharded, plain):
        gdcore.torch.Lion([tensor], lr=0.1).step()
    assert_same_bits(whole(sharded), plain)
    with pytest.raises(RuntimeError, match="dense gradients"):
        gdcore.torch.SparseAdam([sharded]).step()


def check_refusals():
    model = fsdp(network())
    optimizer = gdcore.torch.AdamW(model.parameters(), clip_norm=1)
    before, _ = train(model, optimizer, [0])
    if distributed.get_rank() == 0:
        model[0].bias.grad.to_local()[0] = torch.nan
    with pytest.raises(ValueError, match="norm of the gradients is nan"):
        optimizer.step()
    assert_same_bits([whole(tensor) for tensor in model.parameters()], before)
    with pytest.raises(ValueError, match="partial sum"):
        gdcore.torch.SGD([DTensor.from_local(torch.ones(2), line(), [Partial()])])
    with pytest.raises(TypeError, match="is a DTensor"):
        gdcore.Optimizer(model.parameters(), gdcore.SGD())


def check_replicas_in_bfloat16():
    model = replicated(network(torch.bfloat16))
    train(model, gdcore.torch.AdamW(model.parameters(), state_dtype="int8"), range(4))
    own = torch.cat([tensor.to_local().detach().flatten() for tensor in model.parameters()])
    distributed.broadcast(first := own.clone(), 0)
    assert_same_bits(own, first)


def new_run(name, form):
    dtype, options = FORMATS[form]
    model = offloaded(network(dtype))
    settings = {"lr": 0.01} if name == "AdamW" else SETTINGS[name]
    return model, getattr(gdcore.torch, name)(model.parameters(), **settings, **options)


def check_checkpoints(folder):
    """The first processes to come save them, and must then restore them to the bit."""
    cases = [("AdamW", form, flat) for form in FORMATS for flat in (False, True)]
    cases += [(name, "8-bit state", True) for name in ("SGD", "NAdam", "ScheduleFree", "Prodigy")]
    saves = not (folder / "0").exists()
    distributed.barrier()
    for number, (name, form, flat) in enumerate(cases):
        path, options = folder / str(number), StateDictOptions(flatten_optimizer_state_dict=flat)

        def parts(model, optimizer, options=options):
            return dict(zip("mo", get_state_dict(model, optimizer, options=options), strict=True))

        if saves:
            train(*(run := new_run(name, form)), range(3))
            dcp.save(parts(*run), checkpoint_id=path)
            ends = train(*run, range(3, 6))[0]
            if distributed.get_rank() == 0:
                torch.save(ends, path / "ends.pt")
            distributed.barrier()
        dcp.load(saved := parts(*(run := new_run(name, form))), checkpoint_id=path)
        middle = [whole(tensor).float().clone() for tensor in saved["m"].values()]
        set_state_dict(
            *run, model_state_dict=saved["m"], optim_state_dict=saved["o"], options=options
        )
        found, expected = train(*run, range(3, 6))[0], torch.load(path / "ends.pt")
        if saves or form == "float32":
            assert_close(found, expected, rtol=0, atol=0 if saves else 1e-6)
        found, expected, middle = map(nn.utils.parameters_to_vector, (found, expected, middle))
        assert (found - expected).norm() < 0.2 * (expected - middle).norm(), (name, form)


def check_low_precision_and_torchs_checkpoints():
    twin = network(torch.float32)
    start = nn.utils.parameters_to_vector(twin.parameters()).detach()
    theirs = torch.optim.AdamW(twin.parameters(), lr=0.01)
    expected = nn.utils.parameters_to_vector(train(twin, theirs, range(4))[0])
    for form in FORMATS:
        model, optimizer = new_run("AdamW", form)
        found = nn.utils.parameters_to_vector(train(model, optimizer, range(4))[0])
        assert (found - expected).norm() < 0.15 * (expected - start).norm(), form

    # From whole tensors in torch's class to shards here, and on to shards in torch's.
    model = fsdp(copy.deepcopy(twin))
    ours = gdcore.torch.AdamW(model.parameters())
    ours.load_state_dict(theirs.state_dict())
    train(model, ours, [4])
    back = torch.optim.AdamW(model.parameters())
    back.load_state_dict(ours.state_dict())
    assert_close(train(model, back, [5]), train(twin, theirs, [4, 5]))


if __name__ == "__main__":
    rank, ranks, folder = int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3])
    torch.set_num_threads(1)
    meeting, patience = (folder / f"meeting-{ranks}").as_uri(), datetime.timedelta(seconds=100)
    distributed.init_process_group("gloo", meeting, patience, ranks, rank)
    if ranks > 1:
        check_every_class()
        check_lion_and_sparse_adam()
        check_refusals()
        check_replicas_in_bfloat16()
        check_low_precision_and_torchs_checkpoints()
    check_checkpoints(folder)
    distributed.destroy_process_group()
