"""Trees of parameters: their leaves in order, and for `minimize` a vector of their numbers."""

import functools
import importlib
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

from gdcore._data.arrays import as_floats
from gdcore._data.containers import Kind, Maker, contents_of, maker_of, plain_maker
from gdcore._storage import storable
from gdcore._storage.validation import require
from gdcore._types import Array, Data, DType

Library: TypeAlias = Literal["numpy", "jax", "torch"]


@storable("nested_leaf", "shape is_float32 library")
@dataclass(frozen=True)
class Leaf:
    shape: tuple[int, ...]
    is_float32: bool
    library: Library

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def leaves(self) -> list["Leaf"]:
        return [self]

    def labels(self, name: str) -> Iterator[str]:
        yield name

    def assemble(self, leaves: Iterator[Data], plain: bool = False) -> Data:
        return next(leaves)

    def take_apart(self, name: str, given: Data, *_: object) -> list[Data]:
        return [given]

    def flatten(self, name: str, given: Data, dtype: DType) -> Array:
        return _joined([(name, given, self)], dtype)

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
    """One container. A file or a pickle holds no class, and gives a plain one of the same kind."""

    kind: Kind
    keys: list[object]  # positions, for a list or a plain tuple
    children: list["Branch | Leaf | None"]  # as in JAX, None holds no parameters
    make: Maker | None = field(default=None, init=False, compare=False)
    constant_keys: tuple[object, ...] = field(default=(), init=False, compare=False)

    @functools.cached_property
    def size(self) -> int:
        return sum(leaf.size for leaf in self.leaves)

    @functools.cached_property
    def leaves(self) -> list[Leaf]:
        return [leaf for child in self.children if child for leaf in child.leaves]

    @functools.cached_property
    def _is_flat(self) -> bool:
        return all(isinstance(child, Leaf) for child in self.children)

    def labels(self, name: str) -> Iterator[str]:
        """Of the leaves, for messages."""
        for key, child in zip(self.keys, self.children, strict=True):
            if child:
                yield from child.labels(f"{name}[{key!r}]")

    def assemble(self, leaves: Iterator[Data], plain: bool = False) -> Data:
        """The tree with these leaves. A `plain` one has only dicts and lists, and no constants."""
        items = [child and child.assemble(leaves, plain) for child in self.children]
        if plain:
            return plain_maker("dict" if self.kind == "dict" else "list", self.keys)(items)
        self.make = self.make or plain_maker(self.kind, self.keys)
        return self.make(items)

    def take_apart(
        self,
        name: str,
        given: Data,
        covers_all: Callable[[Data], bool] = lambda _: False,
        model: str = "x0",
    ) -> list[Data]:
        """What `given` has in the place of each leaf. `model` is what this tree is called.

        An item for which `covers_all` is true stands for all the leaves below its place.
        """
        if covers_all(given):
            return [given] * len(self.leaves)
        items = self._items(name, given, model)
        if self._is_flat:
            return items
        found = []
        for key, item, child in zip(self.keys, items, self.children, strict=True):
            if child:
                found += child.take_apart(f"{name}[{key!r}]", item, covers_all, model)
            elif key in self.constant_keys and not (covers_all(item) or _is_constant(item)):
                raise TypeError(
                    f"{name}[{key!r}] holds floats, but in {model} that is no float, and so is a "
                    "constant; make it one, as by writing 0.0 for 0"
                )
        return found

    def pair_up(
        self, name: str, given: Data, covers_all: Callable[[Data], bool] = lambda _: False
    ) -> Iterator[tuple[str, Data, Leaf]]:
        """The same, each with its label and its leaf."""
        items = self.take_apart(name, given, covers_all)
        return zip(self.labels(name), items, self.leaves, strict=True)

    def rebuild(self, flat: Array) -> Data:
        """Its arrays may be views of `flat`."""
        arrays, start = [], 0
        for leaf in self.leaves:
            arrays.append(leaf.rebuild(flat[start : start + leaf.size]))
            start += leaf.size
        return self.assemble(iter(arrays))

    def flatten(self, name: str, given: Data, dtype: DType) -> Array:
        """A new vector of the numbers in `given`, which must have this structure."""
        items = self.take_apart(name, given)
        pairs = zip(items, self.leaves, strict=True)
        if all(_is_ready(item, leaf.shape, dtype) for item, leaf in pairs):  # as at every step
            return np.concatenate(items, axis=None)
        return _joined(zip(self.labels(name), items, self.leaves, strict=True), dtype)

    def join_blocks(self, name: str, given: Data) -> Array:
        """A square matrix from this structure nested in itself, as ``jax.hessian`` gives it."""
        rows: list[list[Array]] = []
        for row_label, row, outer in self.pair_up(name, given):
            rows.append([])
            for label, item, inner in self.pair_up(row_label, row):
                block = _shaped_like(label, item, outer.shape + inner.shape)
                rows[-1].append(block.reshape(outer.size, inner.size))
        return np.block(rows)

    def _items(self, name: str, given: Data, model: str) -> list[Data]:
        if type(given) is list and self.kind == "list" and len(given) == len(self.keys):
            return given  # this case and the next come at every step, so they are quick
        if type(given) is dict and list(given) == self.keys:
            return list(given.values())
        # For x0's numbers, the rows of an array will do as a sequence.
        is_array = model == "x0" and getattr(given, "shape", ()) != ()
        found = contents_of(given) or (contents_of(list(given)) if is_array else None)
        if found and found.keys == self.keys:
            return found.items
        is_named = found is not None and found.kind in ("dict", "namedtuple")
        if found and is_named and set(found.keys) == set(self.keys):
            by_key = dict(zip(found.keys, found.items, strict=True))
            return [by_key[key] for key in self.keys]
        if found and found.kind == "dict" and self.kind in ("dict", "namedtuple"):
            raise ValueError(f"{name} has the keys {found.keys}, but {model} has {self.keys}")
        if not found or "dict" in (found.kind, self.kind):
            raise TypeError(
                f"{name} must be a {self.kind} as in {model}, not {type(given).__name__}"
            )
        if len(found.items) != len(self.keys):
            raise ValueError(
                f"{name} has {len(found.items)} items, but {model} has {len(self.keys)}"
            )
        return found.items

    def _validate(self) -> None:
        require(len(self.keys) == len(self.children), "a container's keys and its items")


Structure: TypeAlias = Branch | Leaf


def walk(
    name: str, given: Data, leaf_of: Callable[[str, Data], Leaf], holds_constants: bool = False
) -> Structure:
    """The structure of a tree. `leaf_of` sees each of its parameters in order, with its label."""
    contents = contents_of(given)
    if contents is None:
        return leaf_of(name, given)
    holds_constants |= contents.holds_constants
    children: list[Structure | None] = []
    constants, make = {}, maker_of(given, contents)
    for place, (key, item) in enumerate(zip(contents.keys, contents.items, strict=True)):
        if item is None or (holds_constants and _is_constant(item)):
            children.append(None)
            constants[place] = item
        else:
            children.append(walk(f"{name}[{key!r}]", item, leaf_of, holds_constants))
    branch = Branch(contents.kind, contents.keys, children)
    branch.make = lambda items: make([constants.get(i, item) for i, item in enumerate(items)])
    branch.constant_keys = tuple(contents.keys[i] for i in constants if constants[i] is not None)
    return branch


def _is_constant(item: Data) -> bool:
    """What JAX would not differentiate, such as a function, a count or a random key."""
    if contents_of(item) or isinstance(item, float | complex):
        return False
    jnp = sys.modules["jax.numpy"]
    return not (hasattr(item, "dtype") and jnp.issubdtype(item.dtype, jnp.inexact))


def structure_of(name: str, given: Data) -> Structure | None:
    """None for what NumPy alone makes one array of, as of a list of numbers or of like arrays."""
    if _is_plain(given):
        try:
            as_floats(name, given)
        except TypeError:
            if not (isinstance(given, list | tuple) and _holds_an_array(given)):
                raise
        else:
            return None
    found: list[bool] = []  # whether each array is float32

    def note(label: str, item: Data) -> Leaf:
        leaf = _leaf(label, item, False)
        found.extend([leaf.is_float32] if hasattr(item, "shape") else [])
        return leaf

    structure = walk(name, given, note)
    # A Python number takes the type of the arrays beside it.
    if found and all(found) and len(found) < len(structure.leaves):
        return walk(name, given, lambda label, item: _leaf(label, item, True))
    return structure


def _is_plain(given: Data) -> bool:
    """Whether it has no class of container or of array that NumPy would lose."""
    if type(given) in (list, tuple):
        return all(map(_is_plain, given))
    return _library(given) == "numpy" and contents_of(given) is None


def _holds_an_array(given: Data) -> bool:
    """Ragged lists of bare numbers do not, and are more likely a mistake."""
    if isinstance(given, list | tuple):
        return any(map(_holds_an_array, given))
    return hasattr(given, "shape") and not np.isscalar(given)


def _library(given: Data) -> Library:
    if "torch" in sys.modules and isinstance(given, sys.modules["torch"].Tensor):
        return "torch"
    if "jax" in sys.modules and isinstance(given, sys.modules["jax"].Array):
        return "jax"
    return "numpy"


def _leaf(name: str, given: Data, is_float32: bool) -> Leaf:
    array = _numbers(name, given)
    return Leaf(array.shape, is_float32 or array.dtype == np.float32, _library(given))


def _numbers(name: str, given: Data) -> Array:
    """NumPy's view of a tensor would forbid resizing its storage ever after, so that is copied."""
    is_tensor = not isinstance(given, np.ndarray) and _library(given) == "torch"
    return as_floats(name, given.detach().clone() if is_tensor else given)


def _is_ready(item: Data, shape: tuple[int, ...], dtype: DType) -> bool:
    return type(item) in (np.ndarray, dtype.type) and (item.dtype, item.shape) == (dtype, shape)


def _joined(parts: Iterable[tuple[str, Data, Leaf]], dtype: DType) -> Array:
    arrays = [_shaped_like(label, item, leaf.shape).reshape(-1) for label, item, leaf in parts]
    with np.errstate(over="ignore"):
        return np.concatenate(arrays, dtype=dtype)


def _shaped_like(name: str, given: Data, shape: tuple[int, ...]) -> Array:
    if given is None:
        raise TypeError(f"{name} is None")
    array = _numbers(name, given)
    if array.shape != shape and not array.size == math.prod(shape) == 1:
        raise ValueError(f"{name} has shape {array.shape}, but should have {shape}")
    return array
