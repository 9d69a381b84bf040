"""`gd_minimize` with a schedule, progress and clipping; its stops, and the rows that it reads."""

import ctypes
import itertools
import math
from ctypes import byref, c_double

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gdcore as gd
from tests.c import library as c

ROWS = 40
POINTS = np.random.default_rng(0).normal(size=(ROWS, 3))


def spread(x, rows):
    return np.mean(np.sum((x - POINTS[rows]) ** 2, axis=1)) / 2, x - POINTS[rows].mean(axis=0)


def slope(x, rows):
    """Each step of SGD adds its rate to x."""
    return 1.0, -1.0


def falling(step):
    return 0.05 / (1 + step / 7)


def design(kind, rng):
    """X and a batch size for each way in which a linear model takes its steps."""
    if kind == "long":  # so that the updates that were put off are applied within an epoch
        starts = np.arange(0, 2_500_001, 500)
        columns = np.tile(np.arange(0, 5000, 10), 5000) + np.arange(5000).repeat(500) % 10
        return sparse.csr_array((rng.uniform(-0.05, 0.05, starts[-1]), columns, starts)), 4
    if kind == "sparse":
        return sparse.random(400, 400, 0.05, "csr", random_state=rng), 4
    return rng.normal(size={"narrow": (100, 5), "wide": (100, 1500)}[kind]) / 10, 16


def minimize(optimizer, problem, x, epochs):
    losses = np.zeros(epochs)
    c.call("minimize", optimizer, problem, x, epochs, losses)
    return losses


every_design = pytest.mark.parametrize("kind", ["narrow", "wide", "sparse"])


@every_design
@pytest.mark.parametrize("clip_norm", [None, 0.3])
@pytest.mark.parametrize("rule", [gd.SGD, gd.Momentum, gd.Adagrad, gd.Adam])
def test_a_schedule_and_clipping_have_pythons_bits(rule, clip_norm, kind, rng):
    X, batch_size = design(kind, rng)
    y, options = rng.normal(size=X.shape[0]), {"batch_size": batch_size}
    expected = gd.minimize(
        gd.Linear(X, y, l2=0.01), optimizer=rule(falling), epochs=2, clip_norm=clip_norm, **options
    )
    x = np.zeros(X.shape[1] + 1)
    optimizer = c.optimizer(rule.__name__.lower(), x, clip_norm=clip_norm or 0)
    optimizer.follow(falling)
    losses = minimize(optimizer, c.linear(X, y, "squared", l2=0.01, **options), x, 2)
    assert_array_equal(x, expected.x)
    assert_array_equal(losses, expected.history["loss"])


def test_a_schedule_serves_single_steps_until_a_rate_replaces_it():
    x, gradient = np.zeros(1), np.ones(1)
    optimizer = c.optimizer("sgd", x, lr=0.5)
    optimizer.follow(lambda step: 10.0**step)
    for _ in range(3):
        c.call("optimizer_step", optimizer, x, gradient)
    assert x == -111
    optimizer.follow(None)
    c.call("optimizer_step", optimizer, x, gradient)
    optimizer.follow(lambda step: 1e9)
    optimizer.set(lr=0.25)
    c.call("optimizer_step", optimizer, x, gradient)
    assert x == -111.75


@pytest.mark.parametrize("rate", [math.nan, math.inf, -1])
def test_a_bad_rate_stops_at_the_last_whole_step(rate):
    x = np.zeros(1)
    optimizer = c.optimizer("sgd", x)
    optimizer.follow(lambda step: 1 if step < 3 else rate)
    with c.refused("BAD_VALUE"):
        minimize(optimizer, c.function(slope, x, 10, batch_size=1), x, 1)
    before = c.saved(optimizer)
    with c.refused("BAD_VALUE"):
        c.call("optimizer_step", optimizer, x, np.ones(1))
    assert (x, optimizer["steps"], c.saved(optimizer)) == (3, 3, before)


def test_progress_follows_each_step_with_the_epochs_loss_so_far():
    x, told = np.zeros(1), []
    problem = c.function(lambda x, rows: (x[0], -1), x, 3, batch_size=1)
    problem.tell(lambda steps, loss: told.append((steps, x[0], loss)))
    minimize(c.optimizer("sgd", x, lr=1), problem, x, 2)
    assert told == [(1, 1, 0), (2, 2, 0.5), (3, 3, 1), (4, 4, 3), (5, 5, 3.5), (6, 6, 4)]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_progress_follows_each_row_of_plain_sgd(form):
    X, x, seen = form(np.eye(4)), np.zeros(4), []
    problem = c.linear(X, np.ones(4), "squared", batch_size=1, shuffle=False, intercept=False)
    minimize(c.optimizer("sgd", x, lr=1), problem.tell(lambda *_: seen.append(x.copy())), x, 1)
    assert_array_equal(seen, np.tri(4))


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *itertools.product(["sgd", "adam", "prodigy"], ["narrow", "wide", "function"]),
        *[("adam", "sparse"), ("sgd", "long"), ("momentum", "long")],
    ],
)
def test_every_checkpoint_goes_on_with_the_bits_of_an_unbroken_run(name, kind, rng):
    if kind == "function":
        start = np.ones(3)
        problem = c.function(spread, start, ROWS, batch_size=7)
    else:
        X, batch_size = design(kind, rng)
        start, y = np.zeros(X.shape[1] + 1), rng.normal(size=X.shape[0])
        problem = c.linear(X, y, "squared", l2=0.01, batch_size=batch_size)

    def new_optimizer():
        optimizer = c.optimizer(name, start)
        optimizer.follow(falling)
        return optimizer

    expected, whole = start.copy(), new_optimizer()
    losses = minimize(whole, problem, expected, 2)
    x, optimizer, kept = start.copy(), new_optimizer(), []
    problem.tell(lambda *_: kept.append((x.copy(), c.saved(optimizer), optimizer["epochs"])))
    minimize(optimizer, problem, x, 2)
    assert_array_equal(x, expected)
    assert len(kept) > 2
    problem.tell(None)
    for x, state, epochs in kept[:: len(kept) // 6 + 1]:
        c.load(optimizer := new_optimizer(), state)
        assert_array_equal(minimize(optimizer, problem, x, 2 - int(epochs)), losses[int(epochs) :])
        assert_array_equal(x, expected)
        assert c.saved(optimizer) == c.saved(whole)


@pytest.mark.parametrize("status", ["INTERRUPTED", "CALLBACK_FAILED"])
def test_a_stopped_run_reads_no_row_again(status):
    x, seen, stops = np.ones(3), [], [9]

    def fun(x, rows):
        if status == "CALLBACK_FAILED" and len(seen) in stops:
            return stops.clear()
        seen.append(rows.copy())
        return spread(x, rows)

    problem, optimizer = c.function(fun, x, ROWS, batch_size=7), c.optimizer("adam", x)
    problem.tell(lambda steps, _: status == "INTERRUPTED" and steps == 9)
    with c.refused(status):
        minimize(optimizer, problem, x, 3)
    assert (optimizer["steps"], optimizer["epochs"]) == (9, 1)
    minimize(optimizer, problem, x, 1)
    minimize(optimizer, problem, x, 1)
    expected = [rows for epoch in range(3) for rows in gd.minibatches(ROWS, 7, epoch=epoch)]
    assert [*map(tuple, seen)] == [*map(tuple, expected)]


def stopped_after_two_steps():
    x = np.zeros(1)
    optimizer, problem = c.optimizer("momentum", x, lr=1, momentum=0.5), c.function(slope, x, 5)
    problem.tell(lambda steps, _: steps == 2).set(batch_size=1)
    with c.refused("INTERRUPTED"):
        minimize(optimizer, problem, x, 1)
    return optimizer, problem.tell(None), x


def test_the_bytes_of_a_state_within_an_epoch_are_pinned():
    optimizer, problem, x = stopped_after_two_steps()
    pinned = bytes.fromhex(
        "334d6467 050b629e 53efd117 cfdcb864"  # the magic number, two checksums and a digest
        "0200000000000000 0000000000000040 0000000000000000"  # batches, their losses, the penalty
        "0200000000000000 0000000000000000 000000000000f03f"  # steps, epochs, the first loss
        "000000000000f8bf"  # the velocity
    )
    assert c.saved(optimizer) == pinned
    fresh = c.optimizer("momentum", x, lr=1, momentum=0.5)
    assert len(pinned) == len(c.saved(fresh))
    c.load(fresh, pinned)
    minimize(fresh, problem, x, 1)
    assert (x, fresh["steps"]) == (1 + 1.5 + 1.75 + 1.875 + 1.9375, 5)


def test_a_damaged_or_foreign_state_within_an_epoch_is_refused():
    optimizer, _, x = stopped_after_two_steps()
    state = c.saved(optimizer)
    with c.refused("MISMATCH"):
        c.load(c.optimizer("nesterov", x), state)
    for bit in range(8 * len(state)):
        with c.refused("(BAD_STATE|MISMATCH)"):
            c.load(optimizer, (int.from_bytes(state) ^ 1 << bit).to_bytes(len(state)))
    assert c.saved(optimizer) == state


@pytest.mark.parametrize(("change", "steps"), [({}, 5), ({"seed": 1}, 7), ({"batch_size": 2}, 5)])
def test_other_batches_begin_the_epoch_again(change, steps):
    optimizer, problem, x = stopped_after_two_steps()
    problem.set(**change)
    minimize(optimizer, problem, x, 1)
    assert (optimizer["steps"], optimizer["epochs"]) == (steps, 1)


def test_a_rate_set_by_the_function_takes_effect_at_the_next_step():
    x = np.zeros(1)
    optimizer = c.optimizer("sgd", x, lr=1)

    def fun(x, rows):
        optimizer.set(lr={3: 10, 14: 0}.get(x[0], optimizer["lr"]))
        return slope(x, rows)

    minimize(optimizer, c.function(fun, x, 20, batch_size=1), x, 1)
    assert x == 4 + 10 + 10


@every_design
@pytest.mark.parametrize("name", ["momentum", "adagrad"])
@pytest.mark.parametrize(
    "setting", [{"lr": 0.02}, {"weight_decay": 0.1}, {"clip_norm": 0.01}, {"l2": 0.1}, {"l1": 0.01}]
)
def test_a_setting_in_a_run_is_as_one_between_two_calls(setting, name, kind, rng):
    (X, batch_size), ends = design(kind, rng), []
    y = rng.normal(size=X.shape[0])
    for way in ("within", "between", "never"):
        x, told = np.zeros(X.shape[1] + 1), []
        optimizer = c.optimizer(name, x, lr=0.01)
        problem = c.linear(X, y, "squared", batch_size=batch_size)
        handle = problem if setting.keys() & {"l1", "l2"} else optimizer

        def listener(steps, loss, way=way, told=told, handle=handle):
            told.append(steps)
            if len(told) == 1 and way == "within":
                handle.set(**setting)
            return len(told) == 1 and way == "between"

        problem.tell(listener)
        if way == "between":
            with c.refused("INTERRUPTED"):
                minimize(optimizer, problem, x, 2)
            handle.set(**setting)
        minimize(optimizer, problem, x, 2 - int(optimizer["epochs"]))
        ends.append(x)
    assert_array_equal(ends[0], ends[1])
    assert not np.allclose(ends[0], ends[2])


def test_the_settings_of_gd_solve_leave_epochs_alone(rng):
    X, y, ends = rng.normal(size=(9, 2)), rng.normal(size=9), []
    for settings in ({}, {"tol": 0.5, "max_steps": 1, "memory": 1}):
        x = np.zeros(3)
        minimize(c.optimizer("sgd", x, lr=0.1), c.linear(X, y, "squared", **settings), x, 30)
        ends.append(x)
    assert_array_equal(*ends)


def test_a_run_within_a_callback_leaves_the_outer_runs_arrays_guarded(rng):
    x, statuses = np.zeros(3), []
    problem = c.linear(rng.normal(size=(9, 2)), rng.normal(size=9), "squared")

    def listener(steps, loss):
        if not statuses:
            statuses.append("running")
            minimize(c.optimizer("sgd", x), problem, x.copy(), 1)
            statuses.append(c.STATUSES[c.library.gd_problem_set_bounds(problem, None, None)])

    minimize(c.optimizer("sgd", x), problem.tell(listener), x, 2)
    assert statuses == ["running", "BUSY"]


def test_what_would_move_a_runs_arrays_is_refused(rng):
    X, y, x, statuses = rng.normal(size=(9, 2)), rng.normal(size=9), np.zeros(3), []
    optimizer, problem = c.optimizer("adam", x), c.linear(X, y, "squared")
    state = c.saved(optimizer)
    calls = [
        lambda: optimizer.set(amsgrad=1),
        lambda: optimizer.set(state_bits=8),
        lambda: c.load(optimizer, state),
        lambda: c.call("optimizer_reset", optimizer),
        lambda: c.call("optimizer_step", optimizer, x, np.ones(3)),
        lambda: minimize(optimizer, problem, x, 1),
        lambda: problem.set(intercept=0),
        lambda: problem.give(weights=np.ones(9)),
        lambda: c.call("problem_set_bounds", problem, np.zeros(3), None),
    ]

    def meddle(*_):
        for each in calls:
            try:
                each()
            except c.Refused as refusal:
                statuses.append(str(refusal))

    minimize(optimizer, problem.tell(meddle), x, 2)
    assert statuses == ["BUSY"] * 2 * len(calls)
    assert_array_equal(x, gd.minimize(gd.Linear(X, y), optimizer=gd.Adam(), epochs=2).x)
    optimizer.set(amsgrad=1)
    problem.set(intercept=0)


@pytest.mark.parametrize("setting", ["check_finite", "clip_norm"])
def test_a_checked_gradient_that_is_not_finite_leaves_the_last_whole_step(setting):
    x = np.zeros(1)
    problem = c.function(lambda x, rows: (1, -1 if x < 3 else math.inf), x, 9, batch_size=1)
    with c.refused("NOT_FINITE"):
        minimize(c.optimizer("sgd", x, lr=1, **{setting: 1}), problem, x, 1)
    assert x == 3


def test_bounds_are_refused_where_the_answer_would_leave_them():
    x = np.ones(3)
    c.call("problem_set_bounds", problem := c.function(spread, x, ROWS), np.zeros(3), None)
    with c.refused("UNSUPPORTED"):
        minimize(c.optimizer("schedulefree", x), problem, x, 1)


@pytest.mark.parametrize("batch_size", [0, 7])
def test_a_call_for_one_epoch_reads_the_rows_once(batch_size):
    x, counts = np.full(3, 5.0), []

    def fun(x, rows):
        counts.append(len(rows))
        return spread(x, rows)

    problem, optimizer = c.function(fun, x, ROWS, batch_size=batch_size), c.optimizer("sgd", x)
    optimizer.set(lr=0.5)
    for epoch in range(1, 4):
        minimize(optimizer, problem, x, 1)
        assert sum(counts) == epoch * ROWS


@pytest.mark.parametrize(("lr", "diverges"), [(0, False), (1e5, True)])
def test_a_doubt_about_divergence_is_settled_in_batches(lr, diverges):
    x, counts = np.ones(1), []

    def fun(x, rows):  # the first batch's loss is a billionth of the others'
        counts.append(len(rows))
        scale = np.mean(np.where(rows < 5, 1, 1e9))
        return scale * x[0] ** 2, 2 * x

    problem = c.function(fun, x, 10, batch_size=5, shuffle=False)
    optimizer = c.optimizer("sgd", x, lr=lr)
    if diverges:
        with c.refused("DIVERGED"):
            minimize(optimizer, problem, x, 1)
    else:
        minimize(optimizer, problem, x, 3)
    assert (x, max(counts)) == (1, 5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_thread_safe_blocks_have_the_same_bits_on_any_team(dtype):
    ends = []
    for thread_safe, threads in [(0, 2), (1, 1), (1, 2), (1, 3)]:
        x, solved, value = np.ones(3, dtype), np.ones(3, dtype), c_double()
        problem = c.function(spread, x, ROWS, thread_safe=thread_safe, threads=threads)
        c.call("solve", problem, solved, None)
        assert_allclose(solved, POINTS.mean(axis=0), atol=1e-4)
        problem.set(batch_size=17)
        minimize(c.optimizer("adam", x, lr=0.1), problem, x, 3)
        c.call("problem_evaluate", problem, x, byref(value), None)
        assert value.value == pytest.approx(spread(x, np.arange(ROWS))[0])
        ends.append(np.hstack([x, value.value, solved]))
    assert_allclose(ends[0][:4], ends[1][:4], rtol=100 * np.finfo(dtype).eps)
    assert_array_equal(ends[1:3], ends[2:])


@pytest.mark.parametrize("threads", [1, 2])
def test_a_failure_in_one_block_leaves_the_last_whole_step(threads):
    x = np.zeros(1)
    options = {"batch_size": 16, "shuffle": False, "thread_safe": True}
    problem = c.function(lambda x, rows: None if 47 in rows else slope(x, rows), x, 64, **options)
    optimizer = c.optimizer("sgd", x, lr=1, threads=threads)
    with c.refused("CALLBACK_FAILED"):
        minimize(optimizer, problem, x, 1)
    assert (x, optimizer["steps"]) == (2, 2)


@pytest.mark.parametrize("thread_safe", [0, 1])
def test_a_callback_that_writes_nothing_is_a_failure(thread_safe):
    x, arrivals = np.ones(1), []

    @c.CALLBACK
    def idle(point, size, rows, count, value, gradient, data):
        arrivals.append((value[0], ctypes.cast(gradient, ctypes.POINTER(c_double))[0]))
        return 0

    arguments = idle, None, c.type_code(float), ROWS, 1
    problem = c.Handle("problem_function", *arguments, thread_safe=thread_safe)
    for name, *rest in [
        ("solve", problem, x, None),
        ("minimize", c.optimizer("sgd", x), problem, x, 1, None),
        ("problem_evaluate", problem, x, byref(c_double()), None),
    ]:
        with c.refused("CALLBACK_FAILED"):
            c.call(name, *rest)
    assert (x, set(arrivals)) == (1, {(0, 0)})
