"""The inverse of a Hessian, with its digits right or not at all.

Forming a Hessian squares the columns' condition number, which leaves no digit for, say, seven
powers of one variable. A column that the others nearly explain is therefore replaced by its
residual on them, and the rows are summed again: block Gram-Schmidt, with reorthogonalization.
"""

from collections.abc import Callable, Sequence
from typing import NoReturn

import numpy as np

from gdcore._objectives.second_order import equilibrate
from gdcore._types import Array, Matrix

# A column is replaced if the others leave less than this share of its curvature unexplained.
_WEAK = 1e-6
# The largest relative error that an entry of the Hessian may be magnified to in the inverse.
_TOLERATED = 0.01
# Below this share of a combination's largest term, a column is not named as a part of it.
_NEGLIGIBLE = 1e-6
_MOST_NAMED = 5


def inverse(hessian: Array, precision: float, describe: Callable[[int], str]) -> Array:
    """`precision` is the relative error of the entries, and `describe` names a parameter."""
    from scipy.linalg import cho_solve
    from scipy.linalg.lapack import dpotrf

    require_finite(hessian)
    hessian = hessian.copy()
    scale = equilibrate(hessian)
    factor, failed = dpotrf(hessian, lower=True, overwrite_a=True)
    if failed:
        _refuse(describe(failed - 1))
    matrix: Array = cho_solve((factor, True), np.eye(len(hessian)), overwrite_b=True)
    # These variance inflation factors show a near dependence that no single pivot need show.
    inflated = np.flatnonzero(np.diagonal(matrix) * precision > _TOLERATED)
    if len(inflated):
        _refuse(describe(inflated[-1]))
    matrix /= scale
    matrix /= scale[:, None]
    return matrix


def require_finite(hessian: Array) -> None:
    if not np.isfinite(hessian).all():
        raise ValueError("the Hessian is not finite at x")


def _refuse(parameter: str) -> NoReturn:
    raise ValueError(
        f"the Hessian is not positive definite to working precision, at {parameter}: "
        "x is not a minimum, or the parameters are not all determined, as when a column is a "
        "combination of others; drop such a column, or add l2"
    )


class UnidentifiedError(ValueError):
    """Some combinations of the columns change no score."""

    # For each column that is to blame, such a combination with 1 of it, and none of the others.
    shifts: dict[int, Array]


class Basis:
    """Combinations of the columns, at first the `kept` ones themselves, each of which is named."""

    def __init__(
        self, names: Sequence[str], kept: Array, resolution: float, intercept: bool
    ) -> None:
        """A combination whose length is below `resolution` of its terms' is taken for zero."""
        from scipy.sparse import csc_array, identity

        self.matrix: Matrix = csc_array(identity(len(names)))[:, kept]
        self.lengths = np.empty(0)  # of the columns, under the Hessian
        self._names, self._kept = names, kept
        self._resolution, self._intercept = resolution, intercept

    def improve(self, gram: Array) -> bool:
        """Given the Hessian in this basis, replaces the weak columns, if there are any."""
        from scipy.linalg import cho_solve
        from scipy.linalg.lapack import dpstrf
        from scipy.sparse import csc_array

        require_finite(gram)
        self._require_curvature(np.diagonal(gram))
        gram = gram.copy()
        scale = equilibrate(gram)
        factor, pivots, rank, _ = dpstrf(gram, tol=_WEAK, lower=True)
        if rank == len(gram):
            return False
        strong, weak = np.split(pivots - 1, [rank])
        explained = cho_solve((factor[:rank, :rank], True), gram[np.ix_(strong, weak)])
        explained *= scale[weak] / scale[strong, None]
        where = strong.repeat(len(weak)), np.tile(weak, rank)
        self.matrix -= self.matrix @ csc_array((explained.ravel(), where), gram.shape)
        return True

    def _require_curvature(self, curvature: Array) -> None:
        if not len(self.lengths):
            self.lengths = self.matrix @ np.sqrt(np.abs(curvature))
        rounding = (self._resolution * (self.lengths @ abs(self.matrix))) ** 2
        lacking = np.flatnonzero(curvature <= rounding)
        if not len(lacking):
            return
        if (is_negative := curvature < -rounding).any():
            _refuse(self._names[self._kept[is_negative.argmax()]])
        combinations = self.matrix[:, lacking].toarray()
        lengths = np.where(self.lengths > 0, self.lengths, 1)
        terms = lengths * np.abs(combinations[:, 0])
        parts = np.flatnonzero(terms > _NEGLIGIBLE * terms.max()).tolist()
        if self._intercept and parts[-1] == len(terms) - 1:  # it is not the one to blame
            parts.insert(0, parts.pop())
        *others, last = (self._names[j] for j in parts)
        cause = "it is zero in every row that has weight, or it has no finite optimum"
        if others:
            more = f" and {len(others) - _MOST_NAMED} more" if len(others) > _MOST_NAMED else ""
            listed = ", ".join(others[:_MOST_NAMED])
            cause = f"to working precision it is a combination of others: {listed}{more}"
        error = UnidentifiedError(f"{last} cannot be identified, as {cause}. Drop it, or add l2")
        error.shifts = _shifts(combinations, lengths, self._intercept)
        raise error


def _shifts(combinations: Array, lengths: Array, intercept: bool) -> dict[int, Array]:
    """By Gauss-Jordan elimination, which blames the last column that it can, as R does."""
    table = (combinations * lengths[:, None]).T
    candidates = np.roll(np.arange(len(lengths)), int(intercept))
    blamed = []
    for number, row in enumerate(table):
        row[np.abs(row) <= _NEGLIGIBLE**2 * np.abs(row).max()] = 0
        column = candidates[np.abs(row[candidates]) > _NEGLIGIBLE * np.abs(row).max()][-1]
        row /= row[column]
        table -= np.outer(table[:, column] * (np.arange(len(table)) != number), row)
        blamed.append(int(column))
    return {j: row * lengths[j] / lengths for j, row in zip(blamed, table, strict=True)}
