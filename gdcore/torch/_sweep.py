"""Parameters that one call of the kernels steps together, and what is measured over all of them."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch

from gdcore._binding.tensors import TensorStepper
from gdcore._optimizer.parameter import overlaps, step_and_finish
from gdcore._rules.base import Constants
from gdcore.torch import _gradients, _shards
from gdcore.torch._entries import Entry
from gdcore.torch._member import Member
from gdcore.torch._shards import Spread


class Place(NamedTuple):
    position: int  # among all the optimizer's parameters
    group: int
    member: Member


class Sweep:
    """Its parameters have one `spread`. A step calls `follow`, `read`, `update` and `release`."""

    def __init__(
        self,
        places: list[Place],
        spread: Spread | None,
        rules: list[Constants],
        clip_norm: float,
        threads: int,
    ) -> None:
        self.places, self.spread = places, spread
        members = [place.member for place in places]
        self.stepper = TensorStepper(
            [member.footprint for member in members],
            [member.parameter.memory for member in members],
            [list(member.state.arrays.values()) for member in members],
            [member.precision.noise(position, member.parameter) for position, _, member in places],
            [place.group for place in places],
            rules,
            clip_norm,
            False,
            threads,
        )
        self._positions = [place.position for place in places]
        self._copied = [i for i, member in enumerate(members) if member.parameter.copied]
        self._sharded = [i for i, member in enumerate(members) if _shards.is_sharded(member.tensor)]
        self._gradients: list[object] = []  # the step's, which the kernels point at

    def follow(
        self, state: Mapping[torch.Tensor, Entry], gradients: list[torch.Tensor | None]
    ) -> bool:
        """Finds the tensors where they lie now. False if that takes a new sweep."""
        return self.stepper.follow(state, [gradients[position] for position in self._positions])

    def read(self, gradients: list[torch.Tensor | None], by_rows: list[bool]) -> None:
        """Takes its share of the gradients. `by_rows` tells which groups step sparsely."""
        own: list[Any] = [gradients[position] for position in self._positions]
        for i in self._sharded:
            if (gradient := own[i]) is not None:
                own[i] = _shards.share_of(gradient, self.places[i].member.tensor)
        self._gradients = list(own)
        for i in self.stepper.read(own):
            _, group, member = self.places[i]
            take = functools.partial(self.stepper.usable, i)
            self._gradients[i] = _gradients.converted(
                member.parameter, own[i], by_rows[group], take
            )

    def release(self) -> None:
        self._gradients = []

    @property
    def stepped(self) -> list[int]:
        return [i for i, gradient in enumerate(self._gradients) if gradient is not None]

    def measure_sums(self, norm: float) -> tuple[float, float]:
        self._copy_in()
        return self.stepper.measure_sums(norm)

    def update(self, norm: float, sums: list[float], record: Callable[["Sweep"], None]) -> None:
        """`record` copies out any counters that the entries do not hold."""

        def finish() -> None:
            for i in self._copied:
                if self._gradients[i] is not None:
                    self.places[i].member.parameter.copy_out(None)
            record(self)

        self._copy_in()
        step_and_finish(self.stepper, lambda: self.stepper.update(norm, *sums), finish)

    def _copy_in(self) -> None:
        for i in self._copied:
            if self._gradients[i] is not None:
                self.places[i].member.parameter.copy_in(None)


def gradient_norm(sweeps: list[Sweep], spreads: list[Spread | None]) -> float:
    """Over all the processes' shards, with a replicated tensor counted once."""
    norms = []
    for spread in spreads:
        norm = math.hypot(*(s.stepper.measure_norm() for s in sweeps if s.spread == spread))
        norms.append(math.sqrt(_shards.add_up(spread, [norm * norm])[0]) if spread else norm)
    return math.hypot(*norms)


def rule_sums(sweeps: list[Sweep], spreads: list[Spread | None], norm: float) -> list[float]:
    """Likewise, the two sums of a rule that measures its step before it takes it."""
    parts = []
    for spread in spreads:
        own = [(0.0, 0.0), *(s.measure_sums(norm) for s in sweeps if s.spread == spread)]
        sums = [sum(column) for column in zip(*own, strict=True)]
        parts.append(_shards.add_up(spread, sums) if spread else sums)
    return [sum(column) for column in zip(*parts, strict=True)]


def turns(members: list[Member]) -> list[int]:
    """When each one is stepped: after any earlier one with which it shares weights or state.

    torch steps all of them one after the other. Nearly always, here, they all have turn 0.
    """
    owned = [
        (i, array)
        for i, member in enumerate(members)
        if not member.is_absent
        for array in (member.parameter.array, *member.state.arrays.values())
    ]
    earlier = defaultdict(set)
    for pair in overlaps([array for _, array in owned]):
        first, second = sorted(owned[each][0] for each in pair)
        if first != second:
            earlier[second].add(first)
    found: list[int] = []
    for i in range(len(members)):
        found.append(max((found[other] + 1 for other in earlier[i]), default=0))
    return found
