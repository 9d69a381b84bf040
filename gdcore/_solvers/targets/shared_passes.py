"""One pass, or one round on Dask, for all the targets whose solvers are waiting for one.

A compiled solver asks for its passes from deep within a step, so each runs on a thread, which
sleeps until its answer is there. The caller's thread makes the passes.
"""

import copy
import functools
import queue
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

from gdcore._data.targets import Targets
from gdcore._objectives.linear.objective import Block, Linear
from gdcore._objectives.linear.questions import Question
from gdcore._objectives.protocols import BlockwiseLinear, Distributed

T = TypeVar("T")

_REMEMBERED = 4  # answers that hold for every target: the columns' moments, and a few Hessians


class _Asked(NamedTuple):
    target: int
    function: Callable[[Block], Any]
    merge: Callable[[Any, Any], Any]
    size: int
    key: Hashable | None
    joins: bool


_Letter = tuple[_Asked, Future[Any]]  # a question, with the place for its answer


class SharedPasses:
    def __init__(self, whole: BlockwiseLinear) -> None:
        self._whole, self._is_local = whole, not isinstance(whole, Distributed)
        self._common: dict[Hashable, object] = {}
        self._group: frozenset[int] = frozenset()
        self._awake = threading.Semaphore()  # each solver holds it, except while it waits
        # It gets None from a solver that has returned.
        self._inbox: queue.SimpleQueue[_Letter | None] | None = None

    def target(self, number: int) -> Linear:
        """That target's objective, whose passes over blocks are made here."""
        return self._whole._target(number, functools.partial(self._ask, number))

    def run(self, jobs: Mapping[int, Callable[[], None]], threads: int) -> None:
        """Runs each target's job to its end, with at most so many awake at a time.

        After an error none of them is still running.
        """
        inbox = self._inbox = queue.SimpleQueue()
        self._group, self._awake = frozenset(jobs), threading.Semaphore(threads)
        waiting: list[_Letter] = []
        runs: list[Future[None]] = []
        with ThreadPoolExecutor(len(jobs), "gdcore-target") as pool:
            try:
                for job in jobs.values():
                    runs.append(pool.submit(self._when_awake, job))
                    runs[-1].add_done_callback(lambda _: inbox.put(None))
                ended = 0
                while ended < len(jobs):
                    if letter := inbox.get():
                        waiting.append(letter)
                    else:
                        ended += 1
                    if waiting and len(waiting) + ended == len(jobs):
                        waiting = self._serve(waiting)
            finally:
                self._dismiss(runs, [place for _, place in waiting])
        for run in runs:
            run.result()

    def _when_awake(self, job: Callable[[], None]) -> None:
        with self._awake:
            job()

    def _dismiss(self, runs: Sequence[Future[None]], places: Sequence[Future[Any]]) -> None:
        """Refuses every question from now on, which ends each solver at its last whole step."""
        for place in places:
            place.cancel()
        while self._inbox and not all(run.done() for run in runs):
            if letter := self._inbox.get():
                letter[1].cancel()
        self._inbox = None

    def _ask(
        self, target: int, function: Callable[[Block], T], merge: Callable[[T, T], T], size: int
    ) -> T:
        key, joins = None, False
        if isinstance(function, Question):
            key, joins = function.common_key(self._whole), function.joins_others(self._whole)
        asked = _Asked(target, function, merge, size, key, joins)
        place: Future[T] = Future()
        if self._inbox is None:
            self._serve([(asked, place)])
            return place.result()
        self._inbox.put((asked, place))
        self._awake.release()
        try:
            return place.result()
        finally:
            self._awake.acquire()

    def _serve(self, waiting: list[_Letter]) -> list[_Letter]:
        """Returns those that wait on. Where a round costs nothing, all wait to join one reading."""
        now, later = waiting, []
        if self._is_local and not all(asked.joins for asked, _ in waiting):
            now = [letter for letter in waiting if not letter[0].joins]
            later = [letter for letter in waiting if letter[0].joins]
        now.sort(key=lambda letter: letter[0].target)
        for (_, place), answer in zip(now, self._answers([each for each, _ in now]), strict=True):
            place.set_result(answer)
        return later

    def _answers(self, asked: Sequence[_Asked]) -> list[object]:
        names = [each.target if each.key is None else (each.key,) for each in asked]
        known: dict[Hashable, object] = dict(self._common)
        new = {name: each for name, each in zip(names, asked, strict=True) if name not in known}
        if new:
            # A key may be large, and a worker has no use for it.
            sent = [each._replace(key=None) for each in new.values()]
            answers = self._whole._reduce_blocks(
                functools.partial(_on_block, sent, self._group),
                functools.partial(_merged, [each.merge for each in sent]),
                sum(each.size for each in sent),
            )
            known |= zip(new, answers, strict=True)
            common = [(name, answer) for name, answer in known.items() if isinstance(name, tuple)]
            self._common = dict(common[-_REMEMBERED:])
        # A solver may write into its answer.
        return [
            copy.copy(known[name]) if isinstance(name, tuple) else known[name] for name in names
        ]


class _Held(dict[int, tuple[Targets, dict[str, object]]]):
    """For each target's number, its part of a block's targets, and a cache of its own."""


def _on_block(asked: Sequence[_Asked], group: frozenset[int], block: Block) -> list[object]:
    """The block keeps a cache for each target of the running group, and frees the others'."""
    if not isinstance(held := block.cache.get("targets"), _Held):
        held = block.cache["targets"] = _Held()
    for number in held.keys() - group:
        del held[number]
    for number in {each.target for each in asked} - held.keys():
        held[number] = block.targets.target(number), {}
    blocks = [block.with_targets(*held[each.target]) for each in asked]
    answers = {i: each.function(blocks[i]) for i, each in enumerate(asked) if not each.joins}
    joined = [i for i, each in enumerate(asked) if each.joins]
    if questions := [ask for i in joined if isinstance(ask := asked[i].function, Question)]:
        together = questions[0].answer_together(questions, [blocks[i] for i in joined])
        answers |= zip(joined, together, strict=True)
    return [answers[i] for i in range(len(asked))]


def _merged(
    merges: Sequence[Callable[[T, T], T]], first: Sequence[T], second: Sequence[T]
) -> list[T]:
    return [merge(a, b) for merge, a, b in zip(merges, first, second, strict=True)]
