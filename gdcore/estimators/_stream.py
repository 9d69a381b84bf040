"""The default of ``partial_fit``: an adaptive rule, on columns standardized as they arrive.

Between chunks the model is in the user's units. Each chunk is learned in the units known so far,
and the model is carried there and back.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self, cast

import numpy as np

from gdcore._driver.minimize import minimize, resume
from gdcore._driver.result import Result
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.network.standardized import Standardization, Standardized
from gdcore._objectives.protocols import Layered
from gdcore._objectives.supervised import Supervised
from gdcore._rules import Adagrad, Adam
from gdcore._solvers.history import History
from gdcore._solvers.stochastic.network.training import TrainingState
from gdcore._solvers.stochastic.state import FirstOrderState
from gdcore._storage import storable
from gdcore._types import Array
from gdcore.estimators._tasks import RunOptions
from gdcore.estimators._units import Units, ratio
from gdcore.schedules import InverseTime

# About how far a first step moves a row's score, in units of the scores' spread.
_CLASS_STEP, _REGRESSION_STEP = 1.0, 0.4
_NETWORK_RATE = InverseTime(1e-2, decay=0.02, power=0.5)
_NETWORK_RATE_AFTER_FIT = 3e-4
_TOLERATED_GROWTH = 2.0  # of a column's scale from one chunk to the next


@storable("stream", "units fitted fitted_weight inner settled")
@dataclass(frozen=True)
class Stream:
    """What a stream remembers, beside its last `Result`."""

    units: Units = field(default_factory=Units)
    fitted: Array | None = None  # the x that it took over from another method
    fitted_weight: float = 0.0  # of the rows behind that x
    inner: Array | None = None  # a network's standardized x
    settled: Standardization | None = None  # and its units, if they no longer move

    @classmethod
    def after(cls, objective: Supervised, result: Result) -> Self:
        return cls(fitted=result.x, fitted_weight=objective.n_samples * objective._mean_weight)

    def advance(
        self, objective: Supervised, previous: Result | None, options: RunOptions
    ) -> tuple[Result, Self]:
        """One epoch on a chunk, with the `options` of `minimize`."""
        for name in ("average", "plateau"):
            if options[name]:
                raise ValueError(f'{name} needs a rule such as gd.SGD(), not optimizer="auto"')
        objective = objective._matching(previous.model if previous else None)
        units = self.units.updated(objective)
        if isinstance(objective, Layered):
            return self._network_epoch(objective._standardized, objective, previous, units, options)
        return self._linear_epoch(objective, previous, units, options), replace(self, units=units)

    def _network_epoch(
        self,
        standardize: Callable[[Standardization], Standardized],
        objective: Supervised,
        previous: Result | None,
        units: Units,
        options: RunOptions,
    ) -> tuple[Result, Self]:
        """The standardized weights stay as the units move, like those after a running scaler."""
        settled = self.settled
        if previous and self.inner is None:  # the weights of a fit are good only in fixed units
            training = previous._state.progress.state_of(TrainingState)
            settled = training.units if training else Standardization.of(objective)
        shift, scale = (each.astype(objective._dtype) for each in (units.centre, units.factor))
        running = Standardization(shift, scale, units.level, units.spread or 1.0)
        standardized = standardize(settled or running)
        standardized._mean_weight, standardized._unit_weight = (
            objective._mean_weight,
            objective._unit_weight,
        )
        start = self.inner
        if start is None:
            start = (
                standardized.unfold(previous.x)
                if previous
                else objective._default_start(options["seed"])
            )
        rule = Adam(_NETWORK_RATE_AFTER_FIT if settled else _NETWORK_RATE)
        options = options | {"optimizer": rule, "batch_size": options["batch_size"] or 32}
        result = self._epoch(standardized, start, previous, options)
        stream = replace(self, units=units, inner=result.x, settled=settled)
        cast(History, result._history).rows("loss", result.epochs - 1, 1)[:] *= (
            standardized.loss_unit
        )
        result._loss = result.loss * standardized.loss_unit
        return _standing_at(result, objective, standardized.fold(result.x)), stream

    def _linear_epoch(
        self, objective: Supervised, previous: Result | None, units: Units, options: RunOptions
    ) -> Result:
        standardized = copy.copy(objective)
        standardized._X = units.standardized(objective)
        coef, intercept = self._rescaled_start(objective, previous, units)
        step = _CLASS_STEP if objective._targets.loss._classifies else _REGRESSION_STEP
        # Adagrad's sums lack the rows of an earlier fit, which would have slowed it so much.
        share = units.columns.weight / (units.columns.weight + self.fitted_weight)
        rate = step * units.spread * math.sqrt(share / units.row_square)
        rule = Adagrad(rate, lazy=objective._sparse)
        batch_size = options["batch_size"] or 1
        options = options | {"optimizer": rule, "batch_size": batch_size}
        start = _as_x(objective, coef * units.scale, intercept)
        result = self._epoch(standardized, start, previous, options)

        learned = np.atleast_2d(result.model.coef)
        if rule.lazy:
            learned = _penalized_while_idle(learned, standardized, result, rate, batch_size)
        coef = np.where(units.scale > 0, units.factor * learned, coef)
        x = _as_x(objective, coef, result.model.intercept - _products(coef, units.centre))
        return _standing_at(result, objective, x)

    def _rescaled_start(
        self, objective: Supervised, previous: Result | None, units: Units
    ) -> tuple[Array, Array]:
        """The coefficients to go on from, and the scores that they give at the centre."""
        if not previous:
            outputs = objective._targets.outputs
            return np.zeros((outputs, objective._width)), np.full(outputs, units.level)
        coef = np.atleast_2d(previous.model.coef).astype(np.float64)
        # What was learned while a column seemed narrow would be wild on a much wider range.
        kept = ratio(_TOLERATED_GROWTH * self.units.scale, units.scale).clip(max=1)
        learned = coef
        if self.fitted is not None:
            learned = coef - self.fitted[: coef.size].reshape(coef.shape)
        lost = learned * (1 - kept) * (units.scale > 0)
        scores = _products(lost, self.units.centre) + _products(coef - lost, units.centre)
        return coef - lost, previous.model.intercept + scores

    def _epoch(
        self,
        standardized: BaseObjective,
        start: Array,
        previous: Result | None,
        options: RunOptions,
    ) -> Result:
        if not previous:
            return minimize(standardized, start, **options)
        previous = _standing_at(previous, standardized, start)
        if not self.units.columns.weight:  # another method's state is in other units
            previous._state.progress.solver_state = None
        return resume(previous, standardized, **options)


def _penalized_while_idle(
    coef: Array, objective: Supervised, result: Result, rate: float, batch_size: int
) -> Array:
    """Makes up for the penalties that a lazy Adagrad skipped in the batches without a column."""
    rows = objective.n_samples
    counts = np.bincount(objective._X.indices, minlength=objective._width)
    adagrad = cast(FirstOrderState, result._state.progress.solver_state)  # of this very epoch
    squares = adagrad.slots["square"][: coef.size].reshape(coef.shape)
    _, used = where = np.nonzero(coef * squares)
    idle = math.ceil(rows / batch_size) * (1 - counts[used] / rows) ** min(batch_size, rows)
    distance = rate * idle / np.sqrt(squares[where])
    values, coef = coef[where] * np.exp(-distance * objective._penalty.l2), coef.copy()
    coef[where] = np.sign(values) * np.maximum(np.abs(values) - distance * objective._penalty.l1, 0)
    return coef


def _products(coef: Array, row: Array) -> Array:
    """Not by BLAS, whose bits may depend on its threads."""
    return np.asarray((coef * row).sum(axis=1))


def _as_x(objective: Supervised, coef: Array, intercept: Array) -> Array:
    parts = [coef.ravel(), intercept] if objective._intercept else [coef.ravel()]
    return np.concatenate(parts).astype(objective._dtype, copy=False)


def _standing_at(result: Result, objective: BaseObjective, x: Array) -> Result:
    """The same run, standing at x."""
    state = copy.copy(result._state)
    state.progress = replace(state.progress, x=x)
    return replace(result, x=x, model=objective._model(x), _state=state, _gradient=None)
