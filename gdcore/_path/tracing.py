"""Traces a path on all the rows and on each fold, side by side."""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from weakref import WeakSet

import numpy as np

from gdcore._binding import core
from gdcore._errors import ConvergenceWarning, warn
from gdcore._objectives.linear import Linear
from gdcore._objectives.protocols import Distributed
from gdcore._path.folds import Fold, mean_losses
from gdcore._path.result import Path
from gdcore._solvers.linear.path import Mix, PathSolver, Solved
from gdcore._types import Array

_SIGNAL_INTERVAL = 0.05  # seconds; on Windows, Ctrl-C does not end a wait


class Tracing:
    """The strengths are solved from the greatest down, and stored in the order given."""

    def __init__(
        self,
        objective: Linear,
        mix: Mix,
        strengths: Array,
        folds: Sequence[Fold],
        report: Callable[[int], object] | None,
    ) -> None:
        count = len(strengths)
        self._objective, self._mix, self._folds = objective, mix, folds
        self._at_work: WeakSet[PathSolver] = WeakSet()
        self._lock, self._cancelled = threading.Lock(), False
        self._strengths, self._order = strengths, np.argsort(-strengths, kind="stable")
        self._report = report
        self._points = np.zeros((count, objective._size), objective._dtype)
        self._losses = np.full(count, np.nan)
        self._validation_losses = np.full((count, len(folds)), np.nan)
        # For the whole and then each fold: by a strength's index, why its fit did not converge.
        self._failures: list[dict[int, str]] = [{} for _ in range(len(folds) + 1)]

    def run(self, solver: PathSolver) -> Path:
        """`solver` is that of all the rows."""
        tasks = [functools.partial(self._trace_whole, solver)]
        threads = self._objective._threads or core.default_threads()
        # Dask's workers are busy with one fold, and each of its blocks keeps one cache.
        is_local = not isinstance(self._objective, Distributed)
        workers = min(threads, 1 + len(self._folds)) if is_local else 1
        share = threads // workers if workers > 1 else self._objective._threads
        solver.use_threads(share)
        tasks += [functools.partial(self._trace_fold, n, share) for n in range(len(self._folds))]
        try:
            if workers > 1:
                self._run_side_by_side(tasks, workers)
            else:
                for task in tasks:
                    task()
        except KeyboardInterrupt as interrupt:
            vars(interrupt)["result"] = self._path(np.flatnonzero(~np.isnan(self._losses)), None)
            raise
        self._warn_of_failures()
        return self._path(slice(None), self._validation_losses if self._folds else None)

    def _run_side_by_side(self, tasks: Sequence[Callable[[], None]], workers: int) -> None:
        """A fit has the same bits at any thread count, so the sharing out changes no result."""
        pool = ThreadPoolExecutor(workers, "gdcore-fold")
        try:
            waiting = {pool.submit(task) for task in tasks}
            while waiting:
                ended, waiting = wait(waiting, _SIGNAL_INTERVAL, FIRST_EXCEPTION)
                for each in ended:
                    each.result()
        finally:
            with self._lock:
                self._cancelled = True
                for solver in self._at_work:
                    solver.cancel()
            pool.shutdown(cancel_futures=True)

    def _trace(self, solver: PathSolver, number: int) -> Iterator[tuple[Array, Solved]]:
        """Each stretch of solutions, with their indices."""
        with self._lock:
            self._at_work.add(solver)
            if self._cancelled:
                return
        done = 0
        for solved in solver.solve(self._strengths[self._order]):
            indices = self._order[done : done + len(solved.points)]
            for index, verdict in zip(indices, solved.verdicts, strict=True):
                if not verdict.converged:
                    self._failures[number][index] = verdict.message
            yield indices, solved
            done += len(indices)
            if self._report:
                with self._lock:
                    self._report(len(indices))

    def _trace_whole(self, solver: PathSolver) -> None:
        for indices, solved in self._trace(solver, 0):
            self._points[indices], self._losses[indices] = solved.points, solved.losses

    def _trace_fold(self, number: int, threads: int) -> None:
        train, test = (
            self._objective._reweighted(counts)._prepared(None, threads)
            for counts in self._folds[number]
        )
        for indices, solved in self._trace(PathSolver(train, self._mix), number + 1):
            self._validation_losses[indices, number] = mean_losses(test, solved.points)

    def _path(self, chosen: Array | slice, validation_losses: Array | None) -> Path:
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
            self._losses[chosen],
            converged[chosen],
            validation_losses,
            objective._schema,
        )

    def _warn_of_failures(self) -> None:
        failed = [(n, *failure) for n, its in enumerate(self._failures) for failure in its.items()]
        if failed:
            number, index, message = failed[0]
            warn(
                f"{len(failed)} of the path's {len(self._strengths) * len(self._failures)} fits "
                f"did not converge. The first is at strength {self._strengths[index]:.3g}"
                f"{f' in fold {number - 1}' if number else ''}: {message}",
                ConvergenceWarning,
            )
