"""The time of one row through an exported model, from C. Needs gcc or clang."""

import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import sparse

import gdcore as gd
from benchmarks.c_compiler import build
from benchmarks.harness import Options, duration, print_table, require_agreement

RING = 16  # the rows that the program takes in turn
CALLS = 6400 * RING
# The loss, the columns, the hidden layers, and the entries of a sparse row.
WORK = {
    "Least squares, 100 columns": ("squared", 100, (), 0),
    "Logistic, 100 columns": ("logistic", 100, (), 0),
    "Softmax, 100 columns, 10 classes": ("softmax", 100, (), 0),
    "Logistic, 30 entries in 2²⁰ columns": ("logistic", 2**20, (), 30),
    "Network, 100 columns, 64 and 64 units": ("logistic", 100, (64, 64), 0),
}


def ring(width: int, entries: int) -> np.ndarray | sparse.csr_array:
    """The program's rows."""
    places = np.arange(RING * (entries or width))
    values = places % 7 - 3.0
    if not entries:
        return values.reshape(RING, width)
    return sparse.csr_array((values, (places // entries, places * 7919 % width)), (RING, width))


def table(folder: Path, options: Options) -> Iterator[list[str]]:
    program, path = build(__file__, folder), folder / "model"
    for name, (loss, width, hidden, entries) in WORK.items():
        if options.only not in name:
            continue
        X, y = ring(width, entries), np.arange(RING) % (10 if loss == "softmax" else 2)
        problem = gd.Network(X, y, loss, hidden=hidden) if hidden else gd.Linear(X, y, loss)
        model = gd.minimize(problem, optimizer=gd.Adam(), epochs=3).model
        model.export(path)
        expected = model.predict(X) if loss == "squared" else model.predict_proba(X)[:, 0]
        times = []
        for _ in range(options.rounds):
            printed = subprocess.check_output([program, path, str(entries), str(CALLS)])
            seconds, mean = map(float, printed.split())
            require_agreement({"gdcore": mean, "Python": expected.mean()}, 1e-9)
            times.append(seconds)
        yield [name, duration(statistics.median(times))]


def run(options: Options) -> None:
    with tempfile.TemporaryDirectory() as folder:
        print_table("One row from C", ["Model", "A call"], table(Path(folder), options))
