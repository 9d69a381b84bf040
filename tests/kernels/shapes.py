"""A small problem for each way in which a team shares a step."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

import gdcore as gd
from tests import network_reference, reference


class Shape(NamedTuple):
    rows: int
    columns: int
    batch: int
    classes: int = 2
    entries: int = 0  # in a sparse row
    hidden: tuple[int, ...] = ()

    def data(self, dtype=np.float64):
        rng = np.random.default_rng(self.rows + self.columns)
        y = rng.permutation(np.arange(self.rows) % self.classes)
        if not self.entries:
            return (rng.normal(size=self[:2]) / np.sqrt(self.columns)).astype(dtype), y
        # A few columns are in most rows, as words are. Some rows are empty, and some long.
        lengths = rng.choice([0, 1, self.entries, 3 * self.entries], self.rows)
        columns = (self.columns ** rng.random(lengths.sum())).astype(int) - 1
        places = np.repeat(np.arange(self.rows), lengths), columns
        values = rng.uniform(0.1, 0.4, len(columns)).astype(dtype)
        return sp.csr_array((values, places), self[:2]), y

    @property
    def loss(self):
        return "logistic" if self.classes == 2 else "softmax"

    def problem(self, dtype=np.float64, **options):
        if self.hidden:
            return gd.Network(*self.data(dtype), self.loss, hidden=self.hidden, **options)
        return gd.Linear(*self.data(dtype), self.loss, **options)

    def reference(self, **options):
        X, y = self.data()
        X = X.toarray() if self.entries else X
        if self.hidden:
            return network_reference.Network(X, y, self.loss, self.hidden, **options)
        return reference.Linear(X, y, self.loss, **options)


DENSE = {
    "columns": Shape(210, 803, 32),
    "columns, several groups": Shape(100, 4501, 45),
    "columns, one row": Shape(30, 2100, 1),
    "columns, classes": Shape(150, 401, 40, classes=7),
    "one row": Shape(90, 37, 1),
    "rows": Shape(1700, 29, 300),
    "rows, long gradient": Shape(1100, 310, 520, classes=9),
    "classes": Shape(150, 270, 37, classes=51),
    "classes, two chunks": Shape(1300, 1400, 600, classes=130),
    "classes, by rows": Shape(700, 45, 300, classes=50),
}
SPARSE = {
    "ranges": Shape(900, 9000, 130, entries=50),
    "ranges, classes": Shape(330, 2500, 40, classes=3, entries=40),
    "few entries": Shape(150, 30_000, 70, entries=25),
    "one sparse row": Shape(120, 900, 1, entries=9),
    "many steps": Shape(700, 1500, 2, entries=8),
}
NETWORKS = {
    "units": Shape(150, 301, 33, classes=5, hidden=(101,)),
    "units, deep": Shape(350, 90, 150, classes=27, hidden=(270, 135, 7, 40)),
    "units, large": Shape(660, 600, 530, hidden=(150, 560)),
    "units, skipping": Shape(75, 131, 70, classes=25, hidden=(401, 113, 67, 97)),
    "rows, skipping": Shape(700, 99, 650, hidden=(129, 65)),
    "units, few rows": Shape(20, 700, 3, hidden=(90,)),
    "few units": Shape(200, 1500, 70, hidden=(9,)),
    "rows of a network": Shape(900, 20, 400, classes=3, hidden=(40, 30)),
    "sparse network": Shape(130, 3000, 50, entries=20, hidden=(12,)),
    "sparse network, by vectors": Shape(430, 1003, 101, entries=25, hidden=(37,)),
    "packed sparse network": Shape(130, 200, 60, entries=30, hidden=(70,)),
}
SPARSE_RULES = {
    "scaled": (gd.SGD(0.3), {"l2": 0.01, "l1": 1e-4}),
    "idle maps": (gd.Momentum(0.1), {"l2": 0.01}),
    "idle L1": (gd.Adagrad(0.05), {"l1": 1e-4}),
    "lazy": (gd.Adam(0.01, lazy=True), {}),
    "plain": (gd.Adam(0.01), {"l2": 0.01}),
}


def runs(dtype):
    """Each is a name, a problem, and the keywords of `minimize`."""
    for name, shape in (DENSE | NETWORKS).items():
        options = {"dropout": 0.2} if shape.hidden else {}
        rule = gd.Adam(gd.schedules.Exponential(0.01, factor=0.99))
        yield name, shape.problem(dtype, **options), {"optimizer": rule, "batch_size": shape.batch}
    for name, shape in SPARSE.items():
        for kind, (rule, penalty) in SPARSE_RULES.items():
            options = {"optimizer": rule, "batch_size": shape.batch}
            yield f"{name}, {kind}", shape.problem(dtype, **penalty), options
    tall = Shape(9000, 60, 9000).problem(dtype, l2=1e-3)
    yield "full batch", tall, {"optimizer": gd.Prodigy()}
    yield "many rows", tall, {"optimizer": gd.SGD(0.1), "batch_size": 256}
    yield "solver", tall, {}


def bits(result):
    return result.x.tobytes(), result.history["loss"].tobytes(), result.loss
