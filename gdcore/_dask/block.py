"""One block of a data set's rows, as its worker holds it."""

import copy
from collections.abc import Callable
from typing import NamedTuple, Self, TypeVar

import numpy as np

from gdcore._dask.rowwise import Pieces, join
from gdcore._data.features import Features
from gdcore._data.fingerprint import fingerprint
from gdcore._data.tables import Columns
from gdcore._data.targets import Targets, read_targets
from gdcore._threads import one_blas_thread
from gdcore._types import Array, Data, DType, Matrix
from gdcore.losses import _Loss

T = TypeVar("T")


class BlockSummary(NamedTuple):
    """What the whole data set must know of a block."""

    rows: int
    width: int
    entries: int
    sparse: bool
    dtype: DType
    outputs: int
    labels: tuple[int, int] | None
    all_ones: bool  # y is all ones, which suits either way of naming two classes
    mean_weight: float
    fingerprint: int
    rounding_warning: str | None


class LocalRows(NamedTuple):
    """A block, as a function on its worker gets it."""

    number: int
    X: Matrix
    targets: Targets
    cache: dict[str, object]


class HeldBlock:
    """It keeps an error instead of raising it, so that the user gets the first, with its place."""

    def __init__(
        self,
        X: Data,
        number: int,
        pieces: dict[str, Pieces],
        *,
        loss: _Loss,
        columns: Columns | None,
        **scalars: Data,
    ) -> None:
        self.number = number
        self.cache: tuple[bytes, dict[str, object]] = b"", {}  # with the caller that owns it
        self.error: Exception | None = None
        try:
            given: dict[str, Data] = scalars | {
                name: join(name, its) for name, its in pieces.items()
            }
            weights = given["sample_weight"]
            self.weightless = weights is not None and bool(np.all(weights == 0))
            if self.weightless:
                given["sample_weight"] = None
            if loss._multiclass and np.ndim(given["offset"]) == 2:
                # The offsets of a block that lacks the last class still have its column.
                given["n_classes"] = given["n_classes"] or given["offset"].shape[1]
            self.X = Features(X).for_training(columns)
            self.targets = read_targets(
                loss=loss, rows=X.shape[0], dtype=self.X.dtype, several=True, **given
            )
        except (TypeError, ValueError) as error:
            self.error = error

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"cache": (b"", {})}

    def __setstate__(self, state: dict[str, object]) -> None:
        """Dask rebuilds arrays inside its messages, at addresses that the kernels cannot use."""
        vars(self).update(state)
        if not all(array.flags.aligned for array in self._arrays()):
            self.X, self.targets = copy.deepcopy((self.X, self.targets))

    def __sizeof__(self) -> int:
        """By this Dask judges a worker's memory, and the cost of moving the block."""
        return sum(array.nbytes for array in self._arrays())

    def _arrays(self) -> list[Array]:
        if self.error:
            return []
        X, targets = self.X, self.targets
        arrays = [X] if isinstance(X, np.ndarray) else [X.data, X.indices, X.indptr]
        arrays += [targets.y, targets.weights, targets.offset, *(targets.unrounded or {}).values()]
        return [array for array in arrays if array is not None]

    def retargeted(self, change: Callable[[Targets], Targets]) -> Self:
        block = copy.copy(self)
        block.targets = change(self.targets)
        return block

    def reweighted(self, counts: Array) -> Self:
        return self.retargeted(lambda targets: targets.reweighted(counts))

    def summary(self) -> BlockSummary | Exception:
        if self.error:
            return self.error
        X, targets = self.X, self.targets
        return BlockSummary(
            rows=X.shape[0],
            width=X.shape[1],
            entries=X.size,
            sparse=not isinstance(X, np.ndarray),
            dtype=X.dtype,
            outputs=targets.outputs,
            labels=targets.labels,
            all_ones=bool(targets.y.min() == 1),
            mean_weight=0.0 if self.weightless else targets.mean_weight,
            fingerprint=fingerprint(X, targets),
            rounding_warning=targets.rounding_warning(),
        )

    def run(self, function: Callable[[LocalRows], T], caller: bytes) -> T:
        """The block keeps one cache: that of the latest caller to use any."""
        owner, cache = self.cache
        if owner != caller:
            cache = {}
        # Solvers try steps that overflow, and check the answers themselves.
        with one_blas_thread, np.errstate(all="ignore"):
            answer = function(LocalRows(self.number, self.X, self.targets, cache))
        if cache:
            self.cache = caller, cache
        return answer
