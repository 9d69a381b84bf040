"""An array of saved state, in any format and layout, checked and then copied into another."""

from typing import Any, TypeAlias

import numpy as np

from gdcore._binding.core import pack, scales_needed
from gdcore._optimizer.formats import decode, widened
from gdcore._optimizer.owners import view_of
from gdcore._optimizer.parameter import Parameter
from gdcore._optimizer.precision import SCALES
from gdcore._types import Array, Data

Entry: TypeAlias = dict[str, Any]  # one parameter's state, as users see it

_PACKED = ("uint16", "int8", "uint8")


class Codes:
    """An array that was saved in low precision. It lies flat, with the parameter's `axes`."""

    def __init__(
        self, parameter: Parameter, name: str, dtype: str, codes: object, scales: object, axes: Data
    ) -> None:
        if dtype not in _PACKED:
            raise ValueError(f"the state's {name} is packed as {dtype!r}, and not one of {_PACKED}")
        self._parameter, self.axes = parameter, np.asarray(axes).tolist()
        if not isinstance(self.axes, list) or sorted(self.axes) != sorted(parameter.axes):
            raise ValueError(f"the state's axes are {axes!r}, which are not {parameter.name}'s")
        self.codes = _integers(name, codes, dtype, parameter.memory.size)
        count = scales_needed(self.codes.dtype, self.codes.size)
        self.scales = None if count is None else _integers(name + SCALES, scales, "int32", count)

    def values(self) -> Array:
        """In the parameter's shape."""
        flat = decode(self.codes, self.scales, self._parameter.real)
        return self._parameter.shaped(flat, self.axes)


def checked_array(parameter: Parameter, name: str, given: object) -> Array:
    """Values of state in the parameter's shape. They are not copied."""
    return parameter.numbers(f"the state's {name}", given, parameter.array.shape)


def load_array(
    parameter: Parameter, given: Codes | Array, stored: Array, scales: Array | None = None
) -> None:
    """Copies what has been checked into a flat array of state."""
    if isinstance(given, Codes):
        if (given.codes.dtype, given.axes) == (stored.dtype, parameter.axes):
            stored[...] = given.codes
            if scales is not None:
                scales[...] = given.scales
            return
        given = given.values()
    flat = stored if stored.dtype.kind == "f" else np.empty(stored.size, parameter.real)
    with np.errstate(all="ignore"):  # a warning could be raised, and end a load halfway
        parameter.shaped(flat)[...] = widened(given)
    if flat is not stored:
        pack(flat, stored, scales)


def _integers(name: str, given: object, dtype: str, size: int) -> Array:
    if given is None:
        raise ValueError(f"state lacks {name!r}: it must come from state_dict()")
    array = view_of(f"the state's {name}", given)
    if array.shape != (size,):
        raise ValueError(f"the state's {name} has shape {array.shape}, where {(size,)} is needed")
    if size and (array.dtype.kind not in "iu" or (array.astype(dtype) != array).any()):
        raise TypeError(f"the state's {name} was saved as {dtype}, and is now {array.dtype}")
    return np.require(array, dtype, ("C", "A"))
