"""Runs dual coordinate ascent, which "auto" picks for wide sparse linear models with L2."""

from dataclasses import asdict, dataclass
from typing import Any, Self, cast

import numpy as np

from gdcore import _limits
from gdcore._binding.dual_solver import ROW_NUMBERS, NativeDualSolver, Stage, suits
from gdcore._objectives.linear import Linear
from gdcore._objectives.protocols import BlockwiseLinear, Distributed
from gdcore._solvers.linear import verdicts
from gdcore._solvers.linear.runner import LinearLBFGS
from gdcore._solvers.protocol import Clock, RunContext, Runner, Verdict
from gdcore._solvers.state import SolverState, check_vectors
from gdcore._storage import storable
from gdcore._storage.validation import require
from gdcore._types import Array

_SHORTEST_STRETCH = 128  # epochs that the history makes room for at first


@storable("dual_tally", "loss gap magnitude drowsy drowsy_loss misses squares miss strays")
@dataclass(frozen=True)
class Tally:
    """The struct of this name in ``solver/dual/interface.pxd``."""

    loss: float
    gap: float
    magnitude: float
    drowsy: float
    drowsy_loss: float
    misses: float
    squares: float
    miss: float
    strays: float


@storable(
    "dual_progress",
    "stage position tally sweeps epochs visits unchecked_visits baseline baseline_intercept "
    "first_unit unit intercept_length longest intercept imbalance penalty loss has_slept "
    "sleeping_loss clearance caution estimate optimism least_gap former_least_gap",
)
@dataclass(frozen=True)
class DualProgress:
    """The struct of this name in ``solver/dual/interface.pxd``."""

    stage: int
    position: int
    tally: Tally
    sweeps: int
    epochs: int
    visits: int
    unchecked_visits: int
    baseline: float
    baseline_intercept: float
    first_unit: float
    unit: float
    intercept_length: float
    longest: float
    intercept: float
    imbalance: float
    penalty: float
    loss: float
    has_slept: bool
    sleeping_loss: float
    clearance: float
    caution: float
    estimate: float
    optimism: float
    least_gap: float
    former_least_gap: float

    @classmethod
    def of(cls, struct: dict[str, Any]) -> Self:
        return cls(tally=Tally(**struct.pop("tally")), **struct)

    def _validate(self) -> None:
        Stage(self.stage)


@storable("dual_state", "x rows states progress")
@dataclass(eq=False)
class DualState(SolverState):
    x: Array  # in float64
    rows: Array  # each row's `DualRow`
    states: Array  # and its `RowState`
    progress: DualProgress | None = None

    def check_size(self, size: int) -> None:
        check_vectors(size, self.x)
        require(self.rows.shape == (*self.states.shape, ROW_NUMBERS), "the rows' arrays")


def is_for(context: RunContext) -> bool:
    """Whether "auto" should start or go on with dual steps."""
    linear, state = context.objective, context.progress.solver_state
    if not isinstance(linear, BlockwiseLinear) or isinstance(linear, Distributed):
        return False
    shape, penalty = linear._data_shape, linear._penalty
    return (
        shape.sparse
        and (state is None or isinstance(state, DualState))  # else L-BFGS has taken over
        and penalty.l2 > 0
        and (penalty.l2_factors is None or bool(penalty.l2_factors.all()))
        and not penalty.l1
        and context.settings.limits(linear) is None
        and suits(linear._loss, shape.rows, shape.columns, shape.entries)
    )


class DualAscent:
    """Where the duality gap falls slowly, it hands its x on to L-BFGS."""

    must_converge = True

    def __init__(self, context: RunContext) -> None:
        self._linear = linear = cast(Linear, context.objective)
        self._progress, self._history = context.progress, context.history
        self._context = context
        self._successor: Runner | None = None
        self._known: tuple[float, Array] | None = None
        state = self._progress.state_of(DualState)
        if not (state and state.states.shape == (linear.n_samples,)):
            state = self._new_state()
        self._state = state
        self._native = NativeDualSolver(
            linear._X,
            linear._targets.astype(np.float64),
            linear._intercept,
            linear._penalty.l2,
            self._inverse_factors(),
            context.settings.tol,
            context.settings.seed,
            state.x,
            state.rows,
            state.states,
            asdict(state.progress) if state.progress else None,
        )
        # The run's counts include those of any solver that ran before this one.
        self._earlier_epochs = self._progress.epochs - self._native.epochs
        self._earlier_steps = self._progress.steps - self._native.epochs

    def _new_state(self) -> DualState:
        linear, rows = self._linear, self._linear.n_samples
        _limits.require_memory(
            8 * ((ROW_NUMBERS + 2) * rows + 3 * linear._size),
            f"solving for {linear._size:,} parameters",
            "use a first-order rule such as gd.SGD()",
        )
        x = self._progress.x.astype(np.float64)
        return DualState(x, np.zeros((rows, ROW_NUMBERS)), np.zeros(rows, np.uint8))

    def _inverse_factors(self) -> Array | None:
        penalty = self._linear._penalty
        if penalty.l2_factors is None:
            return None
        with np.errstate(over="ignore", divide="ignore"):  # the solver then gives up at once
            return penalty.l2 / penalty.strengths(self._linear._n_coefs)[0]

    def advance(self, epochs: int, clock: Clock) -> Verdict | None:
        native, rows = self._native, self._history.rows
        if native.stage is Stage.ABANDONED and not self._successor:
            self.record()
            self._successor = LinearLBFGS(self._context, None)
        if self._successor:
            return self._successor.advance(epochs, clock)
        done = self._earlier_epochs + native.epochs
        count = min(epochs, max(done, _SHORTEST_STRETCH))
        native.advance(
            rows("loss", done, count), rows("lr", done, count), rows("seconds", done, count), clock
        )
        return verdicts.reached("dual coordinate ascent") if native.stage is Stage.SOLVED else None

    def record(self) -> None:
        if self._successor:
            self._successor.record()
            return
        state, epochs = self._state, self._native.epochs
        state.progress = DualProgress.of(self._native.progress)
        self._linear._count(max(self._earlier_epochs + epochs - self._progress.epochs, 0))
        vars(self._progress).update(  # in one call, which an interrupt cannot divide
            x=self.point(),
            epochs=self._earlier_epochs + epochs,
            steps=self._earlier_steps + epochs,
            solver_state=state,
        )

    def point(self) -> Array:
        if self._successor:
            return self._successor.point()
        if self._native.stage < Stage.SWEEPING:  # its coefficients are only partly rebuilt
            return self._progress.x
        with np.errstate(over="ignore"):
            return self._state.x.astype(self._linear._dtype, copy=False)

    def known(self) -> tuple[float, Array] | None:
        return self._successor.known() if self._successor else self._known

    def conclude(self, verdict: Verdict) -> tuple[float, Verdict]:
        if self._successor:
            return self._successor.conclude(verdict)
        self._known = self._linear._evaluate(self.point())
        return self._known[0], verdict
