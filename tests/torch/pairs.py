"""An optimizer of gdcore.torch beside the class that it replaces."""

import io

import pytest
import torch

import gdcore.torch

SETTINGS = {
    "SGD": {"lr": 0.1, "momentum": 0.9, "dampening": 0.2},
    "Adam": {"lr": 0.1, "amsgrad": True},
    "AdamW": {"lr": 0.1},
    "Adamax": {},
    "NAdam": {},
    "RAdam": {"betas": (0.9, 0.9)},
    "RMSprop": {"momentum": 0.5, "centered": True},
    "Adagrad": {"initial_accumulator_value": 0.1},
    "Adadelta": {},
    "Rprop": {},
    "ASGD": {"t0": 2},
    "ScheduleFree": {"lr": 0.1, "warmup_steps": 3, "weight_decay": 0.1},
    "Prodigy": {"d0": 1e-2, "use_bias_correction": True},
}


def original(name):
    if name == "ScheduleFree":
        return pytest.importorskip("schedulefree").AdamWScheduleFree
    if name == "Prodigy":
        return pytest.importorskip("prodigyopt").Prodigy
    return getattr(torch.optim, name)


def both(name):
    return getattr(gdcore.torch, name), original(name)


def weights(dtype=torch.float32):
    """Contiguous, channels-last, transposed, strided, without axes and empty."""
    generator = torch.Generator().manual_seed(0)
    shapes = [(30, 20), (4, 3, 2, 5), (3, 7), (6, 4), (), (0, 2)]
    a, b, c, d, *rest = (torch.randn(shape, generator=generator).to(dtype) for shape in shapes)
    tensors = [a, b.contiguous(memory_format=torch.channels_last), c.T, d[:, ::2], *rest]
    return [torch.nn.Parameter(tensor) for tensor in tensors]


def parameters(optimizer):
    return [tensor for group in optimizer.param_groups for tensor in group["params"]]


def take(optimizer, steps):
    """Noisy steps down a bowl. The noise depends on the step's number alone."""
    if hasattr(optimizer, "train"):
        optimizer.train()
    for step in steps:
        generator = torch.Generator().manual_seed(step)
        for tensor in parameters(optimizer):
            noise = torch.randn(tensor.shape, generator=generator)
            tensor.grad = (noise + tensor.detach()).to(tensor.dtype)
        optimizer.step()
    return parameters(optimizer)


def through_a_file(saved):
    file = io.BytesIO()
    torch.save(saved, file)
    file.seek(0)
    return torch.load(file)


def assert_same_bits(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
