"""Newton steps for few rows and many columns, from a matrix of rows by rows.

This alone needs all the rows in one place. Where they are not, the plan does without it.
"""

from typing import Any

import numpy as np

from gdcore._solvers.linear.metrics import cholesky, cholesky_solve, complete_diagonal
from gdcore._solvers.linear.problem import Problem
from gdcore._types import Array

ENTRIES_AT_ONCE = 2**20


def _row_products(X: Any, rows: Any, shift: Array, scale: Array) -> Array:
    """A Aᵀ, where A is those rows of X, shifted, with a column of ones, and scaled."""
    total = np.full((len(rows), len(rows)), scale[-1] ** 2)
    sparse = not isinstance(X, np.ndarray)
    full = np.flatnonzero(shift[:-1] if sparse else np.ones(X.shape[1]))
    for part in np.array_split(full, len(rows) * len(full) // ENTRIES_AT_ONCE + 1):
        A = X[:, part][rows].toarray() if sparse else X[np.ix_(rows, part)]
        A = (A - shift[part]) * scale[part]
        total += A @ A.T
    if sparse:
        for part in np.array_split(np.flatnonzero(shift[:-1] == 0), X.nnz // ENTRIES_AT_ONCE + 1):
            A = X[:, part][rows].astype(np.float64)
            A.data *= scale[part][A.indices]
            total += (A @ A.T).toarray()
    return total


class RowSpace:
    """(D + AᵀA)⁻¹ = D⁻¹ - D⁻¹Aᵀ(I + A D⁻¹Aᵀ)⁻¹A D⁻¹ for each output, by Woodbury's identity.

    A is the rows, weighted by the roots of their curvatures, and D is L2's diagonal, damped.
    """

    def __init__(self, problem: Problem, raw: Array, width: float) -> None:
        self.problem, passes = problem, problem.passes
        self.diagonal = complete_diagonal(problem, passes.diagonal(raw, width, problem.shift)[1])
        # The identity subtracts numbers as large as columns / damping from each other.
        self.damping = 1e-13 * problem.shape[1] * self.diagonal.mean(axis=0)
        self.inverse = problem.live / (self.damping + problem.l2 * problem.penalized)
        curvature = passes.weighted_curvature(raw, width)
        self.rows = np.flatnonzero(curvature.any(axis=0))
        products = _row_products(passes.X, self.rows, problem.shift, np.sqrt(self.inverse))
        curvature = curvature[:, self.rows]
        self.scales = np.sqrt(curvature / (1 + curvature * products.diagonal()))
        self.factors = []
        for scale in self.scales:
            matrix = products * scale * scale[:, None]
            np.fill_diagonal(matrix, 1.0)
            self.factors.append(cholesky(matrix, 0.0))

    def solve(self, gradient: Array) -> Array:
        problem = self.problem
        step: Array = gradient * self.inverse
        if not len(self.rows):
            return step
        scores = problem.passes.multiply(problem.to_raw(step))[:, self.rows] * self.scales
        factors = np.array(list(map(cholesky_solve, self.factors, scores))) * self.scales
        step -= problem.passes.combine(problem.shift, self.rows, factors) * self.inverse
        return step
