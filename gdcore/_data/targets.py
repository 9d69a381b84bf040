"""What belongs to each row besides its features: target, weight and offset."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from gdcore import _checks
from gdcore._data.arrays import as_array, as_finite, as_floats
from gdcore._storage import storable
from gdcore._types import Array, Data, DType
from gdcore.losses import _Link, _Loss, _Support

_MOST_CLASSES = 2**24  # labels are held in the element type
_SAMPLE = 4096  # rows enough to judge a spread by
_TOLERATED_ROUNDING = 0.01  # as a share of the spread of y


@storable("targets", "loss outputs y labels weights mean_weight offset unrounded")
@dataclass(frozen=True, eq=False)
class Targets:
    loss: _Loss
    outputs: int  # scores for each row
    y: Array  # two classes are 0 and 1
    labels: tuple[int, int] | None  # the user's names for those two
    weights: Array | None  # divided by their mean
    mean_weight: float
    offset: Array | None
    # By name, the float64 values of those arrays above that were rounded to float32.
    unrounded: dict[str, Array] | None = None

    @property
    def shares(self) -> Array:
        """The rows' weights as fractions of their sum, in float64."""
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        return weights.astype(np.float64, copy=False) / len(self.y)

    def astype(self, dtype: DTypeLike) -> Self:
        """The same in another precision. float64 has the values that the user gave."""
        arrays: dict[str, Any] = {}
        given, unrounded = self.unrounded or {}, {}
        for name in ("y", "weights", "offset"):
            if (array := given.get(name, getattr(self, name))) is not None:
                arrays[name] = array.astype(dtype, copy=False)
                if arrays[name].itemsize < array.itemsize and (arrays[name] != array).any():
                    unrounded[name] = array
        return replace(self, unrounded=unrounded, **arrays)

    def rounding_warning(self) -> str | None:
        """For the methods that compute in float32, if that cannot tell the targets apart."""
        if not self.unrounded or self.loss._link is not _Link.IDENTITY:
            return None
        rows = np.arange(len(self.y)) if self.weights is None else np.flatnonzero(self.weights)
        rows = rows[:: len(rows) // _SAMPLE + 1]
        y = self.unrounded.get("y", self.y)[rows].astype(np.float64)
        exact, rounded = y, self.y[rows].astype(np.float64)
        if self.offset is not None:
            exact = y - self.unrounded.get("offset", self.offset)[rows]
            rounded -= self.offset[rows]
        deviations = np.abs(exact - np.median(exact))
        spread = np.median(deviations) or deviations.mean()
        error = np.abs(rounded - exact)
        error = np.median(error) or error.mean()
        if 1e-12 * np.median(np.abs(y)) < spread < error / _TOLERATED_ROUNDING:
            return (
                f"X is float32, so this method rounds y and offset to float32, by about "
                f"{error:.2g} where they vary by only {spread:.2g}. Subtract their common level "
                "from them, or make X float64"
            )
        return None


def read_targets(
    y: Data,
    loss: _Loss,
    rows: int,
    dtype: DType,
    *,
    sample_weight: Data = None,
    offset: Data = None,
    n_classes: int | None = None,
) -> Targets:
    exact = _column("y", y, rows, dtype)
    values, outputs, labels = exact.astype(dtype, copy=False), 1, None
    if n_classes is not None:
        n_classes = _checks.integer("n_classes", n_classes, 2, _MOST_CLASSES)
        if not loss._multiclass and not (loss._classifies and n_classes == 2):
            raise ValueError(f'n_classes={n_classes} needs loss="softmax", not {loss!r}')
    if loss._multiclass:
        outputs = n_classes or int(np.clip(values.max() + 1, 2, _MOST_CLASSES))
        valid = (values >= 0) & (values < outputs) & (values == np.floor(values))
        _require("y", values, valid, f"softmax takes the labels 0 to {outputs - 1}")
    elif loss._classifies:
        values, labels = _two_classes(values, loss, as_array("y", y).dtype.kind == "b")
    elif loss._support is _Support.POSITIVE:
        _require("y", values, values > 0, f"the loss {loss!r} takes positive targets")
    elif loss._support is _Support.NONNEGATIVE:
        _require("y", values, values >= 0, f"the loss {loss!r} takes nonnegative targets")
    if loss._classifies:  # labels are as they were checked, and probabilities stay within bounds
        # Both are copies: a kernel indexes with a label, so the user's changes must not reach it.
        exact = exact.clip(0, 1) if loss._support is _Support.PROBABILITY else values.copy()
    weights, mean_weight = _weights(sample_weight, rows)
    offset = read_offset(offset, rows, outputs, dtype)
    return Targets(loss, outputs, exact, labels, weights, mean_weight, offset).astype(dtype)


def read_offset(offset: Data, rows: int, outputs: int, dtype: DTypeLike) -> Array | None:
    """The checked offsets: in float64, unless they were given in `dtype`."""
    if offset is None:
        return None
    if outputs == 1:
        return _column(
            "offset", np.full(rows, offset) if np.isscalar(offset) else offset, rows, dtype
        )
    array = _unrounded("offset", offset, dtype)
    if array.shape != (rows, outputs):
        raise ValueError(
            f"offset must have shape {rows, outputs}, one for each row and class, not {array.shape}"
        )
    return array


def _unrounded(name: str, given: Data, dtype: DTypeLike) -> Array:
    """Floats with all the digits given, which are also finite in `dtype`."""
    array = as_floats(name, given)
    narrowed = as_finite(name, array, dtype)
    return array if array.itemsize > narrowed.itemsize else narrowed


def _column(name: str, given: Data, rows: int, dtype: DTypeLike) -> Array:
    array = _unrounded(name, given, dtype)
    if array.shape[1:] not in ((), (1,)) or array.ndim == 0:
        raise ValueError(f"{name} must have one value for each row, but has shape {array.shape}")
    if len(array) != rows:
        raise ValueError(f"{name} has {len(array)} rows, but X has {rows}")
    return array.reshape(rows)


def _two_classes(values: Array, loss: _Loss, boolean: bool) -> tuple[Array, tuple[int, int]]:
    accepted = f"the loss {loss!r} takes labels 0 and 1, -1 and 1, or booleans"
    if values.min() == -1:
        _require("y", values, np.abs(values) == 1, accepted)
        return (values + 1) / 2, (-1, 1)
    if loss._support is _Support.PROBABILITY:
        accepted += ', or probabilities (more classes need "softmax")'
        _require("y", values, (values >= 0) & (values <= 1), accepted)
    else:
        _require("y", values, (values == 0) | (values == 1), accepted)
    return values, (False, True) if boolean else (0, 1)


def _weights(given: Data, rows: int) -> tuple[Array | None, float]:
    if given is None:
        return None, 1.0
    weights = _column("sample_weight", given, rows, np.float64)
    _require("sample_weight", weights, weights >= 0, "a weight cannot be negative")
    largest = weights.max()
    if largest == 0:
        raise ValueError("sample_weight is zero for every row")
    relative = weights / largest  # their plain sum might overflow
    mean = relative.mean()
    relative /= mean
    return relative, float(mean * largest)


def _require(name: str, values: Array, valid: Array, rule: str) -> None:
    if not valid.all():
        row = int(np.argmin(valid))
        raise ValueError(f"{name} is {values[row]:g} at row {row}, but {rule}")
