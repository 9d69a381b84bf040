"""Traces a path on all the rows and on each fold, for each target, side by side."""

import functools
import threading
from collections.abc import Callable

import numpy as np

from gdcore._errors import ConvergenceWarning, warn
from gdcore._objectives.linear import DistributedLinear, Linear
from gdcore._objectives.model import Schema
from gdcore._path.folds import Fold, make_folds, mean_losses
from gdcore._path.result import Path
from gdcore._path.strengths import spaced_strengths
from gdcore._side_by_side import most_at_once, side_by_side
from gdcore._solvers import costs
from gdcore._solvers.linear.fit import Mix
from gdcore._solvers.linear.path import NullModel, PathSolver
from gdcore._solvers.targets import least_squares
from gdcore._threads import one_blas_thread
from gdcore._types import Array

_STRENGTHS_A_FIT = 4  # each starts from the last, so this many cost as much as one fit from zero
_MOST_JOINT = 2**23  # coefficients of a path, of which least squares holds several copies
_WHOLE = -1  # in place of a fold's number: all the rows


class Tracing:
    """The strengths are solved from the greatest down, and stored as given.

    The arguments are those of `path`, checked.
    """

    def __init__(
        self,
        objective: Linear,
        mix: Mix,
        strengths: int | Array,
        min_ratio: float | None,
        splits: int | list[Fold] | None,
        seed: int,
    ) -> None:
        self._objective, self._mix, models = objective, mix, objective._targets.models
        self._is_joint = not (mix.l1 or mix.l1_rate) and least_squares.suits(objective)
        self._solver = PathSolver(objective, mix) if models == 1 else None  # of all the rows
        if isinstance(strengths, int):
            strengths = spaced_strengths(self._null_models(), strengths, min_ratio, objective)
        self._strengths = strengths
        stratified = self._targets if objective._loss._classifies else [objective]
        folds = [make_folds(target, splits, seed) if splits else [] for target in stratified]
        self._folds = folds * (models // len(folds))  # for each target
        shape = len(strengths), models
        self._points = np.zeros((*shape, objective._size // models), objective._dtype)
        # The validation losses of each fold and, last, the objective on all the rows.
        self._losses = np.full((*shape, len(folds[0]) + 1), np.nan)
        self._failures: dict[tuple[int, int, int], str] = {}  # by target, fold and strength
        self.fits = self._losses.size

    @functools.cached_property
    def _targets(self) -> list[Linear]:
        whole, models = self._objective, self._objective._targets.models
        return [whole] if models == 1 else list(map(whole._target, range(models)))

    def _null_models(self) -> list[NullModel]:
        def null_model(target: Linear, threads: int) -> NullModel:
            solver = self._solver or PathSolver(target._prepared(None, threads), self._mix)
            return solver.null_model()

        # Under ridge only the curvatures count, which least squares has alike for all targets.
        distinct = [self._objective._target(0)] if self._is_joint else self._targets
        runs = [functools.partial(null_model, target) for target in distinct]
        return side_by_side(runs, self._objective._threads, self._solvers_at_once(0))

    def run(self, report: Callable[[int], object] | None) -> None:
        """It reports the fits that it has finished, from one thread at a time."""
        self._report, self._reporting = report or (lambda _: None), threading.Lock()
        folds = list(range(_WHOLE, len(self._folds[0])))
        if self._is_joint and self._points.size <= _MOST_JOINT:
            with one_blas_thread.for_numpy():  # once for all the folds
                folds = [fold for fold in folds if not self._trace_jointly(fold)]
        runs = [
            functools.partial(self._trace, target, fold)
            for target in range(len(self._folds))
            for fold in folds
        ]
        side_by_side(runs, self._objective._threads, self._solvers_at_once(len(self._strengths)))
        if self._failures:
            first = min(self._failures, key=lambda key: (*key[:2], -self._strengths[key[2]]))
            _, fold, index = first
            warn(
                f"{len(self._failures)} of the path's {self.fits} fits did not converge. "
                f"The first is at strength {self._strengths[index]:.3g}"
                f"{'' if fold == _WHOLE else f' in fold {fold}'}: {self._failures[first]}",
                ConvergenceWarning,
            )

    def _solvers_at_once(self, strengths: int) -> int:
        whole = self._objective
        if isinstance(whole, DistributedLinear):
            return 1  # its workers are busy with one, and each of its blocks keeps one cache
        shape, outputs = whole._data_shape, whole._targets.outputs // whole._targets.models
        work = costs.fit_work(shape, outputs) * (1 + strengths / _STRENGTHS_A_FIT)
        memory, calls = costs.fit_memory(shape, outputs), costs.CALLS_A_RUN + strengths
        return most_at_once(whole._threads, work=work, memory=memory, calls=calls)

    def _split(self, linear: Linear, target: int, fold: int, threads: int) -> list[Linear]:
        """The training rows and, for a fold, the held-out ones."""
        parts = [linear] if fold == _WHOLE else map(linear._reweighted, self._folds[target][fold]())
        return [part._prepared(None, threads) for part in parts]

    def _trace_jointly(self, fold: int) -> bool:
        """Tries least squares on all the targets at once."""
        train, *test = self._split(self._objective, 0, fold, self._objective._threads)
        l2 = self._mix.l2 + self._mix.l2_rate * self._strengths
        if not (optima := least_squares.solve(train, l2, *test)):
            return False
        if not test:
            self._points[:] = optima.points
        self._losses[..., fold] = optima.losses  # last, since they mark the fits as done
        self._report(optima.losses.size)
        return True

    def _trace(self, target: int, fold: int, threads: int) -> None:
        train, *test = self._split(self._targets[target], target, fold, threads)
        solver = self._solver if self._solver and not test else PathSolver(train, self._mix)
        order = np.argsort(-self._strengths, kind="stable")
        for points, losses, failures in solver.solve(self._strengths[order], threads):
            indices, order = order[: len(points)], order[len(points) :]
            self._failures |= {(target, fold, indices[i]): why for i, why in failures.items()}
            if not test:
                self._points[indices, target] = points
            self._losses[indices, target, fold] = mean_losses(test[0], points) if test else losses
            with self._reporting:
                self._report(len(points))

    def path(self, schema: Schema, used: Array | None, *, is_complete: bool) -> Path:
        """Of several targets, the objective is the sum of theirs."""
        losses, converged = self._losses.sum(axis=1), np.ones(len(self._strengths), bool)
        converged[[index for _, fold, index in self._failures if fold == _WHOLE]] = False
        done = slice(None) if is_complete else ~np.isnan(losses[:, _WHOLE])
        points, boundary = self._points[done], self._objective._n_coefs // len(self._folds)
        leading = (len(points),) if schema.outputs == 1 else (len(points), schema.outputs)
        intercepts = np.zeros(leading, points.dtype)
        if self._objective._intercept:
            intercepts[...] = points[..., boundary:].reshape(leading)
        return Path(
            self._strengths[done],
            points[..., :boundary].reshape(*leading, self._objective._width),
            intercepts,
            losses[done, _WHOLE],
            converged[done],
            losses[:, :_WHOLE] if is_complete and self._folds[0] else None,
            schema,
            used,
        )
