"""The inverse of a Hessian, with its digits right or not at all."""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from gdcore._objectives.second_order import equilibrate
from gdcore._types import Array

# The largest relative error that an entry of the Hessian may be magnified to in the inverse.
_TOLERATED = 0.01


def inverse(hessian: Array, precision: float, names: Sequence[str]) -> Array:
    """`precision` is the relative error of the entries, and `names` has one for each parameter."""
    from scipy.linalg import cho_solve
    from scipy.linalg.lapack import dpotrf

    require_finite(hessian)
    hessian = hessian.copy()
    scale = equilibrate(hessian)
    factor, failed = dpotrf(hessian, lower=True, overwrite_a=True)
    if failed:
        refuse_hessian(names[failed - 1])
    matrix: Array = cho_solve((factor, True), np.eye(len(hessian)), overwrite_b=True)
    # These variance inflation factors show a near dependence that no single pivot need show.
    inflated = np.flatnonzero(np.diagonal(matrix) * precision > _TOLERATED)
    if len(inflated):
        refuse_hessian(names[inflated[-1]])
    matrix /= scale
    matrix /= scale[:, None]
    return matrix


def require_finite(hessian: Array) -> None:
    if not np.isfinite(hessian).all():
        raise ValueError("the Hessian is not finite at x")


def refuse_hessian(parameter: str) -> NoReturn:
    raise ValueError(
        f"the Hessian is not positive definite to working precision, at {parameter}: "
        "x is not a minimum, or the parameters are not all determined, as when a column is a "
        "combination of others; drop such a column, or add l2"
    )
