"""The forms in which users give bounds, as one pair of arrays (low, high)."""

from collections.abc import Mapping

import numpy as np

from gdcore import _checks
from gdcore._data.arrays import as_floats
from gdcore._data.containers import contents_of
from gdcore._data.nested import Branch
from gdcore._errors import warn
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
    if _reads_as_two_pairs(bounds, low, high):
        reading = (
            f"bounds is ambiguous. It is read as (low, high), with low={low.tolist()} and "
            f"high={high.tolist()}, and not as SciPy's pair for each parameter"
        )
        remedy = "Pass scipy.optimize.Bounds, or two arrays: (np.array(lows), np.array(highs))"
        if np.array_equal(low, high):
            raise ValueError(f"{reading}, so every parameter would be frozen. {remedy}")
        warn(f"{reading}. {remedy}")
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


def _is_scalar(given: Data) -> bool:
    """None counts."""
    return contents_of(given) is None and getattr(given, "shape", ()) == ()


def _is_pair_of_scalars(given: Data) -> bool:
    if _is_scalar(given) or isinstance(given, Mapping) or not hasattr(given, "__len__"):
        return False
    return len(given) == 2 and all(map(_is_scalar, given))


def _are_pairs(bounds: Data, objective: BaseObjective) -> bool:
    """Whether this is SciPy's list. Two pairs are that only if they cannot be (low, high)."""
    if _is_scalar(bounds) or isinstance(bounds, Mapping) or len(bounds) != objective._size:
        return False
    if not all(map(_is_pair_of_scalars, bounds)):
        return False
    if len(bounds) != 2:
        return True
    is_tree = isinstance(objective._structure, Branch)
    if is_tree or (isinstance(bounds, tuple) and not isinstance(bounds[0], tuple)):
        return False
    low, high = as_floats("bounds", list(bounds))  # None becomes NaN
    return not (low <= high).all()


def _reads_as_two_pairs(bounds: object, low: Array, high: Array) -> bool:
    """Whether the bounds look like SciPy's for two parameters, and would mean something else."""
    if not (low.shape == high.shape == (2,) and low[0] <= low[1] and high[0] <= high[1]):
        return False
    if low[1] == high[0]:  # both readings agree
        return False
    if not isinstance(bounds, tuple) or isinstance(bounds[0], tuple):
        return True
    # A tuple of two lists is the documented form, but nobody writes one to freeze everything.
    return isinstance(bounds[0], list) and np.array_equal(low, high)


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
    for label, item, leaf in structure.pair_up(name, given, _is_scalar):
        limit = _limit(label, item, absent)
        try:
            limits.append(np.broadcast_to(limit, leaf.shape).ravel())
        except ValueError:
            raise ValueError(f"{label} has shape {limit.shape}, but x has {leaf.shape}") from None
    return np.concatenate(limits)
