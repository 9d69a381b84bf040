"""What belongs to each row besides its features: target, weight and offset."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gdcore import _checks
from gdcore._data.arrays import as_array, as_finite, as_floats, place
from gdcore._storage import storable
from gdcore._types import Array, Data, DType, DTypeLike
from gdcore.losses import _Link, _Loss, _Support

_MOST_CLASSES = 2**24  # labels are held in the element type
_EXACT = 2**24  # float32 holds every integer up to this
_SAMPLE = 4096  # rows enough to judge a spread by
_TOLERATED_ROUNDING = 0.01  # as a share of the spread of y


@storable("targets", "loss outputs y labels weights mean_weight offset unrounded")
@dataclass(frozen=True, eq=False)
class Targets:
    loss: _Loss
    outputs: int  # scores for each row
    # Two classes are 0 and 1. Several targets have a column each; or, for each class against the
    # rest, y is the class.
    y: Array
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

    @property
    def given_weights(self) -> Array | float:
        """As the user gave them, but for rounding."""
        weights = self.astype(np.float64).weights
        return self.mean_weight if weights is None else weights * self.mean_weight

    @property
    def models(self) -> int:
        """The number of targets, each with a model of its own."""
        return 1 if self.loss._multiclass else self.outputs

    def target(self, number: int) -> Self:
        """One of several."""

        def picked(name: str, array: Array) -> Array:
            if name == "weights":
                return array
            if name == "y" and array.ndim == 1:
                return np.asarray(array == number, array.dtype)
            return array.reshape(-1, self.outputs)[:, number].copy()

        return replace(
            self,
            outputs=1,
            y=picked("y", self.y),
            offset=None if self.offset is None else picked("offset", self.offset),
            unrounded={name: picked(name, each) for name, each in (self.unrounded or {}).items()},
        )

    def astype(self, dtype: DTypeLike) -> Self:
        """The same in another precision. float64 has the values that the user gave."""
        arrays: dict[str, Any] = {}
        given, unrounded = self.unrounded or {}, {}
        for name in ("y", "weights", "offset"):
            if (array := given.get(name, getattr(self, name))) is not None:
                arrays[name] = array.astype(dtype, copy=False)
                if arrays[name].itemsize < array.itemsize and (arrays[name] != array).any():
                    unrounded[name] = array if name in given else array.copy()
        if all(array is getattr(self, name) for name, array in arrays.items()):
            return self
        return replace(self, unrounded=unrounded, **arrays)

    def reweighted(self, counts: Array) -> Self:
        """As if each row were there so many times. Without any weight left, `mean_weight` is 0."""
        exact = self.astype(np.float64)
        weights = counts * (1.0 if exact.weights is None else exact.weights)
        mean = float(weights.mean())
        changed = replace(exact, weights=weights / (mean or 1), mean_weight=mean * self.mean_weight)
        return changed.astype(self.y.dtype)

    def rounding_warning(self) -> str | None:
        """For the methods that compute in float32, if that cannot tell the targets apart."""
        if not self.unrounded or self.loss._link is not _Link.IDENTITY:
            return None
        if self.models > 1:
            warnings = (self.target(number).rounding_warning() for number in range(self.models))
            return next(filter(None, warnings), None)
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
    several: bool = False,
) -> Targets:
    """If `several`, y may have a column for each of several targets."""
    exact = _column("y", y, rows, dtype, several and not loss._multiclass)
    values, outputs, labels = exact.astype(dtype, copy=False), exact.size // rows, None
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
    offset = read_offset(offset, rows, outputs, dtype, loss)
    return Targets(loss, outputs, exact, labels, weights, mean_weight, offset).astype(dtype)


def read_offset(
    offset: Data, rows: int, outputs: int, dtype: DTypeLike, loss: _Loss
) -> Array | None:
    """The checked offsets: in float64, unless they were given in `dtype`.

    Several targets may share one offset for each row.
    """
    if offset is None:
        return None
    if outputs == 1:
        return _column(
            "offset", np.full(rows, offset) if np.isscalar(offset) else offset, rows, dtype
        )
    array = _unrounded("offset", offset, dtype)
    if array.shape in ((), (rows,), (rows, 1)) and not loss._multiclass:
        return np.array(np.broadcast_to(array.reshape(-1, 1), (rows, outputs)), order="C")
    if array.shape != (rows, outputs):
        each = "class" if loss._multiclass else "target"
        raise ValueError(
            f"offset must have shape {rows, outputs}, for each row and {each}, not {array.shape}"
        )
    return array


def _unrounded(name: str, given: Data, dtype: DTypeLike) -> Array:
    """Floats with all the digits given, which are also finite in `dtype`."""
    array = as_array(name, given)
    is_whole = array.dtype.kind in "biu" and array.size
    if is_whole and -_EXACT <= int(array.min()) <= int(array.max()) <= _EXACT:
        return as_floats(name, array, dtype)  # such as labels, which need no detour by float64
    array = as_floats(name, array if array.dtype.kind == "f" else given)
    narrowed = as_finite(name, array, dtype)
    return array if array.itemsize > narrowed.itemsize else narrowed


def _column(name: str, given: Data, rows: int, dtype: DTypeLike, several: bool = False) -> Array:
    array = _unrounded(name, given, dtype)
    is_table = several and array.ndim == 2 and array.shape[1] > 1
    if array.ndim == 0 or not (array.shape[1:] in ((), (1,)) or is_table):
        raise ValueError(f"{name} must have one value for each row, but has shape {array.shape}")
    if len(array) != rows:
        raise ValueError(f"{name} has {len(array)} rows, but X has {rows}")
    return array if is_table else array.reshape(rows)


def _two_classes(values: Array, loss: _Loss, boolean: bool) -> tuple[Array, tuple[int, int]]:
    accepted = f"the loss {loss!r} takes labels 0 and 1, -1 and 1, or booleans"
    if (least := values.min()) == -1:
        _require("y", values, np.abs(values) == 1, accepted)
        return (values + 1) / 2, (-1, 1)
    if loss._support is not _Support.PROBABILITY:
        _require("y", values, (values == 0) | (values == 1), accepted)
    elif least < 0 or values.max() > 1:
        accepted += ', or probabilities (more classes need "softmax")'
        _require("y", values, (values >= 0) & (values <= 1), accepted)
    return values, (False, True) if boolean else (0, 1)


def row_weights(given: Data, rows: int) -> Array | None:
    """Checked, but not normalized. One number serves for every row."""
    if given is None:
        return None
    weights = as_array("sample_weight", given)
    weights = _column(
        "sample_weight", given if weights.ndim else np.full(rows, weights), rows, np.float64
    )
    _require("sample_weight", weights, weights >= 0, "a weight cannot be negative")
    return weights


def _weights(given: Data, rows: int) -> tuple[Array | None, float]:
    if (weights := row_weights(given, rows)) is None:
        return None, 1.0
    largest = weights.max()
    if largest == 0:
        raise ValueError("sample_weight is zero for every row")
    relative = weights / largest  # their plain sum might overflow
    mean = relative.mean()
    relative /= mean
    return relative, float(mean * largest)


def _require(name: str, values: Array, valid: Array, rule: str) -> None:
    if not valid.all():
        first = int(np.argmin(valid))
        raise ValueError(
            f"{name} is {values.flat[first]:g}{place(first, values.shape)}, but {rule}"
        )
