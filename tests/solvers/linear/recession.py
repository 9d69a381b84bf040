"""Decides by a linear program whether a problem has a finite optimum.

A convex problem has none exactly if some direction, which the bounds allow and the penalties spare,
makes no row worse and some row better for ever.
"""

import numpy as np
from scipy import optimize

from tests.solvers.linear.active_set import Uncertified
from tests.solvers.linear.long_double import typical

SLACK = 1e-9  # of a row's change, relative to its terms


class Cone:
    """The directions d along which nothing gets worse: `rising` d ≥ 0 and `fixed` d = 0."""

    def __init__(self, exact, size_of=typical):
        """`size_of` gives a column's unit from the sizes of its entries."""
        self._exact, y = exact, exact.y[:, 0]
        movable = (exact.l2 + exact.l1 == 0) & np.isinf([exact.low, exact.high]).any(axis=0)
        design, self._to_x = _standardized(exact, movable, size_of)
        rows = design[:, 0]
        match exact.problem.loss:
            case "softmax":
                own = design[np.arange(len(y)), y.astype(int)]
                rising, fixed = (own[:, None] - design).reshape(-1, exact.size), rows[:0]
            case "logistic" | "hinge" | "squared_hinge":
                rising, fixed = np.vstack([rows[y == 1], -rows[y == 0]]), rows[(y > 0) & (y < 1)]
            case "poisson" | "tweedie":
                rising, fixed = -rows[y == 0], rows[y != 0]
            case _:
                rising, fixed = rows[:0], rows
        walls = [self._to_x[np.isfinite(exact.low)], -self._to_x[np.isfinite(exact.high)]]
        self._movable = movable
        self._rising, self._fixed, self._walls = (
            _unit_rows(part[:, movable]) for part in (rising, fixed, np.vstack(walls))
        )

    def improves_for_ever(self, intercepts_only=False):
        allowed = ~self._exact.is_coef[self._movable] | (not intercepts_only)
        if not (len(self._rising) and allowed.any()):
            return False
        direction = self._furthest(self._rising.sum(axis=0), allowed)
        if direction is None:
            return False
        # The solver has tolerances, so its direction is checked row by row.
        for rows in (self._rising, self._walls, self._fixed, -self._fixed):
            if (rows @ direction < -SLACK * (np.abs(rows) @ np.abs(direction))).any():
                return False
        return bool((self._rising @ direction > 1e-6).any())

    def moves(self, column):
        """Whether some direction changes a coefficient of this column of X."""
        exact = self._exact
        places = np.arange(exact.problem.outputs) * exact.columns + column
        units = np.eye(exact.size)[places][:, self._movable]
        return any(
            self._furthest(sign * unit, True) is not None for unit in units for sign in (1, -1)
        )

    def _furthest(self, goal, allowed):
        """The direction within the unit box that has the most of `goal`, or None if that is 0."""
        limits = np.ones(len(goal)) * allowed
        inequalities = np.vstack([self._rising, self._walls])
        found = optimize.linprog(
            -goal,
            -inequalities,
            np.zeros(len(inequalities)),
            self._fixed,
            np.zeros(len(self._fixed)),
            np.c_[-limits, limits],
        )
        if not found.success:
            raise Uncertified(f"the linear program fails: {found.message}")
        return np.where(np.abs(found.x) > 1e-12, found.x, 0) if found.fun < -1e-7 else None


def _standardized(exact, movable, size_of):
    """The design in variables of about unit size, and the matrix from those to x."""
    outputs, columns = exact.problem.outputs, exact.columns
    X, to_x = exact.design[:, 0, :columns], np.eye(exact.size)
    design = exact.design.copy()
    for k in range(outputs):
        own, intercept = slice(k * columns, (k + 1) * columns), outputs * columns + k
        if exact.problem.intercept and movable[intercept]:
            centres = np.quantile(X, 0.5, axis=0, method="lower")
            design[:, k, own] -= centres
            to_x[intercept, own] = -centres
    sizes = np.abs(design).reshape(-1, exact.size).T
    scales = [size_of(column) or 1 for column in sizes]
    return design / scales, to_x / scales


def _unit_rows(rows):
    sizes = np.abs(rows).max(axis=1, initial=0)
    return rows[sizes > 0] / sizes[sizes > 0, None]
