"""AdamW on the standardized network, over one cycle of warm-up and decay."""

import dataclasses
import math

import numpy as np

from gdcore import schedules
from gdcore._batches import Batching
from gdcore._methods.first_order import FirstOrder
from gdcore._methods.network.standardized import Standardization, Standardized
from gdcore._methods.protocol import Clock, History, Progress, Verdict
from gdcore._methods.settings import Settings
from gdcore._objectives.network import Network
from gdcore._rules import AdamW
from gdcore._types import Array

_RATE, _DECAY, _WARM_SHARE = 1e-2, 0.1, 0.05
_BATCH, _EPOCHS = 128, 40
_LEAST_STEPS, _MOST_STEPS = 1000, 200_000  # where `_EPOCHS` would give fewer, or more


def _batches(network: Network) -> int:
    """Their sizes are even, as a short last batch would take a full step on a few rows."""
    return math.ceil(network.n_samples / _BATCH)


def default_epochs(network: Network, progress: Progress) -> int:
    """What is left of a cycle that was cut short, or else a whole one."""
    left: int = progress.memory.get("cycle", (0, 0))[1] - progress.epochs
    if left > 0:
        return left
    steps = min(max(_EPOCHS * _batches(network), _LEAST_STEPS), _MOST_STEPS)
    return math.ceil(steps / _batches(network))


class Training:
    """Keeps a run of its own in the memory, and shows it to the driver in the user's units."""

    def __init__(
        self,
        network: Network,
        settings: Settings,
        progress: Progress,
        history: History,
        epochs: int,
    ) -> None:
        if settings.bounds is not None:
            raise ValueError(
                '"auto" takes no bounds for a Network; use a first-order rule such as gd.Adam()'
            )
        self._network, self._progress, self._history = network, progress, history
        memory = progress.memory
        if "units" not in memory:
            memory["units"] = Standardization.of(network)
        self._objective = Standardized(network, memory["units"])
        if "inner" not in memory:
            # The usual start is meant for standardized inputs; any other is the user's own.
            usual = np.array_equal(progress.x, network._default_start(settings.seed))
            start = progress.x if usual else self._objective.unfold(progress.x)
            memory["inner"] = Progress(start, 1.0, progress.epochs, progress.steps)
        self._inner = memory["inner"]
        first, last = memory.get("cycle", (progress.epochs, progress.epochs))
        if progress.epochs + epochs > last:
            first, last = memory["cycle"] = progress.epochs, progress.epochs + epochs
            self._inner.memory = {}

        steps = (last - first) * _batches(network)
        warm = int(_WARM_SHARE * steps)
        rate = schedules.Warmup(schedules.Cosine(_RATE, steps=max(steps - warm, 1)), steps=warm)
        rule = AdamW(rate, weight_decay=_DECAY)
        batching = Batching(n_batches=_batches(network), shuffle=settings.batching.shuffle)
        settings = dataclasses.replace(settings, optimizer=rule, batching=batching)
        self._inner_history = History()
        self._run = FirstOrder(
            rule, self._objective, settings, self._inner, self._inner_history, epochs
        )
        self.must_converge = self._run.must_converge

    def advance(self, epochs: int, clock: Clock) -> Verdict | None:
        return self._run.advance(epochs, clock)

    def record(self) -> None:
        progress, inner = self._progress, self._inner
        self._run.record()
        span = progress.epochs, max(inner.epochs - progress.epochs, 0)
        for name in ("loss", "lr", "seconds"):
            self._history.rows(name, *span)[:] = self._inner_history.rows(name, *span)
        self._history.rows("loss", *span)[:] *= self._objective.loss_unit
        progress.x = self._objective.fold(inner.x)
        progress.epochs, progress.steps = inner.epochs, inner.steps

    def point(self) -> Array:
        return self._progress.x

    def conclude(self) -> tuple[float, Verdict | None]:
        verdict = self._run.conclude()[1]
        self.record()
        return self._network._value(self.point()), verdict
