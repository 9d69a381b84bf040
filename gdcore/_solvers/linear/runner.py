"""Runs the compiled solver on a linear model."""

import math
from typing import cast

import numpy as np

from gdcore import _limits
from gdcore._binding.linear_solver import NativeLinearSolver
from gdcore._binding.solver import Outcome
from gdcore._errors import DivergenceError
from gdcore._objectives.linear import Linear
from gdcore._solvers.linear import verdicts
from gdcore._solvers.linear.rows import Rows
from gdcore._solvers.linear.state import LinearProgress, LinearState
from gdcore._solvers.protocol import Clock, RunContext, Verdict
from gdcore._solvers.smooth.lbfgs import Iteration, LBFGSRunner
from gdcore._types import Array

_MEMORY = 10
_WORKING_VECTORS = 28  # of x's size, beside the pairs
_ROW_VECTORS = 4  # for each output
_MOST_CLASSES_A_ROW, _FEW_CLASSES = 10, 1000
_PROMISE = 1e-3  # of a score, in its unit
_FLOAT32_EPS = float(np.finfo(np.float32).eps)


class LinearLBFGS(LBFGSRunner[NativeLinearSolver]):
    def __init__(self, context: RunContext, memory: int | None) -> None:
        self._linear = linear = cast(Linear, context.objective)
        _refuse_stray_labels(linear)
        self._rows, self._tol = Rows(linear), context.settings.tol
        self._layout = layout = self._rows.layout
        self._limits = context.settings.limits(linear)
        memory = memory or _MEMORY
        self._require_room(memory)
        self._l2, l1 = map(layout.inward, linear._penalty.strengths(linear._n_coefs))
        self._l1 = l1 if linear._penalty.l1 else None
        native = NativeLinearSolver(
            self._rows.source,
            self._rows.shape,
            linear._loss,
            layout.inward(context.progress.x),
            self._l2,
            self._l1,
            self._bounds(),
            self._tol,
            memory,
            linear._threads,
        )
        state = context.progress.state_of(LinearState)
        if state and state.anchor.size == native.x.size:
            native.linear_progress = state.progress.as_struct()
            native.anchor[:] = state.anchor
        resumes = state and native.linear_progress["started"]
        super().__init__(context, native, state.iteration if state and resumes else None)

    def _require_room(self, memory: int) -> None:
        linear, layout = self._linear, self._layout
        parameters = layout.coefficients + layout.outputs
        rows = linear._data_shape.rows if self._rows.is_local else 0
        _limits.require_memory(
            8
            * ((2 * memory + _WORKING_VECTORS) * parameters + _ROW_VECTORS * rows * layout.outputs),
            f"solving for {parameters:,} parameters",
            "use a first-order rule such as gd.SGD()",
        )

    def _bounds(self) -> tuple[Array, Array] | None:
        if self._limits is None:
            return None
        low, high = self._limits
        return self._layout.inward(low, -np.inf), self._layout.inward(high, np.inf)

    def advance(self, epochs: int, clock: Clock) -> Verdict | None:
        verdict = super().advance(epochs, clock)
        if unsquarable := self._native.unsquarable:
            column, fault = unsquarable
            (name,) = self._column_names(np.array([column]))
            raise ValueError(f"the squares of column {name} of X {fault} float64: rescale it")
        return verdict

    def _state(self, iteration: Iteration) -> LinearState:
        native = self._native
        progress = LinearProgress.of(native.linear_progress)
        return LinearState(iteration, progress, native.anchor, native.data_loss)

    def point(self) -> Array:
        x = self._layout.outward(self._rounded())
        return np.clip(x, *self._limits) if self._limits else x

    def _rounded(self) -> Array:
        """x in the model's type. The intercepts make up for the rounding of the coefficients."""
        x, layout = self._native.x, self._layout
        if self._linear._dtype == x.dtype:
            return x
        with np.errstate(over="ignore", invalid="ignore"):
            rounded = x.astype(self._linear._dtype)
            error = layout.coefs(x) - layout.coefs(rounded)
            at_shift = (error * self._native.shift[:-1]).sum(axis=1)
            rounded[layout.coefficients :] = x[layout.coefficients :] + at_shift
        return rounded

    def _verdict(self, outcome: Outcome) -> Verdict:
        if not math.isfinite(self._native.loss):
            raise DivergenceError(
                f"the loss is {self._native.loss} at the start; choose another x0"
            )
        if outcome is Outcome.UNBOUNDED:
            return self._no_finite_optimum()
        layout, progress = self._layout, LinearProgress.of(self._native.linear_progress)
        method = verdicts.method_name(
            progress,
            self._linear._data_shape.rows,
            layout.width,
            layout.outputs,
            self._l1 is not None,
        )
        if outcome is Outcome.STALLED:
            return verdicts.stalled(method)
        if self._linear._dtype == np.float32 and not self._survives_rounding(progress):
            return verdicts.lost_in_float32(method)
        return verdicts.reached(method)

    def _survives_rounding(self, progress: LinearProgress) -> bool:
        native, unit = self._native, progress.unit
        loss, move = self._rows.loss_and_move(self._layout.inward(self.point()), native.x, unit)
        # An exact fit is good to the rounding of its scores, unless that is all there is to them.
        rounding = 8 * _FLOAT32_EPS * progress.score_size
        if progress.first_unit > progress.least_unit:
            rounding = min(rounding, _PROMISE * progress.first_unit)
        allowed = max(_PROMISE * unit, math.sqrt(self._tol or 0) * progress.first_unit, rounding)
        if not self._linear._loss._smooth:
            return loss - native.data_loss <= allowed / 2
        return move * unit <= allowed

    def _no_finite_optimum(self) -> Verdict:
        layout, direction = self._layout, self._native.recession
        columns = np.flatnonzero(layout.coefs(direction).any(axis=0))
        intercepts = direction[layout.coefficients :]
        absent = np.flatnonzero(intercepts < intercepts.mean()).tolist()
        return verdicts.no_finite_optimum(
            self._column_names(columns),
            absent if len(absent) < layout.outputs - 1 else [],
            self._linear._loss._gives_probabilities,
        )

    def _column_names(self, columns: Array) -> list[str]:
        if self._layout.used is not None:
            columns = self._layout.used[columns]
        if self._linear._columns:
            names = self._linear._columns.coded_names
            return [repr(names[column]) for column in columns]
        return [str(column) for column in columns]


def _refuse_stray_labels(linear: Linear) -> None:
    """A class without rows has no finite optimum, and a vast number of them fills the memory."""
    classes, rows = linear._targets.outputs, linear.n_samples
    if linear._loss._multiclass and classes > max(_FEW_CLASSES, _MOST_CLASSES_A_ROW * rows):
        raise ValueError(
            f"the label {classes - 1} makes {classes:,} classes, but there are only {rows:,} rows; "
            "softmax takes the labels 0 to K - 1, so look for a stray one, or number them afresh"
        )
