"""Parameters that one call of the kernels steps together."""

from typing import NamedTuple, TypeAlias

import numpy as np
import torch

from gdcore._binding.stepper import SelectedRows, Stepper
from gdcore._binding.tensors import Borrowed
from gdcore._optimizer.parameter import refuse_overlap
from gdcore._rules.base import Constants
from gdcore._types import Array
from gdcore.torch import _gradients
from gdcore.torch._member import Member

Gradient: TypeAlias = Array | Borrowed | SelectedRows | None


class Place(NamedTuple):
    position: int  # among all the optimizer's parameters
    group: int
    member: Member


class Sweep:
    def __init__(
        self, places: list[Place], rules: list[Constants], clip_norm: float, threads: int
    ) -> None:
        self.places, self.members = places, [place.member for place in places]
        self.stepper = Stepper(
            [member.parameter.memory for member in self.members],
            [list(member.state.arrays.values()) for member in self.members],
            [place.group for place in places],
            rules,
            clip_norm,
            False,
            threads,
            [place.member.precision.seed_of(place.position) for place in places],
        )
        self._copied = [i for i, member in enumerate(self.members) if member.parameter.copied]

    def read(self, gradients: list[torch.Tensor | None], by_rows: list[bool]) -> list[Gradient]:
        """This sweep's share of the gradients. `by_rows` tells which groups step sparsely."""
        found: list[Gradient] = []
        for i, (position, group, member) in enumerate(self.places):
            gradient, parameter = gradients[position], member.parameter
            if gradient is None:
                found.append(None)
            elif (own := member.footprint.borrow(gradient)) and self.stepper.usable(i, own):
                found.append(own)
            elif gradient.is_sparse and by_rows[group]:
                rows = _gradients.selected(parameter, gradient)
                if not self.stepper.usable(i, rows):  # its values lie in a parameter
                    rows = _gradients.selected(parameter, gradient.clone())
                found.append(rows)
            else:
                array = _gradients.dense(parameter, gradient)
                found.append(array if self.stepper.usable(i, array) else parameter.detach(array))
        return found

    def step(self, gradients: list[Gradient]) -> None:
        copied = [self.members[i].parameter for i in self._copied if gradients[i] is not None]
        for parameter in copied:
            parameter.copy_in(None)
        self.stepper.step(gradients)
        for parameter in copied:
            parameter.copy_out(None)


def apart(places: list[Place]) -> list[list[Place]]:
    """Splits off the parameters that share memory with an earlier one.

    torch steps those one after the other, and so do the sweeps. Nearly always there is just one.
    """
    try:
        refuse_overlap([place.member.parameter for place in places])
    except ValueError:
        pass
    else:
        return [places] if places else []
    parts: list[list[Place]] = []
    for place in places:
        array = place.member.parameter.array
        clashes = [
            number
            for number, part in enumerate(parts)
            if any(np.shares_memory(array, other.member.parameter.array) for other in part)
        ]
        if (number := max(clashes, default=-1) + 1) == len(parts):
            parts.append([])
        parts[number].append(place)
    return parts
