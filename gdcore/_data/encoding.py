"""The matrix of a table or an array, in a model's coding."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gdcore import _limits
from gdcore._binding import core
from gdcore._data.arrays import require_finite
from gdcore._data.fields import Field, few_rows, joined_error
from gdcore._data.levels import Label, is_blank, marks_gap
from gdcore._data.tables import Columns, column_names
from gdcore._errors import warn
from gdcore._types import Array, Data, DType, Matrix

MISSING_REMEDY = '; to fit and predict with missing values, set missing="indicate"'
_UNSEEN_REMEDY = '; to give new levels the mean effect, fit with unseen="average"'

# The matrix is sparse if a category has more levels than the first, and that saves memory; or if
# there are so many coded columns, and that saves most of it.
_MANY_LEVELS, _MANY_COLUMNS = 32, 64
_FEW_ROWS, _FEW_ENTRIES = 16, 2**17
_AVERAGED_LEVELS = 64  # the most that are written out for a row
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_MOST_NAMED = 5


@dataclass(frozen=True)
class Averaged:
    """A coded table in which some rows have a category's average in place of a level.

    Written out, each such row would have an entry for every level. Products need none of those.
    """

    known: Matrix
    rows: Matrix  # (rows, categories), with a 1 for each average
    shares: Matrix  # (categories, width), of the training rows

    @property
    def shape(self) -> tuple[int, int]:
        return self.known.shape[0], self.known.shape[1]

    @property
    def dtype(self) -> DType:
        dtype: DType = self.known.dtype
        return dtype

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(self.known[rows], self.rows[rows], self.shares)

    def __matmul__(self, weights: Array) -> Array:
        return np.asarray(self.known @ weights + self.rows @ (self.shares @ weights))

    def written_out(self) -> Matrix:
        """Of very many levels, each row takes its own evenly spaced sample, by their shares."""
        from scipy.sparse import csr_array

        averages: Matrix = csr_array(self.shape, dtype=self.dtype)
        for category in range(self.shares.shape[0]):
            rows, shares = self.rows[:, [category]].nonzero()[0], self.shares[[category]]
            count = min(shares.nnz, _AVERAGED_LEVELS)
            _limits.require_memory(64 * len(rows) * count, "the averages of new levels")
            levels, values = shares.indices, shares.data
            if count < shares.nnz:
                points = (np.arange(count) + rows[:, None] * _GOLDEN_RATIO % 1) / count
                found = np.cumsum(shares.data, dtype=np.float64)[:-1].searchsorted(points)
                levels, values = shares.indices[found], self.dtype.type(1 / count)
            values, *places = map(np.ravel, np.broadcast_arrays(values, rows[:, None], levels))
            averages += csr_array((values, (places[0], places[1])), self.shape)
        if isinstance(self.known, np.ndarray):
            found = averages.tocoo()
            self.known[found.row, found.col] = found.data
            return self.known
        matrix = self.known + averages
        matrix.sort_indices()
        return matrix


def fields_of(columns: Columns, fields: Mapping[Label, Field]) -> dict[Label, Field]:
    """Finds the columns wherever the table has them, and ignores any others."""
    if not columns.named:
        require_width(len(fields), len(columns.names))
        return dict(enumerate(fields.values()))
    if missing := [name for name in columns.names if name not in fields]:
        raise ValueError(f"X lacks the columns {missing}, which the model was fitted with")
    return {name: fields[name] for name in columns.names}


class TableEncoder:
    """In training a level without weight so far keeps its own column, to be learned. In a
    prediction nothing is known of it, so it counts as unseen.
    """

    def __init__(self, columns: Columns, fields: Mapping[Label, Field], predicting: bool) -> None:
        self._columns, self._predicting = columns, predicting
        self._fields = list(fields_of(columns, fields).values())
        self._notes: list[str] = []  # on levels that training lacked
        numeric = [j for j, levels in enumerate(columns.levels) if levels is None]
        single = {self._fields[j].is_float32 for j in numeric} == {True}
        self._dtype = np.dtype(np.float32 if single else np.float64)
        self._stored = {j: found for j in numeric if (found := self._finite_stored(j))}
        self._averaged: dict[int, Array] = {}  # by category, the rows that take its average

    def _finite_stored(self, j: int) -> tuple[Array, Array] | None:
        stored = self._fields[j].stored
        if stored and stored[1].dtype.kind in "biuf" and np.isfinite(stored[1]).all():
            return stored
        return None

    def encode(self, rows: int) -> "Matrix | Averaged":
        columns = self._columns
        shape, filled = (rows, columns.width), len(columns.names) + len(columns.indicated)
        if self._stored:
            matrix = self._csr(shape, filled - len(self._stored)) + self._csr_of_stored(shape)
        elif _is_mostly_zeros(columns, filled):
            matrix = self._csr(shape, filled)
        else:
            _limits.require_memory(math.prod(shape) * self._dtype.itemsize, "the coded table")
            matrix = np.zeros(shape, self._dtype)
            for _, where, values in self._entries():
                matrix[np.arange(rows) if np.ndim(where) else slice(None), where] = values
        if self._notes:
            warn(". ".join(self._notes))
        return self._with_averages(matrix) if self._averaged else matrix

    def _entries(self) -> Iterator[tuple[int, Array | int, Array | int]]:
        """For one column at a time: its place in a row of CSR, the coded column that each row
        fills, and the value there."""
        columns = self._columns
        full = [j for j in range(len(self._fields)) if j not in self._stored]
        indicators = {j: i for i, j in enumerate(columns.indicated)}
        for j in columns.indicated:
            if j in self._stored:
                yield len(full) + indicators[j], columns.starts[-1] + indicators[j], 0
        errors: list[Exception] = []
        for slot, j in enumerate(full):
            try:
                if columns.levels[j] is not None:
                    yield slot, *self._one_hot(j)
                    continue
                values, gaps = self._numbers(j)
                yield slot, columns.starts[j], values
                if j in indicators:
                    yield len(full) + indicators[j], columns.starts[-1] + indicators[j], gaps
            except (TypeError, ValueError) as error:
                errors.append(error)
        if errors:
            raise joined_error(errors)

    def _numbers(self, j: int) -> tuple[Array, Array | int]:
        """With the mean in place of a missing one, and which those are."""
        field, means = self._fields[j], self._columns.means
        gaps: Array | int
        try:
            values, gaps = field.numbers(self._dtype), 0
        except TypeError:
            if self._columns.is_empty(j):
                values = np.full(len(field), np.nan, self._dtype)
            elif field.is_text:
                raise TypeError(
                    f"{field.title} holds text, but the model takes numbers there. Make it "
                    'numeric, as by pandas.to_numeric(errors="coerce"), or fit it as a category'
                ) from None
            else:
                raise
        if means is not None and core.find_not_finite(values, 0) >= 0:
            gaps = np.isnan(values)
            values = np.where(gaps, self._dtype.type(means[j]), values)
        require_finite(field.title, values, MISSING_REMEDY)
        return values, gaps

    def _one_hot(self, j: int) -> tuple[Array, Array | int]:
        columns, field = self._columns, self._fields[j]
        labels, codes = field.labels, field.factors.codes
        positions = self._positions(j, labels)
        start = columns.starts[j]
        where = (positions + start)[codes]
        if where.min(initial=start) >= start:
            return where, 1
        unknown = np.unique(codes[where < start]).tolist()
        positions[unknown] = self._stand_ins(j, unknown)
        where = (positions + start)[codes]
        if (averaged := np.flatnonzero(where < start)).size:
            self._averaged[j] = averaged
        return where.clip(min=start), where >= start

    def _positions(self, j: int, labels: Sequence[Label | None]) -> Array:
        columns = self._columns
        positions = columns.indexes[j].find_all(labels)
        if not columns.means:
            positions[[label is None for label in labels]] = -1
        if self._predicting and columns.averages_unseen and columns.indexes[j]:
            positions[columns.level_weights[j][positions] == 0] = -1
        return positions

    def _stand_ins(self, j: int, codes: Sequence[int]) -> list[int]:
        """For labels that are no level: that of another spelling, or -1 for the average."""
        columns, field = self._columns, self._fields[j]
        levels, labels = columns.indexes[j], field.labels
        can_average = columns.weights is not None and any(columns.weights[j])
        positions, new, respelled = [], [], []
        for code in codes:
            label, position = labels[code], -1
            if label is None or is_blank(label) or (marks_gap(label) and columns.means):
                if columns.means is None or not can_average:
                    row = (field.factors.codes == code).argmax()
                    raise ValueError(
                        f"{field.title} has a missing value at row {row}{MISSING_REMEDY}"
                    )
            elif (twin := levels.twin(label)) >= 0 and levels[twin] != label:
                position = self._positions(j, [levels[twin]])[0]
                respelled.append(f"{label!r} for {levels[twin]!r}")
            else:
                new.append(repr(label))
            positions.append(position)
        if respelled:
            note = f"{field.title} differs from training by case or spaces: {_listed(respelled)}"
            if not columns.averages_unseen:
                raise ValueError(f"{note}. Spell them alike")
            self._notes.append(f"{note}; they are taken to be the same")
        if new:
            kind = "levels" if len(new) > 1 else "level"
            note = f"{field.title} has the {kind} {_listed(new)}, unseen in training"
            if not (columns.averages_unseen and can_average):
                raise ValueError(f"{note}{_UNSEEN_REMEDY}")
            if columns.warns_of_unseen:
                self._notes.append(f"{note}; such rows get the mean effect")
        return positions

    def _csr(self, shape: tuple[int, int], filled: int) -> Matrix:
        from scipy.sparse import csr_array

        index = np.int32 if max(shape[0] * filled, shape[1]) < 2**31 else np.int64
        _limits.require_memory(shape[0] * filled * (self._dtype.itemsize + 4), "the coded table")
        indices, data = (
            np.empty((shape[0], filled), index),
            np.empty((shape[0], filled), self._dtype),
        )
        for slot, where, values in self._entries():
            indices[:, slot], data[:, slot] = where, values
        starts = (np.arange(shape[0] + 1) * filled).astype(index)
        return csr_array((data.ravel(), indices.ravel(), starts), shape)

    def _csr_of_stored(self, shape: tuple[int, int]) -> Matrix:
        from scipy.sparse import csc_array

        counts = np.zeros(shape[1] + 1, np.int64)
        for j, (rows, _) in self._stored.items():
            counts[self._columns.starts[j] + 1] = len(rows)
        indices, data = map(np.concatenate, zip(*self._stored.values(), strict=True))
        return csc_array(
            (data.astype(self._dtype, copy=False), indices, counts.cumsum()), shape
        ).tocsr()

    def _with_averages(self, known: Matrix) -> Averaged:
        from scipy.sparse import csc_array, csr_array

        columns, dtype, count = self._columns, self._dtype, len(self._averaged)
        shares = np.zeros((count, columns.width), dtype)
        for i, j in enumerate(self._averaged):
            weights = columns.level_weights[j]
            shares[i, columns.starts[j] : columns.starts[j + 1]] = weights / weights.sum()
        indices = np.concatenate(list(self._averaged.values()))
        starts = np.cumsum([0, *map(len, self._averaged.values())])
        rows = csc_array((np.ones(len(indices), dtype), indices, starts), (known.shape[0], count))
        return Averaged(known, rows.tocsr(), csr_array(shares))


def _listed(items: Sequence[str]) -> str:
    more = len(items) - _MOST_NAMED
    return ", ".join(items[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def _is_mostly_zeros(columns: Columns, filled: int) -> bool:
    """A stored entry takes one and a half times the room of a dense one."""
    if max(map(len, columns.categories), default=0) > _MANY_LEVELS:
        return columns.width > 1.5 * filled
    return columns.width >= max(_MANY_COLUMNS, 4 * filled)


def encode_few_rows(columns: Columns, table: Data) -> Array | None:
    """A short cut for predictions, in float64. It leaves anything unusual to `TableEncoder`."""
    if not 0 < len(table) <= min(_FEW_ROWS, _FEW_ENTRIES // (columns.width + 1)):
        return None
    found = {name: j for j, name in enumerate(column_names(table))}
    sources = [found.get(name, -1) for name in columns.names]
    if -1 in sources or not columns.named:
        return None
    matrix = np.zeros((len(table), columns.width))
    for coded, row in zip(matrix, few_rows(table), strict=True):
        for j, (source, start) in enumerate(zip(sources, columns.starts, strict=False)):
            value, levels = row[source], columns.indexes.get(j)
            if levels is None:
                if not (isinstance(value, int | float) and abs(value) < 1e308):
                    return None
                coded[start] = value
            elif isinstance(value, str | int | float) and (position := levels.exact(value)) >= 0:
                if columns.weights and not columns.weights[j][position]:
                    return None
                coded[start + position] = 1
            else:
                return None
    return matrix


def filled(columns: Columns, X: Matrix) -> Matrix:
    """An array's or a CSR matrix's missing numbers as means and indicators. X is left as it is."""
    means, indicated = np.array(columns.means, X.dtype), np.array(columns.indicated, np.intp)
    if isinstance(X, np.ndarray):
        _limits.require_memory(len(X) * columns.width * X.itemsize, "X with its gaps filled")
        matrix, gaps = np.empty((len(X), columns.width), X.dtype), np.isnan(X)
        matrix[:, : X.shape[1]], matrix[:, X.shape[1] :] = X, gaps[:, indicated]
        np.copyto(matrix[:, : X.shape[1]], means, where=gaps)
        return matrix
    from scipy.sparse import csr_array, hstack

    gaps, layout = np.isnan(X.data), (X.indices, X.indptr)
    known = csr_array((np.where(gaps, means[X.indices], X.data), *layout), X.shape)
    flags = csr_array((gaps.astype(X.dtype), *layout), X.shape)[:, indicated]
    flags.eliminate_zeros()
    return hstack([known, flags], format="csr")


def require_width(width: int, wanted: int) -> None:
    if width != wanted:
        raise ValueError(f"X has {width} columns, but the model takes {wanted}")
