"""What `fit` is given, under scikit-learn's conventions. Dask's collections stay lazy."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import train_test_split
from sklearn.utils import check_array, column_or_1d

from gdcore import _limits
from gdcore._dask.collections import gather, is_dask, partition, persist, without_rows
from gdcore._data.arrays import as_array, as_floats
from gdcore._data.sparse import as_csr, is_sparse
from gdcore._data.tables import Columns, as_frame, index_names, is_table
from gdcore._types import Array, Data


class Coding(NamedTuple):
    """How some examples are to be read."""

    columns: Columns | None = None  # a model's, if there is one yet
    learns: bool = False  # they take in new levels and indicators
    is_chunk: bool = False  # the rows are a stream's


class Examples(NamedTuple):
    X: Data
    y: Data
    sample_weight: Data
    offset: Data

    def split(self, fraction: float, seed: int, stratify: bool) -> list["Examples"]:
        """The rows to train on, and the `fraction` held out."""
        if is_dask(self.X):
            raise ValueError("early_stopping on Dask needs X_val and y_val: X cannot be split")
        rows = np.arange(len(self.y))
        split = functools.partial(train_test_split, test_size=fraction, random_state=seed % 2**32)
        parts = _stratified(split, self.y) if stratify and self.y.ndim == 1 else split(rows)
        return [Examples(*(_take_rows(each, np.sort(part)) for each in self)) for part in parts]


def _stratified(split: Callable[..., list[Array]], labels: Array) -> list[Array]:
    """Every class keeps a row to train on, however rare it is."""
    _, firsts, codes, counts = np.unique(
        labels, return_index=True, return_inverse=True, return_counts=True
    )
    if not (rows := np.flatnonzero(counts[codes] > 1)).size:
        raise ValueError("early_stopping has no row to hold out: each class is seen only once")
    train, held = split(rows)
    if min(len(train), len(held)) >= np.count_nonzero(counts > 1):
        train, held = split(rows, stratify=labels[rows])
    kept = np.union1d(train, firsts[np.bincount(codes[train], minlength=len(counts)) == 0])
    return [kept, np.setdiff1d(held, kept)]


def _take_rows(given: Data, rows: Array) -> Data:
    if is_table(given):
        return as_frame(given)[rows, :].to_native()
    if is_sparse(given):
        return given[rows]
    return given if np.ndim(given) == 0 else as_array("y", given)[rows]


def is_plain(X: Data) -> bool:
    """Whether it is an array that is sure to pass scikit-learn's checks, which are slow."""
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biuf" and X.size > 0


def checked_features(X: Data, estimator: BaseEstimator, fitted_names: Sequence[str] = ()) -> Data:
    """The objective checks the values, and names the row and column of a bad one."""
    if is_plain(X) or is_dask(X):
        return X
    if is_table(X):
        frame = as_frame(X)  # scikit-learn finds no names in an Arrow record batch
        index = [name for name in index_names(X) if name not in fitted_names]
        return (frame.drop(*map(str, index)) if index else frame).to_native()
    if is_sparse(X):
        X = as_csr(X) if X.ndim == 2 else X
    elif np.ma.isMaskedArray(X):
        X = as_array("X", X)
    X = check_array(X, True, dtype=None, ensure_all_finite=False, estimator=estimator)
    try:
        return as_floats("X", X) if X.dtype == object else X
    except TypeError as error:  # scikit-learn's checks ask for these words
        raise TypeError(
            f"{error}. This argument must be free of strings and all else that is not a number"
        ) from None


def checked_targets(y: Data, estimator: BaseEstimator) -> Data:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None"
        )
    if is_dask(y):
        return y
    if is_sparse(y):  # as from a binarizer of labels
        _limits.require_memory(y.shape[0] * y.shape[-1] * 8, "y as a dense array")
        y = y.toarray()
    y = as_array("y", y)
    is_vector = y.ndim == 1 and y.dtype.kind != "c"  # scikit-learn's check takes a chunk's time
    return y if is_vector or has_several_targets(y) else column_or_1d(y, warn=True)


def has_several_targets(y: Data) -> bool:
    shape = without_rows(y).shape
    return len(shape) == 2 and shape[1] > 1


def scored(metric: Callable[..., float], predict: Callable[..., Array], given: Examples) -> float:
    """From Dask's workers, this gathers the three columns that a metric needs, but not X."""
    # Predictions with offsets are computed at once, and y must come from that same computation.
    together = persist if is_dask(given.X) and np.ndim(without_rows(given.offset)) else partition
    X, y, weights, offset = together(**given._asdict()).values()
    predicted = partition(predicted=predict(X, offset=offset))
    y, weights, scores = gather(y=y, sample_weight=weights, **predicted).values()
    return float(metric(y, scores, sample_weight=weights if np.ndim(weights) else None))
