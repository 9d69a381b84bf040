"""One round on Dask for all the targets whose solvers are waiting for one.

A compiled solver asks for its passes from deep within a step, so each runs on a thread, which
sleeps until its answer is there. The caller's thread makes the rounds.
"""

import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar, cast

from gdcore._data.targets import Targets
from gdcore._objectives.linear import DistributedLinear
from gdcore._objectives.linear.objective import Block, Linear

T = TypeVar("T")


class _Question(NamedTuple):
    """A target's number, and the arguments of its `_reduce_blocks`."""

    target: int
    function: Callable[[Block], Any]
    merge: Callable[[Any, Any], Any]
    size: int


class SharedRounds:
    def __init__(self, whole: Linear) -> None:
        self._whole = whole
        self._answers: dict[int, SimpleQueue[object]] = {}  # for each target of the running group

    def target(self, number: int) -> Linear:
        """That target's objective, whose rounds, if it needs any, are made here."""
        whole, ask = self._whole, functools.partial(self._ask, number)
        if not isinstance(whole, DistributedLinear):
            return whole._target(number)
        return whole._with(_targets=whole._targets.target(number), _shared_round=ask)

    def run(self, jobs: Mapping[int, Callable[[], None]], threads: int) -> None:
        """Runs each target's job to its end, with at most so many awake at a time.

        After an error none of them is still running.
        """
        self._questions: SimpleQueue[_Question | None] = SimpleQueue()  # None from one that ends
        self._answers = {number: SimpleQueue() for number in jobs}
        self._awake = threading.Semaphore(threads)  # each solver holds it, except while it waits
        pool = ThreadPoolExecutor(len(jobs), "gdcore-target")
        try:
            runs = [pool.submit(self._when_awake, job) for job in jobs.values()]
            running = len(runs)
            while questions := list(filter(None, (self._questions.get() for _ in range(running)))):
                for question, answer in zip(questions, self._serve(questions), strict=True):
                    self._answers[question.target].put(answer)
                running = len(questions)
        finally:
            for answers in self._answers.values():  # ends each solver at its last whole step
                answers.put(CancelledError)
            pool.shutdown()
            self._answers = {}
        for run in runs:
            run.result()

    def _when_awake(self, job: Callable[[], None]) -> None:
        try:
            with self._awake:
                job()
        finally:
            self._questions.put(None)

    def _ask(
        self, target: int, function: Callable[[Block], T], merge: Callable[[T, T], T], size: int
    ) -> T:
        question = _Question(target, function, merge, size)
        if not self._answers:
            return cast(T, self._serve([question])[0])
        self._questions.put(question)
        self._awake.release()
        answer = self._answers[question.target].get()
        self._awake.acquire()
        if answer is CancelledError:
            raise CancelledError
        return cast(T, answer)

    def _serve(self, questions: list[_Question]) -> list[object]:
        return self._whole._reduce_blocks(
            functools.partial(_on_block, questions, set(self._answers)),
            functools.partial(_merged, [each.merge for each in questions]),
            sum(each.size for each in questions),
        )


def _on_block(questions: Sequence[_Question], group: set[int], block: Block) -> list[object]:
    """The block keeps each target's part and a cache for it, as long as its group is running."""
    held = cast(dict[int, tuple[Targets, dict[str, object]]], block.cache.setdefault("targets", {}))
    for number in held.keys() - group:
        del held[number]
    for number in {each.target for each in questions} - held.keys():
        held[number] = block.targets.target(number), {}
    return [each.function(block.with_targets(*held[each.target])) for each in questions]


def _merged(
    merges: Sequence[Callable[[Any, Any], Any]], first: list[object], second: list[object]
) -> list[object]:
    return [merge(a, b) for merge, a, b in zip(merges, first, second, strict=True)]
