"""Six methods in a valley that is 50 times as curved across as along. Writes narrow_valley.png."""

import numpy as np
from matplotlib import pyplot

import gdcore as gd

CURVATURE = np.array([1.0, 50.0])
RULES = {
    "descent": gd.SGD(0.038),
    "momentum": gd.Momentum(0.017, momentum=0.75),
    "Nesterov": gd.Nesterov(0.017, momentum=0.75),
    "RMSprop": gd.RMSprop(0.25, beta=0.9),
    "Adam": gd.Adam(0.3),
    "Newton": gd.Newton(),
}


def valley(x: np.ndarray) -> tuple[float, np.ndarray]:
    return x @ (CURVATURE * x) / 2, CURVATURE * x


figure, axes = pyplot.subplots(2, 3, figsize=(9, 4.6), sharex=True, sharey=True, layout="tight")
for ax, (name, rule) in zip(axes.flat, RULES.items(), strict=True):
    gd.plot.paths(valley, {name: rule}, [-8, 1], epochs=40, limits=((-9, 3), (-1.3, 1.3)), ax=ax)
    ax.plot(0, 0, "k+")
    ax.label_outer()
figure.savefig("narrow_valley.png", dpi=80)
