"""One level of a tree of parameters: what a container holds, and how to make another like it."""

import collections
import contextlib
import copy
import dataclasses
import sys
import types
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from gdcore._types import Data

Kind: TypeAlias = Literal["dict", "list", "tuple", "namedtuple"]  # the last has attributes
Maker: TypeAlias = Callable[[list[Data]], Data]  # a container, from its items

_STANDARD = (dict, list, tuple, collections.OrderedDict, collections.defaultdict, collections.deque)


class Contents(NamedTuple):
    kind: Kind
    keys: list[object]  # positions, for a list or a plain tuple
    items: list[Data]
    make: Maker | None = None  # if a library owns the class
    holds_constants: bool = False  # as JAX's classes may, beside their parameters


def contents_of(given: Data) -> Contents | None:
    """None for what is no container."""
    if given is None or isinstance(given, np.ndarray | float | int):
        return None
    if isinstance(given, tuple) and hasattr(given, "_fields"):
        return Contents("namedtuple", list(given._fields), list(given))
    if type(given) not in _STANDARD and (found := _from_jax(given) or _from_torch(given)):
        return _in_its_own_order(given, found)
    if isinstance(given, Mapping):
        return Contents("dict", list(given), list(given.values()))
    if isinstance(given, list | tuple | collections.deque | collections.UserList):
        return _by_position("tuple" if isinstance(given, tuple) else "list", list(given))
    if isinstance(given, types.SimpleNamespace):
        return Contents("namedtuple", list(vars(given)), list(vars(given).values()))
    is_value = hasattr(given, "__array__") or type(given).__module__.startswith("gdcore.")
    if dataclasses.is_dataclass(type(given)) and not is_value:
        names = [field.name for field in dataclasses.fields(given)]
        return Contents("namedtuple", list(names), [getattr(given, name) for name in names])
    return None


def maker_of(given: Data, contents: Contents) -> Maker:
    """Makes containers of the type of `given`, or plain ones if it has no known way to be made."""
    plain = plain_maker(contents.kind, contents.keys)
    if contents.make or type(given) in (dict, list, tuple):
        return contents.make or plain
    if contents.kind == "namedtuple":
        if isinstance(given, tuple):
            return type(given)._make  # type: ignore[attr-defined, no-any-return]
        return lambda items: _edited(given, contents.keys, items, object.__setattr__)
    cls = type(given)
    ways: list[Maker] = [
        lambda items: cls(plain(items)),
        lambda items: cls(**plain(items)) if contents.kind == "dict" else cls(*items),
        lambda items: _edited(given, contents.keys, items, cls.__setitem__),
    ]
    for make in ways:
        with contextlib.suppress(Exception):  # a constructor may refuse in any way
            made = contents_of(make(contents.items))
            if made and _identities(made) == _identities(contents):
                return make
    return plain


def plain_maker(kind: Kind, keys: list[object]) -> Maker:
    if kind == "dict":
        return lambda items: dict(zip(keys, items, strict=True))
    if kind == "namedtuple":
        return collections.namedtuple("Parameters", map(str, keys), rename=True)._make  # type: ignore[attr-defined, no-any-return]
    return list if kind == "list" else tuple


def _by_position(kind: Kind, items: list[Data], make: Maker | None = None) -> Contents:
    return Contents(kind, list(range(len(items))), items, make)


def _identities(contents: Contents) -> object:
    return contents.keys, list(map(id, contents.items))


def _edited(
    given: Data, keys: list[object], items: list[Data], assign: Callable[[Data, Data, Data], None]
) -> Data:
    new = copy.copy(given)
    for key, item in zip(keys, items, strict=True):
        assign(new, key, item)
    return new


def _from_jax(given: Data) -> Contents | None:
    trees = sys.modules.get("jax.tree_util")  # whoever registered a class has imported it
    if trees is None or trees.all_leaves([given]):
        return None
    pairs, definition = trees.tree_flatten_with_path(given, lambda item: item is not given)
    keys, items = [path[0] for path, _ in pairs], [item for _, item in pairs]
    if all(isinstance(key, trees.DictKey) for key in keys):
        found = Contents("dict", [key.key for key in keys], items)
    elif all(isinstance(key, trees.GetAttrKey) for key in keys):
        found = Contents("namedtuple", [key.name for key in keys], items)
    else:
        found = _by_position("tuple", items)
    return found._replace(make=definition.unflatten, holds_constants=True)


def _from_torch(given: Data) -> Contents | None:
    if (torch := sys.modules.get("torch")) is None:
        return None
    cls, trees = type(given), torch.utils._pytree
    if isinstance(given, torch.nn.ParameterList):
        return _by_position("list", list(given), cls)
    if isinstance(given, torch.nn.ParameterDict):
        keys = list(given)
        return Contents(
            "dict", keys, list(given.values()), lambda items: cls(zip(keys, items, strict=True))
        )
    if trees.tree_is_leaf(given):
        return None
    items, definition = trees.tree_flatten(given, lambda item: item is not given)
    if isinstance(given, Mapping) and list(map(id, given.values())) == list(map(id, items)):
        return Contents("dict", list(given), items, definition.unflatten)
    return _by_position("tuple", items, definition.unflatten)


def _in_its_own_order(given: Data, found: Contents) -> Contents:
    """JAX sorts the keys of a mapping, such as Flax's, where x's numbers follow x0's order."""
    if not (isinstance(given, Mapping) and found.make and set(given) == set(found.keys)):
        return found
    own, make, by_key = list(given), found.make, dict(zip(found.keys, found.items, strict=True))
    places = {key: place for place, key in enumerate(own)}
    return found._replace(
        keys=own,
        items=[by_key[key] for key in own],
        make=lambda items: make([items[places[key]] for key in found.keys]),
    )
