"""The rules: frozen settings with no state. Their arithmetic is in ``_kernels/rules``."""

from gdcore._rules.adaptive import Adagrad, Adam, AdamW
from gdcore._rules.base import FirstOrderRule
from gdcore._rules.lbfgs import LBFGS
from gdcore._rules.newton import Newton

# Those that the solvers name.
__all__ = ["LBFGS", "Adagrad", "Adam", "AdamW", "FirstOrderRule", "Newton"]
