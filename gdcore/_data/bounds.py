"""Bounds on two parameters, which (low, high) and SciPy's pair for each both spell as 2 x 2."""

from collections.abc import Mapping

import numpy as np

from gdcore._data.arrays import as_floats
from gdcore._data.containers import contents_of
from gdcore._types import Data


def is_scalar(given: Data) -> bool:
    """None counts."""
    return contents_of(given) is None and getattr(given, "shape", ()) == ()


def are_pairs(bounds: Data, count: int) -> bool:
    """Whether they are so many pairs of numbers."""

    def has_length(given: Data, length: int) -> bool:
        is_sequence = hasattr(given, "__len__") and not isinstance(given, Mapping)
        return is_sequence and not is_scalar(given) and len(given) == length

    return has_length(bounds, count) and all(
        has_length(pair, 2) and all(map(is_scalar, pair)) for pair in bounds
    )


def require_one_reading(name: str, bounds: Data, pairs_spelling: str) -> None:
    """`pairs_spelling` is formatted with the `pairs`, and with their `low` and `high` sides."""
    is_tuple = isinstance(bounds, tuple)
    if not are_pairs(bounds, 2) or (is_tuple and all(hasattr(side, "shape") for side in bounds)):
        return
    given, absent = as_floats(name, list(bounds), np.float64), np.array([[-np.inf], [np.inf]])
    as_sides, as_pairs = (np.where(np.isnan(each), absent, each) for each in (given, given.T))
    are_valid = all((low <= high).all() for low, high in (as_sides, as_pairs))
    # As pairs, ([0, 0], [1, 1]) would leave nothing to minimize.
    is_box = is_tuple and np.array_equal(*as_pairs)
    if are_valid and not is_box and not np.array_equal(as_sides, as_pairs):
        low, high = as_pairs.tolist()
        spelled = pairs_spelling.format(low=low, high=high, pairs=[*zip(low, high, strict=True)])
        sides = "(np.array({}), np.array({}))".format(*as_sides.tolist())
        frozen = ", under which every parameter would be frozen" * np.array_equal(*as_sides)
        raise ValueError(
            f"{name} is ambiguous. For (low, high){frozen}, pass {sides}. For a pair on each "
            f"parameter, pass {spelled}"
        )
