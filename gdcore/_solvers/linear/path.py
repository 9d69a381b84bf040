"""Runs the compiled solver along a path of strengths."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from gdcore._binding.screening import STRETCH, Method, NativeScreen
from gdcore._binding.solver import Outcome
from gdcore._objectives.linear import Linear
from gdcore._solvers.linear.fit import LinearFit
from gdcore._solvers.protocol import Verdict
from gdcore._types import Array

_NULL_MARGIN = 10  # times the strength at which a first look expects a column to enter
_MOST_NULL_FITS = 20


class Mix(NamedTuple):
    """At the strength λ, the objective's l1 is ``l1 + l1_rate * λ``; and likewise its l2."""

    l1_rate: float
    l2_rate: float
    l1: float = 0.0
    l2: float = 0.0


class NullModel(NamedTuple):
    """For each coefficient, at the fit under an overwhelming penalty."""

    entries: Array  # the strength below which L1 no longer holds it; 0 if there is none
    curvatures: Array  # of the loss, with a free intercept
    l1: Array  # its penalties at a strength of 1, without their fixed parts
    l2: Array
    outputs: int


class Solved(NamedTuple):
    """The answers at consecutive strengths."""

    points: Array  # as the objective takes them
    losses: Array
    verdicts: list[Verdict]


class PathSolver:
    """Each solution is the start of the next, and all share statistics, curvature and columns."""

    def __init__(self, linear: Linear, mix: Mix) -> None:
        penalty, count = linear._penalty, linear._n_coefs
        limits = None
        if penalty.bounds is not None:
            limits = np.full(linear._size, -np.inf), np.full(linear._size, np.inf)
            penalty.narrow(limits[0][:count], limits[1][:count])
        at_one = replace(penalty, l2=mix.l2 + mix.l2_rate, l1=mix.l1 + mix.l1_rate)
        start = np.zeros(linear._size)
        self._fit = fit = LinearFit(linear._penalized(at_one), start, limits, screens=True)
        self._native, self._linear = cast(NativeScreen, fit.native), linear
        l2, l1 = map(fit.layout.inward, replace(penalty, l2=1.0, l1=1.0).strengths(count))
        self._l2_rates, self._l1_rates = mix.l2_rate * l2, mix.l1_rate * l1
        most = STRETCH if self._native.method is Method.BY_GRAM else 1
        self._native.set_terms((mix.l2, mix.l2_rate, l2), (mix.l1, mix.l1_rate, l1), most)

    def use_threads(self, threads: int) -> None:
        self._native.use_threads(threads)

    def solve(self, strengths: Array) -> Iterator[Solved]:
        """They should be decreasing."""
        while len(strengths):
            answers = self._solve_some(strengths)
            losses, data_losses, outcomes = zip(*answers, strict=True)
            inner = self._native.points[: len(answers)]
            verdicts = [self._verdict(outcomes[-1], inner[-1], data_losses[-1])] * len(answers)
            if not verdicts[-1].converged:  # else the others are good too, under more penalty
                verdicts = list(map(self._verdict, outcomes, inner, data_losses))
            yield Solved(np.array([*map(self._fit.outward, inner)]), np.array(losses), verdicts)
            strengths = strengths[len(answers) :]

    def _solve_some(self, strengths: Array) -> list[tuple[float, float, int]]:
        answers = self._native.solve(strengths)
        self._fit.refuse_unsquarable()
        return answers

    def _verdict(self, outcome: int, x: Array, data_loss: float) -> Verdict:
        if outcome == Outcome.RUNNING:
            return Verdict(False, "the solver ran out of steps")
        return self._fit.verdict(Outcome(outcome), x, data_loss)

    def null_model(self) -> NullModel:
        """For L1 this fits the intercepts and any free columns, and goes on from that fit."""
        self._solve_some(np.empty(0))
        native, count = self._native, self._fit.layout.coefficients
        held = self._l1_rates[:count] > 0
        at_rest = native.x[:count][held]
        curvatures = self._fit.rows.curvatures(native.x, self._width, native.shift)
        entries = self._entries(curvatures)
        for _ in range(_MOST_NULL_FITS if entries.any() and not self._starts_at_null() else 0):
            self._solve_some(_NULL_MARGIN * entries.max(keepdims=True))
            entries = self._entries(curvatures)
            if np.array_equal(native.x[:count][held], at_rest) or not entries.any():
                break
        outputs = self._fit.layout.outputs
        return NullModel(
            entries, curvatures, self._l1_rates[:count], self._l2_rates[:count], outputs
        )

    @property
    def _width(self) -> float:
        """To which the loss's kink is smoothed at present."""
        return float(self._native.linear_progress["width"])

    def _starts_at_null(self) -> bool:
        """Whether the solver's first point, of intercepts alone, is that fit exactly."""
        rates = self._l1_rates[: self._fit.layout.coefficients]
        return bool(self._linear._loss._constant_curvature and rates.all() and not self._fit.bounds)

    def _entries(self, curvatures: Array) -> Array:
        """A column that can change no score has a gradient of rounding errors, and never enters."""
        count, x = len(curvatures), self._native.x
        rates, gradient = self._l1_rates[:count], self._native.centred_gradient()
        pulls = np.abs(gradient)
        if bounds := self._fit.bounds:
            is_open = np.where(
                gradient < 0, x[:count] < bounds[1][:count], x[:count] > bounds[0][:count]
            )
            pulls *= is_open
        return np.divide(pulls, rates, np.zeros(count), where=(rates > 0) & (curvatures > 0))
