"""What belongs to each row besides its features: target, weight and offset."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gdcore import _checks
from gdcore._data.arrays import as_array, as_finite
from gdcore._types import Array
from gdcore.losses import _Loss

_MOST_CLASSES = 2**24  # labels are held in the element type


@dataclass(frozen=True, eq=False)
class Targets:
    loss: _Loss
    outputs: int  # scores for each row
    y: Array  # two classes are 0 and 1
    labels: tuple[Any, Any] | None  # the user's names for those two
    weights: Array | None  # divided by their mean
    mean_weight: float
    offset: Array | None


def read_targets(
    y: Any,
    loss: _Loss,
    rows: int,
    dtype: np.dtype[Any],
    *,
    sample_weight: Any = None,
    offset: Any = None,
    n_classes: int | None = None,
) -> Targets:
    values, outputs, labels = _column("y", y, rows, dtype), 1, None
    if n_classes is not None:
        n_classes = _checks.integer("n_classes", n_classes, 2, _MOST_CLASSES)
        if loss._target != "class" and not (loss._classifies and n_classes == 2):
            raise ValueError(f'n_classes={n_classes} needs loss="softmax", not {loss!r}')
    if loss._target == "class":
        outputs = n_classes or int(np.clip(values.max() + 1, 2, _MOST_CLASSES))
        valid = (values >= 0) & (values < outputs) & (values == np.floor(values))
        _require("y", values, valid, f"softmax takes the labels 0 to {outputs - 1}")
    elif loss._classifies:
        values, labels = _two_classes(values, loss, as_array("y", y).dtype.kind == "b")
    elif loss._target != "real":
        valid = values > 0 if loss._target == "positive" else values >= 0
        _require("y", values, valid, f"the loss {loss!r} takes {loss._target} targets")
    weights, mean_weight = _weights(sample_weight, rows, dtype)
    offset = read_offset(offset, rows, outputs, dtype)
    return Targets(loss, outputs, values, labels, weights, mean_weight, offset)


def read_offset(offset: Any, rows: int, outputs: int, dtype: Any) -> Array | None:
    if offset is None:
        return None
    if outputs == 1:
        return _column(
            "offset", np.full(rows, offset) if np.isscalar(offset) else offset, rows, dtype
        )
    array = as_finite("offset", offset, dtype)
    if array.shape != (rows, outputs):
        raise ValueError(
            f"offset must have shape {rows, outputs}, one for each row and class, not {array.shape}"
        )
    return array


def _column(name: str, given: Any, rows: int, dtype: Any) -> Array:
    array = as_finite(name, given, dtype)
    if array.shape[1:] not in ((), (1,)) or array.ndim == 0:
        raise ValueError(f"{name} must have one value for each row, but has shape {array.shape}")
    if len(array) != rows:
        raise ValueError(f"{name} has {len(array)} rows, but X has {rows}")
    return array.reshape(rows)


def _two_classes(values: Array, loss: _Loss, boolean: bool) -> tuple[Array, tuple[Any, Any]]:
    accepted = f"the loss {loss!r} takes labels 0 and 1, -1 and 1, or booleans"
    if values.min() == -1:
        _require("y", values, np.abs(values) == 1, accepted)
        return (values + 1) / 2, (-1, 1)
    if loss._target == "probability":
        accepted += ', or probabilities (more classes need "softmax")'
        _require("y", values, (values >= 0) & (values <= 1), accepted)
    else:
        _require("y", values, (values == 0) | (values == 1), accepted)
    return values, (False, True) if boolean else (0, 1)


def _weights(given: Any, rows: int, dtype: Any) -> tuple[Array | None, float]:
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
    return relative.astype(dtype, copy=False), float(mean * largest)


def _require(name: str, values: Array, valid: Array, rule: str) -> None:
    if not valid.all():
        row = int(np.argmin(valid))
        raise ValueError(f"{name} is {values[row]:g} at row {row}, but {rule}")
