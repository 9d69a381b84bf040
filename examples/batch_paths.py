"""Descent on all the rows, on minibatches and on single rows. Writes batch_paths.png."""

import numpy as np
from matplotlib import pyplot

import gdcore as gd

rng = np.random.default_rng(0)
X = rng.normal(0.7, 1, size=(128, 1))
line = gd.Linear(X, 3 * X[:, 0] + 2 + 2 * rng.normal(size=128))
START, RULE = [-4.0, 5.0], gd.SGD(0.06)
SIZES = {"single rows": 1, "batches of 8": 8, "all 128 rows": 128}
STEPS = 128

figure, (left, right) = pyplot.subplots(1, 2, figsize=(9, 3.8), layout="tight")
runs = {}
for name, size in SIZES.items():
    options = {"batch_size": size, "epochs": STEPS * size // len(X)}
    gd.plot.paths(line, {name: RULE}, START, limits=((-5, 5), (0, 8)), ax=left, **options)
    runs[name] = gd.minimize(line, START, optimizer=RULE, batch_size=size, epochs=8 * size)
left.set(xlabel="slope", ylabel="intercept")
gd.plot.losses(runs, against="steps", optimum=gd.minimize(line).loss, ax=right)
right.set_ylim(1e-4, 30)
figure.savefig("batch_paths.png", dpi=80)
