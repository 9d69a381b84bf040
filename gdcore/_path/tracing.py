"""Traces a path on all the rows and on each fold, for each target, side by side."""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from gdcore._errors import ConvergenceWarning, warn
from gdcore._objectives.linear import Linear
from gdcore._objectives.protocols import Distributed
from gdcore._path.folds import Fold, mean_losses
from gdcore._path.result import Path
from gdcore._side_by_side import most_at_once, side_by_side
from gdcore._solvers import costs
from gdcore._solvers.linear.fit import Mix
from gdcore._solvers.linear.path import PathSolver, Solved
from gdcore._types import Array

_STRENGTHS_A_FIT = 4  # each starts from the last, so this many cost as much as one fit from zero


def solvers_at_once(target: Linear, strengths: int) -> int:
    if isinstance(target, Distributed):
        return 1  # its workers are busy with one, and each of its blocks keeps one cache
    shape, outputs = target._data_shape, target._targets.outputs
    work = costs.fit_work(shape, outputs) * (1 + strengths / _STRENGTHS_A_FIT)
    memory, calls = costs.fit_memory(shape, outputs), costs.CALLS_A_RUN + strengths
    return most_at_once(target._threads, work=work, memory=memory, calls=calls)


def trace(objective: Linear, used: Array | None, tracings: Sequence["Tracing"], most: int) -> Path:
    """The path of an objective, from a `Tracing` of each of its targets on the `used` columns."""

    def joined(chosen: Array | slice, *, validated: bool) -> Path:
        paths = [tracing.path(chosen, validated=validated) for tracing in tracings]
        whole = paths[0] if len(paths) == 1 else Path._of_targets(paths)
        return replace(whole, _schema=objective._schema, _used=used)

    try:
        side_by_side([run for each in tracings for run in each.runs()], objective._threads, most)
    except KeyboardInterrupt as interrupt:
        unfinished = np.isnan([tracing.losses for tracing in tracings]).any(axis=0)
        vars(interrupt)["result"] = joined(np.flatnonzero(~unfinished), validated=False)
        raise
    for tracing in tracings:
        tracing.warn_of_failures()
    return joined(slice(None), validated=True)


class Counter:
    """Reports finished fits, from one thread at a time."""

    def __init__(self, report: Callable[[int], object]) -> None:
        self._report, self._lock = report, threading.Lock()

    def __call__(self, fits: int) -> None:
        with self._lock:
            self._report(fits)


class Tracing:
    """Of one target. The strengths are solved from the greatest down, and stored as given.

    `solver` is that of all the rows, if there is one already.
    """

    def __init__(
        self,
        objective: Linear,
        mix: Mix,
        strengths: Array,
        folds: Sequence[Fold],
        solver: PathSolver | None,
        report: Counter | None,
    ) -> None:
        count = len(strengths)
        self._objective, self._mix, self._folds = objective, mix, folds
        self._strengths, self._order = strengths, np.argsort(-strengths, kind="stable")
        self._solver, self._report = solver, report
        self._points = np.zeros((count, objective._size), objective._dtype)
        self.losses = np.full(count, np.nan)
        self._validation_losses = np.full((count, len(folds)), np.nan)
        # For the whole and then each fold: by a strength's index, why its fit did not converge.
        self._failures: list[dict[int, str]] = [{} for _ in range(len(folds) + 1)]

    def runs(self) -> list[Callable[[int], None]]:
        numbers = range(len(self._folds))
        return [self._trace_whole, *(functools.partial(self._trace_fold, n) for n in numbers)]

    def _trace(self, solver: PathSolver, number: int) -> Iterator[tuple[Array, Solved]]:
        """Each stretch of solutions, with their indices."""
        done = 0
        for solved in solver.solve(self._strengths[self._order]):
            indices = self._order[done : done + len(solved.points)]
            for index, verdict in zip(indices, solved.verdicts, strict=True):
                if not verdict.converged:
                    self._failures[number][index] = verdict.message
            yield indices, solved
            done += len(indices)
            if self._report:
                self._report(len(indices))

    def _trace_whole(self, threads: int) -> None:
        solver = self._solver or PathSolver(self._objective._prepared(None, threads), self._mix)
        solver.use_threads(threads)
        for indices, solved in self._trace(solver, 0):
            self._points[indices], self.losses[indices] = solved.points, solved.losses

    def _trace_fold(self, number: int, threads: int) -> None:
        train, test = (
            self._objective._reweighted(counts)._prepared(None, threads)
            for counts in self._folds[number]()
        )
        for indices, solved in self._trace(PathSolver(train, self._mix), number + 1):
            self._validation_losses[indices, number] = mean_losses(test, solved.points)

    def path(self, chosen: Array | slice, *, validated: bool) -> Path:
        objective, points = self._objective, self._points[chosen]
        outputs, boundary = objective._targets.outputs, objective._n_coefs
        leading = (len(points),) if outputs == 1 else (len(points), outputs)
        intercepts = np.zeros(leading, points.dtype)
        if objective._intercept:
            intercepts[...] = points[:, boundary:].reshape(leading)
        converged = np.ones(len(self._strengths), bool)
        converged[list(self._failures[0])] = False
        return Path(
            self._strengths[chosen],
            points[:, :boundary].reshape(*leading, objective._width),
            intercepts,
            self.losses[chosen],
            converged[chosen],
            self._validation_losses if validated and self._folds else None,
            objective._schema,
        )

    def warn_of_failures(self) -> None:
        failed = [(n, *failure) for n, its in enumerate(self._failures) for failure in its.items()]
        if failed:
            number, index, message = failed[0]
            warn(
                f"{len(failed)} of the path's {len(self._strengths) * len(self._failures)} fits "
                f"did not converge. The first is at strength {self._strengths[index]:.3g}"
                f"{f' in fold {number - 1}' if number else ''}: {message}",
                ConvergenceWarning,
            )
