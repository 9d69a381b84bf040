"""Which kind of standard errors is wanted."""

from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np

from gdcore import _checks
from gdcore._dask.collections import gather
from gdcore._data.arrays import as_array
from gdcore._types import Array, Data
from gdcore.losses import _Loss

Errors: TypeAlias = Literal["model", "robust"]
Weights: TypeAlias = Literal["frequency", "variance"]

RESAMPLE = "refit on resampled rows instead"


@dataclass(frozen=True)
class Options:
    robust: bool  # a sandwich, of the rows' gradients or of their sums over clusters
    repeats: bool  # a weight counts repeated rows
    clusters: Array | None  # each row's, numbered from 0
    dispersion: float | None
    level: float = 0.95  # the coverage of a table's intervals

    @classmethod
    def read(
        cls,
        errors: Errors,
        weights: Weights,
        clusters: Data,
        dispersion: float | None,
        rows: int | None,
    ) -> Self:
        robust = _checks.choice("errors", errors, ("model", "robust")) == "robust"
        repeats = _checks.choice("weights", weights, ("frequency", "variance")) == "frequency"
        if not robust and clusters is None:
            given = None if dispersion is None else _checks.positive("dispersion", dispersion)
            return cls(False, repeats, None, given)
        if dispersion is not None:
            raise ValueError("robust and clustered errors do not use a dispersion; leave it out")
        if rows is None:
            raise ValueError("robust and clustered errors need an objective with n_samples")
        return cls(True, repeats, None if clusters is None else _numbered(clusters, rows), None)

    def dispersion_of(
        self, loss: _Loss | None, pearson: Array, observations: Data, parameters: Data
    ) -> Array:
        """For each of Pearson's sums: the one given, the loss's own, or else an estimate."""
        if known := self.dispersion or (loss._dispersion if loss else 1.0):
            return np.full(len(pearson), known)
        if not (loss and loss._is_likelihood):
            raise ValueError(
                f"the loss {loss!r} is no likelihood, so it has no model-based errors; "
                'use errors="robust", or give covariance a dispersion='
            )
        if np.max(degrees := observations - parameters) <= 0:
            raise ValueError(
                "estimating the dispersion needs more rows, or total weight, than the "
                f"{np.max(parameters)} parameters, but there is {np.max(observations):g}; "
                'if the weights do not count repeated rows, pass weights="variance"'
            )
        return np.asarray(pearson / np.where(degrees > 0, degrees, np.nan))


def cluster_correction(clusters: int, observations: float, parameters: int) -> float:
    """The factor for small samples that statsmodels applies by default."""
    if clusters < 2:
        raise ValueError("clusters must put the rows that have weight in two groups or more")
    if observations <= parameters:
        raise ValueError(
            f"clustered errors need more rows, or total weight, than the {parameters} parameters, "
            f"but there is {observations:g}"
        )
    return clusters / (clusters - 1) * (observations - 1) / (observations - parameters)


def _numbered(clusters: Data, rows: int) -> Array:
    labels = as_array("clusters", gather(clusters=clusters)["clusters"])
    if labels.shape not in ((rows,), (rows, 1)):
        raise ValueError(
            f"clusters must have a label for each of the {rows} rows, but has shape {labels.shape}"
        )
    labels = labels.ravel()
    if labels.dtype == object:  # which may not sort
        numbers: dict[object, int] = {}
        codes = np.array([numbers.setdefault(label, len(numbers)) for label in labels])
        missing = np.array([_is_missing(label) for label in numbers])[codes]
    else:
        codes, missing = np.unique(labels, return_inverse=True)[1], labels != labels
    if missing.any():
        raise ValueError(f"clusters has a missing value at row {missing.argmax()}")
    return codes


def _is_missing(label: object) -> bool:
    equal: object = label == label  # pandas' NA compares to neither true nor false
    return label is None or not (isinstance(equal, bool | np.bool_) and equal)
