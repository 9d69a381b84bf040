"""Runs a rule an epoch at a time, and takes back an epoch that went badly."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from gdcore._binding import core
from gdcore._binding.records import LoopExit
from gdcore._errors import DivergenceError
from gdcore._rules import FirstOrderRule
from gdcore._side_by_side import most_at_once, side_by_side
from gdcore._solvers import costs
from gdcore._solvers.protocol import Clock, RunContext, Verdict, bad_start
from gdcore._solvers.stochastic.auto_rate import rate_search, steering
from gdcore._solvers.stochastic.first_order import FirstOrder
from gdcore._solvers.stochastic.state import AutoRateState
from gdcore._types import Array

_TRIAL_EPOCHS = 12  # of a full batch
_TRIAL_BATCHES = 128  # or an eighth of an epoch, if that is more
_MOST_PROBES = 8  # at once; a search seldom needs more
_TEAM_WORK = 2**21  # multiplications of a step, for each thread that it keeps busy
_SETBACK = 0.1  # the share of the fall so far that an epoch may give up
_MOST_RETRIES = 60


class AutoRate(FirstOrder):
    def __init__(self, rule: FirstOrderRule, context: RunContext) -> None:
        super().__init__(rule, context)
        self.concludes_late = True  # as it must review its x
        rate = self._state.auto_rate
        if rate and (rate.batches, len(rate.arrays)) != (self._partition.batches, len(self._live)):
            self._state.auto_rate = None

    @property
    def _rate(self) -> AutoRateState:
        """The first use searches for it."""
        if self._state.auto_rate is None:
            self._state.auto_rate = self._search()
        return self._state.auto_rate

    def advance(self, epochs: int, clock: Clock) -> Verdict | None:
        rate, verdict = self._rate, None
        try:
            # An interrupt may have come between an epoch and its review.
            if self._loop.cursor.epoch == rate.cursor.epoch:
                verdict = super().advance(1, clock)
            if self._loop.cursor.epoch == rate.cursor.epoch:
                return verdict
            loss = self._objective._value(self._progress.x)
        except DivergenceError:
            loss = math.inf
        if self._is_acceptable(loss):
            self._accept(loss)
            return verdict
        self._undo_epoch()
        if rate.retries > _MOST_RETRIES:
            rate.retries = 0
            return Verdict(False, 'lr="auto" found no rate that lowers the loss')
        return None

    def _rates(self, first: int, count: int) -> Array:
        shares = steering.taper(self._partition.batches)[-count:]
        return self._rate.peak * self._progress.lr_factor * shares

    def _is_acceptable(self, loss: float) -> bool:
        rate = self._rate
        highest = rate.loss
        # Among minibatches, a rise is chance if it persists below the last rate that did well.
        if self._partition.whole or rate.retries > (1 if rate.grew else 0):
            highest += _SETBACK * (rate.first_loss - rate.loss)
        return -math.inf < loss <= highest

    def _accept(self, loss: float) -> None:
        rate = self._rate
        gain, step = rate.loss - loss, self._progress.x - rate.arrays[0]
        if self._partition.whole:
            with np.errstate(over="ignore", invalid="ignore"):
                oscillates = bool((step * rate.last_step).sum() < 0)
            factor = steering.full_batch_factor(gain > 0, oscillates, self._traits.has_momentum)
            if gain <= 0:
                self._restart_momentum()
        else:
            (mean,) = self._history.rows("loss", rate.cursor.epoch, 1).tolist()
            factor = steering.minibatch_factor(rate.epochs + 1, gain, mean - loss)
        arrays, cursor = self._snapshot()
        self._state.auto_rate = replace(
            rate,
            peak=rate.peak * factor,
            loss=loss,
            arrays=arrays,
            cursor=cursor,
            last_step=step,
            epochs=rate.epochs + 1,
            retries=0,
            grew=factor > 1,
        )

    def _undo_epoch(self) -> None:
        rate = self._rate
        self._restore(rate.arrays, rate.cursor)
        self._restart_momentum()
        rate.peak /= 2
        rate.retries += 1

    def _restart_momentum(self) -> None:
        for name in self._rule._velocities:
            self._state.slots[name][:] = 0

    def conclude(self, verdict: Verdict) -> tuple[float, Verdict]:
        unreviewed = self._loop.cursor.batch and self._state.auto_rate
        if unreviewed and not self._objective._value(self._progress.x) <= self._rate.first_loss:
            self._undo_epoch()
        return super().conclude(verdict)

    def _search(self) -> AutoRateState:
        x = self._progress.x
        loss, gradient = self._objective._evaluate(x)
        if not math.isfinite(loss):
            raise bad_start(loss)
        guess = rate_search.first_guess(loss, gradient, self._traits.is_normalized)
        batches = self._partition.batches
        few = min(batches, max(_TRIAL_BATCHES, batches // 8))
        peak, gains = rate_search.best_rate(self._trial(few), guess, loss)
        if not gains and few < batches:  # where the signal is weak, a few rows can all mislead
            peak, _ = rate_search.best_rate(self._trial(batches), guess, loss)
        return AutoRateState(peak, batches, loss, loss, *self._snapshot(), np.zeros_like(x))

    def _trial(self, batches: int) -> rate_search.Trial:
        """Of an epoch's first batches. Spare threads try the rates that may be next."""
        epochs = _TRIAL_EPOCHS if self._partition.whole else 1
        momenta = self._momenta(self._loop.cursor.steps, epochs * batches)
        most = self._probes_at_once(batches)
        losses: dict[float, float | None] = {}

        def loss_after(peak: float, others: list[float]) -> float:
            if peak not in losses:
                peaks = [peak, *(each for each in others if each not in losses)][:most]
                probes = [partial(self._probe, epochs, batches, each, momenta) for each in peaks]
                found = side_by_side(probes, self._objective._threads, most)
                losses.update(zip(peaks, found, strict=True))
            if (loss := losses[peak]) is None:
                return math.inf
            self._objective._count(1)
            return loss

        return loss_after

    def _probes_at_once(self, batches: int) -> int:
        """Some will not be needed, so they get only the threads that one's steps cannot use."""
        objective, partition = self._objective, self._partition
        if partition.whole or objective._calls_user:
            return 1
        threads = objective._threads or core.default_threads()
        step = costs.steps_work(objective, partition.size, partition.size)
        memory = costs.steps_memory(objective, self._rule, average=False)
        most = most_at_once(threads, work=batches * step, memory=memory, calls=2)
        return max(min(most, threads * _TEAM_WORK // step, _MOST_PROBES), 1)

    def _probe(
        self, epochs: int, batches: int, peak: float, momenta: Array | None, threads: int
    ) -> float | None:
        """Steps on a copy of the state. Returns the loss that it reaches, unless it diverges."""
        x, native = self._progress.x.copy(), self._objective._native()
        arrays = [x, *(slot.copy() for slot in self._state.slots.values()), None]
        partition = replace(self._partition, batches=batches)
        loop = self._new_loop(native, partition=partition, arrays=arrays, threads=threads)
        loop.cursor = replace(self._loop.cursor, batch=0)
        rates = peak * np.tile(steering.taper(batches), epochs)
        outcome = loop.advance(rates, momenta, np.empty(epochs), np.empty(epochs), Clock(0, None))
        if outcome is not LoopExit.FINISHED:
            return None
        return sum(native.evaluate(x, None, None, threads))
