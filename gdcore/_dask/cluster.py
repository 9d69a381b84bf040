"""Objects that stay on Dask's workers, and rounds of work on all of them."""

# mypy: disable-error-code="attr-defined, no-untyped-call"

from __future__ import annotations

import copy
import functools
import os
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Self, TypeVar

from gdcore._types import Data

if TYPE_CHECKING:
    from dask.delayed import Delayed
    from dask.typing import Key
    from distributed import Client, Worker

T = TypeVar("T")

FAN_IN = 8
# Answers with more numbers than this in all are merged on the workers, and not in this process.
MOST_GATHERED = 2**24


class Blocks:
    """Dask holds the blocks, and computes them again if their worker is lost."""

    def __init__(self, tasks: Iterable[Delayed]) -> None:
        import dask

        self.tasks: Sequence[Delayed] = dask.persist(*tasks, optimize_graph=False)

    def __len__(self) -> int:
        return len(self.tasks)

    def select(self, indices: Iterable[int]) -> Self:
        selected = object.__new__(type(self))
        selected.tasks = [self.tasks[i] for i in indices]
        return selected

    def derive(
        self, function: Callable[..., object], arguments: Iterable[Sequence[object]]
    ) -> Self:
        """New blocks ``function(block, *its_arguments)``, each beside the one it is made from."""
        return type(self)(
            _task(function, holder, block, *its_arguments)
            for block, holder, its_arguments in zip(
                self.tasks, self._holders(), arguments, strict=True
            )
        )

    def each(self, function: Callable[[Data], T]) -> list[T]:
        """One round: the function's answer for each block.

        Tasks wait in the scheduler's queues for some 30 ms a round, so the workers are first
        called directly. Whatever they lack or fail at is then left to tasks, for which Dask
        waits, computes lost blocks again, and raises errors.
        """
        keys = [task.key for task in self.tasks]
        answers: dict[Key, T] = {}
        if client := self._client:
            for theirs in client.run(_serve, function, keys, on_error="ignore").values():
                answers.update(theirs)
        if rest := self.select(i for i, key in enumerate(keys) if key not in answers):
            found = self._compute(rest._calls(function))
            answers.update(zip((task.key for task in rest.tasks), found, strict=True))
        return [answers[key] for key in keys]

    def merged(self, function: Callable[[Data], T], merge: Callable[[T, T], T], size: int) -> T:
        """One round: the function's answers, of about `size` numbers each, merged into one.

        The order depends on the number of blocks alone, and so the bits do not depend on which
        workers there are, or where the merging is done.
        """
        fold = functools.partial(_fold, merge)
        if size * len(self) <= MOST_GATHERED:
            return _tree(fold, self.each(function))
        root = _tree(functools.partial(_task, fold, None), self._calls(function))
        answer: T = self._compute([root])[0]
        return answer

    def _calls(self, function: Callable[[Data], object]) -> list[Delayed]:
        import dask

        # As a task of its own, the function with its parameters goes to each worker once.
        job = dask.delayed(function, name=_key("parameters"), traverse=False)
        return [
            _task(_call, holder, job, block)
            for block, holder in zip(self.tasks, self._holders(), strict=True)
        ]

    @property
    def _client(self) -> Client | None:
        """None without a cluster, where Dask's threads do the work."""
        from distributed import futures_of

        return next((future.client for future in futures_of(self.tasks[0])), None)

    def _holders(self) -> list[str | None]:
        """A worker that has each block, if any has it by now."""
        from distributed import futures_of

        client = self._client
        found = client.who_has(futures_of(list(self.tasks))) if client else {}
        return [min(found.get(task.key, ()), default=None) for task in self.tasks]

    def _compute(self, tasks: Sequence[Delayed]) -> Sequence[Data]:
        import dask

        answers: Sequence[Data] = dask.compute(*tasks, scheduler=self._client, optimize_graph=False)
        return answers


def _key(name: str) -> str:
    return f"gdcore-{name}-{os.urandom(16).hex()}"


def _task(function: Callable[..., object], worker: str | None, *arguments: object) -> Delayed:
    """A task for that worker, as long as it lives."""
    import dask

    name = getattr(function, "func", function).__name__.strip("_")
    with dask.annotate(**{"workers": [worker], "allow_other_workers": True} if worker else {}):
        task: Delayed = dask.delayed(function, name=name)(*arguments, dask_key_name=_key(name))
    return task


def _call(function: Callable[[Data], T], block: object) -> T:
    # The copy aligns the function's arrays, which Dask may have rebuilt inside a message.
    return copy.deepcopy(function)(block)


async def _serve(
    function: Callable[[Data], T], keys: Sequence[Key], dask_worker: Worker
) -> list[tuple[Key, T]]:
    """On a worker: the answers for its blocks. Those spilled to disk are loaded in turn."""
    import asyncio

    threads = asyncio.Semaphore(dask_worker.state.nthreads)

    async def answer(key: Key) -> tuple[Key, T]:
        async with threads:
            return key, await asyncio.to_thread(function, dask_worker.data[key])

    return await asyncio.gather(*(answer(key) for key in keys if key in dask_worker.data))


def _fold(merge: Callable[[T, T], T], *items: T) -> T:
    return functools.reduce(merge, items)


def _tree(fold: Callable[..., T], items: Sequence[T]) -> T:
    while len(items) > 1:
        items = [fold(*items[i : i + FAN_IN]) for i in range(0, len(items), FAN_IN)]
    return items[0]
