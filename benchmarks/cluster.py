"""Logistic regression on 2 GB in Dask's blocks: against one process, and against dask-glm."""

import logging
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest import mock

import dask
import dask.array as da
import numpy as np
import psutil
from dask_glm import algorithms
from distributed import Client, LocalCluster, wait
from scipy import optimize
from threadpoolctl import threadpool_limits

import gdcore as gd
from benchmarks.harness import Options, duration, print_table, race, versus
from gdcore._dask.cluster import Blocks

BLOCKS, BLOCK_ROWS, COLUMNS = 16, 156_250, 100
CORRELATION = 0.5  # of neighbouring columns
GAP = 1e-6  # above the optimum, relative to the fall from x = 0
SAME_ITERATE = 1e-8  # far above rounding, and below the steps near that gap
MACHINES, LINK = 100, 1.25e9  # for the estimate; 10 Gbit/s, in bytes
EMPTY_ROUNDS = 50


def make_block(index: int) -> np.ndarray:
    """Columns of mean 0 and variance 1, which spares dask-glm its costly `normalize`."""
    X = np.random.default_rng([0, index]).standard_normal((COLUMNS, BLOCK_ROWS))
    for j in range(1, COLUMNS):
        X[j] = CORRELATION * X[j - 1] + np.sqrt(1 - CORRELATION**2) * X[j]
    return np.ascontiguousarray(X.T)


def make_data() -> tuple[da.Array, da.Array]:
    task = dask.delayed(make_block)
    X = da.concatenate(
        [da.from_delayed(task(i), (BLOCK_ROWS, COLUMNS), float) for i in range(BLOCKS)]
    ).persist()
    truth = np.random.default_rng(1).standard_normal(COLUMNS) * 2 / np.sqrt(COLUMNS)
    noise = da.random.default_rng(2).logistic(size=len(X), chunks=BLOCK_ROWS)
    y = (X @ truth > noise).astype(float).persist()
    wait([X, y])
    return X, y


@contextmanager
def two_workers() -> Iterator[None]:
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit=None,
        host="127.0.0.1",
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.ERROR,
    )
    with cluster, Client(cluster):
        yield


def objective(X: Any, y: Any) -> gd.Linear:
    """dask-glm's solvers know neither an intercept nor, for Newton's method, a penalty."""
    return gd.Linear(X, y, "logistic", intercept=False)


def fit(X: Any, y: Any, **options: Any) -> gd.Result:
    return gd.minimize(objective(X, y), **options)


def peers(X: da.Array, y: da.Array, local: gd.Linear, goal: float) -> dict[str, Callable[[], Any]]:
    """dask-glm's solvers, each stopped at the first iteration that reaches the goal.

    To find that iteration takes far less time with the same algorithms on gdcore's kernels. A peer
    that ends at another iterate than theirs fails the suite.
    """

    def summed(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = local.value_and_grad(x)
        return value * len(y), gradient * len(y)

    def stop(intermediate_result: Any) -> None:
        if intermediate_result.fun <= goal * len(y):
            raise StopIteration

    lbfgs = optimize.minimize(summed, np.zeros(COLUMNS), method="L-BFGS-B", jac=True, callback=stop)
    plain = gd.Newton(damping=0, line_search=False)
    newton = gd.minimize(local, optimizer=plain, callback=lambda result: result.loss <= goal)

    def solve(solver: Callable[..., Any], expected: np.ndarray | None, **settings: Any) -> Any:
        x = solver(X, y, normalize=False, **settings)
        if expected is not None and not np.allclose(x, expected, rtol=0, atol=SAME_ITERATE):
            raise AssertionError(f"dask-glm's {solver.__name__} did not stop where it was to")
        return x

    return {
        f"dask-glm, lbfgs, {lbfgs.nit} iterations": partial(
            solve, algorithms.lbfgs, lbfgs.x, tol=0, max_iter=lbfgs.nit
        ),
        # It takes one step more than `max_iter`.
        f"dask-glm, newton, {newton.epochs} iterations": partial(
            solve, algorithms.newton, newton.x, tol=0, max_iter=newton.epochs - 1
        ),
        "dask-glm, admm, 1 iteration": partial(
            solve, algorithms.admm, None, regularizer="l2", lamduh=0, max_iter=1
        ),
    }


def time_rows(X: da.Array, y: da.Array, options: Options) -> Iterator[list[object]]:
    here = np.concatenate([make_block(i) for i in range(BLOCKS)]), y.compute()
    local = objective(*here)
    contestants = {"gdcore": partial(fit, X, y), "gdcore, one process": partial(fit, *here)}
    with threadpool_limits(2):
        timings = race({k: lambda v=v: v().x for k, v in contestants.items()}, options.rounds)
    optimum = gd.minimize(local, timings["gdcore"].answer, optimizer=gd.Newton()).loss
    fall = np.log(2) - optimum
    others = peers(X, y, local, optimum + GAP * fall)
    for name in [*contestants, *(name for name in others if options.only in name)]:
        if name in others:  # one turn is slow enough
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                timings |= race({name: others[name]}, 1, warm_up=False)
        gap = (local.value_and_grad(timings[name].answer)[0] - optimum) / fall
        if gap > GAP:
            raise AssertionError(f"{name} stopped at a gap of {gap:.1e}")
        yield [name, versus(timings, name), f"{gap:.0e}"]


def cost_rows(X: da.Array, y: da.Array) -> Iterator[list[object]]:
    """The estimate gives each of many machines the rows of one worker here, and so the same work.

    What grows in proportion is the bytes, which pass through one link, and the work of this
    process, which is both the client and the scheduler.
    """
    began = time.process_time()
    problem = objective(X, y)
    reading, began = time.process_time() - began, time.process_time()
    for _ in range(EMPTY_ROUNDS):
        problem._dataset.blocks.each(bool)
    a_round = (time.process_time() - began) / EMPTY_ROUNDS

    rule = gd.Momentum(gd.schedules.Cosine(0.02))
    methods = {
        '"auto"': gd.minimize,
        "Newton": partial(gd.minimize, optimizer=gd.Newton()),
        "local_sgd, 1 epoch": partial(
            gd.distributed.local_sgd, optimizer=rule, batch_size=128, interval=200, epochs=1
        ),
    }
    for name, method in methods.items():
        with mock.patch.object(Blocks, "each", autospec=True, side_effect=Blocks.each) as rounds:
            before, began = psutil.net_io_counters().bytes_sent, time.perf_counter()
            loss = method(objective(X, y)).loss
            seconds = time.perf_counter() - began
            sent = psutil.net_io_counters().bytes_sent - before
        serial = reading + rounds.call_count * a_round + sent / LINK
        estimate = duration(seconds + (MACHINES / 2 - 1) * serial)
        cells = f"{loss:.7f}", duration(seconds), rounds.call_count, f"{sent / 1e6:.1f} MB"
        yield [name, *cells, estimate]


def run(options: Options) -> None:
    with two_workers():
        X, y = make_data()
        print_table(
            f"Dask: logistic regression on {len(X):,} x {COLUMNS} ({X.nbytes / 1e9:g} GB) to a gap "
            f"of {GAP:g}, on two workers of one thread or in one process of two",
            ["Solver", "time", "gap"],
            time_rows(X, y, options),
        )
        estimated = f"estimate: {X.nbytes * MACHINES / 2e9:g} GB on {MACHINES} machines"
        print_table(
            "Dask: what such a fit sends, Dask's own messages included",
            ["Method", "loss", "time", "rounds", "bytes", estimated],
            cost_rows(X, y),
        )
