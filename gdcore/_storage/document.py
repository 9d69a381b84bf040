"""Objects as a document: a tree of JSON's types, which has only stored names in it."""

from collections.abc import Callable
from typing import cast

import numpy as np

from gdcore._storage import version1
from gdcore._storage.layouts import BY_TYPE, build

VERSION = 2


def encode(value: object, leaf: Callable[[object], object]) -> object:
    """`leaf` gives the node for an array, and for any other object that has no layout."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, int | float | str):
        return value
    if type(value) is list:
        return [encode(item, leaf) for item in value]
    if type(value) is tuple:
        return {"tuple": [encode(item, leaf) for item in value]}
    if type(value) is dict and all(isinstance(key, str) for key in value):
        return {"dict": {key: encode(item, leaf) for key, item in value.items()}}
    if layout := BY_TYPE.get(type(value)):
        state = cast(dict[str, object], value.__getstate__())
        fields = {key: encode(state[name], leaf) for key, name in layout.attributes.items()}
        return {"type": layout.name, "fields": fields}
    return leaf(value)


def decode(version: int, content: object, leaf: Callable[[dict[str, object]], object]) -> object:
    """The reverse of `encode`, for a document of this or an earlier version."""
    make = version1.upgrade if version == 1 else build

    def visit(node: object) -> object:
        match node:
            case list():
                return [visit(item) for item in node]
            case {"tuple": list(items)}:
                return tuple(visit(item) for item in items)
            case {"dict": dict(items)}:
                return {key: visit(item) for key, item in items.items()}
            case {"type": str(name), "fields": dict(fields)}:
                return make(name, **{key: visit(item) for key, item in fields.items()})
            case dict():
                return leaf(node)
        return node

    return visit(content)


def refuse_newer(source: object, version: int) -> None:
    if version > VERSION:
        raise ValueError(
            f"{source} has format version {version}, newer than this gdcore's {VERSION}; "
            "upgrade gdcore"
        )
