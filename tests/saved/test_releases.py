"""All that users stored with a release still opens, answers as it did then, and goes on."""

import lzma
import pickle

import numpy as np
import pytest

from tests.saved.runs import FOLDER
from tests.saved.write_release import cases

# Lazy runs now take their whole penalty. These go on for as many steps, but to other weights, so
# the answers at these places, which are x, the loss and its history after `resume`, differ.
CHANGED = dict.fromkeys([("results", "lazy-adam"), ("results", "within-lazy")], (5, 6, 9))


def pinned():
    for path in sorted(FOLDER.glob("release-*/*.pickle.xz")):
        module = path.name.partition(".")[0]
        for name, entry in pickle.loads(lzma.decompress(path.read_bytes())).items():
            yield pytest.param(module, name, *entry, id=f"{path.parent.name}-{module}-{name}")


@pytest.mark.parametrize(("module", "name", "stored", "answers"), list(pinned()))
def test_it_answers_as_its_release_did(module, name, stored, answers):
    if module == "torch_optimizers":
        pytest.importorskip("torch")
    case = cases(module)[name]
    for place, (found, expected) in enumerate(zip(case.use(stored), answers, strict=True)):
        assert np.shape(found) == np.shape(expected)
        error = np.linalg.norm(np.asarray(found, float) - expected)
        tolerance = 0.5 if place in CHANGED.get((module, name), ()) else case.tolerance
        assert error <= tolerance * np.linalg.norm(expected)
