"""torch's gradients, dense and sparse, as the kernels take them."""

from collections.abc import Callable

import numpy as np
import torch

from gdcore._binding.stepper import SelectedRows
from gdcore._optimizer.formats import widened
from gdcore._optimizer.owners import require_own_memory, view_of
from gdcore._optimizer.parameter import Parameter, Rows
from gdcore._types import Array


def converted(
    parameter: Parameter, gradient: torch.Tensor, by_rows: bool, take: Callable[[object], bool]
) -> Array | SelectedRows:
    """What `take` accepted: the gradient as it lies if that will do, and else a private copy."""
    name = f"the gradient of {parameter.name}"
    require_own_memory(name, gradient)
    if gradient.is_sparse and by_rows:
        if not take(rows := _selected(name, parameter, gradient)):
            take(rows := _selected(name, parameter, gradient.clone()))
        return rows
    values = gradient.to_dense().resolve_conj().resolve_neg()
    if not take(array := parameter.gradient(name, values)):
        take(array := parameter.detach(array))
    return array


def _selected(name: str, parameter: Parameter, gradient: torch.Tensor) -> SelectedRows:
    """The entries that a COO tensor stores, with its repeats summed."""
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
