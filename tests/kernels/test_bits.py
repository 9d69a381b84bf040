"""The bits do not depend on the team, on its members' delays, or on where a run was stopped."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gdcore as gd
from gdcore._binding import core
from tests.kernels.shapes import bits, runs

pytestmark = pytest.mark.filterwarnings("ignore::gdcore.ConvergenceWarning")  # of few epochs
RUNS = {name: run for name, *run in runs(np.float32)}


@pytest.mark.parametrize("name", RUNS)
def test_any_number_of_threads(name, isa):
    problem, options = RUNS[name]
    found = set()
    for threads in (1, 2, 3, 8, 16):
        core.forget_stalls()
        found.add(bits(gd.minimize(problem, epochs=3, threads=threads, **options)))
    assert len(found) == 1


@pytest.mark.parametrize("name", [name for name in RUNS if name != "solver"])
def test_a_run_that_is_stopped_within_epochs_and_goes_on_with_other_teams(name):
    problem, options = RUNS[name]
    whole = gd.minimize(problem, epochs=3, threads=1, **options)
    result = gd.minimize(problem, epochs=0, **options)
    for turn in range(10_000):
        if result.epochs == 3:
            break
        more = {
            "epochs": 3 - result.epochs,
            "max_seconds": 1e-5 * 1.3**turn,
            "threads": 1 + turn % 4,
        }
        result = gd.resume(result, problem, **more)
    assert bits(result) == bits(whole)


def python(*arguments, **environment):
    command, root = [sys.executable, *arguments], Path(__file__).parents[2]
    return subprocess.check_output(command, cwd=root, env=os.environ | environment, timeout=300)


@pytest.mark.skipif(sys.platform != "linux", reason="signals single threads")
def test_members_that_are_held_back():
    assert python("-m", "tests.kernels.held_back").strip() == b"the same bits"


def test_a_runtime_that_grants_fewer_threads_than_were_asked_for():
    program = """if True:
        import numpy as np, gdcore as gd
        from tests.kernels.shapes import bits, runs
        print(all(
            len({bits(gd.minimize(problem, epochs=2, threads=n, **options)) for n in (1, 8)}) == 1
            for _, problem, options in runs(np.float32)
        ))
    """
    assert python("-c", program, OMP_THREAD_LIMIT="3").strip() == b"True"
