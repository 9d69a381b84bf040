"""The forms in which users give bounds, as one pair of arrays (low, high)."""

from collections.abc import Mapping

import numpy as np

from gdcore import _checks
from gdcore._data.arrays import as_floats
from gdcore._data.bounds import are_pairs, is_scalar, require_one_reading
from gdcore._data.nested import Branch
from gdcore._objectives.base import BaseObjective
from gdcore._types import Array, Data

Bounds = tuple[Array, Array]


def standard_bounds(bounds: Data, objective: BaseObjective) -> Data:
    """SciPy's forms and nested ones as (low, high). Anything else is left to `checked_bounds`."""
    if hasattr(bounds, "lb") or _are_pairs(bounds, objective):
        low, high = from_scipy(bounds, objective._size)
        return low.reshape(objective._shape), high.reshape(objective._shape)
    if bounds is not None and isinstance(objective._structure, Branch):
        return _from_nested(bounds, objective._structure)
    return bounds


def checked_bounds(bounds: object) -> Bounds:
    low, high = _checks.pair("bounds", bounds, "(low, high)")
    low, high = _limit("bounds", low, -np.inf).copy(), _limit("bounds", high, np.inf).copy()
    try:
        ordered = (low <= high) & (low < np.inf) & (high > -np.inf)
    except ValueError:
        raise ValueError(f"bounds have the shapes {low.shape} and {high.shape}") from None
    if not ordered.all():
        raise ValueError("bounds must be (low, high) with low ≤ high and no NaN; inf is no bound")
    return low, high


def from_scipy(bounds: Data, size: int) -> Bounds:
    """From a `scipy.optimize.Bounds`, or a (low, high) pair for each parameter."""
    if hasattr(bounds, "lb"):
        low, high = _limit("bounds", bounds.lb, -np.inf), _limit("bounds", bounds.ub, np.inf)
    else:
        low = as_floats("bounds", [-np.inf if each is None else each for each, _ in bounds], float)
        high = as_floats("bounds", [np.inf if each is None else each for _, each in bounds], float)
    if not {low.size, high.size} <= {1, size}:
        raise ValueError(f"bounds has {max(low.size, high.size)} entries, but x0 has {size}")
    return np.broadcast_to(low.ravel(), size), np.broadcast_to(high.ravel(), size)


def _limit(name: str, given: Data, absent: float) -> Array:
    return as_floats(name, absent if given is None else given, np.float64)


def _are_pairs(bounds: Data, objective: BaseObjective) -> bool:
    """Whether this is SciPy's list. Two pairs are that if they cannot be (low, high)."""
    if not are_pairs(bounds, objective._size):
        return False
    if objective._size != 2:
        return True
    low, high = as_floats("bounds", list(bounds))  # None becomes NaN
    if not (low <= high).all() and not isinstance(objective._structure, Branch):
        # A tuple of two lists or arrays is (low, high) with a mistake, and is refused as that.
        return not isinstance(bounds, tuple) or isinstance(bounds[0], tuple)
    require_one_reading("bounds", bounds, "scipy.optimize.Bounds({low}, {high})")
    return False


def _from_nested(bounds: Data, structure: Branch) -> Bounds:
    """From (low, high), each nested as x is; or from a dict with such a pair under each key."""
    if isinstance(bounds, Mapping):
        low, high = _side(bounds, 0), _side(bounds, 1)
    else:
        low, high = _checks.pair("bounds", bounds, "(low, high)")
    return (
        _spread("the lower bounds", low, structure, -np.inf),
        _spread("the upper bounds", high, structure, np.inf),
    )


def _side(bounds: Data, side: int) -> Data:
    if isinstance(bounds, Mapping):
        return {key: _side(item, side) for key, item in bounds.items()}
    return None if bounds is None else _checks.pair("bounds", bounds, "(low, high)")[side]


def _spread(name: str, given: Data, structure: Branch, absent: float) -> Array:
    """A number or None may stand for a whole container."""
    limits = []
    for label, item, leaf in structure.pair_up(name, given, is_scalar):
        limit = _limit(label, item, absent)
        try:
            limits.append(np.broadcast_to(limit, leaf.shape).ravel())
        except ValueError:
            raise ValueError(f"{label} has shape {limit.shape}, but x has {leaf.shape}") from None
    return np.concatenate(limits)
