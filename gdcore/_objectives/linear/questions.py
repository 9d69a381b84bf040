"""Functions of a block that say how the targets of a 2-D y can share their work."""

from collections.abc import Hashable, Sequence
from typing import Generic, Self, TypeVar

from gdcore._objectives.linear.objective import Block
from gdcore._objectives.protocols import BlockwiseLinear

T = TypeVar("T")


class Question(Generic[T]):
    """Any function of a block can be asked of each target. One of these may cost less."""

    def __call__(self, block: Block) -> T:
        raise NotImplementedError

    def common_key(self, linear: BlockwiseLinear) -> Hashable | None:
        """If the answer does not depend on the target: all else that it does depend on."""
        return None

    def joins_others(self, linear: BlockwiseLinear) -> bool:
        """Whether `answer_together` can take it, with others of its class."""
        return False

    @classmethod
    def answer_together(cls, questions: Sequence[Self], blocks: Sequence[Block]) -> Sequence[T]:
        """In one reading of X. No answer depends on which other questions there are."""
        raise NotImplementedError
