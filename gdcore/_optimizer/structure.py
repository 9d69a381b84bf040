"""An optimizer's array, or its tree of arrays, as a flat list."""

from collections.abc import Iterator, ValuesView
from typing import Any

from gdcore._data.containers import contents_of
from gdcore._data.nested import Branch, Leaf, Structure, walk
from gdcore._rules import FirstOrderRule


def read_tree(params: object) -> tuple[Structure, list[object]]:
    """Its structure and its arrays."""
    arrays: list[object] = []

    def add(label: str, array: object) -> Leaf:
        arrays.append(array)
        return Leaf((), False, "numpy")  # a `Parameter` knows its shape and type

    tree = walk("params", _listed(params), add)
    if not arrays:
        raise ValueError("params is empty")
    return tree, arrays


def flatten(tree: Structure, name: str, given: object) -> list[Any]:
    """None may stand for all the arrays of an inner container."""
    if given is None and isinstance(tree, Branch):
        raise TypeError(f"{name} is None, where params is a {tree.kind}")
    return tree.take_apart(name, _listed(given), lambda item: item is None, "params")


def spread(tree: Structure, name: str, given: object) -> list[Any]:
    """Like `flatten`, but one rule or rate may stand for all the arrays of any container."""
    return tree.take_apart(name, _listed(given), _is_one_setting, "params")


def _listed(given: object) -> object:
    is_view = type(given) not in (list, dict) and isinstance(given, Iterator | ValuesView)
    return list(given) if is_view else given  # type: ignore[call-overload]


def _is_one_setting(item: object) -> bool:
    """A user's own rule or schedule may be a dataclass. Equinox's containers are callable too."""
    contents = contents_of(item)
    if contents is None or isinstance(item, FirstOrderRule):
        return True
    return callable(item) and contents.make is None
