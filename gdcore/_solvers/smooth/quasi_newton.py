"""Limited-memory BFGS that learns each parameter's scale as it goes."""

import numpy as np

from gdcore._objectives.base import BaseObjective
from gdcore._objectives.differences import Point, probe
from gdcore._rules import Newton
from gdcore._solvers.dict_states import Memory
from gdcore._solvers.protocol import Iterate, Solver, Verdict
from gdcore._solvers.smooth import newton
from gdcore._solvers.smooth.diagonal import (
    first_diagonal,
    other_diagonals,
    secant_pair,
    update_diagonal,
)
from gdcore._solvers.smooth.line_search import Trial, search
from gdcore._solvers.smooth.stopping import (
    CALM_STEPS,
    CONVERGED,
    Start,
    StoppingTest,
    predicted_gain,
    signed,
)
from gdcore._types import Array

_PAIRS = 20
VECTORS = 2 * _PAIRS + 16  # of x's size, held at once
_UNBOUNDED = Verdict(False, "found a line along which the loss falls without limit")
_ENDLESS = 1e35  # A line search stretches this far only if the slope never flattens.
# In a narrow valley the model can miss the very direction that leads on. With few parameters a
# Hessian from differences is cheap, so Newton's method has the last word, and takes over a crawl.
_FEW_PARAMETERS = 50
_STEPS_BEFORE_NEWTON = 300


def solve(objective: BaseObjective, x: Array, tol: float | None, memory: Memory) -> Solver:
    """Take L-BFGS steps from `x`, each with a line search."""
    point = probe(objective, x)
    start = memory.setdefault("start", Start.at(point))
    few = x.size <= _FEW_PARAMETERS
    run = _Run(objective, StoppingTest(objective._dtype, tol, start), memory)
    while not (few and memory["steps"] >= _STEPS_BEFORE_NEWTON):
        with np.errstate(all="ignore"):
            outcome = run.advance(point)
        if isinstance(outcome, Verdict):
            if not few or outcome is _UNBOUNDED:
                return signed("L-BFGS", outcome)
            memory["steps"] = _STEPS_BEFORE_NEWTON
            break
        point = outcome.point
        memory.update(steps=memory["steps"] + 1)
        yield Iterate(point.x, point.loss, outcome.length)
    name = "L-BFGS, finished by Newton's method,"
    state = memory.setdefault("newton", newton.NewtonState(start=start))
    return (yield from newton.solve(objective, point.x, tol, state, Newton(), name))


class _Run:
    """The model of the inverse Hessian: a diagonal, corrected by the latest steps."""

    def __init__(self, objective: BaseObjective, test: StoppingTest, memory: Memory) -> None:
        self.objective, self.test, self.memory = objective, test, memory
        for counter in ("steps", "calm", "pairs"):
            memory.setdefault(counter, 0)

    def advance(self, point: Point) -> Trial | Verdict:
        """Take one step, or say why there is none to take."""
        memory = self.memory
        if not point.gradient.any():
            return CONVERGED
        if "diagonal" not in memory:
            memory["diagonal"] = first_diagonal(point)
        step, scale = self._step(point.gradient), memory["diagonal"] ** -0.5
        calm = memory["pairs"] and self.test.is_met(point, step, predicted_gain(point, step), scale)
        memory["calm"] = memory["calm"] + 1 if calm else 0
        trial = search(self.objective, point, step) if memory["calm"] < CALM_STEPS else None
        trial = trial or self._restart(point, scale)
        if trial is None:
            return CONVERGED if calm else self.test.stalled(point, step, scale)
        if trial.length > _ENDLESS:
            return _UNBOUNDED
        self._learn(point, trial.point)
        return trial

    def _restart(self, point: Point, scale: Array) -> Trial | None:
        """Before stopping, try steps that ignore the model."""
        changes = np.zeros(point.x.size)
        for _, change in self._pairs():
            np.maximum(changes, np.abs(change), out=changes)
        for diagonal in other_diagonals(point, changes):
            if trial := search(self.objective, point, -diagonal * point.gradient):
                gain = point.loss - trial.point.loss
                if not self.test.is_met(point, trial.point.x - point.x, gain, scale):
                    self.memory.update(diagonal=diagonal, pairs=0, calm=0)
                    return trial
        return None

    def _pairs(self) -> list[tuple[Array, Array]]:
        """The remembered moves and changes of the gradient, oldest first."""
        count = self.memory["pairs"]
        slots = [k % _PAIRS for k in range(max(count - _PAIRS, 0), count)]
        return [(self.memory[f"move{k}"], self.memory[f"change{k}"]) for k in slots]

    def _step(self, gradient: Array) -> Array:
        """The two-loop recursion. Pairs are scaled so that move . change = 1."""
        pairs, weights = self._pairs(), []
        step = -gradient
        for move, change in reversed(pairs):
            weights.append(move @ step)
            step -= weights[-1] * change
        step *= self.memory["diagonal"]
        for move, change in pairs:
            step += (weights.pop() - change @ step) * move
        return step

    def _learn(self, before: Point, after: Point) -> None:
        memory = self.memory
        if pair := secant_pair(before, after):
            slot = memory["pairs"] % _PAIRS
            memory[f"move{slot}"], memory[f"change{slot}"] = pair
            memory["diagonal"] = update_diagonal(memory["diagonal"], *pair)
            memory["pairs"] += 1
