"""Trains a softmax model on scikit-learn's digits with each method. Writes digits.png."""

from typing import Any

import numpy as np
from matplotlib import pyplot
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import gdcore as gd

EPOCHS = 50
METHODS: dict[str, dict[str, Any]] = {
    "full batch": {"optimizer": gd.SGD(1.0)},
    "SGD": {"optimizer": gd.SGD(0.01), "batch_size": 1},
    "minibatches": {"optimizer": gd.SGD(0.1), "batch_size": 32},
    "momentum": {"optimizer": gd.Momentum(0.1), "batch_size": 32},
    "Nesterov": {"optimizer": gd.Nesterov(0.1), "batch_size": 32},
    "RMSprop": {"optimizer": gd.RMSprop(0.01), "batch_size": 32},
    "Adam": {"optimizer": gd.Adam(0.01), "batch_size": 32},
    "auto": {},
}

pixels, labels = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(pixels / 16, labels, random_state=0)
problem = gd.Linear(X, y, "softmax", l2=1e-4)
results = {name: gd.minimize(problem, epochs=EPOCHS, **how) for name, how in METHODS.items()}

print(f"{'method':<12}{'epochs':>7}{'steps':>7}{'loss':>9}{'test accuracy':>15}")
for name, result in results.items():
    accuracy = np.mean(result.model.predict(X_test) == y_test)
    print(f"{name:<12}{result.epochs:>7}{result.steps:>7}{result.loss:>9.4f}{accuracy:>15.1%}")

figure, ax = pyplot.subplots(figsize=(7, 4.2), layout="tight")
gd.plot.losses(results, ax=ax).set_title("Softmax regression on the digits")
ax.legend(ncols=2)
figure.savefig("digits.png", dpi=100)
print("\nThe loss curves are in digits.png")
