"""`Optimizer`."""

import dataclasses
import math
import threading
from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np

from gdcore import _checks, _limits, _threads
from gdcore._binding.core import CompiledRule, Operand, Stepper
from gdcore._optimizer.formats import widened
from gdcore._optimizer.owners import is_tensor, mark_written, view_of
from gdcore._optimizer.parameter import Parameter, Rows, Selected, refuse_overlap
from gdcore._optimizer.precision import Precision
from gdcore._optimizer.state import ParameterState
from gdcore._optimizer.structure import LikeParams, Tree
from gdcore._rules import FirstOrderRule
from gdcore._types import Array, Rate

_STATE_VERSION = 2  # adds low precision; a state without it is still written as version 1

StateDict: TypeAlias = dict[str, Any]  # nested as the parameters are, for users to index
_Pickled: TypeAlias = tuple[LikeParams, LikeParams, dict[str, Any], StateDict]


class Optimizer:
    """Applies a rule to arrays that you own, in place, inside your own loop.

    Parameters
    ----------
    params : array, or a tree of arrays
        float32, float64, their complex types, or the bfloat16 of torch or ml_dtypes, in any shape
        and layout. Anything that exposes writable CPU memory will do, a torch ``Parameter``
        included. A tensor is followed if its memory, layout or precision changes. A tree is any
        that `minimize` takes, and what is returned for each array comes in one of its type.
    rule : rule, or a tree of rules like `params`
        A first-order rule. `Newton` and `LBFGS` are for `minimize`.
    clip_norm : float, optional
        Scale the gradients down, when needed, to this Euclidean norm over all the arrays. A step
        whose norm is not finite is refused.
    check_finite : bool
        Refuse a step whose gradients hold a NaN or an infinity.
    threads : int, optional
        The most threads to use. The result does not depend on it.
    state_dtype : {"bfloat16", "int8"}, optional
        Store the moments in 2 bytes each, or in 1 with a scale for each block of 256. By default
        they have the precision of the arithmetic, which is float32 for 16-bit parameters.
    master_weights : bool
        Update a float32 copy of each 16-bit array, and write its nearest values to the array.
        float16 needs this. Without it, bfloat16 weights are rounded stochastically.
    seed : int
        Of the stochastic rounding of weights and state.

    Examples
    --------
    >>> x = np.array([3.0, -2.0])
    >>> opt = gd.Optimizer(x, gd.Nesterov(0.1))
    >>> for _ in range(200):
    ...     opt.step(2 * (x - 1))
    >>> x.round(6)
    array([1., 1.])
    """

    def __init__(
        self,
        params: object,
        rule: object,
        *,
        clip_norm: float | None = None,
        check_finite: bool = False,
        threads: int | None = None,
        state_dtype: str | None = None,
        master_weights: bool = False,
        seed: int = 0,
    ) -> None:
        self._precision = precision = Precision(state_dtype, master_weights, seed)
        self._options = {"clip_norm": clip_norm, "check_finite": check_finite, "threads": threads}
        self._stepper_options = (
            0.0 if clip_norm is None else _checks.positive("clip_norm", clip_norm),
            _checks.flag("check_finite", check_finite),
            _threads.requested(threads),
        )
        self._tree = tree = Tree(params)
        parameters = list(map(Parameter, tree.labels("params"), tree.leaves))
        refuse_overlap([(each.name, each.array) for each in parameters])
        self._gradient_names = tree.labels("grads")
        self._tensors = [(i, leaf) for i, leaf in enumerate(tree.leaves) if is_tensor(leaf)]
        self._take_rules(tree.spread("rule", rule))
        pairs = list(zip(parameters, self._compiled, strict=True))
        needed = [each for p, rule in pairs for each in precision.arrays(rule, p).values()]
        _limits.require_memory(sum(dtype.itemsize * size for dtype, size in needed), "the state")
        self._install([ParameterState(p, rule, precision) for p, rule in pairs])
        self._lock = threading.RLock()
        self._lr_assigned = False

    def _take_rules(self, rules: list[Any]) -> None:
        """Arrays that share a rule share its compiled form, so a schedule is called once a step."""
        distinct = {id(rule): rule for rule in rules}
        pairs = {key: (_checked(rule), rule._compiled()) for key, rule in distinct.items()}
        self._rules: list[FirstOrderRule] = rules
        self._compiled: list[CompiledRule] = [pairs[id(rule)][1] for rule in rules]
        self._scheduled = [
            (rule, compiled, compiled.traits.looks_ahead)
            for rule, compiled in pairs.values()
            if rule._scheduled
        ]

    def _install(self, states: list[ParameterState], goes_on: bool = False) -> None:
        """Builds the compiled side. If it `goes_on`, it has the counters of the former one."""
        operands = []
        for i, (state, rule) in enumerate(zip(states, self._compiled, strict=True)):
            spells = self._precision.spells(state.parameter)
            operands.append(Operand(state.parameter, rule, list(state.arrays.values()), spells))
            operands[i].seed = self._precision.seed_of(i)
        stepper = Stepper(operands, *self._stepper_options)
        if goes_on:
            stepper.steps = self.steps
            for new, former in zip(operands, self._operands, strict=True):
                new.steps, new.scalars = former.steps, former.scalars
        foreign = [state.parameter for state in states if state.parameter.foreign]
        self._watched = stepper.is_apart and all(each.watch for each in foreign)  # it can follow
        self._operands: list[Operand] = operands
        self._states, self._foreign, self._stepper = states, foreign, stepper

    @property
    def steps(self) -> int:
        """The steps taken so far."""
        return self._stepper.steps

    @property
    def lr(self) -> LikeParams:
        """The rate of the next step: one number, or one for each array if they differ.

        Assign a number or a schedule, or a tree of them like `params`.
        """
        distinct = {id(rule): rule for rule in self._rules}
        rates = {key: rule._value("lr", self.steps) for key, rule in distinct.items()}
        each = [rates[id(rule)] for rule in self._rules]
        return each[0] if len(set(each)) == 1 else self._tree.rebuild(each)

    @lr.setter
    def lr(self, lr: object) -> None:
        with self._lock:
            pairs = list(zip(self._rules, self._tree.spread("lr", lr), strict=True))
            distinct = {(id(rule), id(rate)): (rule, cast(Rate, rate)) for rule, rate in pairs}
            new = {key: dataclasses.replace(r, lr=rate) for key, (r, rate) in distinct.items()}
            self._take_rules([new[id(rule), id(rate)] for rule, rate in pairs])
            for operand, compiled in zip(self._operands, self._compiled, strict=True):
                operand.set_rule(compiled)
            self._lr_assigned = True

    def step(self, grads: object) -> None:
        """Update the parameters. A refused step changes nothing.

        Parameters
        ----------
        grads : array, or a tree of arrays, like `params`
            ``None`` skips an array, and `Rows` updates only some of its rows. The gradient of a
            complex array is ∂/∂Re + i ∂/∂Im.
        """
        gradients = [grads] if self._tree.is_lone else self._tree.flatten("grads", grads)
        with self._lock:
            for rule, compiled, looks_ahead in self._scheduled:
                momentum = rule._value("momentum", self.steps)
                following = rule._value("momentum", self.steps + 1) if looks_ahead else momentum
                compiled.set_rates(rule._value("lr", self.steps), momentum, following)
            if self._foreign and (not self._stepper.follow() if self._watched else self._moved()):
                self._follow_parameters()
            try:
                self._stepper.step(gradients, self._convert)
            except FloatingPointError:
                raise ValueError(f"{self._blame(gradients)} holds a NaN or an infinity") from None
            if self._tensors:
                mark_written([tensor for i, tensor in self._tensors if gradients[i] is not None])

    def _moved(self) -> bool:
        return any(parameter.moved() for parameter in self._foreign)

    def _follow_parameters(self) -> None:
        """Finds the arrays that their owners have moved, and lays their state out anew."""
        parameters = [state.parameter.followed() for state in self._states]
        refuse_overlap([(each.name, each.array) for each in parameters])
        moves = zip(self._states, parameters, self._compiled, strict=True)
        states = [state.moved_to(new, rule, self._precision) for state, new, rule in moves]
        self._install(states, goes_on=True)

    def _convert(self, i: int, given: object) -> Array | Selected:
        parameter, name = self._states[i].parameter, self._gradient_names[i]
        if not isinstance(given, Rows):
            return parameter.gradient(name, given)
        if not self._compiled[i].can_skip_parameters:
            raise self._rules[i]._needs_every_parameter(f"{name} is Rows")
        return parameter.rows(name, given.index, given.values)

    def _blame(self, gradients: list[object]) -> str:
        for i, given in enumerate(gradients):
            values = given.values if isinstance(given, Rows) else given
            if values is not None and not np.isfinite(widened(view_of("grads", values))).all():
                return self._gradient_names[i]
        return "grads, in the parameters' precision,"

    def iterate(self) -> LikeParams:
        """The rule's answer, in new arrays: for most rules, the parameters.

        For `ScheduleFree` and `ASGD` it is their average, and for `Nesterov` with
        ``lr_in_velocity``, ``θ + γₜ₊₁ v``. For 16-bit parameters it is float32, and comes from
        their master weights if they have any.
        """
        with self._lock:
            if self._moved():
                self._follow_parameters()
            points = []
            for rule, state, operand in self._each():
                x = state.weights()
                if operand.steps and (rule._traits.looks_ahead or rule._traits.averages):
                    x = rule._iterate(x, state.slots(), self.steps)
                points.append(state.parameter.shaped(x))
        return self._tree.rebuild(points)

    def signal_to_noise(self) -> LikeParams:
        """For `Adam`, ``|m̂| / σ`` of each parameter, where ``σ² = max(ŝ - m̂², 0)``.

        x / 0 is infinity, and 0 / 0 is 0. Well below 1, noise is what limits the steps.
        """
        with self._lock:
            ratios = [
                state.parameter.shaped(rule._signal_to_noise(state.slots(), operand.steps))
                for rule, state, operand in self._each()
            ]
        return self._tree.rebuild(ratios)

    def _each(self) -> "zip[tuple[FirstOrderRule, ParameterState, Operand]]":
        return zip(self._rules, self._states, self._operands, strict=True)

    def state_dict(self, convert: Callable[[Array], object] | None = None) -> StateDict:
        """A copy of the counters and the moments, as plain Python objects and arrays.

        It leaves out the parameters and the rules, but keeps a number assigned to `lr`. State in
        low precision stays so, as flat arrays of integers, and comes with the seed.

        Parameters
        ----------
        convert : callable, optional
            Applied to each array. With ``torch.from_numpy``, the default ``torch.load`` reads what
            ``torch.save`` wrote.
        """
        with self._lock:
            entries = []
            for compiled, (rule, state, operand) in zip(self._compiled, self._each(), strict=True):
                entry: dict[str, object] = {"rule": compiled.kind, "steps": operand.steps}
                entry.update(zip(compiled.scalars, operand.scalars, strict=False))
                entry |= state.saved(lambda a: convert(a.copy()) if convert else a.copy())
                if self._lr_assigned and not callable(rule.lr):
                    entry["lr"] = rule.lr
                entries.append(entry)
            saved = {"version": 1, "steps": self.steps, "state": self._tree.plain(entries)}
            if not all(state.is_full_precision for state in self._states):
                saved.update(version=_STATE_VERSION, seed=self._precision.seed)
            return saved

    def load_state_dict(self, state: StateDict) -> None:
        """Copy in a `state_dict` of the same kinds of rule and the same shapes.

        State of another `state_dtype` is converted.
        """
        with self._lock:
            try:
                precision = _precision_of(state, self._precision)
                steps = _checks.integer("steps", state["steps"])
                entries = cast(list[StateDict], self._tree.flatten("state", state["state"]))
                loaders = [self._loader(i, entry) for i, entry in enumerate(entries)]
            except KeyError as error:
                raise ValueError(f"state lacks {error}: it must come from state_dict()") from None
            if any("lr" in entry for entry in entries):
                rates = [e.get("lr", rule.lr) for e, rule in zip(entries, self._rules, strict=True)]
                self.lr = self._tree.plain(rates)
            self._precision, self._stepper.steps = precision, steps
            for load in loaders:
                load()

    def _loader(self, i: int, entry: StateDict) -> Callable[[], None]:
        """Checks the entry of array i, and returns a function that copies it in."""
        rule, state, operand = self._compiled[i], self._states[i], self._operands[i]
        if entry["rule"] != rule.kind:
            name = state.parameter.name
            raise ValueError(f"the state is of {entry['rule']}, but {name} uses {rule.kind}")
        steps, load_arrays = _checks.integer("steps", entry["steps"]), state.loader(entry)
        scalars = [_checks.number(name, entry[name], -math.inf) for name in rule.scalars]

        def load() -> None:
            load_arrays()
            operand.steps, operand.scalars = steps, scalars
            operand.seed = self._precision.seed_of(i)

        return load

    def __getstate__(self) -> _Pickled:
        params, rules = self._tree.rebuild(self._tree.leaves), self._tree.plain(self._rules)
        return params, rules, self._options | dataclasses.asdict(self._precision), self.state_dict()

    def __setstate__(self, saved: _Pickled) -> None:
        params, rules, options, state = saved
        Optimizer.__init__(self, params, rules, **options)
        self.load_state_dict(state)


def _checked(rule: object) -> FirstOrderRule:
    if not isinstance(rule, FirstOrderRule):
        raise TypeError(
            f"rule must be a first-order rule such as gd.Adam(), not {rule!r}; "
            'Newton, LBFGS and "auto" are for minimize'
        )
    if isinstance(rule.lr, str):
        raise ValueError('lr="auto" is for minimize, which can see the objective')
    if rule.lazy:
        raise ValueError("lazy=True is for minimize; pass gd.Rows to update only some rows")
    if rule._spanning(1) != rule:
        raise ValueError("the schedule needs steps=; only minimize knows the length of a run")
    return rule


def _precision_of(state: StateDict, own: Precision) -> Precision:
    """A restored run goes on with the seed that it had."""
    if _checks.integer("the state's version", state["version"], 1, _STATE_VERSION) == 1:
        return own
    if "seed" not in state:
        raise ValueError(f"state lacks the seed that version {state['version']} has")
    return dataclasses.replace(own, seed=state["seed"])
