"""The keys and values of a parameter's entry in ``optimizer.state``."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import torch

from gdcore._optimizer.loading import Codes, Entry
from gdcore._optimizer.owners import view_of
from gdcore._optimizer.parameter import Parameter
from gdcore._optimizer.precision import SCALES
from gdcore._types import Data
from gdcore.torch import _shards

# State that cannot have the parameter's shape lies flat under keys of its own, so that torch's
# classes cannot take its codes for values. `AXES` gives the order in which it lies.
CODES, AXES = "_codes", "axes"
CODE_TYPES = {torch.int8: "int8", torch.uint8: "uint8", torch.bfloat16: "uint16"}


@dataclass(frozen=True)
class Keys:
    """What the original class calls the parts of a rule's state."""

    slots: Mapping[str, str]  # by their names in the table
    scalars: tuple[str, ...] = ()  # in the table's order
    step: Literal["tensor", "int", "absent", "in the group"] = "tensor"
    optional: tuple[str, ...] = ()  # the slots that a setting adds, perhaps in the middle of a run
    flat: tuple[str, ...] = ()  # those that its checkpoints hold as vectors


def as_number(axes: list[int]) -> int:
    """The axes as digits, since a flattened checkpoint holds nothing but tensors and numbers."""
    return sum(axis * len(axes) ** place for place, axis in enumerate(axes))


def axes_of(entry: Entry, parameter: Parameter) -> list[int]:
    """Release 0.2.0 stored them as a tuple."""
    axes, count = entry.get(AXES, parameter.axes), len(parameter.axes)
    if isinstance(axes, int):
        return [axes // count**place % count for place in range(count)]
    return list(axes)


def codes_of(entry: Entry, key: str, parameter: Parameter) -> Codes:
    codes, scales = readable(entry[key + CODES]), readable(entry.get(key + SCALES))
    dtype = CODE_TYPES.get(codes.dtype, str(codes.dtype))
    codes = codes.view(torch.uint16) if codes.itemsize == 2 else codes
    return Codes(parameter, key, dtype, codes, scales, axes_of(entry, parameter))


def readable(given: Data) -> Data:
    if not isinstance(given, torch.Tensor):
        return given
    return given.detach().cpu().to_dense().resolve_conj().resolve_neg()


def decoded(tensor: torch.Tensor, entry: Entry) -> Entry:
    """A sharded parameter's entry with values in place of codes, which cannot be resharded."""
    coded = [key.removesuffix(CODES) for key in entry if key.endswith(CODES)]
    dropped = {AXES, *(key + end for key in coded for end in (CODES, SCALES))}
    found = {key: value for key, value in entry.items() if key not in dropped}
    for key in coded:
        if entry.get(key) is None:
            parameter = Parameter(key, _shards.local(tensor))
            values = torch.from_numpy(codes_of(entry, key, parameter).values())
            found[key] = torch.empty_like(tensor, dtype=values.dtype)
            _shards.local(found[key]).copy_(values)
    return found


def scalar(value: float | torch.Tensor, copy: bool, is_count: bool = False) -> torch.Tensor:
    """The value's own tensor, if the kernels can update it."""
    wide = torch.get_default_dtype() == torch.float64
    if isinstance(value, torch.Tensor):
        types = [torch.float32, torch.float64, *[torch.int32, torch.int64] * is_count]
        if value.dtype in types and type(value) is torch.Tensor:
            if not (copy or value.requires_grad) and value.is_cpu and value.numel() == 1:
                view_of("a number in the state", value)  # which refuses one that was freed
                return value
            wide = value.dtype == torch.float64
    return torch.tensor(float(value), dtype=torch.float64 if wide else torch.float32, device="cpu")
