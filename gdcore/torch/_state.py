"""One parameter with its entry in ``optimizer.state``, whose tensors the kernels update."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from gdcore._binding.core import CompiledRule, EntryOperand, prefer_huge_pages
from gdcore._optimizer.formats import BFLOAT16
from gdcore._optimizer.loading import Codes, Entry, checked_array, load_array
from gdcore._optimizer.owners import require_own_memory, view_of_tensor
from gdcore._optimizer.parameter import Parameter
from gdcore._optimizer.precision import MASTER, SCALES, Precision
from gdcore._types import Array
from gdcore.torch import _entries, _shards
from gdcore.torch._entries import AXES, CODE_TYPES, CODES, Keys
from gdcore.torch._groups import Group
from gdcore.torch._shards import Spread

_PACKED_TYPES = {name: dtype for dtype, name in CODE_TYPES.items()} | {"int32": torch.int32}

# The tensors that hold one part of the state: by their keys, the type and any flat size of each.
_Forms = dict[str, tuple[torch.dtype, int | None]]


class Recipe(NamedTuple):
    """What a group asks of its parameters' state."""

    keys: Keys
    rule: CompiledRule
    precision: Precision


class EntryPlan:
    """Checks an entry, to keep its own tensors wherever the kernels can step them.

    `convert` replaces the others, and with `copy` all. With `reformat`, or a `state_dtype`, it also
    replaces a private tensor of another type than the precision's. A refused entry is unchanged.
    """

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
        keys, rule, precision = recipe
        self.tensor, self.entry, self.precision = tensor, entry, precision
        self.parameter = Parameter(name, _shards.local(tensor))
        self._keys, self._copy, self._slots = keys, copy, rule.slots
        self._reformat = reformat or precision.state_dtype is not None
        self._full_type = torch.promote_types(tensor.dtype, torch.float32)
        self.steps = self._steps()
        self.numbers = self._numbers(self.steps)
        self.held: list[str] = []  # the keys of the tensors, in the order that `Operand` takes
        self._conversions: list[tuple[_Forms, Codes | Array | None]] = []
        for part, forms in self._forms(rule).items():
            if not (own := None if copy else self._own_keys(part, forms)):
                self._conversions.append((forms, self._given(part)))
            self.held += own or forms
        entry.update(self.numbers)

    def convert(self) -> None:
        """The new tensors are torch's, so that the user can share, resize or shard them."""
        made: Entry = {}
        for forms, given in self._conversions:
            for key, (kind, size) in forms.items():
                if size is None:
                    made[key] = torch.empty_like(self.tensor, dtype=kind)
                else:
                    made[key] = torch.empty(size, dtype=kind, device="cpu")
                prefer_huge_pages(_shards.local(made[key]).untyped_storage())
            views = [self.view(key, made[key].zero_()) for key in forms]
            if given is not None:
                load_array(self.parameter, given, *views)
        self._commit(made)

    def _key(self, part: str) -> str:
        return self._keys.slots.get(part, MASTER)

    def _forms(self, rule: CompiledRule) -> dict[str, _Forms]:
        """Those that the precision asks for, for each slot and any master weights."""
        parts: dict[str, _Forms] = {}
        for name, (dtype, size) in self.precision.arrays(rule, self.parameter).items():
            part, kind = name.removesuffix(SCALES), _PACKED_TYPES.get(dtype.name, self._full_type)
            if name != part:
                parts[part][self._key(part) + SCALES] = kind, size
            elif dtype.kind == "f" or (kind == torch.bfloat16 and not self.tensor.is_complex()):
                parts[part] = {self._key(part): (kind, None)}
            else:
                parts[part] = {self._key(part) + CODES: (kind, size)}
        return parts

    def _steps(self) -> int:
        steps = self.entry.get("step", 0)
        if not 0 <= float(steps) < 2**62:
            raise ValueError(f"the state of {self.parameter.name} cannot be at step {steps}")
        if self._keys.step == "absent" and self._slots:  # SGD's first step is one with no buffer
            key = self._key(next(iter(self._slots)))
            is_held = any(self.entry.get(each) is not None for each in (key, key + CODES))
            return max(int(steps), 1) if is_held else 0
        return int(steps)

    def _numbers(self, steps: int) -> Entry:
        """The count and the scalars. Stochastic rounding needs a count under any rule."""
        entry, keys = self.entry, self._keys
        needed = [*keys.scalars, *(["step"] if keys.step in ("tensor", "int") else [])]
        needed += [key for name, key in keys.slots.items() if name not in keys.optional]
        if entry and (lacking := [k for k in needed if not {k, k + CODES} & entry.keys()]):
            raise ValueError(f"the state of {self.parameter.name} lacks {lacking[0]!r}")
        # The kernels take scalars of 0 for new ones.
        numbers: Entry = {k: _entries.scalar(entry.get(k, 0), self._copy) for k in keys.scalars}
        is_rounded = self.tensor.itemsize == 2 or (self._slots and self.precision.state_dtype)
        if keys.step == "in the group":
            return numbers
        if keys.step == "tensor" or (torch.is_tensor(entry.get("step")) and not self._copy):
            numbers["step"] = _entries.scalar(entry.get("step", steps), self._copy, is_count=True)
        elif keys.step == "int" or "step" in entry or is_rounded:
            numbers["step"] = steps
        return numbers

    def _own_keys(self, part: str, forms: _Forms) -> list[str] | None:
        """Those of the entry's tensors for a part, if the kernels can use them."""
        key = self._key(part)
        if (given := self.entry.get(key)) is not None:  # values count before any codes
            types = [forms[key][0]] if key in forms else []
            if _is_shared(given) or not self._reformat:
                is_narrowable = part != MASTER and not self.tensor.is_complex()
                types += [self._full_type, *[torch.bfloat16] * is_narrowable]
            if _shards.is_placed_like(given, self.tensor) and self._is_usable(key, types, None):
                return [key]
        elif key not in forms:
            given = self.entry.get(key + CODES)
            if _entries.axes_of(self.entry, self.parameter) == self.parameter.axes and all(
                self._is_usable(each, [kind], size) for each, (kind, size) in forms.items()
            ):
                return list(forms)
        if _is_shared(given):
            raise ValueError(
                f"the state's {key} of {self.parameter.name} shares its memory, which converting "
                f"it would undo; make it with torch.zeros_like(parameter, dtype={self._full_type})"
            )
        return None

    def _is_usable(self, key: str, types: list[torch.dtype], size: int | None) -> bool:
        if not isinstance(given := self.entry.get(key), torch.Tensor):
            return False
        require_own_memory(f"the state's {key}", shard := _shards.local(given))
        shape = self.parameter.array.shape if size is None else (size,)
        if shard.dtype not in types or shard.shape != shape or shard.layout != torch.strided:
            return False
        if not shard.is_cpu or shard.is_neg() or shard.is_conj():
            return False
        view = self.view(key, given)
        return not view.size or view.__array_interface__["data"][0] == shard.data_ptr()

    def view(self, key: str, tensor: torch.Tensor) -> Array:
        """As the kernels take it. It is a copy if they cannot use the tensor's own memory."""
        view = view_of_tensor(f"the state's {key}", _shards.local(tensor))
        view = view if key.endswith((CODES, SCALES)) else view.transpose(self.parameter.axes)
        view = np.require(view, requirements=("C", "A")).reshape(-1)
        return view.view(np.uint16 if view.dtype == BFLOAT16 else view.real.dtype)

    def _given(self, part: str) -> Codes | Array | None:
        """What the entry has for a part, or else its first values, unless those are 0."""
        key, slot = self._key(part), self._slots.get(part)
        if (values := self.entry.get(key)) is not None:
            if isinstance(values, torch.Tensor):
                if part in self._keys.flat:
                    values = _unflattened(values, self.tensor.shape)
                values = _entries.readable(_shards.share_of(values, self.tensor))
            return checked_array(self.parameter, key, values)
        if self.entry.get(key + CODES) is not None:
            return _entries.codes_of(self.entry, key, self.parameter)
        if slot and slot["starts_at_x"]:
            return self.parameter.array
        if slot and slot["start"]:
            first = slot["start"] * (1 + 1j if self.tensor.is_complex() else 1)
            return np.broadcast_to(first, self.parameter.array.shape)
        return None

    def _commit(self, made: Entry) -> None:
        """Puts the new tensors in the entry, and drops those that they replace."""
        if flat := [key.removesuffix(CODES) for key in self.held if key.endswith(CODES)]:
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
        known = {self._key(part) + end for part in self._slots for end in ("", CODES, SCALES)}
        if self._copy or self._reformat or self.precision.master_weights:
            known |= {MASTER, AXES}  # which are otherwise the user's own keys
        for key in known - {*self.held, *made}:
            self.entry.pop(key, None)


class TensorState(EntryOperand):
    """Steps an entry's tensors. Its views own no memory, and are good only until one moves."""

    group: int  # the number of the one that holds it

    def __init__(
        self, name: str, tensor: torch.Tensor, entry: Entry, recipe: Recipe, reformat: bool = False
    ) -> None:
        plan = EntryPlan(name, tensor, entry, recipe, reformat=reformat)
        plan.convert()
        keys, rule, precision = recipe
        arrays = [plan.view(key, entry[key]) for key in plan.held]
        super().__init__(plan.parameter, rule, arrays, precision.spells(plan.parameter))
        self.tensor, self.entry, self.precision, self.steps = tensor, entry, precision, plan.steps
        unwrap = _shards.local if _shards.is_sharded(tensor) else None
        self.keep_to(tensor, entry, plan.held, list(keys.scalars), "step" in plan.numbers, unwrap)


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
