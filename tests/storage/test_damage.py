"""A file whose checksums are right but whose content is not is refused before a kernel sees it."""

import contextlib
import json

import numpy as np
import pytest

import gdcore as gd
from tests.saved.runs import FOLDER, RUNS, SAVED_AT

pytestmark = pytest.mark.filterwarnings("ignore")

NAMES = [
    "adam",
    "momentum",
    "auto-rate",
    "auto-network",
    "auto-function",
    "auto-bounded",
    "auto-linear",
    "auto-screened",
    "auto-dual",
    "newton",
]


def unpacked(path):
    with np.load(path) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("document").tobytes()), arrays


def packed(path, document, arrays):
    np.savez(path, **arrays, document=np.frombuffer(json.dumps(document).encode(), np.uint8))
    return path


@pytest.fixture(params=NAMES)
def run(request, tmp_path):
    objective, options = RUNS[request.param]
    gd.minimize(objective, epochs=SAVED_AT, **options).save(path := tmp_path / "run.npz")
    return path, lambda: gd.resume(
        gd.load(path), objective, epochs=2, validation=options.get("validation")
    )


def integers(node):
    """The holder and the key of each integer in a document."""
    for key, item in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(item, dict | list):
            yield from integers(item)
        elif type(item) is int:
            yield node, key


# A working set may have any length.
@pytest.mark.parametrize("run", [name for name in NAMES if name != "auto-screened"], indirect=True)
def test_an_array_of_another_shape_is_refused(run):
    path, _ = run
    document, arrays = unpacked(path)
    for name, array in arrays.items():
        with pytest.raises(ValueError, match="damaged"):
            gd.load(packed(path, document, arrays | {name: array.ravel()[1:]}))


def test_no_count_can_be_negative_or_text_or_reach_outside_an_array(run):
    path, resume = run
    document, arrays = unpacked(path)
    for holder, key in list(integers(document["content"])):
        right = holder[key]
        for wrong in [-1, "1"] if isinstance(holder, dict) else []:  # a tuple may hold labels
            holder[key] = wrong
            with pytest.raises(ValueError, match="damaged"):
                gd.load(packed(path, document, arrays))
        holder[key] = 2**40
        packed(path, document, arrays)
        with contextlib.suppress(ValueError):  # such a seed is right; a crash never is
            assert np.isfinite(resume().x).all()
        holder[key] = right


@pytest.mark.parametrize("batch", [-1, 2**40, 1.5])
def test_a_file_of_version_1_is_checked_too(tmp_path, batch):
    document, arrays = unpacked(FOLDER / "version-1" / "adam.npz")
    progress = document["content"]["fields"]["_state"]["fields"]["progress"]["fields"]
    progress["memory"]["dict"]["cursor"]["dict"]["batch"] = batch
    with pytest.raises(ValueError, match="damaged"):
        gd.load(packed(tmp_path / "run.npz", document, arrays))
