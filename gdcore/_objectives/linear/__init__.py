"""Linear models: the objective, its second derivatives and the fitted model."""

from gdcore._objectives.linear.distributed import DistributedLinear
from gdcore._objectives.linear.objective import Linear

__all__ = ["DistributedLinear", "Linear"]
