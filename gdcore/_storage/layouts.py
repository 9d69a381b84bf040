"""The stored name of each type and of each of its fields."""

from collections.abc import Callable
from typing import NamedTuple


class Layout(NamedTuple):
    name: str
    make: Callable[..., object]
    attributes: dict[str, str]  # by their stored names


BY_NAME: dict[str, Layout] = {}
BY_TYPE: dict[type, Layout] = {}


def build(name: str, /, **fields: object) -> object:
    """An object, from stored names. A field that is left out takes its default."""
    layout = BY_NAME[name]
    return layout.make(**{layout.attributes[key]: value for key, value in fields.items()})
