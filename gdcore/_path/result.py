"""What `path` returns."""

import operator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gdcore._objectives.linear.model import LinearModel
from gdcore._objectives.model import Schema
from gdcore._storage import storable
from gdcore._storage.validation import require
from gdcore._types import Array


class _OfAllColumns:
    """`Path.coefs`. Only those of the columns in use are kept."""

    def __get__(self, path: "Path | None", owner: type) -> Array:
        if path is None:
            raise AttributeError("coefs")  # which tells `dataclass` that the field has no default
        return path._of_all_columns(path._coefs)

    def __set__(self, path: "Path", coefs: Array) -> None:
        vars(path)["coefs"] = coefs


@storable(
    "path",
    "strengths coefs intercepts losses converged validation_losses",
    schema="_schema",
    used="_used",
)
@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """A linear model at each of several strengths of its penalty. It pickles.

    Attributes
    ----------
    strengths : array of shape (S,)
        Decreasing, unless they were given in another order.
    coefs : array of shape (S, d), or (S, K, d) for K outputs
    intercepts : array of shape (S,), or (S, K)
    losses : array of shape (S,)
        The objective with its penalty, as in `Result.loss`.
    converged : boolean array of shape (S,)
    validation_losses : array of shape (S, folds), or None without `cv`
        The weighted mean loss of each fold's held-out rows, without the penalty.
    """

    strengths: Array
    coefs: Array
    intercepts: Array
    losses: Array
    converged: Array
    validation_losses: Array | None
    _schema: Schema
    _used: Array | None = None  # the columns that have entries, if they are few

    if not TYPE_CHECKING:
        coefs = _OfAllColumns()

    @property
    def _coefs(self) -> Array:
        return np.asarray(vars(self)["coefs"])

    def _of_all_columns(self, coefs: Array) -> Array:
        if self._used is None:
            return coefs
        full = np.zeros((*coefs.shape[:-1], self._schema.width), coefs.dtype)
        full[..., self._used] = coefs
        return full

    def __repr__(self) -> str:
        text = f"<Path of {len(self.strengths)} strengths, {self._schema.loss!r}"
        return f"{text}>" if self.best is None else f"{text}, best {self.strengths[self.best]:.3g}>"

    def _validate(self) -> None:
        count, schema = len(self.strengths), self._schema
        leading = (count,) if schema.outputs == 1 else (count, schema.outputs)
        width = schema.width if self._used is None else len(self._used)
        shapes = self._coefs.shape, self.intercepts.shape, self.losses.shape, self.converged.shape
        require(shapes == ((*leading, width), leading, (count,), (count,)), "the shapes")

    def model(self, index: int) -> LinearModel:
        """The model at ``strengths[index]``, as `minimize` would give it."""
        if index is None:
            raise TypeError("the index is None: a path has a best strength only with cv=")
        index = operator.index(index)
        intercept = self.intercepts[index]
        return LinearModel(
            self._schema,
            self._of_all_columns(self._coefs[index].copy()),
            intercept.copy() if intercept.ndim else float(intercept),
        )

    @property
    def best(self) -> int | None:
        """The index of the lowest mean validation loss. Of equals, the strongest is taken."""
        if self.validation_losses is None:
            return None
        means, _ = self._validation_summary()
        return self._strongest(means <= means.min())

    @property
    def best_1se(self) -> int | None:
        """The index of the greatest strength that is within one standard error of the best."""
        if (best := self.best) is None:
            return None
        means, errors = self._validation_summary()
        return self._strongest(means <= means[best] + errors[best])

    def _validation_summary(self) -> tuple[Array, Array]:
        """The mean over the folds, and its standard error. A loss that overflowed is infinite."""
        assert self.validation_losses is not None
        folds = self.validation_losses.shape[1]
        with np.errstate(all="ignore"):
            means = self.validation_losses.mean(axis=1)
            errors = self.validation_losses.std(axis=1) / np.sqrt(max(folds - 1, 1))
        return np.where(np.isnan(means), np.inf, means), np.where(np.isnan(errors), 0, errors)

    def _strongest(self, eligible: Array) -> int:
        return int(np.where(eligible, self.strengths, -1).argmax())
