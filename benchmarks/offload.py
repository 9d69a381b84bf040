"""AdamW on tensors that something else manages: FSDP2's shards, and weights that keep moving."""

import functools
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import torch
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import CPUOffloadPolicy, fully_shard

import gdcore.torch
from benchmarks.harness import (
    PAUSE,
    Options,
    Timing,
    duration,
    print_table,
    race,
    require_agreement,
    versus,
)

FUSED = functools.partial(torch.optim.AdamW, fused=True)


def sharded_model() -> nn.Module:
    """100 matrices of a million parameters, with their gradients, all on this one rank."""
    torch.manual_seed(0)
    model = nn.Sequential(*(nn.Linear(1000, 1000, bias=False) for _ in range(100)))
    mesh, policy = init_device_mesh("cpu", (1,)), CPUOffloadPolicy(pin_memory=False)
    for part in (*model, model):
        fully_shard(part, mesh=mesh, offload_policy=policy)
    for tensor in model.parameters():
        tensor.grad = tensor.detach().sin()
    return model


def sharded_rows(rounds: int) -> Iterator[list[str]]:
    model = sharded_model()
    first = next(model.parameters()).detach().to_local()
    for name, state_dtype in {"float32": None, "bfloat16": "bfloat16"}.items():
        ours = gdcore.torch.AdamW(model.parameters(), state_dtype=state_dtype)
        steps, moves = {"gdcore": ours.step, "fused": FUSED(model.parameters()).step}, {}
        for who, step in steps.items():
            before = first.clone()
            step()
            moves[who] = float((first - before).norm())
        require_agreement(moves, 1e-3)
        timings = race(steps, rounds, 3, warm_up=False)
        yield [
            f"FSDP2, {name} state",
            duration(timings["gdcore"].seconds),
            versus(timings, "fused"),
        ]


def step_after_clamping(optimizer: torch.optim.Optimizer) -> float:
    """The seconds of the step alone."""
    for tensor in optimizer.param_groups[0]["params"]:
        tensor.data = tensor.data.clamp(-3, 3)
    start = time.perf_counter()
    optimizer.step()
    return time.perf_counter() - start


def moving_row(rounds: int) -> list[str]:
    optimizers, starts = {}, torch.randn(200, 64, 64)
    for who, make in {"gdcore": gdcore.torch.AdamW, "fused": FUSED}.items():
        tensors = [nn.Parameter(start.clone()) for start in starts]
        for tensor in tensors:
            tensor.grad = tensor.detach().sin()
        optimizers[who] = make(tensors)
    times: dict[str, list[float]] = {who: [] for who in optimizers}
    for _ in range(rounds):
        for who, optimizer in optimizers.items():
            time.sleep(PAUSE)
            times[who] += [step_after_clamping(optimizer) for _ in range(30)]
    ends = {who: each.param_groups[0]["params"][0].detach() for who, each in optimizers.items()}
    require_agreement({who: float(end.norm()) for who, end in ends.items()}, 1e-4)
    timings = {who: Timing(median(each), None) for who, each in times.items()}
    name = "200 tensors of 4,096, with new `.data` at each step"
    return [name, duration(timings["gdcore"].seconds), versus(timings, "fused")]


def run(options: Options) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    with tempfile.TemporaryDirectory() as folder:
        distributed.init_process_group("gloo", Path(folder, "store").as_uri(), world_size=1, rank=0)
        rows = [*sharded_rows(options.rounds)] if options.only in "FSDP2" else []
        distributed.destroy_process_group()
    rows += [moving_row(options.rounds)] if options.only in "200 tensors" else []
    print_table("AdamW on managed tensors", ["Work", "gdcore", "torch, `fused=True`"], rows)
