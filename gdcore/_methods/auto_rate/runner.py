"""Runs a rule an epoch at a time, and takes back an epoch that went badly."""

import dataclasses
import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gdcore._binding.loop import Loop
from gdcore._errors import DivergenceError
from gdcore._methods.auto_rate import probe, steering
from gdcore._methods.first_order import FirstOrder
from gdcore._methods.protocol import Clock, Verdict
from gdcore._storage import storable
from gdcore._types import Array

_TRIAL_EPOCHS = 12  # of a full batch
_TRIAL_BATCHES = 128  # or an eighth of an epoch, if that is more
_SETBACK = 0.1  # the share of the fall so far that an epoch may give up
_MOST_RETRIES = 60


@storable("auto_rate", "peak batches first_loss loss arrays cursor last_step epochs retries grew")
@dataclass
class Pace:
    """The rate, and the start of the epoch in hand."""

    peak: float
    batches: int  # in the epochs that it was found for
    first_loss: float
    loss: float
    arrays: list[Array]
    cursor: dict[str, Any]
    last_step: Array
    epochs: int = 0
    retries: int = 0
    grew: bool = False


class AutoRate(FirstOrder):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._state = [array for array in self._arrays if array is not None]
        memory = self._progress.memory
        if "pace" in memory and not self._still_holds(memory["pace"]):
            del memory["pace"]

    def _still_holds(self, pace: Pace) -> bool:
        return (
            pace.batches == self._partition.batches
            and len(pace.arrays) == len(self._state)
            and self._progress.epochs - pace.cursor["epoch"] <= 1
            and self._objective._value(pace.arrays[0]) == pace.loss
        )

    @property
    def _pace(self) -> Pace:
        pace: Pace = self._progress.memory["pace"]
        return pace

    def advance(self, epochs: int, clock: Clock) -> Verdict | None:
        if "pace" not in self._progress.memory:
            self._progress.memory["pace"] = self._first_pace()
        pace, verdict = self._pace, None
        try:
            # An interrupt may have come between an epoch and its review.
            if self._loop.cursor["epoch"] == pace.cursor["epoch"]:
                verdict = super().advance(1, clock)
            if self._loop.cursor["epoch"] == pace.cursor["epoch"]:
                return verdict
            loss = self._objective._value(self._progress.x)
        except DivergenceError:
            loss = math.inf
        if self._is_acceptable(loss):
            self._accept(loss)
            return verdict
        self._retreat()
        if pace.retries > _MOST_RETRIES:
            pace.retries = 0
            return Verdict(False, 'lr="auto" found no rate that lowers the loss')
        return None

    def _rates(self, first: int, count: int) -> Array:
        shares = steering.taper(self._partition.batches)[-count:]
        return self._pace.peak * self._progress.lr_factor * shares

    def _is_acceptable(self, loss: float) -> bool:
        pace = self._pace
        # Among minibatches, a rise that lower rates do not cure is chance.
        may_rise = self._partition.whole or pace.retries > pace.grew
        return -math.inf < loss <= pace.loss + may_rise * _SETBACK * (pace.first_loss - pace.loss)

    def _accept(self, loss: float) -> None:
        pace = self._pace
        gain, step = pace.loss - loss, self._progress.x - pace.arrays[0]
        if self._partition.whole:
            with np.errstate(over="ignore", invalid="ignore"):
                turned = bool((step * pace.last_step).sum() < 0)
            factor = steering.full_batch_factor(gain > 0, turned, self._rule._traits.has_momentum)
            if gain <= 0:
                self._halt()
        else:
            (mean,) = self._history.rows("loss", pace.cursor["epoch"], 1).tolist()
            factor = steering.minibatch_factor(pace.epochs + 1, gain, mean - loss)
        self._progress.memory["pace"] = dataclasses.replace(
            pace,
            peak=pace.peak * factor,
            loss=loss,
            arrays=[array.copy() for array in self._state],
            cursor=self._loop.cursor,
            last_step=step,
            epochs=pace.epochs + 1,
            retries=0,
            grew=factor > 1,
        )

    def _retreat(self) -> None:
        pace = self._pace
        for array, kept in zip(self._state, pace.arrays, strict=True):
            array[:] = kept
        self._loop.cursor = pace.cursor
        self._halt()
        pace.peak /= 2
        pace.retries += 1

    def _halt(self) -> None:
        for name in self._rule._velocities:
            self._progress.memory[name][:] = 0

    def conclude(self) -> tuple[float, Verdict | None]:
        unreviewed = self._loop.cursor["batch"] and "pace" in self._progress.memory
        if unreviewed and not self._objective._value(self._progress.x) <= self._pace.first_loss:
            self._retreat()
        return super().conclude()

    def _first_pace(self) -> Pace:
        x = self._progress.x
        loss = self._objective._value(x)
        if not math.isfinite(loss):
            raise DivergenceError("the loss is not finite at the start; choose another x0")
        gradient = self._objective._evaluate(x)[1]
        guess = probe.first_guess(loss, gradient, self._rule._traits.is_normalized)
        batches = self._partition.batches
        few = min(batches, max(_TRIAL_BATCHES, batches // 8))
        peak, gains = probe.best_rate(partial(self._trial, few), guess, loss)
        if not gains and few < batches:  # where the signal is weak, a few rows can all mislead
            peak, _ = probe.best_rate(partial(self._trial, batches), guess, loss)
        arrays = [array.copy() for array in self._state]
        return Pace(peak, batches, loss, loss, arrays, self._loop.cursor, np.zeros_like(x))

    def _trial(self, batches: int, peak: float) -> float:
        """The loss after an epoch's first batches, taken on a copy of the state."""
        epochs = _TRIAL_EPOCHS if self._partition.whole else 1
        arrays = [None if array is None else array.copy() for array in self._arrays[:-1]]
        loop = Loop(
            self._objective._native(),
            self._rule._constants(),
            dataclasses.replace(self._partition, batches=batches),
            [*arrays, None],
            **self._options,
        )
        cursor = self._loop.cursor
        loop.cursor = cursor | {"batch": 0}
        rates = peak * np.tile(steering.taper(batches), epochs)
        momenta = self._momenta(cursor["steps"], len(rates))
        failed = loop.advance(rates, momenta, np.empty(epochs), np.empty(epochs), Clock(0, None))
        return math.inf if failed or arrays[0] is None else self._objective._value(arrays[0])
