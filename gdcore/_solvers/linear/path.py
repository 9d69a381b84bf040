"""Runs the compiled solver along a path of strengths."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gdcore._binding.records import Outcome
from gdcore._objectives.linear import Linear
from gdcore._solvers.linear.fit import LinearFit, Mix
from gdcore._types import Array

_NULL_MARGIN = 10  # times the strength at which a first look expects a column to enter
_MOST_NULL_FITS = 20
_ALL_BUT_ROUNDING = 1 - 1e-10


class NullModel(NamedTuple):
    """For each coefficient, at the fit under an overwhelming penalty."""

    entries: Array  # the strength below which L1 no longer holds it; 0 if there is none
    curvatures: Array  # of the loss, with a free intercept
    l1: Array  # its penalties at a strength of 1, without their fixed parts
    l2: Array
    outputs: int


class PathSolver(LinearFit):
    """Each solution is the start of the next, and all share statistics, curvature and columns."""

    def __init__(self, linear: Linear, mix: Mix) -> None:
        penalty, count = linear._penalty, linear._n_coefs
        start = np.zeros(count + linear._targets.outputs * linear._intercept)
        limits = None
        if penalty.bounds is not None:
            limits = low, high = start - np.inf, start + np.inf
            penalty.narrow(low[:count], high[:count])
        super().__init__(linear, start, limits, mix)

    def solve(
        self, strengths: Array, threads: int
    ) -> Iterator[tuple[Array, list[float], dict[int, str]]]:
        """Takes decreasing strengths. Yields the points and the objectives of a few at a time, and
        by their places why any have not converged."""
        self.native.threads = threads
        while len(strengths):
            points, losses, outcomes = self._solve_some(strengths)
            points = np.clip(points, *self._limits) if self._limits else points
            with np.errstate(over="ignore"):
                points = points.astype(self._linear._dtype, copy=False)
            failures = {
                place: self.verdict(outcome).message
                for place, outcome in enumerate(outcomes)
                if outcome is not Outcome.OPTIMAL
            }
            yield points, losses, failures
            strengths = strengths[len(points) :]

    def _solve_some(self, strengths: Array) -> tuple[Array, list[float], list[Outcome]]:
        answers = self.native.solve(strengths)
        self.refuse_unsquarable()
        return answers

    def null_model(self) -> NullModel:
        """For L1 this fits the intercepts and any free columns, and goes on from that fit."""
        self._solve_some(np.empty(0))
        first, outputs = self.native.vectors(), self._linear._targets.outputs
        l1_rates = self._mix.l1_rate * first["l1_factors"][:-outputs]
        l2_rates = self._mix.l2_rate * first["l2_factors"][:-outputs]
        curvatures, held = self._curvatures(), np.flatnonzero(l1_rates)
        entries = self._entries(l1_rates, curvatures)
        # The solver's first point, of intercepts alone, may be that fit exactly.
        is_exact = self._linear._targets.loss._constant_curvature and not self._limits
        for _ in range(0 if is_exact and l1_rates.all() else _MOST_NULL_FITS):
            if not entries.any():
                break
            self._solve_some(_NULL_MARGIN * entries.max(keepdims=True))
            entries = self._entries(l1_rates, curvatures)
            if np.array_equal(self.native.vectors()["x"][held], first["x"][held]):
                break
        return NullModel(entries, curvatures, l1_rates, l2_rates, outputs)

    def _curvatures(self) -> Array:
        """The Hessian's diagonal for the coefficients, less what an intercept would take up."""
        first, second = self.native.curved_moments().transpose(1, 0, 2)
        taken = first**2 / np.where(first[:, -1:] > 0, first[:, -1:], 1) * self._linear._intercept
        own: Array = np.where(taken < _ALL_BUT_ROUNDING * second, second - taken, 0)
        return own[:, :-1].ravel()

    def _entries(self, rates: Array, curvatures: Array) -> Array:
        """A column that can change no score has a gradient of rounding errors, and never enters."""
        count, now = len(rates), self.native.vectors()
        gradient, of_intercepts = np.split(now["gradient"], [count])
        gradient -= np.outer(of_intercepts, now["shift"][:-1]).ravel()
        pulls = np.abs(gradient)
        if self._limits:
            can_rise, can_fall = now["x"] < now["high"], now["x"] > now["low"]
            pulls *= np.where(gradient < 0, can_rise[:count], can_fall[:count])
        entries = np.zeros(count)
        np.divide(pulls, rates, entries, where=(rates > 0) & (curvatures > 0))
        return entries
