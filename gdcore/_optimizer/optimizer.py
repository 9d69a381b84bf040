"""`Optimizer`."""

import dataclasses
import math
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypedDict, cast

import numpy as np

from gdcore import _checks, _limits, _threads
from gdcore._binding.stepper import SelectedRows, Stepper
from gdcore._optimizer.formats import widened
from gdcore._optimizer.owners import is_tensor, mark_written, view_of
from gdcore._optimizer.parameter import Parameter, Rows, refuse_overlap, step_and_finish
from gdcore._optimizer.precision import Precision
from gdcore._optimizer.state import ParameterState
from gdcore._optimizer.structure import LikeParams, Tree
from gdcore._rules import FirstOrderRule
from gdcore._types import Array, Rate

_STATE_VERSION = 2  # adds low precision; a state without it is still written as version 1


class _Options(TypedDict, total=False):
    clip_norm: float | None
    check_finite: bool
    threads: int | None
    state_dtype: str | None
    master_weights: bool
    seed: int


StateDict: TypeAlias = dict[str, Any]  # nested as the parameters are, for users to index
_Pickled: TypeAlias = tuple[LikeParams, LikeParams, _Options, StateDict]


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
        self._options = _Options(clip_norm=clip_norm, check_finite=check_finite, threads=threads)
        self._native_options = (
            0.0 if clip_norm is None else _checks.positive("clip_norm", clip_norm),
            _checks.flag("check_finite", check_finite),
            _threads.requested(threads),
        )
        self._tree = tree = Tree(params)
        self._parameters = list(map(Parameter, tree.labels("params"), tree.leaves))
        self._gradient_names = tree.labels("grads")
        refuse_overlap(self._parameters)
        rules = [_checked(each) for each in tree.spread("rule", rule)]
        pairs = list(zip(self._parameters, rules, strict=True))
        needed = [each for p, rule in pairs for each in precision.arrays(rule, p).values()]
        _limits.require_memory(sum(dtype.itemsize * size for dtype, size in needed), "the state")
        self._states = [ParameterState(p, rule, precision) for p, rule in pairs]

        # Arrays that share a rule share its number, so that its schedule is called once a step.
        numbers = {key: i for i, key in enumerate(dict.fromkeys(map(id, rules)))}
        self._numbers = [numbers[id(each)] for each in rules]
        self._lock = threading.RLock()
        self._lr_assigned = False
        self._install(list({id(each): each for each in rules}.values()), None)

    def _install(self, distinct: list[FirstOrderRule], former: Stepper | None) -> None:
        """Builds the compiled side anew, with the counts and scalars of the former one."""
        native = Stepper(
            [parameter.memory for parameter in self._parameters],
            [list(state.arrays.values()) for state in self._states],
            [self._precision.noise(i, parameter) for i, parameter in enumerate(self._parameters)],
            self._numbers,
            [rule._constants() for rule in distinct],
            *self._native_options,
        )
        if former:
            native.steps, native.counts = former.steps, former.counts
            for i in range(len(self._parameters)):
                native.set_scalars(i, former.scalars(i))
        self._native = native
        self._plain = all(parameter.plain for parameter in self._parameters)
        self._foreign = any(parameter.foreign for parameter in self._parameters)
        self._adopt(distinct)

    def _adopt(self, distinct: list[FirstOrderRule]) -> None:
        self._distinct = distinct
        self._scheduled = [
            (i, rule, rule._traits.looks_ahead)
            for i, rule in enumerate(distinct)
            if rule._scheduled
        ]

    @property
    def _rules(self) -> list[FirstOrderRule]:
        return [self._distinct[number] for number in self._numbers]

    @property
    def steps(self) -> int:
        """The steps taken so far."""
        return self._native.steps

    @property
    def lr(self) -> LikeParams:
        """The rate of the next step: one number, or one for each array if they differ.

        Assign a number or a schedule, or a tree of them like `params`.
        """
        rates = [rule._value("lr", self.steps) for rule in self._distinct]
        if len(set(rates)) == 1:
            return rates[0]
        return self._tree.rebuild([rates[number] for number in self._numbers])

    @lr.setter
    def lr(self, lr: object) -> None:
        with self._lock:
            rates = self._tree.spread("lr", lr)
            keys = [(number, id(rate)) for number, rate in zip(self._numbers, rates, strict=True)]
            distinct = {
                key: _checked(dataclasses.replace(self._distinct[key[0]], lr=cast(Rate, rate)))
                for key, rate in dict(zip(keys, rates, strict=True)).items()
            }
            if len(distinct) == len(self._distinct):  # the same arrays share each rule as before
                self._adopt(list(distinct.values()))
                for number, rule in enumerate(self._distinct):
                    if not rule._scheduled:
                        momentum = rule._value("momentum", 0)
                        self._native.set_rates(number, rule._value("lr", 0), momentum, momentum)
            else:
                numbers = {key: i for i, key in enumerate(distinct)}
                self._numbers = [numbers[key] for key in keys]
                self._install(list(distinct.values()), self._native)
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
            if self._foreign:
                self._follow_parameters()
                gradients = [
                    view_of(name, each) if is_tensor(each) else each
                    for name, each in zip(self._gradient_names, gradients, strict=True)
                ]
            native = self._native
            for number, rule, looks_ahead in self._scheduled:
                momentum = rule._value("momentum", native.steps)
                following = rule._value("momentum", native.steps + 1) if looks_ahead else momentum
                native.set_rates(number, rule._value("lr", native.steps), momentum, following)
            try:
                if self._foreign or not (self._plain and native.step(gradients)):
                    step_and_finish(
                        native,
                        lambda: self._convert_and_step(gradients),
                        lambda: self._finish(gradients),
                    )
            except FloatingPointError:
                raise ValueError(f"{self._blame(gradients)} holds a NaN or an infinity") from None

    def _follow_parameters(self) -> None:
        """Finds the arrays that their owners have moved, and lays their state out anew."""
        if not any(parameter.moved() for parameter in self._parameters):
            return
        parameters = [each.followed() if each.moved() else each for each in self._parameters]
        refuse_overlap(parameters)
        former = self._parameters, self._states
        states = [
            state if new is old else state.moved_to(new, rule, self._precision)
            for new, (old, rule, state) in zip(parameters, self._members(), strict=True)
        ]
        try:
            self._parameters, self._states = parameters, states
            self._install(self._distinct, self._native)
        except BaseException:  # or the kernels would be left pointing at the old memory
            self._parameters, self._states = former
            raise

    def _convert_and_step(self, gradients: list[object]) -> None:
        if self._foreign and self._plain and self._native.step(gradients):
            return
        with np.errstate(over="ignore"):
            converted = [self._convert(i, gradient) for i, gradient in enumerate(gradients)]
        for parameter, gradient in zip(self._parameters, gradients, strict=True):
            if parameter.copied and gradient is not None:
                parameter.copy_in(gradient)
        self._native.step(converted)

    def _finish(self, gradients: list[object]) -> None:
        for parameter, gradient in zip(self._parameters, gradients, strict=True):
            if parameter.copied and gradient is not None:
                parameter.copy_out(gradient)
            if parameter.foreign and gradient is not None:
                mark_written(parameter.given)

    def _convert(self, i: int, given: object) -> Array | SelectedRows | None:
        parameter, name = self._parameters[i], self._gradient_names[i]
        if given is None:
            return None
        if isinstance(given, Rows):
            self._distinct[self._numbers[i]]._require_sparse_steps(f"{name} is Rows")
            rows = parameter.rows(name, given)
            if not self._native.usable(i, rows):  # the values lie in a parameter
                rows = parameter.rows(name, Rows(given.index, view_of(name, given.values).copy()))
            return rows
        gradient = parameter.gradient(name, given)
        return gradient if self._native.usable(i, gradient) else parameter.detach(gradient)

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
            points = [
                rule._iterate(state.weights(), state.shaped_slots(), self.steps)
                if rule._traits.looks_ahead or (t and rule._traits.averages)
                else state.weights().copy()
                for (_, rule, state), t in zip(self._members(), self._native.counts, strict=True)
            ]
        return self._tree.rebuild(points)

    def signal_to_noise(self) -> LikeParams:
        """For `Adam`, ``|m̂| / σ`` of each parameter, where ``σ² = max(ŝ - m̂², 0)``.

        x / 0 is infinity, and 0 / 0 is 0. Well below 1, noise is what limits the steps.
        """
        with self._lock:
            ratios = [
                p.shaped(rule._signal_to_noise(state.slots(), t))
                for (p, rule, state), t in zip(self._members(), self._native.counts, strict=True)
            ]
        return self._tree.rebuild(ratios)

    def _members(self) -> "zip[tuple[Parameter, FirstOrderRule, ParameterState]]":
        return zip(self._parameters, self._rules, self._states, strict=True)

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
            counts = self._native.counts
            for i, (_, rule, state) in enumerate(self._members()):
                entry: dict[str, object] = {"rule": rule._kind, "steps": counts[i]}
                entry.update(zip(rule._scalars, self._native.scalars(i), strict=False))
                entry |= state.saved(lambda a: convert(a.copy()) if convert else a.copy())
                if self._lr_assigned and not callable(rule.lr):
                    entry["lr"] = rule.lr
                entries.append(entry)
            saved = {"version": 1, "steps": self.steps, "state": self._tree.plain(entries)}
            if not all(state.is_plain for state in self._states):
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
                counts = [_checks.integer("steps", entry["steps"]) for entry in entries]
                loaders = [
                    _loader(entry, *member)
                    for member, entry in zip(self._members(), entries, strict=True)
                ]
                scalars = [
                    [_checks.number(name, entry[name], -math.inf) for name in rule._scalars]
                    for rule, entry in zip(self._rules, entries, strict=True)
                ]
            except KeyError as error:
                raise ValueError(f"state lacks {error}: it must come from state_dict()") from None
            if any("lr" in entry for entry in entries):
                rates = [e.get("lr", rule.lr) for e, rule in zip(entries, self._rules, strict=True)]
                self.lr = self._tree.plain(rates)
            for load in loaders:
                load()
            if precision != self._precision:
                self._precision = precision
                self._install(self._distinct, None)
            for i, values in enumerate(scalars):
                self._native.set_scalars(i, values)
            self._native.steps, self._native.counts = steps, counts

    def __getstate__(self) -> _Pickled:
        return (
            self._tree.rebuild(self._tree.leaves),
            self._tree.plain(self._rules),
            cast(_Options, self._options | dataclasses.asdict(self._precision)),
            self.state_dict(),
        )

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


def _loader(
    entry: Mapping[str, object], parameter: Parameter, rule: FirstOrderRule, state: ParameterState
) -> Callable[[], None]:
    if entry["rule"] != rule._kind:
        raise ValueError(f"the state is of {entry['rule']}, but {parameter.name} uses {rule._kind}")
    return state.loader(entry)
