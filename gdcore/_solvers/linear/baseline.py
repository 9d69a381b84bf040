"""The best model with intercepts alone: the start, and the yardstick for `tol`."""

from typing import NamedTuple

import numpy as np

from gdcore._solvers.linear.passes import Passes
from gdcore._solvers.linear.score_search import find_zero
from gdcore._types import Array

RAREST = 1e-12  # stands in for a mean of zero, whose logarithm is not finite


class Baseline(NamedTuple):
    intercept: Array
    loss: float
    unit: float  # the size of a typical residual
    unbounded: bool  # the intercept alone can lower the loss for ever


def fit_baseline(passes: Passes) -> Baseline:
    facts = passes.facts
    mean, offset = passes.target_means()
    unit, unbounded = 1.0, False
    if facts.loss in ("logistic", "softmax", "poisson", "tweedie"):
        shares = np.append(mean, 1 - mean) if facts.loss == "logistic" else mean
        needed = 2 if facts.loss in ("logistic", "softmax") else 1
        unbounded = int(np.count_nonzero(shares > 1e-15 * shares.max())) < needed
        logs = np.log(np.where(shares > 0, shares, RAREST))
        link = logs[:1] - logs[1] if facts.loss == "logistic" else logs
        closed_form = unbounded or not facts.has_offset
    elif facts.loss in ("hinge", "squared_hinge"):
        link, closed_form = 2 * mean - 1, False
    else:
        link, closed_form = mean, facts.loss == "squared"
        if not closed_form:
            unit = passes.mean_residual(mean[0] - offset[0]) or 1.0
    intercept = link - offset
    found = passes.evaluate_intercepts(intercept)
    for _ in range(0 if closed_form else 4 * facts.outputs - 3):
        gradient = found[1:]
        if not 0 < np.abs(gradient).max() < np.inf:
            break
        step = -unit * gradient / np.abs(gradient).max()

        def slope(length: float, start: Array = intercept, step: Array = step) -> float:
            return float(passes.evaluate_intercepts(start + length * step)[1:] @ step)

        length = find_zero(slope, float(gradient @ step), slope(1.0), 1e-3)
        intercept = intercept + length * step
        found = passes.evaluate_intercepts(intercept)
    if facts.outputs > 1:
        intercept -= intercept.mean()
    return Baseline(intercept, float(found[0]), unit, unbounded)
