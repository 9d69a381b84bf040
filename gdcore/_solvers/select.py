"""Which solver runs a given optimizer on a given objective."""

from gdcore._binding.core import is_affordable
from gdcore._objectives.linear import DistributedLinear, Linear
from gdcore._objectives.network import Network
from gdcore._objectives.nonlinear import Nonlinear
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
from gdcore._solvers.stochastic.fits import SeveralFits, SeveralFitsAtAutoRate
from gdcore._solvers.stochastic.local_sgd import LocalSGD
from gdcore._solvers.stochastic.network.training import Training
from gdcore._solvers.targets.runner import EachTarget

_FIRST_ORDER = "a first-order rule such as gd.Adam()"


class _DoubtingLinearRunner(Doubting, LinearRunner):
    """For a custom loss."""


def choose(context: RunContext) -> Runner:
    objective, optimizer = context.objective, context.settings.optimizer
    if isinstance(optimizer, FirstOrderRule):
        return _first_order(optimizer, context)
    memory = optimizer.memory if isinstance(optimizer, LBFGS) else None
    if isinstance(objective, Linear):
        if objective._targets.models > 1:
            return EachTarget(objective, context, choose)
        if not isinstance(optimizer, Newton):  # the others always compute in float64
            runner = _DoubtingLinearRunner if objective._targets.loss._capsule else LinearRunner
            return runner(objective, context, memory)
    if isinstance(objective, Nonlinear) and (optimizer == "auto" or objective._fits > 1):
        return _nonlinear(objective, context)
    objective._warn_if_rounded()
    if isinstance(optimizer, Newton):
        return _newton(optimizer, context)
    if memory:
        return _lbfgs(context, "LBFGS", memory)
    if isinstance(objective, Network):
        return Training(objective, context)
    if objective._hessian and not context.bounds:
        return _newton(Newton(), context)
    return _lbfgs(context, '"auto" with bounds', None)


def _first_order(rule: FirstOrderRule, context: RunContext) -> Runner:
    objective, is_auto = context.objective, rule.lr == "auto"
    objective._warn_if_rounded()
    if isinstance(objective, DistributedLinear) and context.settings.batching.splits:
        return LocalSGD(rule, objective, context)
    if isinstance(objective, Nonlinear) and objective._fits > 1:
        return (SeveralFitsAtAutoRate if is_auto else SeveralFits)(rule, objective, context)
    return (AutoRate if is_auto else FirstOrder)(rule, context)


def _nonlinear(model: Nonlinear, context: RunContext) -> Runner:
    optimizer = context.settings.optimizer
    if optimizer != "auto":
        raise ValueError(
            f"{type(optimizer).__name__} would tie the fits of y's columns together; use "
            f'optimizer="auto" or {_FIRST_ORDER}'
        )
    if model._fits > 1 or (model._loss and is_affordable(model.n_samples, model._size)):
        return Marquardt(model, context)
    return _lbfgs(context, '"auto" on so many parameters', None)


def _lbfgs(context: RunContext, name: str, memory: int | None) -> Runner:
    require_smooth(context.objective, name, f"use {_FIRST_ORDER}")
    return FunctionLBFGS(context, memory)


def _newton(rule: Newton, context: RunContext) -> Runner:
    objective, tol = context.objective, context.settings.tol
    if context.bounds:
        raise ValueError(f'Newton takes no bounds; use optimizer="auto" or {_FIRST_ORDER}')
    require_smooth(objective, "Newton", f'use optimizer="auto" or {_FIRST_ORDER}')
    alternative = 'optimizer="auto" without hessian=' if objective._hessian else 'optimizer="auto"'
    require_room_for_hessian(objective, f"use {alternative}, which needs none")
    if isinstance(objective, Linear) and tol is None:
        return CheckedNewton(rule, objective, context)
    return NewtonRunner(rule, context)
