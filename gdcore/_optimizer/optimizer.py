"""`Optimizer`."""

import dataclasses
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from gdcore import _checks, _limits, _threads
from gdcore._binding.core import CompiledRule, Stepper
from gdcore._data.nested import Leaf
from gdcore._optimizer.formats import widened
from gdcore._optimizer.owners import is_tensor, mark_written, view_of
from gdcore._optimizer.parameter import Parameter, Rows, Selected, refuse_overlap
from gdcore._optimizer.precision import Precision
from gdcore._optimizer.state import ParameterState
from gdcore._optimizer.structure import flatten, read_tree, spread
from gdcore._rules import FirstOrderRule
from gdcore._types import Array

_STATE_VERSION = 2  # adds low precision; a state without it is still written as version 1

LikeParams: TypeAlias = Any  # a value for each array, in the user's own containers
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
        self._precision = Precision(state_dtype, master_weights, seed)
        self._options = {"clip_norm": clip_norm, "check_finite": check_finite, "threads": threads}
        self._stepper_options = (
            0.0 if clip_norm is None else _checks.positive("clip_norm", clip_norm),
            _checks.flag("check_finite", check_finite),
            _threads.requested(threads),
        )
        self._tree, arrays = read_tree(params)
        parameters = list(map(Parameter, self._tree.labels("params"), arrays))
        refuse_overlap([(each.name, each.array) for each in parameters])
        self._gradient_names = list(self._tree.labels("grads"))
        self._tensors = [(i, array) for i, array in enumerate(arrays) if is_tensor(array)]
        self._is_foreign = any(each.foreign for each in parameters)
        rules = _checked(spread(self._tree, "rule", rule))
        compiled = [each._compiled() for each in rules]
        self._install(self._new_state(list(zip(parameters, compiled, strict=True))), steps=0)
        self._take_rules(rules)
        self._lock = threading.RLock()
        self._lr_assigned = False

    def _new_state(self, pairs: list[tuple[Parameter, CompiledRule]]) -> list[ParameterState]:
        needed = [each for p, rule in pairs for each in self._precision.arrays(rule, p).values()]
        _limits.require_memory(sum(dtype.itemsize * size for dtype, size in needed), "the state")
        return [ParameterState(p, rule, self._precision) for p, rule in pairs]

    def _install(self, operands: list[ParameterState], steps: int) -> None:
        stepper = Stepper(operands, *self._stepper_options)
        stepper.steps = steps
        self._operands, self._stepper = operands, stepper
        self._take_seeds()

    def _take_seeds(self) -> None:
        for position, operand in enumerate(self._operands):
            operand.seed = self._precision.seed_of(position)

    def _take_rules(self, rules: list[FirstOrderRule]) -> None:
        """Arrays that share a rule share its compiled form, so a schedule is called once a step."""
        pairs = {key: (rule, rule._compiled()) for key, rule in _distinct(rules).items()}
        for operand, rule in zip(self._operands, rules, strict=True):
            operand.set_rule(pairs[id(rule)][1])
        self._rules = rules
        self._scheduled = [
            (rule, row, rule._traits.looks_ahead) for rule, row in pairs.values() if rule._scheduled
        ]

    def _follow_parameters(self) -> None:
        """Finds the arrays that their owners have moved, and lays out new state if it must."""
        if not self._stepper.follow():
            pairs = [(each.parameter.followed(), each.rule) for each in self._operands]
            refuse_overlap([(parameter.name, parameter.array) for parameter, _ in pairs])
            operands = self._new_state(pairs)
            for new, former in zip(operands, self._operands, strict=True):
                new.load(new.checked(former.saved(lambda array: array)))
            self._install(operands, self.steps)

    @property
    def steps(self) -> int:
        """The steps taken so far."""
        return self._stepper.steps

    @property
    def lr(self) -> LikeParams:
        """The rate of the next step: one number, or one for each array if they differ.

        Assign a number or a schedule, or a tree of them like `params`.
        """
        rates = {key: rule._value("lr", self.steps) for key, rule in _distinct(self._rules).items()}
        each = [rates[id(rule)] for rule in self._rules]
        return each[0] if len(set(each)) == 1 else self._tree.assemble(iter(each))

    @lr.setter
    def lr(self, lr: object) -> None:
        with self._lock:
            self._take_rules(self._at_rates(spread(self._tree, "lr", lr)))
            self._lr_assigned = True

    def _at_rates(self, rates: list[Any]) -> list[FirstOrderRule]:
        """The rules with these rates. Arrays that have the same of both still share a rule."""
        pairs = list(zip(self._rules, rates, strict=True))
        distinct = {(id(rule), id(rate)): (rule, rate) for rule, rate in pairs}
        new = {key: dataclasses.replace(rule, lr=rate) for key, (rule, rate) in distinct.items()}
        return _checked([new[id(rule), id(rate)] for rule, rate in pairs])

    def step(self, grads: object) -> None:
        """Update the parameters. A refused step changes nothing.

        Parameters
        ----------
        grads : array, or a tree of arrays, like `params`
            ``None`` skips an array, and `Rows` updates only some of its rows. The gradient of a
            complex array is ∂/∂Re + i ∂/∂Im.
        """
        gradients = [grads] if type(self._tree) is Leaf else flatten(self._tree, "grads", grads)
        with self._lock:
            for rule, compiled, looks_ahead in self._scheduled:
                momentum = rule._value("momentum", self.steps)
                following = rule._value("momentum", self.steps + 1) if looks_ahead else momentum
                compiled.set_rates(rule._value("lr", self.steps), momentum, following)
            if self._is_foreign:
                self._follow_parameters()
            try:
                self._stepper.step(gradients, self._convert)
            except FloatingPointError:
                raise ValueError(f"{self._blame(gradients)} holds a NaN or an infinity") from None
            if self._tensors:
                mark_written([tensor for i, tensor in self._tensors if gradients[i] is not None])

    def _convert(self, i: int, given: object) -> Array | Selected:
        operand, name = self._operands[i], self._gradient_names[i]
        if not isinstance(given, Rows):
            return operand.parameter.gradient(name, given)
        if not operand.rule.can_skip_parameters:
            raise self._rules[i]._needs_every_parameter(f"{name} is Rows")
        return operand.parameter.rows(name, given.index, given.values)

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
            self._follow_parameters()
            for rule, compiled, _ in self._scheduled:
                compiled.set_rates(0, 0, rule._value("momentum", self.steps))
            points = [each.parameter.shaped(each.answer()) for each in self._operands]
        return self._tree.assemble(iter(points))

    def signal_to_noise(self) -> LikeParams:
        """For `Adam`, ``|m̂| / σ`` of each parameter, where ``σ² = max(ŝ - m̂², 0)``.

        x / 0 is infinity, and 0 / 0 is 0. Well below 1, noise is what limits the steps.
        """
        with self._lock:
            ratios = [
                each.parameter.shaped(rule._signal_to_noise(each.slots(), each.steps))
                for rule, each in zip(self._rules, self._operands, strict=True)
            ]
        return self._tree.assemble(iter(ratios))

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
            entries = [
                each.saved(lambda array: convert(array.copy()) if convert else array.copy())
                | ({"lr": rule.lr} if self._lr_assigned and not callable(rule.lr) else {})
                for rule, each in zip(self._rules, self._operands, strict=True)
            ]
            state = self._tree.assemble(iter(entries), plain=True)
            saved = {"version": 1, "steps": self.steps, "state": state}
            has_halves = any(each.parameter.memory.itemsize == 2 for each in self._operands)
            if has_halves or any("packed" in entry for entry in entries):
                saved.update(version=_STATE_VERSION, seed=self._precision.seed)
            return saved

    def load_state_dict(self, state: StateDict) -> None:
        """Copy in a `state_dict` of the same kinds of rule and the same shapes.

        State of another `state_dtype` is converted. All of it is checked first, so a dict that
        is refused changes nothing.
        """
        with self._lock:
            try:
                precision = _precision_of(state, self._precision)
                steps = _checks.integer("steps", state["steps"])
                entries = flatten(self._tree, "state", state["state"])
                if not all(isinstance(entry, Mapping) for entry in entries):
                    raise TypeError("state needs a dict for each array, as state_dict() gives")
                rates = [e.get("lr", rule.lr) for e, rule in zip(entries, self._rules, strict=True)]
                rules = self._at_rates(rates)
                checked = list(map(ParameterState.checked, self._operands, entries))
            except KeyError as error:
                raise ValueError(f"state lacks {error}: it must come from state_dict()") from None
            for operand, entry in zip(self._operands, checked, strict=True):
                operand.load(entry)
            self._precision, self._stepper.steps = precision, steps
            self._take_seeds()
            self._take_rules(rules)
            self._lr_assigned |= any("lr" in entry for entry in entries)

    def __getstate__(self) -> _Pickled:
        params = self._tree.assemble(each.parameter.given for each in self._operands)
        rules = self._tree.assemble(iter(self._rules), plain=True)
        return params, rules, self._options | dataclasses.asdict(self._precision), self.state_dict()

    def __setstate__(self, saved: _Pickled) -> None:
        params, rules, options, state = saved
        Optimizer.__init__(self, params, rules, **options)
        self.load_state_dict(state)


def _distinct(rules: list[Any]) -> dict[int, Any]:
    return {id(rule): rule for rule in rules}


def _checked(rules: list[Any]) -> list[FirstOrderRule]:
    for rule in _distinct(rules).values():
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
    return rules


def _precision_of(state: StateDict, own: Precision) -> Precision:
    """A restored run goes on with the seed that it had."""
    if _checks.integer("the state's version", state["version"], 1, _STATE_VERSION) == 1:
        return own
    if "seed" not in state:
        raise ValueError(f"state lacks the seed that version {state['version']} has")
    return dataclasses.replace(own, seed=state["seed"])
