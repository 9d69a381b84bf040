"""Multilayer perceptrons: the objective and the fitted model."""

from gdcore._objectives.network.objective import Network

__all__ = ["Network"]
