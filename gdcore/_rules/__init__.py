"""The rules: frozen settings with no state. Their arithmetic is in ``_kernels/rules``."""

from gdcore._rules.adaptive import Adagrad, Adam, AdamW
from gdcore._rules.base import FirstOrderRule
from gdcore._rules.lbfgs import LBFGS
from gdcore._rules.newton import Newton
from gdcore._storage import version1

# Those that the solvers name.
__all__ = ["LBFGS", "Adagrad", "Adam", "AdamW", "FirstOrderRule", "Newton"]

version1.provide_classes(__name__)
