"""Results in files: of every rule, of sparse and lazy runs, and from within an epoch."""

import tempfile
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

import gdcore as gd
from tests.functions import rosenbrock
from tests.saved.cases.case import EXACT, SINGLE, Case, noise
from tests.saved.cases.optimizers import RULES
from tests.saved.runs import SCORE, X

LONG = noise(200_000, 4)  # an epoch of single rows is long enough to look at the clock
LONG_Y = LONG[:, 0] + noise(200_000) > 0
WIDE = csr_array(np.maximum(noise(40, 60) - 0.8, 0) * 5)
GRADES = np.digitize(SCORE, [-1, 1])
BATCHES = {"batch_size": 4, "epochs": 2}
CUT_SHORT = {"batch_size": 1, "epochs": 2, "max_seconds": 1e-9}


def dense():
    return gd.Linear(X, SCORE > 0, "logistic", l2=0.01)


def sparse(**options):
    return lambda: gd.Linear(WIDE, SCORE > 0, "logistic", **options)


def long(X):
    return lambda: gd.Linear(X, LONG_Y, "logistic", l2=0.01)


# Each has a function that makes the objective, and the keywords of `minimize`.
RUNS = {name: (dense, {"optimizer": rule, **BATCHES}) for name, rule in RULES.items()} | {
    "sparse-sgd": (sparse(l2=0.01, l1=0.001), {"optimizer": gd.SGD(0.1), **BATCHES}),
    "sparse-average": (sparse(l2=0.01), {"optimizer": gd.SGD(0.1), "average": True, **BATCHES}),
    "sparse-momentum": (sparse(l2=0.01), {"optimizer": gd.Momentum(0.1), **BATCHES}),
    "sparse-adagrad": (sparse(l1=0.001), {"optimizer": gd.Adagrad(0.1), **BATCHES}),
    "sparse-adam": (sparse(), {"optimizer": gd.Adam(0.1), **BATCHES}),
    "lazy-adam": (sparse(l2=0.01), {"optimizer": gd.Adam(0.1, lazy=True), **BATCHES}),
    "lazy-softmax": (
        lambda: gd.Linear(WIDE, GRADES, "softmax"),
        {"optimizer": gd.RMSprop(0.1, lazy=True), **BATCHES},
    ),
    "sparse-network": (
        lambda: gd.Network(WIDE, GRADES, "softmax", hidden=(3,)),
        {"optimizer": gd.Adam(0.01), **BATCHES},
    ),
    "float32-blocks": (
        lambda: gd.Linear(X.astype(np.float32), SCORE),
        {
            "optimizer": gd.Adam(gd.schedules.OneCycle(0.1, steps=100)),
            "shuffle": "blocks",
            "drop_last": True,
            "reduction": "sum",
            **BATCHES,
        },
    ),
    "targets": (
        lambda: gd.Linear(X, np.c_[SCORE, SCORE**2]),
        {"optimizer": gd.Adam(0.1), **BATCHES},
    ),
    "within-dense": (long(LONG), {"optimizer": gd.Adam(), "average": True, **CUT_SHORT}),
    "within-sparse": (long(csr_array(LONG * (LONG > 0))), {"optimizer": gd.SGD(), **CUT_SHORT}),
    "within-lazy": (
        long(csr_array(LONG * (LONG > 0))),
        {"optimizer": gd.Adam(lazy=True), **CUT_SHORT},
    ),
    "within-network": (
        lambda: gd.Network(LONG, LONG_Y, "logistic", hidden=(3,), activation="tanh", dropout=0.1),
        {"optimizer": gd.SGD(), **CUT_SHORT},
    ),
}


def as_file(write):
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, "file"))
        return path.read_bytes()


def loaded(stored):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "file")).write_bytes(stored)
        return gd.load(path)


def contents(result):
    return [result.x, result.loss, result.epochs, result.steps, result.history["loss"]]


def case(name):
    objective, options = RUNS[name]

    def write():
        result = gd.minimize(objective(), **options)
        assert not name.startswith("within") or (result.epochs == 0 and result.steps > 0)
        return as_file(result.save)

    def use(stored):
        result = loaded(stored)
        return [*contents(result), *contents(gd.resume(result, objective(), epochs=1))]

    return Case(write, use, SINGLE if name.startswith("float32") else EXACT)


def solver_case(objective, **options):
    """A later solver may take other steps, so only its last loss is compared."""

    def write():
        return as_file(gd.minimize(objective, epochs=2, **options).save)

    def use(stored):
        result = loaded(stored)
        resumed = gd.resume(result, objective, epochs=1000)
        return [*contents(result), resumed.converged, 1 + resumed.loss]

    return Case(write, use, SINGLE)


CASES = {name: case(name) for name in RUNS} | {
    "lbfgs": solver_case(rosenbrock, x0=[-1.2, 1.0], optimizer=gd.LBFGS(5)),
    "newton-linear": solver_case(dense(), optimizer=gd.Newton()),
    "auto-softmax": solver_case(gd.Linear(X.astype(np.float32), GRADES, "softmax", l2=0.01)),
    "auto-penalties": solver_case(
        gd.Linear(X, SCORE, l1=0.05, l2=0.01, penalty_weights=[0, 1, 2], coef_bounds=(-1, 1))
    ),
}
