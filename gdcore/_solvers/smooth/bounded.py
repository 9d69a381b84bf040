"""Smooth objectives within bounds: SciPy's L-BFGS-B, restarted as the scales become known."""

import queue
import threading
import zlib
from collections.abc import Generator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from gdcore._objectives.base import BaseObjective
from gdcore._objectives.differences import Point, probe
from gdcore._solvers.dict_states import Memory
from gdcore._solvers.protocol import Iterate, Solver, Verdict
from gdcore._solvers.smooth.diagonal import (
    first_diagonal,
    other_diagonals,
    secant_pair,
    update_diagonal,
)
from gdcore._solvers.smooth.line_search import rounding_error
from gdcore._solvers.smooth.stopping import CALM_STEPS, CONVERGED, Start, StoppingTest, signed
from gdcore._threads import one_blas_thread
from gdcore._types import Array

_FIRST_STRETCH, _LONGEST_STRETCH = 10, 320
_PAIRS = 30
VECTORS = 2 * _PAIRS + 32  # of x's size, held at once
_NAME = "L-BFGS-B"


class _Box(NamedTuple):
    low: Array
    high: Array

    def fingerprint(self) -> int:
        return zlib.crc32(self.high.data, zlib.crc32(self.low.data))

    def free(self, point: Point) -> Point:
        """The same point, less the part of its gradient that presses against a bound."""
        held = np.where(point.gradient > 0, point.x <= self.low, point.x >= self.high)
        return point._replace(gradient=np.where(held, 0.0, point.gradient))

    def target(self, point: Point, diagonal: Array) -> Array:
        """Where a gradient step in the units of `diagonal` leads."""
        with np.errstate(all="ignore"):
            free: Array = point.x - diagonal * point.gradient
        return free.clip(self.low, self.high)


def solve(
    objective: BaseObjective,
    x: Array,
    tol: float | None,
    memory: Memory,
    bounds: tuple[Array, Array],
) -> Solver:
    """Run L-BFGS-B in stretches, each in the units that the one before it learnt.

    SciPy's state cannot be saved, so a resumed run replays its last stretch in silence.
    """
    box = _Box(*(bound.astype(np.float64) for bound in bounds))
    point = probe(objective, x)
    start = memory.setdefault("start", Start.at(point))
    if memory.get("box") != box.fingerprint():
        memory.update(box=box.fingerprint(), origin=point.x, done=0, checks=0, settled=False)
        memory.update(stretch=_FIRST_STRETCH, changes=np.zeros(x.size))
        with np.errstate(all="ignore"):
            memory["diagonal"] = first_diagonal(box.free(point))
    elif memory["done"]:
        point = probe(objective, memory["origin"])
    run = _Run(objective, box, StoppingTest(objective._dtype, tol, start), memory)
    while box.free(point).gradient.any():
        with np.errstate(all="ignore"):
            diagonals = [memory["diagonal"], *other_diagonals(box.free(point), memory["changes"])]
        if memory["checks"] == len(diagonals):
            verdict = signed(_NAME, run.conclude(point))
            if verdict.converged and (last := run.touch_bounds(point, np.fmax.reduce(diagonals))):
                yield Iterate(last.x, last.loss, 1.0, verdict)
            return verdict
        point = yield from run.stretch(point, diagonals[memory["checks"]])
    return signed(_NAME, CONVERGED)


class _Run:
    """One run's settings. All that changes from stretch to stretch is in `memory`."""

    def __init__(
        self, objective: BaseObjective, box: _Box, test: StoppingTest, memory: Memory
    ) -> None:
        self.objective, self.box, self.test, self.memory = objective, box, test, memory

    def stretch(self, origin: Point, diagonal: Array) -> Generator[Iterate, None, Point]:
        """Descend in the units of `diagonal` until the steps are negligible or used up."""
        memory, point, changes = self.memory, origin, np.zeros(origin.x.size)
        calm = taken = 0
        steps = _descend(self.objective, origin, diagonal, self.box, memory["stretch"])
        with closing(steps):
            for taken, reached in enumerate(steps, 1):
                with np.errstate(all="ignore"):
                    calm = calm + 1 if self._is_negligible(point, reached, diagonal) else 0
                    if pair := secant_pair(point, reached):
                        diagonal = update_diagonal(diagonal, *pair)
                        changes = np.maximum(changes, np.abs(pair[1]))
                point = reached
                if taken > memory["done"]:
                    memory.update(done=taken)
                    yield Iterate(point.x, point.loss, 1.0)
                if calm == CALM_STEPS:
                    break
        memory.update(origin=point.x, done=0)
        if memory["checks"] and self._is_negligible(origin, point, memory["diagonal"]):
            memory.update(checks=memory["checks"] + 1, settled=memory["settled"] or calm > 0)
        else:
            # A stretch that ends early may have stopped short, so other units are tried next.
            memory.update(checks=int(taken < memory["stretch"]), settled=calm > 0)
            memory.update(diagonal=diagonal, stretch=min(2 * memory["stretch"], _LONGEST_STRETCH))
            if changes.any():
                memory["changes"] = changes
        return point

    def conclude(self, point: Point) -> Verdict:
        """The verdict once no choice of units leads any further."""
        if self.memory["settled"]:
            return CONVERGED
        diagonal = self.memory["diagonal"]
        with np.errstate(all="ignore"):
            step = self.box.target(point, diagonal) - point.x
            return self.test.stalled(point, step, diagonal**-0.5)

    def touch_bounds(self, point: Point, diagonal: Array) -> Point | None:
        """Put the parameters that have all but reached a bound exactly on it, if there are any.

        A shortened step leaves them a gap that is too small for the loss to show, and so for
        SciPy's line search to close. Users tell which bounds hold by equality.
        """
        target = self.box.target(point, diagonal)
        x = np.where((target == self.box.low) | (target == self.box.high), target, point.x)
        if np.array_equal(x, point.x):
            return None
        last = probe(self.objective, x)
        if not (last.finite and last.loss <= point.loss + rounding_error(point)):
            return None
        self.memory.update(origin=last.x)
        return last

    def _is_negligible(self, before: Point, after: Point, diagonal: Array) -> bool:
        gain = before.loss - after.loss
        return self.test.is_met(after, after.x - before.x, gain, diagonal**-0.5)


def _descend(
    objective: BaseObjective, start: Point, diagonal: Array, box: _Box, steps: int
) -> Generator[Point, None, None]:
    """Yield the iterates of one call to SciPy, made in the units that `diagonal` gives."""
    # SciPy's first step has length 1, which these units make the diagonal's own step.
    gradient = box.free(start).gradient
    with np.errstate(all="ignore"):
        loss_unit = float((gradient * diagonal) @ gradient)
        # Powers of two convert without rounding, so a parameter can sit exactly on its bound.
        unit = np.exp2(np.round(np.log2(diagonal) / 2 + np.log2(loss_unit) / 2))
    if not np.all((unit > 0) & (unit < np.inf)):
        return  # The gradient has underflowed.
    current = latest = start
    with closing(_requests(start.x / unit, box.low / unit, box.high / unit, steps)) as requests:
        answer = None
        while (request := requests.send(answer)) is not _FINISHED:
            if request is _ACCEPTED:
                if latest.finite and not np.array_equal(latest.x, current.x):
                    current = latest
                    yield current
                continue
            x = np.clip(request * unit, box.low, box.high)
            if not np.array_equal(x, latest.x):
                latest = probe(objective, x)
            loss, gradient = latest.loss, latest.gradient
            if not latest.finite:
                # SciPy gives up at an infinity. Shown the far side of a valley, it backs off.
                loss = current.loss + abs(current.gradient @ (x - current.x))
                gradient = -3 * current.gradient
            answer = (loss - start.loss) / loss_unit, gradient * (unit / loss_unit)


_ACCEPTED, _FINISHED = object(), object()


def _requests(x: Array, low: Array, high: Array, steps: int) -> Generator[Any, Any, None]:
    """L-BFGS-B turned inside out: yields each point that it wants, and is sent the evaluation.

    SciPy keeps control until it ends, so it waits in a thread. The objective, the callback and
    any interrupt all stay in the caller's.
    """
    from scipy.optimize import Bounds, minimize

    questions: queue.SimpleQueue[Any] = queue.SimpleQueue()
    answers: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def ask(question: object) -> Any:
        questions.put(question)
        return listen()

    def listen() -> Any:
        if (answer := answers.get()) is _FINISHED:
            raise GeneratorExit
        return answer

    def work() -> None:
        options: Any = {"maxcor": _PAIRS, "maxiter": steps, "maxls": 60, "ftol": 0, "gtol": 0}
        try:
            listen()  # until BLAS is held
            minimize(
                ask,
                x,
                method="L-BFGS-B",
                jac=True,
                bounds=Bounds(low, high),
                callback=lambda _: ask(_ACCEPTED),
                options=options,
            )
        except BaseException as error:
            questions.put(error)
        else:
            questions.put(_FINISHED)

    threading.Thread(target=work, name="gdcore L-BFGS-B", daemon=True).start()
    answer = None
    try:
        while True:
            # SciPy's small products are far slower on several threads. The objective keeps its own.
            with one_blas_thread:
                answers.put(answer)
                question = questions.get()
            if isinstance(question, BaseException):
                raise question
            answer = yield question
    finally:
        answers.put(_FINISHED)
