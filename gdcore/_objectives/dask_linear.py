"""A `Linear` whose rows are on Dask's workers."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gdcore._binding.problems import NativeProblem
from gdcore._objectives.dask_block import Block, Part, Whole
from gdcore._objectives.dask_rows import DaskRows
from gdcore._objectives.function import Objective
from gdcore._objectives.linear import Linear
from gdcore._penalty import Penalty
from gdcore._types import Array


class DaskLinear(Linear, DaskRows):
    """What `Linear` makes of a Dask collection. Each evaluation is one round on the workers."""

    _interval: int | None = None  # the steps between averages, which only `local_sgd` sets

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, in {len(self._blocks)} Dask blocks>"

    @property
    def _sparse(self) -> bool:  # type: ignore[override]
        """Whether the compiled loop sees sparse rows, which it can only on the workers."""
        return self._interval is not None and all(each.sparse for each in self._summaries)

    def _merged(
        self,
        function: Callable[[Part], Any],
        size: int,
        merge: Callable[[Array, Array], Array] = np.add,
    ) -> Array:
        """One round: the sum of the function's answers, of about `size` numbers, by block."""
        whole = Whole(
            self.n_samples,
            self._mean_weight,
            self._targets.outputs,
            self._intercept,
            self._penalty,
            self._threads or 1,  # Dask's own threads already share out a worker's cores
        )
        job = functools.partial(Block.run, function=function, whole=whole)
        with np.errstate(all="ignore"):
            return self._blocks.merged(job, merge, size)

    def _mean_of(self, function: Callable[[Linear, Array], Any], x: Array, size: int) -> Array:
        return self._merged(functools.partial(_weighted, function, x), size)

    def _gradient_variance(self, x: Array) -> float:
        """The spread within the blocks, plus that between them. Rows without weight have none."""
        mean = self._mean_of(_value_and_gradient, x, self._size)[1:]
        weightless = 1 - sum(each.rows for each in self._summaries) / self.n_samples
        scatter = self._merged(functools.partial(_scatter, x, mean), 1)
        return float(scatter + weightless * (mean @ mean))

    def _native(self) -> NativeProblem:  # type: ignore[override]
        def mean_loss(x: Array) -> tuple[float, Array]:
            both = self._mean_of(_value_and_gradient, x, self._size)
            return float(both[0]), both[1:]

        problem = Objective(mean_loss)._prepared(np.zeros(self._size, self._dtype))._native()
        problem.penalize(self._penalty, self._n_coefs)
        return problem

    def _verify_data(self, *, indices: bool = True) -> None:
        """The workers' blocks are out of the user's reach."""

    def _rows(self, rows: Any) -> None:
        if rows is not None:
            raise ValueError("rows cannot be picked from Dask's blocks; make a Linear of X[rows]")


Linear._for_dask = DaskLinear


def _weighted(function: Callable[[Linear, Array], Any], x: Array, part: Part) -> Array:
    return np.asarray(function(part.linear, x), np.float64) * part.share


def _value_and_gradient(linear: Linear, x: Array) -> Array:
    """Without the penalties."""
    linear._penalty = Penalty()
    value, gradient = linear._evaluate(x)
    return np.concatenate([[value], gradient])


def _scatter(x: Array, mean: Array, part: Part) -> float:
    distance = part.weight * _value_and_gradient(part.linear, x)[1:] - mean
    within = part.weight**2 * part.linear._gradient_variance(x)
    return float(part.share / part.weight * (within + distance @ distance))
