"""What all the classes share: torch's interface over the compiled step."""

import dataclasses
import inspect
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, TypeVar, overload

import torch
from torch.optim.optimizer import ParamsT, StateDict

from gdcore import _checks
from gdcore._optimizer.parameter import Parameter, refuse_overlap
from gdcore._optimizer.precision import Precision
from gdcore._rules import FirstOrderRule
from gdcore._rules.base import Constants
from gdcore.torch import _groups
from gdcore.torch._groups import FORMAT_KEYS, Group
from gdcore.torch._member import Entry, Keys, Member
from gdcore.torch._sweep import Place, Sweep, apart

Loss = TypeVar("Loss")


@dataclasses.dataclass
class _Cache:
    """The compiled side. ``state`` and ``param_groups`` hold the truth, and users may edit both."""

    members: dict[int, Member] = dataclasses.field(default_factory=dict)  # by the parameter's id
    sweeps: list[Sweep] = dataclasses.field(default_factory=list)
    outline: object = None  # all else that the sweeps were built for
    lock: threading.RLock = dataclasses.field(default_factory=threading.RLock)


@dataclasses.dataclass
class _Shielded:
    """Hides an entry from torch's loader, which would cast it to the parameter's type."""

    entry: Entry


class BaseOptimizer(torch.optim.Optimizer):
    """A subclass names its rule and its keys. Its next base takes the other arguments."""

    _kind: ClassVar[type[FirstOrderRule]]
    _keys: ClassVar[Keys]
    _renamed: ClassVar[Mapping[str, str]] = {}  # a rule's arguments that have other keys in a group

    def __init_subclass__(cls) -> None:
        """Shows the original's arguments to ``help`` and to frameworks that inspect them."""
        if cls.__module__.startswith(__package__):
            original = cls.__mro__[cls.__mro__.index(BaseOptimizer) + 1]
            own = inspect.signature(BaseOptimizer.__init__).parameters.values()
            arguments = {each.name: each for each in own if each.kind == each.KEYWORD_ONLY}
            shown = dict(inspect.signature(original).parameters)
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
        self._cache = _Cache()
        super().__init__(params, *settings, **named)
        self._cache.members = self._take_state(self.param_groups, self.state)  # Adagrad has some

    # What a subclass may change

    def _kind_of(self, group: Group) -> type[FirstOrderRule]:
        return self._kind

    def _constants(self, group: Group) -> Constants:
        return _groups.constants(self._kind_of(group), group, self._renamed)

    def _rule(self, group: Group) -> FirstOrderRule:
        if group.get("clip_norm", self._clip_norm) != self._clip_norm:
            raise ValueError("clip_norm is of all the groups together; give it to the optimizer")
        return _groups.rule(self._kind_of(group), group, self._renamed)

    def _steps_by_rows(self, group: Group) -> bool:
        """Whether a sparse gradient moves only its own entries, and need not be made dense."""
        return False

    def _check_layout(self, is_sparse: bool) -> None:
        if is_sparse:
            raise RuntimeError(
                f"{type(self).__name__} does not support sparse gradients; "
                "SparseAdam, Adagrad and SGD do"
            )

    def _restore_counters(self, sweep: Sweep) -> None:
        sweep.stepper.counts = [member.steps for member in sweep.members]
        if self._keys.scalars:
            for i, member in enumerate(sweep.members):
                sweep.stepper.set_scalars(i, member.scalars)

    def _record_counters(self, sweep: Sweep, stepped: list[int]) -> None:
        counts = sweep.stepper.counts
        for i in stepped:
            sweep.members[i].steps = counts[i]
            if self._keys.scalars:
                sweep.members[i].scalars = sweep.stepper.scalars(i)

    # torch's interface

    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group(param_group)
        try:
            self._rule(param_group)
            _groups.precision(param_group, self._precision)
            for name, tensor in _named(len(self.param_groups) - 1, param_group):
                _require_cpu(name, tensor)
        except Exception:
            self.param_groups.pop()
            raise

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
        with self._cache.lock:
            self._step()
        return loss

    def load_state_dict(self, state_dict: StateDict) -> None:
        """Copy in a checkpoint of this class or of the original, in this optimizer's precision."""

        def shield(_: torch.optim.Optimizer, saved: StateDict) -> StateDict:
            return saved | {"state": {key: _Shielded(e) for key, e in saved["state"].items()}}

        with self._cache.lock, self.register_load_state_dict_pre_hook(shield):
            super().load_state_dict(state_dict)

    def __getstate__(self) -> dict[str, object]:
        options = {"_clip_norm": self._clip_norm, "_options": dataclasses.astuple(self._precision)}
        return super().__getstate__() | options

    def __setstate__(self, state: dict[str, Any]) -> None:
        """torch calls it to unpickle, and to finish `load_state_dict`."""
        if "_options" in state:
            self._precision, self._cache = Precision(*state.pop("_options")), _Cache()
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
        members = self._take_state(groups, entries)
        super().__setstate__(state | {"state": entries})
        self._cache.members, self._cache.sweeps, self._cache.outline = members, [], None

    # The step

    def _step(self) -> None:
        groups = self.param_groups
        tensors = [tensor for group in groups for tensor in group["params"]]
        gradients = [tensor.grad for tensor in tensors]
        for is_sparse in {each.is_sparse for each in gradients if each is not None}:
            self._check_layout(is_sparse)
        if not (self._is_current(tensors, gradients) and self._update_rules()):
            self._rebuild(tensors)
        by_rows = [self._steps_by_rows(group) for group in groups]
        work = [(sweep, sweep.read(gradients, by_rows)) for sweep in self._cache.sweeps]
        for sweep, arrays in work:
            self._restore_counters(sweep)
            sweep.step(arrays)
            self._record_counters(sweep, [i for i, each in enumerate(arrays) if each is not None])
        # So that autograd refuses a backward pass that needs the values from before.
        torch.autograd.graph.increment_version(
            [tensor for tensor, grad in zip(tensors, gradients, strict=True) if grad is not None]
        )

    def _outline(self, tensors: list[torch.Tensor]) -> object:
        watched = (*FORMAT_KEYS, "clip_norm", "capturable", "differentiable")
        groups = [(len(group["params"]), *map(group.get, watched)) for group in self.param_groups]
        return list(map(id, tensors)), groups, torch.get_num_threads()

    def _is_current(
        self, tensors: list[torch.Tensor], gradients: list[torch.Tensor | None]
    ) -> bool:
        members, state = self._cache.members, self.state
        if self._outline(tensors) != self._cache.outline:
            return False
        for tensor, gradient in zip(tensors, gradients, strict=True):
            if gradient is not None:
                member = members.get(id(tensor))
                if member is None or not member.footprint.is_current(state.get(tensor)):
                    return False
        return True

    def _update_rules(self) -> bool:
        """False if a setting is out of range, or needs other state."""
        try:
            rules = [self._constants(group) for group in self.param_groups]
            return all(sweep.stepper.set_rules(rules) for sweep in self._cache.sweeps)
        except (TypeError, ValueError):  # the checks of a rebuild name the setting
            return False

    def _rebuild(self, tensors: list[torch.Tensor]) -> None:
        cache, places = self._cache, []
        members: dict[int, Member] = {}
        cache.outline = None
        for position, (number, name, tensor, rule, precision) in enumerate(
            self._each(self.param_groups)
        ):
            member = members.get(id(tensor)) or cache.members.get(id(tensor))
            if not (
                member
                and member.footprint.is_current(self.state.get(tensor))
                and (member.kind, member.precision) == (rule._kind, precision)
            ):
                if tensor.grad is None:
                    continue
                member = self._member(name, tensor, self.state.get(tensor, {}), rule, precision)
                if member.entry:  # plain SGD has none, as in torch
                    self.state[tensor] = member.entry
            members[id(tensor)] = member
            places.append(Place(position, number, member))
        if self._clip_norm or self._keys.scalars_are_shared:  # one sweep must see them all
            refuse_overlap([place.member.parameter for place in places])
        rules, threads = list(map(self._constants, self.param_groups)), torch.get_num_threads()
        cache.sweeps = [Sweep(each, rules, self._clip_norm or 0, threads) for each in apart(places)]
        cache.members, cache.outline = members, self._outline(tensors)

    def _each(
        self, groups: list[Group]
    ) -> Iterator[tuple[int, str, torch.Tensor, FirstOrderRule, Precision]]:
        for number, group in enumerate(groups):
            rule, precision = self._rule(group), _groups.precision(group, self._precision)
            for name, tensor in _named(number, group):
                yield number, name, tensor, rule, precision

    def _member(
        self,
        name: str,
        tensor: torch.Tensor,
        entry: Entry,
        rule: FirstOrderRule,
        precision: Precision,
        copy: bool = False,
    ) -> Member:
        _require_cpu(name, tensor)
        return Member(Parameter(name, tensor), entry, self._keys, rule, precision, copy=copy)

    def _take_state(
        self, groups: list[Group], entries: Mapping[torch.Tensor, Entry]
    ) -> dict[int, Member]:
        """Replaces the entries' tensors by copies, checked and in this optimizer's precision."""
        return {
            id(tensor): self._member(name, tensor, entries[tensor], rule, precision, copy=True)
            for _, name, tensor, rule, precision in self._each(groups)
            if entries.get(tensor)
        }


def _named(number: int, group: Group) -> Iterator[tuple[str, torch.Tensor]]:
    names = group.get("param_names", ())
    for i, tensor in enumerate(group["params"]):
        yield names[i] if i < len(names) else f"parameter {i} of group {number}", tensor


def _require_cpu(name: str, tensor: torch.Tensor) -> None:
    if not tensor.is_cpu:
        raise ValueError(f"{name} is on the device {tensor.device}; gdcore.torch runs on the CPU")
