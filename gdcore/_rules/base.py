"""What every first-order rule does with its row of the table in ``_kernels/rules``."""

import dataclasses
import functools
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np

from gdcore import _checks, schedules
from gdcore._binding import rules as table
from gdcore._types import Array, Rate

LearningRate: TypeAlias = Rate | Literal["auto"]
Constants: TypeAlias = dict[str, str | float]

_SCHEDULABLE = ("lr", "momentum")  # the loop takes these anew at each step
_arguments = functools.cache(table.arguments)


def defaults(kernel: str) -> dict[str, Any]:
    """The table's default for each argument of a rule's class."""
    return {
        name: tuple(each.default for each in settings) if len(settings) > 1 else settings[0].default
        for name, settings in _arguments(kernel).items()
    }


@dataclass(frozen=True)
class FirstOrderRule:
    """Frozen settings. A subclass names its row in `_kernel`, and declares the row's arguments."""

    _kernel: ClassVar[str]

    lr: LearningRate
    _: KW_ONLY
    weight_decay: float
    lazy: bool = False

    def __post_init__(self) -> None:
        checked = {
            name: _checked_argument(name, getattr(self, name), settings)
            for name, settings in _arguments(self._kernel).items()
        }
        _checks.settle(self, **checked, lazy=_checks.flag("lazy", self.lazy))
        if self.lazy:
            self._require_sparse_steps("lazy=True")
        if self.lr == "auto" and self._traits.adapts_lr:
            raise ValueError(f'{type(self).__name__} takes no lr="auto", as it adapts lr itself')

    def _require_sparse_steps(self, cause: str) -> None:
        if self._traits.averages or self._traits.measures_first:
            name = type(self).__name__
            raise ValueError(f"{cause}, but {name} must update every parameter at every step")

    @property
    def _kind(self) -> str:
        """Rules of one kind can take over each other's state."""
        variants = [
            f" with {name}"
            for name, settings in _arguments(self._kernel).items()
            if settings[0].changes_state and getattr(self, name)
        ]
        return self._kernel + "".join(variants)

    @property
    def _traits(self) -> table.Traits:
        return table.traits(self._constants())

    def _slots(self, dtype: np.dtype[np.generic]) -> dict[str, np.dtype[np.generic]]:
        """The name and type of each array of state, for parameters of a real type."""
        slots = table.slots(self._constants(), dtype.itemsize)
        return {slot.name: np.dtype(f"f{slot.itemsize}") for slot in slots}

    @property
    def _scalars(self) -> list[str]:
        """The names of the single numbers in its state."""
        return table.scalars(self._constants())

    @property
    def _velocities(self) -> list[str]:
        """The slots to zero for a restart."""
        return [slot.name for slot in table.slots(self._constants(), 8) if slot.is_velocity]

    @property
    def _scheduled(self) -> list[str]:
        return [name for name in _SCHEDULABLE if callable(getattr(self, name, None))]

    def _constants(self) -> Constants:
        """The settings that hold for every step, by their names in the table."""
        constants: Constants = {"name": self._kernel, "lazy": self.lazy}
        for name, settings in _arguments(self._kernel).items():
            value = getattr(self, name)
            if isinstance(value, tuple):
                constants.update(zip((each.name for each in settings), value, strict=True))
            elif isinstance(value, float | bool):
                constants[settings[0].name] = value
        return constants

    def _spanning(self, steps: int) -> Self:
        """The rule with each schedule that has no length of its own fitted to `steps`."""
        fitted = {name: schedules._spanning(getattr(self, name), steps) for name in self._scheduled}
        return dataclasses.replace(self, **fitted) if fitted else self

    def _value(self, name: str, step: int) -> float:
        """The checked value of "lr" or "momentum" at a step; 0 if the rule has no such setting."""
        value = getattr(self, name, 0.0)
        if not callable(value):
            return float(value)
        return _number(f"{name} at step {step}", value(step), _arguments(self._kernel)[name][0])

    def _values(self, name: str, first: int, count: int) -> Array:
        """The same for consecutive steps."""
        (setting,) = _arguments(self._kernel)[name]
        values = schedules._values(getattr(self, name), np.arange(first, first + count))
        for i in np.flatnonzero(~((values >= setting.low) & (values < setting.high))):
            _number(f"{name} at step {first + i}", values[i], setting)
        return values

    def _iterate(self, x: Array, slots: dict[str, Array], steps: int) -> Array:
        """A new array with the rule's answer after one step or more, which is not always θ."""
        return x.copy()

    def _signal_to_noise(self, slots: dict[str, Array], steps: int) -> Array:
        raise TypeError(f"signal_to_noise needs Adam, not {type(self).__name__}")


def _checked_argument(name: str, value: object, settings: list[table.Setting]) -> object:
    if len(settings) > 1:
        pair = zip(_checks.pair(name, value, "of numbers"), settings, strict=True)
        return tuple(_number(name, *each) for each in pair)
    if settings[0].is_flag:
        return _checks.flag(name, value)
    is_auto = name == "lr" and isinstance(value, str) and value == "auto"
    if is_auto or (name in _SCHEDULABLE and callable(value)):
        return value
    return _number(name, value, settings[0])


def _number(name: str, value: object, setting: table.Setting) -> float:
    return _checks.number(name, value, setting.low, setting.high, setting.ends)
