"""The optimizers of ``torch.optim`` on gdcore's kernels. They need ``gdcore[torch]``."""

import importlib.util

if importlib.util.find_spec("torch") is None:
    raise ImportError("gdcore.torch needs PyTorch: pip install 'gdcore[torch]'")

from gdcore.torch._beyond_torch import Lion, Prodigy, ScheduleFree
from gdcore.torch._from_torch import (
    ASGD,
    SGD,
    Adadelta,
    Adagrad,
    Adam,
    Adamax,
    AdamW,
    NAdam,
    RAdam,
    RMSprop,
    Rprop,
    SparseAdam,
)

__all__ = [
    "ASGD",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Lion",
    "NAdam",
    "Prodigy",
    "RAdam",
    "RMSprop",
    "Rprop",
    "ScheduleFree",
    "SparseAdam",
]
