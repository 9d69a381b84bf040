"""Which arrays of state a parameter needs, and in what formats."""

import weakref
from dataclasses import dataclass

import numpy as np

from gdcore import _checks
from gdcore._binding import core
from gdcore._binding.core import CompiledRule
from gdcore._optimizer.formats import HALVES
from gdcore._optimizer.owners import owner_of
from gdcore._optimizer.parameter import Parameter
from gdcore._types import Array, DType

MASTER, SCALES = "master", "_scales"  # a name, and the ending of one

_STATE_BITS = {None: 0, "bfloat16": 16, "int8": 8}
_SEED_SPACING = 0xD1B54A32D192ED03  # odd, and unrelated to the kernels' own increment
# By the id of their memory's owner, and then by place and size: see _kernels/rules/noise.pyx.
_SPELLS: dict[int, dict[tuple[int, int], Array]] = {}


@dataclass(frozen=True)
class Precision:
    state_dtype: str | None = None
    master_weights: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        name = self.state_dtype
        if name is not None:  # it may be a type of NumPy, ml_dtypes or torch
            name = getattr(name, "__name__", str(name)).removeprefix("torch.")
        _checks.settle(
            self,
            state_dtype=_checks.choice("state_dtype", name, _STATE_BITS),
            master_weights=_checks.flag("master_weights", self.master_weights),
            seed=_checks.integer("seed", self.seed, 0, 2**64 - 1),
        )

    def arrays(self, rule: CompiledRule, parameter: Parameter) -> dict[str, tuple[DType, int]]:
        """The type and size of each, in the order that `Operand` takes. All start as zeros."""
        stored, size = parameter.memory.dtype, parameter.memory.size
        if stored == np.float16 and not self.master_weights:
            raise TypeError(
                f"{parameter.name} must be float32, float64 or bfloat16, not float16, whose range "
                "is too narrow for small updates; or pass master_weights=True"
            )
        bits = _STATE_BITS[self.state_dtype]
        slots = core.slot_types(rule, parameter.real.itemsize, bits)
        arrays = {}
        for name, dtype in slots.items():
            arrays[name] = dtype, size
            if (count := core.scales_needed(dtype, size)) is not None:
                arrays[name + SCALES] = np.dtype(np.int32), count
        if self.master_weights and stored in HALVES:
            arrays[MASTER] = parameter.real, size
        return arrays

    def seed_of(self, position: int) -> int:
        """Each of an optimizer's arrays is rounded with a seed of its own."""
        return (self.seed + position * _SEED_SPACING) % 2**64

    def spells(self, parameter: Parameter) -> Array | None:
        """Of weights that are rounded. They stay with the memory, for any later optimizer."""
        if parameter.memory.dtype not in HALVES or self.master_weights:
            return None
        owner, start = owner_of(parameter.given, parameter.array)
        if id(owner) not in _SPELLS:
            weakref.finalize(owner, _SPELLS.pop, id(owner), None)
        size, spells = parameter.memory.size, _SPELLS.setdefault(id(owner), {})
        return spells.setdefault((start, size), core.new_spells(size))
