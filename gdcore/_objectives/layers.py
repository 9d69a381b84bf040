"""A fitted model's weights, and the scores that they give."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from gdcore._binding.core import network_scores
from gdcore._data.sparse import is_sparse
from gdcore._types import Array, Data, DType, Matrix

_MANY_ENTRIES, _FEW_OUTPUTS = 2**18, 4


def _logistic(z: Array) -> Array:
    from scipy.special import expit

    return np.asarray(expit(z, out=z))


# In the order of their numbers in an exported model. Each may overwrite its argument.
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": lambda z: np.maximum(z, 0, out=z),
    "tanh": lambda z: np.tanh(z, out=z),
    "logistic": _logistic,
}


class Layers(NamedTuple):
    """A linear model has one layer, and no activation."""

    coefs: Sequence[Array]  # each of shape (units, inputs)
    intercepts: Sequence[Array]
    activation: str = ""  # after each layer but the last

    @property
    def shows_gaps(self) -> bool:
        """Whether a row with a NaN or an infinity is sure to have one among its scores."""
        return not self.activation and bool(self.coefs[0].all())  # a BLAS may skip a zero

    def for_sparse_blocks(self, dtype: DType) -> Self:
        """With the first weights in the type and order that SciPy would copy for each block."""
        first, *others = self.coefs
        first = np.asfortranarray(first, np.result_type(first, dtype))
        return self._replace(coefs=[first, *others])

    def scores(self, matrix: Matrix, threads: int | None = None) -> Array:
        """A vector if there is one output. `threads` is for enough rows to repay the kernels."""
        is_dense = isinstance(matrix, np.ndarray) and len(matrix)
        repays = is_dense if self.activation else suits_kernels(matrix, len(self.coefs[0]))
        if threads is not None and repays:
            sums = self.kernel_scores(matrix, threads)
        else:
            sums = weighted_sums(matrix, self.coefs[0], self.intercepts[0])
            for layer in range(1, len(self.coefs)):
                sums = ACTIVATIONS[self.activation](sums) @ self.coefs[layer].T
                sums += self.intercepts[layer]
        return sums if sums.shape[1] > 1 else sums[:, 0]

    def kernel_scores(self, matrix: Matrix, threads: int) -> Array:
        """As (rows, outputs), for an array or a CSR matrix with a row or more."""
        dtype = np.result_type(matrix.dtype, self.coefs[0].dtype)
        coefs, intercepts = ([np.require(a, dtype, ("C", "A")) for a in each] for each in self[:2])
        if is_sparse(matrix):
            matrix = matrix.astype(dtype, copy=False)
        else:
            matrix = np.require(matrix, dtype, ("C", "A"))
        return network_scores(matrix, coefs, intercepts, self.activation or "relu", threads)


def suits_kernels(matrix: Matrix, outputs: int) -> bool:
    """Whether a linear model's scores of sparse rows gain from the threads, which SciPy lacks.

    The kernels read a row once for each output, so they lose with many.
    """
    is_large = is_sparse(matrix) and matrix.nnz > max(_MANY_ENTRIES, matrix.shape[1])
    return is_large and outputs <= _FEW_OUTPUTS


def weighted_sums(matrix: Matrix, coef: Array, intercept: Data) -> Array:
    """SciPy would first transpose a coef of several rows, which few entries do not repay."""
    if not coef.flags.f_contiguous and is_sparse(matrix) and 0 < matrix.nnz < matrix.shape[1]:
        return Layers([coef], [intercept]).kernel_scores(matrix, 1)
    sums: Array = matrix @ coef.T
    sums += intercept
    return sums
