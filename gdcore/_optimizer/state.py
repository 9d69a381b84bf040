"""One parameter's state under `Optimizer`, and its saved form."""

import math
from collections.abc import Callable, Mapping

from gdcore import _checks
from gdcore._binding.core import CompiledRule, Operand
from gdcore._data.state import state_array
from gdcore._optimizer.formats import decode
from gdcore._optimizer.loading import Codes, Entry, load_array
from gdcore._optimizer.parameter import Parameter
from gdcore._optimizer.precision import MASTER, SCALES, Precision
from gdcore._types import Array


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

    def load(self, entry: Entry) -> None:
        """Checks what `saved` gave, in any format, and copies it into this new state."""
        parameter, rule, packed = self.parameter, self.rule, entry.get("packed", {})
        if entry["rule"] != rule.kind:
            raise ValueError(
                f"the state is of {entry['rule']}, but {parameter.name} uses {rule.kind}"
            )
        if not isinstance(packed, Mapping):
            raise ValueError(f"the state's packed must give each array a type, not {packed!r}")
        self.steps = _checks.integer("steps", entry["steps"])
        self.scalars = [_checks.number(name, entry[name], -math.inf) for name in rule.scalars]
        # Master weights that were not saved stay zero, and the next step takes the weights.
        for name in [*rule.slots, *{MASTER} & self.arrays.keys() & entry.keys()]:
            given = entry[name]
            if name in packed:
                axes = entry.get("axes", parameter.axes)
                given = Codes(parameter, name, packed[name], given, entry.get(name + SCALES), axes)
            load_array(parameter, name, given, self.arrays[name], self.arrays.get(name + SCALES))
