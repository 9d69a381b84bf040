"""A compiled solver's private progress, which is a hint and not a format."""

import functools
import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gdcore._binding.core import NativeSolver
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.linear import Linear
from gdcore._objectives.linear.objective import Block
from gdcore._solvers.state import SolverState
from gdcore._storage import storable
from gdcore._storage.validation import require
from gdcore._types import Array

# Raise it whenever a member of a solver's progress, or an array of its hint, changes its meaning.
# A run with a hint of any other version starts afresh from its x.
VERSION = 3
_SUMS_AGREE = 1e-13  # to this share, however the rows are cut into blocks


@storable("solver_hint", "version numbers arrays sizes")
@dataclass(eq=False)
class Hint(SolverState):
    """What `NativeSolver.hint` gave. The arrays' sizes are kept too, so that damage shows."""

    version: int
    numbers: dict[str, Any]
    arrays: dict[str, Array]
    sizes: dict[str, int]

    @classmethod
    def of(cls, native: NativeSolver) -> Self:
        numbers, arrays = native.hint()
        arrays = {name: each for name, each in arrays.items() if each is not None and each.size}
        return cls(VERSION, numbers, arrays, {name: each.size for name, each in arrays.items()})

    def recognizes(self, objective: BaseObjective, x: Array, loss: float) -> bool:
        if self.version != VERSION:
            return False
        if "data_loss" not in self.numbers or not isinstance(objective, Linear):
            return super().recognizes(objective, x, loss)
        # The linear solver's sums are in float64, and so not rounded as the objective's own are.
        outputs, width = objective._targets.outputs, objective._width
        columns, own = self.arrays.get("columns", np.arange(width)), self.arrays["x"]
        if own.size != outputs * (len(columns) + 1) or columns.max(initial=-1) >= width:
            return False
        point = np.zeros(outputs * (width + 1))
        point[:-outputs].reshape(outputs, width)[:, columns] = own[:-outputs].reshape(outputs, -1)
        point[-outputs:] = own[-outputs:]
        found = objective._reduce_blocks(functools.partial(_loss_of_block, point), operator.add, 1)
        return math.isclose(found, self.numbers["data_loss"], rel_tol=_SUMS_AGREE)

    def _validate(self) -> None:
        shapes = {name: each.shape for name, each in self.arrays.items()}
        require(shapes == {name: (size,) for name, size in self.sizes.items()}, "a hint's arrays")
        is_sound = all(type(each) is float or _is_count(each) for each in _leaves(self.numbers))
        require(is_sound, "a hint's numbers and their types")


def _loss_of_block(point: Array, block: Block) -> float:
    return float(block.passes().loss(point))


def _is_count(value: object) -> bool:
    return isinstance(value, int) and 0 <= value < 2**62


def _leaves(numbers: dict[str, Any]) -> Iterator[object]:
    for value in numbers.values():
        yield from _leaves(value) if isinstance(value, dict) else [value]
