"""A parameter group's settings, as those of one of gdcore's rules."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, TypeAlias

import torch

from gdcore._binding import rules as table
from gdcore._optimizer.precision import Precision
from gdcore._rules import FirstOrderRule
from gdcore._rules.base import Constants

Group: TypeAlias = dict[str, Any]  # torch's dict of parameters and settings

FORMAT_KEYS = ("state_dtype", "master_weights")
_arguments = functools.cache(table.arguments)


def constants(kind: type[FirstOrderRule], group: Group, renamed: Mapping[str, str]) -> Constants:
    """Unchecked, since it is made at every step. `renamed` has torch's keys where they differ."""
    found: Constants = {"name": kind._kernel, "maximize": group.get("maximize", False)}
    for argument, settings in _arguments(kind._kernel).items():
        if (key := renamed.get(argument, argument)) not in group:
            continue
        if len(settings) == 1:
            found[settings[0].name] = group[key]
        else:
            found[settings[0].name], found[settings[1].name] = group[key]
    return found


def rule(kind: type[FirstOrderRule], group: Group, renamed: Mapping[str, str]) -> FirstOrderRule:
    """The same settings, checked."""
    for name in ("capturable", "differentiable"):
        if group.get(name):
            raise ValueError(f"gdcore.torch does not support {name}=True; use torch.optim for that")
    arguments: Group = {}
    for argument, settings in _arguments(kind._kernel).items():
        if (key := renamed.get(argument, argument)) in group:
            value = group[key]
            arguments[argument] = bool(value) if settings[0].is_flag else _plain(key, value)
    return kind(**arguments)


def precision(group: Group, default: Precision) -> Precision:
    return dataclasses.replace(default, **{key: group[key] for key in FORMAT_KEYS if key in group})


def _plain(name: str, value: object) -> object:
    if isinstance(value, tuple | list):
        return tuple(_plain(name, each) for each in value)
    if isinstance(value, torch.Tensor) and value.numel() == 1:
        return value.item()
    if isinstance(value, str) or callable(value):
        raise TypeError(f"{name} must be a number, not {value!r}; torch's schedulers can change it")
    return value
