"""Checks of scalar arguments. Each returns the value as a plain Python object."""

import math
import numbers
from collections.abc import Collection
from typing import TypeVar

import numpy as np

from gdcore._types import Data

T = TypeVar("T")

LARGEST_COUNT = 2**62


def number(
    name: str, value: object, low: float = 0, high: float = math.inf, ends: str = "[)"
) -> float:
    """A finite number in an interval; `ends` are its brackets."""
    value = _unwrapped(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    value = float(value)
    above = value >= low if ends[0] == "[" else value > low
    below = value <= high if ends[1] == "]" else value < high
    if not (above and below and math.isfinite(value)):
        raise ValueError(f"{name} must lie in {ends[0]}{low:g}, {high:g}{ends[1]}, not {value!r}")
    return float(value)


def positive(name: str, value: object) -> float:
    return number(name, value, ends="()")


def integer(name: str, value: object, low: int = 0, high: int = LARGEST_COUNT) -> int:
    value = _unwrapped(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < low:
        raise ValueError(f"{name} must be at least {low}, not {value}")
    if int(value) > high:
        raise ValueError(f"{name} must be at most {high}, not {value}")
    return int(value)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(name: str, value: T, choices: Collection[T]) -> T:
    value = _unwrapped(value)
    if not any(isinstance(value, type(each)) and value == each for each in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def pair(name: str, value: Data, meaning: str) -> tuple[Data, Data]:
    try:
        first, second = value
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a pair {meaning}, not {value!r}") from None
    return first, second


def settle(frozen: object, **values: object) -> None:
    """Store checked values in a frozen dataclass."""
    for name, value in values.items():
        object.__setattr__(frozen, name, value)


def _unwrapped(value: Data) -> Data:
    """A NumPy scalar, or an array or tensor without axes, as a Python scalar."""
    return value.item() if getattr(value, "shape", None) == () else value
