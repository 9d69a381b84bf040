"""Pins a release: ``python -m tests.saved.write_release``, with a build of it.

For each module of `cases`, one archive gets every case's bytes, and what this build answers on
opening them. A release's archives are never written again.
"""

import importlib
import lzma
import pickle
import warnings

import numpy as np

import gdcore as gd
from tests.saved.runs import FOLDER

MODULES = ["fits", "optimizers", "results", "torch_optimizers"]


def cases(module):
    return importlib.import_module(f"tests.saved.cases.{module}").CASES


def main():
    warnings.simplefilter("ignore", gd.ConvergenceWarning)  # the runs are cut short on purpose
    folder = FOLDER / f"release-{gd.__version__}"
    folder.mkdir()
    for module in MODULES:
        archive = {}
        for name, case in cases(module).items():
            stored = case.write()
            archive[name] = stored, [np.asarray(each, float).tolist() for each in case.use(stored)]
        (folder / f"{module}.pickle.xz").write_bytes(lzma.compress(pickle.dumps(archive, 4)))


if __name__ == "__main__":
    main()
