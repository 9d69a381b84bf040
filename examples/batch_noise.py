"""What the batch size does to a gradient's noise, and to a run. Writes batch_noise.png."""

import numpy as np
from matplotlib import pyplot

import gdcore as gd

rng = np.random.default_rng(0)
X = rng.normal(size=(4096, 20))
y = X @ rng.normal(size=20) + 2 * rng.logistic(size=4096) > 0
problem = gd.Linear(X, y, "logistic")

figure, (left, right) = pyplot.subplots(1, 2, figsize=(9, 3.4), layout="tight")
gd.plot.batch_variance(problem, np.zeros(21), ax=left)
runs = {
    f"B = {size}": gd.minimize(problem, optimizer=gd.SGD(0.1), batch_size=size, epochs=60)
    for size in (4, 32, 256, 4096)
}
gd.plot.losses(runs, optimum=gd.minimize(problem).loss, ax=right)
right.legend(ncols=2, loc="upper right")
right.set_ylim(top=1)
figure.savefig("batch_noise.png", dpi=80)
