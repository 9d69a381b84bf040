"""Pictures of runs, paths and gradients. This needs matplotlib: ``pip install "gdcore[plot]"``.

Each function draws on `ax`, or on a new figure, and returns the axes.
"""

try:
    import matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError('gdcore.plot needs matplotlib: pip install "gdcore[plot]"') from error

from gdcore.plot._contours import paths
from gdcore.plot._curves import losses
from gdcore.plot._noise import batch_variance
from gdcore.plot._regularization import path

__all__ = ["batch_variance", "losses", "path", "paths"]
