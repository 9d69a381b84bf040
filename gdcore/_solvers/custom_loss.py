"""The verdict of "auto" on a loss that its solvers cannot vouch for.

They step on a curvature that is made positive, which hides both a kink and a saddle point.
"""

import numpy as np

from gdcore._objectives.base import BaseObjective
from gdcore._objectives.differences import probe
from gdcore._objectives.second_order import equilibrate, hessian_at, hessian_precision
from gdcore._solvers.protocol import Clock, RunContext, Runner, Verdict
from gdcore._types import Array

_MOST_EXACT = 1000  # parameters, for the whole Hessian
_KRYLOV_STEPS = 20
_WINDOW, _SETTLED = 25, 1e-5  # steps that add less than this share to the fall end a kinked run

_AT_KINK = Verdict(
    False,
    "stopped without a certificate, since the loss has a kink: x may be near the optimum, but not "
    "at it. Round the kink off, or go on with a first-order rule such as gd.Adam()",
)
_AT_SADDLE = Verdict(
    False, "stopped at a saddle point or a maximum of a loss that is not convex; try another x0"
)


def doubted(verdict: Verdict, context: RunContext, x: Array) -> Verdict:
    objective, loss = context.objective, context.objective._loss
    if not objective._smooth:
        return _AT_KINK
    if loss is None or loss._convex or not verdict.converged:
        return verdict
    is_free = np.ones(x.size, bool)
    if limits := context.bounds:
        is_free = (limits[0] < x) & (x < limits[1])
    coefs = objective._n_coefs
    is_free[:coefs] &= (x[:coefs] != 0) | (objective._penalty.strengths(coefs)[1] == 0)
    if is_free.any() and _curves_down(objective, x, is_free):
        return _AT_SADDLE
    return Verdict(True, verdict.message.replace("the optimum", "a local minimum"))


def _curves_down(objective: BaseObjective, x: Array, is_free: Array) -> bool:
    if x.size <= _MOST_EXACT:
        hessian = hessian_at(objective, probe(objective, x))[np.ix_(is_free, is_free)]
        equilibrate(hessian)
        rounding = hessian_precision(objective) ** 0.5
    else:
        hessian = _krylov_hessian(objective, x, is_free)
        rounding = float(np.finfo(x.dtype).eps) ** (1 / 3) * np.abs(hessian).max()
    return bool(np.isfinite(hessian).all() and np.linalg.eigvalsh(hessian)[0] < -rounding)


def _krylov_hessian(objective: BaseObjective, x: Array, is_free: Array) -> Array:
    """The Hessian within the few directions that show its extremes, from differences."""
    step = float(np.finfo(x.dtype).eps) ** 0.5 * (float(np.linalg.norm(x)) or 1.0)
    vector = np.random.default_rng(0).normal(size=x.size) * is_free
    basis, products = [], []
    for _ in range(min(_KRYLOV_STEPS, int(is_free.sum()))):
        basis.append(vector / (np.linalg.norm(vector) or 1.0))
        above, below = (probe(objective, x + side * basis[-1]).gradient for side in (step, -step))
        products.append(vector := (above - below) / (2 * step) * is_free)
        for earlier in basis * 2:
            vector = vector - (vector @ earlier) * earlier
    projected = np.array(basis) @ np.array(products).T
    return np.asarray((projected + projected.T) / 2)


class Doubting(Runner):
    """Mixed in before a runner, it has that one's verdict `doubted`."""

    def advance(self, epochs: int, clock: Clock) -> Verdict | None:
        if self._objective._smooth:
            verdict = super().advance(epochs, clock)
            return verdict and doubted(verdict, self._context, self.point())
        verdict = super().advance(min(epochs, _WINDOW - self._progress.epochs % _WINDOW), clock)
        self.record()
        return _AT_KINK if verdict or self._has_settled(self._progress.epochs) else None

    def _has_settled(self, epochs: int) -> bool:
        """Steps may cross a kink for ever, and gain next to nothing."""
        if not epochs or epochs % _WINDOW:
            return False
        losses = self._history.view(epochs)["loss"]
        return bool(losses[-_WINDOW:][0] - losses[-1] <= _SETTLED * (losses[0] - losses[-1]))
