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
_ROUNDING = 1e-12  # far above that of a rate or a momentum, and far below any that is meant
_arguments = functools.cache(table.arguments)


def constants(kind: type[FirstOrderRule], group: Group, keys: Mapping[str, str]) -> Constants:
    """Unchecked but for the rate's sign, since it is made at every step.

    `keys` has the group's key for each argument that the class takes; torch reads no other.
    """
    found: Constants = {"name": kind._kernel, "maximize": group.get("maximize", False)}
    for argument, settings in _arguments(kind._kernel).items():
        if (key := keys.get(argument)) not in group:
            continue
        if len(settings) == 1:
            found[settings[0].name] = _cleaned(group[key])
        else:
            found[settings[0].name], found[settings[1].name] = map(_cleaned, group[key])
    if found["lr"] < 0 and not _is_scheduled(group):  # type: ignore[operator]
        raise ValueError("lr must not be negative")
    return found


def rule(kind: type[FirstOrderRule], group: Group, keys: Mapping[str, str]) -> FirstOrderRule:
    """The same settings, checked, with the size of the rate."""
    for name in ("capturable", "differentiable"):
        if group.get(name):
            raise ValueError(f"gdcore.torch does not support {name}=True; use torch.optim for that")
    arguments: Group = {}
    for argument, settings in _arguments(kind._kernel).items():
        if (key := keys.get(argument)) in group:
            value = group[key]
            arguments[argument] = bool(value) if settings[0].is_flag else _plain(key, value)
    if _is_scheduled(group) and isinstance(arguments["lr"], float):
        arguments["lr"] = abs(arguments["lr"])
    return kind(**arguments)


def _is_scheduled(group: Group) -> bool:
    """A scheduler that runs past its end may give a negative rate, and torch steps at that."""
    return "initial_lr" in group


def _cleaned(value: Any) -> Any:
    """A schedule that ends at 0 or 1 may pass it by rounding."""
    if isinstance(value, float) and -_ROUNDING < value < 1 + _ROUNDING:
        return min(max(value, 0.0), 1.0)
    return value


def precision(group: Group, default: Precision) -> Precision:
    return dataclasses.replace(default, **{key: group[key] for key in FORMAT_KEYS if key in group})


def _plain(name: str, value: object) -> object:
    if isinstance(value, tuple | list):
        return tuple(_plain(name, each) for each in value)
    if isinstance(value, torch.Tensor) and value.numel() == 1:
        value = value.item()
    if isinstance(value, str) or callable(value):
        raise TypeError(f"{name} must be a number, not {value!r}; torch's schedulers can change it")
    return _cleaned(value)
