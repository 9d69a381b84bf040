"""A stream's result, whose coefficients change in place and are copied out only when asked for."""

import copy
import functools
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from gdcore._data.sparse import is_sparse
from gdcore._driver.result import Result
from gdcore._objectives.layers import weighted_sums
from gdcore._objectives.linear.model import LinearModel
from gdcore._objectives.model import Model, Schema
from gdcore._solvers.state import SolverState
from gdcore._storage import storable
from gdcore._types import Array, DType, Matrix


class CoefSource(Protocol):
    def coefs(self, columns: Array | None = None) -> Array:
        """Of some columns or of all, as (columns, outputs)."""

    def intercepts(self, dtype: DType) -> Array:
        """For coefficients that are rounded to `dtype`."""

    def solver_state(self) -> SolverState | None:
        """A copy of what `resume` could go on from."""


@storable("live_result", "coefficients schema has_intercept outline")
@dataclass(frozen=True, eq=False)
class LiveResult:
    """Takes the place of a `Result` until the next chunk."""

    coefficients: CoefSource
    schema: Schema
    has_intercept: bool
    outline: Result  # right in all but its parameters, of which only the type counts

    @property
    def model(self) -> LinearModel:
        """It is good only until the next chunk, unlike `whole_model`."""
        return _LiveModel(self)

    @functools.cached_property
    def intercepts(self) -> Array:
        dtype = self.outline.x.dtype
        return self.coefficients.intercepts(dtype).astype(dtype)

    @functools.cached_property
    def whole_model(self) -> LinearModel:
        coef = self.coefficients.coefs().T.astype(self.outline.x.dtype, order="C", copy=False)
        if self.schema.outputs == 1:
            return LinearModel(self.schema, coef[0], float(self.intercepts[0]))
        return LinearModel(self.schema, coef, self.intercepts.copy())

    @functools.cached_property
    def result(self) -> Result:
        model = self.whole_model
        x = np.concatenate([model.coef.ravel(), *([self.intercepts] if self.has_intercept else [])])
        result = standing_at(self.outline, x.copy(), model, self.coefficients.solver_state())
        return replace(result, x=x, _history=copy.deepcopy(result.history), _loss=self._loss())

    def _loss(self) -> float:
        return self.outline.loss

    def __getstate__(self) -> dict[str, object]:
        return {name: vars(self)[name] for name in self.__dataclass_fields__}


class _LiveModel(LinearModel):
    """Scores sparse rows by reading only their own columns."""

    _live: LiveResult

    def __init__(self, live: LiveResult) -> None:
        vars(self).update(_schema=live.schema, _live=live)

    @property
    def coef(self) -> Array:
        return self._live.whole_model.coef

    @property
    def intercept(self) -> float | Array:
        intercepts = self._live.intercepts
        return float(intercepts[0]) if self._schema.outputs == 1 else intercepts.copy()

    @property
    def _dtype(self) -> DType:
        dtype: DType = self._live.outline.x.dtype
        return dtype

    def _scores(self, matrix: Matrix, threads: int | None = None) -> Array:
        is_copied = "whole_model" in vars(self._live)
        if is_copied or not is_sparse(matrix) or matrix.nnz >= self._schema.width:
            return self._live.whole_model._scores(matrix)
        # With a spare column it has fewer entries than columns too, and so is summed the same way.
        coefs = self._live.coefficients.coefs(np.concatenate([matrix.indices, [0]]))
        coef = np.ascontiguousarray(
            coefs.T if self._schema.outputs > 1 else coefs[:, 0], self._dtype
        )
        entries = matrix.data, np.arange(matrix.nnz, dtype=matrix.indptr.dtype), matrix.indptr
        return weighted_sums(
            type(matrix)(entries, (matrix.shape[0], len(coefs))), coef, self.intercept
        )


def standing_at(
    result: Result, x: Array, model: Model | None, solver_state: SolverState | None
) -> Result:
    """The same run, at another point."""
    state = copy.copy(result._state)
    state.progress = replace(state.progress, x=x, solver_state=solver_state)
    return replace(result, x=x, model=model, _state=state, _gradient=None)


def outline_of(result: Result | LiveResult) -> Result:
    return result.outline if isinstance(result, LiveResult) else result


def whole(result: Result | LiveResult) -> Result:
    return result.result if isinstance(result, LiveResult) else result
