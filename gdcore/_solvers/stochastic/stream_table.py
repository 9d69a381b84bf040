"""What a stream knows of each column, kept only for those that have had an entry."""

import copy
from typing import Self

import numpy as np

from gdcore import _limits
from gdcore._binding.core import COLUMN_FIELDS, GAIN, INTERCEPTS, OUTPUT_FIELDS
from gdcore._data.state import state_array
from gdcore._storage import storable
from gdcore._storage.validation import require
from gdcore._types import Array

# Places in a row: each output's value, and its gain.
VALUES = slice(COLUMN_FIELDS, None, OUTPUT_FIELDS)
GAINS = slice(COLUMN_FIELDS + GAIN, None, OUTPUT_FIELDS)
_GROWTH = 16  # of the room, each move of which copies the rows


@storable("stream_table", "rows slots")
class StreamTable:
    """Its rows are laid out as ``_kernels/stream/interface.pxd`` says, and change in place."""

    rows: Array
    slots: Array  # for each column, the number of its row
    _room: Array | None = None  # begins with the rows, and is zero after them
    sums: Array  # the kernel's scratch, for each row of that

    def __init__(self, width: int, outputs: int) -> None:
        self.rows = np.zeros((INTERCEPTS + 1, COLUMN_FIELDS + outputs * OUTPUT_FIELDS))
        self.slots = np.full(width, 0, np.uint32)  # pages that are read first would fault twice

    @classmethod
    def of(cls, by_column: Array) -> Self:
        """From a row for every column, and a last one for the intercepts."""
        table = cls(len(by_column) - 1, (by_column.shape[1] - COLUMN_FIELDS) // OUTPUT_FIELDS)
        used = np.flatnonzero(by_column[:-1].any(axis=1))
        table.rows = np.vstack([table.rows[:INTERCEPTS], by_column[-1], by_column[used]])
        table.slots[used] = np.arange(INTERCEPTS + 1, len(table.rows))
        return table

    def by_column(self) -> Array:
        """A copy, as `of` takes it."""
        return np.vstack([self.rows[self.slots], self.rows[INTERCEPTS]])

    def _derive(self) -> None:
        fields = COLUMN_FIELDS + self.outputs * OUTPUT_FIELDS
        last = self.slots.max(initial=INTERCEPTS)
        is_whole = self.outputs > 0 and self.rows.shape[1:] == (fields,) and last < len(self.rows)
        require(is_whole, "a stream's rows and its slots")

    def __getstate__(self) -> dict[str, object]:
        return {"rows": self.rows, "slots": self.slots}

    @property
    def outputs(self) -> int:
        return int(self.rows.shape[1] - COLUMN_FIELDS) // OUTPUT_FIELDS

    def field(self, place: int | slice, columns: Array | slice) -> Array:
        return self.rows[self.slots[columns], place]

    def room_for(self, columns: int) -> Array:
        """For so many more. Memory that is never written costs next to nothing."""
        (count, fields), most = self.rows.shape, len(self.slots) + INTERCEPTS + 1
        needed = min(count + columns, most)
        if self._room is None or len(self._room) < needed:
            if needed >> 32:
                raise ValueError("a stream must use fewer than 2³² columns")
            size = max(min(_GROWTH * needed, most), needed * 3 // 2) * fields  # `most` may grow too
            _limits.require_memory(8 * size, f"a stream of {needed} columns")
            # Those from a pickle may be mapped from its file, or lie across cache lines.
            room = state_array(size, np.float64, 0).reshape(-1, fields)
            room[:count] = self.rows
            slots = np.require(self.slots, requirements=("W", "C"))
            self.rows, self.slots, self._room = room[:count], slots, room
            self.sums = state_array(4 * len(room), np.float64, 1)
        return self._room

    def widened(self, places: Array, width: int) -> Self:
        """With its columns at these places among more. The two share their rows."""
        wider = copy.copy(self)
        wider.slots = np.zeros(width, np.uint32)
        wider.slots[places] = self.slots
        return wider
