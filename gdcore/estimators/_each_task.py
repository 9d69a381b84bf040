"""Calls `minimize` for each of a fit's tasks, side by side where nothing needs them in turn.

A task is the whole objective, or else one of its targets or of its classes against the rest.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import cast

from gdcore import _checks, schedules
from gdcore._binding import core
from gdcore._data.targets import Targets
from gdcore._driver.by_target import results_by_target
from gdcore._driver.minimize import minimize
from gdcore._driver.result import Result
from gdcore._objectives.linear import DistributedLinear, Linear
from gdcore._objectives.network import Network
from gdcore._objectives.supervised import Supervised
from gdcore._rules import AdamW, FirstOrderRule
from gdcore._side_by_side import most_at_once, side_by_side
from gdcore._solvers import costs
from gdcore.estimators._live import LiveResult, whole
from gdcore.estimators._settings import RunOptions
from gdcore.estimators._stream import Stream

_LEAST_SECONDS = 1e-9  # once the time is up, each run that is left stops as soon as it can
_USUAL_EPOCHS = 20  # of a run that stops by itself


def task_of(objective: Supervised, number: int, count: int) -> Supervised:
    """Of so many. They share X, and each is made when its turn comes, so only its y is held."""
    pick = functools.partial(Targets.target, number=number)
    return objective._retargeted(pick) if count > 1 else objective


def fit_each(
    objective: Supervised,
    held_out: Supervised | None,
    earlier: Sequence[Result | LiveResult | None],
    max_seconds: float | None,
    options: RunOptions,
    listed: bool,
) -> list[tuple[Result, Stream]]:
    """The results of a task from each `earlier` one, and the streams that may go on from them.
    If `listed`, each target ends with a result of its own, even from one task."""
    count = len(earlier)
    shares = _time_shares(max_seconds, count) if max_seconds is not None else None

    def fit(number: int, threads: int) -> list[tuple[Result, Stream]]:
        task, start = task_of(objective, number, count), None
        if previous := earlier[number]:
            task, start = task._matching(previous.model), whole(previous).x
        its_options: RunOptions = options | {"threads": threads or None}
        result = minimize(
            task,
            start,
            validation=held_out and task_of(held_out, number, count),
            max_seconds=next(shares) if shares else None,
            **its_options,
        )
        stream = Stream.after_fit(task, result)
        if not listed or count > 1:
            return [(result, stream)]
        ends = results_by_target(result, cast(Linear, task))
        return [(end, stream.target(number)) for number, end in enumerate(ends)]

    runs = [functools.partial(fit, number) for number in range(count)]
    in_turn = count == 1 or shares or isinstance(objective, DistributedLinear)
    most = 1 if in_turn else _tasks_at_once(task_of(objective, 0, count), options)
    return [end for ends in side_by_side(runs, options["threads"] or 0, most) for end in ends]


def _tasks_at_once(task: Supervised, options: RunOptions) -> int:
    rule = options["optimizer"]
    if options["progress"] or schedules._calls_user(rule):
        return 1
    epochs = min(_checks.integer("epochs", options["epochs"] or _USUAL_EPOCHS), _USUAL_EPOCHS)
    if isinstance(rule, FirstOrderRule) or isinstance(task, Network):
        given = options["batch_size"]
        batch_size = None if given is None else _checks.integer("batch_size", given, 1)
        work = costs.steps_work(task, epochs * task.n_samples, batch_size)
        rule = rule if isinstance(rule, FirstOrderRule) else AdamW()
        memory = costs.steps_memory(task, rule, average=True)
    else:
        shape = cast(Linear, task)._data_shape
        work, memory = costs.fit_work(shape), costs.fit_memory(shape)
    is_watched = any(options.get(name) for name in ("tol", "patience", "plateau"))
    calls = costs.CALLS_A_RUN + epochs * is_watched
    return most_at_once(options["threads"] or 0, work=work, memory=memory, calls=calls)


def _time_shares(max_seconds: float, count: int) -> Iterator[float]:
    """For each of `count` runs as it starts, an equal share of the time that is left."""
    deadline = core.seconds() + _checks.positive("max_seconds", max_seconds)
    for waiting in range(count, 0, -1):
        yield max((deadline - core.seconds()) / waiting, _LEAST_SECONDS)
