"""Runs a first-order rule, by handing several epochs at a time to the compiled loop."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from gdcore import _limits
from gdcore._batches import Partition
from gdcore._binding.core import Loop
from gdcore._binding.records import Cursor, LoopExit
from gdcore._data.state import state_array
from gdcore._errors import DivergenceError, warn
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.nonlinear import Nonlinear
from gdcore._rules import FirstOrderRule
from gdcore._solvers import costs
from gdcore._solvers.protocol import Clock, RunContext, Runner, Verdict, bad_start
from gdcore._solvers.settings import Settings
from gdcore._solvers.stochastic.state import UNMEASURED, FirstOrderState
from gdcore._solvers.stochastic.tolerance import Tolerance
from gdcore._types import Array

_STEPS_PER_CALL = 2**14  # whose rates are worked out at once, unless one epoch has more
_DEAR_WORK = 2**22  # multiplications of a pass, from which it outlasts a call of the loop


class FirstOrder(Runner):
    _loop_sees_gradient = True  # of the whole objective, in a full batch

    def __init__(self, rule: FirstOrderRule, context: RunContext) -> None:
        super().__init__(context)
        objective, settings, progress = context.objective, context.settings, context.progress
        self._bounds = context.bounds
        _check_fit(rule, context)
        self.must_converge = settings.tol is not None
        # A function's pass in batches is as long as an epoch.
        self.concludes_late = not (objective._calls_user and settings.batching.splits)
        progress.solver_state = progress.state_of(FirstOrderState) or FirstOrderState()
        self._state = progress.solver_state
        if rule.lr != "auto":
            self._state.auto_rate = None
        self._partition = self._divide(settings)

        cursor = self._resumed_cursor(settings.average)
        self._earlier_steps = progress.steps - cursor.steps  # taken by other kinds of rule
        self._rule = self._with_horizon(rule, cursor, context.epochs)
        compiled = self._rule._compiled()
        self._traits = compiled.traits
        self._arrays = self._state_arrays(list(compiled.slots), settings.average)
        self._live = [array for array in self._arrays if array is not None]
        self._new_loop = partial(
            Loop,
            rule=self._rule._constants(),
            summed=settings.reduction == "sum",
            weight_scale=objective._mean_weight / progress.unit_weight,
            bounds=self._bounds,
            threads=objective._threads,
            clip_norm=settings.clip_norm or 0.0,
        )
        self._loop = self._open_loop(self._partition)
        self._loop.cursor = self._with_first_loss(cursor)
        self._tolerance = None
        if self.must_converge:
            loop_may_test = self._loop_sees_gradient and not rule.lazy  # whose steps never form it
            self._tolerance = Tolerance(rule, context, self._state, self._loop, loop_may_test)

    def _divide(self, settings: Settings) -> Partition:
        return settings.batching.partition(self._objective.n_samples or 1, settings.seed)

    def _open_loop(self, partition: Partition) -> Loop:
        return self._new_loop(self._objective._native(), partition=partition, arrays=self._arrays)

    def _resumed_cursor(self, average: bool) -> Cursor:
        state = self._state
        cursor, averaged = state.cursor, state.cursor.averaged if average else 0
        if cursor.batch and state.partition != self._partition:
            cursor = replace(cursor, batch=0, seen=0, loss_sum=0.0, penalty=0.0)
        state.partition = self._partition
        return replace(cursor, epoch=self._progress.epochs, averaged=averaged)

    def _with_first_loss(self, cursor: Cursor) -> Cursor:
        """Evaluates an objective that is new to the run, unless that can wait until it matters."""
        state, objective, x = self._state, self._objective, self._progress.x
        is_new = math.isnan(cursor.start)
        if is_new and self._first_loss_can_wait():
            state.first_loss = UNMEASURED
        if state.first_loss == UNMEASURED:
            has_left, seed = cursor.epoch and not is_new, self._context.settings.seed
            start = objective._default_start(seed) if has_left else x.copy()
            if start is not None:
                self._loop.put_off_start(start)
        elif math.isnan(state.first_loss):
            loss = objective._value(x)
            state.first_loss = loss if math.isfinite(loss) else math.nan
            # A stream's chunk may happen to fit well already, and a rise there is no divergence.
            return replace(cursor, start=float(np.fmax(cursor.start, state.first_loss)))
        return cursor

    def _first_loss_can_wait(self) -> bool:
        """If it is a function's, or is dear and at a start that the seed can draw again."""
        objective = self._objective
        if self._rule.lr == "auto" or not self._loop_sees_gradient:
            return False
        is_dear = (objective.n_samples or 1) * objective._size >= _DEAR_WORK
        is_drawn = self._context.is_default_start and not self._bounds
        return objective._calls_user or (is_dear and is_drawn)

    def _with_horizon(self, rule: FirstOrderRule, cursor: Cursor, epochs: int) -> FirstOrderRule:
        """The rule with any ``steps=None`` fitted to the run that first used it."""
        if rule._spanning(1) == rule:
            return rule
        end = cursor.steps + epochs * self._partition.batches - cursor.batch
        horizon = self._progress.horizon or end
        if epochs:
            self._progress.horizon = horizon
        if end > horizon:
            warn(
                f"the schedule was fitted to a horizon of {horizon} steps, and holds its last "
                "value beyond it; give the schedule steps=, or pass a new one in optimizer="
            )
        return rule._spanning(horizon)

    def _state_arrays(self, slots: list[str], average: bool) -> list[Array | None]:
        """Moves x, the slots and the total into new arrays, which the loop updates in place."""
        state, size, dtype = self._state, self._objective._size, self._objective._dtype
        memory = costs.steps_memory(self._objective, self._rule, average=average)
        _limits.require_memory(memory, f"a run on {size} parameters")
        threads = self._objective._threads
        state.slots = {
            name: state_array(size, dtype, place, state.slots.get(name), threads)
            for place, name in enumerate(slots, 1)
        }
        total, last = state.total, len(slots) + 1
        state.total = state_array(size, np.float64, last, total, threads) if average else None
        self._progress.x = state_array(size, dtype, 0, self._progress.x, threads)
        return [self._progress.x, *state.slots.values(), state.total]

    def _snapshot(self) -> tuple[list[Array], Cursor]:
        return [array.copy() for array in self._live], self._loop.cursor

    def _restore(self, arrays: list[Array], cursor: Cursor) -> None:
        for array, values in zip(self._live, arrays, strict=True):
            array[:] = values
        self._loop.cursor = cursor

    def advance(self, epochs: int, clock: Clock) -> Verdict | None:
        tolerance = self._tolerance
        if tolerance is None or tolerance.is_compiled:
            converged = self._run_epochs(epochs, clock) is LoopExit.CONVERGED
            return tolerance.review_compiled_stop(self.point()) if tolerance and converged else None
        if tolerance.precedes_steps and (verdict := tolerance.test(self.point())):
            return verdict
        finished = self._run_epochs(1, clock) is LoopExit.FINISHED
        return tolerance.test(self.point()) if finished and not tolerance.precedes_steps else None

    def _run_epochs(self, epochs: int, clock: Clock) -> LoopExit:
        cursor, batches = self._loop.cursor, self._partition.batches
        most = _STEPS_PER_CALL // batches if self._rule._scheduled else _STEPS_PER_CALL
        epochs = min(epochs, max(most, 1))
        steps = epochs * batches - cursor.batch
        rates, momenta = self._rates(cursor.steps, steps), self._momenta(cursor.steps, steps)
        losses, lr, times = self._history.log(cursor.epoch, epochs)
        lr[:] = rates if isinstance(rates, float) else rates[::-batches][::-1]  # of last steps
        outcome = self._take_steps(rates, momenta, losses, times, clock)
        if outcome is LoopExit.DIVERGED:
            raise self._divergence()
        return outcome

    def _take_steps(
        self, rates: float | Array, momenta: Array | None, losses: Array, times: Array, clock: Clock
    ) -> LoopExit:
        if not (trail := self._context.trail):
            return self._loop.advance(rates, momenta, losses, times, clock)
        x, first = self._progress.x, self._loop.cursor
        iterates = np.empty((len(losses) * self._partition.batches - first.batch, x.size), x.dtype)
        outcome = self._loop.advance(rates, momenta, losses, times, clock, iterates)
        # They replace those of any epoch that was taken back.
        trail[first.steps + 1 :] = iterates[: max(self._loop.cursor.steps - first.steps, 0)]
        return outcome

    def _rates(self, first: int, count: int) -> float | Array:
        if callable(self._rule.lr):
            return self._rule._values("lr", first, count) * self._progress.lr_factor
        return self._rule._value("lr", first) * self._progress.lr_factor

    def _momenta(self, first: int, count: int) -> Array | None:
        if "momentum" not in self._rule._scheduled:
            return None
        momenta = self._rule._values("momentum", first, count + self._traits.looks_ahead)
        _check_momentum(momenta.max(), self._objective)
        return np.append(momenta, 0.0)  # the loop always reads one further

    def _divergence(self) -> DivergenceError:
        """Rolls the run back, unless the loop has done so."""
        self._loop.roll_back()
        cursor = self._loop.cursor
        if math.isnan(cursor.start):
            return bad_start(cursor.start)
        return DivergenceError(
            f"the run diverged after epoch {cursor.epoch}: the loss is not finite, or is far "
            f"above its start of {cursor.start:.6g}. Lower the learning rate lr, standardize "
            'the features, or use lr="auto" or optimizer="auto"'
        )

    def record(self) -> None:
        cursor = self._state.cursor = self._loop.cursor
        self._progress.epochs = cursor.epoch
        steps = self._earlier_steps + cursor.steps
        self._objective._count(max(steps - self._progress.steps, 0))
        self._progress.steps = steps

    def point(self) -> Array:
        state, x = self._state, self._progress.x
        if state.total is not None and (count := self._loop.cursor.averaged):
            mean: Array = (state.total / count).astype(self._objective._dtype)
        elif self._traits.averages and self._loop.cursor.steps:
            mean = self._loop.answer()
        else:
            return x
        return np.clip(mean, *self._bounds) if self._bounds else mean

    def conclude(self, verdict: Verdict) -> tuple[float, Verdict]:
        loss, gradient = self._objective._evaluate(self.point())
        if self._loop.has_diverged(loss):
            raise self._divergence()
        self._evaluated = loss, gradient
        if self._tolerance and not verdict.converged:
            verdict = self._tolerance.conclude(self.point(), verdict)
        return loss, verdict


def _check_fit(rule: FirstOrderRule, context: RunContext) -> None:
    objective, settings = context.objective, context.settings
    if settings.batching.splits and objective.n_samples is None:
        raise ValueError(
            "batch_size and n_batches need rows: use gd.Objective(fun, n_samples=...), "
            "whose function is fun(x, rows)"
        )
    if rule.lazy and not objective._sparse_steps:
        raise ValueError(
            "lazy=True needs a Linear on sparse X, or one Nonlinear fit with a table that only "
            "columns index; here every step touches every parameter"
        )
    if settings.clip_norm and isinstance(objective, Nonlinear) and objective._fits > 1:
        raise ValueError("clip_norm would tie the fits of y's columns together; leave it out")
    for option, is_given in (("l1", objective._penalty.l1), ("bounds", context.bounds)):
        if is_given and getattr(rule._traits, f"refuses_{option}"):
            name = type(rule).__name__ + rule._kind.removeprefix(rule._kernel)
            raise ValueError(f'{name} takes no {option}; use optimizer="auto" or gd.Adam()')
    if "momentum" not in rule._scheduled:
        _check_momentum(rule._value("momentum", 0), objective)


def _check_momentum(momentum: float, objective: BaseObjective) -> None:
    if objective._penalty.l1 and objective._dtype.type(momentum) == 1:
        raise ValueError("l1 needs a momentum below 1, as its step is lr * l1 / (1 - momentum)")
