"""The layers of a network, and their places in its x."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from gdcore._types import Array


class Architecture(NamedTuple):
    sizes: tuple[int, ...]  # the inputs, each hidden layer's units, and the outputs
    activation: str
    dropout: float

    def layers(self, x: Array) -> tuple[list[Array], list[Array]]:
        """Views of the weights and of the intercepts in x."""
        shapes = [(units, inputs) for inputs, units in itertools.pairwise(self.sizes)]
        parts = np.split(x, np.cumsum([*map(math.prod, shapes), *self.sizes[1:-1]]))
        coefs = [part.reshape(shape) for part, shape in zip(parts, shapes, strict=False)]
        return coefs, parts[len(shapes) :]
