"""Whether low precision trains as well as float32: the same runs in each format, three seeds."""

import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

import gdcore as gd
from benchmarks import fashion
from benchmarks.harness import Options, print_table
from benchmarks.transformer import Transformer

SEEDS = range(3)
FORMATS = {
    "float32": (torch.float32, {}),
    "bfloat16 state": (torch.float32, {"state_dtype": "bfloat16"}),
    "8-bit state": (torch.float32, {"state_dtype": "int8"}),
    "all in bfloat16": (torch.bfloat16, {"state_dtype": "bfloat16"}),
    "bfloat16 with masters": (torch.bfloat16, {"master_weights": True}),
}

Examples = tuple[torch.Tensor, torch.Tensor]  # inputs, and the classes to predict


class Task(NamedTuple):
    model: Callable[[], nn.Module]
    train: Examples
    test: Examples
    batch: int
    steps: int
    lr: float


def messages(folder: Path) -> Task:
    """The next character of text messages."""
    context = 32
    text = (folder / "text" / "SMSSpamCollection.txt").read_bytes()
    alphabet, codes = np.unique(np.frombuffer(text, np.uint8), return_inverse=True)
    windows = torch.tensor(codes).unfold(0, context + 1, context + 1)
    train, test = ((part[:, :-1], part[:, 1:]) for part in (windows[:-1000], windows[-1000:]))
    return Task(lambda: Transformer(len(alphabet), context, 48, 2), train, test, 16, 400, 5e-3)


def clothes(folder: Path) -> Task:
    def model() -> nn.Module:
        return nn.Sequential(nn.Linear(784, 100), nn.ReLU(), nn.Linear(100, 10))

    parts = fashion.load("train"), fashion.load("t10k")
    train, test = ((torch.from_numpy(X), torch.from_numpy(y)) for X, y in parts)
    return Task(model, train, test, 128, 1400, 2e-3)


TASKS = {"transformer": messages, "Fashion-MNIST": clothes}


def loss_of(model: nn.Module, inputs: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
    if inputs.is_floating_point():
        inputs = inputs.to(next(model.parameters()).dtype)
    return cross_entropy(model(inputs).float().flatten(0, -2), classes.flatten())


def final_loss(task: Task, seed: int, dtype: torch.dtype, options: dict[str, object]) -> float:
    """On the held-out examples. A seed gives each format the same start and the same batches."""
    torch.manual_seed(seed)
    model = task.model().to(dtype)
    rule = gd.AdamW(gd.schedules.Cosine(task.lr, steps=task.steps))
    optimizer = gd.Optimizer(model.parameters(), rule, clip_norm=1.0, seed=seed, **options)
    inputs, classes = task.train
    for rows in torch.randint(len(classes), (task.steps, task.batch)):
        model.zero_grad()
        loss_of(model, inputs[rows], classes[rows]).backward()
        optimizer.step([parameter.grad for parameter in model.parameters()])
    with torch.no_grad():
        return float(loss_of(model.float(), *task.test))


def table(options: Options) -> Iterator[list[str]]:
    for name, make in TASKS.items():
        if options.only in name:
            task, baseline = make(options.data), []
            for form, settings in FORMATS.items():
                losses = [final_loss(task, seed, *settings) for seed in SEEDS]
                baseline = baseline or losses
                changes = [f"{a / b - 1:+.2%}" for a, b in zip(losses, baseline, strict=True)]
                mean = statistics.mean(losses)
                change = f"{mean / statistics.mean(baseline) - 1:+.2%}"
                yield [name, form, f"{mean:.4f}", change, ", ".join(changes)]


def run(options: Options) -> None:
    header = ["Model", "Format", "Mean test loss", "Against float32", "By seed"]
    print_table("Training in low precision", header, table(options))
