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
    name: str, value: Data, low: float = 0, high: float = math.inf, ends: str = "[)"
) -> float:
    """A finite number in an interval; `ends` are its brackets."""
    if type(value) not in (float, int):  # for which the general test is needlessly slow
        value = _of_kind(name, value, numbers.Real, "a number")
    given = float(value)
    above = given >= low if ends[0] == "[" else given > low
    below = given <= high if ends[1] == "]" else given < high
    if not (above and below and math.isfinite(given)):
        raise ValueError(f"{name} must lie in {ends[0]}{low:g}, {high:g}{ends[1]}, not {given!r}")
    return given


def positive(name: str, value: object) -> float:
    return number(name, value, ends="()")


def integer(name: str, value: object, low: int = 0, high: int = LARGEST_COUNT) -> int:
    if type(value) is not int:
        value = int(_of_kind(name, value, numbers.Integral, "an integer"))
    if value < low:
        raise ValueError(f"{name} must be at least {low}, not {value}")
    if value > high:
        raise ValueError(f"{name} must be at most {high}, not {value}")
    return value


def flag(name: str, value: object) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(name: str, value: T, choices: Collection[T]) -> T:
    value = _unwrapped(value)
    for each in choices:
        if isinstance(value, type(each)) and value == each:
            return value
    raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def pair(name: str, value: Data, meaning: str) -> tuple[Data, Data]:
    try:
        first, second = value
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a pair {meaning}, not {value!r}") from None
    return first, second


def settle(frozen: object, **values: object) -> None:
    """Store checked values in a frozen dataclass."""
    vars(frozen).update(values)


def _of_kind(name: str, value: object, kind: type, noun: str) -> Data:
    value = _unwrapped(value)
    if isinstance(value, bool) or not isinstance(value, kind):
        raise TypeError(f"{name} must be {noun}, not {value!r}")
    return value


def _unwrapped(value: Data) -> Data:
    """A NumPy scalar, or an array or tensor without axes, as a Python scalar."""
    return value.item() if getattr(value, "shape", None) == () else value
