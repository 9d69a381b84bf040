"""A fitted `Nonlinear`."""

from dataclasses import dataclass

import numpy as np

from gdcore._binding.core import TracedProblem
from gdcore._objectives.model import Link, Model
from gdcore._objectives.nonlinear.columns import RowFields
from gdcore._penalty import Penalty
from gdcore._storage import files, storable
from gdcore._storage.validation import require
from gdcore._tracing.model import compile_model
from gdcore._tracing.program import Program
from gdcore._types import Array, Data


@storable(
    "nonlinear_model", schema="_schema", program="_program", points="_points", is_live="_is_live"
)
@dataclass(frozen=True, eq=False, repr=False)
class NonlinearModel(Model):
    """It holds the trace of the user's function, and so predicts without that function.

    For several fits, an answer has a column for each.
    """

    _program: Program
    _points: Array  # a row of parameters for each fit
    _is_live: Array  # whether each had data to fit

    def _validate(self) -> None:
        points, program, schema = self._points, self._program, self._schema
        is_table = points.dtype in (np.float32, np.float64) and points.shape[1:] == (program.size,)
        require(is_table and points.size, "the program and the parameters")
        outputs, flags = len(program.results), self._is_live
        require(flags.dtype == bool and flags.shape == (len(points),), "the fits and their flags")
        require(schema.outputs == len(points) * outputs, "the program and the scores")
        require(outputs == 1 or len(points) == 1, "the fits and the scores")

    @property
    def _fitted_targets(self) -> Array | None:
        return self._is_live if len(self._points) > 1 else None

    def __repr__(self) -> str:
        return f"<NonlinearModel of {self._program.size} parameters, {self._schema.loss!r}>"

    def _answers(self, X: Data, offset: Data, link: Link = np.asarray, threads: int = 0) -> Array:
        if offset is not None:
            raise ValueError("a Nonlinear takes no offset; make it a column of X")
        program, points = self._program, np.require(self._points, None, ("C", "A"))
        fields, compiled = RowFields(X), compile_model(program, False)
        native = TracedProblem(compiled, fields, fields.indices(program), points.dtype, Penalty())
        scores = native.answer(points, 0, slice(None), False, threads).reshape(-1, fields.rows)
        return link(scores[0] if len(scores) == 1 else scores.T)

    def export(self, path: files.FilePath) -> None:
        """The C library cannot run a traced model, so this raises `TypeError`."""
        raise TypeError("the C library cannot run a Nonlinear; keep it with result.save(path)")
