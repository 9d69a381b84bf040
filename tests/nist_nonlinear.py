"""The NIST StRD nonlinear regression problems, as objectives with exact gradients."""

from dataclasses import dataclass

import numpy as np
from numpy import arctan, cos, exp, pi, sin


def _saturation(b, x):
    return b[0] * (1 - exp(-b[1] * x))


def _chwirut(b, x):
    return exp(-b[0] * x) / (b[1] + b[2] * x)


def _enso(b, x):
    waves = [(12, b[1], b[2]), b[3:6], b[6:9]]
    return b[0] + sum(c * cos(2 * pi * x / t) + s * sin(2 * pi * x / t) for t, c, s in waves)


def _gauss(b, x):
    peaks = sum(height * exp(-(((x - at) / width) ** 2)) for height, at, width in (b[2:5], b[5:8]))
    return b[0] * exp(-b[1] * x) + peaks


def _lanczos(b, x):
    return sum(b[k] * exp(-b[k + 1] * x) for k in (0, 2, 4))


def _rational(b, x):
    degree = len(b) // 2
    top = sum(b[k] * x**k for k in range(degree + 1))
    return top / (1 + sum(b[degree + k] * x**k for k in range(1, degree + 1)))


MODELS = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": _saturation,
    "Chwirut1": _chwirut,
    "Chwirut2": _chwirut,
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "ENSO": _enso,
    "Eckerle4": lambda b, x: b[0] / b[1] * exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Gauss1": _gauss,
    "Gauss2": _gauss,
    "Gauss3": _gauss,
    "Hahn1": _rational,
    "Kirby2": _rational,
    "Lanczos1": _lanczos,
    "Lanczos2": _lanczos,
    "Lanczos3": _lanczos,
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda b, x: b[0] * exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]),
    "Misra1a": _saturation,
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda b, time, heat: b[0] - b[1] * time * exp(-b[2] * heat),
    "Rat42": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x: b[0] - b[1] * x - arctan(b[2] / (x - b[3])) / pi,
    "Thurber": _rational,
}


@dataclass
class Problem:
    """Half the sum of squared residuals; calling it gives the value and the gradient."""

    name: str
    starts: np.ndarray
    certified: np.ndarray
    errors: np.ndarray
    y: np.ndarray
    columns: np.ndarray

    def linearize(self, b):
        """The residuals, and their Jacobian by complex steps, which is exact to rounding."""
        model = MODELS[self.name]
        nudged = (b[:, None] + 1e-100j * np.eye(b.size))[:, :, None]
        with np.errstate(all="ignore"):
            return model(b, *self.columns) - self.y, model(nudged, *self.columns).imag * 1e100

    def __call__(self, b):
        residuals, jacobian = self.linearize(b)
        return residuals @ residuals / 2, jacobian @ residuals

    def digits(self, b):
        return -np.log10(np.max(np.abs(b / self.certified - 1)) + 1e-16)

    def is_stationary(self, b):
        """Whether the residuals are orthogonal to each column of the Jacobian, to rounding."""
        residuals, jacobian = self.linearize(b)
        slack = 1e-5 * np.linalg.norm(residuals) + 1e-13 * np.linalg.norm(self.y)
        return np.all(np.abs(jacobian @ residuals) <= slack * np.linalg.norm(jacobian, axis=1))


def load(folder, name):
    lines = (folder / "nist" / "nonlinear" / f"{name}.dat").read_text().splitlines()
    header = [line.split()[2:6] for line in lines[40:60] if line.lstrip().startswith("b")]
    *starts, certified, errors = np.array(header, dtype=float).T
    y, *columns = np.loadtxt(lines[60:]).T
    y = np.log(y) if name == "Nelson" else y
    return Problem(name, np.array(starts), certified, errors, y, np.array(columns))
