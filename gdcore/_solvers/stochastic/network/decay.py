"""The choice of a network's weight decay, by cross-validation of short pilot runs.

Under Adam, a decay d holds a weight near its gradient's ratio of signal to noise, over d. So one
ladder of decays serves every loss and all units, and noise alone gives a ratio of √(batch / rows).
"""

import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gdcore._batches import minibatches
from gdcore._objectives.network.standardized import Standardized
from gdcore._solvers.stochastic.network.copies import groups_of_copies
from gdcore._types import Array

DECAYS = (0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
_FOLDS = 4
_LEAST_ROWS = 5 * _FOLDS  # with fewer, held-out rows say nothing
_ENOUGH_HELD_OUT = 1500  # rows, beyond which no more folds are run
_FIRST_GUESS = 12.0  # times the ratio that noise gives


class Pilot(NamedTuple):
    decay: float
    fold: int  # the one to hold out


class DecaySearch:
    """Walks along `DECAYS` for as long as the held-out loss falls."""

    def __init__(self, inner: Standardized, batches: int, seed: int) -> None:
        rows = np.flatnonzero(inner._targets.shares)
        groups = groups_of_copies(inner.network._X, inner.units.scale, inner._targets.y, rows)
        self.folds: list[Array] = []
        if (distinct := int(groups.max()) + 1) >= _LEAST_ROWS:
            count = math.ceil(_ENOUGH_HELD_OUT * _FOLDS / distinct)
            # No epoch of training has this order, so its batches and the folds are independent.
            folds = minibatches(distinct, n_batches=_FOLDS, seed=seed, epoch=2**62)
            self.folds = [rows[np.isin(groups, fold)] for fold in folds[:count]]
        guess = _FIRST_GUESS / math.sqrt(batches)
        self._first = int(np.abs(np.log(DECAYS) - math.log(guess)).argmin())

    def after(self, losses: list[float]) -> Pilot | float:
        """The pilot after those that gave these held-out losses, or else the chosen decay."""
        if not self.folds:
            return DECAYS[0]
        finished, fold = divmod(len(losses), len(self.folds))
        totals = np.reshape(losses[: len(losses) - fold], (finished, len(self.folds))).sum(axis=1)
        tried: dict[int, float] = {}
        rung, best = self._first, self._first
        for total in totals:
            tried[rung] = total if math.isfinite(total) else math.inf
            best = min(tried, key=tried.__getitem__)
            # Decays that are too strong all give about the same linear fit, so it looks past them.
            wanted = (best - 1, best + 1, best - 2, 0)
            untried = [k for k in wanted if 0 <= k < len(DECAYS) and k not in tried]
            if not untried:
                return DECAYS[best]
            rung = untried[0]
        return Pilot(DECAYS[rung], fold)

    def upcoming(self, losses: list[float], ended: Mapping[Pilot, float], most: int) -> list[Pilot]:
        """The next pilot, and those best run beside it, some of which the walk may not need.

        They are the ones that it comes to if they all do badly, or all there are if there is room.
        """
        guessed, likely = list(losses), []
        while isinstance(pilot := self.after(guessed), Pilot):
            guessed.append(ended.get(pilot, math.inf))
            likely.append(pilot)
        asked = [self.after(losses[:count]) for count in range(len(losses))]
        every = itertools.starmap(Pilot, itertools.product(DECAYS, range(len(self.folds))))
        left = [p for p in dict.fromkeys([*likely, *every]) if p not in ended and p not in asked]
        return left if len(left) <= most else [p for p in left if p in likely][:most]
