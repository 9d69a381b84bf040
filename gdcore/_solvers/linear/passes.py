"""The solver's only way to the rows."""

import dataclasses
import operator
from typing import Any, NamedTuple

import numpy as np

from gdcore._binding.surveys import Surveyor
from gdcore._data.targets import Targets
from gdcore._objectives.linear.curvature import (
    from_table,
    hide_weightless,
    own_curvature,
    sum_hessians,
    to_table,
    widen,
)
from gdcore._types import Array, Matrix

REMEMBERED_SCORES = 4
QR_ENTRIES = 2**18  # of X, made dense at a time
COPIED_ENTRIES = 2**22  # of X, copied at a time to select columns


class Facts(NamedTuple):
    """What is known of a model without a pass."""

    rows: int
    columns: int
    entries: int  # stored in X
    outputs: int
    sparse: bool
    dtype: np.dtype[Any]
    intercept: bool
    has_offset: bool
    loss: str
    parameter: float  # of the loss
    latency: float  # the fixed cost of any pass, in nanoseconds
    local: bool  # all the rows are in this one block


class Sample(NamedTuple):
    """How to draw rows for a Hessian."""

    share: float  # of the rows, on average
    scale: Array  # a row's squared length is Σ scale · x²
    columns: Array | None  # those that it covers, if not all; the intercept is last


class Passes:
    """Passes over one block of rows.

    Each method returns a float or an array, and is a function of its arguments alone. The
    blocks' results add up to the whole model's; only `triangles` merges otherwise, through
    `merge_triangles`. For that, `total_weight` is the sum of the weights of all the blocks.

    `raw` is a table of parameters, (outputs, columns + 1), which nobody changes once it has been
    passed. `width` rounds off the loss's kink. `shift` is subtracted from the columns.
    """

    def __init__(
        self, X: Matrix, targets: Targets, intercept: bool, total_weight: float, threads: int
    ) -> None:
        self.X, self._targets, self._threads = X, widen(targets), threads
        self._surveyor = Surveyor(X, self._targets, threads)
        self._share = 1 / total_weight
        weights = self._targets.weights
        self._weights = (
            np.full(X.shape[0], self._share) if weights is None else weights * self._share
        )
        self._kept: list[tuple[Array, Array]] = []
        self._latest: tuple[Array, float, Array] | None = None  # a pass's place and curvatures
        self._lengths: Array | None = None
        self.facts = Facts(
            rows=X.shape[0],
            columns=X.shape[1],
            entries=X.size,
            outputs=targets.outputs,
            sparse=not isinstance(X, np.ndarray),
            dtype=X.dtype,
            intercept=intercept,
            has_offset=targets.offset is not None,
            loss=targets.loss._name,
            parameter=targets.loss._parameter,
            latency=1e5,
            local=True,
        )

    def evaluate(self, raw: Array, width: float) -> Array:
        """The rounded loss, the true loss and the slack; then the gradient, as a flat table."""
        curvature = np.empty((len(raw), self.facts.rows))  # the pass finds it for nothing
        sums, gradient, scores = self._surveyor.gradient(from_table(raw), width, curvature)
        self._latest = raw, width, curvature
        self._kept = [*self._kept[1 - REMEMBERED_SCORES :], (raw, scores)]
        if not width:
            sums[1] = sums[0]
        if len(raw) > 1:
            gradient = to_table(gradient, len(raw), self.facts.columns).reshape(-1)
        result = np.concatenate([sums, gradient])
        result *= self._share
        return result

    def slope(self, start: Array, end: Array, length: float, width: float) -> float:
        """The loss's derivative by `length`, at start + length · (end - start)."""
        scores = self._scores(start), self._scores(end)
        return self._surveyor.judge(*scores, length, width)[1] * self._share

    def evaluate_intercepts(self, intercepts: Array) -> Array:
        """The true loss without coefficients, then its gradient."""
        scores = np.add(self._offsets(), intercepts[:, None], order="C")
        loss, _, gradient = self._surveyor.judge(scores, scores, 0.0, 0.0)
        return np.append(loss * self._share, gradient * self._share)

    def target_means(self) -> Array:
        """The means of y, or the classes' shares; and the means of the offsets."""
        y, weights = self._targets.y, self._weights
        if self.facts.loss == "softmax":
            mean = np.bincount(y.astype(np.intp), weights, self.facts.outputs)
        else:
            mean = np.array([y @ weights])
        offset = self._offsets() @ weights if self.facts.has_offset else np.zeros_like(mean)
        return np.array([mean, offset])

    def mean_residual(self, intercept: float) -> float:
        return float(np.abs(self._offsets()[0] + intercept - self._targets.y) @ self._weights)

    def misclassified(self, raw: Array) -> float:
        """The weight of the rows that `raw`, without offsets, does not put on their own side."""
        y, scores = self._targets.y, self.multiply(raw)
        if len(scores) == 1:
            wrong = np.where(scores[0] > 0, y != 1, (y != 0) | (scores[0] == 0))
        else:
            wrong = (scores >= scores[y.astype(np.intp), np.arange(len(y))]).sum(axis=0) > 1
        return float(self._weights @ wrong)

    def moments(self, shift: Array) -> Array:
        """The means of the columns, and of their squares."""
        return self._moments(shift, self._weights[None])[:, 0]

    def fullness(self) -> Array:
        """How many entries a sparse X stores in each column."""
        counts, indices = np.zeros(self.facts.columns), self.X.indices
        for first in range(0, len(indices), COPIED_ENTRIES):
            counts += np.bincount(indices[first : first + COPIED_ENTRIES], minlength=len(counts))
        return counts

    def mean_curvature(self, raw: Array, width: float) -> Array:
        return np.asarray(own_curvature(self._curvature(raw, width)) @ self._weights)

    def diagonal(self, raw: Array, width: float, shift: Array) -> Array:
        """For each output, the Hessian's row for the intercept, and its diagonal."""
        return self._moments(shift, self.weighted_curvature(raw, width))

    def fading(self, old: Array, new: Array, width: float, shift: Array, faded: bool) -> Array:
        """The Hessian's diagonal at `old`, from the rows that have lost much of their curvature
        at `new` if `faded`, and otherwise from the rest."""
        before, after = (self.weighted_curvature(raw, width) for raw in (old, new))
        return self._moments(shift, before * ((after < 0.6 * before) == faded))[1, :]

    def hessian(
        self, raw: Array | float, width: float, shift: Array, sample: Sample, form: str
    ) -> Array:
        """An unbiased estimate: "whole", as "blocks" for the outputs, or their "shared" mean.

        A number for `raw` is taken as every row's curvature.
        """
        curvature, weights, coupled = self._curvature(raw, width), self._weights, form == "whole"
        if form == "shared":
            curvature = own_curvature(curvature).mean(axis=0, keepdims=True)
        if sample.share < 1:
            chance = self._chances(own_curvature(curvature), shift, sample)
            rows = np.flatnonzero(self._draws < chance)
            weights = weights[rows] / np.minimum(chance[rows], 1.0)
        else:
            rows = np.flatnonzero(curvature.any(axis=0))
            weights = weights[rows]
        curvature = curvature.take(rows, axis=1)
        if sample.columns is None:
            return sum_hessians(self._surveyor, shift, rows, weights, curvature, coupled)
        total: Any = 0.0
        shift, columns = shift[sample.columns], sample.columns[:-1]
        copied = self.facts.entries if self.facts.sparse else len(rows) * len(columns)
        for part in np.array_split(np.arange(len(rows)), copied // COPIED_ENTRIES + 1):
            X = (
                self.X[np.ix_(rows[part], columns)]
                if not self.facts.sparse
                else self.X[rows[part]][:, columns].sorted_indices()
            )
            surveyor = Surveyor(X, self._targets, self._threads)
            total += sum_hessians(
                surveyor, shift, part - part[:1], weights[part], curvature[:, part], coupled
            )
        return np.asarray(total)

    def triangles(self, raw: Array, width: float, shift: Array) -> Array:
        """For each output, a triangular R whose RᵀR is its block of the Hessian."""
        roots = np.sqrt(self.weighted_curvature(raw, width))
        size = len(shift)
        total = np.zeros((len(roots), size, size))
        step = max(QR_ENTRIES // size, 2 * size)
        for first in range(0, self.facts.rows, step):
            X = self.X[first : first + step]
            part = np.ones((X.shape[0], size))
            part[:, :-1] = X.toarray() if self.facts.sparse else X
            part -= shift
            for k, root in enumerate(roots[:, first : first + step]):
                total[k] = merge_triangles(total[k], np.multiply(part, root[:, None], order="F"))
        return total

    # The next three return or take a value for each row, so they serve only a `local` block.

    def weighted_curvature(self, raw: Array, width: float) -> Array:
        return own_curvature(self._curvature(raw, width)) * self._weights

    def multiply(self, raw: Array) -> Array:
        """The scores, without offsets."""
        surveyor = Surveyor(self.X, dataclasses.replace(self._targets, offset=None), self._threads)
        return surveyor.gradient(from_table(raw), 0.0)[2]

    def combine(self, shift: Array, rows: Array, factors: Array) -> Array:
        """Σ factor · x over the rows, for each output."""
        return self._surveyor.moments(shift, rows, np.ascontiguousarray(factors))[0, :]

    def _scores(self, raw: Array) -> Array:
        for same in (operator.is_, np.array_equal):
            for known, scores in reversed(self._kept):
                if same(known, raw):
                    return scores
        self.evaluate(raw, 0.0)
        return self._kept[-1][1]

    def _offsets(self) -> Array:
        shape = self.facts.rows, self.facts.outputs
        offset = self._targets.offset
        return (np.broadcast_to(0.0, shape) if offset is None else offset.reshape(shape)).T

    def _curvature(self, raw: Array | float, width: float) -> Array:
        if isinstance(raw, float):
            return np.tile(raw * (self._weights > 0), (self.facts.outputs, 1))
        scores = self._scores(raw)
        if self._latest and self._latest[0] is raw and self._latest[1] == width:
            curvature = self._latest[2]
        else:
            curvature = np.empty_like(scores)
            self._surveyor.judge(scores, scores, 0.0, width, curvature)
        hide_weightless(curvature, self._targets)
        if self.facts.loss == "huber" and not width:
            # Outside the bowl there is none, and a column with no row inside would have no scale.
            tail = 0.01 * (self.facts.parameter / (scores - self._targets.y)) ** 2
            curvature = np.where(curvature > 0, curvature, np.fmin(tail, 0.01))
        elif self.facts.loss == "tweedie":
            np.maximum(curvature, 0.0, out=curvature)  # it is not convex above a power of 2
        return curvature

    def _moments(self, shift: Array, factors: Array) -> Array:
        rows: Array | None = None
        if not factors.all():  # such rows may hold values whose squares overflow
            rows = np.flatnonzero(factors.any(axis=0))
            factors = factors.take(rows, axis=1)
        return self._surveyor.moments(shift, rows, factors)

    def _chances(self, curvature: Array, shift: Array, sample: Sample) -> Array:
        """Rows are drawn by curvature times squared length, which favours rare columns."""
        if self._lengths is None:
            lengths = self._surveyor.norms(shift, sample.scale)
            self._lengths = np.where(self._weights > 0, lengths * self._weights, 0.0)
            self._draws = np.random.default_rng(0).random(self.facts.rows)
        total = curvature[0] if len(curvature) == 1 else curvature.sum(axis=0)
        chance: Array = total + 0.02 * total.mean()
        chance *= self._lengths
        wanted = sample.share * self.facts.rows
        for _ in range(2):  # what certain rows do not need goes to the others
            np.minimum(chance, chance.sum() / wanted, out=chance)
        chance *= wanted / chance.sum()
        return chance


def merge_triangles(triangle: Array, rows: Array) -> Array:
    """The R factor of an upper triangle above some more rows, which may be another triangle."""
    from scipy.linalg import lapack

    return np.asarray(np.triu(lapack.dtpqrt(0, min(32, len(triangle)), triangle, rows)[0]))
