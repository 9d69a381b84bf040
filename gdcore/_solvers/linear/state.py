"""What one iteration hands to the next, in a form that can be saved."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from gdcore._solvers.linear.two_loop import Pair
from gdcore._types import Array


@dataclass
class State:
    theta: Array
    width: float
    value: float  # at theta, by which a resumed run knows the objective for the same
    first_loss: float
    answer: Array  # theta, unless a rounded loss has led it away from a better point
    loss: float  # at the answer

    # The estimate of the Hessian is not saved, but rebuilt from these.
    kind: str = "diagonal"  # a plan's, or "qr"
    sample: int = 0
    columns: Array = field(default_factory=lambda: np.arange(0))  # empty for all
    anchor: Array = field(default_factory=lambda: np.empty(0))  # where it was taken, as `raw`
    anchor_width: float = 0.0
    anchor_value: float = math.inf
    age: int = 0

    steps: int = 0
    length: float = 1.0  # of the last step; 0 if it found no lower point
    gain: float = math.inf  # the more of what the last step promised and what it gave
    former_gain: float = math.inf
    failures: int = 0
    values: list[float] = field(default_factory=list)  # before each step at this width
    pairs: list[Pair] = field(default_factory=list)

    def save(self, memory: dict[str, Any]) -> None:
        """No array is changed after it is made, so none needs a copy."""
        saved = {**vars(self), "values": np.array(self.values), "pairs": len(self.pairs)}
        for i, pair in enumerate(self.pairs):
            saved[f"moved_{i}"], saved[f"change_{i}"], _ = pair
        memory.clear()
        memory.update(saved)

    @classmethod
    def load(cls, memory: dict[str, Any]) -> "State":
        state = cls(**{each.name: memory[each.name] for each in fields(cls)})
        state.values = memory["values"].tolist()
        state.pairs = [
            Pair.of(memory[f"moved_{i}"], memory[f"change_{i}"]) for i in range(memory["pairs"])
        ]
        return state
