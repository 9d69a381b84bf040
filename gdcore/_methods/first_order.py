"""Runs a first-order rule, by handing stretches of epochs to the compiled loop."""

import math
from typing import Any

import numpy as np

from gdcore import _limits
from gdcore._batches import Partition
from gdcore._binding.loop import Loop, diverged
from gdcore._data.state import state_array
from gdcore._errors import DivergenceError, warn
from gdcore._methods.protocol import Clock, History, Progress, Verdict
from gdcore._methods.settings import Settings
from gdcore._methods.tolerance import Tolerance
from gdcore._objectives.base import BaseObjective
from gdcore._rules import FirstOrderRule
from gdcore._types import Array

_STRETCH = 2**14  # steps whose rates are worked out at once, unless one epoch has more
_EPOCH_START = {"batch": 0, "seen": 0, "loss_sum": 0.0, "penalty": 0.0}


class FirstOrder:
    def __init__(
        self,
        rule: FirstOrderRule,
        objective: BaseObjective,
        settings: Settings,
        progress: Progress,
        history: History,
        epochs: int,
    ) -> None:
        _check_fit(rule, objective, settings)
        self._objective, self._progress, self._history = objective, progress, history
        self._partition = self._divide(settings)
        self._limits = settings.limits(objective)
        self.must_converge = settings.tol is not None

        memory = progress.memory
        cursor = self._resumed_cursor(settings.average)
        self._earlier_steps = progress.steps - cursor["steps"]  # taken by other kinds of rule
        self._rule = self._with_horizon(rule, cursor, epochs)
        self._arrays = self._state_arrays(settings.average)
        self._options: dict[str, Any] = {
            "summed": settings.reduction == "sum",
            "weight_scale": objective._mean_weight / progress.unit_weight,
            "bounds": self._limits,
            "threads": objective._threads,
        }
        self._loop = self._open_loop()
        # A function is not called for this when the first step will tell the same.
        if not (self._partition.whole and objective._calls_user):
            start = memory["cursor"]["start"] if "cursor" in memory else math.nan
            cursor["start"] = np.fmax(start, self._first_loss())
        self._loop.cursor = cursor
        self._tolerance = None
        if settings.tol is not None:
            self._tolerance = Tolerance(objective, settings, progress, self._loop, self._partition)

    def _divide(self, settings: Settings) -> Partition:
        return settings.batching.partition(self._objective.n_samples or 1, settings.seed)

    def _open_loop(self) -> Loop:
        native, rule = self._objective._native(), self._rule._constants()
        return Loop(native, rule, self._partition, self._arrays, **self._options)

    def _first_loss(self) -> float:
        loss = self._objective._value(self._progress.x)
        return loss if math.isfinite(loss) else math.nan

    def _resumed_cursor(self, average: bool) -> dict[str, Any]:
        memory = self._progress.memory
        cursor = {"steps": 0, "averaged": 0, "start": math.nan, **_EPOCH_START}
        cursor |= memory.get("cursor", {})
        cursor["epoch"] = self._progress.epochs
        if memory.get("partition") != self._partition:
            cursor |= _EPOCH_START
        if not average:
            cursor["averaged"] = 0
        memory["partition"] = self._partition
        return cursor

    def _with_horizon(
        self, rule: FirstOrderRule, cursor: dict[str, Any], epochs: int
    ) -> FirstOrderRule:
        """The rule with any ``steps=None`` fitted to the run that first used it."""
        if rule._spanning(1) == rule:
            return rule
        end = cursor["steps"] + epochs * self._partition.batches - cursor["batch"]
        horizon: int = self._progress.memory.get("horizon", end)
        if epochs:
            self._progress.memory["horizon"] = horizon
        if end > horizon:
            warn(
                f"the schedule was fitted to a horizon of {horizon} steps, and holds its last "
                "value beyond it; give the schedule steps=, or pass a new one in optimizer="
            )
        return rule._spanning(horizon)

    def _state_arrays(self, average: bool) -> list[Array | None]:
        """Moves the state into arrays of this run's own, which the loop updates in place."""
        progress, size, dtype = self._progress, self._objective._size, self._objective._dtype
        types: dict[str, Any] = self._rule._slots(dtype)
        if average:
            types["total"] = np.dtype(np.float64)
        else:
            progress.memory.pop("total", None)
        # The loop keeps two more copies to fall back on, and the result takes another.
        state_bytes = size * (dtype.itemsize + sum(each.itemsize for each in types.values()))
        _limits.require_memory(4 * state_bytes, f"a run on {size} parameters")
        for slot, (name, each) in enumerate(types.items()):
            progress.memory[name] = state_array(size, each, slot + 1, progress.memory.get(name))
        progress.x = state_array(size, dtype, 0, progress.x)
        slots = [progress.memory[name] for name in self._rule._slots(dtype)]
        return [progress.x, *slots, progress.memory.get("total")]

    def advance(self, epochs: int, clock: Clock) -> Verdict | None:
        tolerance, cursor, batches = self._tolerance, self._loop.cursor, self._partition.batches
        if tolerance and not tolerance.compiled:
            epochs = 1
        epochs = min(epochs, max(_STRETCH // batches if self._rule._scheduled else _STRETCH, 1))
        steps = epochs * batches - cursor["batch"]
        rates = self._rates(cursor["steps"], steps)
        losses, lr, times = (
            self._history.rows(name, cursor["epoch"], epochs) for name in ("loss", "lr", "seconds")
        )
        lr[:] = rates if isinstance(rates, float) else rates[::-batches][::-1]  # of last steps
        outcome = self._loop.advance(
            rates, self._momenta(cursor["steps"], steps), losses, times, clock
        )
        if outcome == "diverged":
            raise self._divergence()
        if tolerance and outcome == "converged":
            return tolerance.stationary
        if tolerance and outcome is None and not tolerance.compiled:
            return tolerance.test(self.point())
        return None

    def _rates(self, first: int, count: int) -> float | Array:
        if callable(self._rule.lr):
            return self._rule._values("lr", first, count) * self._progress.lr_factor
        return self._rule._value("lr", first) * self._progress.lr_factor

    def _momenta(self, first: int, count: int) -> Array | None:
        if "momentum" not in self._rule._scheduled:
            return None
        momenta = self._rule._values("momentum", first, count + self._rule._traits.looks_ahead)
        _check_momentum(momenta.max(), self._objective)
        return np.append(momenta, 0.0)  # the loop always reads one further

    def _divergence(self) -> DivergenceError:
        """For a loop that has been rolled back."""
        cursor = self._loop.cursor
        if math.isnan(cursor["start"]):
            return DivergenceError("the loss is not finite at the start; choose another x0")
        return DivergenceError(
            f"the run diverged after epoch {cursor['epoch']}: the loss is not finite, or is far "
            f"above its start of {cursor['start']:.6g}. Lower the learning rate lr, standardize "
            'the features, or use lr="auto" or optimizer="auto"'
        )

    def record(self) -> None:
        progress = self._progress
        cursor = progress.memory["cursor"] = self._loop.cursor
        progress.epochs, progress.steps = cursor["epoch"], self._earlier_steps + cursor["steps"]

    def point(self) -> Array:
        count = self._loop.cursor["averaged"]
        if not count:
            return self._progress.x
        mean: Array = (self._progress.memory["total"] / count).astype(self._objective._dtype)
        return np.clip(mean, *self._limits) if self._limits else mean

    def conclude(self) -> tuple[float, Verdict | None]:
        loss = self._objective._value(self.point())
        if diverged(self._loop.cursor["start"], loss):
            self._loop.roll_back()
            raise self._divergence()
        if self._tolerance and self._tolerance.compiled:  # the loop tests only before a step
            return loss, self._tolerance.test(self.point())
        return loss, None


def _check_fit(rule: FirstOrderRule, objective: BaseObjective, settings: Settings) -> None:
    if settings.batching.splits and objective.n_samples is None:
        raise ValueError(
            "batch_size and n_batches need rows: use gd.Objective(fun, n_samples=...), "
            "whose function is fun(x, rows)"
        )
    if rule.lazy and not objective._sparse_steps:
        raise ValueError("lazy=True needs a Linear on sparse X; here every column is touched")
    if "momentum" not in rule._scheduled:
        _check_momentum(rule._value("momentum", 0), objective)


def _check_momentum(momentum: float, objective: BaseObjective) -> None:
    if objective._penalty.l1 and objective._dtype.type(momentum) == 1:
        raise ValueError("l1 needs a momentum below 1, as its step is lr * l1 / (1 - momentum)")
