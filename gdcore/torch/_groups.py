"""A parameter group's settings, as those of one of gdcore's rules."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import torch

from gdcore import _checks
from gdcore._binding.core import CompiledRule, Setting
from gdcore._optimizer.precision import Precision
from gdcore._rules.base import Constants, checked_arguments

Group: TypeAlias = dict[str, Any]  # torch's dict of parameters and settings

FORMAT_KEYS = ("state_dtype", "master_weights")
_ROUNDING = 1e-12  # far above that of a rate or a momentum, and far below any that is meant


def compiled(constants: Constants, group: Group, keys: Mapping[str, str]) -> CompiledRule:
    """The rule with the group's settings, checked, unless `constants` has others.

    `keys` has the key of each argument that the class takes; torch reads no other.
    """
    for name in ("capturable", "differentiable"):
        if group.get(name):
            raise ValueError(f"gdcore.torch does not support {name}=True; use torch.optim for that")
    given = {name: group[key] for name, key in keys.items() if key in group} | constants
    if (rule := CompiledRule(given)).is_plain:  # as nearly always, and this runs at every step
        return rule

    def number(name: str, value: Any, setting: Setting) -> float:
        key = keys.get(name, name)
        if setting.is_flag:
            return bool(value)
        if isinstance(value, torch.Tensor) and value.numel() == 1:
            value = value.item()
        if isinstance(value, str) or callable(value):
            raise TypeError(
                f"{key} must be a number, not {value!r}; torch's schedulers can change it"
            )
        if isinstance(value, float) and -_ROUNDING < value < 1 + _ROUNDING:
            value = min(max(value, 0.0), 1.0)  # a schedule may pass its end of 0 or 1 by rounding
        # A scheduler that runs past its end may give a negative rate, and torch steps at that.
        low = -math.inf if key == "lr" and "initial_lr" in group else setting.low
        return _checks.number(key, value, low, setting.high, setting.ends)

    return CompiledRule(checked_arguments(given["name"], given, number))


def precision(group: Group, default: Precision) -> Precision:
    return dataclasses.replace(default, **{key: group[key] for key in FORMAT_KEYS if key in group})
