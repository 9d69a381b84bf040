"""A checkpoint holds a good state, in the file that was named, and a failed one loses no work."""

import errno
import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gdcore as gd

X = np.sin(np.arange(40.0)).reshape(20, 2)
PROBLEM = gd.Linear(X, X @ [1.0, -2.0])


def jump_at(step, rate=1e6):
    return gd.SGD(gd.schedules.Piecewise({0: 0.1, step: rate}))


def fill_the_disk_after(saves, monkeypatch):
    savez, allowed = np.savez, iter(range(saves))

    def limited(file, **arrays):
        if next(allowed, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        savez(file, **arrays)

    monkeypatch.setattr(np, "savez", limited)


@pytest.mark.parametrize("epochs", [4, 9], ids=["in the last epoch", "in mid-run"])
@pytest.mark.parametrize(
    ("step", "batch_size", "rate"), [(3, None, 1e6), (3, None, 1e200), (7, 10, 1e6), (6, 10, 1e6)]
)
def test_a_diverged_state_never_replaces_a_good_one(tmp_path, epochs, step, batch_size, rate):
    path, saved = tmp_path / "run", []
    with pytest.raises(gd.DivergenceError) as caught:
        gd.minimize(
            PROBLEM,
            optimizer=jump_at(step, rate),
            epochs=epochs,
            batch_size=batch_size,
            checkpoint=path,
            callback=lambda _: saved.append(gd.load(path).loss),  # what a kill would leave
        )
    assert max(saved) < PROBLEM.value_and_grad(np.zeros(3))[0]
    assert gd.load(path).epochs == caught.value.result.epochs >= 2
    assert_array_equal(gd.load(path).x, caught.value.result.x)


def test_a_start_that_is_not_finite_leaves_the_file(tmp_path):
    good = gd.minimize(PROBLEM, optimizer=gd.SGD(0.1), epochs=2, checkpoint=tmp_path / "run")
    with pytest.raises(gd.DivergenceError):
        gd.resume(good, lambda x: (np.inf, x), epochs=2, checkpoint=tmp_path / "run")
    assert gd.load(tmp_path / "run").loss == good.loss


@pytest.mark.parametrize("saves", [1, 3], ids=["in mid-run", "at the end"])
def test_the_error_of_a_full_disk_carries_the_result(tmp_path, monkeypatch, saves):
    fill_the_disk_after(saves, monkeypatch)
    with pytest.raises(OSError, match="No space") as caught:
        gd.minimize(PROBLEM, optimizer=gd.Adam(0.1), epochs=3, checkpoint=tmp_path / "run")
    result = caught.value.result
    assert (result.epochs, gd.load(tmp_path / "run").epochs) == (min(saves + 1, 3), saves)
    whole = gd.minimize(PROBLEM, optimizer=gd.Adam(0.1), epochs=5)
    assert_array_equal(gd.resume(result, PROBLEM, epochs=5 - result.epochs).x, whole.x)


@pytest.mark.parametrize("cause", [KeyboardInterrupt, gd.DivergenceError])
def test_a_full_disk_does_not_hide_why_a_run_ended(tmp_path, monkeypatch, cause):
    def interrupt(result):
        if cause is KeyboardInterrupt and result.epochs == 3:
            raise KeyboardInterrupt

    fill_the_disk_after(3, monkeypatch)
    with pytest.raises(cause) as caught:
        gd.minimize(
            PROBLEM, optimizer=jump_at(3), epochs=9, checkpoint=tmp_path / "run", callback=interrupt
        )
    assert caught.value.result.epochs == 3
    assert "No space" in caught.value.__notes__[0]


def test_a_relative_path_means_the_same_file_after_chdir(tmp_path, monkeypatch):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path)
    options = {"checkpoint": "run", "callback": lambda _: os.chdir(elsewhere)}
    gd.minimize(PROBLEM, optimizer=gd.SGD(0.1), epochs=3, **options)
    assert (gd.load(tmp_path / "run").epochs, os.listdir(elsewhere)) == (3, [])
