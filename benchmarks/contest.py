"""A race of ``optimizer="auto"`` to a gap, against peers that are tuned to just reach it.

The gap of a fit is (F - F*) / (F₀ - F*), where F₀ is the loss of the best intercepts and F* that of
the first peer at a tight tolerance. Each time is that of the whole call, at l2 = 1/n.
"""

import math
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import gdcore as gd
from benchmarks.harness import THREAD_LIMITS, duration, fastest_threads, race, versus

GAP = 1e-6
HEADER = ["Problem", "gdcore", "Its gap", "Fastest peer", "Its settings"]

# The search starts at 1e-2 and moves by powers of ten. Some peers scale `tol` by a large gradient.
FIRST_POWER, LOOSEST_POWER, TIGHTEST_POWER = -2, 3, -11
FIRST_CAP = 16  # on a peer's iterations; it doubles whenever it ends a fit that is not hopeless
HOPELESS = 2  # times the best peer's time so far
SHORT = 0.03  # seconds; a shorter fit is repeated, since one timing of it says little

Peer = Callable[..., Any]  # makes an estimator from `tol` and `max_iter`


@dataclass(frozen=True)
class Trial:
    """A peer's fit."""

    name: str
    tol: float
    cap: int
    iterations: int
    seconds: float
    gap: float

    @property
    def reached(self) -> bool:
        return self.gap <= GAP


class Contest:
    """The likely winners come first in `peers`, since the best time so far limits the search."""

    def __init__(self, X: Any, y: np.ndarray, loss: str, peers: Mapping[str, Peer]) -> None:
        self.X, self.y, self.peers = X, y, peers
        self.curves: dict[str, list[tuple[float, float]]] = {}  # each fit's seconds and gap
        self._problem = partial(gd.Linear, X, y, loss, l2=1 / len(y))
        self._objective = self._problem()
        self._intercepts_only = gd.minimize(gd.Linear(np.zeros((len(y), 1)), y, loss)).loss
        exact = self._fit(next(iter(peers)), 10.0**TIGHTEST_POWER, 200)
        self._optimum = self._objective.value_and_grad(parameters(exact))[0]

    def ours(self, **options: Any) -> np.ndarray:
        return gd.minimize(self._problem(), **options).x

    def gap(self, x: np.ndarray) -> float:
        if not np.isfinite(x).all():
            return math.inf
        loss = self._objective.value_and_grad(x)[0]
        gap = (loss - self._optimum) / (self._intercepts_only - self._optimum)
        if gap < -GAP / 100:
            raise AssertionError(f"the reference is no optimum: a fit has a gap of {gap:.1e}")
        return gap

    def run(self, title: str, rounds: int) -> tuple[float, list[str]]:
        """The fastest peer's time over gdcore's, and the table's row."""
        contestants, limits, finalists = {"gdcore": self.ours}, {}, self.finalists()
        for trial in finalists:
            fit = partial(self._fit, trial.name, trial.tol, trial.cap)
            threads = fastest_threads(fit, trial.seconds)
            name = f"{trial.name}, tol {trial.tol:.0e}, {trial.iterations} iterations, {threads}"
            contestants[name], limits[name] = fit, THREAD_LIMITS[threads]
        calls = math.ceil(2 * SHORT / finalists[0].seconds)
        self.ours()  # the search has warmed up the peers
        timings = race(contestants, rounds, calls, warm_up=False, limits=limits)

        gap = self.gap(timings["gdcore"].answer)
        if gap > GAP:
            raise AssertionError(f"gdcore leaves a gap of {gap:.1e} on {title}")
        best = min(limits, key=lambda name: timings[name].seconds)
        # A peer whose threads race may end a little higher than it did in the search.
        if (peers_gap := self.gap(parameters(timings[best].answer))) > 2 * GAP:
            raise AssertionError(f"{best} leaves a gap of {peers_gap:.1e} on {title}")
        seconds = timings["gdcore"].seconds
        row = [title, duration(seconds), f"{gap:.0e}", versus(timings, best), best]
        return timings[best].seconds / seconds, row

    def finalists(self) -> list[Trial]:
        """The fastest peer, and the next if it is near enough to win the race."""
        tuned: list[Trial] = []
        for name in self.peers:
            budget = HOPELESS * tuned[0].seconds if tuned else math.inf
            if trial := self._tune(name, budget):
                tuned = sorted([*tuned, trial], key=lambda each: each.seconds)
        if not tuned:
            raise AssertionError("no peer reaches the gap")
        return [trial for trial in tuned[:2] if trial.seconds < HOPELESS * tuned[0].seconds]

    def _tune(self, name: str, budget: float) -> Trial | None:
        """At the loosest tolerance that reaches the gap, to half a power of ten."""
        power = FIRST_POWER
        trial = self._uncapped(name, 10.0**power, FIRST_CAP, budget)
        while trial.reached and power < LOOSEST_POWER:
            looser = self._uncapped(name, 10.0 ** (power + 1), trial.cap, budget)
            if not looser.reached:
                break
            trial, power = looser, power + 1
        while not trial.reached:
            if trial.seconds > budget or power == TIGHTEST_POWER:
                return None
            power -= 1
            trial = self._uncapped(name, 10.0**power, trial.cap, budget)
        looser = self._uncapped(name, 3 * trial.tol, trial.cap, budget)
        return looser if looser.reached else trial

    def _uncapped(self, name: str, tol: float, cap: int, budget: float) -> Trial:
        """A fit that its tolerance ends, unless it has spent the budget before that."""
        while True:
            trial = self._trial(name, tol, cap)
            if trial.iterations < cap or trial.seconds > budget:
                return trial
            cap *= 2

    def _trial(self, name: str, tol: float, cap: int) -> Trial:
        def timed() -> Trial:
            # Snap ML leaves OpenMP at one thread for the whole process; this puts that back.
            with threadpool_limits(None):
                start = time.perf_counter()
                model = self._fit(name, tol, cap)
                seconds = time.perf_counter() - start
            iterations = int(np.max(model.n_iter_))
            return Trial(name, tol, cap, iterations, seconds, self.gap(parameters(model)))

        trial = timed()
        if trial.seconds < (SHORT if name in self.curves else 10 * SHORT):  # the first loads code
            trial = replace(trial, seconds=min(trial.seconds, timed().seconds))
        self.curves.setdefault(name, []).append((trial.seconds, trial.gap))
        return trial

    def _fit(self, name: str, tol: float, cap: int) -> Any:
        with warnings.catch_warnings(action="ignore"):  # the search stops most fits early
            return self.peers[name](tol=tol, max_iter=cap).fit(self.X, self.y)


def glum_peer(loss: str, rows: int, solver: str) -> Peer:
    import glum  # the tests, which use this module, do not need it

    family = "binomial" if loss == "logistic" else loss
    model = partial(glum.GeneralizedLinearRegressor, family=family, solver=solver)
    return lambda tol, max_iter: model(
        alpha=1 / rows, l1_ratio=0, gradient_tol=tol, max_iter=max_iter
    )


def parameters(model: Any) -> np.ndarray:
    """In the order of a `Linear`'s."""
    return np.append(model.coef_, model.intercept_)
