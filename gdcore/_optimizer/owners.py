"""Arrays whose memory another library owns, and may move or free between two steps."""

import functools
import re
import sys
import types
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from gdcore._binding.core import Watch
from gdcore._data.arrays import as_array
from gdcore._optimizer.formats import BFLOAT16
from gdcore._types import Array, DType

if TYPE_CHECKING:
    from torch import Tensor


def is_tensor(given: object) -> TypeGuard["Tensor"]:
    torch = sys.modules.get("torch")  # whoever holds a tensor has imported it
    return torch is not None and isinstance(given, torch.Tensor)


def view_of(name: str, given: object) -> Array:
    """As `as_array`, but it refuses masked entries and a tensor that has lost its memory.

    The bfloat16 of torch and of ml_dtypes comes as `BFLOAT16`.
    """
    if type(given) is np.ndarray and given.dtype.kind != "V":  # at every step, so it is quick
        return given
    if is_tensor(given):
        return view_of_tensor(name, given, keep_alive=given)
    if _has_masked_entries(given):
        raise ValueError(f"{name} has masked entries; fill them, as with .filled(0)")
    array = as_array(name, given)
    if array.dtype.type.__name__ == "bfloat16":
        return array.view(BFLOAT16 if array.dtype.isnative else BFLOAT16.newbyteorder())
    return array


def view_of_tensor(name: str, tensor: "Tensor", keep_alive: object = None) -> Array:
    """A view that is good until the tensor moves. ``numpy()`` would forbid resizing it for ever."""
    require_own_memory(name, tensor)
    try:
        dtype = _numpy_type(tensor.dtype)
        if not tensor.is_cpu or tensor.layout is not sys.modules["torch"].strided:
            raise TypeError(f"it is a {tensor.layout} tensor on the device {tensor.device}")
        if tensor.is_nested or tensor.is_neg() or (dtype.kind == "c" and tensor.is_conj()):
            raise TypeError("it is nested, or needs resolve_conj() or resolve_neg()")
        shape, start, reach = tensor.shape, tensor.data_ptr(), tensor.numel()
        room = tensor.untyped_storage().nbytes() // dtype.itemsize - int(tensor.storage_offset())
    except (TypeError, RuntimeError) as error:
        raise TypeError(f"{name} cannot be read as an array in CPU memory: {error}") from None
    if not reach:
        return np.empty(shape, dtype)
    interface = {"version": 3, "data": (start, False), "typestr": dtype.str, "shape": shape}
    if not tensor.is_contiguous():
        interface["strides"] = tuple(stride * dtype.itemsize for stride in tensor.stride())
        reach = 1 + sum(s * (length - 1) for s, length in zip(tensor.stride(), shape, strict=True))
    if not start or reach > room:
        raise ValueError(f"{name} has a storage too small for its shape: it was freed or resized")
    view = np.asarray(types.SimpleNamespace(__array_interface__=interface, owner=keep_alive))
    return view.view(BFLOAT16) if dtype is BFLOAT16 else view


@functools.cache
def _numpy_type(dtype: object) -> DType:
    name = str(dtype).removeprefix("torch.")
    if not re.fullmatch(r"bool|u?int(8|16|32|64)|b?float(16|32|64)|complex(64|128)", name):
        raise TypeError(f"its dtype is {dtype}")
    return BFLOAT16 if name == "bfloat16" else np.dtype(name)


def require_own_memory(name: str, tensor: "Tensor") -> None:
    """A subclass that takes over torch's operations may keep its numbers anywhere, in any form."""
    cls = type(tensor)
    if cls.__torch_dispatch__ is not sys.modules["torch"].Tensor.__torch_dispatch__:
        remedy = "gdcore.torch steps a DTensor" if cls.__name__ == "DTensor" else "use torch.optim"
        raise TypeError(f"{name} is a {cls.__name__}, whose memory gdcore cannot read; {remedy}")


def _has_masked_entries(given: object) -> bool:
    if isinstance(given, (list, tuple)):
        return not set(map(type, given)) <= {float, int} and any(map(_has_masked_entries, given))
    return isinstance(given, np.ndarray) and hasattr(given, "mask") and np.ma.is_masked(given)


def watch_of(given: object) -> Watch | None:
    """The quick way to follow a tensor, which older releases of torch do not offer."""
    is_offered = is_tensor(given) and hasattr(given, "__dlpack_c_exchange_api__")
    return Watch(given) if is_offered else None


def location(name: str, given: object) -> object:
    """A value that changes whenever a view of `given` stops being its memory."""
    if is_tensor(given):
        room = given.untyped_storage().nbytes()
        return given.data_ptr(), room, given.dtype, given.shape, given.stride()
    return view_of(name, given).__array_interface__


def owner_of(given: object, view: Array) -> tuple[object, int]:
    """The object that lasts as long as an array's memory does, and the array's place in it."""
    if is_tensor(given):
        return given.untyped_storage(), int(given.storage_offset())
    start = view.__array_interface__["data"][0]
    while isinstance(view.base, np.ndarray):
        view = view.base
    return view, start


def mark_written(tensors: list[object]) -> None:
    """Lets autograd refuse a backward pass that needs the values from before the write."""
    sys.modules["torch"].autograd.graph.increment_version(tensors)
