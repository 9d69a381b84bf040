"""`partial_fit`: one epoch on each chunk, at a cost that does not grow with the stream."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from gdcore import _checks
from gdcore._binding import core
from gdcore._driver.minimize import minimize, resume
from gdcore._driver.result import Result, RunState
from gdcore._driver.watch import Best, Plateau
from gdcore._objectives.linear import Linear
from gdcore._objectives.network import Network
from gdcore._objectives.network.standardized import Standardization
from gdcore._objectives.supervised import Supervised
from gdcore._rules import Adam
from gdcore._solvers.settings import Settings
from gdcore._solvers.state import Progress
from gdcore._solvers.stochastic.implicit import ImplicitStream
from gdcore._solvers.stochastic.network.training import TrainingState
from gdcore._solvers.stochastic.sketch import Sketch
from gdcore._solvers.stochastic.stream_table import Writes
from gdcore._storage import storable
from gdcore._types import Array
from gdcore.estimators._live import LiveResult, outline_of, standing_at, whole
from gdcore.estimators._settings import RunOptions
from gdcore.estimators._units import Units
from gdcore.estimators._wide import WideResult, WideRule, is_wide
from gdcore.schedules import InverseTime

_NETWORK_RATE, _NETWORK_RATE_AFTER_FIT = 1e-2, 3e-4
_NETWORK_BATCH, _SHORT_CHUNK = 32, 16
_CLASS_SHARE_STEP = 4.0  # one over the logistic loss's greatest curvature
_USUAL_ENTRIES = 32  # of a row, beyond which a step of each weight moves the scores too far
_HISTORY_ROWS = 100


@storable("stream", "units fitted_weight inner settled", sketch="_sketch")
@dataclass(frozen=True)
class Stream:
    """What a stream remembers, beside its last result."""

    units: Units = field(default_factory=Units)  # a network's
    fitted_weight: float = 0.0  # of the rows behind a model that another method left
    inner: Array | None = None  # a network's standardized x
    settled: Standardization | None = None  # and its units, if they no longer move
    _sketch: Sketch | Callable[[], Sketch] | None = None  # a linear fit's, or what gives that

    @property
    def sketch(self) -> Sketch | None:
        if callable(sketch := self._sketch):
            _checks.settle(self, _sketch=(sketch := sketch()))
        return sketch

    def sketched(self, sketch: Sketch | None) -> Self:
        return replace(self, _sketch=sketch)

    def __getstate__(self) -> dict[str, object]:
        return vars(self.sketched(self.sketch))

    @classmethod
    def after_fit(cls, objective: Supervised, result: Result) -> Self:
        if isinstance(objective, Linear):
            return cls()._after(objective, Sketch.deferred(objective, result.x))
        return replace(cls()._after(objective), settled=_settled_units(objective, result))

    def target(self, number: int) -> Self:
        """For one of several that were fitted together."""
        return self.sketched(self.sketch and self.sketch.target(number))

    def _after(self, rows: Supervised, sketch: Sketch | Callable[[], Sketch] | None = None) -> Self:
        weight = self.fitted_weight + rows.n_samples * rows._mean_weight
        return type(self)(fitted_weight=weight, _sketch=sketch)

    def advance(
        self,
        objective: Supervised,
        previous: Result | LiveResult | None,
        options: RunOptions,
        writes: Writes,
    ) -> tuple[Result | LiveResult, Self]:
        """One epoch on a chunk. The result is good, in place of `previous`, after the `writes`."""
        objective._unit_weight = 1.0
        objective = objective._matching(previous.model if previous else None)
        result: Result | LiveResult
        if options["optimizer"] != "auto":
            result = _rule_epoch(objective, previous, options, writes)
            stream = self._after(objective, self._sketch)
        elif options["average"] or options["plateau"]:
            name = "average" if options["average"] else "plateau"
            raise ValueError(f'{name} needs a rule such as gd.SGD(), not optimizer="auto"')
        elif isinstance(objective, Linear):
            result = self._implicit_epoch(objective, previous, options, writes)
            stream = self._after(objective)
        else:
            earlier = whole(previous) if previous else None
            result, stream = self._network_epoch(objective, earlier, options)
        outline = outline_of(result)
        outline.history = {name: rows[-_HISTORY_ROWS:] for name, rows in outline.history.items()}
        return result, stream

    def _implicit_epoch(
        self,
        objective: Linear,
        previous: Result | LiveResult | None,
        options: RunOptions,
        writes: Writes,
    ) -> LiveResult:
        began, earlier = core.seconds(), outline_of(previous) if previous else None
        objective._warn_if_rounded()  # the steps are in float64, but the model is in X's type
        shuffle = _checks.choice("shuffle", options["shuffle"], (True, False, "blocks"))
        if options["batch_size"] is not None:  # which a step on each row has no use for
            _checks.integer("batch_size", options["batch_size"], 1)
        seed, epoch = options["seed"], earlier.epochs if earlier else 0
        if isinstance(previous, LiveResult) and isinstance(previous.coefficients, ImplicitStream):
            stream, settings = previous.coefficients, previous.outline._state.settings
        elif previous:
            fit, weight, settings = whole(previous), self.fitted_weight, Settings(seed=seed)
            sketch = self.sketch or Sketch.guessed(
                objective, fit.x, weight, fit.loss, fit.converged
            )
            stream = ImplicitStream.after_fit(objective, fit.x, sketch, weight)
        else:
            stream, settings = ImplicitStream.start(objective), Settings(seed=seed)
        stream, loss, rate = stream.learn(objective, writes, bool(shuffle), seed, epoch)
        outline = _outline(objective, earlier, settings, loss, rate, core.seconds() - began)
        return LiveResult(stream, objective._schema, objective._intercept, outline)

    def _network_epoch(
        self, objective: Supervised, previous: Result | None, options: RunOptions
    ) -> tuple[Result, Self]:
        """The standardized weights stay as the units move, like those after a running scaler."""
        settled, units = self.settled, self.units.updated(objective)
        if previous and self.inner is None and not settled:  # its weights need fixed units
            settled = _settled_units(objective, previous)
        shift, scale = (each.astype(objective._dtype) for each in (units.centre, units.factor))
        running = Standardization(shift, scale, units.level, units.spread or 1.0)
        assert isinstance(objective, Network)
        standardized = objective._standardized(settled or running)
        standardized._mean_weight = objective._mean_weight
        standardized._unit_weight = objective._unit_weight
        rule = _network_rule(objective, units, is_settled=bool(settled))
        batch_size = options["batch_size"] or _NETWORK_BATCH
        options = options | {"optimizer": rule, "batch_size": batch_size}
        if previous:
            start, state = self.inner, previous._state.progress.solver_state
            if start is None:  # another method's state is in other units
                start, state = standardized.unfold(previous.x), None
            previous = standing_at(previous, start, standardized._model(start), state)
            result = resume(previous, standardized, **options)
        else:
            start = objective._default_start(options["seed"])
            standardized._architecture.layers(start)[0][-1][:] = 0  # it begins as a constant
            result = minimize(standardized, start, **options)
        is_short = objective.n_samples < _SHORT_CHUNK
        if is_short and objective._loss._gives_probabilities and not settled:
            _follow_class_shares(result, objective, units)
        stream = replace(self, units=units, inner=result.x, settled=settled)
        result.history["loss"][-1] *= standardized.loss_unit
        result._loss = result.loss * standardized.loss_unit
        x, state = standardized.fold(result.x), result._state.progress.solver_state
        return standing_at(result, x, objective._model(x), state), stream


def _settled_units(network: Supervised, result: Result) -> Standardization:
    training = result._state.progress.state_of(TrainingState)
    return training.units if training else Standardization.of(network)


def _network_rule(chunk: Supervised, units: Units, *, is_settled: bool) -> Adam:
    """Adam's steps are as long on one row as on a batch, though they hold more noise."""
    entries = max(float(units.filled.sum()) / units.columns.weight, _USUAL_ENTRIES)
    share = math.sqrt(min(chunk.n_samples / _SHORT_CHUNK, 1) * _USUAL_ENTRIES / entries)
    if is_settled:
        return Adam(share * _NETWORK_RATE_AFTER_FIT)
    return Adam(InverseTime(share * _NETWORK_RATE, decay=0.02, power=0.5))


def _follow_class_shares(result: Result, chunk: Supervised, units: Units) -> None:
    """A running mean's step on the last intercepts, which a few of Adam's would be slow to move."""
    last, weight = slice(-chunk._targets.outputs, None), chunk.n_samples * chunk._mean_weight
    share = weight / (units.columns.weight + weight)
    result.x[last] -= _CLASS_SHARE_STEP * share * result.gradient[last]


def _rule_epoch(
    objective: Supervised, previous: Result | LiveResult | None, options: RunOptions, writes: Writes
) -> Result | LiveResult:
    wide = is_wide(objective, options)
    goes_on = previous if wide and isinstance(previous, WideResult) else None
    if goes_on and (result_of_chunk := goes_on.advance(objective, options, writes)):
        return result_of_chunk
    run = functools.partial(resume, whole(previous)) if previous else minimize
    result = run(objective, **options)
    if wide and result._state.progress.lr_factor == 1:  # no plateau has lowered the rate
        return WideResult.of(WideRule.of(result, objective), result, objective, objective)
    return result


def _outline(
    objective: Supervised,
    earlier: Result | None,
    settings: Settings,
    loss: float,
    rate: float,
    seconds: float,
) -> Result:
    """A result without parameters, after one more epoch of a step on each row."""
    x, epochs, steps = np.zeros(0, objective._dtype), 1, objective.n_samples
    evaluations = steps
    if earlier:
        seconds += earlier._state.seconds
        epochs, steps = epochs + earlier.epochs, steps + earlier.steps
        evaluations += earlier.evaluations
    row = {"epoch": epochs, "loss": loss, "lr": rate, "seconds": seconds}
    past = earlier.history if earlier else dict.fromkeys(row, np.zeros(0, int))
    history = {name: np.concatenate((past[name], [row.get(name, math.nan)])) for name in past}
    progress = Progress(x, 1.0, epochs, steps)
    state = RunState(settings, progress, Best(), Plateau(), seconds, evaluations=evaluations)
    return Result(x, False, "reached epochs=1", epochs, steps, None, history, loss, state)
