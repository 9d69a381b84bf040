"""Objects that stay on Dask's workers, and rounds of work on all of them."""

# mypy: disable-error-code="attr-defined, no-untyped-call"

import functools
import uuid
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar

from gdcore._cluster.collections import Delayed

T = TypeVar("T")

FAN_IN = 8
# Answers with more numbers than this in all are merged on the workers, and not in this process.
MOST_GATHERED = 2**21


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

    def derive(self, function: Callable[..., Any], arguments: Iterable[Sequence[Any]]) -> Self:
        """New blocks ``function(block, *its_arguments)``, each beside the one it is made from."""
        return type(self)(
            _task(function, holder, block, *its_arguments)
            for block, holder, its_arguments in zip(
                self.tasks, self._holders(), arguments, strict=True
            )
        )

    def each(self, function: Callable[[Any], T]) -> list[T]:
        """One round: the function's answer for each block.

        A task costs the scheduler about a millisecond, so each worker gets just one.
        """
        holders = self._holders()
        groups: dict[str | int, list[int]] = {}
        for i, holder in enumerate(holders):
            groups.setdefault(holder or i, []).append(i)
        job = functools.partial(_apply, function)
        tasks = [
            _task(job, holders[group[0]], *(self.tasks[i] for i in group))
            for group in groups.values()
        ]
        answers: dict[int, T] = {}
        for group, theirs in zip(groups.values(), self._compute(tasks), strict=True):
            answers.update(zip(group, theirs, strict=True))
        return [answers[i] for i in range(len(self))]

    def merged(self, function: Callable[[Any], T], merge: Callable[[T, T], T], size: int) -> T:
        """One round: the function's answers, of about `size` numbers each, merged into one.

        The order depends on the number of blocks alone, and so the bits do not depend on which
        workers there are, or where the merging is done.
        """
        import dask

        fold = functools.partial(_fold, merge)
        if size * len(self) <= MOST_GATHERED:
            return _tree(fold, self.each(function))
        # As a task of its own, the function with its parameters goes to each worker once.
        job = dask.delayed(function, name=_key("parameters"), traverse=False)
        leaves = [
            _task(_call, holder, job, block)
            for block, holder in zip(self.tasks, self._holders(), strict=True)
        ]
        answer: T = self._compute([_tree(functools.partial(_task, fold, None), leaves)])[0]
        return answer

    def _futures(self) -> list[Any]:
        """None without a cluster, where Dask's threads do the work."""
        from distributed import futures_of

        return [future for task in self.tasks for future in futures_of(task)]

    def _holders(self) -> list[str | None]:
        """A worker that has each block, if any has it by now."""
        if not (futures := self._futures()):
            return [None] * len(self)
        found = futures[0].client.who_has(futures)
        return [min(found.get(future.key, ()), default=None) for future in futures]

    def _compute(self, tasks: Sequence[Delayed]) -> Sequence[Any]:
        import dask

        client = next((future.client for future in self.select([0])._futures()), None)
        answers: Sequence[Any] = dask.compute(*tasks, scheduler=client, optimize_graph=False)
        return answers


def _key(name: str) -> str:
    return f"gdcore-{name}-{uuid.uuid4().hex}"


def _task(function: Callable[..., Any], worker: str | None, *arguments: Any) -> Delayed:
    """A task for that worker, as long as it lives."""
    import dask

    name = getattr(function, "func", function).__name__.strip("_")
    with dask.annotate(**{"workers": [worker], "allow_other_workers": True} if worker else {}):
        return dask.delayed(function, name=name)(*arguments, dask_key_name=_key(name))


def _call(function: Callable[[Any], T], block: Any) -> T:
    return function(block)


def _apply(function: Callable[[Any], T], *blocks: Any) -> list[T]:
    from distributed import get_worker

    threads = get_worker().state.nthreads if len(blocks) > 1 else 1
    if threads == 1:
        return list(map(function, blocks))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, blocks))


def _fold(merge: Callable[[T, T], T], *items: T) -> T:
    return functools.reduce(merge, items)


def _tree(fold: Callable[..., T], items: Sequence[T]) -> T:
    while len(items) > 1:
        items = [fold(*items[i : i + FAN_IN]) for i in range(0, len(items), FAN_IN)]
    return items[0]
