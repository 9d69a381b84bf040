"""Memory maps and streams of chunks."""

import functools
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

import gdcore as gd

BLOCKWISE = {"optimizer": gd.Adam(0.01), "batch_size": 64, "shuffle": "blocks", "epochs": 1}

UNDER_A_CAP = """
import resource
import numpy as np, gdcore as gd
from gdcore._side_by_side import most_at_once

CAP, ROWS, COLUMNS, CHUNK = 2**25, 2**16, 2**9, 2**11  # the file has four times the cap

def chunks():
    for seed in range(ROWS // CHUNK):
        X = np.random.default_rng(seed).random((CHUNK, COLUMNS), np.float32) - 0.5
        yield X, X[:, 0] > 0

def streamed(chunks):
    problems = (gd.Linear(X, y, "logistic") for X, y in chunks)
    result = gd.minimize(next(problems), optimizer=gd.Adam(0.01), batch_size=64, epochs=1)
    for problem in problems:
        result = gd.resume(result, problem, epochs=1)
    return result

with open("X", "wb") as file:
    y = np.concatenate([X.tofile(file) or y for X, y in chunks()])
first = next(chunks())
streamed([first]).model.predict(first[0])  # threads and BLAS reserve their memory
held = 1024 * int(open("/proc/self/status").read().split("VmData:")[1].split()[0])
assert most_at_once(2, work=1e12, memory=0) == 2
resource.setrlimit(resource.RLIMIT_DATA, (held + CAP, held + CAP))
assert most_at_once(2, work=1e12, memory=0) == 1  # BLAS would find no room for a second buffer

X = np.memmap("X", np.float32, "r", shape=(ROWS, COLUMNS))
options = {"optimizer": gd.Adam(0.01), "batch_size": 64, "shuffle": "blocks", "epochs": 1}
for result in gd.minimize(gd.Linear(X, y, "logistic"), **options), streamed(chunks()):
    assert (result.model.predict(X) == y).mean() > 0.9
try:
    np.array(X)
except MemoryError:
    print("capped")
"""


def mapped(array, path):
    np.save(path, array)
    return np.load(path, mmap_mode="r")


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("options", [BLOCKWISE, {}], ids=["blocks", "auto"])
def test_a_memory_map_is_not_copied(options, sparse, rng, tmp_path):
    held = rng.normal(size=(30_000, 150)).astype(np.float32)
    y, size = held[:, 0] > rng.logistic(size=len(held)), held.nbytes
    if sparse:
        held = csr_array(held)
        names = "data", "indices", "indptr"
        X = csr_array(tuple(mapped(getattr(held, n), tmp_path / f"{n}.npy") for n in names))
    else:
        X = mapped(held, tmp_path / "X.npy")
    expected = gd.minimize(gd.Linear(held, y, "logistic"), **options)
    tracemalloc.start()
    try:
        found = gd.minimize(gd.Linear(X, y, "logistic"), **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < size / 3
    assert_array_equal(found.x, expected.x)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_data_four_times_a_memory_cap_trains(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ":".join(sys.path))
    done = subprocess.run([sys.executable, "-c", UNDER_A_CAP], cwd=tmp_path, capture_output=True)
    (tmp_path / "X").unlink()
    assert done.stdout == b"capped\n", done.stderr.decode()


@pytest.mark.parametrize(("shuffle", "least", "most"), [("blocks", 1, 1), (True, 100, 256)])
def test_blocks_read_each_page_once_through_a_small_cache(shuffle, least, most):
    rows, page = 2**19, 256
    read = functools.lru_cache(rows // page // 10)(int)
    for each in (np.concatenate(gd.minibatches(rows, 64, shuffle=shuffle)) // page).tolist():
        read(each)
    assert least <= read.cache_info().misses / (rows // page) <= most


def test_blocks_still_mix_a_file_that_is_sorted_by_label(rng):
    X = rng.normal(size=(100_000, 5))
    y = X[:, 0] > rng.logistic(size=len(X))
    problem = gd.Linear(X[np.argsort(y)], np.sort(y), "logistic")
    best = gd.minimize(problem).loss
    options = BLOCKWISE | {"optimizer": gd.SGD(gd.schedules.Cosine(0.1))}
    gaps = [gd.minimize(problem, **options | {"shuffle": s}).loss - best for s in ("blocks", False)]
    assert gaps[0] < 0.01 < 0.1 < gaps[1]


def test_a_stream_of_chunks_takes_the_steps_of_one_epoch(rng):
    X, y = rng.normal(size=(600, 4)), rng.integers(3, size=600)
    rule = gd.Adam(gd.schedules.Cosine(0.1, steps=30))
    options = {"optimizer": rule, "batch_size": 20, "shuffle": False, "epochs": 1}
    result = gd.minimize(gd.Linear(X[:100], y[:100], "softmax"), **options)
    for rows in np.split(np.arange(100, 600), 5):
        result = gd.resume(result, gd.Linear(X[rows], y[rows], "softmax"), epochs=1)
    assert_array_equal(result.x, gd.minimize(gd.Linear(X, y, "softmax"), **options).x)
