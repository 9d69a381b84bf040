"""One parameter's arrays of state, and their saved form."""

from collections.abc import Callable, Collection, Mapping
from typing import Self

import numpy as np

from gdcore._binding.core import CompiledRule, scales_needed
from gdcore._data.state import state_array
from gdcore._optimizer.formats import decode, encode, widened
from gdcore._optimizer.owners import view_of
from gdcore._optimizer.parameter import Parameter
from gdcore._optimizer.precision import MASTER, SCALES, Precision
from gdcore._types import Array, DType

_PACKED = ("uint16", "int8", "uint8")


class ParameterState:
    """`arrays` are flat, and follow the order of the parameter's memory."""

    def __init__(self, parameter: Parameter, rule: CompiledRule, precision: Precision) -> None:
        self.parameter = parameter
        self.arrays = {
            name: state_array(size, dtype, i)
            for i, (name, (dtype, size)) in enumerate(precision.arrays(rule, parameter).items())
        }
        self._slots = list(rule.slots)

    @property
    def _packed(self) -> list[str]:
        return [name for name in self._slots if self.arrays[name].dtype.kind != "f"]

    @property
    def is_full_precision(self) -> bool:
        """Whether it and the parameter both are."""
        return not self._packed and self.parameter.memory.itemsize > 2

    def slots(self) -> dict[str, Array]:
        """The rule's slots as flat floats, to be read."""
        arrays, real = self.arrays, self.parameter.real
        return {name: decode(arrays[name], arrays.get(name + SCALES), real) for name in self._slots}

    def weights(self) -> Array:
        """The parameter as the next step will see it, as new flat floats."""
        parameter = self.parameter
        weights = np.empty(parameter.memory.size, parameter.real)
        parameter.shaped(weights)[...] = widened(parameter.array)
        if MASTER in self.arrays:
            with np.errstate(over="ignore"):
                encode(self.arrays[MASTER], rounded := np.empty_like(parameter.memory))
            np.copyto(weights, self.arrays[MASTER], where=decode(rounded) == weights)
        return weights

    def moved_to(self, parameter: Parameter, rule: CompiledRule, precision: Precision) -> Self:
        """The same state, for the parameter in its new place, type and layout."""
        new = type(self)(parameter, rule, precision)
        old = self.parameter
        if (parameter.memory.dtype, parameter.axes) == (old.memory.dtype, old.axes):
            new.arrays = self.arrays
        else:
            new.loader(self.saved(lambda array: array))()
        return new

    def saved(self, convert: Callable[[Array], object]) -> dict[str, object]:
        """Floats have the parameter's shape. Packed arrays stay flat, with what decodes them."""
        entry = {
            name: convert(self.parameter.shaped(array) if array.dtype.kind == "f" else array)
            for name, array in self.arrays.items()
        }
        if self._packed:
            entry["packed"] = {name: self.arrays[name].dtype.name for name in self._packed}
            entry["axes"] = list(self.parameter.axes)
        return entry

    def loader(
        self, entry: Mapping[str, object], skipped: Collection[str] = ()
    ) -> Callable[[], None]:
        """Checks what `saved` gave, in any format, and returns a function that copies it in."""
        parameter = self.parameter
        packed, axes = _read_layout(entry, parameter)
        same: dict[str, Array] = {}  # in this state's own format and order
        floats: dict[str, Array] = {}
        for name in self._slots:
            if name in skipped:
                continue
            if name not in packed:
                floats[name] = self._read_floats(entry, name)
                continue
            arrays = _read_packed(entry, name, packed[name], parameter.memory.size)
            if packed[name] == self.arrays[name].dtype and axes == parameter.axes:
                same |= arrays
            else:
                values = decode(arrays[name], arrays.get(name + SCALES), parameter.real)
                floats[name] = parameter.shaped(values, axes)
        if MASTER in self.arrays and MASTER in entry:
            floats[MASTER] = self._read_floats(entry, MASTER)
        elif MASTER in self.arrays and MASTER not in skipped:
            same[MASTER] = np.zeros(1, parameter.real)  # the next step takes the weights

        def load() -> None:
            for name, array in same.items():
                self.arrays[name][...] = array
            for name, values in floats.items():
                self._assign(name, values)

        return load

    def _read_floats(self, entry: Mapping[str, object], name: str) -> Array:
        shape = self.parameter.array.shape
        return widened(self.parameter.numbers(f"the state's {name}", entry[name], shape))

    def _assign(self, name: str, values: Array) -> None:
        array = self.arrays[name]
        flat = np.empty(array.size, self.parameter.real) if name in self._packed else array
        self.parameter.shaped(flat)[...] = values
        if name in self._packed:
            encode(flat, array, self.arrays.get(name + SCALES))


def _read_layout(
    entry: Mapping[str, object], parameter: Parameter
) -> tuple[dict[str, DType], list[int]]:
    packed, axes = entry.get("packed", {}), entry.get("axes", parameter.axes)
    if not isinstance(packed, Mapping) or any(each not in _PACKED for each in packed.values()):
        raise ValueError(f"the state's packed must give each a type of {_PACKED}, not {packed!r}")
    order = np.asarray(axes).tolist()
    if not isinstance(order, list) or sorted(order) != sorted(parameter.axes):
        raise ValueError(f"the state's axes are {axes!r}, which are not {parameter.name}'s")
    return {name: np.dtype(dtype) for name, dtype in packed.items()}, order


def _read_packed(
    entry: Mapping[str, object], name: str, dtype: DType, size: int
) -> dict[str, Array]:
    arrays = {name: _read_integers(entry, name, dtype, size)}
    if (count := scales_needed(dtype, size)) is not None:
        arrays[name + SCALES] = _read_integers(entry, name + SCALES, np.dtype(np.int32), count)
    return arrays


def _read_integers(entry: Mapping[str, object], name: str, dtype: DType, size: int) -> Array:
    array = view_of(f"the state's {name}", entry[name])
    if array.shape != (size,):
        raise ValueError(f"the state's {name} has shape {array.shape}, where {(size,)} is needed")
    if size and (array.dtype.kind not in "iu" or (array.astype(dtype) != array).any()):
        raise TypeError(f"the state's {name} was saved as {dtype}, and is now {array.dtype}")
    return np.require(array, dtype, ("C", "A"))
