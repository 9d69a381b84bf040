"""The solver's way to a linear model's rows, in this process or on Dask's workers."""

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gdcore._binding.linear_solver import MOST_HESSIAN_ENTRIES
from gdcore._binding.passes import PassKind, RowPasses, answer_gradients
from gdcore._objectives.linear.objective import Block
from gdcore._objectives.linear.questions import Question
from gdcore._objectives.protocols import BlockwiseLinear, Distributed
from gdcore._types import Array

MOST_ENTRIES = MOST_HESSIAN_ENTRIES


def source_of(linear: BlockwiseLinear) -> RowPasses | Callable[[dict[str, object], int], Array]:
    """The rows themselves if the solver can have them to itself, and else a way to ask them."""
    if isinstance(linear, Distributed) or linear._shared_passes:
        return functools.partial(_answer, linear)
    return linear._reduce_blocks(Block.passes, lambda only, _: only, 0)


def shape_of(linear: BlockwiseLinear) -> dict[str, float]:
    """The caller's part of the struct ``DataShape`` in ``solver/linear/interface.pxd``."""
    data = linear._data_shape
    return {
        "rows": data.rows,
        "entries": data.entries,
        "width": data.columns,
        "outputs": linear._targets.outputs,
        "sparse": data.sparse,
        "single": linear._dtype == np.float32,
        "intercept": linear._intercept,
        "has_offset": linear._targets.offset is not None,
        "most_entries": MOST_ENTRIES,
    }


def _answer(linear: BlockwiseLinear, request: dict[str, object], size: int) -> Array:
    with np.errstate(all="ignore"):  # a trial step may overflow
        return linear._reduce_blocks(_Request(request), np.add, size)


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
        if not isinstance(blocks[0].X, np.ndarray):  # one of Dask's, among dense ones
            return [question(block) for question, block in zip(questions, blocks, strict=True)]
        requests = [question.members for question in questions]
        return list(answer_gradients(list(map(_passes_of, blocks)), requests))


def _passes_of(block: Block) -> RowPasses:
    """A block keeps its passes, which remember the rows' scores."""
    passes = block.cache.get("passes")
    if not isinstance(passes, RowPasses):
        passes = block.cache["passes"] = block.passes()
    return passes
