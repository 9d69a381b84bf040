"""Estimates of the Hessian, from cheap to exact. Each solves H d = g for d."""

import numpy as np

from gdcore._solvers.linear.passes import Sample
from gdcore._solvers.linear.problem import EPS, Problem
from gdcore._types import Array

# Added to the Hessian's unit diagonal: above its rounding errors, so Cholesky succeeds.
DAMPING = 1e-11


def complete_diagonal(problem: Problem, diagonal: Array) -> Array:
    """The data's curvature by column, with the penalty's, and never zero."""
    unseen = diagonal == 0
    typical = max(diagonal[:, -1].mean(), 1e-100) * problem.spread
    diagonal = np.maximum(diagonal, 1e-24 * typical) + problem.l2 * problem.penalized
    # Where no row has shown any, the next row to do so must not cause a huge step.
    diagonal = np.where(unseen, diagonal + 1e-3 * typical, diagonal)
    return np.where(problem.live, diagonal, 1.0)


class Diagonal:
    """Each column's own curvature, once it is centred: standardization, in effect."""

    def __init__(self, problem: Problem, raw: Array, width: float) -> None:
        if raw[:, :-1].any():
            first, second = problem.passes.diagonal(raw, width, problem.shift)
        else:  # the rows' curvatures are alike, so this needs no pass
            level = problem.passes.mean_curvature(raw, width)[:, None]
            first, second = level * problem.mean, level * problem.spread
        self.centre = np.zeros(problem.shape)
        if problem.facts.intercept:
            self.centre = first / np.maximum(first[:, -1:], 1e-300) * problem.penalized
        spread = np.maximum(second - first * self.centre, 1e-8 * second)
        self.diagonal = complete_diagonal(problem, spread)
        self.inverse = problem.live / self.diagonal

    def solve(self, gradient: Array, free: Array | None = None) -> Array:
        """With `free`, only the entries that it marks may move."""
        step: Array = gradient[:, -1:] * self.centre
        np.subtract(gradient, step, out=step)
        self._divide(step)
        if free is not None:
            step *= free
        step[:, -1] -= list(map(np.dot, step, self.centre))
        return step

    def _divide(self, gradient: Array) -> None:
        gradient *= self.inverse


def cholesky(matrix: Array, least: float = DAMPING) -> Array:
    """The upper factor of a matrix of unit diagonal, damped until it has one."""
    from scipy.linalg import lapack

    for damping in (least, *DAMPING * 100.0 ** np.arange(7)):
        damped = matrix.copy()
        damped.reshape(-1)[:: len(matrix) + 1] += damping
        factor, failed = lapack.dpotrf(damped.T, clean=False, overwrite_a=True)
        if not failed:
            break
    return np.asarray(factor)


def cholesky_solve(factor: Array, vector: Array) -> Array:
    from scipy.linalg import blas

    return np.asarray(blas.dtrsv(factor, blas.dtrsv(factor, vector, trans=1)))


def _sample(problem: Problem, rows: int, columns: Array | None) -> Sample:
    inverse_spread = problem.live / np.where(problem.live, problem.spread, 1.0)
    return Sample(rows / problem.facts.rows, inverse_spread, columns)


def _blur(problem: Problem) -> Array:
    """For each column, a share of its curvature that is well above what X's rounding makes up.

    Columns that agree but for their rounding offer a gain that needs weights too large to hold.
    """
    blur = (300 * float(np.finfo(problem.facts.dtype).eps)) ** 2 * problem.square
    shares: Array = blur / np.where(problem.live, problem.spread, np.inf)
    return shares.clip(max=1e-4)


class Hessian:
    """The Hessian of about `rows` rows: whole if `coupled`, else a block a class.

    It covers only `columns`, if given. A number for `raw` is every row's curvature.
    Its blocks are scaled to a unit diagonal.
    """

    def __init__(
        self,
        problem: Problem,
        raw: Array | float,
        width: float,
        rows: int,
        coupled: bool,
        columns: Array | None = None,
    ) -> None:
        sample, form = _sample(problem, rows, columns), "whole" if coupled else "blocks"
        blocks = problem.passes.hessian(raw, width, problem.shift, sample, form)
        diagonals = np.einsum("kii->ki", blocks)
        self.columns = slice(None) if columns is None else columns
        covered = diagonals.reshape(problem.shape[0], -1)
        diagonal = covered[:, -1:] * problem.spread  # a guess, for the columns left out
        diagonal[:, self.columns] = covered
        self.diagonal = complete_diagonal(problem, diagonal)
        blur = _blur(problem)
        self.damping = (DAMPING + blur) * self.diagonal
        scale = problem.live / np.sqrt(self.diagonal)
        self.scale = scale[:, self.columns].reshape(diagonals.shape)
        blocks *= self.scale[:, :, None]
        blocks *= self.scale[:, None, :]
        diagonals[:] = 1 + np.resize(blur[self.columns], diagonals.shape)
        # With L1 it is parts of the matrix that are factored, as the zeros change.
        if not problem.l1 and len(blocks) == 1:
            blocks = cholesky(blocks[0]).T[None]
        elif not problem.l1:
            for block in blocks:
                block[:] = cholesky(block).T
        self.blocks = blocks

    def solve(self, gradient: Array) -> Array:
        """Both the gradient and the step have only the columns that it covers."""
        steps: Array = gradient.reshape(self.scale.shape) * self.scale
        for block, step in zip(self.blocks, steps, strict=True):
            step[:] = cholesky_solve(block.T, step)
        steps *= self.scale
        return steps.reshape(gradient.shape)


class Shared:
    """The classes' mean Hessian, which each takes in proportion to its own curvature.

    One basis makes both that and L2's part diagonal, so it serves every proportion.
    """

    def __init__(self, problem: Problem, raw: Array, rows: int) -> None:
        from scipy.linalg import eigh

        passes, sample = problem.passes, _sample(problem, rows, None)
        (matrix,) = passes.hessian(raw, 0.0, problem.shift, sample, "shared")
        level = passes.mean_curvature(raw, 0.0)[:, None] + 1e-300
        level = np.maximum(level / level.mean(), 1e-6)
        self.diagonal = complete_diagonal(problem, level * matrix.diagonal())
        (diagonal,) = complete_diagonal(problem, matrix.diagonal()[None])
        scale = problem.live / np.sqrt(diagonal)
        matrix *= scale
        matrix *= scale[:, None]
        np.fill_diagonal(matrix, 1 + DAMPING * len(matrix))
        ridge = np.diag(problem.l2 * problem.penalized * scale**2)
        shares, basis = eigh(ridge.T, matrix.T, overwrite_a=True, overwrite_b=True)
        shares = shares.clip(0, 1)
        basis *= scale[:, None]
        self.basis, self.values = basis, level * (1 - shares) + shares

    def solve(self, gradient: Array) -> Array:
        return np.asarray(gradient @ self.basis / self.values @ self.basis.T)


class Core(Diagonal):
    """`Diagonal`, with a Hessian for the fullest `columns`, whose interactions are the largest."""

    def __init__(
        self, problem: Problem, raw: Array, width: float, rows: int, columns: Array
    ) -> None:
        super().__init__(problem, raw, width)
        self.block = Hessian(problem, raw, width, rows, False, columns)
        self.centre[:, columns] = self.inverse[:, columns] = 0.0

    def _divide(self, gradient: Array) -> None:
        inside = self.block.solve(gradient[:, self.block.columns])
        super()._divide(gradient)
        gradient[:, self.block.columns] = inside


class Orthogonal:
    """The Hessian from a QR factorization of the rows, which keeps twice the digits.

    Directions that are within the rounding of X's own entries are left alone.
    """

    def __init__(self, problem: Problem, raw: Array, width: float) -> None:
        from scipy.linalg import svd

        triangles = problem.passes.triangles(raw, width, problem.shift)
        squares = np.einsum("kij,kij->kj", triangles, triangles)
        self.diagonal = complete_diagonal(problem, squares)
        unshifted = self.diagonal + squares[:, -1:] * problem.shift**2
        ridge = np.diag(np.sqrt(problem.l2) * problem.penalized)
        resolution = max(1e3 * EPS, float(np.finfo(problem.facts.dtype).eps))
        self.roots = []
        for triangle, scale in zip(triangles, problem.live / np.sqrt(unshifted), strict=True):
            _, values, vectors = svd(np.vstack([triangle, ridge]) * scale, full_matrices=False)
            keep = values > resolution * values[0]
            self.roots.append(vectors[keep] * scale / values[keep, None])

    def solve(self, gradient: Array) -> Array:
        return np.array([(root @ g) @ root for root, g in zip(self.roots, gradient, strict=True)])
