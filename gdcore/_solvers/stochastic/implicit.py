"""The default for a stream's linear model: implicit steps, which cannot pass a row's target.

The arithmetic is in ``_kernels/stream/``. A chunk changes only its own columns of the table.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from gdcore import _limits
from gdcore._binding.stream import CENTRE, COLUMN_FIELDS, OUTPUT_FIELDS, NativeStream
from gdcore._data.state import state_array
from gdcore._data.targets import Targets
from gdcore._objectives.linear import Linear
from gdcore._penalty import Penalty
from gdcore._storage import storable
from gdcore._types import Array, DType

# About how far a first step moves a row's score, in units of the scores' spread.
_CLASS_STEP, _REGRESSION_STEP = 1.0, 0.4
_WILD_SCORE = 2.0  # in those units, more than one column would usually add
_TUNING = {
    # A row changes the rate's logarithm by about this much. More follows a drift sooner, and
    # leaves more noise on a steady stream.
    "adaptation": 0.01,
    # Each e-fold boost needs so much more evidence, in units of its noise. Where one class is rare,
    # most rows favour any boost, and the few that it ruins count for too little.
    "leak": 0.04,
    "least_log_boost": math.log(0.25),  # a rate far too low no longer shows that it is
    "memory": 1000.0,  # the rows that count as recent
    "largest_pull": 2.0,  # of one row, against the root of the squares of all before it
    "steep_score": 1.0,  # the logarithm of a mean that is far too high, against y plus y's mean
    "far_value": 10.0,  # in a column's own scale
    "tolerated_growth": 2.0,  # of a column's scale from one chunk to the next
}
_OUTLYING = 10.0  # spreads from the level, beyond which a target counts as if it lay there
_CACHE_LINE = 64
_NO_ROWS: dict[str, float] = dict.fromkeys(
    ("rows", "weight", "entries", "clock", "log_boost", "pull_squares", "benefit_square"), 0
)


@storable("score_range", "level spread")
@dataclass(frozen=True)
class ScoreRange:
    """A regression's typical target and, on an identity link, the distance of others from it."""

    level: float = 0.0
    spread: float = 0.0

    def updated(self, targets: Targets, share: float, centred: bool) -> Self:
        """With a chunk that has this share of all the weight so far."""
        if targets.loss._classifies:
            return self
        y, offset, shares = _counted(targets)
        if targets.loss._log_link:
            return replace(self, level=self.level + share * (_mean(y, shares) - self.level))
        y = y - offset
        level, spread = self.level, self.spread
        if share == 1:
            level = float(np.median(y)) * centred
            spread = float(np.median(np.abs(y - level)))
        limit = _OUTLYING * spread or math.inf
        distances = np.clip(y - level, -limit, limit)
        return type(self)(
            level + share * _mean(distances, shares) * centred,
            spread + share * (_mean(np.abs(distances), shares) - spread),
        )


@storable(
    "implicit_stream",
    "table tally penalty centred unscaled_factors scores unit_weight inherited_weight",
)
@dataclass(frozen=True, eq=False)
class ImplicitStream:
    """`learn` gives a successor, and writes into the table that the two share."""

    table: Array  # a `StreamColumn` and its coefficients for each column, then for the intercepts
    tally: dict[str, float]
    penalty: Penalty
    centred: Array  # the columns whose centre is not zero
    unscaled_factors: bool = False  # the penalty's are for coefficients in the user's units
    scores: ScoreRange = field(default_factory=ScoreRange)
    unit_weight: float = 1.0  # the sample weight that counts as 1
    inherited_weight: float = 0.0  # of the rows behind a model that it took over

    @classmethod
    def start(cls, objective: Linear, x: Array | None = None, weight: float = 0.0) -> Self:
        """From nothing, or from an x that was fitted to rows of so much weight."""
        width, outputs = objective._width, objective._targets.outputs
        table, unit = _new_table(width + 1, outputs), objective._mean_weight
        stream = cls(table, _NO_ROWS, objective._penalty, np.zeros(0, np.int64), unit_weight=unit)
        if x is None:
            return stream
        coefs, values = x[: outputs * width].astype(np.float64), _values(table)
        values[:-1] = coefs.reshape(outputs, width).T
        values[-1] = x[coefs.size :] if x.size > coefs.size else 0
        return replace(stream, inherited_weight=weight / unit)

    def coefs(self, columns: Array | None = None) -> Array:
        """Of some columns or of all, as (columns, outputs)."""
        return self._native().coefs(columns)

    def intercepts(self, dtype: DType) -> Array:
        """They make up for the rounding of the coefficients to `dtype`."""
        coefs, centres = self.coefs(self.centred).astype(dtype), self.table[self.centred, CENTRE]
        return np.asarray(_values(self.table)[-1] - (coefs * centres[:, None]).sum(axis=0))

    def solver_state(self) -> None:
        """`resume` has no use for the table."""

    def learn(
        self,
        objective: Linear,
        undo: list[Callable[[], None]],
        *,
        shuffle: bool,
        seed: int,
        epoch: int,
    ) -> tuple[Self, float, float]:
        """The successor, the mean of the rows' losses before their steps, and the last rate.

        Whatever puts the table back as it was joins `undo` before the table changes.
        """
        targets, weight_scale = objective._targets.astype(np.float64), self._scale(objective)
        weight = objective.n_samples * weight_scale
        share = weight / (self.tally["weight"] + weight)
        scores = self.scores.updated(targets, share, objective._intercept)
        stream = replace(
            self,
            table=_workable(self.table),
            penalty=objective._penalty,
            unscaled_factors=objective._moments is not None,
        )
        if objective._intercept and self._lacks_level(targets):
            stream._set_intercepts(_first_intercepts(targets, scores), undo)

        spread = 1.0 if targets.loss._classifies or targets.loss._log_link else scores.spread
        step = spread * (_CLASS_STEP if targets.loss._classifies else _REGRESSION_STEP)
        native = stream._native()
        undo.append(native.undo)
        loss = native.learn(
            objective._X,
            targets,
            _TUNING,
            intercept=objective._intercept,
            centred=self.centred,
            inherited_weight=self.inherited_weight,
            weight_scale=weight_scale,
            first_step=step,
            wild_score=_WILD_SCORE * spread,
            mean_y=abs(scores.level),
            shuffle=shuffle,
            seed=seed,
            epoch=epoch,
        )
        tally = native.tally
        stream = replace(stream, tally=tally, centred=native.centred_columns, scores=scores)
        return stream, loss, step * math.exp(tally["log_boost"])

    def _scale(self, objective: Linear) -> float:
        scale = objective._mean_weight / self.unit_weight
        if not 1e-100 < scale < 1e100:
            raise ValueError(f"sample_weight is {scale:g} times that of the stream's first chunk")
        return scale

    def _lacks_level(self, targets: Targets) -> bool:
        """Counts show their level only once one of them is not zero."""
        if self.inherited_weight:
            return False
        return not self.tally["rows"] or (targets.loss._log_link and not self.scores.level)

    def _set_intercepts(self, intercepts: Array | None, undo: list[Callable[[], None]]) -> None:
        if intercepts is not None:
            last, former = self.table[-1], self.table[-1].copy()
            undo.append(lambda: np.copyto(last, former))
            _values(self.table)[-1] = intercepts

    def _native(self) -> NativeStream:
        return NativeStream(
            self.table,
            _values(self.table).shape[1],
            self.tally,
            self.penalty,
            self.unscaled_factors,
        )


def _values(table: Array) -> Array:
    return table[:, COLUMN_FIELDS::OUTPUT_FIELDS]


def _new_table(columns: int, outputs: int) -> Array:
    fields = COLUMN_FIELDS + outputs * OUTPUT_FIELDS
    _limits.require_memory(8 * columns * fields, f"a stream of {columns - 1} columns")
    return state_array(columns * fields, np.float64, 0).reshape(columns, fields)


def _workable(table: Array) -> Array:
    """One from a pickle may be mapped from its file, or have its columns across cache lines."""
    is_own = type(table) is np.ndarray and table.flags.writeable and table.flags.c_contiguous
    if is_own and table.__array_interface__["data"][0] % _CACHE_LINE == 0:
        return table
    return state_array(table.size, np.float64, 0, table.ravel()).reshape(table.shape)


def _counted(targets: Targets) -> tuple[Array, Array | float, Array]:
    """y, the offset and the shares of the rows that have weight. The others may hold anything."""
    shares = targets.shares
    rows = slice(None) if targets.weights is None else shares > 0
    return targets.y[rows], 0.0 if targets.offset is None else targets.offset[rows], shares[rows]


def _mean(values: Array | float, shares: Array) -> float:
    """Not by BLAS, whose bits may depend on its threads."""
    return float((values * shares).sum())


def _first_intercepts(targets: Targets, scores: ScoreRange) -> Array | None:
    """The best constant scores for a first chunk, or None to leave them."""
    loss, (y, offset, shares) = targets.loss, _counted(targets)
    if loss._log_link:
        top = np.max(offset)
        rate = _mean(y, shares) / _mean(np.exp(offset - top), shares)
        return np.array([math.log(rate) - top]) if rate > 0 else None
    if not loss._classifies:
        return np.array([scores.level])
    if not loss._gives_probabilities or targets.offset is not None:
        return None
    # One more row of each class keeps the logarithms finite.
    if loss._multiclass:
        logs = np.log(np.bincount(y.astype(np.intp), shares, targets.outputs) + 1 / len(y))
        return np.asarray(logs - logs.mean())
    mean = _mean(y, shares)
    return np.log([(mean + 1 / len(y)) / (1 - mean + 1 / len(y))])
