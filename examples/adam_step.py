"""How far Adam moves in a step, under steady and noisy gradients. Writes adam_step.png."""

import numpy as np
from matplotlib import pyplot

import gdcore as gd

RATE = 0.01
rng = np.random.default_rng(0)
figure, (left, right) = pyplot.subplots(1, 2, figsize=(9, 3.4), layout="tight")

# The gradient is 1 for 100 steps, then holds a new size. Whatever that is, the step returns to η.
sizes = np.array([0.01, 1, 100])
x, steps = np.zeros(3), []
adam = gd.Optimizer(x, gd.Adam(RATE, betas=(0.9, 0.99)))
for step in range(1500):
    before = x.copy()
    adam.step(np.ones(3) if step < 100 else sizes)
    steps.append((before - x) / RATE)
left.plot(steps, label=[f"g = 1, then {size:g}" for size in sizes])
left.set(xlabel="step", ylabel="step length / η", title="steady gradient")
left.legend()

# Each parameter's gradient has its own mean μ, and noise with σ = 1.
ratios = np.geomspace(0.03, 30, 19)
x = np.zeros(19)
adam = gd.Optimizer(x, gd.Adam(RATE))
for _ in range(20_000):
    adam.step(ratios + rng.normal(size=19))
right.loglog(ratios, ratios / np.hypot(ratios, 1), label="μ / √(μ² + σ²)")
right.loglog(ratios, -x / adam.steps / RATE, "o", label="measured")
right.loglog(ratios[:11], ratios[:11], ":", color="0.5", label="μ / σ")
right.set(xlabel="signal to noise, μ / σ", ylabel="mean step / η", title="noisy gradient")
right.legend()
figure.savefig("adam_step.png", dpi=80)
