"""Rules that ``torch.optim`` lacks, with the keys of the packages that define them."""

import inspect
import math
from typing import Any, ClassVar

import torch
from torch.optim.optimizer import StateDict

from gdcore._binding.core import CompiledRule, Stepper
from gdcore._optimizer.precision import MASTER
from gdcore._rules import FirstOrderRule, averaging, lion, rate_free
from gdcore._rules.base import Constants
from gdcore.torch import _shards
from gdcore.torch._base import BaseOptimizer
from gdcore.torch._entries import Keys
from gdcore.torch._groups import Group
from gdcore.torch._state import TensorState, by_spread

# Settings of prodigyopt that have no kernel here. Its checkpoints hold them.
_FIXED = {"beta3": None, "growth_rate": math.inf, "slice_p": 1, "fsdp_in_use": False}


def _signature_of(rule: FirstOrderRule, positional: str) -> inspect.Signature:
    """With the rule's settings as the defaults. Those that are not `positional` go by keyword."""
    defaults = {name: value for name, value in vars(rule).items() if name != "lazy"}
    defaults |= dict.fromkeys(["maximize", "capturable", "differentiable"], False)
    argument = inspect.Parameter
    first = [
        argument(name, argument.POSITIONAL_OR_KEYWORD, default=defaults.pop(name, argument.empty))
        for name in ["params", *positional.split()]
    ]
    rest = [argument(name, argument.KEYWORD_ONLY, default=each) for name, each in defaults.items()]
    return inspect.Signature(first + rest)


class _Original(torch.optim.Optimizer):
    """Takes the arguments of a class that torch does not have."""

    _signature: ClassVar[inspect.Signature]

    def __init__(self, *settings: Any, **named: Any) -> None:
        given = self._signature.bind(*settings, **named)
        given.apply_defaults()
        params = given.arguments.pop("params")
        super().__init__(params, given.arguments | self._other_keys(given.arguments))

    def _other_keys(self, settings: Group) -> Group:
        """Those that each group begins with."""
        return {}


class Lion(BaseOptimizer, _Original):
    """`gdcore.Lion`, with its mean in ``state[p]["exp_avg"]``."""

    _signature = _signature_of(lion.Lion(), "lr betas weight_decay")
    _keys = Keys({"mean": "exp_avg"}, step="absent")


class ScheduleFree(BaseOptimizer, _Original):
    """`gdcore.ScheduleFree`, with the interface of ``schedulefree.AdamWScheduleFree``.

    Call `eval` before you evaluate or export the model, and `train` before you go on.
    """

    _signature = _signature_of(
        averaging.ScheduleFree(), "lr betas eps weight_decay warmup_steps r weight_lr_power"
    )
    _keys = Keys({"z": "z", "square": "exp_avg_sq"}, step="in the group")

    def _other_keys(self, settings: Group) -> Group:
        counters = {"k": 0, "weight_sum": 0.0, "lr_max": -1.0, "scheduled_lr": 0.0}
        return {"train_mode": True, "foreach": None} | counters

    def train(self) -> None:
        """Put the parameters at the point where gradients are taken. They begin there."""
        self._switch(train_mode=True)

    def eval(self) -> None:
        """Put the parameters at the average, which is the answer."""
        self._switch(train_mode=False)

    @torch.no_grad()
    def _switch(self, train_mode: bool) -> None:
        with self._lock:
            moves = {}
            for name, tensor, group, recipe in self._each(self.param_groups):
                if (entry := self.state.get(tensor)) and group["train_mode"] != train_mode:
                    each, beta = TensorState(name, tensor, entry, recipe), float(group["betas"][0])
                    # The way back from the average is the way there under the inverse of β₁.
                    betas = 1 / beta if train_mode else beta, 0
                    each.set_rule(CompiledRule({"name": self._kernel, "betas": betas}))
                    each.steps = 1
                    moves[tensor] = each
            for tensor, each in moves.items():
                point = torch.from_numpy(each.parameter.shaped(each.answer()))
                _shards.local(tensor).copy_(point)
                if MASTER in each.entry:
                    _shards.local(each.entry[MASTER]).copy_(point)
            for group in self.param_groups:
                group["train_mode"] = train_mode

    def _step(self) -> None:
        if not all(group["train_mode"] for group in self.param_groups):
            raise RuntimeError("ScheduleFree is in eval mode; call train() before the forward pass")
        super()._step()

    def _prepare(self, stepper: Stepper, operands: list[TensorState], norm: float) -> list[float]:
        for each in operands:
            group = self.param_groups[each.group]
            each.steps, each.scalars = group["k"], (group["weight_sum"], group["lr_max"])
        return []

    def _record(self, operands: list[TensorState]) -> None:
        for number, each in {each.group: each for each in operands}.items():
            weight_sum, highest, rate, *_ = each.scalars
            self.param_groups[number].update(
                k=each.steps, weight_sum=weight_sum, lr_max=highest, scheduled_lr=rate
            )


class Prodigy(BaseOptimizer, _Original):
    """`gdcore.Prodigy`, with the keys of ``prodigyopt.Prodigy``. A group's ``"d"`` shows d."""

    _signature = _signature_of(rate_free.Prodigy(), "lr betas eps weight_decay")
    _keys = Keys(
        {"mean": "exp_avg", "square": "exp_avg_sq", "trace": "s", "start": "p0"},
        step="int",
        optional=("mean",),  # the original keeps none at β₁ = 0
        flat=("trace", "start"),
    )

    def _other_keys(self, settings: Group) -> Group:
        return _FIXED | {"d": settings["d0"], "d_max": settings["d0"], "d_numerator": 0.0, "k": 0}

    def _constants(self, group: Group) -> Constants:
        for name, value in _FIXED.items():
            if group[name] != value:
                raise ValueError(f"gdcore.torch.Prodigy supports only {name}={value}")
        return super()._constants(group)

    def state_dict(self) -> StateDict:
        saved = super().state_dict()
        flat = [self._keys.slots[name] for name in self._keys.flat]
        saved["state"] = {
            number: entry | {key: _flattened(entry[key]) for key in flat if key in entry}
            for number, entry in saved["state"].items()
        }
        return saved

    def _prepare(self, stepper: Stepper, operands: list[TensorState], norm: float) -> list[float]:
        counters = [self.param_groups[0][key] for key in ("d", "d_numerator", "k")]
        for each in operands:
            each.scalars = counters
        sums = [0.0, 0.0]
        for spread, part in by_spread(self.param_groups, operands).items():
            own = list(stepper.measure_sums(part, norm))
            numerator, denominator = _shards.add_up(spread, own) if spread else own
            sums = [sums[0] + numerator, sums[1] + denominator]
        return sums

    def _record(self, operands: list[TensorState]) -> None:
        for group in self.param_groups if operands else ():
            d, numerator, updates, *_ = operands[0].scalars
            group.update(d=d, d_max=d, d_numerator=numerator, k=int(updates))


def _flattened(tensor: torch.Tensor) -> torch.Tensor:
    """A ``DTensor`` keeps its shape, by which a checkpoint is resharded."""
    return tensor if _shards.is_sharded(tensor) else tensor.reshape(-1)
