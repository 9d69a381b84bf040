"""Fashion-MNIST and IMDB on one thread and on all, from Python and from C. Needs gcc or clang."""

import ctypes
import functools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import gdcore as gd
from benchmarks import fashion, tables
from benchmarks.c_compiler import build
from benchmarks.harness import Options, duration, print_table
from benchmarks.threads import race_threads
from gdcore._binding import core

EPOCHS = 5


class Work(NamedTuple):
    data: Callable[[], tuple[Any, np.ndarray]]
    loss: str
    rule: Any
    batch: int
    hidden: tuple[int, ...] = ()


@functools.cache
def imdb() -> tuple[sparse.csr_array, np.ndarray]:
    X, y = tables.imdb()
    return sparse.csr_array(X, dtype=np.float32), y


WORKS = {
    "Fashion-MNIST, softmax, Adam, batch 32": Work(fashion.load, "softmax", gd.Adam(), 32),
    "Fashion-MNIST, 784-100-10, Adam, batch 32": Work(
        fashion.load, "softmax", gd.Adam(), 32, (100,)
    ),
    "IMDB, logistic, Adagrad, batch 256": Work(imdb, "logistic", gd.Adagrad(0.5), 256),
}


def from_python(work: Work, X: Any, y: np.ndarray, threads: int) -> gd.Result:
    kind = functools.partial(gd.Network, hidden=work.hidden) if work.hidden else gd.Linear
    options = {"optimizer": work.rule, "batch_size": work.batch, "threads": threads}
    return gd.minimize(kind(X, y, work.loss), epochs=EPOCHS, **options)


def from_c(train: Any, work: Work, X: Any, y: np.ndarray, size: int, threads: int) -> np.ndarray:
    x, labels = np.zeros(size, np.float32), y.astype(np.float32)
    matrix = (X.data, X.indices, X.indptr) if sparse.issparse(X) else (X, None, None)
    status = train(
        type(work.rule).__name__.lower().encode(),
        ctypes.c_double(work.rule.lr),
        work.loss.encode(),
        *map(ctypes.c_int64, X.shape),
        *(None if array is None else array.ctypes for array in (*matrix, labels)),
        *(work.batch, EPOCHS, threads, x.ctypes, ctypes.c_int64(size)),
    )
    if status:
        raise AssertionError(f"the C library returned status {status}")
    return x


def table(train: Any, options: Options) -> Iterator[list[str]]:
    counts = [1, core.default_threads()]
    for name, work in WORKS.items():
        if options.only not in name:
            continue
        X, y = work.data()
        races = [race_threads(functools.partial(from_python, work, X, y), counts, options.rounds)]
        result = races[0][0].answer
        if not work.hidden:
            call = functools.partial(from_c, train, work, X, y, result.x.size)
            races.append(race_threads(call, counts, options.rounds))
        answers = (getattr(each.answer, "x", each.answer) for pair in races for each in pair)
        if len({x.tobytes() for x in answers}) > 1:
            raise AssertionError(f"the runs of {name} differ")
        cells = [f"{duration(b.seconds)} ({a.seconds / b.seconds:.2f}x)" for a, b in races]
        yield [name, *[*cells, ""][:2], f"{np.mean(result.model.predict(X) == y):.1%}"]


def run(options: Options) -> None:
    with tempfile.TemporaryDirectory() as folder:
        train = ctypes.CDLL(str(build(__file__, Path(folder), "-shared", "-fPIC"))).train
        header = ["Work", "Python", "C", "Training accuracy"]
        print_table("Five epochs, and the gain over one thread", header, table(train, options))
