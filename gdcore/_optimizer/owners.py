"""Arrays whose memory another library owns, and may move or free between two steps."""

import sys
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from gdcore._data.arrays import as_array
from gdcore._optimizer.formats import BFLOAT16
from gdcore._types import Array

if TYPE_CHECKING:
    from torch import Tensor


def is_tensor(given: object) -> TypeGuard["Tensor"]:
    torch = sys.modules.get("torch")  # whoever holds a tensor has imported it
    return torch is not None and isinstance(given, torch.Tensor)


def view_of(name: str, given: object) -> Array:
    """As `as_array`, but it refuses masked entries and a tensor that has lost its memory.

    The bfloat16 of torch and of ml_dtypes comes as `BFLOAT16`.
    """
    if is_tensor(given):
        return _view_of_tensor(name, given)
    if _has_masked_entries(given):
        raise ValueError(f"{name} has masked entries; fill them, as with .filled(0)")
    array = as_array(name, given)
    if array.dtype.type.__name__ == "bfloat16":
        return array.view(BFLOAT16 if array.dtype.isnative else BFLOAT16.newbyteorder())
    return array


def _view_of_tensor(name: str, tensor: "Tensor") -> Array:
    torch = sys.modules["torch"]
    try:
        data = tensor.detach() if tensor.requires_grad else tensor
        if data.dtype == torch.bfloat16:
            array: Array = data.view(torch.int16).numpy().view(BFLOAT16)
        else:
            array = data.numpy()
    except (TypeError, RuntimeError) as error:
        raise TypeError(f"{name} cannot be read as an array in CPU memory: {error}") from None
    needed = array.nbytes
    if not array.flags.c_contiguous:
        steps = zip(array.strides, array.shape, strict=True)
        needed = array.itemsize + sum(stride * (length - 1) for stride, length in steps)
    needed += int(tensor.storage_offset()) * array.itemsize
    if array.size and tensor.untyped_storage().nbytes() < needed:
        raise ValueError(f"{name} has a storage too small for its shape: it was freed or resized")
    return array


def _has_masked_entries(given: object) -> bool:
    if isinstance(given, (list, tuple)):
        return not set(map(type, given)) <= {float, int} and any(map(_has_masked_entries, given))
    return isinstance(given, np.ndarray) and hasattr(given, "mask") and np.ma.is_masked(given)


def location(name: str, given: object) -> object:
    """A value that changes whenever a view of `given` stops being its memory."""
    if is_tensor(given):
        return given.data_ptr(), given.dtype, given.shape, given.stride()
    return view_of(name, given).__array_interface__


def mark_written(given: object) -> None:
    """Lets autograd refuse a backward pass that needs the values from before the write."""
    if is_tensor(given):
        sys.modules["torch"].autograd.graph.increment_version(given)
