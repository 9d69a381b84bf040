"""Independent runs, such as folds or targets, which share out the threads of one call.

The kernels release the GIL, and give the same bits at any thread count. So a caller can tell these
runs from a plain loop over them only by the time that they take.
"""

import contextvars
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

import numpy as np

from gdcore import _errors, _limits
from gdcore._binding import core

T = TypeVar("T")

_LEAST_WORK = 2**24  # multiplications, about a millisecond's, from which a run repays a thread
_SIGNAL_INTERVAL = 0.05  # seconds; on Windows, Ctrl-C does not end a wait


def most_at_once(threads: int, *, work: float, memory: float) -> int:
    """How many runs may go side by side, if each takes so many multiplications and bytes."""
    if work < _LEAST_WORK:
        return 1
    return _limits.affordable(threads or core.default_threads(), memory)


def side_by_side(runs: Sequence[Callable[[int], T]], threads: int, most: int) -> list[T]:
    """Calls each run with its part of the threads, `most` at a time, and returns their answers.

    Warnings and the first error come in the runs' order. After an error or Ctrl-C the other runs
    are interrupted, and have ended before it is raised.
    """
    if (workers := min(most, len(runs))) <= 1:
        return [run(threads) for run in runs]
    crew, pool = _Crew(), ThreadPoolExecutor(workers, "gdcore-run")
    held: list[_errors.Held] = [[] for _ in runs]
    try:
        try:
            futures = [
                pool.submit(contextvars.copy_context().run, crew.perform, run, warnings)
                for run, warnings in zip(runs, held, strict=True)
            ]
        except RuntimeError:  # the executor refuses all work once the main thread has ended
            return [run(threads) for run in runs]
        crew.begin(threads or core.default_threads(), workers)
        answers = []
        for future, warnings in zip(futures, held, strict=True):
            while not future.done():
                wait([future], _SIGNAL_INTERVAL)
            for warning in warnings:
                _errors.warn(*warning)
            answers.append(future.result())
        return answers
    finally:
        crew.stop()
        pool.shutdown(cancel_futures=True)


class _Crew:
    """What the workers of one call share.

    No run starts before `begin`, since the executor loses track of a thread if Ctrl-C comes while
    it is starting it.
    """

    def __init__(self) -> None:
        self._free_parts: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._stopped, self._float_errors = threading.Event(), np.geterr()

    def begin(self, threads: int, workers: int) -> None:
        for worker in reversed(range(workers)):
            self._free_parts.put((threads + worker) // workers)

    def stop(self) -> None:
        self._stopped.set()
        self._free_parts.put(0)  # each worker that is waiting passes it on

    def perform(self, run: Callable[[int], T], warnings: _errors.Held) -> T:
        """On a worker, in a context of its own."""
        core.stop_signals.set((*core.stop_signals.get(), self._stopped))
        _errors.held_warnings.set(warnings)
        threads = self._free_parts.get()
        try:
            core.check_stop()
            with np.errstate(**self._float_errors):
                return run(threads)
        finally:
            self._free_parts.put(threads)
