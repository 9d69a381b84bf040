"""Training on a file four times the size of a memory cap. It needs Linux, and 2 GB of disk.

Each fit has a process of its own, in which an allocation beyond the cap fails. That limit leaves
out the file's cached pages, so a thread evicts them, as a system that is short of memory would.
"""

import mmap
import os
import resource
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import gdcore as gd
from benchmarks.harness import Options, duration, print_table

ROWS, COLUMNS, CHUNK = 1_250_000, 400, 25_000
CAP = 500_000_000
CACHE = 100_000_000  # of the file's pages
PATIENCE = 5  # seconds, for the shuffle that does not suit a disk
SETTINGS = {"optimizer": gd.Adam(3e-4), "batch_size": 256}


def write(folder: Path) -> None:
    rng = np.random.default_rng(0)
    truth = rng.standard_normal(COLUMNS, np.float32) * 6 / COLUMNS**0.5
    with (folder / "X").open("wb") as features, (folder / "y").open("wb") as labels:
        for _ in range(ROWS // CHUNK):
            X = rng.random((CHUNK, COLUMNS), np.float32) - 0.5
            X.tofile(features)
            (X @ truth > rng.logistic(size=CHUNK)).astype(np.float32).tofile(labels)
    os.sync()


def chunks(folder: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    with (folder / "X").open("rb") as features, (folder / "y").open("rb") as labels:
        while len(y := np.fromfile(labels, np.float32, CHUNK)):
            yield np.fromfile(features, np.float32, CHUNK * COLUMNS).reshape(-1, COLUMNS), y


def counter(file: str, name: str) -> int:
    words = Path("/proc/self", file).read_text().split()
    return int(words[words.index(f"{name}:") + 1]) * (1024 if file == "status" else 1)


def evict(folder: Path, X: np.memmap | None = None) -> None:
    if X is not None:
        X.base.madvise(mmap.MADV_DONTNEED)
    with (folder / "X").open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def mapped(folder: Path, **options: object) -> tuple[np.ndarray, float]:
    X = np.memmap(folder / "X", np.float32, "r", shape=(ROWS, COLUMNS))
    y = np.memmap(folder / "y", np.float32, "r")

    def press() -> None:
        others = counter("status", "RssFile")
        while True:
            time.sleep(0.002)
            if counter("status", "RssFile") > others + CACHE:
                evict(folder, X)
                others = counter("status", "RssFile")

    threading.Thread(target=press, daemon=True).start()
    result = gd.minimize(gd.Linear(X, y, "logistic"), **options)
    return result.x, result.steps * options.get("batch_size", ROWS) / ROWS


def resumed(folder: Path) -> tuple[np.ndarray, float]:
    problems = (gd.Linear(X, y, "logistic") for X, y in chunks(folder))
    result = gd.minimize(next(problems), epochs=1, **SETTINGS)
    for problem in problems:
        result = gd.resume(result, problem, epochs=1)
    return result.x, 1


def partially_fitted(folder: Path) -> tuple[np.ndarray, float]:
    model = gd.estimators.GDClassifier(**SETTINGS)
    for X, y in chunks(folder):
        model.partial_fit(X, y, classes=[0, 1])
    return np.append(model.coef_, model.intercept_), 1


FITS = {
    'memmap, Adam, shuffle="blocks"': partial(mapped, epochs=1, shuffle="blocks", **SETTINGS),
    "memmap, Adam, shuffle=False": partial(mapped, epochs=1, shuffle=False, **SETTINGS),
    "memmap, Adam, shuffle=True": partial(mapped, epochs=1, max_seconds=PATIENCE, **SETTINGS),
    'memmap, "auto"': mapped,
    "chunks, Adam, resume": resumed,
    "chunks, Adam, partial_fit": partially_fitted,
}


def capped(fit: Callable[[Path], tuple[np.ndarray, float]], folder: Path) -> tuple:
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    evict(folder)
    began = time.perf_counter()
    x, epochs = fit(folder)
    seconds = time.perf_counter() - began
    return x, epochs, seconds, counter("status", "VmHWM"), counter("io", "read_bytes")


def rows(folder: Path, only: str) -> Iterator[list[object]]:
    size, first = (folder / "X").stat().st_size, gd.Linear(*next(chunks(folder)), "logistic")
    for name, fit in FITS.items():
        if only in name:
            with ProcessPoolExecutor(max_tasks_per_child=1) as process:
                x, epochs, seconds, peak, read = process.submit(capped, fit, folder).result()
            if peak > CAP:
                raise AssertionError(f"{name} peaked at {peak} bytes")
            cells = f"{peak / 1e6:.0f} MB", f"{read / size:.1f}", duration(seconds)
            yield [name, f"{epochs:.3g}", *cells, f"{first.value_and_grad(x)[0]:.4f}"]


def run(options: Options) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder))
        print_table(
            f"Larger than memory: logistic regression on a file of {ROWS:,} x {COLUMNS} "
            f"({4 * ROWS * COLUMNS / 1e9:g} GB), under a cap of {CAP / 1e6:g} MB",
            ["Fit", "epochs", "peak of the process", "readings of the file", "time", "loss"],
            rows(Path(folder), options.only),
        )
