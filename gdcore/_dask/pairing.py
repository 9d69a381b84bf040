"""Refuses collections whose rows may come in one order here, and in another where they are used.

Dask runs a merge, a shuffle or a user's function afresh for each collection that it optimizes by
itself, as it does for every array taken from a DataFrame.
"""

# mypy: disable-error-code="attr-defined, no-untyped-call"

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from gdcore._types import Data

if TYPE_CHECKING:
    from dask.delayed import Delayed

# Dask's names for the steps whose rows come out in the order in which they happen to arrive.
_UNORDERED_STEPS = ("diskshuffle", "shuffle-barrier")
_REMEDY = "First call df = df.persist() on the DataFrame, and then take its columns or arrays"


class Order(NamedTuple):
    """What sets the order of some rows. By default nothing does, as for those in this process."""

    shuffles: frozenset[str] = frozenset()
    # Steps that may hide a random function. Only a second run can tell.
    unknowns: frozenset[str] = frozenset()
    blocks: Sequence["Delayed"] = ()
    is_frame: bool = False  # DataFrames that are passed together share one computation

    @classmethod
    def of(cls, collection: Data, blocks: Sequence["Delayed"], is_frame: bool) -> "Order":
        names = {str(key[0] if isinstance(key, tuple) else key) for key in blocks[0].dask}
        shuffles = {name for name in names if name.startswith(_UNORDERED_STEPS)}
        unknowns = {name for name in names if "values-" in name}
        if is_frame:
            steps = [(type(step).__name__, step._name) for step in collection.expr.walk()]
            shuffles |= {name for kind, name in steps if kind == "SortValues" and len(blocks) > 1}
            unknowns = {name for kind, name in steps if kind == "MapPartitions"}
        return cls(frozenset(shuffles), frozenset(unknowns), blocks, is_frame)

    @property
    def repeats(self) -> bool:
        """Whether the outer blocks come out the same twice."""
        import dask
        from dask.tokenize import tokenize

        ends = [
            dask.delayed(tokenize, pure=False)(self.blocks[i]) for i in {0, len(self.blocks) - 1}
        ]
        first, second = (dask.compute(*ends, optimize_graph=False) for _ in range(2))
        return bool(first == second)

    def differs_from(self, other: "Order") -> bool:
        if self.shuffles != other.shuffles:
            return True
        if self.unknowns == other.unknowns or (self.is_frame and other.is_frame):
            return False
        return not all(each.repeats for each in (self, other) if each.unknowns)


def require_paired(orders: Mapping[str, Order]) -> None:
    first, *others = orders
    for name in others:
        if orders[first].differs_from(orders[name]):
            raise ValueError(
                f"the rows of {first} and {name} may not pair up: Dask would compute each by "
                f"itself, through a shuffle, merge, sort or random function. {_REMEDY}; or pass "
                "columns of the one DataFrame"
            )


def require_fixed(order: Order) -> None:
    """Predictions have no index, so only their order says which rows they are for."""
    if order.differs_from(Order()):
        raise ValueError(
            "the predictions could not be paired with the rows of X, whose order comes from a "
            f"shuffle, merge, sort or random function, and may change each time. {_REMEDY}"
        )
