"""AdamW on the standardized network, over one cycle of warm-up and decay."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gdcore import schedules
from gdcore._batches import Batching
from gdcore._objectives.network.standardized import Standardization
from gdcore._objectives.protocols import Layered
from gdcore._rules import AdamW
from gdcore._solvers.history import History
from gdcore._solvers.protocol import Clock, RunContext, Verdict
from gdcore._solvers.state import Progress, SolverState, check_vectors
from gdcore._solvers.stochastic.first_order import FirstOrder
from gdcore._storage import storable
from gdcore._storage.validation import require
from gdcore._types import Array

_PEAK_RATE, _WEIGHT_DECAY, _WARMUP_SHARE = 1e-2, 0.1, 0.05
_BATCH_SIZE, _EPOCHS = 128, 40
_LEAST_STEPS, _MOST_STEPS = 1000, 200_000  # where `_EPOCHS` would give fewer, or more


@storable("network_training_state", "units inner first_epoch last_epoch")
@dataclass
class TrainingState(SolverState):
    units: Standardization
    inner: Progress  # the first-order run, in those units
    first_epoch: int  # of the current cycle
    last_epoch: int

    def check_size(self, size: int) -> None:
        check_vectors(size, self.inner.x)
        require(max(self.first_epoch, self.inner.epochs) <= self.last_epoch, "the cycle's epochs")
        require(self.units.shift.shape == self.units.scale.shape, "the columns' shifts and scales")


def _batches(network: Layered) -> int:
    """Their sizes are even, as a short last batch would take a full step on a few rows."""
    return math.ceil(network.n_samples / _BATCH_SIZE)


def default_epochs(network: Layered, progress: Progress) -> int:
    """What is left of a cycle that was cut short, or else a whole one."""
    state = progress.state_of(TrainingState)
    if state and state.last_epoch > progress.epochs:
        return state.last_epoch - progress.epochs
    steps = min(max(_EPOCHS * _batches(network), _LEAST_STEPS), _MOST_STEPS)
    return math.ceil(steps / _batches(network))


class Training:
    """Drives a first-order run of its own, and shows it to the driver in the user's units."""

    def __init__(self, network: Layered, context: RunContext) -> None:
        settings, progress = context.settings, context.progress
        if settings.bounds is not None:
            raise ValueError(
                '"auto" takes no bounds for a Network; use a first-order rule such as gd.Adam()'
            )
        self._network, self._progress, self._history = context.objective, progress, context.history
        state = progress.state_of(TrainingState) or _first_state(network, progress, settings.seed)
        progress.solver_state, self._inner = state, state.inner
        if progress.epochs + context.epochs > state.last_epoch:  # a new cycle
            state.first_epoch, state.last_epoch = progress.epochs, progress.epochs + context.epochs
            state.inner.solver_state = None

        steps = (state.last_epoch - state.first_epoch) * _batches(network)
        warm = int(_WARMUP_SHARE * steps)
        rate = schedules.Warmup(
            schedules.Cosine(_PEAK_RATE, steps=max(steps - warm, 1)), steps=warm
        )
        rule = AdamW(rate, weight_decay=_WEIGHT_DECAY)
        batching = Batching(n_batches=_batches(network), shuffle=settings.batching.shuffle)
        settings = replace(settings, optimizer=rule, batching=batching)
        self._objective, self._inner_history = network._standardized(state.units), History()
        self._runner = FirstOrder(
            rule,
            RunContext(self._objective, settings, state.inner, self._inner_history, context.epochs),
        )
        self._concluded: tuple[float, Array] | None = None
        self.must_converge = self._runner.must_converge

    def advance(self, epochs: int, clock: Clock) -> Verdict | None:
        return self._runner.advance(epochs, clock)

    def record(self) -> None:
        progress, inner = self._progress, self._inner
        self._runner.record()
        span = progress.epochs, max(inner.epochs - progress.epochs, 0)
        for name in ("loss", "lr", "seconds"):
            self._history.rows(name, *span)[:] = self._inner_history.rows(name, *span)
        self._history.rows("loss", *span)[:] *= self._objective.loss_unit
        progress.x = self._objective.fold(inner.x)
        self._network._count(max(inner.steps - progress.steps, 0))
        progress.epochs, progress.steps = inner.epochs, inner.steps

    def point(self) -> Array:
        return self._progress.x

    def known(self) -> tuple[float, Array] | None:
        return self._concluded

    def conclude(self, verdict: Verdict) -> tuple[float, Verdict]:
        _, verdict = self._runner.conclude(verdict)
        self.record()
        self._concluded = self._network._evaluate(self.point())
        return self._concluded[0], verdict


def _first_state(network: Layered, progress: Progress, seed: int) -> TrainingState:
    standardized, start = network._standardized(), progress.x
    # The usual start is meant for standardized inputs; any other is the user's own.
    if not np.array_equal(start, standardized._default_start(seed)):
        start = standardized.unfold(start)
    inner = Progress(start, 1.0, progress.epochs, progress.steps)
    return TrainingState(standardized.units, inner, progress.epochs, progress.epochs)
