"""A linear model set up for the compiled solver, and that solver's points in the user's terms."""

import math

import numpy as np

from gdcore import _limits
from gdcore._binding.linear_solver import NativeLinearSolver
from gdcore._binding.screening import Method, NativeScreen
from gdcore._binding.solver import Outcome
from gdcore._errors import DivergenceError
from gdcore._objectives.linear import Linear
from gdcore._solvers.linear import verdicts
from gdcore._solvers.linear.rows import RowSource
from gdcore._solvers.linear.state import LinearProgress
from gdcore._solvers.protocol import Verdict
from gdcore._types import Array

_MEMORY = 10
_WORKING_VECTORS = 28  # of x's size, beside the pairs
_ROW_VECTORS = 4  # for each output
_MOST_CLASSES_A_ROW, _FEW_CLASSES = 10, 1000


class LinearFit:
    """It starts at x, which is in the objective's layout. `screens` asks for working sets."""

    def __init__(
        self,
        linear: Linear,
        x: Array,
        limits: tuple[Array, Array] | None,
        *,
        screens: bool,
        tol: float | None = None,
        memory: int | None = None,
    ) -> None:
        _refuse_stray_labels(linear)
        self._linear, self._limits = linear, limits
        self.rows = RowSource(linear, narrows=_allow_zero(limits, linear._n_coefs))
        self.layout = layout = self.rows.layout
        memory = memory or _MEMORY
        self._require_room(memory)
        l2, l1 = map(layout.inward, linear._penalty.strengths(linear._n_coefs))
        self.native = (NativeScreen if screens else NativeLinearSolver)(
            self.rows.source,
            self.rows.shape,
            linear._loss,
            layout.inward(x),
            l2,
            l1 if linear._penalty.l1 else None,
            self.bounds,
            tol,
            memory,
            linear._threads,
        )

    def _require_room(self, memory: int) -> None:
        linear, layout = self._linear, self.layout
        parameters = layout.coefficients + layout.outputs
        rows = linear._data_shape.rows if self.rows.is_local else 0
        _limits.require_memory(
            8
            * ((2 * memory + _WORKING_VECTORS) * parameters + _ROW_VECTORS * rows * layout.outputs),
            f"solving for {parameters:,} parameters",
            "use a first-order rule such as gd.SGD()",
        )

    @property
    def bounds(self) -> tuple[Array, Array] | None:
        if self._limits is None:
            return None
        low, high = self._limits
        return self.layout.inward(low, -np.inf), self.layout.inward(high, np.inf)

    def refuse_unsquarable(self) -> None:
        """Once the solver has run, which finds such columns."""
        if unsquarable := self.native.unsquarable:
            column, fault = unsquarable
            (name,) = self._column_names(np.array([column]))
            raise ValueError(f"the squares of column {name} of X {fault} float64: rescale it")

    def outward(self, inner: Array) -> Array:
        """A point of the solver's, as the objective takes it."""
        if self._linear._dtype == np.float32:
            inner = self.native.rounded_to_float32(inner)
        x = self.layout.outward(inner)
        return np.clip(x, *self._limits) if self._limits else x

    def verdict(self, outcome: Outcome, x: Array, data_loss: float) -> Verdict:
        """On a point of the solver's, at which it ended, and the loss there without penalties."""
        if not math.isfinite(self.native.loss):
            remedy = "choose another x0" + (", or widen the bounds" if self._limits else "")
            raise DivergenceError(f"the loss is {self.native.loss} at the start; {remedy}")
        if outcome is Outcome.UNBOUNDED:
            return self._no_finite_optimum()
        method = self._method_name()
        if outcome is Outcome.STALLED:
            return verdicts.stalled(method)
        if outcome is Outcome.MERGED:
            return verdicts.merged_in_float32(method)
        is_rounded = self._linear._dtype == np.float32
        if is_rounded and not self.keeps_promise(self.outward(x), x, data_loss):
            return verdicts.lost_in_float32(method)
        return verdicts.reached(method)

    def _method_name(self) -> str:
        native, layout = self.native, self.layout
        progress = LinearProgress.of(native.linear_progress)
        if isinstance(native, NativeScreen) and native.method is not Method.EVERY_COLUMN:
            count = len(native.working_set[1])
            return verdicts.screened_name(native.method, count, smoothed=progress.width > 0)
        rows, has_l1 = self._linear._data_shape.rows, self._linear._penalty.l1 > 0
        return verdicts.method_name(progress, rows, layout.outputs, has_l1)

    def keeps_promise(self, x: Array, optimum: Array, data_loss: float) -> bool:
        """Whether a point of the objective's is near enough to the solver's optimum."""
        unit = self.native.linear_progress["unit"]
        loss, move = self.rows.loss_and_move(self.layout.inward(x), optimum, unit)
        return self.native.keeps_promise(loss - data_loss, move)

    def _no_finite_optimum(self) -> Verdict:
        layout, direction = self.layout, self.native.recession
        columns = np.flatnonzero(layout.coefs(direction).any(axis=0))
        intercepts = direction[layout.coefficients :]
        absent = np.flatnonzero(intercepts < intercepts.mean()).tolist()
        return verdicts.no_finite_optimum(
            self._column_names(columns),
            absent if len(absent) < layout.outputs - 1 else [],
            self._linear._loss._gives_probabilities,
        )

    def _column_names(self, columns: Array) -> list[str]:
        if self.layout.used is not None:
            columns = self.layout.used[columns]
        if self._linear._columns:
            names = self._linear._columns.coded_names
            return [repr(names[column]) for column in columns]
        return [str(column) for column in columns]


def _allow_zero(limits: tuple[Array, Array] | None, coefs: int) -> bool:
    return limits is None or bool((limits[0][:coefs] <= 0).all() and (limits[1][:coefs] >= 0).all())


def _refuse_stray_labels(linear: Linear) -> None:
    """A class without rows has no finite optimum, and a vast number of them fills the memory."""
    classes, rows = linear._targets.outputs, linear.n_samples
    if linear._loss._multiclass and classes > max(_FEW_CLASSES, _MOST_CLASSES_A_ROW * rows):
        raise ValueError(
            f"the label {classes - 1} makes {classes:,} classes, but there are only {rows:,} rows; "
            "softmax takes the labels 0 to K - 1, so look for a stray one, or number them afresh"
        )
