"""Which solver runs a given optimizer on a given objective."""

from gdcore._binding.core import is_affordable
from gdcore._objectives.protocols import BlockwiseLinear, Distributed, Layered, Traced
from gdcore._objectives.second_order import require_room_for_hessian, require_smooth
from gdcore._rules import LBFGS, FirstOrderRule, Newton
from gdcore._solvers.custom_loss import Doubting
from gdcore._solvers.linear.newton import CheckedNewton
from gdcore._solvers.linear.runner import LinearRunner
from gdcore._solvers.marquardt import Marquardt
from gdcore._solvers.protocol import RunContext, Runner
from gdcore._solvers.smooth.function import FunctionLBFGS
from gdcore._solvers.smooth.newton import NewtonRunner
from gdcore._solvers.stochastic.auto_rate.runner import AutoRate
from gdcore._solvers.stochastic.first_order import FirstOrder
from gdcore._solvers.stochastic.fits import SeveralFits
from gdcore._solvers.stochastic.local_sgd import LocalSGD
from gdcore._solvers.stochastic.network.training import Training
from gdcore._solvers.targets.runner import EachTarget

_FIRST_ORDER = "a first-order rule such as gd.Adam()"


def choose(context: RunContext) -> Runner:
    objective, settings = context.objective, context.settings
    optimizer, unbounded = settings.optimizer, settings.limits(objective) is None
    by_target = not isinstance(optimizer, FirstOrderRule)  # whose steps serve all targets at once
    if by_target and isinstance(objective, BlockwiseLinear) and objective._targets.models > 1:
        return EachTarget(objective, context, choose)
    memory = optimizer.memory if isinstance(optimizer, LBFGS) else None
    if (optimizer == "auto" or memory) and isinstance(objective, BlockwiseLinear):
        runner = LinearRunner(objective, context, memory)  # which always computes in float64
        return Doubting(runner, context) if objective._targets.loss._capsule else runner
    if by_target and isinstance(objective, Traced) and (optimizer == "auto" or objective._fits > 1):
        return _traced(objective, context)
    objective._warn_if_rounded()
    if isinstance(optimizer, FirstOrderRule):
        if isinstance(objective, Distributed) and settings.batching.splits:
            return LocalSGD(optimizer, objective, context)
        steps = AutoRate if optimizer.lr == "auto" else FirstOrder
        if isinstance(objective, Traced) and objective._fits > 1:
            return SeveralFits(optimizer, objective, context, steps)
        return steps(optimizer, context)
    if isinstance(optimizer, Newton):
        return _newton(optimizer, context)
    if memory:
        return _lbfgs(context, "LBFGS", memory)
    if isinstance(objective, Layered):
        return Training(objective, context)
    if objective._hessian and unbounded:
        return _newton(Newton(), context)
    return _lbfgs(context, '"auto" with bounds', None)


def _traced(model: Traced, context: RunContext) -> Runner:
    objective, optimizer = context.objective, context.settings.optimizer
    if optimizer != "auto":
        raise ValueError(
            f"{type(optimizer).__name__} would tie the fits of y's columns together; use "
            f'optimizer="auto" or {_FIRST_ORDER}'
        )
    if model._fits > 1 or (objective._loss and is_affordable(model.n_samples, objective._size)):
        return Marquardt(model, context)
    return _lbfgs(context, '"auto" on so many parameters', None)


def _lbfgs(context: RunContext, name: str, memory: int | None) -> Runner:
    require_smooth(context.objective, name, f"use {_FIRST_ORDER}")
    return FunctionLBFGS(context, memory)


def _newton(rule: Newton, context: RunContext) -> Runner:
    objective, tol = context.objective, context.settings.tol
    if context.settings.limits(objective):
        raise ValueError(f'Newton takes no bounds; use optimizer="auto" or {_FIRST_ORDER}')
    require_smooth(objective, "Newton", f'use optimizer="auto" or {_FIRST_ORDER}')
    alternative = 'optimizer="auto" without hessian=' if objective._hessian else 'optimizer="auto"'
    require_room_for_hessian(objective, f"use {alternative}, which needs none")
    if isinstance(objective, BlockwiseLinear) and tol is None:
        return CheckedNewton(rule, objective, context)
    return NewtonRunner(rule, context)
