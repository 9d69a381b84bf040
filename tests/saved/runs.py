"""Runs that between them hold every kind of state. Their files are kept for each version."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

import gdcore as gd
from gdcore import losses, schedules
from tests.functions import rosenbrock

FOLDER = Path(__file__).parent
SAVED_AT = 3  # epochs

# Sines, which differ in their last bit between systems. A saved run would take that for new data.
X = np.load(FOLDER / "X.npy")
MANY_COLUMNS = np.sin(np.arange(1, 41)[:, None] * np.arange(1, 901) ** 1.5)
WORDS = csr_array(
    np.maximum(np.sin(np.arange(1, 251)[:, None] * np.arange(1, 1001) ** 1.5) - 0.99, 0) * 30
)
SCORE = X @ [1.0, -2.0, 0.5] + np.cos(7 * np.arange(40))
TABLE = pd.DataFrame(
    {"size": X[:, 0], "colour": pd.Categorical(["red", "blue", "red", "green"] * 10)}
)
START = {"x0": [-1.2, 1.0]}


def own_schedule(step):
    return 0.1 / (1 + step)


def nested_rosenbrock(x):
    value, gradient = rosenbrock(np.append(x["head"], x["tail"]))
    return value, {"head": gradient[0], "tail": [gradient[1:]]}


def classes(**options):
    return gd.Linear(X, SCORE > 0, "logistic", **options)


# Each is an objective and the keywords of `minimize`.
RUNS = {
    "adam": (
        gd.Linear(TABLE, np.digitize(SCORE, [-1, 1]), "softmax", l2=0.01),
        {
            "optimizer": gd.Adam(schedules.Warmup(schedules.Cosine(0.1, steps=30), steps=4)),
            "batch_size": 8,
            "average": True,
        },
    ),
    "adamw": (
        gd.Network(X, SCORE, losses.Huber(0.5), hidden=(4,), activation="tanh", dropout=0.25),
        {"optimizer": gd.AdamW(schedules.Step(0.05, every=7)), "n_batches": 3},
    ),
    "adagrad": (
        gd.Linear(X, np.exp(SCORE), losses.Tweedie(1.5), l1=0.01, offset=X[:, 0]),
        {"optimizer": gd.Adagrad(schedules.Exponential(0.2, factor=0.99)), "batch_size": 1},
    ),
    "momentum": (
        classes(),
        {
            "optimizer": gd.Momentum(schedules.InverseTime(0.5, decay=0.1)),
            "validation": classes(),
            "patience": 4,
            "plateau": (0.5, 2),
        },
    ),
    "nesterov": (
        rosenbrock,
        {"optimizer": gd.Nesterov(1e-4, momentum=schedules.Ramp(0.5, 0.9, steps=5)), **START},
    ),
    "rmsprop": (
        gd.Linear(X, SCORE, losses.Quantile(0.8)),
        {"optimizer": gd.RMSprop(schedules.Piecewise({0: 0.05, 4: 0.01})), "bounds": (-0.5, 1)},
    ),
    "sgd": (classes(), {"optimizer": gd.SGD(own_schedule), "batch_size": 4}),
    "auto-rate": (classes(l2=0.01), {"optimizer": gd.SGD("auto"), "batch_size": 4}),
    "auto-linear": (gd.Linear(X, SCORE > 0, "hinge", l2=0.01), {}),
    "auto-targets": (
        gd.Linear(X, np.column_stack([SCORE, X[:, 0] * SCORE]) > 0, "hinge", l2=0.01),
        {},
    ),
    "auto-screened": (gd.Linear(MANY_COLUMNS, SCORE, l1=1e-3), {}),
    "auto-dual": (gd.Linear(WORDS, np.arange(250) % 3 == 0, "logistic", l2=1e-4), {}),
    "auto-network": (gd.Network(X, SCORE, hidden=(4,)), {}),
    "auto-function": (rosenbrock, START),
    "auto-bounded": (rosenbrock, {"bounds": (-2, 0.5), **START}),
    "auto-nested": (nested_rosenbrock, {"x0": {"head": -1.2, "tail": [np.ones(2)]}}),
    "newton": (rosenbrock, {"optimizer": gd.Newton(), **START}),
}
