"""The default for a stream's linear model: implicit steps, which cannot pass a row's target.

The arithmetic is in ``_kernels/stream/``. A chunk changes only its own columns of the table.
"""

import copy
import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from gdcore._binding.core import INTERCEPTS, learn_chunk, read_coefs
from gdcore._data.outliers import OUTLYING
from gdcore._data.rounding import SIGNIFICANT, exceeds_rounding, may_be_rounding
from gdcore._data.targets import Targets
from gdcore._objectives.linear import Linear
from gdcore._objectives.supervised import Supervised
from gdcore._penalty import Penalty
from gdcore._solvers.stochastic.sketch import SKETCHED_ROWS, Sketch
from gdcore._solvers.stochastic.stream_table import (
    CENTRE,
    FILLED,
    GAINS,
    UNITS,
    VALUES,
    StreamTable,
    Writes,
    later_write,
)
from gdcore._storage import storable
from gdcore._types import Array, DType
from gdcore.losses import _Loss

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
    "least_trust": 0.1,  # from which the coefficients still recover soon, once there is a signal
    "memory": 1000.0,  # the rows that count as recent
    "largest_pull": 2.0,  # of one row, against the root of the squares of all before it
    "tolerated_growth": 2.0,  # of a column's scale from one chunk to the next
    "young_rows": 32.0,  # until which a column's scale is a guess
    "scaling_rows": 16.0,  # short of which that guess is too poor for full steps
    "warm_rows": 4.0,  # for each entry of a row, over which the rate rises to its full size
}
# A fit is nearer the optimum than steps would have come. Its coefficients' rates are multiplied by
# the first over the root of its rows, which moves them about as a refit would, down to the second.
_NEWTON_STEP, _MOST_CAUTION = 4.0, 0.05
_AWAKE = 100.0  # scales from its centre, at which a muted column has real values
_NO_ROWS: dict[str, float] = {"trust": 1.0, "trust_curvature": 0.0} | dict.fromkeys(
    ("rows", "weight", "entries", "clock", "log_boost", "pull_squares", "benefit_square"), 0
)


@storable("score_range", "level spread")
@dataclass(frozen=True)
class ScoreRange:
    """A regression's typical target and, on an identity link, the distance of others from it."""

    level: float = 0.0
    spread: float = 0.0

    def unit(self, loss: _Loss) -> float:
        return 1.0 if loss._classifies or loss._log_link else self.spread

    def step(self, loss: _Loss) -> float:
        return self.unit(loss) * (_CLASS_STEP if loss._classifies else _REGRESSION_STEP)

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
        limit = OUTLYING * spread or math.inf
        distances = np.clip(y - level, -limit, limit)
        return type(self)(
            level + share * _mean(distances, shares) * centred,
            spread + share * (_mean(np.abs(distances), shares) - spread),
        )


@storable(
    "implicit_stream",
    "table tally penalty centred unscaled_factors scores unit_weight inherited_weight muted",
)
@dataclass(eq=False)
class ImplicitStream:
    """`learn` gives a successor, and what to write into the table that the two share."""

    table: StreamTable
    tally: dict[str, float]
    penalty: Penalty
    centred: Array  # the columns whose centre is not zero
    unscaled_factors: bool = False  # the penalty's are for coefficients in the user's units
    scores: ScoreRange = field(default_factory=ScoreRange)
    unit_weight: float = 1.0  # the sample weight that counts as 1
    inherited_weight: float = 0.0  # of a fit's rows, in a stream that 0.2.0 stored
    muted: Array | None = None  # columns that may be mere rounding, and count as 0 so far

    def __post_init__(self) -> None:
        if not isinstance(self.table, StreamTable):  # as 0.2.0 stored it, whose trust stays at 1
            self.table = StreamTable.of(self.table)
            self.tally = self.tally | {"trust": 1.0, "trust_curvature": math.inf}

    @classmethod
    def start(cls, objective: Linear) -> Self:
        table = StreamTable(objective._width, objective._targets.outputs)
        centred, unit = np.zeros(0, np.int64), objective._mean_weight
        return cls(table, _NO_ROWS, objective._penalty, centred, unit_weight=unit)

    @classmethod
    def after_fit(cls, objective: Linear, x: Array, sketch: Sketch, weight: float) -> Self:
        """As if the stream had come to x by itself, over rows of so much weight."""
        stream, points = cls.start(objective), objective._by_target(x).T.astype(np.float64)
        coefs, rows = points[: objective._width], max(weight / stream.unit_weight, 1)
        # A column that the sample lacks had rows too, if it has a coefficient.
        others = np.setdiff1d(np.flatnonzero(coefs.any(axis=1)), sketch.columns)
        columns, sampled = np.append(sketch.columns, others), slice(len(sketch.columns))
        slots = stream.table.allot(columns)[1]
        records = stream.table.copies(slots)
        is_centred = objective._intercept & ((sketch.filled > 1 - 1e-12) | (not objective._sparse))
        centres = sketch.means * is_centred
        scales = np.sqrt((sketch.variances + (sketch.means - centres) ** 2) / sketch.filled)
        varies = exceeds_rounding(scales, np.abs(centres))
        scales = np.where(varies, scales, 1)
        records[sampled, UNITS] = np.column_stack([centres, varies / scales])
        records[sampled, FILLED] = rows * sketch.filled

        values = records[:, VALUES]
        values[:-1] = coefs[columns]
        values[-1] = points[-1] * objective._intercept + (values[sampled].T * centres).sum(axis=1)
        values[sampled] *= scales[:, None]
        seen = np.full(len(records), max(rows / SKETCHED_ROWS, 1.0))  # rows, for Adagrad's sums
        seen[sampled], seen[-1] = rows * sketch.filled, rows
        squares = sketch.slope_squares
        caution = min(max(_NEWTON_STEP / math.sqrt(rows), _MOST_CAUTION), 1.0)
        if squares.all():
            records[:, GAINS] = caution / np.sqrt(np.outer(seen, squares))
        stream.table.records[slots] = records
        scores = ScoreRange(float(sketch.levels[0]), float(sketch.spreads[0]))
        # The traces will wander like a random walk of the steps within memory.
        trace_square = (scores.step(objective._loss) * caution) ** 2 * _TUNING["memory"] / rows
        tally = _NO_ROWS | {
            "rows": math.ceil(min(rows, 2.0**53)),
            "weight": rows,
            "entries": rows * float(sketch.filled[varies].sum()),
            "pull_squares": rows * float(squares.max()),
            "benefit_square": trace_square * float(squares.sum()),
        }
        return replace(stream, tally=tally, centred=sketch.columns[centres != 0], scores=scores)

    def widened(self, places: Array, fills: Array, chunk: Supervised) -> Self:
        """With its columns at these places among more. The earlier rows are taken to have had the
        `fills` that are not zero."""
        wider = replace(self, penalty=chunk._penalty, centred=places[self.centred])
        wider.table = self.table.widened(places, len(fills))
        if chunk._intercept and (filled := np.flatnonzero(fills)).size:
            table = wider.table = copy.deepcopy(wider.table)
            slots = table.allot(filled)[1][:-1]
            table.records[slots, CENTRE] = fills[filled]
            table.records[slots, FILLED] = self.tally["weight"]
            wider.centred = np.union1d(wider.centred, filled)
        if self.muted is not None:
            wider.muted = places[self.muted]
        return wider

    def coefs(self, columns: Array | None = None) -> Array:
        """Of some columns or of all, as (columns, outputs)."""
        columns = np.arange(len(self.table.slots)) if columns is None else columns
        coefs = read_coefs(self, columns)
        if bounds := self.penalty.bounds:  # past which the change of units may have rounded them
            coefs = coefs.clip(*(bound[columns, None] for bound in bounds))
        if self.muted is not None:
            coefs[np.isin(columns, self.muted)] = 0
        return coefs

    def intercepts(self, dtype: DType) -> Array:
        """They make up for the rounding of the coefficients to `dtype`."""
        coefs = self.coefs(self.centred).astype(dtype)
        shifts = (coefs * self.table.field(CENTRE, self.centred)[:, None]).sum(axis=0)
        return np.asarray(self.table.records[INTERCEPTS, VALUES] - shifts)

    def solver_state(self) -> None:
        """`resume` has no use for the table."""

    def learn(
        self, objective: Linear, writes: Writes, shuffle: bool, seed: int, epoch: int
    ) -> tuple[Self, float, float]:
        """The successor, the mean of the rows' losses before their steps, and the last rate."""
        X, targets = objective._X, objective._targets.astype(np.float64)
        weight_scale = objective._mean_weight / self.unit_weight
        if not 1e-100 < weight_scale < 1e100:
            raise ValueError(
                f"sample_weight is {weight_scale:g} times that of the stream's first chunk"
            )
        weight = objective.n_samples * weight_scale
        share = weight / (self.tally["weight"] + weight)
        stream = copy.copy(self)
        stream.scores = scores = self.scores.updated(targets, share, objective._intercept)
        stream.penalty, stream.unscaled_factors = objective._penalty, objective._moments is not None
        if targets.loss._log_link and not self.table.has_extremes:
            stream.table = self.table.with_extremes()

        indices = X.indices if objective._sparse else np.arange(objective._width)
        if objective._sparse and self.centred.size:  # it may lack one, and so uncentre it
            indices = np.append(indices, self.centred)
        columns, slots, places = stream.table.allot(indices)
        records = stream.table.copies(slots)
        if objective._intercept and self._lacks_level(targets):
            records[-1, VALUES] = _first_intercepts(targets, scores, records[-1, VALUES])
        if self.muted is not None:  # what was learned from noise would be wild on real values
            sizes = abs(X[:, self.muted]).sum(axis=0) / objective.n_samples
            centres, factors = self.table.field(UNITS, self.muted).T
            awake = self.muted[np.abs(sizes - np.abs(centres)) * factors > _AWAKE]
            records[:-1][np.isin(columns, awake), VALUES] = 0

        step = scores.step(targets.loss)
        settings = _TUNING | {
            "weight_scale": weight_scale,
            "inherited_weight": self.inherited_weight,
            "first_step": step,
            "wild_score": _WILD_SCORE * scores.unit(targets.loss),
            "mean_y": abs(scores.level),
            "intercept": objective._intercept,
            "shuffle": shuffle,
            "seed": seed,
            "epoch": epoch,
        }
        stream.tally, loss_sum = learn_chunk(stream, columns, records, X, places, targets, settings)
        writes.append(later_write(stream.table.records, slots, records))
        rate, centred = step * math.exp(stream.tally["log_boost"]), records[:-1, CENTRE].nonzero()
        stream.centred = columns[centred]
        stream.muted = stream._columns_to_mute(records[centred], targets.loss, rate)
        return stream, loss_sum / weight, rate

    def _columns_to_mute(self, records: Array, loss: _Loss, rate: float) -> Array | None:
        """Of the centred ones that may be rounding, those whose coefficients noise could have
        left. The `records` are those of all the centred ones."""
        if not len(records):
            return None
        centres, factors = records[:, UNITS].T
        scales = 1 / np.where(factors, factors, np.nan)
        if not (is_doubted := may_be_rounding(scales, np.hypot(centres, scales))).any():
            return None
        tally, noise = self.tally, self.scores.unit(loss)
        if loss._constant_curvature:
            noise = tally["pull_squares"] / tally["rows"]
        rate /= math.sqrt(1 + tally["entries"] / tally["weight"])
        limits = SIGNIFICANT**2 * noise * rate * records[:, GAINS]
        is_slight = ((tally["trust"] * records[:, VALUES]) ** 2 <= limits).all(axis=1)
        return muted if (muted := self.centred[is_doubted & is_slight]).size else None

    def _lacks_level(self, targets: Targets) -> bool:
        """Counts show their level only once one of them is not zero."""
        if self.inherited_weight:
            return False
        return not self.tally["rows"] or (targets.loss._log_link and not self.scores.level)


def _counted(targets: Targets) -> tuple[Array, Array | float, Array]:
    """y, the offset and the shares of the rows that have weight. The others may hold anything."""
    shares = targets.shares
    rows = slice(None) if targets.weights is None else shares > 0
    return targets.y[rows], 0.0 if targets.offset is None else targets.offset[rows], shares[rows]


def _mean(values: Array | float, shares: Array) -> float:
    """Not by BLAS, whose bits may depend on its threads."""
    return float((values * shares).sum())


def _first_intercepts(targets: Targets, scores: ScoreRange, present: Array) -> Array:
    """The best constant scores for a first chunk, if it shows them."""
    loss, (y, offset, shares) = targets.loss, _counted(targets)
    if loss._log_link:
        top = np.max(offset)
        rate = _mean(y, shares) / _mean(np.exp(offset - top), shares)
        return np.array([math.log(rate) - top]) if rate > 0 else present
    if not loss._classifies:
        return np.array([scores.level])
    if not loss._gives_probabilities or targets.offset is not None:
        return present
    # One more row of each class keeps the logarithms finite.
    if loss._multiclass:
        logs = np.log(np.bincount(y.astype(np.intp), shares, targets.outputs) + 1 / len(y))
        return np.asarray(logs - logs.mean())
    mean = _mean(y, shares)
    return np.log([(mean + 1 / len(y)) / (1 - mean + 1 / len(y))])
