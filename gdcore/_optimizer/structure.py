"""One array, a list of arrays or a dict of arrays, as a flat list and back."""

from collections.abc import Hashable, Iterator, Mapping, ValuesView
from typing import TypeAlias, TypeVar

T = TypeVar("T")
LikeParams: TypeAlias = T | list[T] | dict[Hashable, T]

_LISTS = (list, tuple, Iterator, ValuesView)


class Structure:
    def __init__(self, params: object) -> None:
        self._keys = list(params) if isinstance(params, Mapping) else None
        self.single = self._keys is None and not isinstance(params, _LISTS)
        if isinstance(params, Mapping):
            params = params.values()
        self.leaves: list[object] = list(params) if isinstance(params, _LISTS) else [params]
        if not self.leaves:
            raise ValueError("params is empty")

    def label(self, name: str, i: int) -> str:
        return name if self.single else f"{name}[{(self._keys[i] if self._keys else i)!r}]"

    def flatten(self, name: str, given: object) -> list[object]:
        if self.single:
            return [given]
        if self._keys:
            if not isinstance(given, Mapping):
                raise TypeError(f"{name} must be a dict like params, not {type(given).__name__}")
            if len(given) != len(self._keys) or any(key not in given for key in self._keys):
                raise ValueError(f"{name} has the keys {list(given)}, but params has {self._keys}")
            return [given[key] for key in self._keys]
        if not isinstance(given, _LISTS):
            raise TypeError(f"{name} must be a list like params, not {type(given).__name__}")
        leaves = list(given)
        if len(leaves) != len(self.leaves):
            raise ValueError(f"{name} has {len(leaves)} items, but params has {len(self.leaves)}")
        return leaves

    def spread(self, name: str, given: object) -> list[object]:
        """Like `flatten`, but one value may stand for all."""
        if isinstance(given, (Mapping, *_LISTS)):
            return self.flatten(name, given)
        return [given] * len(self.leaves)

    def rebuild(self, leaves: list[T]) -> LikeParams[T]:
        if self._keys:
            return dict(zip(self._keys, leaves, strict=True))
        return leaves[0] if self.single else leaves
