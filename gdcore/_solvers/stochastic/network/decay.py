"""The choice of a network's weight decay, by cross-validation of short pilot runs.

Under Adam, a decay d holds a weight near its gradient's ratio of signal to noise, over d. So one
ladder of decays serves every loss and all units, and noise alone gives a ratio of √(batch / rows).
"""

import math
from typing import NamedTuple

import numpy as np

from gdcore._batches import minibatches
from gdcore._types import Array

DECAYS = (0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
_FOLDS = 4
_LEAST_ROWS = 5 * _FOLDS  # with fewer, held-out rows say nothing
_ENOUGH_HELD_OUT = 1500  # rows, beyond which no more folds are run
_FIRST_GUESS = 12.0  # times the ratio that noise gives


class Pilot(NamedTuple):
    decay: float
    fold: Array | None  # the rows to hold out, or None if the decay is the one chosen


class DecaySearch:
    """Walks along `DECAYS` for as long as the held-out loss falls."""

    def __init__(self, rows: Array, batches: int, seed: int) -> None:
        """`rows` are those that have weight."""
        self._folds: list[Array] = []
        if len(rows) >= _LEAST_ROWS:
            count = math.ceil(_ENOUGH_HELD_OUT * _FOLDS / len(rows))
            # No epoch of training has this order, so its batches and the folds are independent.
            folds = minibatches(len(rows), n_batches=_FOLDS, seed=seed, epoch=2**62)
            self._folds = [rows[fold] for fold in folds[:count]]
        guess = _FIRST_GUESS / math.sqrt(batches)
        self._first = int(np.abs(np.log(DECAYS) - math.log(guess)).argmin())

    def after(self, losses: list[float]) -> Pilot:
        """What comes after the trials that gave these held-out losses."""
        if not self._folds:
            return Pilot(DECAYS[0], None)
        finished, fold = divmod(len(losses), len(self._folds))
        totals = np.reshape(losses[: len(losses) - fold], (finished, len(self._folds))).sum(axis=1)
        tried: dict[int, float] = {}
        rung, best = self._first, self._first
        for total in totals:
            tried[rung] = total if math.isfinite(total) else math.inf
            best = min(tried, key=tried.__getitem__)
            # Decays that are too strong all give about the same linear fit, so it looks past them.
            wanted = (best - 1, best + 1, best - 2, 0)
            untried = [k for k in wanted if 0 <= k < len(DECAYS) and k not in tried]
            if not untried:
                return Pilot(DECAYS[best], None)
            rung = untried[0]
        return Pilot(DECAYS[rung], self._folds[fold])
