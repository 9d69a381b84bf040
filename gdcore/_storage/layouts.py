"""The stored name of each type and of each of its fields."""

import importlib
from collections.abc import Callable
from typing import NamedTuple


class StoredType(NamedTuple):
    name: str
    make: Callable[..., object]
    attributes: dict[str, str]  # by their stored names


BY_NAME: dict[str, StoredType] = {}
BY_TYPE: dict[type, StoredType] = {}
# The private progress of 0.2.0's compiled solvers. Without it, a run starts afresh from its x.
_DROPPED = {
    *("dual_state", "dual_progress", "dual_tally", "function_lbfgs_state", "function_progress"),
    *("lbfgs_iteration", "linear_lbfgs_state", "linear_progress", "working_set"),
}


def layout_named(name: str) -> StoredType:
    if name not in BY_NAME:  # a type is registered by its module, which may not be imported yet
        package = importlib.import_module("gdcore")
        for public in package.__all__:
            getattr(package, public)
    return BY_NAME[name]


def build(name: str, /, **fields: object) -> object:
    """An object, from stored names. A field that is left out takes its default."""
    if name in _DROPPED:
        return None
    layout = layout_named(name)
    return layout.make(**{layout.attributes[key]: value for key, value in fields.items()})
