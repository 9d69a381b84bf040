"""What the built-in objectives share: features, targets and the kind of model that they fit."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Self

import numpy as np

from gdcore import losses
from gdcore._binding.core import verify_data
from gdcore._dask.collections import gather, is_dask
from gdcore._data.census import Policy
from gdcore._data.features import read_features
from gdcore._data.fingerprint import fingerprint
from gdcore._data.moments import Moments
from gdcore._data.tables import Columns
from gdcore._data.targets import Targets, read_targets
from gdcore._errors import warn
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.model import Model, Schema
from gdcore._types import Array, Data, Matrix

# The attributes that a pickle holds, by their stored names.
STORED = {name: f"_{name}" for name in ("X", "targets", "columns", "table", "penalty")}


class Supervised(BaseObjective):
    n_samples: int
    _intercept = True
    _columns: Columns | None = None
    _given_columns: Columns | None = None  # a model's, before these rows' weights were added
    _learns = False  # that coding takes in new levels and indicators
    _is_passing = False  # it is made for one call, during which X cannot change
    _renewed_for: int | None = None  # the fingerprint of the data that it last took statistics of

    @classmethod
    def _coded_by(cls, columns: Columns | None, learns: bool, X: Data, **arguments: Data) -> Self:
        """Like the constructor, for more data of a model whose table has these `columns`."""
        objective = cls.__new__(cls, X)  # type: ignore[call-arg]
        objective._columns = objective._given_columns = columns
        objective._learns, objective._is_passing = learns, True
        objective.__init__(X, **arguments)  # type: ignore[misc]
        return objective

    def _read(self, X: Data, loss: losses._Loss, policy: Policy, **given: Data) -> None:
        """`given` holds y, sample_weight, offset and n_classes."""
        if is_dask(X):
            raise TypeError(
                "only Linear takes a Dask collection for X; if it fits, pass X.compute()"
            )
        if any(map(is_dask, given.values())):
            given = gather(X=X, **given)
            del given["X"]
        matrix, self._columns = read_features(X, self._columns, policy, given["sample_weight"])
        self._table = X if self._columns else None  # to code it again for another model
        if not matrix.shape[0]:
            raise ValueError("X has no rows")
        targets = read_targets(loss=loss, rows=matrix.shape[0], dtype=matrix.dtype, **given)
        self._hold(matrix, targets)

    def _hold(self, X: Matrix, targets: Targets) -> None:
        self._X, self._targets, self._dtype = X, targets, X.dtype
        self.n_samples, self._width = X.shape
        self._sparse = not isinstance(X, np.ndarray)
        self._mean_weight = targets.mean_weight

    def _derive(self) -> None:
        self._hold(self._X, self._targets)

    @property
    def _has_statistics(self) -> bool:
        """Of X's values, which must follow any change that the user makes to them."""
        return bool(self._columns and self._columns.means and not self._given_columns)

    @property
    def _follows_X(self) -> bool:
        if self._is_passing or not (self._table is None or self._table is self._X):
            return False
        return self._has_statistics

    def _renew_statistics(self) -> None:
        if self._columns and not self._given_columns:
            means = Moments.of(self._X, self._targets.shares).mean
            self._columns = dataclasses.replace(self._columns, means=tuple(means.tolist()))

    def _prepared(self, x: Data, threads: int = 0) -> Self:
        if self._follows_X:
            self._verify_data()
            self._renew_statistics()
            self._renewed_for = self._fingerprint()
        prepared = super()._prepared(x, threads)
        prepared._is_passing = True
        return prepared

    @functools.wraps(BaseObjective.value_and_grad)
    def value_and_grad(self, x: Data, rows: Data = None) -> tuple[float, Data]:
        # A batch cannot afford a pass over X, so it looks for changes in a sample.
        if rows is not None and self._follows_X and self._fingerprint() == self._renewed_for:
            return self._with(_is_passing=True).value_and_grad(x, rows)
        return super().value_and_grad(x, rows)

    def _recoded(self, columns: Columns | None) -> Self:
        """A copy whose table, if it has one, is coded by `columns`."""
        recoded = self._with()
        if columns and columns not in (self._given_columns, self._columns):
            recoded._given_columns = columns
            if self._columns or columns.fills(self._width):
                recoded._read_again(columns)
            else:  # an array that is coded already
                recoded._columns = columns
        return recoded

    def _read_again(self, columns: Columns) -> None:
        if self._table is None:
            self._table = self._X
        weights = self._targets.given_weights if columns.weights else None
        matrix, self._columns = read_features(self._table, columns, Policy(), weights)
        self._hold(matrix, self._targets.astype(matrix.dtype))

    def _retargeted(self, change: Callable[[Targets], Targets]) -> Self:
        """A copy that shares X. The picklable `change` gives new targets of the same weights."""
        return self._with(_targets=change(self._targets))

    @property
    def _loss(self) -> losses._Loss:
        return self._targets.loss

    @property
    def _smooth(self) -> bool:  # type: ignore[override]
        return self._loss._smooth

    def _default_start(self, seed: int) -> Array:
        return np.zeros(self._size, self._dtype)

    def _gradient_variance(self, x: Array) -> float:
        return self._native().variance(x, self._threads)

    def _warn_if_rounded(self) -> None:
        if message := self._rounding_warning():
            warn(message, RuntimeWarning)

    def _rounding_warning(self) -> str | None:
        return self._targets.rounding_warning()

    @property
    def _schema(self) -> Schema:
        targets = self._targets
        return Schema(
            self._width,
            self._columns,
            targets.loss,
            targets.outputs,
            targets.labels,
            targets.offset is not None,
        )

    def _verify_data(self, *, indices: bool = True) -> None:
        if (self._X.shape, self._X.dtype) != ((self.n_samples, self._width), self._dtype):
            raise ValueError("X has changed its shape or type since the objective was made")
        verify_data(self._X, self._targets, indices)

    def _fingerprint(self) -> int:
        return fingerprint(self._X, self._targets)

    def _matching(self, model: Model | None) -> Self:
        if model is None:
            return self
        wanted = model._schema
        matching = self._recoded(wanted.columns)
        if matching._width != wanted.width:
            raise ValueError(f"X has {matching._width} columns, but the model has {wanted.width}")
        matching._targets = _matching_targets(matching._targets, wanted)
        return matching


def _matching_targets(targets: Targets, wanted: Schema) -> Targets:
    """Data that happens to lack a class still has the model's classes."""
    if targets.outputs != wanted.outputs and not (
        targets.loss._multiclass and targets.outputs < wanted.outputs and targets.offset is None
    ):
        raise ValueError(
            f"the data has {targets.outputs} scores for each row, but the model has "
            f"{wanted.outputs}; for softmax, give n_classes= from the start"
        )
    # A first chunk of ones alone cannot tell 0 and 1 from -1 and 1.
    labels = (-1, 1) if targets.labels == (-1, 1) else targets.labels and wanted.labels
    return dataclasses.replace(targets, outputs=wanted.outputs, labels=labels or targets.labels)
