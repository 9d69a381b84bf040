"""One parameter's state under `Optimizer`, and its saved form."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from gdcore import _checks
from gdcore._binding.core import CompiledRule, Operand
from gdcore._data.state import state_array
from gdcore._optimizer.formats import decode
from gdcore._optimizer.loading import Codes, Entry, checked_array, load_array
from gdcore._optimizer.parameter import Parameter
from gdcore._optimizer.precision import MASTER, SCALES, Precision
from gdcore._types import Array


class Checked(NamedTuple):
    """A saved entry that can be loaded without fail."""

    steps: int
    scalars: list[float]
    arrays: dict[str, Codes | Array]


class ParameterState(Operand):
    """`arrays` are flat, and follow the order of the parameter's memory."""

    def __init__(self, parameter: Parameter, rule: CompiledRule, precision: Precision) -> None:
        self.arrays = {
            name: state_array(size, dtype, i)
            for i, (name, (dtype, size)) in enumerate(precision.arrays(rule, parameter).items())
        }
        super().__init__(parameter, rule, list(self.arrays.values()), precision.spells(parameter))

    def slots(self) -> dict[str, Array]:
        """The rule's slots as flat floats, to be read."""
        arrays, real = self.arrays, self.parameter.real
        return {key: decode(arrays[key], arrays.get(key + SCALES), real) for key in self.rule.slots}

    def saved(self, convert: Callable[[Array], object]) -> Entry:
        """Floats have the parameter's shape. Packed arrays stay flat, with what decodes them."""
        entry: Entry = {"rule": self.rule.kind, "steps": self.steps}
        entry.update(zip(self.rule.scalars, self.scalars, strict=False))
        for name, array in self.arrays.items():
            is_packed = array.dtype.kind != "f"
            entry[name] = convert(array if is_packed else self.parameter.shaped(array))
        types = {name: self.arrays[name].dtype for name in self.rule.slots}
        if packed := {name: dtype.name for name, dtype in types.items() if dtype.kind != "f"}:
            entry.update(packed=packed, axes=list(self.parameter.axes))
        return entry

    def checked(self, entry: Entry) -> Checked:
        """What `saved` gave, in any format, if it fits this state."""
        parameter, rule, packed = self.parameter, self.rule, entry.get("packed", {})
        if entry["rule"] != rule.kind:
            raise ValueError(
                f"the state is of {entry['rule']}, but {parameter.name} uses {rule.kind}"
            )
        if not isinstance(packed, Mapping):
            raise ValueError(f"the state's packed must give each array a type, not {packed!r}")
        arrays: dict[str, Codes | Array] = {}
        for name in [*rule.slots, *{MASTER} & self.arrays.keys() & entry.keys()]:
            if name in packed:
                scales, axes = entry.get(name + SCALES), entry.get("axes", parameter.axes)
                arrays[name] = Codes(parameter, name, packed[name], entry[name], scales, axes)
            else:
                arrays[name] = checked_array(parameter, name, entry[name])
        scalars = [_checks.number(name, entry[name], -math.inf) for name in rule.scalars]
        return Checked(_checks.integer("steps", entry["steps"]), scalars, arrays)

    def load(self, entry: Checked) -> None:
        self.steps, self.scalars = entry.steps, entry.scalars
        for name, given in entry.arrays.items():
            load_array(self.parameter, given, self.arrays[name], self.arrays.get(name + SCALES))
        if MASTER in self.arrays and MASTER not in entry.arrays:
            self.arrays[MASTER].fill(0)  # so the next step takes the weights
