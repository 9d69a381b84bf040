"""Independent runs, such as folds or targets, which share out the threads of one call.

The kernels release the GIL, and give the same bits at any thread count. So a caller can tell these
runs from a plain loop over them only by the time that they take.

Nobody waits for a thread that has not begun. That rules out `threading.Thread` and the executors,
whose start waits until the new thread runs: on a busy machine, a whole time slice for each.
"""

import _thread
import contextvars
import functools
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Generic, TypeVar

import numpy as np

from gdcore import _errors, _limits
from gdcore._binding import core

T = TypeVar("T")

_LEAST_WORK = 2**24  # multiplications, about a millisecond's, from which a run repays a thread
# So many take as long as the Python between two calls of the kernels, with its turn of the GIL.
_CALL_WORK = 3 * 2**20
_SIGNAL_INTERVAL = 0.05  # seconds; on Windows, Ctrl-C does not end a wait
_BEFORE_ALL = -1  # the number of a failure that stops every run


def most_at_once(threads: int, *, work: float, memory: float, calls: float = 1) -> int:
    """How many runs may go side by side, if each takes so many multiplications and bytes.

    A run needs the GIL between its `calls` of the kernels, so short calls keep only a few busy.
    """
    if work < _LEAST_WORK:
        return 1
    busy = max(int(work / (calls * _CALL_WORK)), 1)
    return _limits.affordable(min(threads or core.default_threads(), busy), memory)


def side_by_side(runs: Sequence[Callable[[int], T]], threads: int, most: int) -> list[T]:
    """Calls each run with its part of the threads, `most` at a time, and returns their answers.

    Warnings and the first error come in the runs' order. After an error or Ctrl-C the other runs
    are interrupted, and have ended before it is raised.
    """
    if (workers := min(most, len(runs))) <= 1:
        return [run(threads) for run in runs]
    threads = threads or core.default_threads()
    return _Crew(runs).finish([(threads + worker) // workers for worker in range(workers)])


class _Stopped(BaseException):
    """Ends a run whose answer is no longer wanted, wherever Ctrl-C could."""


class _Crew(Generic[T]):
    """The caller and its helpers, each of which takes the next run until none is left."""

    def __init__(self, runs: Sequence[Callable[[int], T]]) -> None:
        self._runs, self._numbers = runs, iter(range(len(runs)))
        self._context, self._float_errors = contextvars.copy_context(), np.geterr()
        self._answers: dict[int, T] = {}
        self._failures: dict[int, BaseException] = {}
        self._warnings: list[_errors.Held] = [[] for _ in runs]

    def finish(self, parts: list[int]) -> list[T]:
        """With a worker for each part of the threads. The caller has the last."""
        seats = [threading.RLock() for _ in parts[:-1]]
        try:
            with suppress(RuntimeError):  # the system has no thread to give
                for seat, threads in zip(seats, parts, strict=False):
                    _thread.start_new_thread(self._help, (seat, threads))
            self._work(parts[-1])
            _take_over(seats)
        except BaseException as interrupt:
            self._failures[_BEFORE_ALL] = interrupt
            _take_over(seats)
        core.check_stop()  # the caller may itself be one of several runs
        first_failed = min(self._failures, default=len(self._runs))
        for held in self._warnings[: first_failed + 1]:
            for warning in held:
                _errors.warn(*warning)
        if self._failures:
            raise self._failures[first_failed]
        return [self._answers[number] for number in range(len(self._runs))]

    def _help(self, seat: "threading.RLock", threads: int) -> None:
        if seat.acquire(blocking=False):  # or else it has come too late
            try:
                self._work(threads)
            finally:
                seat.release()

    def _work(self, threads: int) -> None:
        for number in self._numbers:
            try:
                self._answers[number] = self._context.copy().run(self._perform, number, threads)
            except _Stopped:
                return
            except BaseException as error:
                self._failures[number if isinstance(error, Exception) else _BEFORE_ALL] = error

    def _perform(self, number: int, threads: int) -> T:
        core.stop_checks.set((*core.stop_checks.get(), functools.partial(self._check, number)))
        _errors.held_warnings.set(self._warnings[number])
        core.check_stop()
        with np.errstate(**self._float_errors):
            return self._runs[number](threads)

    def _check(self, number: int) -> None:
        if min(self._failures, default=number) < number:
            raise _Stopped


def _take_over(seats: Sequence["threading.RLock"]) -> None:
    """Waits for the helpers that are at work, and shuts out those that have not begun."""
    for seat in seats:
        while not seat.acquire(timeout=_SIGNAL_INTERVAL):
            pass
