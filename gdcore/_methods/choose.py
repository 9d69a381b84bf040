"""Which method runs a given optimizer on a given objective."""

from gdcore._methods.first_order import FirstOrder
from gdcore._methods.protocol import History, Progress, Runner
from gdcore._methods.settings import Settings
from gdcore._objectives.base import BaseObjective
from gdcore._rules import FirstOrderRule


def choose(
    objective: BaseObjective, settings: Settings, progress: Progress, history: History, epochs: int
) -> Runner:
    optimizer = settings.optimizer
    if isinstance(optimizer, FirstOrderRule):
        return FirstOrder(optimizer, objective, settings, progress, history, epochs)
    raise ValueError("optimizer= must be a first-order rule, such as gd.Adam()")
