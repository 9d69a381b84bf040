"""Opens the compiled driver on a linear model, and puts its outcomes into words."""

import math
from typing import Any, NamedTuple

import numpy as np

from gdcore import _limits
from gdcore._binding.core import NativeFit, has_stray_label
from gdcore._binding.records import Outcome
from gdcore._errors import DivergenceError
from gdcore._objectives.linear import DistributedLinear, Linear
from gdcore._solvers.linear import rows, verdicts
from gdcore._solvers.protocol import Verdict
from gdcore._types import Array

_WORKING_VECTORS = 32  # of x's size, beside the pairs
_ROW_VECTORS = 5  # for each output


class Mix(NamedTuple):
    """At the strength λ, the objective's l1 is ``l1 + l1_rate * λ``; and likewise its l2."""

    l1_rate: float
    l2_rate: float
    l1: float = 0.0
    l2: float = 0.0


class LinearFit:
    """It starts at x. A `mix` makes it a path, and takes the place of the objective's strengths.

    The `options` are `NativeFit`'s.
    """

    def __init__(
        self,
        linear: Linear,
        x: Array,
        limits: tuple[Array, Array] | None,
        mix: Mix | None = None,
        **options: Any,
    ) -> None:
        _refuse_stray_labels(linear)
        self._linear, self._limits, penalty = linear, limits, linear._penalty
        self._mix = given = mix or Mix(0, 0, penalty.l1, penalty.l2)
        l2_factors, l1_factors = (
            None if each is None else np.resize(each.astype(np.float64), linear._n_coefs)
            for each in (penalty.l2_factors, penalty.l1_factors)
        )
        self.native = NativeFit(
            rows.source_of(linear),
            rows.shape_of(linear),
            linear._targets.loss,
            x,
            (given.l2, given.l2_rate, l2_factors),
            (given.l1, given.l1_rate, l1_factors),
            limits and (np.asarray(limits[0], np.float64), np.asarray(limits[1], np.float64)),
            linear._threads,
            is_path=mix is not None,
            **options,
        )
        self._require_room()

    def _require_room(self) -> None:
        """The driver has reserved its arrays, but has touched few of them yet."""
        linear, (parameters, pairs) = self._linear, self.native.numbers_held
        local_rows = 0 if isinstance(linear, DistributedLinear) else linear._data_shape.rows
        by_row = _ROW_VECTORS * local_rows * linear._targets.outputs
        _limits.require_memory(
            8 * ((2 * pairs + _WORKING_VECTORS) * parameters + by_row),
            f"solving for {parameters or self.native.x.size:,} parameters",
            "use a first-order rule such as gd.SGD()",
        )

    def refuse_unsquarable(self) -> None:
        """Once the solver has run, which finds such columns."""
        if unsquarable := self.native.unsquarable:
            column, fault = unsquarable
            (name,) = self._column_names(np.array([column]))
            raise ValueError(f"the squares of column {name} of X {fault} float64: rescale it")

    def verdict(self, outcome: Outcome) -> Verdict:
        native, linear = self.native, self._linear
        if native.is_dual:
            return verdicts.ended("dual coordinate ascent", Outcome.OPTIMAL)
        if not math.isfinite(native.loss):
            remedy = "choose another x0" + (", or widen the bounds" if self._limits else "")
            raise DivergenceError(f"the loss is {native.loss} at the start; {remedy}")
        if outcome is Outcome.UNBOUNDED:
            return self._no_finite_optimum()
        has_l1 = self._mix.l1 + self._mix.l1_rate > 0
        method = verdicts.method_name(native, linear.n_samples, linear._targets.outputs, has_l1)
        return verdicts.ended(method, outcome)

    def _no_finite_optimum(self) -> Verdict:
        direction, targets = self.native.vectors()["recession"], self._linear._targets
        coefs, intercepts = np.split(direction, [-targets.outputs])
        absent = np.flatnonzero(intercepts < intercepts.mean()).tolist()
        return verdicts.no_finite_optimum(
            self._column_names(np.flatnonzero(coefs.reshape(targets.outputs, -1).any(axis=0))),
            absent if len(absent) < targets.outputs - 1 else [],
            targets.loss._gives_probabilities,
        )

    def _column_names(self, columns: Array) -> list[str]:
        if (used := self.native.columns) is not None:
            columns = used[columns]
        if self._linear._columns:
            names = self._linear._columns.coded_names
            return [repr(names[column]) for column in columns]
        return [str(column) for column in columns]


def _refuse_stray_labels(linear: Linear) -> None:
    classes, count = linear._targets.outputs, linear.n_samples
    if linear._targets.loss._multiclass and has_stray_label(classes, count):
        raise ValueError(
            f"the label {classes - 1} makes {classes:,} classes, but there are only {count:,} "
            "rows; softmax takes the labels 0 to K - 1, so look for a stray one, or number them "
            "afresh"
        )
