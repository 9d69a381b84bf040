"""What every first-order rule does with its row of the table in ``_kernels/rules``."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal, Self, TypeAlias, dataclass_transform

import numpy as np

from gdcore import _checks, schedules
from gdcore._binding.core import CompiledRule, Setting, Traits
from gdcore._storage import storable
from gdcore._types import Array, DType, Rate

LearningRate: TypeAlias = Rate | Literal["auto"]
Constants: TypeAlias = dict[str, Any]  # a rule's name in the table, and its arguments

PRESET: Any = None  # as a field's default, it stands for the table's
_SCHEDULABLE = ("lr", "momentum")  # the loop takes these anew at each step


@functools.cache
def arguments(kernel: str) -> dict[str, list[Setting]]:
    return CompiledRule({"name": kernel}).arguments


@dataclass_transform(frozen_default=True, kw_only_default=True)
@dataclass(frozen=True)
class FirstOrderRule:
    """Frozen settings. A subclass names its row, and declares the row's other arguments."""

    _kernel: ClassVar[str]

    lr: LearningRate = PRESET
    _: KW_ONLY
    weight_decay: float = PRESET
    lazy: bool = False

    def __init_subclass__(cls, kernel: str | None = None, stored_as: str = "") -> None:
        """Makes a dataclass whose fields, the inherited ones too, have the defaults of the row."""
        if kernel:
            inherited = {each.name: each.type for each in dataclasses.fields(cls)}
            cls._kernel, cls.__annotations__ = kernel, inherited | inspect.get_annotations(cls)
            for name, settings in arguments(kernel).items():
                presets = tuple(each.default for each in settings)
                default = presets if len(presets) > 1 else presets[0]
                setattr(cls, name, dataclasses.field(default=default, kw_only=name != "lr"))
            storable(stored_as or kernel)(dataclass(frozen=True, kw_only=True)(cls))

    def __post_init__(self) -> None:
        given = {name: getattr(self, name) for name in arguments(self._kernel)}
        checked = checked_arguments(self._kernel, given, _checked_setting)
        _checks.settle(self, **checked, lazy=_checks.flag("lazy", self.lazy))
        if self.lazy and not self._compiled().can_skip_parameters:
            raise self._needs_every_parameter("lazy=True")
        if self.lr == "auto" and self._traits.adapts_lr:
            raise ValueError(f'{type(self).__name__} takes no lr="auto", as it adapts lr itself')

    def _needs_every_parameter(self, cause: str) -> ValueError:
        name = type(self).__name__
        return ValueError(f"{cause}, but {name} must update every parameter at every step")

    def _compiled(self) -> CompiledRule:
        return CompiledRule(self._constants())

    @property
    def _kind(self) -> str:
        return self._compiled().kind

    @property
    def _traits(self) -> Traits:
        return self._compiled().traits

    def _slots(self, dtype: DType) -> dict[str, DType]:
        """The name and type of each array of state, for parameters of a real type."""
        return dict.fromkeys(self._compiled().slots, dtype)

    @property
    def _velocities(self) -> list[str]:
        """The slots to zero for a restart."""
        return [name for name, slot in self._compiled().slots.items() if slot["is_velocity"]]

    @property
    def _scheduled(self) -> list[str]:
        return [name for name in _SCHEDULABLE if callable(getattr(self, name, None))]

    def _constants(self) -> Constants:
        """The settings that hold for every step."""
        given = {name: getattr(self, name) for name in arguments(self._kernel)}
        constants = {name: value for name, value in given.items() if not callable(value)}
        return constants | {"name": self._kernel, "lazy": self.lazy}

    def _spanning(self, steps: int) -> Self:
        """The rule with each schedule that has no length of its own fitted to `steps`."""
        fitted = {name: schedules._spanning(getattr(self, name), steps) for name in self._scheduled}
        return dataclasses.replace(self, **fitted) if fitted else self

    def _value(self, name: str, step: int) -> float:
        """The checked value of "lr" or "momentum" at a step; 0 if the rule has no such setting."""
        value = getattr(self, name, 0.0)
        if not callable(value):
            return float(value)
        return _number(f"{name} at step {step}", value(step), arguments(self._kernel)[name][0])

    def _values(self, name: str, first: int, count: int) -> Array:
        """The same for consecutive steps."""
        (setting,) = arguments(self._kernel)[name]
        values = schedules._values(getattr(self, name), np.arange(first, first + count))
        for i in np.flatnonzero(~((values >= setting.low) & (values < setting.high))):
            _number(f"{name} at step {first + i}", values[i], setting)
        return values

    def _signal_to_noise(self, slots: dict[str, Array], steps: int) -> Array:
        raise TypeError(f"signal_to_noise needs Adam, not {type(self).__name__}")


def checked_arguments(
    kernel: str, given: Constants, check: Callable[[str, Any, Setting], object]
) -> Constants:
    """`check` gets each setting's value, with the name of the argument that holds it."""
    checked = dict(given)
    for name, settings in arguments(kernel).items():
        if name in given and len(settings) == 1:
            checked[name] = check(name, given[name], settings[0])
        elif name in given:
            pair = zip(_checks.pair(name, given[name], "of numbers"), settings, strict=True)
            checked[name] = tuple(check(name, *each) for each in pair)
    return checked


def _checked_setting(name: str, value: object, setting: Setting) -> object:
    if setting.is_flag:
        return _checks.flag(name, value)
    is_auto = name == "lr" and isinstance(value, str) and value == "auto"
    if is_auto or (name in _SCHEDULABLE and callable(value)):
        return value
    return _number(name, value, setting)


def _number(name: str, value: object, setting: Setting) -> float:
    return _checks.number(name, value, setting.low, setting.high, setting.ends)
