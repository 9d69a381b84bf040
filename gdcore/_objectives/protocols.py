"""What some objectives can do, beyond what `BaseObjective` asks of them all.

Solvers and diagnostics test for these protocols, and never for an objective's class.
"""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar, runtime_checkable

from gdcore._binding.core import NativeProblem, TracedProblem
from gdcore._data.tables import Columns
from gdcore._data.targets import Targets
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.linear.distributed import Reduce
from gdcore._objectives.linear.objective import Block, DataShape, Linear
from gdcore._objectives.network.architecture import Architecture
from gdcore._objectives.network.standardized import Standardization, Standardized
from gdcore._objectives.nonlinear.fits import Fits
from gdcore._penalty import Penalty
from gdcore._types import Array, DType, DTypeLike, Matrix
from gdcore.losses import _Loss

T = TypeVar("T")


class _ByClass(type(Protocol)):  # type: ignore[misc]
    """Tests each class once. Python's own test is slow enough to show in a small fit."""

    _answers: dict[tuple[type, type], bool] = {}  # noqa: RUF012

    def __instancecheck__(cls, instance: object) -> bool:
        key = cls, type(instance)
        if key not in _ByClass._answers:
            _ByClass._answers[key] = super().__instancecheck__(instance)
        return _ByClass._answers[key]


@runtime_checkable
class BlockwiseLinear(Protocol, metaclass=_ByClass):
    """A linear model's objective, whose rows are reached a block at a time, wherever they are."""

    n_samples: int
    _columns: Columns | None
    _dtype: DType
    _mean_weight: float
    _intercept: bool
    _penalty: Penalty
    _threads: int
    _targets: Targets  # for the loss and the number of outputs: its arrays may have no rows

    @property
    def _n_coefs(self) -> int: ...

    @property
    def _data_shape(self) -> DataShape: ...

    def _reduce_blocks(
        self, function: Callable[[Block], T], merge: Callable[[T, T], T], size: int
    ) -> T:
        """The function's answers for the blocks, merged in an order that only their count sets.

        Both functions must be picklable. An answer has about `size` numbers, which decides only
        where the answers are merged.
        """

    def _by_block(self, name: str, values: Array) -> dict[int, Array]:
        """A value for each row, cut into a piece for each block's number."""

    def _target(self, number: int) -> Linear:
        """The objective of one of several targets."""

    def _by_target(self, x: Array) -> Array:
        """A table whose rows are the x of each target."""

    def _from_targets(self, points: Sequence[Array]) -> Array:
        """The reverse of `_by_target`."""


@runtime_checkable
class Distributed(BlockwiseLinear, Protocol, metaclass=_ByClass):
    """Its blocks are on other machines, so no minibatch can be drawn from all the rows."""

    _interval: int | None  # the steps between averages, which only `local_sgd` sets

    @property
    def _largest_block(self) -> int:
        """The number of rows in the largest block."""

    def _target_by(self, number: int, shared_round: Reduce) -> Linear:
        """Like `_target`, but it reaches its rows only through that function."""

    def _native(self) -> NativeProblem:
        """Each of its evaluations is one round on the workers."""


@runtime_checkable
class Layered(Protocol, metaclass=_ByClass):
    """A network, which "auto" trains with minibatches since it has no single optimum."""

    n_samples: int
    _X: Matrix
    _targets: Targets
    _threads: int

    @property
    def _architecture(self) -> Architecture: ...

    def _standardized(self, units: Standardization | None = None) -> Standardized:
        """The same objective in these units or, by default, in those of its own data."""


@runtime_checkable
class Traced(Protocol, metaclass=_ByClass):
    """A model whose scores have a Jacobian. It may stand for several independent fits."""

    n_samples: int
    _fits: int
    _data: Fits
    _penalty: Penalty

    @property
    def _loss(self) -> _Loss | None: ...

    def _native(self, dense: bool = False, dtype: DTypeLike | None = None) -> TracedProblem: ...

    def _with_data(self, data: Fits) -> BaseObjective: ...

    def _by_fit(self, x: Array) -> Array: ...

    def _from_fits(self, points: Array) -> Array: ...

    def _names(self) -> list[str]: ...
