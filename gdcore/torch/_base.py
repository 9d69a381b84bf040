"""What all the classes share: torch's interface over the compiled step."""

import dataclasses
import functools
import inspect
import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, TypeVar, overload

import torch
from torch.optim.optimizer import (
    ParamsT,
    StateDict,
    _global_optimizer_post_hooks,
    _global_optimizer_pre_hooks,
)

from gdcore import _checks
from gdcore._binding.core import CompiledRule, Stepper, gather
from gdcore._optimizer.loading import Entry
from gdcore._optimizer.owners import view_of
from gdcore._optimizer.parameter import refuse_overlap
from gdcore._optimizer.precision import Precision
from gdcore._rules.base import Constants
from gdcore.torch import _entries, _gradients, _groups, _shards
from gdcore.torch._entries import Keys
from gdcore.torch._groups import FORMAT_KEYS, Group
from gdcore.torch._state import EntryPlan, Recipe, TensorState, by_spread, check_parameter

Loss = TypeVar("Loss")


@dataclasses.dataclass
class _Shielded:
    """Hides an entry from torch's loader, which would cast it to the parameter's type."""

    entry: Entry


class BaseOptimizer(torch.optim.Optimizer):
    """A subclass names the keys of its state. Its next base takes the other arguments."""

    _kernel: ClassVar[str]  # the name of its row in the table of rules: its own, in lower case
    _keys: ClassVar[Keys]
    _renamed: ClassVar[Mapping[str, str]] = {}  # a rule's arguments that have other keys in a group
    _takes_sparse: ClassVar[bool] = False
    _group_keys: ClassVar[Mapping[str, str]]  # the key of each argument that the original takes

    grad_norm: float | None = None
    """The norm of the last step's gradients before they were clipped, if `clip_norm` is set."""

    def __init_subclass__(cls) -> None:
        """Shows the original's arguments to ``help`` and to frameworks that inspect them."""
        if cls.__module__.startswith(__package__):
            original = cls.__mro__[cls.__mro__.index(BaseOptimizer) + 1]
            own = inspect.signature(BaseOptimizer.__init__).parameters.values()
            arguments = {each.name: each for each in own if each.kind == each.KEYWORD_ONLY}
            shown = dict(getattr(cls, "_signature", inspect.signature(original)).parameters)
            cls._kernel = cls.__name__.lower()
            cls._group_keys = {name: name for name in shown} | dict(cls._renamed)
            shown |= {name: each for name, each in arguments.items() if name not in shown}
            cls.__signature__ = inspect.Signature(list(shown.values()))  # type: ignore[attr-defined]
        else:
            cls.__signature__ = None  # type: ignore[attr-defined]

    def __init__(
        self,
        params: ParamsT,
        *settings: Any,
        clip_norm: float | None = None,
        state_dtype: str | torch.dtype | None = None,
        master_weights: bool = False,
        seed: int = 0,
        foreach: bool | None = None,
        fused: bool | None = None,
        **named: Any,
    ) -> None:
        self._clip_norm = None if clip_norm is None else _checks.positive("clip_norm", clip_norm)
        self._precision = Precision(state_dtype, master_weights, seed)  # type: ignore[arg-type]
        self._forget()
        super().__init__(params, *settings, **named)
        # They choose nothing here, but torch's class reads them from a checkpoint.
        for key, value in {"foreach": foreach, "fused": fused}.items():
            for group in (self.defaults, *self.param_groups):
                if group.get(key, False) is None:
                    group[key] = value
        for name, tensor, _, recipe in self._each(self.param_groups) if self.state else ():
            self.state[tensor].clear()  # Adagrad begins with some, in the weights' type
            EntryPlan(name, tensor, self.state[tensor], recipe).convert()

    def _forget(self) -> None:
        """``state`` and ``param_groups`` hold the truth, and users may edit both."""
        self._known: defaultdict[int, list[TensorState | None]] = defaultdict(list)  # by group
        self._lock = threading.RLock()

    # What a subclass may change

    def _constants(self, group: Group) -> Constants:
        """The rule's name, and any settings that are not the group's."""
        return {"name": self._kernel}

    def _prepare(self, stepper: Stepper, operands: list[TensorState], norm: float) -> list[float]:
        """Gives the operands the counters that the groups hold, and measures any sums."""
        return []

    def _record(self, operands: list[TensorState]) -> None:
        """Copies those counters back. After Ctrl-C it may be called twice."""

    # torch's interface

    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group(param_group)
        try:
            self._recipe(param_group)
            for i, tensor in enumerate(param_group["params"]):
                check_parameter(_name(len(self.param_groups) - 1, param_group, i), tensor)
        except Exception:
            self.param_groups.pop()
            raise

    @staticmethod
    def profile_hook_step(func: Callable[..., Any]) -> Callable[..., Any]:
        """torch's wrapper takes as long as a small step, so it runs only where it has work."""
        wrapped = torch.optim.Optimizer.profile_hook_step(func)

        @functools.wraps(func)
        def step(self: torch.optim.Optimizer, *arguments: Any, **named: Any) -> Any:
            is_observed = (
                self._optimizer_step_pre_hooks
                or self._optimizer_step_post_hooks
                or _global_optimizer_pre_hooks
                or _global_optimizer_post_hooks
                or torch._C._autograd._profiler_enabled()
            )
            return (wrapped if is_observed else func)(self, *arguments, **named)

        return step

    @overload
    def step(self, closure: None = None) -> None: ...
    @overload
    def step(self, closure: Callable[[], Loss]) -> Loss: ...
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def step(self, closure: Callable[[], Loss] | None = None) -> Loss | None:
        """Update every parameter that has a gradient. A refused step moves nothing."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        with self._lock:
            self._step()
        return loss

    def state_dict(self) -> StateDict:
        """As torch's. The 8-bit state of a ``DTensor`` is decoded, so that it can be resharded."""

        def decode(_: torch.optim.Optimizer, saved: StateDict) -> None:
            sharded = {id(e): key for key, e in self.state.items() if _shards.is_sharded(key)}
            for number, entry in saved["state"].items():
                if id(entry) in sharded:
                    saved["state"][number] = _entries.decoded(sharded[id(entry)], entry)

        with self._lock, self.register_state_dict_post_hook(decode, prepend=True):
            return super().state_dict()

    def load_state_dict(self, state_dict: StateDict) -> None:
        """Copy in a checkpoint of this class or of the original, in this optimizer's precision."""

        def shield(_: torch.optim.Optimizer, saved: StateDict) -> StateDict:
            return saved | {"state": {key: _Shielded(e) for key, e in saved["state"].items()}}

        with self._lock, self.register_load_state_dict_pre_hook(shield):
            super().load_state_dict(state_dict)

    def __getstate__(self) -> dict[str, object]:
        options = {"_clip_norm": self._clip_norm, "_options": dataclasses.astuple(self._precision)}
        return super().__getstate__() | options

    def __setstate__(self, state: dict[str, Any]) -> None:
        """torch calls it to unpickle, and to finish `load_state_dict`."""
        if "_options" in state:
            self._precision = Precision(*state.pop("_options"))
            self._forget()
            super().__setstate__(state)
            return
        groups = state["param_groups"]
        for group, own in zip(groups, self.param_groups, strict=True):
            for key in (*FORMAT_KEYS, "clip_norm"):
                group.pop(key, None)
                group |= {key: own[key]} if key in own else {}
            group |= {key: value for key, value in self.defaults.items() if key not in group}
        entries: defaultdict[torch.Tensor, Entry] = defaultdict(dict)
        for key, value in state["state"].items():
            entry = value.entry if isinstance(value, _Shielded) else value
            entries[key] = dict(entry) if isinstance(entry, dict) else entry
        plans = [
            EntryPlan(name, tensor, entries[tensor], recipe, copy=True)
            for name, tensor, _, recipe in self._each(groups)
            if entries.get(tensor)
        ]
        # The former state goes before the new is allocated. Meanwhile the checkpoint's stands in.
        super().__setstate__(state | {"state": entries})
        self._known.clear()
        for plan in plans:
            plan.convert()

    # The step

    def _step(self) -> None:
        fresh: list[torch.Tensor] = []  # whose state is this step's
        stepper = None
        try:
            operands, gradients = self._gather(fresh)
            stepper = Stepper(operands, self._clip_norm or 0, False, torch.get_num_threads())
            stepper.read(gradients, lambda i, gradient: self._convert(operands[i], gradient))
            if not stepper.is_apart and (self._clip_norm or operands[0].rule.traits.measures_first):
                shards = [(each.parameter.name, _shards.local(each.tensor)) for each in operands]
                refuse_overlap([(name, view_of(name, shard)) for name, shard in shards])
            norm = self._measure_norm(stepper, operands) if self._clip_norm else 0.0
            # So that autograd refuses a backward pass that needs the values from before.
            torch.autograd.graph.increment_version([each.tensor for each in operands])
            stepper.update(norm, *self._prepare(stepper, operands, norm))
            self._record(operands)
        except BaseException:
            if stepper and stepper.steps:
                self._record(operands)
            else:
                for tensor in fresh:
                    self.state.pop(tensor, None)
            raise

    def _gather(self, fresh: list[torch.Tensor]) -> tuple[list[TensorState], list[torch.Tensor]]:
        """The parameters that have gradients, where they lie now, and those gradients."""
        operands: list[TensorState] = []
        gradients, renewed = [], []

        def renew(i: int) -> TensorState:
            renewed.append(tensor := group["params"][i])
            if not (entry := self.state.get(tensor, {})):
                fresh.append(tensor)
            recipe, former = self._recipe(group), self._known[number][i]
            reformat = bool(former and former.precision != recipe.precision)
            each = TensorState(_name(number, group, i), tensor, entry, recipe, reformat)
            each.takes_sparse = self._takes_sparse
            if each.entry:  # plain SGD has none, as in torch
                self.state[tensor] = each.entry
            each.group, each.seed = number, each.precision.seed_of(first + i)
            return each

        first = 0
        for number, group in enumerate(self.param_groups):
            rule, tensors = self._rule(group), group["params"]
            form = rule.kind, *map(group.get, FORMAT_KEYS)
            found = gather(
                self._known[number], tensors, self.state, rule, form, renew, _shards.share_of
            )
            operands += found[0]
            gradients += found[1]
            first += len(tensors)
        for each in operands if renewed else ():
            if not each.follow(each.tensor, self.state):
                raise ValueError(
                    f"{each.parameter.name} shares a tensor of state with a parameter that needs "
                    "it in another type or layout"
                )
        return operands, gradients

    def _convert(self, operand: TensorState, gradient: torch.Tensor) -> object:
        if gradient.is_sparse and not self._takes_sparse:
            raise RuntimeError(
                f"{type(self).__name__} does not support sparse gradients; "
                "SparseAdam, Adagrad and SGD do"
            )
        by_rows = gradient.is_sparse and operand.steps_by_rows()
        return _gradients.converted(operand.parameter, gradient, by_rows)

    def _measure_norm(self, stepper: Stepper, operands: list[TensorState]) -> float:
        """Over all the processes' shards, with a replicated tensor counted once."""
        norms = []
        for spread, part in by_spread(self.param_groups, operands).items():
            norm = stepper.measure_norm(part)
            norms.append(math.sqrt(_shards.add_up(spread, [norm * norm])[0]) if spread else norm)
        self.grad_norm = norm = math.hypot(*norms)
        if not math.isfinite(norm):
            raise ValueError(
                f"the norm of the gradients is {norm}, so they cannot be clipped: one holds a NaN "
                "or an infinity. No parameter was changed"
            )
        return norm

    def _rule(self, group: Group) -> CompiledRule:
        if group.get("clip_norm", self._clip_norm) != self._clip_norm:
            raise ValueError("clip_norm is of all the groups together; give it to the optimizer")
        return _groups.compiled(self._constants(group), group, self._group_keys)

    def _recipe(self, group: Group) -> Recipe:
        return Recipe(self._keys, self._rule(group), _groups.precision(group, self._precision))

    def _each(self, groups: list[Group]) -> Iterator[tuple[str, torch.Tensor, Group, Recipe]]:
        for number, group in enumerate(groups):
            recipe = self._recipe(group)
            for i, tensor in enumerate(group["params"]):
                yield _name(number, group, i), tensor, group, recipe


def _name(number: int, group: Group, i: int) -> str:
    names = group.get("param_names", ())
    return names[i] if i < len(names) else f"parameter {i} of group {number}"
