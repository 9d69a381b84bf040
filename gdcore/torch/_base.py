"""What all the classes share: torch's interface over the compiled step."""

import dataclasses
import inspect
import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, TypeVar, overload

import torch
from torch.optim.optimizer import ParamsT, StateDict

from gdcore import _checks
from gdcore._optimizer.owners import require_own_memory
from gdcore._optimizer.parameter import refuse_overlap
from gdcore._optimizer.precision import Precision
from gdcore._rules import FirstOrderRule
from gdcore._rules.base import Constants
from gdcore.torch import _entries, _groups, _shards
from gdcore.torch._entries import Entry, Keys
from gdcore.torch._groups import FORMAT_KEYS, Group
from gdcore.torch._member import Member, Recipe
from gdcore.torch._shards import Spread
from gdcore.torch._sweep import Place, Sweep, gradient_norm, rule_sums, turns

Loss = TypeVar("Loss")


@dataclasses.dataclass
class _Cache:
    """The compiled side. ``state`` and ``param_groups`` hold the truth, and users may edit both."""

    members: dict[int, Member] = dataclasses.field(default_factory=dict)  # by the parameter's id
    sweeps: list[Sweep] = dataclasses.field(default_factory=list)
    spreads: list[Spread | None] = dataclasses.field(default_factory=list)  # alike on each rank
    idle: list[int] = dataclasses.field(default_factory=list)  # positions that are in no sweep
    fresh: list[torch.Tensor] = dataclasses.field(
        default_factory=list
    )  # whose state is this step's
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
    _group_keys: ClassVar[Mapping[str, str]]  # the key of each argument that the original takes

    grad_norm: float | None = None
    """The norm of the last step's gradients before they were clipped, if `clip_norm` is set."""

    def __init_subclass__(cls) -> None:
        """Shows the original's arguments to ``help`` and to frameworks that inspect them."""
        if cls.__module__.startswith(__package__):
            original = cls.__mro__[cls.__mro__.index(BaseOptimizer) + 1]
            own = inspect.signature(BaseOptimizer.__init__).parameters.values()
            arguments = {each.name: each for each in own if each.kind == each.KEYWORD_ONLY}
            shown = dict(inspect.signature(original).parameters)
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
        self._cache = _Cache()
        super().__init__(params, *settings, **named)
        # They choose nothing here, but torch's class reads them from a checkpoint.
        for key, value in {"foreach": foreach, "fused": fused}.items():
            for group in (self.defaults, *self.param_groups):
                if group.get(key, False) is None:
                    group[key] = value
        for entry in self.state.values():  # Adagrad begins with some, in the weights' type
            entry.clear()
        self._take_state(self.param_groups, self.state, self.state.__contains__)

    # What a subclass may change

    def _kind_of(self, group: Group) -> type[FirstOrderRule]:
        return self._kind

    def _constants(self, group: Group) -> Constants:
        return _groups.constants(self._kind_of(group), group, self._group_keys)

    def _rule(self, group: Group) -> FirstOrderRule:
        if group.get("clip_norm", self._clip_norm) != self._clip_norm:
            raise ValueError("clip_norm is of all the groups together; give it to the optimizer")
        return _groups.rule(self._kind_of(group), group, self._group_keys)

    def _first_values(self, group: Group) -> Mapping[str, float]:
        """Of the state that does not start at 0, by its keys."""
        return {}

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
        sweep.stepper.restore_counters()

    def _record_counters(self, sweep: Sweep) -> None:
        """Those that the groups hold. It may be called twice for one step."""

    # torch's interface

    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group(param_group)
        try:
            self._rule(param_group)
            _groups.precision(param_group, self._precision)
            for name, tensor in _named(len(self.param_groups) - 1, param_group):
                _check_parameter(name, tensor)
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

    def state_dict(self) -> StateDict:
        """As torch's. The 8-bit state of a ``DTensor`` is decoded, so that it can be resharded."""

        def decode(_: torch.optim.Optimizer, saved: StateDict) -> None:
            sharded = {id(e): key for key, e in self.state.items() if _shards.is_sharded(key)}
            for number, entry in saved["state"].items():
                if id(entry) in sharded:
                    saved["state"][number] = _entries.decoded(sharded[id(entry)], entry)

        with self._cache.lock, self.register_state_dict_post_hook(decode, prepend=True):
            return super().state_dict()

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
        self._take_state(groups, entries, entries.get)
        super().__setstate__(state | {"state": entries})
        self._cache.members, self._cache.sweeps, self._cache.outline = {}, [], None

    # The step

    def _step(self) -> None:
        cache = self._cache
        tensors = [tensor for group in self.param_groups for tensor in group["params"]]
        gradients = [tensor.grad for tensor in tensors]
        try:
            norm = self._prepare(tensors, gradients)
            sums = [0.0, 0.0]
            if self._keys.scalars_are_shared:
                for sweep in cache.sweeps:
                    self._restore_counters(sweep)
                sums = rule_sums(cache.sweeps, cache.spreads, norm)
            # So that autograd refuses a backward pass that needs the values from before.
            torch.autograd.graph.increment_version(
                [each for each, grad in zip(tensors, gradients, strict=True) if grad is not None]
            )
            cache.fresh.clear()
            for sweep in cache.sweeps:
                self._restore_counters(sweep)
                sweep.update(norm, sums, self._record_counters)
        finally:
            for sweep in cache.sweeps:
                sweep.release()
            while cache.fresh:  # the step was refused
                self.state.pop(cache.fresh.pop(), None)

    def _prepare(self, tensors: list[torch.Tensor], gradients: list[torch.Tensor | None]) -> float:
        """All that may refuse the step. Returns the gradients' norm, if they are to be clipped."""
        cache = self._cache
        for is_sparse in {each.is_sparse for each in gradients if each is not None}:
            self._check_layout(is_sparse)
        if not (self._is_current(tensors, gradients) and self._update_rules()):
            self._rebuild(tensors)
            for sweep in cache.sweeps:
                sweep.follow(self.state, gradients)
        by_rows = [self._steps_by_rows(group) for group in self.param_groups]
        for sweep in cache.sweeps:
            sweep.read(gradients, by_rows)
        if not self._clip_norm:
            return 0.0
        self.grad_norm = norm = gradient_norm(cache.sweeps, cache.spreads)
        if not math.isfinite(norm):
            raise ValueError(
                f"the norm of the gradients is {norm}, so they cannot be clipped: one holds a NaN "
                "or an infinity. No parameter was changed"
            )
        return norm

    def _outline(self, tensors: list[torch.Tensor]) -> object:
        watched = (*FORMAT_KEYS, "clip_norm", "capturable", "differentiable")
        groups = [(len(group["params"]), *map(group.get, watched)) for group in self.param_groups]
        return list(map(id, tensors)), groups, torch.get_num_threads()

    def _is_current(
        self, tensors: list[torch.Tensor], gradients: list[torch.Tensor | None]
    ) -> bool:
        cache = self._cache
        return (
            self._outline(tensors) == cache.outline
            and all(gradients[position] is None for position in cache.idle)
            and all(sweep.follow(self.state, gradients) for sweep in cache.sweeps)
        )

    def _update_rules(self) -> bool:
        """False if a setting is out of range, or needs other state."""
        try:
            rules = [self._constants(group) for group in self.param_groups]
            return all(sweep.stepper.set_rules(rules) for sweep in self._cache.sweeps)
        except (TypeError, ValueError):  # the checks of a rebuild name the setting
            return False

    def _rebuild(self, tensors: list[torch.Tensor]) -> None:
        cache, places, idle = self._cache, [], []
        members: dict[int, Member] = {}
        cache.outline = None
        for position, (number, name, tensor, recipe) in enumerate(self._each(self.param_groups)):
            if member := members.get(id(tensor)) or self._current_member(name, tensor, recipe):
                members[id(tensor)] = member
                places.append(Place(position, number, member))
            else:
                idle.append(position)
        for member in members.values():
            if not (member.is_absent or member.footprint.follow(self.state)):
                raise ValueError(
                    f"{member.parameter.name} shares a tensor of state with a parameter that needs "
                    "it in another type or layout"
                )
        spreads: list[Spread | None] = [None] * len(tensors)
        if self._clip_norm or self._keys.scalars_are_shared:  # they are measured before any moves
            refuse_overlap([each.member.parameter for each in places if not each.member.is_absent])
            spreads = list(map(_shards.spread_of, tensors))
        parts = defaultdict(list)
        for turn, place in zip(turns([place.member for place in places]), places, strict=True):
            parts[turn, spreads[place.position]].append(place)
        rules, threads = list(map(self._constants, self.param_groups)), torch.get_num_threads()
        cache.sweeps = [
            Sweep(parts[key], key[1], rules, self._clip_norm or 0, threads)
            for key in sorted(parts, key=lambda key: key[0])
        ]
        cache.members, cache.idle, cache.spreads = members, idle, list(dict.fromkeys(spreads))
        cache.outline = self._outline(tensors)

    def _current_member(self, name: str, tensor: torch.Tensor, recipe: Recipe) -> Member | None:
        """None for a parameter that has not needed one yet."""
        member = self._cache.members.get(id(tensor))
        if member and (member.kind, member.precision) == (recipe.rule._kind, recipe.precision):
            # One that is freed while it has no gradient is kept for when it comes back.
            member.is_absent = not member.footprint.follow(self.state)
            if tensor.grad is None if member.is_absent else not member.footprint.has_moved:
                return member
        elif tensor.grad is None:
            return None
        if not (entry := self.state.get(tensor, {})):
            self._cache.fresh.append(tensor)
        member = self._member(name, tensor, entry, recipe)
        if entry:  # plain SGD has none, as in torch
            self.state[tensor] = entry
        return member

    def _each(self, groups: list[Group]) -> Iterator[tuple[int, str, torch.Tensor, Recipe]]:
        for number, group in enumerate(groups):
            rule, precision = self._rule(group), _groups.precision(group, self._precision)
            recipe = Recipe(self._keys, rule, precision, self._first_values(group))
            for name, tensor in _named(number, group):
                yield number, name, tensor, recipe

    def _member(
        self, name: str, tensor: torch.Tensor, entry: Entry, recipe: Recipe, copy: bool = False
    ) -> Member:
        _check_parameter(name, tensor)
        former = self._cache.members.get(id(tensor))
        reformat = former is not None and former.precision != recipe.precision
        return Member(name, tensor, entry, recipe, copy=copy, reformat=reformat)

    def _take_state(
        self,
        groups: list[Group],
        entries: Mapping[torch.Tensor, Entry],
        has_state: Callable[[torch.Tensor], object],
    ) -> None:
        """Replaces the entries' tensors by copies, checked and in this optimizer's precision."""
        for _, name, tensor, recipe in self._each(groups):
            if has_state(tensor):
                self._member(name, tensor, entries[tensor], recipe, copy=True)


def _named(number: int, group: Group) -> Iterator[tuple[str, torch.Tensor]]:
    names = group.get("param_names", ())
    for i, tensor in enumerate(group["params"]):
        yield names[i] if i < len(names) else f"parameter {i} of group {number}", tensor


def _check_parameter(name: str, tensor: torch.Tensor) -> None:
    if _shards.is_sharded(tensor) and any(each.is_partial() for each in tensor.placements):
        raise ValueError(f"{name} is a partial sum; a DTensor must be sharded or replicated")
    require_own_memory(name, shard := _shards.local(tensor))
    if not shard.is_cpu:
        raise ValueError(f"{name} is on the device {shard.device}; gdcore.torch runs on the CPU")
