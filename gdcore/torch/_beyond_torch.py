"""Rules that ``torch.optim`` lacks, with the keys of the packages that define them."""

import math
from collections.abc import Callable

import torch
from torch.optim.optimizer import ParamsT, StateDict

from gdcore._binding.core import Stepper
from gdcore._optimizer.precision import MASTER
from gdcore._rules import averaging, lion, rate_free
from gdcore._rules.base import Constants
from gdcore.torch import _shards
from gdcore.torch._base import BaseOptimizer
from gdcore.torch._entries import Keys
from gdcore.torch._groups import Group
from gdcore.torch._state import TensorState, by_spread

_LION, _FREE, _PRODIGY = lion.Lion(), averaging.ScheduleFree(), rate_free.Prodigy()
# Settings of prodigyopt that have no kernel here. Its checkpoints hold them.
_FIXED = {"beta3": None, "growth_rate": math.inf, "slice_p": 1, "fsdp_in_use": False}


class _LionArguments(torch.optim.Optimizer):
    def __init__(
        self,
        params: ParamsT,
        lr: object = _LION.lr,
        betas: tuple[float, float] = _LION.betas,
        weight_decay: float = _LION.weight_decay,
        *,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, _arguments(locals()))


class Lion(BaseOptimizer, _LionArguments):
    """`gdcore.Lion`, with its mean in ``state[p]["exp_avg"]``."""

    _kernel = "lion"
    _keys = Keys({"mean": "exp_avg"}, step="absent")


class _ScheduleFreeArguments(torch.optim.Optimizer):
    def __init__(
        self,
        params: ParamsT,
        lr: object = _FREE.lr,
        betas: tuple[float, float] = _FREE.betas,
        eps: float = _FREE.eps,
        weight_decay: float = _FREE.weight_decay,
        warmup_steps: float = _FREE.warmup_steps,
        r: float = _FREE.r,
        weight_lr_power: float = _FREE.weight_lr_power,
        *,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = _arguments(locals()) | {"train_mode": True, "foreach": None}
        counters = {"k": 0, "weight_sum": 0.0, "lr_max": -1.0, "scheduled_lr": 0.0}
        super().__init__(params, defaults | counters)


class ScheduleFree(BaseOptimizer, _ScheduleFreeArguments):
    """`gdcore.ScheduleFree`, with the interface of ``schedulefree.AdamWScheduleFree``.

    Call `eval` before you evaluate or export the model, and `train` before you go on.
    """

    _kernel = "schedulefree"
    _keys = Keys({"z": "z", "square": "exp_avg_sq"}, step="in the group", copies=("z",))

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
            for group, name, tensor, recipe in self._each(self.param_groups):
                if (entry := self.state.get(tensor)) and group["train_mode"] != train_mode:
                    beta = float(group["betas"][0])
                    weight = 1 - beta if train_mode else 1 - 1 / beta
                    moves[tensor] = TensorState(name, tensor, entry, recipe), weight
            for tensor, (each, weight) in moves.items():
                flat = each.state.weights(), each.state.slots()["z"]
                x, z = (torch.from_numpy(each.parameter.shaped(array)) for array in flat)
                _shards.local(tensor).copy_(x.lerp_(z, weight))
                if MASTER in each.entry:
                    _shards.local(each.entry[MASTER]).copy_(x)
            for group in self.param_groups:
                group["train_mode"] = train_mode

    def _step(self) -> None:
        if not all(group["train_mode"] for group in self.param_groups):
            raise RuntimeError("ScheduleFree is in eval mode; call train() before the forward pass")
        super()._step()

    def _update(self, stepper: Stepper, operands: list[TensorState], norm: float) -> None:
        for each in operands:
            group = self.param_groups[each.group]
            each.steps, each.scalars = group["k"], (group["weight_sum"], group["lr_max"])

        def record() -> None:
            for number, each in {each.group: each for each in operands}.items():
                weight_sum, highest, rate, *_ = each.scalars
                self.param_groups[number].update(
                    k=each.steps, weight_sum=weight_sum, lr_max=highest, scheduled_lr=rate
                )

        _update_and_record(stepper, norm, [0, 0], record)


class _ProdigyArguments(torch.optim.Optimizer):
    def __init__(
        self,
        params: ParamsT,
        lr: object = _PRODIGY.lr,
        betas: tuple[float, float] = _PRODIGY.betas,
        eps: float = _PRODIGY.eps,
        weight_decay: float = _PRODIGY.weight_decay,
        *,
        decouple: bool = _PRODIGY.decouple,
        use_bias_correction: bool = _PRODIGY.use_bias_correction,
        safeguard_warmup: bool = _PRODIGY.safeguard_warmup,
        d0: float = _PRODIGY.d0,
        d_coef: float = _PRODIGY.d_coef,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = _arguments(locals()) | _FIXED
        super().__init__(params, defaults | {"d": d0, "d_max": d0, "d_numerator": 0.0, "k": 0})


class Prodigy(BaseOptimizer, _ProdigyArguments):
    """`gdcore.Prodigy`, with the keys of ``prodigyopt.Prodigy``. A group's ``"d"`` shows d."""

    _kernel = "prodigy"
    _keys = Keys(
        {"mean": "exp_avg", "square": "exp_avg_sq", "trace": "s", "start": "p0"},
        step="int",
        copies=("start",),
        optional=("mean",),  # the original keeps none at β₁ = 0
        flat=("trace", "start"),
        scalars_are_shared=True,
    )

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

    def _update(self, stepper: Stepper, operands: list[TensorState], norm: float) -> None:
        counters = [self.param_groups[0][key] for key in ("d", "d_numerator", "k")]
        for each in operands:
            each.scalars = counters
        sums = [0.0, 0.0]
        for spread, part in by_spread(self.param_groups, operands).items():
            own = list(stepper.measure_sums(part, norm))
            numerator, denominator = _shards.add_up(spread, own) if spread else own
            sums = [sums[0] + numerator, sums[1] + denominator]

        def record() -> None:
            d, numerator, updates, *_ = operands[0].scalars if operands else counters
            for group in self.param_groups:
                group.update(d=d, d_max=d, d_numerator=numerator, k=int(updates))

        _update_and_record(stepper, norm, sums, record)


def _update_and_record(
    stepper: Stepper, norm: float, sums: list[float], record: Callable[[], None]
) -> None:
    """`record` copies the counters to the groups, even under Ctrl-C, so it may be called twice."""
    try:
        stepper.update(norm, *sums)
        record()
    except BaseException:
        if stepper.steps:
            record()
        raise


def _flattened(tensor: torch.Tensor) -> torch.Tensor:
    """A ``DTensor`` keeps its shape, by which a checkpoint is resharded."""
    return tensor if _shards.is_sharded(tensor) else tensor.reshape(-1)


def _arguments(names: dict[str, object]) -> Group:
    """A constructor's arguments, as the defaults of its groups."""
    return {k: v for k, v in names.items() if k not in ("self", "params", "__class__")}
