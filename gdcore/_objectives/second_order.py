"""The Hessian of any objective, from the best source that it has."""

import numpy as np

from gdcore import _limits
from gdcore._data.arrays import as_floats
from gdcore._data.containers import contents_of
from gdcore._data.nested import Branch
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.differences import Point, difference_hessian
from gdcore._objectives.linear import Linear
from gdcore._objectives.linear.variables import linear_hessian
from gdcore._types import Array

_MATRICES = 4  # held at once: the Hessian, its factors and LAPACK's workspace
_SUMMED_EPS = 16 * float(np.finfo(np.float64).eps)  # of a sum over rows, in float64


def require_smooth(objective: BaseObjective, purpose: str, remedy: str) -> None:
    if objective._dropout:
        raise ValueError(f"{purpose} would ignore dropout; {remedy}")
    if objective._penalty.l1 or not objective._smooth:
        kink = "l1" if objective._penalty.l1 else objective._kink
        raise ValueError(f"{purpose} needs a smooth objective, but {kink} has a kink; {remedy}")


def require_room_for_hessian(objective: BaseObjective, remedy: str) -> None:
    size = objective._size
    _limits.require_memory(8 * _MATRICES * size**2, f"a Hessian of {size:,} parameters", remedy)


def hessian_at(objective: BaseObjective, point: Point) -> Array:
    """A new, symmetric float64 matrix."""
    if isinstance(objective, Linear):
        return linear_hessian(objective, point.x)
    if not objective._hessian:
        return difference_hessian(objective, point)
    size, shape = objective._size, objective._shape
    given = objective._hessian(objective._shaped(point.x.copy()))
    if isinstance(objective._structure, Branch) and contents_of(given):
        given = objective._structure.join_blocks("the Hessian", given)
    given = given.toarray() if hasattr(given, "toarray") else given
    matrix = as_floats("the Hessian", given, np.float64)
    if matrix.shape not in ((size, size), shape * 2) and not matrix.size == size == 1:
        raise ValueError(f"the Hessian has shape {matrix.shape}, but should have {size, size}")
    matrix = matrix.reshape(size, size) / 2
    return matrix + matrix.T


def hessian_precision(objective: BaseObjective) -> float:
    """The relative error of the entries that `hessian_at` gives."""
    if isinstance(objective, Linear):
        return _SUMMED_EPS
    eps = float(np.finfo(objective._dtype).eps)
    return eps if objective._hessian else eps ** (2 / 3)


def equilibrate(hessian: Array, stand_in: Array | float = 1.0) -> Array:
    """Scale a Hessian in place to a unit diagonal, and return each parameter's scale.

    That is the square root of its curvature or, where it has none, of `stand_in`.
    """
    diagonal = np.abs(np.diagonal(hessian))
    scale: Array = np.sqrt(np.where(diagonal > 0, diagonal, stand_in))
    hessian /= scale
    hessian /= scale[:, None]
    return scale
