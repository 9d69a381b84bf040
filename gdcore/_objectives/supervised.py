"""What the built-in objectives share: features, targets and the kind of model that they fit."""

import copy
import dataclasses
import zlib
from typing import Any, ClassVar, Self

import numpy as np

from gdcore import losses
from gdcore._binding.problems import verify_data
from gdcore._cluster.collections import is_dask
from gdcore._data.features import read_features
from gdcore._data.targets import Targets, read_targets
from gdcore._models import Model, Schema
from gdcore._objectives.base import BaseObjective

_PLACES, _RUN = 8, 512


class Supervised(BaseObjective):
    n_samples: int

    _for_dask: ClassVar[type]  # a subclass that leaves the rows on Dask's workers, if any

    def __new__(cls, X: Any = None, *others: Any, **options: Any) -> Self:
        return super().__new__(vars(cls).get("_for_dask", cls) if is_dask(X) else cls)

    def __init__(
        self, X: Any, y: Any, loss: Any, *, sample_weight: Any, offset: Any, n_classes: int | None
    ) -> None:
        loss = losses._resolve(loss)
        self._read(X, None)
        self._targets = read_targets(
            y,
            loss,
            self.n_samples,
            self._dtype,
            sample_weight=sample_weight,
            offset=offset,
            n_classes=n_classes,
        )
        self._smooth = loss._smooth
        self._mean_weight = self._targets.mean_weight

    def _read(self, X: Any, columns: Any) -> None:
        self._X, self._columns = read_features(X, columns)
        self._table = X if self._columns else None  # to code it again for another model
        self.n_samples, self._width = self._X.shape
        self._dtype = self._X.dtype
        self._sparse = not isinstance(self._X, np.ndarray)
        if not self.n_samples:
            raise ValueError("X has no rows")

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
        checksum = self.n_samples % 2**32
        for array in (self._X.data if self._sparse else self._X, self._targets.y):
            # Runs of neighbours at a few places: on disk, each place costs a seek.
            flat = array.reshape(-1)
            for start in range(0, flat.size, max(flat.size // _PLACES, _RUN)):
                checksum = zlib.crc32(flat[start : start + _RUN].data, checksum)
        return checksum

    def _matching(self, model: Model | None) -> Self:
        if model is None:
            return self
        wanted, matching = model._schema, copy.copy(self)
        if self._columns and wanted.columns and self._columns != wanted.columns:
            matching._read(self._table, wanted.columns)
        if matching._width != wanted.width:
            raise ValueError(f"X has {matching._width} columns, but the model has {wanted.width}")
        matching._columns = wanted.columns or matching._columns
        matching._targets = _matching_targets(self._targets, wanted, matching._dtype)
        return matching


def _matching_targets(targets: Targets, wanted: Schema, dtype: Any) -> Targets:
    """Data that happens to lack a class still has the model's classes."""
    if targets.outputs != wanted.outputs and not (
        1 < targets.outputs < wanted.outputs and targets.offset is None
    ):
        raise ValueError(
            f"the data has {targets.outputs} scores for each row, but the model has "
            f"{wanted.outputs}; for softmax, give n_classes= from the start"
        )
    # A first chunk of ones alone cannot tell 0 and 1 from -1 and 1.
    labels = (-1, 1) if targets.labels == (-1, 1) else targets.labels and wanted.labels
    return dataclasses.replace(
        targets.astype(dtype), outputs=wanted.outputs, labels=labels or targets.labels
    )
