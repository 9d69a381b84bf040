"""Fits on a real cluster: two worker processes on loopback."""

import logging
import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster, futures_of, wait
from numpy.testing import assert_allclose, assert_array_equal

import gdcore as gd
from gdcore._dask import cluster as blocks
from tests.dask.spread import ROWS, UNEVEN, sorted_rows, spread, twins

FITS = {
    "auto": gd.minimize,
    "newton": lambda problem, **options: gd.minimize(problem, optimizer=gd.Newton(), **options),
    "full-batch": lambda problem, **options: gd.minimize(
        problem, optimizer=gd.Adam(0.1), epochs=5, **options
    ),
    "local-sgd": lambda problem, **options: gd.distributed.local_sgd(
        problem, optimizer=gd.Adam(0.1), batch_size=30, interval=3, epochs=3, **options
    ),
}


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
    )
    with cluster, Client(cluster) as client:
        yield client


def holders(client, problem):
    found = client.who_has(futures_of(list(problem._dataset.blocks.tasks)))
    return {key: set(workers) for key, workers in found.items()}


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("name", ["auto", "newton", "full-batch"])
def test_uneven_blocks_that_lack_classes_give_the_one_machine_answer(name, sparse, client, rng):
    X, y = sorted_rows("softmax", rng)
    assert 0 in UNEVEN
    assert set(y[: UNEVEN[0]]) < set(y)
    found, expected = map(FITS[name], twins(X, y, "softmax", sparse, l2=0.01))
    assert_allclose(found.x, expected.x, atol=1e-9)
    assert found.converged == expected.converged


@pytest.mark.parametrize("sparse", [False, True])
def test_workers_and_threads_give_the_same_bits(sparse, client, rng):
    fit, (X, y) = FITS["local-sgd"], sorted_rows("softmax", rng)
    found = fit(twins(X, y, "softmax", sparse, l2=0.01)[0])
    with dask.config.set(scheduler="threads"):
        problem = twins(X, y, "softmax", sparse, l2=0.01)[0]
        assert not futures_of(list(problem._dataset.blocks.tasks))
        assert_array_equal(found.x, fit(problem).x)


def test_merging_on_the_workers_gives_the_same_bits(client, rng, monkeypatch):
    X, y = sorted_rows("logistic", rng)
    problem, x = gd.Linear(da.from_array(X, (12, -1)), y, "logistic"), rng.normal(size=6)
    here = problem.value_and_grad(x)
    monkeypatch.setattr(blocks, "MOST_GATHERED", 0)
    there = problem.value_and_grad(x)
    assert here[0] == there[0]
    assert_array_equal(here[1], there[1])


def test_a_table(client, rng):
    X, y = sorted_rows("poisson", rng)
    table = pd.DataFrame({"size": X[:, 0], "group": np.arange(ROWS) // 100, "y": y})
    frame = dd.from_pandas(table, npartitions=5)
    tables = [each[each["y"] > 0].astype({"group": "category"}) for each in (frame, table)]
    found, expected = (
        FITS["full-batch"](gd.Linear(each[["size", "group"]], each["y"], "poisson")).model
        for each in tables
    )
    assert_allclose(found.predict(tables[0]).compute(), expected.predict(tables[1]), 1e-10)


def test_the_rows_stay_where_they_are(client):
    X = da.random.default_rng(0).normal(size=(80_000, 50), chunks=(20_000, -1)).persist()
    y = X[:, 0] > X[:, 1]
    wait(X)

    def sent(dask_worker):
        return dask_worker.transfer_outgoing_bytes_total

    before = sum(client.run(sent).values())
    problem = gd.Linear(X, y, "logistic", l2=0.01)
    assert gd.minimize(problem).converged
    assert len(set().union(*holders(client, problem).values())) == 2
    assert sum(client.run(sent).values()) - before < X.nbytes / 50


def test_blocks_spilled_to_disk_give_the_same_bits(client, rng):
    def spill(dask_worker):
        while dask_worker.data.fast:
            dask_worker.data.evict()
        return len(dask_worker.data.slow)

    problem, spilled = twins(*sorted_rows("poisson", rng), "poisson")[0], []
    found = gd.minimize(problem, callback=lambda _: spilled.extend(client.run(spill).values()))
    assert max(spilled) > 0
    assert_array_equal(found.x, gd.minimize(problem).x)


def test_an_error_on_a_worker_is_raised(client):
    with pytest.raises(ZeroDivisionError):
        blocks.Blocks(map(dask.delayed, [1, 0])).each(lambda block: 1 / block)


def test_a_nan_on_one_worker_is_placed(client, rng):
    X, y = sorted_rows("squared", rng)
    X[100, 2] = np.nan
    message = "block 3 of X, whose row 0 is row 71 of the whole: X has a NaN.* row 29, column 2"
    with pytest.raises(ValueError, match=message):
        gd.Linear(spread(X), spread(y))


def test_a_worker_may_die_within_a_round(client):
    held = blocks.Blocks(map(dask.delayed(abs), range(6)))
    victim = held.each(lambda block: os.getpid())[0]
    assert held.each(lambda block: os._exit(1) if os.getpid() == victim else block) == [*range(6)]


@pytest.mark.parametrize("name", ["auto", "local-sgd"])
def test_a_worker_killed_in_mid_fit_changes_nothing(name, client, rng):
    client.wait_for_workers(2)
    fit = FITS[name]
    problem = twins(*sorted_rows("softmax", rng), "softmax", l2=0.01)[0]
    expected = fit(problem)
    victim = min(next(iter(holders(client, problem).values())))
    process = client.run(os.getpid, workers=[victim])[victim]

    def kill(result):
        if result.epochs == 2:
            psutil.Process(process).kill()

    found = fit(problem, callback=kill)
    assert victim not in client.nthreads()
    assert_array_equal(found.x, expected.x)
