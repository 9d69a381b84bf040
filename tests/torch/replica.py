"""One of two processes that train copies of a model: ``replica.py RANK FOLDER``."""

import datetime
import sys
from pathlib import Path

import torch
from torch import distributed, nn
from torch.distributed.optim import ZeroRedundancyOptimizer

import gdcore.torch

CASES = {
    "torch": (torch.optim.AdamW, torch.float32, {}),
    "float32": (gdcore.torch.AdamW, torch.float32, {}),
    "bfloat16": (gdcore.torch.AdamW, torch.bfloat16, {"state_dtype": "bfloat16"}),
    "masters": (gdcore.torch.AdamW, torch.bfloat16, {"master_weights": True}),
}


def train(rank, folder, case, sharded, restores):
    cls, dtype, options = CASES[case]
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 40), nn.Tanh(), nn.Linear(40, 1)).to(dtype)
    replicated = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)

    def new_optimizer():
        if sharded:
            return ZeroRedundancyOptimizer(model.parameters(), cls, lr=0.01, **options)
        return cls(model.parameters(), lr=0.01, **options)

    optimizer = new_optimizer()
    torch.manual_seed(1 + rank)
    for step, rows in enumerate(torch.randn(6, 16, 8).to(dtype)):
        if restores and step == 3:
            if sharded:
                optimizer.consolidate_state_dict()
            if rank == 0:
                torch.save(optimizer.state_dict(), folder / "state.pt")
            distributed.barrier()
            optimizer = new_optimizer()
            optimizer.load_state_dict(torch.load(folder / "state.pt"))
        optimizer.zero_grad()
        (replicated(rows) - rows[:, :1]).square().mean().backward()
        optimizer.step()
    return nn.utils.parameters_to_vector(model.parameters()).detach()


if __name__ == "__main__":
    rank, folder = int(sys.argv[1]), Path(sys.argv[2])
    torch.set_num_threads(1 + rank)
    meeting, patience = (folder / "meeting").as_uri(), datetime.timedelta(seconds=100)
    distributed.init_process_group("gloo", meeting, patience, world_size=2, rank=rank)
    ends = {
        (case, sharded, restores): train(rank, folder, case, sharded, restores)
        for case in CASES
        for sharded in (False, True)
        for restores in (False, True)
    }
    torch.save(ends, folder / f"{rank}.pt")
    distributed.destroy_process_group()
