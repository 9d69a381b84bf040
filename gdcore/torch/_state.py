"""One parameter with its entry in ``optimizer.state``, whose tensors the kernels update."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from gdcore._binding.core import CompiledRule, EntryOperand, prefer_huge_pages
from gdcore._optimizer.formats import BFLOAT16
from gdcore._optimizer.owners import require_own_memory, view_of_tensor
from gdcore._optimizer.parameter import Parameter
from gdcore._optimizer.precision import MASTER, SCALES, Precision
from gdcore._optimizer.state import ParameterState
from gdcore._types import Array
from gdcore.torch import _entries, _shards
from gdcore.torch._entries import AXES, CODES, Entry, Keys
from gdcore.torch._groups import Group
from gdcore.torch._shards import Spread

_CODE_TYPES = {torch.int8: "int8", torch.uint8: "uint8", torch.bfloat16: "uint16"}
_PACKED_TYPES = {name: dtype for dtype, name in _CODE_TYPES.items()} | {"int32": torch.int32}


class Recipe(NamedTuple):
    """What a group asks of its parameters' state."""

    keys: Keys
    rule: CompiledRule
    precision: Precision
    first_values: Mapping[str, float]  # by their keys, of the slots and scalars that are not 0


class TensorState(EntryOperand):
    """Steps the entry's own tensors wherever the kernels can, and else converts them.

    With `copy` it shares none of them. With `reformat`, or a `state_dtype`, a private tensor of
    another type than the precision's is converted too. The entry changes only if all went well.
    Its views own no memory, and are good only until a tensor moves.
    """

    group: int  # the number of the one that holds it

    def __init__(
        self,
        name: str,
        tensor: torch.Tensor,
        entry: Entry,
        recipe: Recipe,
        *,
        copy: bool = False,
        reformat: bool = False,
    ) -> None:
        check_parameter(name, tensor)
        keys, rule, precision, self._first_values = recipe
        self.tensor, self.entry, self._keys, self._copy = tensor, entry, keys, copy
        self.precision = precision
        self._reformat = reformat or precision.state_dtype is not None
        self.parameter = parameter = Parameter(name, _shards.local(tensor))
        self._full_type = torch.promote_types(tensor.dtype, torch.float32)
        self.state = ParameterState(parameter, rule, precision)
        self._parts = {  # each one's key, where it has the parameter's shape
            part: keys.slots.get(part, MASTER)
            for part in self.state.arrays
            if not part.endswith(SCALES)
        }
        steps = self._steps()
        numbers = self._numbers(steps)
        self._settle_arrays()
        entry.update(numbers)
        arrays = list(self.state.arrays.values())
        super().__init__(parameter, rule, arrays, precision.spells(parameter))
        self.steps = steps
        self.keep_to(
            tensor,
            entry,
            [key for part in self._parts for key in self._layout(part).values()],
            list(keys.scalars),
            "step" in numbers,
            _shards.local if _shards.is_sharded(tensor) else None,
        )

    def _holds(self, key: str) -> bool:
        return self.entry.get(key) is not None or self.entry.get(key + CODES) is not None

    def _steps(self) -> int:
        steps = self.entry.get("step", 0)
        if not 0 <= float(steps) < 2**62:
            raise ValueError(f"the state of {self.parameter.name} cannot be at step {steps}")
        slots = [key for key in self._parts.values() if key != MASTER]
        if self._keys.step == "absent" and slots:  # SGD's first step is the one that has no buffer
            return max(int(steps), 1) if self._holds(slots[0]) else 0
        return int(steps)

    def _numbers(self, steps: int) -> Entry:
        """The count and the scalars. Stochastic rounding needs a count under any rule."""
        entry, keys = self.entry, self._keys
        needed = [*keys.scalars, *(["step"] if keys.step in ("tensor", "int") else [])]
        needed += [key for name, key in keys.slots.items() if name not in keys.optional]
        if entry and (lacking := [k for k in needed if not {k, k + CODES} & entry.keys()]):
            raise ValueError(f"the state of {self.parameter.name} lacks {lacking[0]!r}")
        numbers: Entry = {
            key: _entries.scalar(entry.get(key, self._first_values[key]), self._copy)
            for key in keys.scalars
        }
        if keys.step == "in the group":
            return numbers
        if keys.step == "tensor" or (torch.is_tensor(entry.get("step")) and not self._copy):
            numbers["step"] = _entries.scalar(entry.get("step", steps), self._copy, is_count=True)
        elif keys.step == "int" or "step" in entry or not self.state.is_full_precision:
            numbers["step"] = steps
        return numbers

    def _is_flat(self, part: str) -> bool:
        dtype = self.state.arrays[part].dtype
        return dtype.kind != "f" and (dtype != np.uint16 or self.tensor.is_complex())

    def _layout(self, part: str) -> dict[str, str]:
        """The entry's key for each array of `ParameterState` that makes up a part."""
        key = self._parts[part]
        if not self._is_flat(part):
            return {part: key}
        has_scales = part + SCALES in self.state.arrays
        return {part: key + CODES} | ({part + SCALES: key + SCALES} if has_scales else {})

    def _settle_arrays(self) -> None:
        """Makes each of the state's arrays a view of a tensor in the entry."""
        converted = [part for part in self._parts if self._copy or not self._adopt(part)]
        made: Entry = {}
        for part in converted:
            for name, key in self._layout(part).items():
                made[key] = self._zeros(name, self._is_flat(part))
                self.state.arrays[name] = self._view(key, made[key], self._is_flat(part))
        saved = self._as_saved(converted)
        self.state.loader(saved, skipped=self._parts.keys() - saved.keys())()

        used = {key for part in self._parts for key in self._layout(part).values()}
        if flat := [key for part, key in self._parts.items() if self._is_flat(part)]:
            made[AXES] = _entries.as_number(self.parameter.axes)
            # A flattened checkpoint is read by the live entry's keys, and holds a shard's values.
            made |= dict.fromkeys(flat if _shards.is_sharded(self.tensor) else ())
        for key, new in made.items():
            old: Any = self.entry.get(key)
            is_alone = sum(old is each for each in self.entry.values()) == 1
            if is_alone and not self._copy and _can_take_over(old, new):
                old.data = new  # so that the user's own reference stays live
            else:
                self.entry[key] = new
        known = {key + end for key in self._parts.values() for end in ("", CODES, SCALES)}
        if self._copy or self._reformat or self.precision.master_weights:
            known |= {MASTER, AXES}  # which are otherwise the user's own keys
        for key in known - used - made.keys():
            self.entry.pop(key, None)

    def _zeros(self, name: str, is_flat: bool) -> torch.Tensor:
        """Allocated by torch, so that the user can share, resize or shard it like any other."""
        if is_flat:
            tensor = torch.empty(self.state.arrays[name].size, dtype=self._type(name), device="cpu")
        else:
            tensor = torch.empty_like(self.tensor, dtype=self._type(name))
        prefer_huge_pages(_shards.local(tensor).untyped_storage())
        return tensor.zero_()

    def _type(self, name: str) -> torch.dtype:
        """Of the tensor that holds one of the state's arrays."""
        return _PACKED_TYPES.get(self.state.arrays[name].dtype.name, self._full_type)

    def _view(self, key: str, tensor: torch.Tensor, is_flat: bool) -> Array:
        """As the kernels take it. It is a copy if they cannot use the tensor's own memory."""
        view = view_of_tensor(f"the state's {key}", _shards.local(tensor))
        view = view if is_flat else view.transpose(self.parameter.axes)
        view = np.require(view, requirements=("C", "A")).reshape(-1)
        return view.view(np.uint16 if view.dtype == BFLOAT16 else view.real.dtype)

    def _adopt(self, part: str) -> bool:
        """Replaces a part's arrays by views of the entry's tensors, if the kernels can use them."""
        key = self._parts[part]
        has_values = self.entry.get(key) is not None  # which count before any codes
        if views := self._own_values(part) if has_values else self._own_codes(part):
            if part + SCALES not in views:
                self.state.arrays.pop(part + SCALES, None)
            self.state.arrays.update(views)
        elif _is_shared(self.entry.get(key if has_values else key + CODES)):
            raise ValueError(
                f"the state's {key} of {self.parameter.name} shares its memory, which converting "
                f"it would undo; make it with torch.zeros_like(parameter, dtype={self._full_type})"
            )
        return bool(views)

    def _own_values(self, part: str) -> dict[str, Array]:
        given = self.entry[key := self._parts[part]]
        types = [] if self._is_flat(part) else [self._type(part)]
        if _is_shared(given) or not self._reformat:
            is_narrowable = part != MASTER and not self.tensor.is_complex()
            types += [self._full_type, *[torch.bfloat16] * is_narrowable]
        if not _shards.is_placed_like(given, self.tensor):
            return {}
        view = self._own_view(key, types, self.parameter.array.shape, is_flat=False)
        return {} if view is None else {part: view}

    def _own_codes(self, part: str) -> dict[str, Array]:
        views = {}
        if (
            self._is_flat(part)
            and _entries.axes_of(self.entry, self.parameter) == self.parameter.axes
        ):
            for name, key in self._layout(part).items():
                shape = self.state.arrays[name].shape
                if (view := self._own_view(key, [self._type(name)], shape, is_flat=True)) is None:
                    return {}
                views[name] = view
        return views

    def _own_view(
        self, key: str, types: list[torch.dtype], shape: tuple[int, ...], is_flat: bool
    ) -> Array | None:
        if not isinstance(given := self.entry.get(key), torch.Tensor):
            return None
        require_own_memory(f"the state's {key}", shard := _shards.local(given))
        if shard.dtype not in types or shard.shape != shape or shard.layout != torch.strided:
            return None
        if not shard.is_cpu or shard.is_neg() or shard.is_conj():
            return None
        view = self._view(key, given, is_flat)
        is_own = not view.size or view.__array_interface__["data"][0] == shard.data_ptr()
        return view if is_own else None

    def _as_saved(self, parts: list[str]) -> Entry:
        """These parts as `ParameterState` loads them, or their first values unless those are 0."""
        entry, shape = self.entry, self.parameter.array.shape
        saved: Entry = {"packed": {}}
        for part in parts:
            key = self._parts[part]
            if (values := entry.get(key)) is not None:
                if part in self._keys.flat:
                    values = _unflattened(values, self.tensor.shape)
                is_tensor = isinstance(values, torch.Tensor)
                saved[part] = _shards.share_of(values, self.tensor) if is_tensor else values
            elif (codes := entry.get(key + CODES)) is not None:
                saved["packed"][part] = _CODE_TYPES.get(codes.dtype, str(codes.dtype))
                saved["axes"] = _entries.axes_of(entry, self.parameter)
                saved[part] = codes.view(torch.uint16) if codes.itemsize == 2 else codes
                saved[part + SCALES] = entry.get(key + SCALES, ())
            elif part in self._keys.copies:
                saved[part] = _shards.local(self.tensor)
            elif first := self._first_values.get(key):
                saved[part] = np.broadcast_to(
                    first * (1 + 1j if self.tensor.is_complex() else 1), shape
                )
        return {
            name: _readable(value) if isinstance(value, torch.Tensor) else value
            for name, value in saved.items()
        }


def by_spread(
    groups: list[Group], operands: list[TensorState]
) -> dict[Spread | None, list[TensorState]]:
    """Each process has the same keys in the same order, whichever gradients it has."""
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return {None: operands}
    spreads = {id(t): _shards.spread_of(t) for group in groups for t in group["params"]}
    parts: dict[Spread | None, list[TensorState]] = {each: [] for each in spreads.values()}
    for each in operands:
        parts[spreads[id(each.tensor)]].append(each)
    return parts


def check_parameter(name: str, tensor: torch.Tensor) -> None:
    if _shards.is_sharded(tensor) and any(each.is_partial() for each in tensor.placements):
        raise ValueError(f"{name} is a partial sum; a DTensor must be sharded or replicated")
    require_own_memory(name, shard := _shards.local(tensor))
    if not shard.is_cpu:
        raise ValueError(f"{name} is on the device {shard.device}; gdcore.torch runs on the CPU")


def _readable(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().cpu().to_dense().resolve_conj().resolve_neg()


def _is_shared(given: object) -> bool:
    """With other processes, or with a larger tensor that the user may read in its place."""
    if not isinstance(given, torch.Tensor) or given.layout != torch.strided:
        return False
    shard = _shards.local(given)
    is_part = shard._base is not None and shard._base.numel() > shard.numel()
    return shard.is_cpu and (shard.is_shared() or is_part)  # type: ignore[no-untyped-call]


def _can_take_over(old: object, new: object) -> bool:
    if not (type(old) is torch.Tensor and type(new) is torch.Tensor):
        return False
    return old.is_cpu and old.layout == torch.strided and old.shape == new.shape


def _unflattened(values: torch.Tensor, shape: torch.Size) -> torch.Tensor:
    """A lone number stands for all."""
    if values.ndim == 0:
        return values.expand(shape)
    is_flat = values.shape != shape and values.numel() == math.prod(shape)
    return values.reshape(shape) if is_flat else values
