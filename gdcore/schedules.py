"""Schedules for a rule's ``lr`` or ``momentum``.

A schedule is any function of the step k, counted from 0. Those here can also be compared,
pickled and saved with a result. After its end, a schedule holds its last value.
"""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, is_dataclass
from typing import Any, Self, dataclass_transform

import numpy as np

from gdcore import _checks
from gdcore._storage import storable
from gdcore._types import Array, Data, Rate

__all__ = [
    "Cosine",
    "Exponential",
    "InverseTime",
    "OneCycle",
    "Piecewise",
    "Ramp",
    "Step",
    "Warmup",
]

# By the names of the arguments. Any other is a number that is not negative.
_CHECKS: dict[str, Callable[[str, Any], object]] = {
    "every": lambda name, value: _checks.integer(name, value, 1),
    "steps": lambda name, value: None if value is None else _checks.integer(name, value),
    "restarts": _checks.flag,
    "pct_start": lambda name, value: _checks.number(name, value, 0, 1, "[]"),
    "div_factor": _checks.positive,
    "final_div_factor": _checks.positive,
    "then": lambda name, value: value if callable(value) else _checks.number(name, value),
}


@dataclass_transform(frozen_default=True)
@dataclass(frozen=True)
class _Schedule:
    def __init_subclass__(cls, stored_as: str = "") -> None:
        if stored_as:
            storable(stored_as)(dataclass(frozen=True)(cls))

    def __post_init__(self) -> None:
        for name, value in list(vars(self).items()):
            _checks.settle(self, **{name: _CHECKS.get(name, _checks.number)(name, value)})

    def __call__(self, step: Data) -> Data:
        """The value at a step, or the values at an array of steps."""
        with np.errstate(over="ignore", under="ignore"):
            values = self._at(np.asarray(step, np.float64))
        return values if np.ndim(values) else float(values)

    def _at(self, k: Array) -> Array:
        raise NotImplementedError

    def _spanning(self, steps: int) -> Self:
        """The schedule with any ``steps=None`` fitted to a run of this length."""
        unknown: dict[str, Any] = {"steps": steps} if getattr(self, "steps", 0) is None else {}
        return dataclasses.replace(self, **unknown)


def _values(rate: Rate, steps: Array) -> Array:
    """The values of a number, a built-in schedule or a user's function at some steps."""
    if isinstance(rate, _Schedule):
        return np.asarray(rate(steps))
    if not callable(rate):
        return np.full(steps.shape, rate)
    values = [rate(int(k)) for k in steps.flat]
    try:
        return np.array([float(value) for value in values]).reshape(steps.shape)
    except (TypeError, ValueError) as error:
        raise TypeError(f"a schedule must return a number: {error}") from None


def _spanning(rate: Rate, steps: int) -> Any:
    return rate._spanning(steps) if isinstance(rate, _Schedule) else rate


def _calls_user(setting: object) -> bool:
    """Whether a rate, or anything in a rule, is a function of the user's."""
    if callable(setting) and not isinstance(setting, _Schedule):
        return True
    return is_dataclass(setting) and any(map(_calls_user, vars(setting).values()))


def _known_length(schedule: _Schedule, steps: int | None) -> int:
    if steps is None:
        raise ValueError(
            f"{type(schedule).__name__} needs steps=; only minimize knows the length of a run"
        )
    return steps


def _half_cosine(start: float, end: float, fraction: Array) -> Array:
    return np.asarray(end + (start - end) * (1 + np.cos(np.pi * fraction)) / 2)


class Step(_Schedule, stored_as="step_schedule"):
    """``start * factor ** (k // every)``.

    Examples
    --------
    >>> gd.schedules.Step(1.0, every=10, factor=0.5)(25)
    0.25
    """

    start: float
    every: int
    factor: float = 0.1

    def _at(self, k: Array) -> Array:
        return np.asarray(self.start * self.factor ** (k // self.every))


class Exponential(_Schedule, stored_as="exponential_schedule"):
    """``start * factor ** k``.

    Examples
    --------
    >>> gd.schedules.Exponential(1.0, factor=0.5)(3)
    0.125
    """

    start: float
    factor: float

    def _at(self, k: Array) -> Array:
        return self.start * self.factor**k


class InverseTime(_Schedule, stored_as="inverse_time_schedule"):
    """``start / (1 + decay * k) ** power``.

    Examples
    --------
    >>> gd.schedules.InverseTime(1.0, decay=0.5)(6)
    0.25
    """

    start: float
    decay: float
    power: float = 1

    def _at(self, k: Array) -> Array:
        return self.start / (1 + self.decay * k) ** self.power


@dataclass(frozen=True)
class _Transition(_Schedule):
    start: float
    end: float = 0
    steps: int | None = None

    def _fraction(self, k: Array, *, repeat: bool = False) -> Array:
        steps = _known_length(self, self.steps)
        return _share(k % steps if repeat and steps else np.minimum(k, steps), steps)


class Ramp(_Transition, stored_as="ramp_schedule"):
    """A straight line from `start` to `end`. ``steps=None`` spans the `minimize` run.

    Examples
    --------
    >>> gd.schedules.Ramp(1.0, steps=4)([0, 1, 4, 9])
    array([1.  , 0.75, 0.  , 0.  ])
    """

    def _at(self, k: Array) -> Array:
        fraction = self._fraction(k)
        return np.where(fraction < 1, self.start + (self.end - self.start) * fraction, self.end)


class Cosine(_Transition, stored_as="cosine_schedule"):
    """Half a cosine from `start` to `end`, begun anew every `steps` if it `restarts`.

    ``steps=None`` spans the `minimize` run.

    Examples
    --------
    >>> gd.schedules.Cosine(1.0, steps=4)([0, 2, 4])
    array([1. , 0.5, 0. ])
    """

    restarts: bool = False

    def _at(self, k: Array) -> Array:
        return _half_cosine(self.start, self.end, self._fraction(k, repeat=self.restarts))


class OneCycle(_Schedule, stored_as="one_cycle_schedule"):
    """Smith's one cycle, as torch's ``OneCycleLR``: half a cosine up to `peak`, and one down.

    It starts at ``peak / div_factor``, rises for the share `pct_start` of the steps, and ends at
    its start over `final_div_factor`. ``steps=None`` spans the `minimize` run.

    Examples
    --------
    >>> gd.schedules.OneCycle(1.0, steps=10)([0, 2, 9]).round(9).tolist()
    [0.04, 1.0, 4e-06]
    """

    peak: float
    steps: int | None = None
    _: KW_ONLY
    pct_start: float = 0.3
    div_factor: float = 25.0
    final_div_factor: float = 1e4

    def _at(self, k: Array) -> Array:
        steps = _known_length(self, self.steps)
        start, top, last = self.peak / self.div_factor, self.pct_start * steps - 1, steps - 1
        k = np.minimum(k, max(last, 0))
        rise = _half_cosine(start, self.peak, _share(k, top))
        fall = _half_cosine(self.peak, start / self.final_div_factor, _share(k - top, last - top))
        return np.where(k <= top, rise, fall)


def _share(part: Array, whole: float) -> Array:
    return part / whole if whole > 0 else np.ones_like(part)


class Warmup(_Schedule, stored_as="warmup_schedule"):
    """Rises as ``(k + 1) / steps`` to the first value of `then`, which starts after it.

    Examples
    --------
    >>> gd.schedules.Warmup(gd.schedules.Ramp(1.0, steps=2), steps=2)([0, 1, 2, 3, 4])
    array([0.5, 1. , 1. , 0.5, 0. ])
    """

    then: Rate
    steps: int

    def __post_init__(self) -> None:
        _checks.integer("steps", self.steps)  # which no run can supply
        super().__post_init__()

    def _spanning(self, steps: int) -> Self:
        return dataclasses.replace(self, then=_spanning(self.then, max(steps - self.steps, 1)))

    def _at(self, k: Array) -> Array:
        rise = np.minimum((k + 1) / max(self.steps, 1), 1)
        return np.asarray(rise * _values(self.then, np.maximum(k - self.steps, 0)))


class Piecewise(_Schedule, stored_as="piecewise_schedule"):
    """The value of the last key at or below k. The first key is 0.

    Examples
    --------
    >>> gd.schedules.Piecewise({0: 1.0, 100: 0.1})([99, 100])
    array([1. , 0.1])
    """

    values: Mapping[int, float] | tuple[tuple[int, float], ...]

    def __post_init__(self) -> None:
        if not isinstance(self.values, Mapping | tuple):
            raise TypeError(f"Piecewise takes a dict from steps to values, not {self.values!r}")
        pairs = sorted(
            (_checks.integer("a step", step), _checks.number(f"the value at step {step}", value))
            for step, value in dict(self.values).items()
        )
        if not pairs or pairs[0][0] != 0:
            raise ValueError("Piecewise needs a value for step 0")
        _checks.settle(self, values=tuple(pairs))

    def _at(self, k: Array) -> Array:
        starts, values = np.transpose(list(dict(self.values).items()))
        return np.asarray(values[np.searchsorted(starts, k, side="right") - 1])
