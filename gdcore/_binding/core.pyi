from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from enum import IntEnum
from typing import Any, NamedTuple, Protocol, TypeAlias

from gdcore._batches import Partition
from gdcore._binding.records import Cursor, Finding, LoopExit, Method, Outcome
from gdcore._data.targets import Targets
from gdcore._optimizer.parameter import Parameter
from gdcore._penalty import Penalty
from gdcore._rules.base import Constants
from gdcore._solvers.protocol import Clock
from gdcore._solvers.stochastic.implicit import ImplicitStream
from gdcore._types import Array, DType, DTypeLike, Matrix
from gdcore.losses import _Loss

# runtime.pyx and call.pyx
stop_checks: ContextVar[tuple[Callable[[], None], ...]]

def instruction_sets() -> list[str]: ...
def instruction_set() -> str: ...
def use_instruction_set(name: str) -> None: ...
def threading() -> str: ...
def default_threads() -> int: ...
def set_cpu_quota(cpus: int) -> None: ...
def forget_stalls() -> None: ...
def seconds() -> float: ...
def check_stop() -> None: ...
def copy(target: Array, source: Array, threads: int) -> None: ...
def find_not_finite(values: Array, threads: int) -> int: ...

# problems.pyx
class NativeProblem:
    most_rows: int
    def evaluate(
        self, x: Array, rows: Array | None, gradient: Array | None, threads: int
    ) -> tuple[float, float]: ...
    def variance(self, x: Array, threads: int) -> float: ...

class LinearProblem(NativeProblem):
    def __init__(self, X: Matrix, targets: Targets, intercept: bool, penalty: Penalty) -> None: ...

def describe_loss(name: str, parameter: float) -> tuple[int, int, int, int, bool]: ...
def apply_loss(given: object, z: Array, y: Array) -> tuple[Array, Array, Array]: ...
def penalty_value(given: Penalty, coefs: Array) -> float: ...
def verify_data(X: Matrix, targets: Targets, indices: bool) -> None: ...
def is_canonical(X: Matrix) -> bool: ...

# function.pyx
class FunctionProblem(NativeProblem):
    def __init__(
        self,
        fun: tuple[int, int] | Callable[..., object],
        tidy: Callable[[object, Array], tuple[float, Array]],
        template: Array,
        every_row: Array | None,
        counter: Array,
        thread_safe: bool,
        is_bounded: bool,
    ) -> None: ...
    def penalize(self, penalty: Penalty, count: int) -> None: ...

def open_capsule(capsule: object) -> tuple[str, int, int]: ...

# network.pyx
def network_scores(
    X: Matrix, coefs: Sequence[Array], intercepts: Sequence[Array], activation: str, threads: int
) -> Array: ...

class NetworkProblem(NativeProblem):
    def __init__(
        self,
        X: Matrix,
        targets: Targets,
        sizes: Sequence[int],
        activation: str,
        dropout: float,
        penalty: Penalty,
        *,
        shift: Array | None = None,
        scale: Array | None = None,
    ) -> None: ...
    def start(self, seed: int, threads: int) -> Array: ...

# traced.pyx
FIT_NUMBERS: int
FAR: tuple[float, float]

def is_affordable(rows: int, size: int) -> bool: ...
def survey(states: Array) -> tuple[bool, int, int]: ...

class NativeCode:
    def __init__(
        self, instructions: Any, starts: list[int], constants: Any, registers: int, results: Any
    ) -> None: ...
    def as_loss(self, link: int, shape: int, convex: bool) -> object: ...
    def apply(self, z: Array, y: Array) -> Array: ...

class TracedProblem(NativeProblem):
    def __init__(
        self,
        model: Any,
        fields: Any,
        indices: list[Array],
        dtype: DTypeLike,
        penalty: Any,
        data: Any = None,
        loss: Any = None,
        places: Array | None = None,
    ) -> None: ...
    def answer(
        self, x: Array, first_fit: int, rows: slice, differentiates: bool, threads: int
    ) -> Array: ...
    def fit(
        self, states: Array, bounds: Any, tol: float, first: int, log: Any, clock: Any, threads: int
    ) -> None: ...
    def infer(
        self, x: Array, is_held: Any, hessian: Array | None, resolution: float, threads: int
    ) -> tuple[Array, Array, Array, Array]: ...

# rules.pyx
class Setting(NamedTuple):
    default: float
    low: float
    high: float
    ends: str
    is_flag: bool

class Traits(Protocol):
    has_momentum: bool
    is_normalized: bool
    looks_ahead: bool
    averages: bool
    measures_first: bool
    adapts_lr: bool
    refuses_l1: bool
    refuses_bounds: bool

class CompiledRule:
    arguments: dict[str, list[Setting]]
    kind: str
    slots: dict[str, dict[str, Any]]
    is_plain: bool
    scalars: list[str]
    traits: Traits
    can_skip_parameters: bool
    def __init__(self, constants: Constants) -> None: ...
    def set_rates(self, lr: float, momentum: float, next_momentum: float) -> None: ...

# loop.pyx
def diverged(start: float, value: float) -> bool: ...
def split_rows(given: Partition, epoch: int) -> list[Array]: ...

class Loop:
    cursor: Cursor
    def __init__(
        self,
        native: NativeProblem,
        rule: Constants,
        partition: Partition,
        arrays: Sequence[Array | None],
        *,
        summed: bool,
        weight_scale: float,
        bounds: tuple[Array, Array] | None,
        threads: int,
        clip_norm: float = 0,
    ) -> None: ...
    def answer(self) -> Array: ...
    def stop_at_stationarity(self, threshold: float) -> None: ...
    def stationarity(self, x: Array, gradient: Array) -> float: ...
    def put_off_start(self, x: Array) -> None: ...
    def has_diverged(self, loss: float) -> bool: ...
    def roll_back(self) -> None: ...
    def advance(
        self,
        rates: float | Array,
        momenta: Array | None,
        losses: Array,
        times: Array,
        clock: Clock,
        iterates: Array | None = None,
    ) -> LoopExit: ...

# formats.pyx
def slot_types(rule: CompiledRule, itemsize: int, state_bits: int) -> dict[str, DType]: ...
def scales_needed(dtype: DType, size: int) -> int | None: ...
def unpack(stored: Array, scales: Array | None, values: Array) -> None: ...
def pack(values: Array, stored: Array, scales: Array | None) -> None: ...
def new_spells(size: int) -> Array: ...

# tensors.pyx
def prefer_huge_pages(storage: object) -> None: ...

class Watch:
    def __init__(self, tensor: object) -> None: ...

# operand.pyx and stepper.pyx
class Operand:
    parameter: Parameter
    rule: CompiledRule
    steps: int
    seed: int
    takes_sparse: bool
    scalars: Sequence[float]
    def __init__(
        self, parameter: Parameter, rule: CompiledRule, state: list[Array], spells: Array | None
    ) -> None: ...
    def set_rule(self, rule: CompiledRule) -> None: ...
    def answer(self) -> Array: ...
    def steps_by_rows(self) -> bool: ...

class Stepper:
    steps: int
    is_apart: bool
    def __init__(
        self, operands: Sequence[Operand], clip_norm: float, check_finite: bool, threads: int
    ) -> None: ...
    def follow(self) -> bool: ...
    def step(self, gradients: Sequence[object], convert: Callable[[int, Any], object]) -> None: ...
    def read(self, gradients: Sequence[object], convert: Callable[[int, Any], object]) -> None: ...
    def measure_norm(self, operands: Sequence[Operand]) -> float: ...
    def measure_sums(self, operands: Sequence[Operand], norm: float) -> tuple[float, float]: ...
    def update(self, norm: float, numerator: float = 0, denominator: float = 0) -> None: ...

# entries.pyx
class EntryOperand(Operand):
    def keep_to(
        self,
        tensor: object,
        entry: dict[str, Any],
        arrays: list[str],
        scalars: list[str],
        has_count: bool,
        unwrap: Callable[[Any], object] | None,
    ) -> None: ...
    def follow(self, tensor: object, state: Mapping[Any, Any]) -> bool: ...

def gather(
    known: list[Any],
    tensors: list[Any],
    state: Mapping[Any, Any],
    rule: CompiledRule,
    form: object,
    renew: Callable[[int], EntryOperand],
    share: Callable[[Any, Any], object],
) -> tuple[list[Any], list[Any]]: ...

# passes.pyx
class PassKind(IntEnum):
    DIAGONAL = ...
    GRADIENT = ...
    HESSIAN = ...

class RowPasses:
    def __init__(
        self,
        X: Matrix,
        targets: Targets | None,
        share: float,
        threads: int,
        weights: Array | None = None,
    ) -> None: ...
    def moments(self, shift: Array) -> Array: ...
    def loss(self, x: Array) -> float: ...
    def each_target(self, x: Array, thresholds: Array) -> Array: ...
    def hessian(self, x: Array, shift: Array, convex: bool) -> Array: ...
    def answer(self, **request: object) -> Array: ...

# solver.pyx
class NativeSolver:
    threads: int
    x: Array
    loss: float
    steps: int
    evaluations: int
    outcome: Outcome
    def advance(self, losses: Array, lengths: Array, times: Array, clock: Clock) -> None: ...
    # Each subclass supplies these.
    gradient: Array | None
    def hint(self) -> tuple[dict[str, Any], dict[str, Array]]: ...
    def restore(self, numbers: dict[str, Any], arrays: dict[str, Array]) -> None: ...

# function_solver.pyx
FEW_PARAMETERS: int

def default_memory(size: int) -> int: ...
def wolfe_length(
    attempt: Callable[[float], tuple[float, float]],
    value: float,
    slope: float,
    noise: float,
    longest: float,
) -> float: ...

class NativeFunctionSolver(NativeSolver):
    finding: Finding
    def __init__(
        self,
        problem: NativeProblem,
        x: Array,
        bounds: tuple[Array, Array] | None,
        tol: float | None,
        memory: int,
        may_probe: bool,
        threads: int,
    ) -> None: ...

# linear_solver.pyx
MOST_HESSIAN_ENTRIES: int
_Term: TypeAlias = tuple[float, float, Array | None]

def has_stray_label(classes: int, rows: int) -> bool: ...

class NativeFit(NativeSolver):
    is_dual: bool
    linear_progress: dict[str, Any]
    working_set: tuple[Method, int]
    numbers_held: tuple[int, int]
    columns: Array | None
    unsquarable: tuple[int, str] | None
    def __init__(
        self,
        source: RowPasses | Callable[[dict[str, object], int], Array],
        shape: dict[str, float],
        loss: _Loss,
        x: Array,
        l2: _Term,
        l1: _Term,
        bounds: tuple[Array, Array] | None,
        threads: int,
        *,
        tol: float | None = ...,
        memory: int | None = ...,
        seed: int = ...,
        may_use_dual: bool = ...,
        is_path: bool = ...,
    ) -> None: ...
    def vectors(self) -> dict[str, Array]: ...
    def curved_moments(self) -> Array: ...
    def is_near(self, x: Array) -> bool: ...
    def solve(self, strengths: Array) -> tuple[Array, list[float], list[Outcome]]: ...

# stream.pyx
COLUMN_FIELDS: int
OUTPUT_FIELDS: int
INTERCEPTS: int

def decay_adagrad(
    values: Array, sums: Array, counts: Array, lr: float, decay: float, eps: float
) -> None: ...
def distinct_columns(indices: Array, slots: Array) -> tuple[Array, Array, Array]: ...
def read_coefs(given: ImplicitStream, columns: Array) -> Array: ...
def learn_chunk(
    given: ImplicitStream,
    columns: Array,
    records: Array,
    X: Matrix,
    places: Array,
    targets: Targets,
    settings: dict[str, float],
) -> tuple[dict[str, float], float]: ...
