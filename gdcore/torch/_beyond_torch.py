"""Rules that ``torch.optim`` lacks, with the keys of the packages that define them."""

import math

import torch
from torch.optim.optimizer import ParamsT, StateDict

from gdcore._optimizer.precision import MASTER
from gdcore._rules import FirstOrderRule, averaging, lion, rate_free
from gdcore.torch import _shards
from gdcore.torch._base import BaseOptimizer
from gdcore.torch._entries import Keys
from gdcore.torch._groups import Group
from gdcore.torch._sweep import Sweep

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

    _kind = lion.Lion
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

    _kind = averaging.ScheduleFree
    _keys = Keys({"z": "z", "square": "exp_avg_sq"}, step="absent", copies=("z",))

    def train(self) -> None:
        """Put the parameters at the point where gradients are taken. They begin there."""
        self._switch(train_mode=True)

    def eval(self) -> None:
        """Put the parameters at the average, which is the answer."""
        self._switch(train_mode=False)

    @torch.no_grad()
    def _switch(self, train_mode: bool) -> None:
        with self._cache.lock:
            moves = []
            for number, name, tensor, recipe in self._each(self.param_groups):
                group, entry = self.param_groups[number], self.state.get(tensor)
                if entry and group["train_mode"] != train_mode:
                    beta = float(group["betas"][0])
                    member = self._member(name, tensor, entry, recipe)
                    moves.append((tensor, member, 1 - beta if train_mode else 1 - 1 / beta))
            for tensor, member, weight in {id(move[0]): move for move in moves}.values():
                z = torch.from_numpy(member.state.shaped_slots()["z"])
                point = torch.from_numpy(member.state.weights()).lerp(z, weight)
                _shards.local(tensor).copy_(point)
                if MASTER in member.entry:
                    _shards.local(member.entry[MASTER]).copy_(point)
            for group in self.param_groups:
                group["train_mode"] = train_mode

    def _step(self) -> None:
        if not all(group["train_mode"] for group in self.param_groups):
            raise RuntimeError("ScheduleFree is in eval mode; call train() before the forward pass")
        # Each sweep starts from the counters that the groups had before the step.
        self._counters = [(g["k"], g["weight_sum"], g["lr_max"]) for g in self.param_groups]
        super()._step()

    def _restore_counters(self, sweep: Sweep) -> None:
        counters = [self._counters[place.group] for place in sweep.places]
        sweep.stepper.counts = [each[0] for each in counters]
        for i, each in enumerate(counters):
            sweep.stepper.set_scalars(i, each[1:])

    def _record_counters(self, sweep: Sweep) -> None:
        for number, i in {sweep.places[i].group: i for i in sweep.stepped}.items():
            weight_sum, highest, rate, *_ = sweep.stepper.scalars(i)
            k = self._counters[number][0] + 1
            self.param_groups[number].update(
                k=k, weight_sum=weight_sum, lr_max=highest, scheduled_lr=rate
            )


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

    _kind = rate_free.Prodigy
    _keys = Keys(
        {"mean": "exp_avg", "square": "exp_avg_sq", "trace": "s", "start": "p0"},
        step="int",
        copies=("start",),
        optional=("mean",),  # the original keeps none at β₁ = 0
        flat=("trace", "start"),
        scalars_are_shared=True,
    )

    def _rule(self, group: Group) -> FirstOrderRule:
        for name, value in _FIXED.items():
            if group[name] != value:
                raise ValueError(f"gdcore.torch.Prodigy supports only {name}={value}")
        return super()._rule(group)

    def state_dict(self) -> StateDict:
        saved = super().state_dict()
        flat = [self._keys.slots[name] for name in self._keys.flat]
        saved["state"] = {
            number: entry | {key: _flattened(entry[key]) for key in flat if key in entry}
            for number, entry in saved["state"].items()
        }
        return saved

    def _step(self) -> None:
        self._counters = [self.param_groups[0][key] for key in ("d", "d_numerator", "k")]
        super()._step()

    def _restore_counters(self, sweep: Sweep) -> None:
        super()._restore_counters(sweep)
        for i in range(len(sweep.places)):
            sweep.stepper.set_scalars(i, self._counters)

    def _record_counters(self, sweep: Sweep) -> None:
        d, numerator, updates, *_ = sweep.stepper.scalars(0)
        for group in self.param_groups:
            group.update(d=d, d_max=d, d_numerator=numerator, k=int(updates))


def _flattened(tensor: torch.Tensor) -> torch.Tensor:
    """A ``DTensor`` keeps its shape, by which a checkpoint is resharded."""
    return tensor if _shards.is_sharded(tensor) else tensor.reshape(-1)


def _arguments(names: dict[str, object]) -> Group:
    """A constructor's arguments, as the defaults of its groups."""
    return {k: v for k, v in names.items() if k not in ("self", "params", "__class__")}
