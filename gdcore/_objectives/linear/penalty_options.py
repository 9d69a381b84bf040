"""`penalty_weights` and `coef_bounds`: from what users say of their columns to a `Penalty`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

import numpy as np

from gdcore import _checks
from gdcore._data.arrays import as_floats
from gdcore._data.bounds import require_one_reading
from gdcore._data.levels import Label, as_label
from gdcore._data.tables import Columns
from gdcore._storage import storable
from gdcore._types import Array, Data

PenaltyWeights: TypeAlias = Data | Mapping[Label, float] | Literal["standardized", "scaled"] | None
CoefBounds: TypeAlias = tuple[Data, Data] | Mapping[Label, tuple[float | None, float | None]] | None

# One number for all the columns, an array with one for each, or numbers by name. A table's are
# kept by name, since another coding of it has its levels in other places.
ByColumn: TypeAlias = Array | tuple[tuple[Label, float], ...]


@storable("penalty_options", "weights standardized low high scales_l1 scales_l2")
@dataclass(frozen=True, eq=False)
class PenaltyOptions:
    weights: ByColumn | None = None
    standardized: bool = False
    low: ByColumn | None = None
    high: ByColumn | None = None
    scales_l1: bool = False  # as by "scaled", on top of any weights
    scales_l2: bool = False

    @property
    def needs_moments(self) -> bool:
        return self.standardized or self.scales_l1 or self.scales_l2

    @classmethod
    def read(
        cls, weights: PenaltyWeights, bounds: CoefBounds, columns: Columns | None, width: int
    ) -> Self:
        """Checks the user's arguments against X's columns."""
        options = cls()
        if isinstance(weights, str):
            scales = (
                _checks.choice("penalty_weights", weights, ("standardized", "scaled")) == "scaled"
            )
            options = cls(standardized=not scales, scales_l1=scales, scales_l2=scales)
        elif weights is not None:
            options = cls(_by_column("penalty_weights", weights, columns, width))
        if bounds is None:
            return options
        low, high = (_by_column("coef_bounds", each, columns, width) for each in _sides(bounds))
        return replace(options, low=low, high=high)

    def factors(self, columns: Columns | None, width: int) -> Array | None:
        if self.weights is None:
            return None
        factors = _in_full(self.weights, 1.0, columns, width)
        if not (valid := np.isfinite(factors) & (factors >= 0)).all():
            raise ValueError(
                f"penalty_weights is {factors[valid.argmin()]:g} for "
                f"{_title(int(valid.argmin()), columns)}, but must be finite and at least 0"
            )
        return factors

    def bounds(self, columns: Columns | None, width: int) -> tuple[Array, Array] | None:
        if self.low is None or self.high is None:
            return None
        low = _in_full(self.low, -np.inf, columns, width)
        high = _in_full(self.high, np.inf, columns, width)
        if not (valid := (low <= high) & (low < np.inf) & (high > -np.inf)).all():
            j = int(valid.argmin())
            raise ValueError(
                f"coef_bounds is ({low[j]:g}, {high[j]:g}) for {_title(j, columns)}, but must be "
                "(low, high) with low ≤ high and no NaN; None is no bound"
            )
        return (low, high) if np.isfinite([low, high]).any() else None


def _sides(bounds: Data) -> tuple[Data, Data]:
    """The low and the high bounds, each in any form that `_by_column` takes."""
    if not isinstance(bounds, Mapping):
        low, high = _checks.pair("coef_bounds", bounds, "(low, high), or a dict of them by name")
        if isinstance(low, tuple) and len(low) == 2:
            raise ValueError(
                "coef_bounds takes (low, high), not a pair for each column. Pass two arrays, "
                "or a dict of pairs by name"
            )
        require_one_reading("coef_bounds", bounds, "a dict by name or number, of {pairs}")
        return _or_unbounded(low, -np.inf), _or_unbounded(high, np.inf)
    pairs = {k: _checks.pair(f"coef_bounds[{k!r}]", v, "(low, high)") for k, v in bounds.items()}
    return (
        {name: _or_unbounded(low, -np.inf) for name, (low, _) in pairs.items()},
        {name: _or_unbounded(high, np.inf) for name, (_, high) in pairs.items()},
    )


def _or_unbounded(side: Data, infinity: float) -> Data:
    if isinstance(side, list | tuple):
        return [infinity if each is None else each for each in side]
    return infinity if side is None else side


def _by_column(name: str, given: Data, columns: Columns | None, width: int) -> ByColumn:
    if isinstance(given, Mapping) or _is_labelled(given, columns, width):
        places = _places(columns, width)
        entries = tuple((as_label(key), _number(f"{name}[{key!r}]", v)) for key, v in given.items())
        for key, _ in entries:
            if key not in places:
                known = f"{list(columns.names)!r:.200}" if columns else f"0 to {width - 1}"
                raise ValueError(f"{name} names {key!r}, but the columns of X are {known}")
        return entries
    values = as_floats(name, given, np.float64).copy()
    if not values.ndim or (values.shape == (width,) and not columns):
        return values
    for names in (columns.coded_names, columns.names) if columns else ():
        if values.shape == (len(names),):
            return tuple(zip(names, values.tolist(), strict=True))
    counts = f"{len(columns.names)} columns, coded as {width}" if columns else f"{width} columns"
    raise ValueError(f"{name} has shape {values.shape}, but X has {counts}")


def _is_labelled(given: Data, columns: Columns | None, width: int) -> bool:
    """A pandas Series is read by its labels, unless X cannot have them and they only count, or
    name the columns of an array."""
    if not hasattr(given, "items"):
        return False
    labels, places = [as_label(label) for label, _ in given.items()], _places(columns, width)
    if all(label in places for label in labels):
        return True
    is_array = not (columns and columns.named)
    are_names = all(isinstance(label, str) for label in labels)
    return not (labels == list(range(len(labels))) or (is_array and are_names))


def _number(name: str, given: Data) -> float:
    value = as_floats(name, given, np.float64)
    if value.ndim:
        raise TypeError(f"{name} must be a number, not {given!r:.80}")
    return float(value)


def _places(columns: Columns | None, width: int) -> Mapping[Label, int | slice] | range:
    """The coded columns that each name covers. An array's columns go by their numbers."""
    if not columns:
        return range(width)
    return {name: j for j, name in enumerate(columns.coded_names)} | columns.spans


def _in_full(given: ByColumn, default: float, columns: Columns | None, width: int) -> Array:
    if isinstance(given, np.ndarray):
        if not given.ndim:
            return np.full(width, given)
        return np.pad(given, (0, width - len(given)), constant_values=default)  # for indicators
    values, places = np.full(width, default), _places(columns, width)
    # A level's own entry overrides its category's. A level that this coding lacks has no place.
    of_columns = columns.spans if columns else {}
    for name, value in sorted(given, key=lambda entry: entry[0] not in of_columns):
        if name in places:
            values[int(name) if isinstance(places, range) else places[name]] = value
    return values


def _title(column: int, columns: Columns | None) -> str:
    return f"column {columns.coded_names[column]!r}" if columns else f"column {column}"
