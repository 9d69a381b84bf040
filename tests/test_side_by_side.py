"""Independent runs share the threads, and a caller cannot tell them from a plain loop."""

import _thread
import multiprocessing
import subprocess
import sys
import threading
import time
import warnings
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

import gdcore as gd
from gdcore import _limits, _side_by_side
from gdcore._binding import core
from gdcore._errors import warn
from gdcore._side_by_side import most_at_once, side_by_side
from gdcore._solvers.linear.path import PathSolver
from gdcore._solvers.stochastic.first_order import FirstOrder
from gdcore.estimators import GDClassifier

X = np.random.default_rng(0).normal(size=(400, 5))
SCORE = X[:, 0] * X[:, 1] + X[:, 2] + np.random.default_rng(1).normal(size=400)
TARGETS = np.c_[SCORE > 0, SCORE > 1, X[:, 3] > SCORE]
GRADES = np.digitize(SCORE, [-1, 0, 1])


at_work = []  # has an entry for each `endless` that has not ended


def endless(threads):
    at_work.append(threads)
    try:
        gd.minimize(gd.Linear(X, SCORE), optimizer=gd.SGD(), epochs=10**9, threads=threads)
    finally:
        at_work.pop()


@pytest.fixture
def crews(eager_threads, monkeypatch):
    """The number of workers of each call that had several."""
    sizes, finish = [], _side_by_side._Crew.finish

    def recording(crew, parts):
        sizes.append(len(parts))
        return finish(crew, parts)

    monkeypatch.setattr(_side_by_side._Crew, "finish", recording)
    return sizes


def test_runs_at_work_together_have_all_the_threads_and_no_more():
    together = threading.Barrier(3, timeout=30)

    def run(number, threads):
        together.wait()
        return number, threads

    numbers, parts = np.array(side_by_side([partial(run, n) for n in range(6)], 8, 3)).T
    assert numbers.tolist() == list(range(6))
    assert sorted(parts[:3]) == sorted(parts[3:]) == [2, 3, 3]


def test_small_or_bulky_runs_take_turns(monkeypatch):
    monkeypatch.setattr(_limits, "_memory", lambda: 2**33)
    monkeypatch.setattr(_limits, "_can_map", lambda size: True)
    assert most_at_once(16, work=1e12, memory=2**20) == 16
    assert most_at_once(16, work=1e12, memory=2**29) == 4
    assert most_at_once(16, work=1e12, memory=2**34) == 1
    assert most_at_once(16, work=1e5, memory=2**20) == 1
    assert most_at_once(16, work=1e9, memory=2**20, calls=100) == 3
    in_turn = side_by_side([lambda threads: (threads, threading.get_ident())] * 2, 16, 1)
    assert in_turn == [(16, threading.get_ident())] * 2


def test_nobody_waits_for_a_helper_that_has_not_begun(monkeypatch):
    late, calls = [], []
    monkeypatch.setattr(_thread, "start_new_thread", lambda *call: late.append(call))
    assert side_by_side([calls.append] * 3, 2, 2) == [None] * 3
    [(helper, arguments)] = late
    helper(*arguments)
    assert calls == [1] * 3


@pytest.mark.skipif(core.threading() != "OpenMP", reason="threadpoolctl does not govern it")
def test_the_defaults_limit_holds():
    with threadpool_limits(1):
        assert most_at_once(0, work=1e12, memory=1) == 1


def test_warnings_and_the_first_error_come_in_order_from_the_callers_line():
    last_has_failed = threading.Event()

    def run(number, threads):
        warn(f"run {number}")
        if number == 2:
            last_has_failed.set()
        assert last_has_failed.wait(30)
        if number:
            raise ValueError(f"run {number}")

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with pytest.raises(ValueError, match="run 1"):
            side_by_side([*(partial(run, n) for n in range(3)), endless], 4, 4)
    assert [(str(w.message), w.filename) for w in caught] == [
        (f"run {n}", __file__) for n in (0, 1)
    ]
    assert not at_work


def test_numpys_error_settings_reach_the_runs():
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        side_by_side([lambda _: np.exp(np.full(1, 1e9))] * 2, 2, 2)


@pytest.mark.parametrize("nested", [False, True])
def test_ctrl_c_ends_every_run(nested, interruptible):
    run = (lambda threads: side_by_side([endless] * 3, threads, 2)) if nested else endless
    timer = threading.Timer(0.2, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        side_by_side([run] * 3, 4, 2)
    timer.join()
    assert not at_work


def test_a_thread_can_go_on_after_the_main_thread_has_ended():
    program = """if True:
        import threading
        from gdcore._side_by_side import side_by_side
        def late():
            threading.main_thread().join()
            print(side_by_side([bool] * 2, 2, 2))
        threading.Thread(target=late).start()
    """
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b"[True, True]"


def whole(result):
    return [result.x, result.evaluations, result.steps, result.history["loss"]]


def network(threads, rows=400, **options):
    objective = gd.Network(np.resize(X, (rows, 5)), np.resize(SCORE, rows), hidden=6)
    return gd.minimize(objective, epochs=6, threads=threads, **options)


def path(threads, y):
    found = gd.path(gd.Linear(X, y, "logistic"), strengths=8, cv=3, threads=threads)
    return [found.strengths, found.coefs, found.validation_losses]


def automatic_rate(threads, rule):
    objective = gd.Linear(X, SCORE)
    return gd.minimize(objective, optimizer=rule, batch_size=2, epochs=2, threads=threads)


def against_the_rest(threads, rule):
    options = {"batch_size": 4, "epochs": 3, "random_state": 0}
    return GDClassifier("hinge", optimizer=rule, n_jobs=threads, **options).fit(X, GRADES)


def networks(threads):
    classifier = GDClassifier("hinge", hidden=(4,), epochs=3, n_jobs=threads, random_state=0)
    return [classifier.fit(X, GRADES).decision_function(X)]


WORK = {
    "pilots": lambda threads: whole(network(threads)),
    "pilots of one fold": lambda threads: whole(network(threads, 6000)),
    "probes": lambda threads: whole(automatic_rate(threads, gd.Adam("auto"))),
    "folds": partial(path, y=SCORE > 0),
    "folds of targets": partial(path, y=TARGETS),
    "targets": lambda n: whole(gd.minimize(gd.Linear(X, TARGETS, "logistic"), threads=n)),
    "against the rest": lambda threads: [against_the_rest(threads, gd.SGD(0.01)).coef_],
    "networks": networks,
}


@pytest.mark.parametrize("threads", [2, 3, 16])
@pytest.mark.parametrize("name", WORK)
def test_the_bits_are_those_of_one_thread(name, threads, crews):
    expected = WORK[name](1)
    assert not crews
    for found, alone in zip(WORK[name](threads), expected, strict=True):
        assert_array_equal(found, alone)
    assert 1 < max(crews) <= threads


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
def test_a_forked_child_has_workers_of_its_own(eager_threads):
    expected = network(4).x
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_array_equal(network(4).x, expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_pilots_that_are_cut_short_go_on_to_the_same_bits(eager_threads, monkeypatch):
    expected, advance, calls = network(1), FirstOrder.advance, iter(range(999))

    def interrupting(runner, epochs, clock):
        advance(runner, 1, clock)
        if next(calls) == 40:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(FirstOrder, "advance", interrupting)
        with pytest.raises(KeyboardInterrupt) as caught:
            network(3)
    for part in (caught.value.result, network(16, max_seconds=1e-9)):
        assert part.epochs == 0
        assert_array_equal(gd.resume(part, gd.Network(X, SCORE, hidden=6), threads=5).x, expected.x)


def test_an_interrupted_path_has_the_strengths_that_every_target_finished(monkeypatch):
    problem, strengths = gd.Linear(X, TARGETS, "logistic"), np.geomspace(0.1, 0.01, 6)
    expected, solve, solvers = gd.path(problem, strengths=strengths), PathSolver.solve, []

    def interrupting(solver, strengths, threads):
        solvers.append(solver)
        if len(solvers) < 3:
            yield from solve(solver, strengths, threads)
        else:
            yield from solve(solver, strengths[:2], threads)
            raise KeyboardInterrupt

    monkeypatch.setattr(PathSolver, "solve", interrupting)
    with pytest.raises(KeyboardInterrupt) as caught:
        gd.path(problem, strengths=strengths, threads=1)
    assert_array_equal(caught.value.result.coefs, expected.coefs[:2])


def test_a_pilot_that_the_walk_never_needs_may_diverge(eager_threads, monkeypatch):
    advance, decays, spoiled = FirstOrder.advance, set(), set()

    def spoiling(runner, epochs, clock):
        decays.add(runner._rule.weight_decay)
        if runner._rule.weight_decay in spoiled:
            raise gd.DivergenceError("spoiled")
        return advance(runner, epochs, clock)

    monkeypatch.setattr(FirstOrder, "advance", spoiling)
    expected, needed = network(1, 6000), set(decays)
    network(16, 6000)
    spoiled |= decays - needed
    assert spoiled
    assert_array_equal(network(16, 6000).x, expected.x)
    spoiled.add(min(needed))
    with pytest.raises(gd.DivergenceError, match="spoiled"):
        network(16, 6000)


class Alone:
    """A user's function, which notes whether two calls of it ever overlap."""

    def __init__(self, function):
        self.function, self.calls, self.overlaps, self.lock = function, 0, 0, threading.Lock()

    def __call__(self, *arguments):
        self.calls += 1
        if self.calls < 50:
            if self.lock.acquire(blocking=False):
                time.sleep(0.002)
                self.lock.release()
            else:
                self.overlaps += 1
        return self.function(*arguments)


def newton_on_targets(rate):
    gd.minimize(gd.Linear(X, TARGETS, "logistic"), optimizer=gd.Newton(rate), threads=4)


def rows_of_a_function(fun):
    objective = gd.Objective(fun, n_samples=len(X))
    gd.minimize(
        objective, np.zeros(6), optimizer=gd.SGD("auto"), batch_size=40, epochs=1, threads=4
    )


@pytest.mark.parametrize(
    ("use", "function"),
    [
        (lambda f: automatic_rate(4, gd.Momentum("auto", momentum=f)), lambda step: 0.5),
        (lambda f: against_the_rest(4, gd.SGD(gd.schedules.Warmup(f, 2))), lambda step: 0.01),
        (newton_on_targets, lambda step: 1.0),
        (rows_of_a_function, gd.Linear(X, SCORE).value_and_grad),
    ],
)
def test_a_users_function_is_never_called_twice_at_once(use, function, eager_threads):
    use(alone := Alone(function))
    assert alone.calls > 3
    assert not alone.overlaps
