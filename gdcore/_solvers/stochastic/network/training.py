"""AdamW on the standardized network, over one cycle of the rate, after pilots of its decay."""

import functools
import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gdcore import schedules
from gdcore._batches import Batching
from gdcore._errors import DivergenceError
from gdcore._objectives.network import Network
from gdcore._objectives.network.standardized import Standardization, Standardized
from gdcore._rules import AdamW
from gdcore._side_by_side import most_at_once, side_by_side
from gdcore._solvers import costs
from gdcore._solvers.history import History
from gdcore._solvers.protocol import Clock, RunContext, Runner, Verdict
from gdcore._solvers.settings import Settings
from gdcore._solvers.state import Progress, StepsState, check_vectors
from gdcore._solvers.stochastic.first_order import FirstOrder
from gdcore._solvers.stochastic.network.decay import DECAYS, DecaySearch, Pilot
from gdcore._storage import storable
from gdcore._storage.validation import require
from gdcore._types import Array

_PEAK_RATE, _WARMUP_SHARE = 1e-2, 0.05
_BATCH_SIZE, _EPOCHS = 128, 40
_LEAST_STEPS, _MOST_STEPS = 1000, 200_000  # where `_EPOCHS` would give fewer, or more
_PILOT_SHARE, _LEAST_PILOT_STEPS = 0.25, 500  # of a cycle, unless that is shorter still


@storable("network_training_state", "units inner first_epoch last_epoch decay pilot_losses pilot")
@dataclass
class TrainingState(StepsState):
    units: Standardization
    inner: Progress  # the first-order run, in those units
    first_epoch: int  # of the current cycle
    last_epoch: int
    decay: float | None = DECAYS[0]  # None until the pilots have chosen it
    pilot_losses: list[float] = field(default_factory=list)  # on their held-out rows
    pilot: Progress | None = None  # one that is under way

    def check_size(self, size: int) -> None:
        check_vectors(size, self.inner.x, self.pilot.x if self.pilot else None)
        require(self.decay is None or self.decay in DECAYS, "the decay and its choices")
        require(max(self.first_epoch, self.inner.epochs) <= self.last_epoch, "the cycle's epochs")
        require(self.units.shift.shape == self.units.scale.shape, "the columns' shifts and scales")


class _Ended(NamedTuple):
    """A pilot's outcome."""

    x: Array
    steps: int
    loss: float  # on its held-out rows


def _batches(network: Network) -> int:
    """Their sizes are even, as a short last batch would take a full step on a few rows."""
    return math.ceil(network.n_samples / _BATCH_SIZE)


def default_epochs(network: Network, progress: Progress) -> int:
    """What is left of a cycle that was cut short, or else a whole one."""
    state = progress.state_of(TrainingState)
    if state and state.last_epoch > progress.epochs:
        return state.last_epoch - progress.epochs
    steps = min(max(_EPOCHS * _batches(network), _LEAST_STEPS), _MOST_STEPS)
    return math.ceil(steps / _batches(network))


class Training(Runner):
    """Drives a first-order run of its own, and shows it to the driver in the user's units."""

    def __init__(self, network: Network, context: RunContext) -> None:
        settings, progress = context.settings, context.progress
        if settings.bounds is not None:
            raise ValueError(
                '"auto" takes no bounds for a Network; use a first-order rule such as gd.Adam()'
            )
        super().__init__(context)
        state = progress.state_of(TrainingState) or _first_state(network, progress, settings.seed)
        progress.solver_state, self._state, self._settings = state, state, settings
        if progress.epochs + context.epochs > state.last_epoch:  # a new cycle
            state.first_epoch, state.last_epoch = progress.epochs, progress.epochs + context.epochs
            state.inner.solver_state, state.pilot, state.pilot_losses = None, None, []
        self._batches, self._epochs = _batches(network), context.epochs
        self._standardized, self._inner_history = network._standardized(state.units), History()
        self._runner: FirstOrder | None = None  # until the decay is chosen
        self._piloted: Array | None = None  # the weights to show meanwhile
        self.must_converge = settings.tol is not None

    def advance(self, epochs: int, clock: Clock) -> Verdict | None:
        state = self._state
        if state.decay is None:
            state.decay = self._chosen_decay(clock)
        if state.decay is None:
            return None
        if self._runner is None:
            rule, settings = self._cycle(state.decay, state.last_epoch - state.first_epoch)
            context = RunContext(
                self._standardized, settings, state.inner, self._inner_history, self._epochs
            )
            self._runner = FirstOrder(rule, context)
        return self._runner.advance(epochs, clock)

    def _cycle(self, decay: float, epochs: int) -> tuple[AdamW, Settings]:
        steps = epochs * self._batches
        warm = int(_WARMUP_SHARE * steps)
        rate = schedules.Warmup(
            schedules.Cosine(_PEAK_RATE, steps=max(steps - warm, 1)), steps=warm
        )
        batching = Batching(n_batches=self._batches, shuffle=self._settings.batching.shuffle)
        rule = AdamW(rate, weight_decay=decay)
        return rule, replace(self._settings, optimizer=rule, batching=batching)

    def _chosen_decay(self, clock: Clock) -> float | None:
        """None if the time is up first. The run then stands at a pilot's weights."""
        state, seed = self._state, self._settings.seed
        search = DecaySearch(self._standardized, self._batches, seed)
        start = self._standardized._default_start(seed)  # a user's own may know the held-out rows
        clock.pause = math.inf  # a progress bar has nothing to show yet
        is_untrained = np.array_equal(start, state.inner.x)
        splits = [self._standardized.split(fold) for fold in search.folds]
        ended: dict[Pilot, _Ended] = {}
        while isinstance(pilot := search.after(state.pilot_losses), Pilot):
            progress = state.pilot = state.pilot or Progress(start, 1.0)
            if pilot not in ended:
                losses = {each: outcome.loss for each, outcome in ended.items()}
                wave = search.upcoming(state.pilot_losses, losses, self._pilots_at_once())
                starts = [progress, *(Progress(start, 1.0) for _ in wave[1:])]
                runs = [
                    functools.partial(self._run_pilot, splits[fold], decay, its, clock)
                    for (decay, fold), its in zip(wave, starts, strict=True)
                ]
                outcomes = side_by_side(runs, self._standardized._threads, len(runs))
                ended |= {each: end for each, end in zip(wave, outcomes, strict=True) if end}
            if (outcome := ended.pop(pilot, None)) is None:
                if is_untrained and not state.pilot_losses:
                    self._piloted = progress.x
                return None
            if is_untrained:
                self._piloted = outcome.x
            self._objective._count(outcome.steps + 1)
            state.pilot, state.pilot_losses = None, [*state.pilot_losses, outcome.loss]
        return pilot

    @property
    def _pilot_epochs(self) -> int:
        cycle = self._state.last_epoch - self._state.first_epoch
        return min(cycle, math.ceil(max(_PILOT_SHARE * cycle, _LEAST_PILOT_STEPS / self._batches)))

    def _pilots_at_once(self) -> int:
        return most_at_once(
            self._standardized._threads,
            work=costs.steps_work(
                self._standardized, self._pilot_epochs * self._batches * _BATCH_SIZE
            ),
            memory=costs.steps_memory(self._standardized, AdamW(), average=self._settings.average),
            calls=costs.CALLS_A_RUN,
        )

    def _run_pilot(
        self,
        split: tuple[Standardized, Standardized],
        decay: float,
        progress: Progress,
        clock: Clock,
        threads: int,
    ) -> _Ended | None:
        """None if the time is up, or if it diverges before the walk has come to it."""
        training, held_out = (part._prepared(None, threads) for part in split)
        epochs, is_next = self._pilot_epochs, progress is self._state.pilot
        rule, settings = self._cycle(decay, epochs)
        settings = replace(settings, tol=None)
        left, is_new = epochs - progress.epochs, progress.solver_state is None
        context = RunContext(training, settings, progress, History(), left, is_default_start=is_new)
        runner = FirstOrder(rule, context)
        try:
            while progress.epochs < epochs and clock.now() <= clock.deadline:
                runner.advance(epochs - progress.epochs, clock)
                runner.record()
        except DivergenceError:
            if is_next:
                raise
        finally:
            runner.record()  # after an interrupt too
        if progress.epochs < epochs:
            return None
        return _Ended(progress.x, progress.steps, held_out._value(progress.x, penalized=False))

    def record(self) -> None:
        progress, inner = self._progress, self._state.inner
        if self._runner is None:
            if self._piloted is not None:
                progress.x = self._standardized.fold(self._piloted)
            return
        self._runner.record()
        span = progress.epochs, max(inner.epochs - progress.epochs, 0)
        for name in ("loss", "lr", "seconds"):
            self._history.rows(name, *span)[:] = self._inner_history.rows(name, *span)
        self._history.rows("loss", *span)[:] *= self._standardized.loss_unit
        progress.x = self._standardized.fold(inner.x)
        self._objective._count(max(inner.steps - progress.steps, 0))
        progress.epochs, progress.steps = inner.epochs, inner.steps

    def conclude(self, verdict: Verdict) -> tuple[float, Verdict]:
        if self._runner:
            _, verdict = self._runner.conclude(verdict)
        self.record()
        return super().conclude(verdict)


def _first_state(network: Network, progress: Progress, seed: int) -> TrainingState:
    standardized, start = network._standardized(), progress.x
    # The usual start is meant for standardized inputs; any other is the user's own.
    if not np.array_equal(start, standardized._default_start(seed)):
        start = standardized.unfold(start)
    inner = Progress(start, 1.0, progress.epochs, progress.steps)
    return TrainingState(standardized.units, inner, progress.epochs, progress.epochs, decay=None)
