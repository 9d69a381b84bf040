"""Local SGD: a first-order rule runs on each block of rows, and the blocks' states are averaged."""

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from gdcore._batches import Batching, Partition
from gdcore._binding.core import Loop, diverged
from gdcore._binding.records import Cursor, LoopExit
from gdcore._data.state import state_array
from gdcore._errors import DivergenceError
from gdcore._objectives.linear import DistributedLinear
from gdcore._objectives.linear.objective import Block
from gdcore._rules import FirstOrderRule
from gdcore._solvers.protocol import Clock, RunContext
from gdcore._solvers.settings import Settings
from gdcore._solvers.stochastic.first_order import FirstOrder
from gdcore._types import Array

Constant = TypeVar("Constant", float, None)

_SEED_STRIDE = 0x9E3779B97F4A7C15  # keeps block 1 of seed 0 from being block 0 of seed 1


class _Round(NamedTuple):
    """The steps between two averages."""

    new_loop: Callable[..., Loop]
    partition: Partition  # of the largest block
    arrays: list[Array | None]
    cursor: Cursor
    steps: int
    rates: float | Array
    momenta: Array | None


class LocalSGD(FirstOrder):
    """An epoch has as many steps as the largest block has batches, and every block takes them all.

    Smaller blocks take smaller batches. If they took fewer steps instead, the average would
    count the large blocks twice over, and settle at the wrong optimum.
    """

    _loop_sees_gradient = False  # each sees only its block's

    def __init__(
        self, rule: FirstOrderRule, objective: DistributedLinear, context: RunContext
    ) -> None:
        if rule._traits.measures_first:
            raise ValueError(
                f"{type(rule).__name__} takes no minibatches on Dask, where each block would find "
                "a rate for its own rows; leave out batch_size and n_batches, or use gd.Adam()"
            )
        self._distributed = objective
        super().__init__(rule, context)
        self._snapshots: list[tuple[list[Array], Cursor]] = []  # at the last two epochs' starts

    def _divide(self, settings: Settings) -> Partition:
        if self._distributed._interval is None:
            raise ValueError(
                "minibatches cannot be drawn across Dask's blocks. Leave out batch_size and "
                "n_batches for the one-machine answer, or use gdcore.distributed.local_sgd, "
                "which runs the rule on each block and averages"
            )
        if settings.batching.drop_last or settings.reduction == "sum":
            raise ValueError(
                "local_sgd fits each block's batches to its size, so it takes neither drop_last "
                'nor reduction="sum"'
            )
        return settings.batching.partition(self._distributed._largest_block, settings.seed)

    def _open_loop(self, partition: Partition) -> Loop:
        """It takes no steps, but keeps the cursor and judges the whole objective."""
        return super()._open_loop(Partition(1, 1, 1))

    def _take_steps(
        self, rates: float | Array, momenta: Array | None, losses: Array, times: Array, clock: Clock
    ) -> LoopExit:
        loop, batches = self._loop, self._partition.batches
        first = loop.cursor.steps
        for done in range(len(losses)):
            if not (self._snapshots and loop.cursor.batch):
                self._snapshots = [*self._snapshots[-1:], self._snapshot()]
            while (cursor := loop.cursor).batch < batches:
                if clock.now() > clock.deadline:
                    return LoopExit.STOPPED
                taken = cursor.steps - first
                steps = min(self._distributed._interval or 1, batches - cursor.batch)
                per_step = _slice(rates, taken, steps), _slice(momenta, taken, steps)
                if not self._run_round(cursor, steps, *per_step):
                    return LoopExit.DIVERGED
            loss = cursor.loss_sum / cursor.seen + cursor.penalty
            if diverged(cursor.start, loss):
                return LoopExit.DIVERGED
            loop.cursor = replace(cursor, epoch=cursor.epoch + 1, batch=0, seen=0, loss_sum=0.0)
            losses[done], times[done] = loss, clock.now()
            if times[done] > clock.pause:
                break
        return LoopExit.FINISHED

    def _run_round(
        self, cursor: Cursor, steps: int, rates: float | Array, momenta: Array | None
    ) -> bool:
        """Takes the steps on every block. If all went well, moves to their average."""
        objective, x = self._distributed, self._progress.x
        work = _Round(self._new_loop, self._partition, self._arrays, cursor, steps, rates, momenta)
        size = len(self._live) * x.size
        mean = objective._reduce_blocks(functools.partial(_on_block, work), operator.add, size)
        if not np.isfinite(mean).all():
            return False
        loss_sum, *scalars = mean[:-size].tolist()
        cursor = replace(
            _after(cursor, steps, self._arrays),
            batch=cursor.batch + steps,
            seen=cursor.seen + steps,  # the losses are summed by step here, not by row
            loss_sum=cursor.loss_sum + loss_sum,
            scalars=dict(zip(cursor.scalars, scalars, strict=True)),
        )
        if cursor.batch == steps:
            cursor = replace(cursor, penalty=objective._penalty.value(x[: objective._n_coefs]))
        self._restore(list(mean[-size:].reshape(-1, x.size)), cursor)
        if self._bounds:  # the shares sum to 1 only to rounding
            np.clip(x, *self._bounds, out=x)
        return True

    def _divergence(self) -> DivergenceError:
        """Returns to the start of the last epoch that went well, or else of the first."""
        if self._snapshots:
            is_newest_spoiled = self._snapshots[-1][1].epoch == self._loop.cursor.epoch
            self._restore(*self._snapshots[0 if is_newest_spoiled else -1])
        return super()._divergence()


def _slice(values: Array | Constant, first: int, steps: int) -> Array | Constant:
    """Rates or momenta for some steps and the one after, which a rule may look ahead to."""
    return values[first : first + steps + 1] if isinstance(values, np.ndarray) else values


def _after(cursor: Cursor, steps: int, arrays: list[Array | None]) -> Cursor:
    averaged = cursor.averaged if arrays[-1] is None else cursor.averaged + steps
    return replace(cursor, steps=cursor.steps + steps, averaged=averaged)


def _on_block(work: _Round, block: Block) -> Array:
    """On a worker: the block's share of the steps' summed losses, and of the state after them."""
    linear, whole, cursor = block.linear, work.partition, work.cursor
    # A block with fewer rows than an epoch has steps goes through them more than once.
    own = Batching(None, min(whole.batches, linear.n_samples), whole.shuffle).partition(
        linear.n_samples, (whole.seed + block.number * _SEED_STRIDE) % 2**64
    )
    arrays = [
        None if array is None else state_array(array.size, array.dtype, slot, array)
        for slot, array in enumerate(work.arrays)
    ]
    first, taken, loss_sum = cursor.epoch * whole.batches + cursor.batch, 0, 0.0
    scalars = cursor.scalars
    loss, time = np.empty(1), np.empty(1)
    while taken < work.steps:
        epoch, batch = divmod(first + taken, own.batches)
        steps = min(work.steps - taken, own.batches - batch)
        # With the epoch cut short after these steps, the loop takes no others.
        partition = replace(own, batches=batch + steps)
        loop = work.new_loop(linear._native(), partition=partition, arrays=arrays)
        place = Cursor(
            epoch, batch, cursor.steps, cursor.averaged, start=cursor.start, scalars=scalars
        )
        loop.cursor = _after(place, taken, arrays)
        rates, momenta = _slice(work.rates, taken, steps), _slice(work.momenta, taken, steps)
        failed = loop.advance(rates, momenta, loss, time, Clock(0.0, None)) is not LoopExit.FINISHED
        loss_sum += math.nan if failed else steps * (loss[0] - loop.cursor.penalty)
        taken, scalars = taken + steps, loop.cursor.scalars
    numbers = [loss_sum, *scalars.values()]
    state = np.concatenate([numbers, *(array for array in arrays if array is not None)])
    return np.asarray(block.share * state)
