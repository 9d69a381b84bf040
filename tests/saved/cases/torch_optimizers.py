"""The checkpoints of `gdcore.torch`: state dicts and whole optimizers, through `torch.save`."""

import io

import torch

import gdcore.torch
from tests.saved.cases.case import NOISY, SINGLE, Case, gradients, noise

OPTIONS = {
    "SGD": {"momentum": 0.9},
    "Adagrad": {},
    "RMSprop": {"momentum": 0.5},
    "Adam": {},
    "AdamW": {"amsgrad": True, "clip_norm": 2.0},
    "SparseAdam": {},
    "Adamax": {},
    "NAdam": {},
    "RAdam": {},
    "Adadelta": {"lr": 1.0, "eps": 1e-2},
    "Rprop": {},
    "ASGD": {"t0": 1},
    "Lion": {},
    "ScheduleFree": {"warmup_steps": 2},
    "Prodigy": {"lr": 1.0, "d0": 0.05},
}
FORMATS = {
    "float32": (torch.float32, {}),
    "bfloat16-state": (torch.float32, {"state_dtype": "bfloat16"}),
    "int8-state": (torch.float32, {"state_dtype": "int8"}),
    "bfloat16": (torch.bfloat16, {}),
    "float16-master": (torch.float16, {"master_weights": True}),
}


def take_steps(optimizer, after_the_save):
    """Returns how far the weights have moved."""
    [weights] = optimizer.param_groups[0]["params"]
    before = weights.detach().double()
    for gradient in gradients(weights.numel())[after_the_save]:
        gradient = torch.tensor(gradient, dtype=weights.dtype).view_as(weights)
        is_sparse = isinstance(optimizer, torch.optim.SparseAdam)
        weights.grad = gradient.to_sparse(1) if is_sparse else gradient
        optimizer.step()
    optimizer.zero_grad()
    return (weights.detach().double() - before).numpy()


def case(name, form, whole):
    dtype, precision = FORMATS[form]

    def build(weights):
        return getattr(gdcore.torch, name)([weights], **{"lr": 0.1} | OPTIONS[name] | precision)

    def write():
        start = noise(100 if name == "Adam" else 4, 3) / 16
        weights = torch.nn.Parameter(torch.tensor(start, dtype=dtype))
        take_steps(optimizer := build(weights), False)
        torch.save(optimizer if whole else (weights, optimizer.state_dict()), file := io.BytesIO())
        return file.getvalue()

    def use(stored):
        optimizer = torch.load(io.BytesIO(stored), weights_only=not whole)
        if not whole:
            weights, state = optimizer
            (optimizer := build(weights)).load_state_dict(state)
        return [take_steps(optimizer, True)]

    return Case(write, use, SINGLE if form == "float32" else NOISY)


CASES = {
    f"{kind}/{name}/{form}": case(name, form, whole=kind == "pickle")
    for kind in ("state-dict", "pickle")
    for name in OPTIONS
    for form in FORMATS
}
