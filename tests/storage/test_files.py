"""Files of results."""

import errno
import io
import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import gdcore as gd

PROBLEM = gd.Linear(np.eye(3), [0, 1, 2], "softmax", l2=0.1)
OPTIONS = {"optimizer": gd.Adam(gd.schedules.Step(0.1, every=4)), "batch_size": 2}


@pytest.fixture
def path(tmp_path):
    gd.minimize(PROBLEM, epochs=3, **OPTIONS).save(tmp_path / "fit.npz")
    return tmp_path / "fit.npz"


def rewrite(path, edit):
    with np.load(path) as archive:
        arrays = dict(archive)
    document = json.loads(arrays["document"].tobytes())
    edit(document, arrays)
    np.savez(path, **arrays | {"document": np.frombuffer(json.dumps(document).encode(), np.uint8)})


def test_a_result_comes_back_whole_under_the_very_name_given(tmp_path):
    result = gd.minimize(PROBLEM, epochs=3, validation=PROBLEM, **OPTIONS)
    result.save(str(tmp_path / "résumé"))
    assert os.listdir(tmp_path) == ["résumé"]
    loaded = gd.load(tmp_path / "résumé")
    for name in ("x", "loss", "converged", "message", "epochs", "steps", "history"):
        assert_equal(getattr(loaded, name), getattr(result, name))
    assert_array_equal(loaded.model.predict_proba(np.eye(3)), result.model.predict_proba(np.eye(3)))


def test_a_checkpoint_holds_the_last_epoch_of_a_run_that_failed(tmp_path):
    def fail(result):
        if result.epochs == 3:
            raise RuntimeError("power cut")

    with pytest.raises(RuntimeError, match="power cut"):
        gd.minimize(PROBLEM, epochs=9, checkpoint=tmp_path / "run", callback=fail, **OPTIONS)
    resumed = gd.resume(gd.load(tmp_path / "run"), PROBLEM, epochs=6, checkpoint=tmp_path / "run")
    assert_array_equal(resumed.x, gd.minimize(PROBLEM, epochs=9, **OPTIONS).x)
    assert gd.load(tmp_path / "run").message == "reached epochs=6"


def test_the_old_file_survives_a_full_disk(path, monkeypatch):
    def full(file, **arrays):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, "No space left on device")

    result, before = gd.minimize(PROBLEM, epochs=5, **OPTIONS), path.read_bytes()
    monkeypatch.setattr(np, "savez", full)
    with pytest.raises(OSError, match="No space"):
        result.save(path)
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == [path.name]


def test_the_old_file_survives_a_kill(path):
    program = (
        "import os, sys, numpy, gdcore\n"
        "result = gdcore.load(sys.argv[1])\n"
        "numpy.savez = lambda file, **arrays: (file.write(b'PK'), file.flush(), os._exit(9))\n"
        "result.save(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", program, path], check=False).returncode == 9
    assert gd.load(path).epochs == 3
    assert len(os.listdir(path.parent)) == 2
    gd.load(path).save(path.with_name("another"))  # whose saves may be under way elsewhere
    assert len(os.listdir(path.parent)) == 3
    gd.load(path).save(path)
    assert sorted(os.listdir(path.parent)) == ["another", path.name]


@pytest.mark.skipif(os.name == "nt", reason="Windows refuses to replace a file that is in use")
def test_saves_to_one_file_may_overlap(path):
    result = gd.load(path)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(result.save, [path] * 20))
    assert os.listdir(path.parent) == [path.name]
    assert_array_equal(gd.load(path).x, result.x)


@pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
def test_saving_keeps_a_link_and_the_files_permissions(path):
    link = path.with_name("latest")
    link.symlink_to(path)
    path.chmod(0o600)
    gd.minimize(PROBLEM, epochs=5, **OPTIONS).save(link)
    assert link.is_symlink()
    assert (gd.load(path).epochs, path.stat().st_mode & 0o777) == (5, 0o600)


def test_a_damaged_file_is_refused_or_reads_as_it_was(path, rng):
    whole, expected = path.read_bytes(), gd.load(path)
    for length in (0, 3, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="truncated or damaged"):
            gd.load(path)
    messages = set()
    for place in rng.integers(0, len(whole), 300):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            assert_array_equal(gd.load(path).x, expected.x)
        except ValueError as error:
            messages.add(str(error))
    assert messages == {f"{path} is not a gdcore file, or is truncated or damaged"}


def test_every_flipped_bit_in_the_header_of_a_large_array_is_noticed(path, rng):
    # NumPy reads a small array together with its checksum, but not a large one.
    problem = gd.Linear(rng.normal(size=(2, 1500)), [0, 1])
    gd.minimize(problem, optimizer=gd.SGD(), epochs=1).save(path)
    whole = path.read_bytes()
    start = whole.index(b"\x93NUMPY")
    for place in range(start, start + 75):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 2]) + whole[place + 1 :])
        with pytest.raises(ValueError, match="damaged"):
            gd.load(path)


def test_a_file_from_a_machine_of_the_other_byte_order_loads(path):
    def swap(document, arrays):
        arrays.update({name: a.astype(a.dtype.newbyteorder()) for name, a in arrays.items()})

    expected = gd.resume(gd.load(path), PROBLEM, epochs=2)
    rewrite(path, swap)
    assert_array_equal(gd.resume(gd.load(path), PROBLEM, epochs=2).x, expected.x)


def test_other_files_are_refused(path):
    array = io.BytesIO()
    np.savez(array, x=np.zeros(2))
    for content in (b"text", pickle.dumps({}), array.getvalue()):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a gdcore file"):
            gd.load(path)
    with pytest.raises(FileNotFoundError):
        gd.load(path.with_name("absent"))


def test_a_newer_file_asks_for_an_upgrade(path):
    rewrite(path, lambda document, arrays: document.update(version=document["version"] + 1))
    with pytest.raises(ValueError, match=r"newer .* upgrade gdcore"):
        gd.load(path)


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_loading_never_runs_code(path):
    trace, whole = path.with_name("ran"), path.read_bytes()
    rewrite(path, lambda document, arrays: arrays.update(array0=np.array([Marker(trace)])))
    with pytest.raises(ValueError, match="damaged"):
        gd.load(path)
    path.write_bytes(whole)
    call = {"type": "os.mkdir", "fields": {"path": str(trace)}}
    rewrite(path, lambda document, arrays: document.update(content=call))
    with pytest.raises(ValueError, match="damaged"):
        gd.load(path)
    assert not trace.exists()


def test_a_place_that_cannot_hold_the_file_is_named(path):
    with pytest.raises(ValueError, match="is a folder"):
        gd.load(path).save(path.parent)
    with pytest.raises(ValueError, match="not a folder"):
        gd.load(path).save(path / "fit")


@pytest.mark.skipif(os.name != "posix", reason="needs named pipes")
def test_a_pipe_is_refused_and_left(path):
    os.mkfifo(pipe := path.with_name("pipe"))
    with pytest.raises(ValueError, match=r"checkpoint must name a file.* a pipe"):
        gd.minimize(PROBLEM, epochs=1, checkpoint=pipe, **OPTIONS)
    with pytest.raises(ValueError, match="a pipe"):
        gd.load(path).save(pipe)
    assert pipe.is_fifo()
