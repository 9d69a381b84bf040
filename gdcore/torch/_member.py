"""One parameter with its entry in ``optimizer.state``, whose tensors the kernels update."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import torch

from gdcore._binding.tensors import Footprint
from gdcore._optimizer.owners import view_of
from gdcore._optimizer.parameter import Parameter
from gdcore._optimizer.precision import MASTER, SCALES, Precision
from gdcore._optimizer.state import ParameterState
from gdcore._rules import FirstOrderRule

Entry: TypeAlias = dict[str, Any]  # torch's dict of one parameter's state

# State that cannot have the parameter's shape lies flat under keys of its own, so that torch's
# classes cannot take its codes for values. `_AXES` gives the order in which it lies.
_CODES, _AXES = "_codes", "axes"
_CODE_TYPES = {torch.int8: "int8", torch.uint8: "uint8", torch.bfloat16: "uint16"}


@dataclass(frozen=True)
class Keys:
    """What the original class calls the parts of a rule's state."""

    slots: Mapping[str, str]  # by their names in the table
    scalars: tuple[str, ...] = ()  # in the table's order
    step: Literal["tensor", "int", "absent"] = "tensor"
    copies: tuple[str, ...] = ()  # the slots that start at the parameter
    optional: tuple[str, ...] = ()  # those that a setting adds, perhaps in the middle of a run
    flat: tuple[str, ...] = ()  # those that its checkpoints hold as vectors
    scalars_are_shared: bool = False  # by all the parameters, as sums over them


class Member:
    """Uses the entry's tensors if all fit the parameter and the precision, and else converts them.

    With `copy`, it shares none of them. The entry changes only if all went well.
    """

    def __init__(
        self,
        parameter: Parameter,
        entry: Entry,
        keys: Keys,
        rule: FirstOrderRule,
        precision: Precision,
        *,
        copy: bool = False,
    ) -> None:
        self.parameter, self.entry, self._keys = parameter, entry, keys
        self.kind, self.precision = rule._kind, precision
        self.state = ParameterState(parameter, rule, precision)
        had_state = any(entry.get(key) is not None for key in keys.slots.values())
        self._steps = int(had_state)  # for a rule that counts none, and may treat the first apart
        numbers = self._numbers(copy)
        if copy or not self._adopt():
            self._convert()
        entry.update(numbers)
        self._views = {  # which are far quicker to read and write than tensors
            key: value.numpy().reshape(1).data
            for key, value in numbers.items()
            if isinstance(value, torch.Tensor)
        }
        watched = [*self._views, *map(self._key, self.state.arrays)]
        is_direct = not (parameter.copied or parameter.array.dtype.kind == "c")
        self.footprint = Footprint(torch.Tensor, parameter.given, entry, watched, is_direct)

    @property
    def steps(self) -> int:
        view = self._views.get("step")
        return int(self.entry.get("step", self._steps) if view is None else view[0])

    @steps.setter
    def steps(self, count: int) -> None:
        if (view := self._views.get("step")) is not None:
            view[0] = count
        elif "step" in self.entry:
            self.entry["step"] = count
        self._steps = count

    @property
    def scalars(self) -> list[float]:
        return [self._views[key][0] for key in self._keys.scalars]

    @scalars.setter
    def scalars(self, values: list[float]) -> None:
        for key, value in zip(self._keys.scalars, values, strict=False):
            self._views[key][0] = value  # type: ignore[call-overload]  # it is a view of floats

    def _numbers(self, copy: bool) -> Entry:
        """The count and the scalars. Stochastic rounding needs a count under any rule."""
        entry, keys = self.entry, self._keys
        needed = [*keys.scalars, *(["step"] if keys.step != "absent" else [])]
        needed += [key for name, key in keys.slots.items() if name not in keys.optional]
        if entry and (lacking := [k for k in needed if not {k, k + _CODES} & entry.keys()]):
            raise ValueError(f"the state of {self.parameter.name} lacks {lacking[0]!r}")
        numbers: Entry = {key: _scalar(entry.get(key, 1.0), copy) for key in keys.scalars}
        steps = entry.get("step", self._steps)
        if not 0 <= float(steps) < 2**62:
            raise ValueError(f"the state of {self.parameter.name} cannot be at step {steps}")
        if keys.step == "tensor":
            numbers["step"] = _scalar(steps, copy)
        elif keys.step == "int" or "step" in entry or not self.state.is_plain:
            numbers["step"] = int(steps)
        return numbers

    def _key(self, name: str) -> str:
        """The entry's key for one of the arrays of `ParameterState`."""
        if name == MASTER:
            return MASTER
        if name.endswith(SCALES):
            return self._keys.slots[name.removesuffix(SCALES)] + SCALES
        return self._keys.slots[name] + (_CODES if self._is_flat(name) else "")

    def _is_flat(self, name: str) -> bool:
        dtype = self.state.arrays[name].dtype
        is_complex = self.parameter.array.dtype.kind == "c"
        return dtype.kind != "f" and (dtype != np.uint16 or is_complex)

    def _tensor(self, name: str) -> torch.Tensor:
        array = self.state.arrays[name]
        tensor = torch.from_numpy(array if self._is_flat(name) else self.parameter.shaped(array))
        return tensor.view(torch.bfloat16) if array.dtype == np.uint16 else tensor

    def _adopt(self) -> bool:
        """Replaces the new arrays by views of the entry's tensors, if all are laid out alike."""
        axes, views = self.parameter.axes, {}
        if list(self.entry.get(_AXES, axes)) != axes:
            return False
        for name, array in self.state.arrays.items():
            given, own = self.entry.get(self._key(name)), self._tensor(name)
            if not isinstance(given, torch.Tensor) or _form(given) != _form(own):
                return False
            view = view_of(f"the state's {self._key(name)}", given)
            view = view if self._is_flat(name) else view.transpose(axes)
            if not view.flags.carray:
                return False
            views[name] = view.reshape(-1).view(array.dtype)
        self.state.arrays.update(views)
        return True

    def _convert(self) -> None:
        self.state.loader(self._as_saved())()
        slots = [self._keys.slots[name] for name in self.state.arrays if name in self._keys.slots]
        for key in (MASTER, _AXES, *(key + end for key in slots for end in ("", _CODES, SCALES))):
            self.entry.pop(key, None)
        self.entry.update({self._key(name): self._tensor(name) for name in self.state.arrays})
        if any(map(self._is_flat, self.state.arrays)):
            self.entry[_AXES] = tuple(self.parameter.axes)

    def _as_saved(self) -> Entry:
        """The entry as `ParameterState` loads it, with first values for what it lacks."""
        entry, shape = self.entry, self.parameter.array.shape
        saved: Entry = {"packed": {}, "axes": entry.get(_AXES, self.parameter.axes)}
        for name, key in self._keys.slots.items():
            if (codes := entry.get(key + _CODES)) is not None:
                saved["packed"][name] = _CODE_TYPES.get(codes.dtype, str(codes.dtype))
                saved[name] = codes.view(torch.uint16) if codes.itemsize == 2 else codes
                saved[name + SCALES] = entry.get(key + SCALES, ())
            elif (values := entry.get(key)) is None:
                first = self.state.weights() if name in self._keys.copies else False
                saved[name] = np.broadcast_to(first, shape)
            else:
                saved[name] = _unflattened(values, shape) if name in self._keys.flat else values
        if MASTER in entry:
            saved[MASTER] = entry[MASTER]
        return {
            name: value.cpu().to_dense() if isinstance(value, torch.Tensor) else value
            for name, value in saved.items()
        }


def _form(tensor: torch.Tensor) -> tuple[object, ...]:
    return tensor.dtype, tensor.shape, tensor.layout, tensor.device


def _scalar(value: float | torch.Tensor, copy: bool) -> torch.Tensor:
    is_wide = torch.get_default_dtype() == torch.float64
    if isinstance(value, torch.Tensor) and value.dtype in (torch.float32, torch.float64):
        if not (copy or value.requires_grad) and value.is_cpu and value.numel() == 1:
            return value
        is_wide = value.dtype == torch.float64
    return torch.tensor(
        float(value), dtype=torch.float64 if is_wide else torch.float32, device="cpu"
    )


def _unflattened(values: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    """A lone number stands for all."""
    if values.ndim == 0:
        return values.expand(shape)
    return values.reshape(shape) if values.numel() == np.prod(shape) else values
