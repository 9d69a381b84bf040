"""What a stream knows of each column, kept only for those that have had an entry."""

import copy
import functools
from collections.abc import Callable
from typing import Self, TypeAlias

import numpy as np

from gdcore import _limits
from gdcore._binding.core import COLUMN_FIELDS, INTERCEPTS, OUTPUT_FIELDS, distinct_columns
from gdcore._data.state import state_array
from gdcore._storage import storable
from gdcore._storage.validation import require
from gdcore._types import Array

_EXTREMES = 2  # the fields that end a record under a log link
# Places in a record: the column's centre and factor, its weight, and each output's value and gain.
UNITS, CENTRE, FILLED = slice(2), 0, 2
VALUES = slice(COLUMN_FIELDS, -_EXTREMES, OUTPUT_FIELDS)
GAINS = slice(COLUMN_FIELDS + 2, None, OUTPUT_FIELDS)
_UNUSED = 0  # a slot that stays zero, and stands for each column that has had no entry
_GROWTH = 16  # of the room, each move of which copies the records

# A chunk is learned on copies. These calls put those back, and run no Python code.
Writes: TypeAlias = list[Callable[[], None]]


def later_write(table: Array, slots: Array, records: Array) -> Callable[[], None]:
    """``table[slots] = records``. NumPy moves single items much faster than it does rows."""
    item = f"V{table.shape[-1] * table.itemsize}"
    return functools.partial(table.view(item).put, slots, records.view(item))


@storable("stream_table", "slots", rows="records")
class StreamTable:
    """Its records are laid out as ``_kernels/stream/interface.pxd`` says, and change in place."""

    records: Array
    slots: Array  # for each column, the number of its record
    _room: Array | None = None  # begins with the records, and is zero after them

    def __init__(self, width: int, outputs: int) -> None:
        self.records = np.zeros((INTERCEPTS + 1, COLUMN_FIELDS + outputs * OUTPUT_FIELDS))
        self.slots = np.full(width, 0, np.uint32)  # pages that are read first would fault twice

    @classmethod
    def of(cls, by_column: Array) -> Self:
        """From a record for every column and a last one for the intercepts, as 0.2.0 stored it."""
        table = cls(len(by_column) - 1, (by_column.shape[1] - COLUMN_FIELDS) // OUTPUT_FIELDS)
        used = np.flatnonzero(by_column[:-1].any(axis=1))
        slots = table.allot(used)[1]
        table.records[slots] = by_column[np.append(used, -1)]
        return table

    def _derive(self) -> None:
        fields = COLUMN_FIELDS + self.outputs * OUTPUT_FIELDS + self.has_extremes * _EXTREMES
        has_all = self.slots.max(initial=INTERCEPTS) < len(self.records)
        is_whole = self.outputs > 0 and self.records.shape[1:] == (fields,) and has_all
        require(is_whole, "a stream's records and its slots")

    def __getstate__(self) -> dict[str, object]:
        return {"records": self.records, "slots": self.slots}

    @property
    def outputs(self) -> int:
        return int(self.records.shape[1] - COLUMN_FIELDS) // OUTPUT_FIELDS

    @property
    def has_extremes(self) -> bool:
        return bool(self.records.shape[1] % OUTPUT_FIELDS)

    def with_extremes(self) -> Self:
        """A copy with fields for them."""
        table = copy.deepcopy(self)
        table.records = np.pad(self.records, ((0, 0), (0, _EXTREMES)))
        return table

    def field(self, place: int | slice, columns: Array) -> Array:
        return self.records[self.slots[columns], place]

    def copies(self, slots: Array) -> Array:
        """Of the records in these slots, each on cache lines of its own."""
        out = state_array(len(slots) * self.records.shape[1], np.float64, 0)
        return self.records.take(slots, 0, out.reshape(len(slots), -1), "clip")

    def allot(self, indices: Array) -> tuple[Array, Array, Array]:
        """As `distinct_columns`, with the intercepts' slot last. A new column gets a slot, whose
        record is zero."""
        if not self.slots.flags.writeable:  # those of a pickle may be mapped from its file
            self.slots = self.slots.copy()
        columns, slots, places = distinct_columns(indices, self.slots)
        slots = np.concatenate([slots, [INTERCEPTS]])
        new, (count, fields) = (slots == _UNUSED).nonzero()[0], self.records.shape
        needed, most = count + len(new), len(self.slots) + INTERCEPTS + 1
        if self._room is None or len(self._room) < needed:
            if needed >> 31:
                raise ValueError("a stream must use fewer than 2³¹ columns")
            # Memory that is never written costs next to nothing, and `most` may grow too.
            size = max(min(_GROWTH * needed, most), needed * 3 // 2) * fields
            _limits.require_memory(8 * size, f"a stream of {needed} columns")
            room = state_array(size, np.float64, 0).reshape(-1, fields)
            room[:count] = self.records
            self._room = room
        self.records = self._room[:needed]
        self.slots[columns[new]] = slots[new] = np.arange(count, needed)
        return columns, slots, places

    def widened(self, places: Array, width: int) -> Self:
        """With its columns at these places among more. The two share their records."""
        wider = copy.copy(self)
        wider.slots = np.zeros(width, np.uint32)
        wider.slots[places] = self.slots
        return wider
