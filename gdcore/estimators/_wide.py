"""A rule's stream on many more columns than a chunk has: each epoch runs on the chunk's alone.

The steps that a column has sat out are made up when it is next read. That needs them in closed
form, as they are for a lazy rule, for SGD and for Adagrad.
"""

import copy
import functools
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from gdcore._binding.core import decay_adagrad
from gdcore._data.sparse import without_empty_columns
from gdcore._driver.minimize import resume
from gdcore._driver.result import Result
from gdcore._errors import DivergenceError
from gdcore._objectives.linear import Linear
from gdcore._objectives.supervised import Supervised
from gdcore._penalty import Penalty
from gdcore._rules import Adagrad, FirstOrderRule
from gdcore._rules.momentum import SGD
from gdcore._solvers.stochastic.state import FirstOrderState
from gdcore._solvers.stochastic.stream_table import Writes, later_write
from gdcore._storage import storable
from gdcore._types import Array, DType
from gdcore.estimators._live import LiveResult, standing_at
from gdcore.estimators._settings import RunOptions

_LEAST_WIDTH, _COLUMNS_PER_ENTRY = 4096, 8  # short of these, passes over all the columns are cheap
_STEPS, _LOG_KEPT, _L1_DISTANCE = range(3)  # the hands of a clock


def is_wide(objective: Supervised, options: RunOptions) -> bool:
    """Whether a chunk's epoch can, and should, skip the columns that it lacks."""
    rule, penalty = cast(FirstOrderRule, options["optimizer"]), objective._penalty
    if not (isinstance(objective, Linear) and objective._sparse_steps):
        return False
    if objective._width < max(_LEAST_WIDTH, _COLUMNS_PER_ENTRY * objective._X.size):
        return False
    by_column = penalty.l2_factors, penalty.l1_factors, penalty.bounds
    if any(each is not None for each in by_column):
        return False
    if options["average"] or options["plateau"] or rule.lr == "auto":
        return False
    if rule.lazy or type(rule) is SGD:
        return True
    if type(rule) is not Adagrad:
        return False
    if penalty.l2 or rule.weight_decay:
        return not (penalty.l1 or rule.lr_decay or callable(rule.lr))
    return not (penalty.l1 and rule.lr_decay)


@storable("wide_rule", "rule penalty arrays tails clocks now state")
@dataclass(frozen=True, eq=False)
class WideRule:
    """`after` gives a successor, and what to write into the arrays that the two share."""

    rule: FirstOrderRule
    penalty: Penalty
    arrays: dict[str, Array]  # x and the rule's slots, each as (columns, outputs)
    tails: dict[str, Array]  # the same for the intercepts
    clocks: Array  # for each column, `now` as it was when the column was last written
    now: Array  # the steps, and what they have done to an idle coefficient
    state: FirstOrderState  # without its slots

    @classmethod
    def of(cls, result: Result, objective: Supervised) -> Self:
        arrays, tails, state = _taken_apart(result, objective)
        rule = cast(FirstOrderRule, result._state.settings.optimizer)
        clocks = np.zeros((objective._width, 3))
        return cls(rule, objective._penalty, arrays, tails, clocks, np.zeros(3), state)

    def serves(self, objective: Supervised, options: RunOptions) -> bool:
        own, given = self.penalty, objective._penalty
        is_same = self.rule == options["optimizer"] and (own.l2, own.l1) == (given.l2, given.l1)
        return is_same and self.arrays["x"].dtype == objective._dtype

    def coefs(self, columns: Array | None = None) -> Array:
        return self._caught_up(columns)["x"]

    def intercepts(self, dtype: DType) -> Array:
        return self.tails["x"] if self.tails["x"].size else np.zeros(self.arrays["x"].shape[1])

    def solver_state(self) -> FirstOrderState:
        return self.point(None)[1]

    def point(self, columns: Array | None) -> tuple[Array, FirstOrderState]:
        """The x and the state of a run on these columns, or on all."""
        slots = {
            name: np.concatenate([array.T.ravel(), self.tails[name]])
            for name, array in self._caught_up(columns).items()
        }
        return slots.pop("x"), replace(copy.deepcopy(self.state), slots=slots)

    def after(
        self, result: Result, narrow: Supervised, columns: Array, writes: Writes
    ) -> Self | None:
        """With the result of an epoch on `columns`. None if its decay went past zero."""
        learned, tails, state = _taken_apart(result, narrow)
        first, progress = self.state.cursor.steps, result._state.progress
        rule = self.rule._spanning(progress.horizon or 1)
        rates = np.full(state.cursor.steps - first, rule._value("lr", first))
        if callable(rule.lr):
            rates = rule._values("lr", first, len(rates))
        if (now := self._later(rates)) is None:
            return None
        own = functools.partial(np.require, requirements=("W", "C", "E"))  # not a pickle's mapping
        arrays, clocks = {name: own(each) for name, each in self.arrays.items()}, own(self.clocks)
        writes.append(later_write(clocks, columns, now))
        writes.extend(later_write(arrays[name], columns, learned[name]) for name in arrays)
        return replace(self, arrays=arrays, tails=tails, clocks=clocks, now=now, state=state)

    @property
    def _decay(self) -> float:
        return self.penalty.l2 + self.rule.weight_decay

    def _later(self, rates: Array) -> Array | None:
        """`now`, after steps at these rates."""
        shrinks = rates * (self._decay if type(self.rule) is SGD and not self.rule.lazy else 0)
        if shrinks.max() >= 1:
            return None
        logs = np.cumsum(np.log1p(-shrinks))
        # Each step's part of L1's distance decays along with the coefficient.
        distance = self.now[_L1_DISTANCE] * np.exp(logs[-1])
        distance += self.penalty.l1 * (rates * np.exp(logs[-1] - logs)).sum()
        return np.array([self.now[_STEPS] + len(rates), self.now[_LOG_KEPT] + logs[-1], distance])

    def _caught_up(self, columns: Array | None) -> dict[str, Array]:
        """Copies of the arrays' rows, as they are after the steps that they have sat out."""
        rows = np.arange(len(self.clocks)) if columns is None else columns
        arrays = {name: np.take(array, rows, axis=0) for name, array in self.arrays.items()}
        rule, x = self.rule, arrays["x"]
        if rule.lazy or not (self._decay or self.penalty.l1):
            return arrays
        places = np.nonzero(x)
        values, then = x[places].astype(np.float64), self.clocks.take(rows[places[0]], 0).T
        kept = np.exp(self.now[_LOG_KEPT] - then[_LOG_KEPT])
        distance = self.now[_L1_DISTANCE] - kept * then[_L1_DISTANCE]
        if isinstance(rule, Adagrad):
            squares = arrays["square"][places].astype(np.float64)
            eps = max(rule.eps, float(np.sqrt(np.finfo(x.dtype).tiny)))
            distance /= np.sqrt(squares) + eps
            if self._decay:
                steps = (self.now[_STEPS] - then[_STEPS]).astype(np.int64)
                decay_adagrad(values, squares, steps, rule._value("lr", 0), self._decay, eps)
                arrays["square"][places] = squares
        x[places] = np.sign(values) * np.maximum(kept * np.abs(values) - distance, 0)
        return arrays


@storable("wide_result", "coefficients schema has_intercept outline")
@dataclass(frozen=True, eq=False)
class WideResult(LiveResult):
    """Its outline's loss lacks the penalty, which takes a pass over all the columns."""

    coefficients: WideRule

    @classmethod
    def of(cls, wide: WideRule, result: Result, run: Supervised, whole: Supervised) -> Self:
        """`result` is of a `run` on some of the `whole` chunk's columns, or on all."""
        loss = result.loss - run._penalty.value(result.x[: run._n_coefs])
        outline = replace(standing_at(result, result.x[:0].copy(), None, None), _loss=loss)
        return cls(wide, whole._schema, whole._intercept, outline)

    def advance(self, objective: Supervised, options: RunOptions, writes: Writes) -> Self | None:
        """After an epoch on a chunk. None leaves it to an epoch on all the columns."""
        wide = self.coefficients
        if not wide.serves(objective, options) or objective._intercept != self.has_intercept:
            return None
        if options["batch_size"] == 1:  # other threads would only spin, and slow this one
            options = options | {"threads": 1}
        narrow, (X, columns) = copy.copy(objective), without_empty_columns(objective._X)
        narrow._hold(X, objective._targets)
        x, state = wide.point(columns)
        try:
            result = resume(standing_at(self.outline, x, None, state), narrow, **options)
        except DivergenceError:  # whose result must have all the columns
            return None
        successor = wide.after(result, narrow, columns, writes)
        return self.of(successor, result, narrow, objective) if successor else None

    def _loss(self) -> float:
        return self.outline.loss + self.coefficients.penalty.value(self.whole_model.coef)


def _taken_apart(
    result: Result, objective: Supervised
) -> tuple[dict[str, Array], dict[str, Array], FirstOrderState]:
    """Copies of the coefficients' arrays and of the intercepts', and the rest of the state."""
    state = cast(FirstOrderState, result._state.progress.solver_state)
    flat, count = {"x": result.x, **state.slots}, objective._n_coefs
    return (
        {name: each[:count].reshape(-1, objective._width).T.copy() for name, each in flat.items()},
        {name: each[count:].copy() for name, each in flat.items()},
        replace(state, slots={}),
    )
