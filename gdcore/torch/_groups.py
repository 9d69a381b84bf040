"""A parameter group's settings, as those of one of gdcore's rules."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import torch

from gdcore import _checks
from gdcore._binding.core import Setting
from gdcore._optimizer.precision import Precision
from gdcore._rules.base import Constants, arguments

Group: TypeAlias = dict[str, Any]  # torch's dict of parameters and settings

FORMAT_KEYS = ("state_dtype", "master_weights")
_ROUNDING = 1e-12  # far above that of a rate or a momentum, and far below any that is meant


def constants(kernel: str, group: Group, keys: Mapping[str, str]) -> Constants:
    """Checked. `keys` has the key of each argument that the class takes; torch reads no other."""
    for name in ("capturable", "differentiable"):
        if group.get(name):
            raise ValueError(f"gdcore.torch does not support {name}=True; use torch.optim for that")
    found: Constants = {"name": kernel, "maximize": group.get("maximize", False)}
    for argument, settings in arguments(kernel).items():
        if (key := keys.get(argument)) not in group:
            continue
        if len(settings) == 1:
            found[settings[0].name] = _number(group, key, group[key], settings[0])
        else:
            for setting, value in zip(
                settings, _checks.pair(key, group[key], "of numbers"), strict=True
            ):
                found[setting.name] = _number(group, key, value, setting)
    return found


def _number(group: Group, key: str, value: Any, setting: Setting) -> float:
    if setting.is_flag:
        return bool(value)
    if type(value) in (float, int) and (
        setting.low < value < setting.high or value == setting.default
    ):
        return float(value)  # as nearly always, and this runs at every step
    if isinstance(value, torch.Tensor) and value.numel() == 1:
        value = value.item()
    if isinstance(value, str) or callable(value):
        raise TypeError(f"{key} must be a number, not {value!r}; torch's schedulers can change it")
    if isinstance(value, float) and -_ROUNDING < value < 1 + _ROUNDING:
        value = min(max(value, 0.0), 1.0)  # a schedule that ends at 0 or 1 may pass it by rounding
    # A scheduler that runs past its end may give a negative rate, and torch steps at that.
    low = -math.inf if key == "lr" and "initial_lr" in group else setting.low
    return _checks.number(key, value, low, setting.high, setting.ends)


def precision(group: Group, default: Precision) -> Precision:
    return dataclasses.replace(default, **{key: group[key] for key in FORMAT_KEYS if key in group})
