"""Runs a solver for each target, so that each has the steps and the verdict of a fit of its own."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gdcore import schedules
from gdcore._binding import core
from gdcore._objectives.linear import DistributedLinear, Linear
from gdcore._side_by_side import most_at_once, side_by_side
from gdcore._solvers import costs
from gdcore._solvers.history import History
from gdcore._solvers.protocol import Clock, RunContext, Runner, Verdict
from gdcore._solvers.state import Progress
from gdcore._solvers.targets import least_squares
from gdcore._solvers.targets.shared_rounds import SharedRounds
from gdcore._solvers.targets.state import TargetRun, TargetsState
from gdcore._types import Array

# The targets that share rounds are as many as keep this many numbers, or as many as X has.
_LARGEST_GROUP, _GROUP_NUMBERS = 32, 2**25


class _Target:
    """One target's run within a call. Its solver exists only from its turn until its verdict."""

    def __init__(
        self, run: TargetRun, open_runner: Callable[[Progress, History, int], Runner]
    ) -> None:
        self.run, self._open = replace(run, converged=False, message=""), open_runner
        self._first_epoch = run.progress.epochs
        self._runner: Runner | None = None

    @property
    def done(self) -> int:
        """The epochs of this call."""
        return self.run.progress.epochs - self._first_epoch

    def advance(self, goal: int, clock: Clock, threads: int) -> None:
        """Its solver keeps the threads that it opened with."""
        if not self._runner:
            self._history = History(self.run.history)
            self._runner = self._open(self.run.progress, self._history, threads)
        runner, verdict = self._runner, None
        while not (verdict or self.done >= goal or clock.now() > clock.deadline):
            verdict = runner.advance(goal - self.done, clock)
            runner.record()
        self.record(verdict)

    def record(self, verdict: Verdict | None = None) -> None:
        if runner := self._runner:
            runner.record()
            run = self.run
            run.history = self._history.view(run.progress.epochs)
            if verdict:
                run.loss, (run.converged, run.message) = runner.conclude(verdict)
                self._runner = None
            elif self.done:
                run.loss = runner.conclude(Verdict(False, ""))[0]

    def end_at(self, x: Array, first_loss: float, loss: float, seconds: float) -> None:
        """In one step, which was taken for it."""
        row = {"epoch": 1, "loss": first_loss, "lr": 1.0, "seconds": seconds}
        history = {name: np.array([value]) for name, value in row.items()}
        progress = Progress(x, self.run.progress.unit_weight, epochs=1, steps=1)
        self.run = TargetRun(progress, history, loss, True, "Newton's method reached the optimum")

    def rows(self, name: str, first: int, last: int) -> Array:
        """Of this call's history, which may have ended before the last."""
        return self.run.history.get(name, np.empty(0))[self._first_epoch :][first:last]


class EachTarget(Runner):
    """An epoch is one step for each target that has not ended yet."""

    def __init__(
        self, linear: Linear, context: RunContext, choose: Callable[[RunContext], Runner]
    ) -> None:
        super().__init__(context)
        self._linear, self._choose = linear, choose
        progress, settings = context.progress, context.settings
        self._first_epoch, self._first_step, self._done = progress.epochs, progress.steps, 0
        self._threads = linear._threads or core.default_threads()
        self._in_turn = schedules._calls_user(settings.optimizer)
        self._shared = SharedRounds(linear)
        self._limits = None if settings.bounds is None else context.bounds
        if state := progress.state_of(TargetsState):
            runs = state.runs
        else:
            starts = linear._by_target(progress.x)
            runs = [TargetRun(Progress(x.copy(), progress.unit_weight)) for x in starts]
        self._targets = [
            _Target(run, functools.partial(self._open, number)) for number, run in enumerate(runs)
        ]
        is_plain = settings.optimizer == "auto" and settings.tol is None and not self._limits
        is_fresh = not any(run.progress.solver_state or run.progress.epochs for run in runs)
        is_ridge = not linear._penalty.l1 and least_squares.suits(linear)
        self._may_solve_at_once = is_plain and is_fresh and is_ridge

    def _open(self, number: int, progress: Progress, history: History, threads: int) -> Runner:
        context, target = self._context, self._shared.target(number)
        target._threads = threads
        target._count = context.objective._count  # type: ignore[method-assign]
        settings = context.settings
        if self._limits:
            low, high = (self._linear._by_target(each)[number] for each in self._limits)
            settings = replace(settings, bounds=(low, high))
        return self._choose(RunContext(target, settings, progress, history, context.epochs))

    def advance(self, epochs: int, clock: Clock) -> Verdict | None:
        if self._may_solve_at_once:
            self._solve_at_once(clock)
        # Where time is watched, no target may run to its end before the others have begun.
        goal = self._done + (1 if min(clock.pause, clock.deadline) < math.inf else epochs)
        unbroken = clock.without_pause()
        jobs: dict[int, Callable[[int], None]] = {
            number: functools.partial(target.advance, goal, unbroken)
            for number, target in enumerate(self._targets)
            if not target.run.message
        }
        self._run(jobs, goal - self._done)
        runs = [target.run for target in self._targets]
        return _verdict(runs) if all(run.message for run in runs) else None

    def _run(self, jobs: dict[int, Callable[[int], None]], steps: int) -> None:
        shape = self._linear._data_shape
        memory = costs.fit_memory(shape)
        if isinstance(self._linear, DistributedLinear) and jobs:
            size = min(max(8 * max(_GROUP_NUMBERS, shape.entries) // memory, 2), _LARGEST_GROUP)
            for numbers in np.array_split(list(jobs), math.ceil(len(jobs) / size)):
                group = {number: functools.partial(jobs[number], 1) for number in numbers.tolist()}
                self._shared.run(group, 1 if self._in_turn else self._threads)
        else:
            work = costs.fit_work(shape, steps=steps)
            most = most_at_once(self._threads, work=work, memory=memory, calls=costs.CALLS_A_RUN)
            side_by_side(list(jobs.values()), self._threads, 1 if self._in_turn else most)

    def _solve_at_once(self, clock: Clock) -> None:
        self._may_solve_at_once = False
        if optima := least_squares.solve(self._linear, np.array([self._linear._penalty.l2])):
            self._objective._count(least_squares.PASSES)
            ends = zip(optima.points[0], optima.baselines, optima.losses[0].tolist(), strict=True)
            for target, end in zip(self._targets, ends, strict=True):
                target.end_at(*end, clock.now())

    def record(self) -> None:
        targets = self._targets
        for target in targets:
            target.record()
        running = [target.done for target in targets if not target.run.message]
        done = min(running) if running else max(target.done for target in targets)
        if done > self._done:
            self._log(self._done, done)
        self._done = done
        vars(self._progress).update(  # in one call, which an interrupt cannot divide
            x=self.point(),
            epochs=self._first_epoch + done,
            steps=self._first_step + done,
            solver_state=TargetsState([target.run for target in targets]),
        )

    def _log(self, first: int, last: int) -> None:
        """The sum of the losses, in which an ended run keeps its own, and the others' maximum."""
        for name, combine in (("loss", np.sum), ("lr", np.max), ("seconds", np.max)):
            table = np.zeros((len(self._targets), last - first))
            for row, target in zip(table, self._targets, strict=True):
                own = target.rows(name, first, last)
                row[: len(own)], row[len(own) :] = own, target.run.loss if name == "loss" else 0
            self._history.rows(name, self._first_epoch + first, last - first)[:] = combine(table, 0)

    def point(self) -> Array:
        return self._linear._from_targets([target.run.progress.x for target in self._targets])

    def conclude(self, verdict: Verdict) -> tuple[float, Verdict]:
        runs = [target.run for target in self._targets]
        failed = any(run.message and not run.converged for run in runs)
        if failed and not all(run.message for run in runs):
            verdict = Verdict(False, f"{verdict.message}; {_verdict(runs).message}")
        loss = math.fsum(run.loss for run in runs)
        return self._objective._value(self.point()) if math.isnan(loss) else loss, verdict


def _verdict(runs: Sequence[TargetRun]) -> Verdict:
    """Of the runs that have ended."""
    failed = [number for number, run in enumerate(runs) if run.message and not run.converged]
    if failed:
        others = f" (targets {str(failed[1:])[1:-1]:.80} also fell short)" if failed[1:] else ""
        return Verdict(False, f"for target {failed[0]}, {runs[failed[0]].message}{others}")
    messages = {run.message for run in runs}
    message = messages.pop() if len(messages) == 1 else "the solvers reached the optimum"
    return Verdict(True, f"for each of the {len(runs)} targets, {message}")
