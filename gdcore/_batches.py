"""How an epoch's rows are divided into batches."""

import os
from dataclasses import dataclass
from typing import Literal, TypeAlias

from gdcore import _checks, _limits
from gdcore._binding import core
from gdcore._storage import storable
from gdcore._types import Array

Shuffle: TypeAlias = bool | Literal["blocks"]


@storable("partition", "rows batches size larger shuffle seed")
@dataclass(frozen=True)
class Partition:
    """Batches of `size` rows, the first `larger` of them with one more; the last may fall short."""

    rows: int
    batches: int
    size: int
    larger: int = 0
    shuffle: Shuffle = False
    seed: int = 0

    @property
    def whole(self) -> bool:
        return self.size == self.rows


@storable("batching", "batch_size n_batches shuffle drop_last")
@dataclass(frozen=True)
class Batching:
    """The user's choices, checked."""

    batch_size: int | None = None
    n_batches: int | None = None
    shuffle: Shuffle = True
    drop_last: bool = False

    def __post_init__(self) -> None:
        for name in ("batch_size", "n_batches"):
            if getattr(self, name) is not None:
                _checks.settle(self, **{name: _checks.integer(name, getattr(self, name), 1)})
        _checks.settle(
            self,
            shuffle=_checks.choice("shuffle", self.shuffle, (True, False, "blocks")),
            drop_last=_checks.flag("drop_last", self.drop_last),
        )
        if self.batch_size and self.n_batches:
            raise ValueError("give batch_size or n_batches, not both")
        if self.drop_last and not self.batch_size:
            raise ValueError("drop_last needs batch_size: no other batches leave a remainder")
        if self.shuffle == "blocks" and not self.splits:
            raise ValueError('shuffle="blocks" needs batch_size or n_batches')

    @property
    def splits(self) -> bool:
        return bool(self.batch_size or self.n_batches)

    def most_rows(self, rows: int) -> int:
        """In a batch of so many rows, or 0 for no limit."""
        return -(-rows // self.n_batches) if self.n_batches else self.batch_size or 0

    def partition(self, rows: int, seed: int) -> Partition:
        size, larger = min(self.batch_size or rows, rows), 0
        if self.n_batches:
            if self.n_batches > rows:
                raise ValueError(f"n_batches is {self.n_batches}, but there are only {rows} rows")
            batches = self.n_batches
            size, larger = divmod(rows, batches)
        elif self.drop_last:
            if size != self.batch_size:
                raise ValueError(f"drop_last would drop all {rows} rows: lower batch_size")
            batches = rows // size
        else:
            batches = -(-rows // size)
        if size == rows:
            return Partition(rows, 1, rows)
        _limits.require_memory(8 * rows, f"the order of {rows} rows")
        return Partition(rows, batches, size, larger, self.shuffle, seed)


def checked_seed(seed: int | None) -> int:
    if seed is None:
        return int.from_bytes(os.urandom(8))
    return _checks.integer("seed", seed, 0, 2**64 - 1)


def minibatches(
    n: int,
    batch_size: int | None = None,
    *,
    n_batches: int | None = None,
    shuffle: Shuffle = True,
    drop_last: bool = False,
    seed: int | None = 0,
    epoch: int = 0,
) -> list[Array]:
    """The rows of each batch of one epoch, exactly as `minimize` takes them.

    Parameters
    ----------
    n : int
        The number of rows.
    batch_size, n_batches, shuffle, drop_last, seed
        As for `minimize`. A single batch of all the rows is not shuffled.
    epoch : int
        Counted from 0. The partition depends on `seed` and `epoch` alone.

    Returns
    -------
    list of int64 arrays

    Examples
    --------
    >>> gd.minibatches(5, 2, shuffle=False)
    [array([0, 1]), array([2, 3]), array([4])]
    """
    batching = Batching(batch_size, n_batches, shuffle, drop_last)
    partition = batching.partition(_checks.integer("n", n, 1), checked_seed(seed))
    _limits.require_memory(128 * partition.batches, f"a list of {partition.batches} batches")
    return core.split_rows(partition, _checks.integer("epoch", epoch))
