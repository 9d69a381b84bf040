"""Parameters in nested dicts, lists and tuples of arrays, as one flat vector and back."""

import collections
import functools
import importlib
import math
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

from gdcore._data.arrays import as_floats
from gdcore._storage import storable
from gdcore._storage.validation import require
from gdcore._types import Array, Data, DType


@storable("nested_leaf", "shape is_float32 library")
@dataclass(frozen=True)
class Leaf:
    shape: tuple[int, ...]
    is_float32: bool
    library: Literal["numpy", "jax", "torch"]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def rebuild(self, flat: Array) -> Data:
        array = flat.astype(np.float32 if self.is_float32 else np.float64, copy=False)
        array = array.reshape(self.shape)
        if self.library == "torch":
            return importlib.import_module("torch").from_numpy(array)
        if self.library == "jax":
            return importlib.import_module("jax.numpy").array(array)
        return array

    def _validate(self) -> None:
        require(min(self.shape, default=0) >= 0, "an array's shape and its size")


@storable("nested_branch", "kind keys children")
@dataclass
class Branch:
    """One container. A file holds no class, so a named tuple from a file gets a new one."""

    kind: Literal["dict", "list", "tuple", "namedtuple"]
    keys: list[object]  # positions, for a list or a plain tuple
    children: list["Node"]
    tuple_type: Callable[..., object] | None = field(default=None, init=False, compare=False)

    @functools.cached_property
    def size(self) -> int:
        return sum(child.size for child in self.children if child)

    @property
    def leaves(self) -> Iterator[Leaf]:
        for child in self.children:
            if isinstance(child, Branch):
                yield from child.leaves
            elif child:
                yield child

    def rebuild(self, flat: Array) -> Data:
        """Its arrays may be views of `flat`."""
        items, start = [], 0
        for child in self.children:
            size = child.size if child else 0
            items.append(child.rebuild(flat[start : start + size]) if child else None)
            start += size
        if self.kind == "dict":
            return dict(zip(self.keys, items, strict=True))
        if self.kind == "namedtuple":
            self.tuple_type = self.tuple_type or _tuple_type(list(map(str, self.keys)))
            return self.tuple_type(*items)
        return items if self.kind == "list" else tuple(items)

    def flatten(self, name: str, given: Data, dtype: DType) -> Array:
        """A new vector of the numbers in `given`, which must have this structure."""
        arrays = [
            _shaped_like(label, item, leaf.shape).reshape(-1)
            for label, item, leaf in self.pair_up(name, given)
        ]
        with np.errstate(over="ignore"):
            return np.concatenate(arrays, dtype=dtype)

    def join_blocks(self, name: str, given: Data) -> Array:
        """A square matrix from this structure nested in itself, as ``jax.hessian`` gives it."""
        return np.block(
            [
                [
                    _shaped_like(label, block, outer.shape + inner.shape).reshape(
                        outer.size, inner.size
                    )
                    for label, block, inner in self.pair_up(row_label, row)
                ]
                for row_label, row, outer in self.pair_up(name, given)
            ]
        )

    def pair_up(
        self, name: str, given: Data, covers_all: Callable[[Data], bool] = lambda _: False
    ) -> Iterator[tuple[str, Data, Leaf]]:
        """What `given` has in the place of each leaf, with a label for messages.

        An item for which `covers_all` is true stands for all the leaves below its place.
        """
        items = [given] * len(self.keys) if covers_all(given) else self._items(name, given)
        for key, item, child in zip(self.keys, items, self.children, strict=True):
            if isinstance(child, Branch):
                yield from child.pair_up(f"{name}[{key!r}]", item, covers_all)
            elif child:
                yield f"{name}[{key!r}]", item, child

    def _items(self, name: str, given: Data) -> list[Data]:
        if self.kind == "dict":
            if not isinstance(given, Mapping):
                raise TypeError(f"{name} must be a dict as in x0, not {type(given).__name__}")
            if given.keys() != set(self.keys):
                raise ValueError(f"{name} has the keys {list(given)}, but x0 has {self.keys}")
            return [given[key] for key in self.keys]
        if not (isinstance(given, list | tuple) or getattr(given, "shape", ()) != ()):
            raise TypeError(f"{name} must be a {self.kind} as in x0, not {type(given).__name__}")
        if len(given) != len(self.keys):
            raise ValueError(f"{name} has {len(given)} items, but x0 has {len(self.keys)}")
        return list(given)

    def _validate(self) -> None:
        require(len(self.keys) == len(self.children), "a container's keys and its items")


Node: TypeAlias = Leaf | Branch | None  # as in JAX, None holds no parameters


def _tuple_type(fields: list[str]) -> Callable[..., object]:
    return collections.namedtuple("Parameters", fields)


def _shaped_like(name: str, given: Data, shape: tuple[int, ...]) -> Array:
    if given is None:
        raise TypeError(f"{name} is None")
    array = as_floats(name, given)
    if array.shape != shape and not array.size == math.prod(shape) == 1:
        raise ValueError(f"{name} has shape {array.shape}, but should have {shape}")
    return array


def structure_of(name: str, given: Data) -> Branch | None:
    """None for what is one array, or would be: a list of numbers, or of arrays of one shape."""
    if not isinstance(given, Mapping | list | tuple):
        return None
    if not isinstance(given, Mapping):
        try:
            as_floats(name, given)
        except TypeError:
            if not any(map(_has_structure, _contents(given))):
                raise
        else:
            return None
    arrays = [item for item in _contents(given) if hasattr(item, "shape")]
    # A Python number takes the type of the arrays beside it.
    all_float32 = bool(arrays) and all(as_floats(name, a).dtype == np.float32 for a in arrays)
    return _branch(name, given, all_float32)


def _contents(given: Data) -> Iterator[Data]:
    """`given`, and all that is in it at any depth."""
    yield given
    if isinstance(given, Mapping | list | tuple):
        for item in given.values() if isinstance(given, Mapping) else given:
            yield from _contents(item)


def _has_structure(item: Data) -> bool:
    """Ragged lists of bare numbers have none, and are more likely a mistake."""
    return isinstance(item, Mapping) or (hasattr(item, "shape") and not np.isscalar(item))


def _branch(name: str, given: Data, all_float32: bool) -> Branch:
    if isinstance(given, Mapping):
        branch, items = Branch("dict", list(given), []), list(given.values())
    elif hasattr(given, "_fields"):
        branch, items = Branch("namedtuple", list(given._fields), []), given
        branch.tuple_type = type(given)
    else:
        keys: list[object] = list(range(len(given)))
        branch, items = Branch("list" if isinstance(given, list) else "tuple", keys, []), given
    for key, item in zip(branch.keys, items, strict=True):
        branch.children.append(_node(f"{name}[{key!r}]", item, all_float32))
    return branch


def _node(name: str, given: Data, all_float32: bool) -> Node:
    if given is None:
        return None
    if isinstance(given, Mapping | list | tuple):
        return _branch(name, given, all_float32)
    array = as_floats(name, given)
    is_float32 = all_float32 or array.dtype == np.float32
    if "torch" in sys.modules and isinstance(given, sys.modules["torch"].Tensor):
        return Leaf(array.shape, is_float32, "torch")
    if "jax" in sys.modules and isinstance(given, sys.modules["jax"].Array):
        return Leaf(array.shape, is_float32, "jax")
    return Leaf(array.shape, is_float32, "numpy")
