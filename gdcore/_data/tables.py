"""Tables from pandas, polars and Arrow, and how a model codes their columns."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from gdcore._storage import storable
from gdcore._storage.validation import require
from gdcore._types import Data

if TYPE_CHECKING:
    from narwhals import DataFrame

Label: TypeAlias = str | int | float  # a column's name or a level, as a file can hold it
Levels: TypeAlias = tuple[Label | None, ...]  # None, which comes last, is the missing level


def is_table(X: object) -> bool:
    if not hasattr(type(X), "columns"):  # spares those who use arrays the import
        return False
    from narwhals.dependencies import is_into_dataframe

    return hasattr(type(X), "__arrow_c_stream__") or is_into_dataframe(X)


def column_names(table: Data) -> list[Label]:
    names = table.column_names if hasattr(type(table), "column_names") else table.columns
    labels = list(map(as_label, names.tolist() if hasattr(names, "tolist") else names))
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


def as_label(given: Hashable) -> Label:
    if type(given) is str:
        return given
    plain = given.item() if isinstance(given, np.number | np.bool_) else given
    return plain if isinstance(plain, int | float) else str(plain)


def _as_number(label: Label | None) -> int | float | None:
    if not isinstance(label, str):
        return label
    for parse in (int, float):  # a long code has more digits than a float holds
        with contextlib.suppress(ValueError):
            return parse(label)
    return {"true": True, "false": False}.get(label.lower())


def sorted_levels(levels: Iterable[Label]) -> tuple[Label, ...]:
    """Numbers first and then text, as pandas sorts them."""
    return tuple(sorted(levels, key=lambda level: (isinstance(level, str), level)))


@storable("columns", "names levels means indicated weights averages_unseen named")
@dataclass(frozen=True)
class Columns:
    """A table's columns, and their coding: a number as itself, and a category as a column for each
    of its levels. The indicators of missing numbers follow all of those.
    """

    names: tuple[Label, ...]
    levels: tuple[Levels | None, ...]
    means: tuple[float, ...] | None = None  # stand in for missing numbers; None refuses those
    indicated: tuple[int, ...] = ()  # the columns that have an indicator
    weights: tuple[tuple[float, ...], ...] | None = None  # of each level's training rows
    averages_unseen: bool = False
    named: bool = True  # else they are an array's, and go by their positions

    def _validate(self) -> None:
        count = len(self.names)
        require(len(self.levels) == count, "the columns and their levels")
        require(self.means is None or len(self.means) == count, "the columns and their means")
        require(all(0 <= j < count for j in self.indicated), "the columns and their indicators")
        require(self.means is not None or not self.indicated, "the indicators and the means")
        if self.weights is not None or self.means is not None or self.averages_unseen:
            sizes = [len(each or ()) for each in self.levels]
            require(list(map(len, self.weights or ())) == sizes, "the levels and their weights")

    @functools.cached_property
    def _starts(self) -> list[int]:
        sizes = (1 if levels is None else len(levels) for levels in self.levels)
        return list(itertools.accumulate(sizes, initial=0))

    @functools.cached_property
    def _positions(self) -> list[dict[Label | None, int] | None]:
        """For each category, the coded column of each level."""
        return [
            None if levels is None else dict(zip(levels, itertools.count(start)))
            for levels, start in zip(self.levels, self._starts, strict=False)
        ]

    def places(self, j: int, labels: Sequence[Label | None]) -> list[int]:
        """The coded column of each of a category's labels, or -1.

        A reader of files guesses types from the rows at hand, so it may give 2 for the level "2".
        """
        positions = self._positions[j] or {}
        places = [positions.get(label, -1) for label in labels]
        unknown = [i for i, place in enumerate(places) if place < 0 and labels[i] is not None]
        for i in unknown:
            is_text, number = isinstance(labels[i], str), _as_number(labels[i])
            if number is not None:
                places[i] = (positions if is_text else self._spelled[j]).get(number, -1)
        return places

    @functools.cached_property
    def _spelled(self) -> list[dict[Label | None, int]]:
        """`_positions` by the numbers that text levels spell. Where two spell one, it has -1."""
        spelled: list[dict[Label | None, int]] = [{} for _ in self.names]
        for numbers, positions in zip(spelled, self._positions, strict=True):
            for level, place in (positions or {}).items():
                if isinstance(level, str) and (number := _as_number(level)) is not None:
                    numbers[number] = -1 if number in numbers else place
        return spelled

    @property
    def width(self) -> int:
        return self._starts[-1] + len(self.indicated)

    @property
    def coded_names(self) -> list[str]:
        names = self.names if self.named else [f"x{j}" for j in self.names]
        coded = []
        for name, levels in zip(names, self.levels, strict=True):
            if levels is None:
                coded.append(str(name))
            for level in levels or ():
                coded.append(f"{name} is missing" if level is None else f"{name}={level}")
        return coded + [f"{names[j]} is missing" for j in self.indicated]

    @property
    def spans(self) -> dict[Label, slice]:
        """Where each of the table's columns is among the coded ones, apart from its indicator."""
        pairs = zip(self.names, itertools.pairwise(self._starts), strict=True)
        return {name: slice(*ends) for name, ends in pairs}

    @property
    def categories(self) -> list[range]:
        """For each category, the coded columns of its levels."""
        pairs = zip(self.levels, itertools.pairwise(self._starts), strict=True)
        return [range(*ends) for levels, ends in pairs if levels]

    def fills(self, width: int) -> bool:
        """Whether an array of this width holds these columns, and so has its gaps filled."""
        return self.means is not None and width == len(self.names) and not self.categories
