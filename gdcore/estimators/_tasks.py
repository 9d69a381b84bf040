"""The runs of `minimize` that make one fit. Only one-versus-rest has several."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypedDict

from gdcore import _checks
from gdcore._batches import Shuffle
from gdcore._binding import core
from gdcore._data.targets import Targets
from gdcore._objectives.supervised import Supervised
from gdcore._solvers.settings import Method

_LEAST_SECONDS = 1e-9  # once the time is up, each run that is left stops as soon as it can


class RunOptions(TypedDict, total=False):
    """The keywords that an estimator passes to `minimize` and `resume`."""

    optimizer: Method
    batch_size: int | None
    shuffle: Shuffle
    average: bool
    plateau: tuple[float, int] | None
    progress: bool
    threads: int | None
    seed: int
    epochs: int | None
    tol: float | None
    patience: int | None


@dataclass(frozen=True)
class Tasks:
    """Objectives that share one X. Each is made when its turn comes, so only its y is held."""

    objective: Supervised
    changes: Sequence[Callable[[Targets], Targets]] = ()  # to its targets, one for each task

    def __len__(self) -> int:
        return len(self.changes) or 1

    def __iter__(self) -> Iterator[Supervised]:
        if not self.changes:
            yield self.objective
        yield from map(self.objective._retargeted, self.changes)


def time_shares(max_seconds: float | None, count: int) -> Iterator[float | None]:
    """For each of `count` runs as it starts, an equal share of the time that is left."""
    if max_seconds is None or count == 1:
        yield from [max_seconds] * count
        return
    deadline = core.seconds() + _checks.positive("max_seconds", max_seconds)
    for waiting in range(count, 0, -1):
        yield max((deadline - core.seconds()) / waiting, _LEAST_SECONDS)
