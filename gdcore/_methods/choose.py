"""Which method runs a given optimizer on a given objective.

The solvers are imported on first use, which keeps ``import gdcore`` quick.
"""

import dataclasses
from collections.abc import Callable
from typing import cast

from gdcore import _limits, schedules
from gdcore._methods.auto_rate.runner import AutoRate
from gdcore._methods.first_order import FirstOrder
from gdcore._methods.iterative import Iterative
from gdcore._methods.local_sgd import LocalSGD
from gdcore._methods.network.training import Training
from gdcore._methods.protocol import History, Memory, Progress, Runner, Solver
from gdcore._methods.settings import Settings
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.network import Network
from gdcore._objectives.protocols import BlockwiseLinear, Distributed, Layered
from gdcore._objectives.second_order import require_room_for_hessian, require_smooth
from gdcore._rules import FirstOrderRule, Newton
from gdcore._types import Array

_Solve = Callable[[Array, Memory], Solver]
_FIRST_ORDER = "a first-order rule such as gd.Adam()"


def choose(
    objective: BaseObjective, settings: Settings, progress: Progress, history: History, epochs: int
) -> Runner:
    optimizer = settings.optimizer
    in_float64 = (
        optimizer == "auto" and isinstance(objective, BlockwiseLinear) and settings.bounds is None
    )
    if not in_float64:
        objective._warn_if_rounded()
    if isinstance(optimizer, FirstOrderRule):
        averaged = isinstance(objective, Distributed) and settings.batching.splits
        runner = LocalSGD if averaged else AutoRate if optimizer.lr == "auto" else FirstOrder
        return runner(optimizer, objective, settings, progress, history, epochs)
    if optimizer == "auto" and isinstance(objective, Layered):
        return Training(cast(Network, objective), settings, progress, history, epochs)
    if isinstance(optimizer, Newton):
        solve = _newton(objective, settings, _with_horizon(optimizer, progress.memory, epochs))
    else:
        solve = _automatic(objective, settings)
    return Iterative(solve, objective, progress, history)


def _automatic(objective: BaseObjective, settings: Settings) -> _Solve:
    from gdcore._methods import auto, bounded, quasi_newton

    tol = settings.tol
    if limits := settings.limits(objective):
        require_smooth(objective, '"auto" with bounds', f"use {_FIRST_ORDER}")
        _require_room_for_vectors(objective, bounded.VECTORS)
        return lambda x, memory: bounded.solve(objective, x, tol, memory, limits)
    if isinstance(objective, BlockwiseLinear):
        return lambda x, memory: auto.solve(objective, x, tol, memory)
    if objective._hessian:
        return _newton(objective, settings, Newton())
    require_smooth(objective, '"auto" on this kind of objective', f"use {_FIRST_ORDER}")
    _require_room_for_vectors(objective, quasi_newton.VECTORS)
    return lambda x, memory: quasi_newton.solve(objective, x, tol, memory)


def _newton(objective: BaseObjective, settings: Settings, rule: Newton) -> _Solve:
    from gdcore._methods import newton

    if settings.bounds is not None:
        raise ValueError(f'Newton takes no bounds; use optimizer="auto" or {_FIRST_ORDER}')
    require_smooth(objective, "Newton", f'use optimizer="auto" or {_FIRST_ORDER}')
    given = objective._hessian
    require_room_for_hessian(
        objective, f'use optimizer="auto"{" without hessian=" if given else ""}, which needs none'
    )
    return lambda x, memory: newton.solve(objective, x, settings.tol, memory, rule)


def _with_horizon(rule: Newton, memory: Memory, epochs: int) -> Newton:
    """The rule with a schedule's ``steps=None`` fitted to the run that first used it."""
    if not (callable(rule.lr) and epochs):
        return rule
    memory.setdefault("horizon", memory.get("newton_steps", 0) + epochs)
    return dataclasses.replace(rule, lr=schedules._spanning(rule.lr, memory["horizon"]))


def _require_room_for_vectors(objective: BaseObjective, count: int) -> None:
    _limits.require_memory(
        8 * count * objective._size,
        f"a quasi-Newton method on {objective._size:,} parameters",
        f"use {_FIRST_ORDER}",
    )
