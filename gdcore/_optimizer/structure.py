"""An optimizer's array, or its tree of arrays, as a flat list and back."""

from collections.abc import Iterable, Iterator, ValuesView
from typing import Any, TypeAlias

from gdcore._data.containers import contents_of
from gdcore._data.nested import Branch, Leaf, walk
from gdcore._rules import FirstOrderRule

LikeParams: TypeAlias = Any  # a value for each array, in the user's own containers

_ANY_ARRAY = Leaf((), False, "numpy")  # a `Parameter` knows its shape and type


class Tree:
    def __init__(self, params: object) -> None:
        self.leaves: list[object] = []
        structure = walk("params", _listed(params), self._add)
        self._root = structure if isinstance(structure, Branch) else None
        self.is_lone = self._root is None
        if not self.leaves:
            raise ValueError("params is empty")

    def _add(self, label: str, leaf: object) -> Leaf:
        self.leaves.append(leaf)
        return _ANY_ARRAY

    def labels(self, name: str) -> list[str]:
        return list(self._root.labels(name)) if self._root else [name]

    def flatten(self, name: str, given: object) -> list[object]:
        """None may stand for all the arrays of an inner container."""
        if not self._root:
            return [given]
        if given is None:
            raise TypeError(f"{name} is None, where params is a {self._root.kind}")
        return self._root.take_apart(name, _listed(given), _is_none, "params")

    def spread(self, name: str, given: object) -> list[object]:
        """Like `flatten`, but one rule or rate may stand for all the arrays of any container."""
        if not self._root:
            return [given]
        return self._root.take_apart(name, _listed(given), _is_one_setting, "params")

    def rebuild(self, leaves: Iterable[object]) -> LikeParams:
        return self._root.assemble(iter(leaves)) if self._root else next(iter(leaves))

    def plain(self, leaves: Iterable[object]) -> LikeParams:
        """In dicts and lists alone, which any reader of checkpoints takes."""
        return self._root.assemble(iter(leaves), plain=True) if self._root else next(iter(leaves))


def _listed(given: object) -> object:
    is_view = type(given) not in (list, dict) and isinstance(given, Iterator | ValuesView)
    return list(given) if is_view else given  # type: ignore[call-overload]


def _is_none(item: object) -> bool:
    return item is None


def _is_one_setting(item: object) -> bool:
    """A user's own rule or schedule may be a dataclass. Equinox's containers are callable too."""
    contents = contents_of(item)
    if contents is None or isinstance(item, FirstOrderRule):
        return True
    return callable(item) and contents.make is None
