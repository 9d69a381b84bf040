"""torch's gradients, dense and sparse, as the kernels take them."""

import numpy as np
import torch

from gdcore._optimizer.formats import widened
from gdcore._optimizer.owners import require_own_memory, view_of
from gdcore._optimizer.parameter import Parameter, Selected
from gdcore._types import Array


def converted(parameter: Parameter, gradient: torch.Tensor, by_rows: bool) -> Array | Selected:
    name = f"the gradient of {parameter.name}"
    require_own_memory(name, gradient)
    if by_rows:
        return _selected(name, parameter, gradient)
    return parameter.gradient(name, gradient.to_dense().resolve_conj().resolve_neg())


def _selected(name: str, parameter: Parameter, gradient: torch.Tensor) -> Selected:
    """The entries that a COO tensor stores, with its repeats summed."""
    index = view_of(name, gradient._indices())
    values = view_of(name, gradient._values().resolve_conj().resolve_neg())
    if len(index) == 1:  # whole rows
        return parameter.rows(name, index[0], values)

    # Otherwise each number is a row of its own, in the order of the parameter's memory.
    shape, depth = parameter.array.shape, len(index)
    inside = np.indices(shape[depth:], sparse=True)
    axes = [*index.reshape(*index.shape, *[1] * len(inside)), *inside]
    flat = np.ravel_multi_index(
        [np.broadcast_to(axes[axis], values.shape) for axis in parameter.axes],
        [shape[axis] for axis in parameter.axes],
    )
    values = widened(values).reshape(-1, 1)
    if values.dtype.kind == "c":
        values = np.hstack([values.real, values.imag])
    values = np.array(values, parameter.real, order="C")
    rows = flat.reshape(-1).astype(np.int64)
    return Selected(rows, values, (1, parameter.array.size, values.shape[1]))
