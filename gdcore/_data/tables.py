"""Tables from pandas, polars and Arrow, and how a model codes their columns."""

from __future__ import annotations

import functools
import itertools
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gdcore._data.levels import Label, LevelIndex, Levels, as_labels
from gdcore._storage import storable
from gdcore._storage.validation import require
from gdcore._types import Array, Data

if TYPE_CHECKING:
    from narwhals import DataFrame

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def is_table(X: object) -> bool:
    if not hasattr(type(X), "columns"):  # spares those who use arrays the import
        return False
    from narwhals.dependencies import is_into_dataframe

    return hasattr(type(X), "__arrow_c_stream__") or is_into_dataframe(X)


def column_names(table: Data) -> list[Label]:
    names = table.column_names if hasattr(type(table), "column_names") else table.columns
    labels = as_labels(names.tolist() if hasattr(names, "tolist") else names)
    if len(set(labels)) < len(labels):
        raise ValueError(f"X has two columns named {Counter(labels).most_common(1)[0][0]!r}")
    return labels


def as_frame(table: Data) -> DataFrame[Any]:
    """Any table behind one interface, without a copy."""
    import narwhals.stable.v2 as nw

    column_names(table)
    frame = nw.from_native(table, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return frame
    return nw.from_arrow(table, backend="pyarrow")  # such as a record batch


def index_names(table: Data) -> list[Label]:
    """The columns that hold a row index, which pandas leaves in Arrow tables and Parquet files."""
    is_arrow = hasattr(type(table), "column_names")
    marked = ((is_arrow and table.schema.pandas_metadata) or {}).get("index_columns", ())
    names = column_names(table)
    return [name for name in names if name in marked or _UNNAMED_INDEX.fullmatch(str(name))]


@storable(
    "columns", "names levels means indicated weights averages_unseen named counts warns_of_unseen"
)
@dataclass(frozen=True, eq=False)
class Columns:
    """A table's columns, and their coding: a number as itself, and a category as a column for each
    of its levels. The indicators of missing numbers follow all of those.
    """

    names: tuple[Label, ...]
    # Levels and their weights are stored as tuples. A stream's grow faster in the other forms.
    levels: tuple[Levels | LevelIndex | None, ...]
    means: tuple[float, ...] | None = None  # stand in for missing numbers; None refuses those
    indicated: tuple[int, ...] = ()  # the columns that have an indicator
    weights: tuple[tuple[float, ...] | Array, ...] | None = None  # of each level's training rows
    averages_unseen: bool = False
    named: bool = True  # else they are an array's, and go by their positions
    counts: tuple[float, ...] | None = None  # the weight of the numbers behind each mean
    warns_of_unseen: bool = False

    def __getstate__(self) -> dict[str, object]:
        state = {name: vars(self)[name] for name in self.__dataclass_fields__}
        state["levels"] = tuple(None if each is None else tuple(each) for each in self.levels)
        if self.weights:
            state["weights"] = tuple(tuple(map(float, each)) for each in self.weights)
        return state

    def __eq__(self, other: object) -> bool:
        is_alike = isinstance(other, Columns) and self.starts == other.starts
        return is_alike and self.__getstate__() == other.__getstate__()

    def _validate(self) -> None:
        count = len(self.names)
        require(len(self.levels) == count, "the columns and their levels")
        for each in (self.means, self.counts):
            require(each is None or len(each) == count, "the columns and their means")
        require(all(0 <= j < count for j in self.indicated), "the columns and their indicators")
        require(self.means is not None or not self.indicated, "the indicators and the means")
        if self.weights is not None or self.means is not None or self.averages_unseen:
            sizes = [len(each or ()) for each in self.levels]
            require(list(map(len, self.weights or ())) == sizes, "the levels and their weights")

    @functools.cached_property
    def starts(self) -> list[int]:
        """Of each column among the coded ones, and last of the indicators."""
        sizes = (1 if levels is None else len(levels) for levels in self.levels)
        return list(itertools.accumulate(sizes, initial=0))

    @functools.cached_property
    def indexes(self) -> dict[int, LevelIndex]:
        """For each category, by its position."""
        return {
            j: each if isinstance(each, LevelIndex) else LevelIndex(each)
            for j, each in enumerate(self.levels)
            if each is not None
        }

    @functools.cached_property
    def level_weights(self) -> dict[int, Array]:
        """For each category, by its position, if they are kept."""
        return {j: np.asarray(self.weights[j], float) for j in self.indexes} if self.weights else {}

    def is_empty(self, j: int) -> bool:
        """Whether a column has had no value yet, so that it may be of any kind."""
        return self.levels[j] is None and self.counts is not None and not self.counts[j]

    def extended(self, longer: Mapping[int, LevelIndex], **changes: Any) -> Self:
        """With more levels at the ends of some categories."""
        levels = list(self.levels)
        for j, index in longer.items():
            levels[j] = index
        extended = replace(self, levels=tuple(levels), **changes)
        if not (longer or self.indexes):  # these take a pass over the columns
            vars(extended).update(starts=self.starts, indexes=self.indexes)
        return extended

    def places_in(self, longer: Self) -> Array:
        """Where each coded column lies in an `extended` coding."""
        starts = np.array(self.starts)
        moves = np.array(longer.starts[:-1]) - starts[:-1]
        places = np.arange(starts[-1]) + moves.repeat(np.diff(starts))
        indicators = dict(zip(longer.indicated, itertools.count(longer.starts[-1])))
        for j in longer.indexes.keys() - self.indexes.keys():  # an empty column has got levels
            indicators[j] = longer.starts[j] + longer.indexes[j].exact(None)
        return np.append(places, np.array([indicators[j] for j in self.indicated], np.intp))

    @property
    def width(self) -> int:
        return self.starts[-1] + len(self.indicated)

    @property
    def coded_names(self) -> list[str]:
        """They all differ: a level or an indicator whose name is taken gets a prime."""
        names = [str(name) if self.named else f"x{name}" for name in self.names]
        taken = set(names)

        def derived(name: str, level: Label | None) -> str:
            coded = f"{name} is missing" if level is None else f"{name}={level}"
            while coded in taken:
                coded += "'"
            taken.add(coded)
            return coded

        coded: list[str] = []
        for name, levels in zip(names, self.levels, strict=True):
            coded += [name] if levels is None else [derived(name, level) for level in levels]
        return coded + [derived(names[j], None) for j in self.indicated]

    @property
    def spans(self) -> dict[Label, slice]:
        """Where each of the table's columns is among the coded ones, apart from its indicator."""
        pairs = zip(self.names, itertools.pairwise(self.starts), strict=True)
        return {name: slice(*ends) for name, ends in pairs}

    @property
    def categories(self) -> list[range]:
        """For each category, the coded columns of its levels."""
        return [range(*self.starts[j : j + 2]) for j in self.indexes if self.levels[j]]

    @property
    def numbers(self) -> Array:
        """The coded columns that are neither levels nor indicators."""
        return np.delete(self.starts[:-1], list(self.indexes)).astype(np.intp)

    def are_just(self, names: list[Label]) -> bool:
        """Whether the coded columns are the numbers of these names, in this order."""
        return self.named and not (self.indexes or self.indicated) and list(self.names) == names

    def fills(self, width: int) -> bool:
        """Whether an array of this width holds these columns, and so has its gaps filled."""
        return self.means is not None and width == len(self.names) and not self.indexes
