"""The rules: frozen settings with no state. Their arithmetic is in ``_kernels/rules``."""

from gdcore._rules.adaptive import Adagrad, Adam, AdamW
from gdcore._rules.base import FirstOrderRule
from gdcore._rules.newton import Newton

__all__ = ["Adagrad", "Adam", "AdamW", "FirstOrderRule", "Newton"]  # those that the solvers name
