"""Checks of what a file held, before anything computes with it."""

import functools
from collections.abc import Callable
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from gdcore._storage.layouts import BY_TYPE

_annotations: Callable[[type], dict[str, object]] = functools.cache(get_type_hints)


def validate(value: object) -> None:
    """Raises `ValueError` unless every field, at any depth, is as its class declares."""
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            validate(item)
    elif type(value) in BY_TYPE:
        for key, name in BY_TYPE[type(value)].attributes.items():
            item, annotation = vars(value)[name], _annotations(type(value))[name]
            is_count = annotation in (int, int | None) and isinstance(item, int)
            if not _conforms(item, annotation) or (is_count and not 0 <= item < 2**64):
                raise ValueError(f"{key} cannot be {item!r:.80}")
            validate(item)
        if hasattr(value, "_validate"):
            value._validate()


def require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} do not agree")


def _conforms(value: object, annotation: object) -> bool:
    kind, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if kind in (Union, UnionType):
        return any(_conforms(value, each) for each in arguments)
    if kind is Literal:
        return value in arguments
    if kind is Any or not isinstance(kind, type) or getattr(kind, "_is_protocol", False):
        return True
    if not isinstance(value, int | float if kind is float else kind):
        return False
    if not (arguments and isinstance(value, list | tuple | dict)):
        return True
    if isinstance(value, dict):
        return all(_conforms(item, arguments[1]) for item in value.values())
    if isinstance(value, list) or arguments[-1] is ...:
        return all(_conforms(item, arguments[0]) for item in value)
    return len(value) == len(arguments) and all(map(_conforms, value, arguments))
