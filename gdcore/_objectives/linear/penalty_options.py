"""`penalty_weights` and `coef_bounds`: from what users say of their columns to a `Penalty`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

import numpy as np

from gdcore import _checks
from gdcore._data.arrays import as_floats
from gdcore._data.moments import Moments
from gdcore._data.tables import Columns, Label, as_label
from gdcore._penalty import Penalty
from gdcore._storage import storable
from gdcore._types import Array, Data

PenaltyWeights: TypeAlias = Data | Mapping[Label, float] | Literal["standardized"] | None
CoefBounds: TypeAlias = tuple[Data, Data] | Mapping[Label, tuple[float | None, float | None]] | None

# One number for all the columns, an array with one for each, or numbers by name. A table's are
# kept by name, since another coding of it has its levels in other places.
ByColumn: TypeAlias = Array | tuple[tuple[Label, float], ...]

_ROUNDING = 1e-15  # a spread this small beside the mean is no spread


@storable("penalty_options", "weights standardized low high")
@dataclass(frozen=True, eq=False)
class PenaltyOptions:
    weights: ByColumn | None = None
    standardized: bool = False
    low: ByColumn | None = None
    high: ByColumn | None = None

    @classmethod
    def read(
        cls, weights: PenaltyWeights, bounds: CoefBounds, columns: Columns | None, width: int
    ) -> Self:
        """Checks the user's arguments against X's columns."""
        options = cls()
        if isinstance(weights, str):
            _checks.choice("penalty_weights", weights, ("standardized",))
            options = cls(standardized=True)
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


def standardized(penalty: Penalty, moments: Moments, intercept: bool) -> Penalty:
    """The penalty that columns of unit variance would give, on coefficients in the user's units."""
    variance, mean = moments.require_finite().variance, moments.mean
    # A constant column adds nothing to an intercept, so any penalty holds it at zero. Without an
    # intercept it takes that part, and goes free.
    of_constant = np.where(mean**2 > 0, mean**2 * intercept, 1.0)
    variance = np.where(variance > (_ROUNDING * mean) ** 2, variance, of_constant)
    return replace(penalty, l2_factors=variance, l1_factors=np.sqrt(variance))


def _sides(bounds: Data) -> tuple[Data, Data]:
    """The low and the high bounds, each in any form that `_by_column` takes."""
    if not isinstance(bounds, Mapping):
        low, high = _checks.pair("coef_bounds", bounds, "(low, high), or a dict of them by name")
        if isinstance(low, tuple) and len(low) == 2:
            raise ValueError(
                "coef_bounds takes (low, high), not a pair for each column. Pass two lists, "
                "or a dict of pairs by name"
            )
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
    # A pandas Series is read by its labels if they are names, whatever their order.
    is_labelled = hasattr(given, "items") and all(isinstance(key, str) for key, _ in given.items())
    if isinstance(given, Mapping) or (is_labelled and columns):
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
