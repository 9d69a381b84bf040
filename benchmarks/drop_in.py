"""`gdcore.torch` against the fastest form of each class that it replaces."""

import copy
import functools
from collections.abc import Callable, Iterator

import prodigyopt
import schedulefree
import torch
from torch import nn
from torch.nn.functional import cross_entropy

import gdcore.torch
from benchmarks.harness import Options, duration, print_table, race, require_agreement, versus

SIZES = {"1 million": (1_000_000, 50), "32 million": (32_000_000, 1)}  # and the calls in a turn
TENSORS = 16
# torch fuses only SGD, Adagrad and the Adams. For the others it has a loop and `foreach`.
UNFUSED = ("Adamax", "NAdam", "RAdam", "RMSprop", "Adadelta", "Rprop", "ASGD")
FORMS = {"loop": {"foreach": False}, "foreach": {"foreach": True}}

Maker = Callable[[list[nn.Parameter]], torch.optim.Optimizer]


def references(name: str) -> dict[str, Maker]:
    if name == "Prodigy":
        return {"loop": prodigyopt.Prodigy}
    cls = schedulefree.AdamWScheduleFree if name == "ScheduleFree" else getattr(torch.optim, name)
    return {form: functools.partial(cls, **options) for form, options in FORMS.items()}


def rule_row(name: str, size: str, rounds: int) -> list[str]:
    count, calls = SIZES[size]
    torch.manual_seed(0)
    start, gradient = torch.rand(2, TENSORS, count // TENSORS) - 0.5
    optimizers = {}
    for who, make in ({"gdcore": getattr(gdcore.torch, name)} | references(name)).items():
        params = [nn.Parameter(row.clone()) for row in start]
        for tensor, row in zip(params, gradient, strict=True):
            tensor.grad = row.clone()  # schedulefree writes to it
        optimizers[who] = make(params)
        getattr(optimizers[who], "train", lambda: None)()
        optimizers[who].step()
    firsts = {who: each.param_groups[0]["params"][0].detach() for who, each in optimizers.items()}
    require_agreement({who: float((x - start[0]).norm()) for who, x in firsts.items()}, 0.01)
    steps = {who: optimizer.step for who, optimizer in optimizers.items()}
    timings = race(steps, rounds if calls > 1 else min(rounds, 3), calls, warm_up=False)
    best = min(timings.keys() - {"gdcore"}, key=lambda who: timings[who].seconds)
    return [name, size, duration(timings["gdcore"].seconds), versus(timings, best), best]


def transformer() -> nn.Module:
    """Four layers of 12 tensors, with 793,088 parameters."""
    layers = (nn.TransformerEncoderLayer(128, 4, 512, 0.0, batch_first=True) for _ in range(4))
    return nn.Sequential(*layers)


def train(model: nn.Module, optimizer: torch.optim.Optimizer, tokens: torch.Tensor) -> None:
    optimizer.zero_grad()
    scores = model(nn.functional.one_hot(tokens[:, :-1], 128).float())
    cross_entropy(scores.flatten(0, 1), tokens[:, 1:].flatten()).backward()
    optimizer.step()


def cycle(optimizer: torch.optim.Optimizer) -> None:
    """Changes the settings that OneCycleLR does, without the time of the scheduler itself."""
    group = optimizer.param_groups[0]
    group["lr"], group["betas"] = group["lr"] * 0.9999, (group["betas"][0] * 0.9999, 0.999)
    optimizer.step()


def transformer_rows(rounds: int) -> Iterator[list[str]]:
    torch.manual_seed(0)
    start, tokens = transformer(), torch.randint(128, (8, 33))
    makers = {
        "gdcore": gdcore.torch.AdamW,
        "fused": functools.partial(torch.optim.AdamW, fused=True),
        "default": torch.optim.AdamW,
    }
    models = {who: copy.deepcopy(start) for who in makers}
    optimizers = {who: make(models[who].parameters()) for who, make in makers.items()}
    for who, model in models.items():
        train(model, optimizers[who], tokens)
    require_agreement(
        {w: float(m[0].linear1.weight.detach().norm()) for w, m in models.items()}, 1e-4
    )
    work = {
        "A whole step, on 256 tokens": (lambda w: train(models[w], optimizers[w], tokens), 5),
        "The optimizer's step": (lambda who: optimizers[who].step(), 40),
        "The same, with new settings each time": (lambda who: cycle(optimizers[who]), 40),
    }
    for name, (call, calls) in work.items():
        timings = race({who: functools.partial(call, who) for who in makers}, rounds, calls)
        peers = [versus(timings, who) for who in ("fused", "default")]
        yield [name, duration(timings["gdcore"].seconds), *peers]


def run(options: Options) -> None:
    cases = [(name, size) for size in SIZES for name in (*UNFUSED, "ScheduleFree", "Prodigy")]
    rows = (rule_row(*case, options.rounds) for case in cases if options.only in ", ".join(case))
    header = ["Rule", "Parameters", "gdcore", "The reference", "Its fastest form"]
    if options.only != "transformer":
        print_table("Rules that torch does not fuse", header, rows)
    if options.only in "transformer":
        header = ["Work", "gdcore", "torch, `fused=True`", "torch's default"]
        print_table("AdamW on a transformer", header, transformer_rows(options.rounds))
