"""The solver's way to a linear model's rows, in this process or on Dask's workers."""

import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Self, cast

import numpy as np

from gdcore._binding.passes import PassKind, RowPasses, answer_gradients
from gdcore._objectives.linear.objective import Block
from gdcore._objectives.linear.questions import Question
from gdcore._objectives.protocols import BlockwiseLinear, Distributed
from gdcore._solvers.linear.layout import Layout, narrowed, used_columns
from gdcore._types import Array

# The fixed cost of a pass, in nanoseconds.
_LOCAL_LATENCY, _DISTRIBUTED_LATENCY = 3e3, 3e7
_ALL_BUT_ROUNDING = 1 - 1e-10
MOST_ENTRIES = 2**23  # of a Hessian: 64 MiB


class RowSource:
    """If it `narrows`, the solver may lack the empty columns, whose coefficients are then zero."""

    def __init__(self, linear: BlockwiseLinear, *, narrows: bool) -> None:
        self._linear, self._local, used = linear, None, None
        self._latency = _DISTRIBUTED_LATENCY if isinstance(linear, Distributed) else _LOCAL_LATENCY
        if not (isinstance(linear, Distributed) or linear._shared_passes):
            opened = functools.partial(_local_passes, narrows)
            self._local, used = linear._reduce_blocks(opened, max, 0)
        outputs, width = linear._targets.outputs, linear._data_shape.columns
        self.layout = Layout(outputs, width, linear._intercept, used)

    @property
    def is_local(self) -> bool:
        return self._local is not None

    @property
    def source(self) -> RowPasses | Callable[[dict[str, object], int], Array]:
        """As the compiled solver takes it."""
        return self._local or self._answer

    @property
    def shape(self) -> dict[str, float]:
        """The struct ``DataShape`` in ``solver/linear/interface.pxd``."""
        linear, data = self._linear, self._linear._data_shape
        return {
            "rows": data.rows,
            "entries": data.entries,
            "width": self.layout.width,
            "outputs": self.layout.outputs,
            "sparse": data.sparse,
            "single": linear._dtype == np.float32,
            "intercept": linear._intercept,
            "has_offset": linear._targets.offset is not None,
            "latency": self._latency,
            "most_entries": MOST_ENTRIES,
        }

    def loss_and_move(self, x: Array, start: Array | None, unit: float) -> tuple[float, float]:
        """The loss without penalties, and a bound on any score's change from `start`, in units."""
        loss, powers = self._sum(operator.methodcaller("loss_and_move", x, start, unit), 2)
        return float(loss), float(powers) ** (1 / 8)

    def curvatures(self, x: Array, width: float, shift: Array) -> Array:
        """The Hessian's diagonal for the coefficients, less what an intercept would take up."""
        size = 2 * len(x)
        moments = self._sum(operator.methodcaller("curved_moments", x, width, shift), size)
        first, second = moments.reshape(self.layout.outputs, 2, -1).transpose(1, 0, 2)
        taken = first**2 / np.where(first[:, -1:] > 0, first[:, -1:], 1) * self._linear._intercept
        own: Array = np.where(taken < _ALL_BUT_ROUNDING * second, second - taken, 0)
        return own[:, :-1].ravel()

    def _answer(self, request: dict[str, object], size: int) -> Array:
        with np.errstate(all="ignore"):  # a trial step may overflow
            return self._linear._reduce_blocks(_Request(request), np.add, size)

    def _sum(self, ask: Callable[[RowPasses], Array], size: int) -> Array:
        if self._local:
            return ask(self._local)
        with np.errstate(all="ignore"):  # a trial step may overflow
            return self._linear._reduce_blocks(functools.partial(_on_block, ask), np.add, size)


@dataclass(frozen=True)
class _Request(Question[Array]):
    members: dict[str, object]

    def __call__(self, block: Block) -> Array:
        return _passes_of(block).answer(**self.members)

    def common_key(self, linear: BlockwiseLinear) -> Hashable | None:
        kind, fixed = self.members["kind"], linear._targets.loss._constant_curvature
        if kind == PassKind.MOMENTS or (fixed and kind in (PassKind.DIAGONAL, PassKind.HESSIAN)):
            rest = (value for name, value in self.members.items() if name != "x")
            return tuple(each.tobytes() if isinstance(each, np.ndarray) else each for each in rest)
        return None

    def joins_others(self, linear: BlockwiseLinear) -> bool:
        is_plain = self.members["kind"] == PassKind.GRADIENT and self.members["shift"] is None
        return is_plain and not linear._data_shape.sparse

    @classmethod
    def answer_together(cls, questions: Sequence[Self], blocks: Sequence[Block]) -> list[Array]:
        if blocks[0].linear._sparse:  # one of Dask's, among dense ones
            return [question(block) for question, block in zip(questions, blocks, strict=True)]
        requests = [question.members for question in questions]
        return list(answer_gradients(list(map(_passes_of, blocks)), requests))


def _local_passes(narrows: bool, block: Block) -> tuple[RowPasses, Array | None]:
    X = block.linear._X
    used = used_columns(X) if narrows else None
    return block.passes(X if used is None else narrowed(X, used)), used


def _on_block(ask: Callable[[RowPasses], Array], block: Block) -> Array:
    return ask(_passes_of(block))


def _passes_of(block: Block) -> RowPasses:
    """A block keeps its passes, which remember the rows' scores."""
    passes = block.cache.get("passes") or block.passes(block.linear._X)
    block.cache["passes"] = passes
    return cast(RowPasses, passes)
