"""gdcore as a guest in a process: imports, signals, forks and threads."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

import gdcore as gd
from gdcore import _limits
from gdcore._binding import core
from tests.kernels import shapes

needs_threads = pytest.mark.skipif(core.default_threads() < 2, reason="needs two threads")
needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and fork")


def python(program, cwd=None, **environment):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(program)],
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    return (done.stdout + done.stderr).strip()


def test_importing_loads_no_library_but_numpy():
    program = """
        import sys, numpy.typing
        before = set(sys.modules)
        from gdcore import *
        added = {name.partition(".")[0] for name in set(sys.modules) - before} - {"numpy"}
        added -= {*sys.stdlib_module_names, "_missing_stdlib_info"}  # Python 3.15 lists it nowhere
        print(sorted(name for name in added if "cython" not in name))
    """
    assert python(program) == "['gdcore']"


def test_a_name_is_listed_at_once_and_imported_when_it_is_used():
    program = """
        import sys, gdcore as gd
        def loaded():
            return [f"gdcore.{part}" in sys.modules for part in ("_rules", "_solvers")]
        print(set(gd.__all__) <= set(dir(gd)), hasattr(gd, "Adamm"), loaded())
        gd.Optimizer, gd.Adam
        print(loaded())
    """
    assert python(program).splitlines() == ["True False [False, False]", "[True, False]"]


def test_threads_may_be_the_first_to_use_every_name():
    program = """
        from concurrent.futures import ThreadPoolExecutor
        import gdcore as gd
        with ThreadPoolExecutor(len(gd.__all__)) as pool:
            print(all(pool.map(lambda name: getattr(gd, name), gd.__all__)))
    """
    assert python(program) == "True"


def test_an_unbuilt_tree_says_what_to_do(tmp_path):
    unbuilt = shutil.ignore_patterns("*.so", "*.pyd", "*.a", "__pycache__")
    shutil.copytree(
        Path(gd.__file__).parent, tmp_path / "gdcore", ignore=unbuilt, copy_function=shutil.copy
    )
    # An editable install would lend the copy its own compiled modules.
    program = "import sys; del sys.meta_path[sys.meta_path.index(PathFinder) + 1 :]; import gdcore"
    printed = python(f"from importlib.machinery import PathFinder; {program}", cwd=tmp_path)
    assert "is not built" in printed
    assert "pip install -e ." in printed


def test_the_instruction_set_can_be_forced():
    program = "import runpy; runpy.run_module('gdcore', run_name='__main__')"
    report = python(program, GDCORE_ISA="baseline")
    assert gd.__version__ in report
    assert "baseline" in report
    assert "GDCORE_ISA is 'z80'" in python(program, GDCORE_ISA="z80")


@pytest.mark.parametrize(
    ("loss", "sparse", "batch_size"),
    [
        ("logistic", False, None),
        ("logistic", False, 4000),
        ("softmax", False, 700),
        ("logistic", True, None),
        ("softmax", True, 4000),
    ],
)
def test_threads_and_a_second_fit_do_not_change_the_bits(loss, sparse, batch_size, rng):
    X = rng.standard_normal((9001, 150), np.float32)
    X = sp.csr_array(X * (X > 0.5)) if sparse else X
    problem = gd.Linear(X, rng.integers(0, 2 if loss == "logistic" else 5, 9001), loss, l2=0.01)

    def bits(threads):
        options = {"batch_size": batch_size, "epochs": 2, "threads": threads}
        result = gd.minimize(problem, optimizer=gd.Adam(0.01), **options)
        return result.x.tobytes(), result.loss, result.history["loss"].tobytes()

    with ThreadPoolExecutor(2) as pool:
        assert len({*map(bits, [1, 2, 3, 8]), *pool.map(bits, [2, 2, 1, 10**6])}) == 1


def test_a_thread_may_exit_after_its_fit():
    program = """
        import threading, numpy as np, gdcore as gd
        X = np.random.default_rng(0).normal(size=(9000, 150))
        problem, losses = gd.Linear(X, X[:, 0]), []
        def fit():
            losses.append(gd.minimize(problem, optimizer=gd.SGD(0.1), epochs=1, threads=4).loss)
        for _ in range(20):
            thread = threading.Thread(target=fit)
            thread.start()
            thread.join()
        print(len(losses), len(set(losses)))
    """
    assert python(program, PYTHONFAULTHANDLER="1") == "20 1"


@needs_posix
@pytest.mark.usefixtures("interruptible")
def test_an_interrupt_in_an_epoch_carries_the_last_whole_step(tmp_path, rng):
    # An epoch takes 200,000 steps on a million parameters, so the signal comes in the first.
    rows, width = 200_000, 10**6
    X = sp.csr_array((np.ones(rows), rng.integers(0, width, rows), np.arange(rows + 1)))
    problem = gd.Linear(X, np.ones(rows), l2=0.1)
    options = {"optimizer": gd.Adam(), "batch_size": 1, "shuffle": False, "epochs": 1}
    timer = threading.Timer(0.5, signal.raise_signal, [signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt) as caught:
        gd.minimize(problem, checkpoint=tmp_path / "run", **options)
    timer.join()
    result = caught.value.result
    assert (result.epochs, result.message) == (0, "interrupted")
    assert_array_equal(gd.load(tmp_path / "run").x, result.x)
    if result.steps:
        first_rows = gd.Linear(X[: result.steps], np.ones(result.steps), l2=0.1)
        assert_array_equal(result.x, gd.minimize(first_rows, **options).x)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("name", ["columns", "rows", "classes", "units", "ranges"])
def test_an_interrupt_ends_a_team_at_a_step_from_which_the_run_goes_on(name):
    shape = (shapes.DENSE | shapes.NETWORKS | shapes.SPARSE)[name]
    problem = shape.problem(l2=0.01)
    options = {"optimizer": gd.Momentum(0.01), "batch_size": shape.batch}
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt) as caught:
        gd.minimize(problem, epochs=10**6, threads=4, callback=starting(timer), **options)
    result = caught.value.result
    resumed = gd.resume(result, problem, epochs=1)
    assert_array_equal(resumed.x, gd.minimize(problem, epochs=result.epochs + 1, **options).x)


def starting(timer):
    """A callback that starts the timer once the run is under way."""
    return lambda _: None if timer.ident else timer.start()


@needs_posix
@pytest.mark.parametrize("first", ["numpy", "sklearn"])
def test_a_forked_child_can_fit_after_its_parent(first, monkeypatch):
    monkeypatch.delenv("KMP_INIT_AT_FORK", raising=False)  # scikit-learn sets it
    program = f"""
        import {first}, os, signal, warnings, numpy as np, gdcore as gd
        warnings.simplefilter("ignore", DeprecationWarning)
        X = np.random.default_rng(0).normal(size=(20_000, 50))
        def fit():
            problem = gd.Linear(X, X[:, 0] + X[:, 1] ** 2 > 1, "logistic")
            first = gd.minimize(problem, optimizer=gd.Adam(), epochs=2, threads=2)
            return first.loss, gd.minimize(problem, threads=2).loss
        before = fit()
        if not (child := os.fork()):
            signal.alarm(60)
            os._exit(fit() != before)
        print(os.waitpid(child, 0)[1], fit() == before)
    """
    assert python(program) == "0 True"


@needs_threads
@pytest.mark.skipif(core.threading() != "OpenMP", reason="threadpoolctl limits only OpenMP")
def test_the_default_thread_count_obeys_threadpoolctl():
    for limit in (1, 2):
        with threadpool_limits(limit):
            assert core.default_threads() == limit


@needs_threads
def test_the_default_thread_count_obeys_the_environment_and_the_affinity():
    report = "from gdcore._binding import core; print(core.default_threads())"
    assert python(report, OMP_NUM_THREADS="1") == "1"
    if hasattr(os, "sched_setaffinity"):
        pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
        assert python(f"{pin}; {report}") == "1"
        assert python(f"import gdcore; {pin}; {report}") == "1"


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Writes the files of a control group, and returns their root."""

    def make(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.setattr(_limits, "_CGROUPS", tmp_path)
        monkeypatch.setattr(_limits, "_MEMBERSHIP", tmp_path / "membership")
        return tmp_path

    return make


@pytest.mark.parametrize(
    ("membership", "files", "cpus"),
    [
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "400000 100000"}, 1),
        ("3:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": "300", "cpu/cpu.cfs_period_us": "100"}, 3),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, None),
    ],
)
def test_a_containers_cpu_quota_is_read(container, membership, files, cpus):
    container(membership, files)
    assert _limits.cpu_quota() == cpus


@needs_threads
def test_the_default_thread_count_obeys_the_quota(container):
    root = container("0::/", {"cpu.max": "100000 100000"})
    program = f"""
        import importlib, pathlib
        from gdcore import _limits, _threads
        _limits._CGROUPS = pathlib.Path({str(root)!r})
        _limits._MEMBERSHIP = _limits._CGROUPS / "membership"
        print(importlib.reload(_threads).core.default_threads())
    """
    assert python(program) == "1"


def test_work_beyond_a_containers_memory_is_refused(container):
    container("0::/", {"memory.max": str(2**28)})
    problem = gd.Linear(sp.csr_array((2, 10**7)), [0, 1])
    with pytest.raises(MemoryError, match="more memory than there is"):
        gd.minimize(problem, optimizer=gd.Adam(), epochs=1)
