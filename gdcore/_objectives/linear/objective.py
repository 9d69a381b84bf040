"""`Linear`, with its rows in this process."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from gdcore import _checks, _limits, losses
from gdcore._binding.core import LinearProblem, RowPasses
from gdcore._dask.collections import is_dask
from gdcore._data.census import Missing, Policy, Unseen
from gdcore._data.moments import Moments
from gdcore._data.state import copied
from gdcore._data.tables import Columns
from gdcore._data.targets import Targets
from gdcore._objectives.linear.model import LinearModel
from gdcore._objectives.linear.penalty_options import CoefBounds, PenaltyOptions, PenaltyWeights
from gdcore._objectives.linear.scales import ColumnScales
from gdcore._objectives.supervised import STORED, Supervised
from gdcore._penalty import Penalty
from gdcore._storage import storable
from gdcore._types import Array, Data, Matrix

T = TypeVar("T")


class DataShape(NamedTuple):
    """The size of X, less any blocks without weight."""

    rows: int
    entries: int  # that are stored
    columns: int
    sparse: bool


class Block(NamedTuple):
    """Some rows of a `Linear`, as a function that is run on each block gets them."""

    number: int
    linear: "Linear"  # of these rows alone, in this process, with the penalties of the whole
    share: float  # of the weight of all the rows
    cache: dict[str, object]  # for one prepared objective; it may be emptied between any two calls

    @property
    def X(self) -> Matrix:
        return self.linear._X

    @property
    def targets(self) -> Targets:
        return self.linear._targets

    def with_targets(self, targets: Targets, cache: dict[str, object]) -> "Block":
        """The same rows of X, for another model."""
        return Block(self.number, self.linear._with(_targets=targets), self.share, cache)

    def passes(self) -> RowPasses:
        """Over these rows, with answers that add up to the whole model's means."""
        linear, targets = self.linear, self.targets.astype(np.float64)
        return RowPasses(self.X, targets, self.share / linear.n_samples, linear._threads)


@storable("linear", **STORED, intercept="_intercept", penalty_options="_penalty_options")
class Linear(Supervised):
    """A linear model's mean loss, plus ``l2 / 2 * ‖coef‖² + l1 * ‖coef‖₁``.

    A row's score is ``z = row · coef + intercept + offset``. The objective's x is `coef`
    flattened, then the intercepts, and it starts at zero.

    Parameters
    ----------
    X : array, sparse matrix, or pandas, polars or Arrow table, of shape (n, d)
        float32 is computed in float32, and all else in float64. A C-ordered float array and a
        canonical CSR matrix are not copied, so leave them unchanged while the objective is in
        use. A table's categories and text are one-hot coded. A Dask array or DataFrame stays
        on its workers, and the other arrays may then be Dask's too.
    y : array of shape (n,), or (n, K) for K targets
        Two classes are 0 and 1, -1 and 1, or booleans; "logistic" also takes probabilities.
        "softmax" takes 0 to K - 1. Each of several targets has its own model, and the objective is
        the sum of theirs.
    loss : str, function or object from `gdcore.losses`
        "squared", "logistic", "softmax", "poisson", "hinge", "squared_hinge" or "absolute". A
        function is taken as `losses.Custom`.
    l2, l1 : float
        The penalties, which spare the intercepts.
    penalty_weights : array of shape (d,), dict by name, "standardized" or "scaled", optional
        Multiplies both penalties on each column. A category's name covers all its levels, and a
        column that a dict leaves out has 1. "standardized" penalizes as if each column had unit
        variance, and leaves the coefficients in your units. "scaled" is the same for a table's
        numbers, but does not free rare levels or words of their penalty.
    coef_bounds : (low, high), or dict of them by name, optional
        Each side is a number, an array of shape (d,), or None. They spare the intercepts.
    intercept : bool
    sample_weight : array of shape (n,), optional
    offset : array of shape (n,), or (n, K) for softmax or K targets, optional
    n_classes : int, optional
        K, if y may lack the last classes.
    missing : "refuse" or "indicate"
        "indicate" makes a missing number the column's mean, with an indicator in a further
        column, and makes a missing level a level.
    unseen : "refuse", "average" or "warn"
        "average" gives a level that training lacked the mean effect of the training rows. "warn"
        does that, and names the level in a warning.

    Examples
    --------
    >>> problem = gd.Linear([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0])
    >>> model = gd.minimize(problem, optimizer=gd.Nesterov(0.1), epochs=300).model
    >>> model.predict([[10.0]]).round(3)
    array([21.])
    """

    _for_dask: ClassVar[type["Linear"]]  # the subclass in distributed.py
    _cache: dict[str, object] | None = None  # only a prepared objective keeps one
    _penalty_options = PenaltyOptions()
    _moments: Moments | None = None  # by which the penalty is standardized
    _words = 0  # the columns whose penalty is scaled as that of words

    def __init__(
        self,
        X: Data,
        y: Data,
        loss: losses._LossLike = "squared",
        *,
        l2: float = 0,
        l1: float = 0,
        penalty_weights: PenaltyWeights = None,
        coef_bounds: CoefBounds = None,
        intercept: bool = True,
        sample_weight: Data = None,
        offset: Data = None,
        n_classes: int | None = None,
        missing: Missing = "refuse",
        unseen: Unseen = "refuse",
    ) -> None:
        self._penalty = Penalty(_checks.number("l2", l2), _checks.number("l1", l1))
        self._intercept = _checks.flag("intercept", intercept)
        self._read(
            X,
            losses._resolve(loss),
            Policy.read(missing, unseen, self._learns),
            y=y,
            sample_weight=sample_weight,
            offset=offset,
            n_classes=n_classes,
        )
        if not self._size:
            raise ValueError("X has no columns and there is no intercept: nothing to fit")
        _limits.require_memory(
            2 * self._size * self._dtype.itemsize,
            f"a model of {self._targets.outputs} x {self._width} coefficients",
        )
        self._penalty_options = Linear._penalty_options  # a pickle reads the instance's own
        if penalty_weights is not None or coef_bounds is not None:
            self._penalty_options = PenaltyOptions.read(
                penalty_weights, coef_bounds, self._columns, self._width
            )
            self._fit_penalty_to_columns()

    def _read(self, X: Data, loss: losses._Loss, policy: Policy, **given: Data) -> None:
        super()._read(X, loss, policy, several=True, **given)

    def _fit_penalty_to_columns(self, earlier: Moments | None = None) -> None:
        """The columns' scales cover any `earlier` rows too."""
        options, coding = self._penalty_options, (self._columns, self._width)
        l2 = l1 = options.factors(*coding)
        if options.needs_moments:
            job = functools.partial(_moments_of_block, self.n_samples * self._mean_weight)
            own = self._reduce_blocks(job, operator.add, 2 * self._width)
            self._moments = (earlier + own if earlier else own).require_finite()
            scales = ColumnScales(self._moments, self.n_samples, self._over_rows, self._intercept)
            squares = scales.variances() if options.standardized else scales.squares(self._columns)
            self._words = scales.words
            given = 1.0 if l2 is None else l2
            l2 = given * squares if options.standardized or options.scales_l2 else l2
            l1 = given * np.sqrt(squares) if options.standardized or options.scales_l1 else l1
        self._penalty = dataclasses.replace(
            self._penalty, l2_factors=l2, l1_factors=l1, bounds=options.bounds(*coding)
        )

    def _over_rows(self, function: Callable[[Matrix, Targets, Array], Array]) -> Array:
        job = functools.partial(_of_rows, function)
        return self._reduce_blocks(job, operator.add, self._width)

    def _scale_penalty(self, *, l1: bool, l2: bool) -> None:
        """As by "scaled", for these terms, unless the columns' scales count already."""
        options = self._penalty_options
        if (l1 or l2) and not options.needs_moments:
            self._penalty_options = dataclasses.replace(options, scales_l1=l1, scales_l2=l2)
            self._fit_penalty_to_columns()

    @property
    def _has_statistics(self) -> bool:
        return super()._has_statistics or self._penalty_options.needs_moments

    def _renew_statistics(self) -> None:
        super()._renew_statistics()
        self._fit_penalty_to_columns()

    def _recoded(self, columns: Columns | None) -> Self:
        recoded = super()._recoded(columns)
        if recoded._columns is not self._columns:
            recoded._fit_penalty_to_columns()
        return recoded

    if not TYPE_CHECKING:

        @functools.wraps(__init__, assigned=())  # which lets `help` show the real arguments
        def __new__(cls, X: Data = None, *others: object, **options: object) -> Self:
            return super().__new__(cls._for_dask if cls is Linear and is_dask(X) else cls)

    def __repr__(self) -> str:
        return f"<Linear {self.n_samples} x {self._width}, {self._dtype}, {self._targets.loss!r}>"

    @property
    def _shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return (self._targets.outputs * (self._width + self._intercept),)

    @property
    def _convex(self) -> bool:  # type: ignore[override]
        return self._loss._convex

    @property
    def _data_shape(self) -> DataShape:
        return DataShape(self.n_samples, self._X.size, self._width, self._sparse)

    @property
    def _sparse_steps(self) -> bool:
        return self._sparse

    def _prepared(self, x: Data, threads: int = 0) -> Self:
        prepared = super()._prepared(x, threads)
        prepared._cache = {}
        return prepared

    @property
    def _n_coefs(self) -> int:
        return int(self._targets.outputs * self._width)

    def _reweighted(self, counts: Array) -> Self:
        """A copy that shares X and the penalty, in which each row counts so many times."""
        reweighted = self._with()
        reweighted._hold(self._X, self._targets.reweighted(counts))
        return reweighted

    @property
    def _block_rows(self) -> list[slice]:
        return [slice(0, self.n_samples)]

    def _native(self) -> LinearProblem:
        return LinearProblem(self._X, self._targets, self._intercept, self._penalty)

    def _reduce_blocks(
        self, function: Callable[[Block], T], merge: Callable[[T, T], T], size: int
    ) -> T:
        """The function's answers for the blocks, merged in an order that only their count sets.

        Both functions must be picklable. An answer has about `size` numbers, which decides only
        where the answers are merged.
        """
        return function(Block(0, self, 1.0, {} if self._cache is None else self._cache))

    def _by_block(self, name: str, values: Array) -> dict[int, Array]:
        """A value for each row, cut into a piece for each block's number."""
        return {0: values}

    def _target(self, number: int) -> Self:
        """The objective of one of several targets."""
        return self._retargeted(operator.methodcaller("target", number))._with(_cache={})

    def _by_target(self, x: Array) -> Array:
        """A new table, whose rows are the x of each `_target`."""
        outputs, boundary = self._targets.outputs, self._n_coefs
        coefs = x[:boundary].reshape(outputs, self._width)
        return np.column_stack([coefs, x[boundary:].reshape(outputs, int(self._intercept))])

    def _from_targets(self, points: Sequence[Array]) -> Array:
        coefs, intercepts = [x[: self._width] for x in points], [x[self._width :] for x in points]
        return np.concatenate(coefs + intercepts)

    def _model(self, x: Array) -> LinearModel:
        outputs = self._targets.outputs
        boundary = outputs * self._width
        coef = copied(x[:boundary], self._threads).reshape(outputs, self._width)
        intercept = x[boundary:].copy() if self._intercept else np.zeros(outputs, x.dtype)
        if outputs == 1:
            return LinearModel(self._schema, coef[0], float(intercept[0]))
        return LinearModel(self._schema, coef, intercept)


def _moments_of_block(weight: float, block: Block) -> Moments:
    linear = block.linear
    return Moments.of(linear._X, linear._targets.shares, weight * block.share, linear._threads)


def _of_rows(function: Callable[[Matrix, Targets, Array], Array], block: Block) -> Array:
    linear = block.linear
    return function(linear._X, linear._targets, linear._targets.shares * block.share)
