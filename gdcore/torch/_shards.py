"""``DTensor``: this process's shard of a tensor, and sums over the processes that share it."""

import sys
from typing import TYPE_CHECKING, NamedTuple, TypeGuard

import torch

if TYPE_CHECKING:
    from torch.distributed.device_mesh import DeviceMesh
    from torch.distributed.tensor import DTensor


class Spread(NamedTuple):
    """The dimensions of a mesh along which the processes hold different parts of a tensor."""

    mesh: "DeviceMesh"
    dims: tuple[int, ...]


def is_sharded(tensor: object) -> TypeGuard["DTensor"]:
    module = sys.modules.get("torch.distributed.tensor")  # which is slow to import
    return module is not None and isinstance(tensor, module.DTensor)


def local(tensor: torch.Tensor) -> torch.Tensor:
    """The shard itself, where ``to_local`` would make a new view of it at each call."""
    if not is_sharded(tensor):
        return tensor
    shard = tensor._local_tensor
    collectives = sys.modules["torch.distributed._functional_collectives"]
    return shard.wait() if isinstance(shard, collectives.AsyncCollectiveTensor) else shard


def is_placed_like(tensor: torch.Tensor, parameter: torch.Tensor) -> bool:
    if not (is_sharded(tensor) and is_sharded(parameter)):
        return is_sharded(tensor) == is_sharded(parameter)
    return (tensor.device_mesh, tensor.placements) == (parameter.device_mesh, parameter.placements)


def share_of(tensor: torch.Tensor, parameter: torch.Tensor) -> torch.Tensor:
    """The part of a gradient or of state that goes with this process's part of the parameter."""
    if is_placed_like(tensor, parameter):
        return local(tensor)
    if not is_sharded(parameter):
        return tensor.full_tensor()  # type: ignore[attr-defined, no-any-return]
    mesh, placements = parameter.device_mesh, parameter.placements
    if is_sharded(tensor):  # as a gradient that is still a partial sum
        return local(tensor.detach().redistribute(mesh, placements)).cpu()  # type: ignore[attr-defined]
    from torch.distributed.tensor import distribute_tensor

    return local(distribute_tensor(tensor.detach(), mesh, placements, src_data_rank=None)).cpu()


def spread_of(parameter: torch.Tensor) -> Spread | None:
    """None if this process has all of it, or is not in its mesh."""
    if not is_sharded(parameter) or parameter.device_mesh.get_coordinate() is None:
        return None
    mesh, placements = parameter.device_mesh, enumerate(parameter.placements)
    dims = tuple(dim for dim, each in placements if mesh.size(dim) > 1 and not each.is_replicate())
    return Spread(mesh, dims) if dims else None


def add_up(spread: Spread, values: list[float]) -> list[float]:
    """Every process of the mesh must call it. They all get the same sums."""
    sums = torch.tensor(values, dtype=torch.float64, device=spread.mesh.device_type)
    for dim in spread.dims:
        torch.distributed.all_reduce(sums, group=spread.mesh.get_group(dim))
    return sums.tolist()
