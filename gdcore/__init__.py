"""Compiled gradient-descent optimizers for the CPU.

`minimize` runs any rule on any objective, and `Optimizer` applies a rule inside your own loop.
"""

import importlib
from types import ModuleType

try:
    importlib.import_module("gdcore._binding.core")
except ModuleNotFoundError as error:
    if error.name != "gdcore._binding.core":
        raise
    raise ImportError(
        f"gdcore was imported from {__path__[0]}, a source tree that is not built for this Python. "
        "Build it with `pip install -e .` in the checkout or, to use an installed gdcore, "
        "start Python in another folder."
    ) from None

from gdcore import losses, schedules
from gdcore._batches import minibatches
from gdcore._c_library import get_include
from gdcore._diagnostics.check_gradient import check_gradient
from gdcore._diagnostics.covariance import covariance
from gdcore._diagnostics.gradient_stats import gradient_stats
from gdcore._diagnostics.summary import summary
from gdcore._driver.minimize import minimize, resume
from gdcore._driver.result import Result, load
from gdcore._errors import ConvergenceWarning, DivergenceError
from gdcore._objectives.function import Objective
from gdcore._objectives.linear import Linear
from gdcore._objectives.network import Network
from gdcore._optimizer.optimizer import Optimizer
from gdcore._optimizer.parameter import Rows
from gdcore._path.path import path
from gdcore._path.result import Path
from gdcore._rules.adam_variants import Adamax, NAdam, RAdam
from gdcore._rules.adaptive import Adagrad, Adam, AdamW, RMSprop
from gdcore._rules.averaging import ASGD, ScheduleFree
from gdcore._rules.lbfgs import LBFGS
from gdcore._rules.lion import Lion
from gdcore._rules.momentum import SGD, Momentum, Nesterov
from gdcore._rules.newton import Newton
from gdcore._rules.rate_free import Adadelta, Prodigy, Rprop
from gdcore._scipy_method import scipy_method
from gdcore._storage import version1 as _version1
from gdcore._version import __version__

__all__ = [
    "ASGD",
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "ConvergenceWarning",
    "DivergenceError",
    "Linear",
    "Lion",
    "Momentum",
    "NAdam",
    "Nesterov",
    "Network",
    "Newton",
    "Objective",
    "Optimizer",
    "Path",
    "Prodigy",
    "RAdam",
    "RMSprop",
    "Result",
    "Rows",
    "Rprop",
    "ScheduleFree",
    "__version__",
    "check_gradient",
    "covariance",
    "get_include",
    "gradient_stats",
    "load",
    "losses",
    "minibatches",
    "minimize",
    "path",
    "resume",
    "schedules",
    "scipy_method",
    "summary",
]

_version1.provide_classes(__name__)


def __getattr__(name: str) -> ModuleType:
    if name in ("distributed", "estimators", "plot", "torch"):  # each needs an extra
        return importlib.import_module(f"gdcore.{name}")
    raise AttributeError(f"module 'gdcore' has no attribute {name!r}")
