"""The default of ``partial_fit``: an adaptive rule, on columns standardized as they arrive.

Between chunks the model is in the user's units. Each chunk is learned in the units known so far,
and the model is carried there and back.
"""

import copy
import math
from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

import numpy as np

from gdcore._driver.minimize import minimize, resume
from gdcore._driver.result import Result
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.linear import Linear
from gdcore._objectives.network import Network
from gdcore._objectives.protocols import Layered
from gdcore._objectives.supervised import Supervised
from gdcore._rules import Adagrad, Adam
from gdcore._solvers.history import History
from gdcore._solvers.stochastic.network.standardized import Standardization, Standardized
from gdcore._solvers.stochastic.network.training import TrainingState
from gdcore._solvers.stochastic.state import FirstOrderState
from gdcore._storage import storable
from gdcore._types import Array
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
    def after(cls, problem: Supervised, result: Result) -> Self:
        return cls(fitted=result.x, fitted_weight=problem.n_samples * problem._mean_weight)

    def advance(
        self, problem: Any, former: Result | None, options: dict[str, Any]
    ) -> tuple[Result, Self]:
        """One epoch on a chunk, with the `options` of `minimize`."""
        for name in ("average", "plateau"):
            if options[name]:
                raise ValueError(f'{name} needs a rule such as gd.SGD(), not optimizer="auto"')
        problem = problem._matching(former.model if former else None)
        units = self.units.updated(problem)
        if isinstance(problem, Layered):
            return self._network_epoch(cast(Network, problem), former, units, options)
        return self._linear_epoch(problem, former, units, options), replace(self, units=units)

    def _network_epoch(
        self, problem: Network, former: Result | None, units: Units, options: dict[str, Any]
    ) -> tuple[Result, Self]:
        """The standardized weights stay as the units move, like those after a running scaler."""
        settled = self.settled
        if former and self.inner is None:  # the weights of a fit are good only in fixed units
            training = former._state.progress.state_of(TrainingState)
            settled = training.units if training else Standardization.of(problem)
        shift, scale = (each.astype(problem._dtype) for each in (units.centre, units.factor))
        running = Standardization(shift, scale, units.level, units.spread or 1.0)
        standard = Standardized(problem, settled or running)
        standard._mean_weight, standard._unit_weight = problem._mean_weight, problem._unit_weight
        start = self.inner
        if start is None:
            start = standard.unfold(former.x) if former else problem._default_start(options["seed"])
        rule = Adam(_NETWORK_RATE_AFTER_FIT if settled else _NETWORK_RATE)
        options = options | {"optimizer": rule, "batch_size": options["batch_size"] or 32}
        result = self._epoch(standard, start, former, options)
        stream = replace(self, units=units, inner=result.x, settled=settled)
        cast(History, result._history).rows("loss", result.epochs - 1, 1)[:] *= standard.loss_unit
        result._loss = result.loss * standard.loss_unit
        return _moved(result, problem, standard.fold(result.x)), stream

    def _linear_epoch(
        self, problem: Linear, former: Result | None, units: Units, options: dict[str, Any]
    ) -> Result:
        standard = copy.copy(problem)
        standard._X = units.standardized(problem)
        coef, intercept = self._carried(problem, former, units)
        step = _CLASS_STEP if problem._targets.loss._classifies else _REGRESSION_STEP
        # Adagrad's sums lack the rows of an earlier fit, which would have slowed it so much.
        share = units.columns.weight / (units.columns.weight + self.fitted_weight)
        rate = step * units.spread * math.sqrt(share / units.row_square)
        rule = Adagrad(rate, lazy=problem._sparse)
        options = options | {"optimizer": rule, "batch_size": options["batch_size"] or 1}
        start = _joined(problem, coef * units.scale, intercept)
        result = self._epoch(standard, start, former, options)

        learned = np.atleast_2d(result.model.coef)
        if rule.lazy:
            learned = _penalized_while_idle(learned, standard, result, rate, options["batch_size"])
        coef = np.where(units.scale > 0, units.factor * learned, coef)
        x = _joined(problem, coef, result.model.intercept - _products(coef, units.centre))
        return _moved(result, problem, x)

    def _carried(self, problem: Linear, former: Result | None, units: Units) -> tuple[Array, Array]:
        """The coefficients to go on from, and the scores that they give at the centre."""
        if not former:
            outputs = problem._targets.outputs
            return np.zeros((outputs, problem._width)), np.full(outputs, units.level)
        coef = np.atleast_2d(former.model.coef).astype(np.float64)
        # What was learned while a column seemed narrow would be wild on a much wider range.
        kept = ratio(_TOLERATED_GROWTH * self.units.scale, units.scale).clip(max=1)
        learned = coef if self.fitted is None else coef - problem._model(self.fitted).coef
        lost = learned * (1 - kept) * (units.scale > 0)
        scores = _products(lost, self.units.centre) + _products(coef - lost, units.centre)
        return coef - lost, former.model.intercept + scores

    def _epoch(
        self, standard: BaseObjective, start: Array, former: Result | None, options: dict[str, Any]
    ) -> Result:
        if not former:
            return minimize(standard, start, **options)
        former = _moved(former, standard, start)
        if not self.units.columns.weight:  # another method's state is in other units
            former._state.progress.solver_state = None
        return resume(former, standard, **options)


def _penalized_while_idle(
    coef: Array, problem: Linear, result: Result, rate: float, batch_size: int
) -> Array:
    """Makes up for the penalties that a lazy Adagrad skipped in the batches without a column."""
    rows = problem.n_samples
    counts = np.bincount(problem._X.indices, minlength=problem._width)
    adagrad = cast(FirstOrderState, result._state.progress.solver_state)  # of this very epoch
    squares = adagrad.slots["square"][: coef.size].reshape(coef.shape)
    _, used = where = np.nonzero(coef * squares)
    idle = math.ceil(rows / batch_size) * (1 - counts[used] / rows) ** min(batch_size, rows)
    distance = rate * idle / np.sqrt(squares[where])
    values, coef = coef[where] * np.exp(-distance * problem._penalty.l2), coef.copy()
    coef[where] = np.sign(values) * np.maximum(np.abs(values) - distance * problem._penalty.l1, 0)
    return coef


def _products(coef: Array, row: Any) -> Array:
    """Not by BLAS, whose bits may depend on its threads."""
    return np.asarray((coef * row).sum(axis=1))


def _joined(problem: Linear, coef: Array, intercept: Array) -> Array:
    parts = [coef.ravel(), intercept] if problem._intercept else [coef.ravel()]
    return np.concatenate(parts).astype(problem._dtype, copy=False)


def _moved(result: Result, problem: BaseObjective, x: Array) -> Result:
    """The same run, standing at x."""
    state = copy.copy(result._state)
    state.progress = replace(state.progress, x=x)
    return replace(result, x=x, model=problem._model(x), _state=state)
