"""torch's gradients, dense and sparse, as the kernels take them."""

import numpy as np
import torch

from gdcore._binding.stepper import SelectedRows
from gdcore._optimizer.formats import widened
from gdcore._optimizer.owners import view_of
from gdcore._optimizer.parameter import Parameter, Rows
from gdcore._types import Array


def dense(parameter: Parameter, gradient: torch.Tensor) -> Array:
    values = gradient.to_dense().resolve_conj().resolve_neg()
    return parameter.gradient(f"the gradient of {parameter.name}", values)


def selected(parameter: Parameter, gradient: torch.Tensor) -> SelectedRows:
    """The entries that a COO tensor stores, with its repeats summed."""
    name = f"the gradient of {parameter.name}"
    index = view_of(name, gradient._indices())
    values = view_of(name, gradient._values().resolve_conj().resolve_neg())
    if len(index) == 1:  # whole rows, as of an embedding
        return parameter.rows(name, Rows(index[0], values))

    # Otherwise each number is a row of its own, in the order of the parameter's memory.
    shape, depth = parameter.array.shape, len(index)
    inside = np.indices(shape[depth:], sparse=True)
    places = [*index.reshape(*index.shape, *[1] * len(inside)), *inside]
    flat = np.ravel_multi_index(
        [np.broadcast_to(places[axis], values.shape) for axis in parameter.axes],
        [shape[axis] for axis in parameter.axes],
    )
    values = widened(values).reshape(-1, 1)
    if values.dtype.kind == "c":
        values = np.hstack([values.real, values.imag])
    values = np.array(values, parameter.real, order="C")
    rows = flat.reshape(-1).astype(np.int64)
    return SelectedRows(rows, values, 1, parameter.array.size, values.shape[1])
