"""What the columns of some rows hold, from which their coding is chosen. Blocks' add up."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from gdcore import _checks
from gdcore._data.fields import Field, joined_error
from gdcore._data.levels import (
    Label,
    LevelIndex,
    Levels,
    is_blank,
    sorted_levels,
    twins,
    without_respellings,
)
from gdcore._data.tables import Columns
from gdcore._data.text import AS_CATEGORY, doubt_about
from gdcore._errors import warn
from gdcore._types import Array, Matrix

Missing: TypeAlias = Literal["refuse", "indicate"]
Unseen: TypeAlias = Literal["refuse", "average", "warn"]

_MOST_MEANS = 4096
_JUDGED_LEVELS = 100  # beyond which a stream's category is not judged again


class Policy(NamedTuple):
    """For missing values, and for levels that the training rows lacked."""

    missing: Missing = "refuse"
    unseen: Unseen = "refuse"
    learns: bool = False  # a model's coding takes in new levels and indicators, as in a stream

    @classmethod
    def read(cls, missing: Missing, unseen: Unseen, learns: bool = False) -> Self:
        return cls(
            _checks.choice("missing", missing, ("refuse", "indicate")),
            _checks.choice("unseen", unseen, ("refuse", "average", "warn")),
            learns,
        )

    @property
    def is_strict(self) -> bool:
        """If so, no means and no weights are needed."""
        return self.missing == self.unseen == "refuse"


@dataclass(frozen=True)
class _Category:
    levels: tuple[Label, ...]
    weights: Counter[Label | None]  # if any policy needs them
    text_rows: int  # those that are not missing, if it is text

    @classmethod
    def of(cls, column: Field, weights: Array | None, policy: Policy) -> Self:
        codes, labels, by_level = column.factors.codes, column.labels, Counter[Label | None]()
        text_rows = 0 if column.is_category else int(np.count_nonzero(codes >= 0))
        if not policy.is_strict:
            totals = np.roll(np.bincount(codes.astype(np.intp) + 1, weights, len(labels)), -1)
            for label, total in zip(labels, totals.astype(float).tolist(), strict=True):
                by_level[label] = by_level.get(label, 0) + total
        return cls(column.levels, by_level, text_rows)

    def __add__(self, other: Self) -> Self:
        """Where the blocks' levels differ, they are all those seen, sorted as pandas would."""
        same = self.levels == other.levels
        levels = self.levels if same else sorted_levels({*self.levels, *other.levels})
        return type(self)(levels, self.weights + other.weights, self.text_rows + other.text_rows)


@dataclass(frozen=True)
class Census:
    names: Sequence[Label]
    named: bool
    categories: dict[int, _Category]  # by position
    # For each column, if missing values are indicated: the weight of the rows with a value, that of
    # the others, and the weighted sum of its numbers.
    sums: Array
    errors: dict[int, TypeError] = field(default_factory=dict)  # of columns of no usable type
    has_words: bool = False

    @classmethod
    def of_table(
        cls,
        fields: Mapping[Label, Field],
        weights: Array | None,
        policy: Policy,
        known: Columns | None,
    ) -> Self:
        """If the columns are `known`, they keep their kinds."""
        categories, sums, errors = {}, np.zeros((3, len(fields))), {}
        for j, column in enumerate(fields.values()):
            if known and not known.is_empty(j):
                has_levels = known.levels[j] is not None
            else:
                has_levels = column.is_category or column.is_text
                if column.may_have_lost_marks and policy.unseen != "refuse":
                    note = f"{column.title} holds numbers as text, and is fitted as numbers"
                    warn(f"{note}. {AS_CATEGORY}")
                    has_levels = False
            try:
                if has_levels:
                    categories[j] = _Category.of(column, weights, policy)
                elif policy.missing == "indicate" or not (known or column.is_plain_number):
                    numbers = column.numbers(np.dtype(np.float64))
                    sums[:, j : j + 1] = _sums(numbers[:, None], weights)
            except TypeError as error:
                errors[j] = error
        return cls(tuple(fields), True, categories, sums, errors)

    @classmethod
    def of_matrix(cls, X: Matrix, weights: Array | None, names: Sequence[Label] = ()) -> Self:
        names, named = tuple(names) or range(X.shape[1]), bool(names)
        return cls(names, named, {}, _sums(X, weights), has_words=has_words(X))

    def __add__(self, other: Self) -> Self:
        if (self.names, self.named) != (other.names, other.named):
            raise ValueError("the blocks of X differ in their columns")
        both = self.categories.keys() & other.categories.keys()
        merged = {j: self.categories[j] + other.categories[j] for j in both}
        categories, errors = self.categories | other.categories | merged, other.errors | self.errors
        return replace(self, categories=categories, sums=self.sums + other.sums, errors=errors)

    def columns(self, policy: Policy, known: Columns | None = None) -> Columns | None:
        """The coding of these rows, or a `known` one whose averages now cover them too."""
        if known:
            return self._added_to(known, policy.learns)
        if self.has_words and not self.sums[1].any():
            return None
        self._require_usable(policy)
        count, fills = len(self.names), policy.missing == "indicate"
        empty = Columns(
            tuple(self.names),
            tuple(() if j in self.categories else None for j in range(count)),
            means=(0.0,) * count if fills else None,
            weights=None if policy.is_strict else ((),) * count,
            averages_unseen=policy.unseen != "refuse",
            named=self.named,
            counts=(0.0,) * count if fills else None,
            warns_of_unseen=policy.unseen == "warn",
        )
        return self._added_to(empty, learns=True)

    def _title(self, j: int) -> str:
        return f"column {self.names[j]!r} of X"

    def _require_usable(self, policy: Policy) -> None:
        """Where new levels are taken, a fold or a chunk is refused only on clear evidence."""
        errors: dict[int, Exception] = dict(self.errors)
        refuses = bool(errors)
        for j, category in self.categories.items():
            title, rows = self._title(j), category.text_rows
            doubt = doubt_about(
                title, category.levels if rows else (), rows, is_stream=policy.learns
            )
            if doubt:
                errors[j] = TypeError(doubt.message)
                refuses |= doubt.is_clear or policy.unseen == "refuse"
        if refuses:  # else an infinity is refused later, with its row
            for j in np.flatnonzero(~np.isfinite(self.sums[2])).tolist():
                errors[j] = TypeError(f"{self._title(j)} has an infinity")
            raise joined_error([errors[j] for j in sorted(errors)])
        for error in errors.values():
            warn(f"{error}. It is fitted as a category")

    def _added_to(self, columns: Columns, learns: bool) -> Columns:
        indexes, weights = {}, list(columns.weights or ())
        for j, category in self.categories.items():
            if not (learns or j in columns.indexes):
                continue
            index = columns.indexes.get(j, LevelIndex())
            index = indexes[j] = index.extended(
                self._new_levels(j, columns, index) if learns else ()
            )
            if weights:
                positions = index.find_all([*category.weights, None])
                totals = np.zeros(len(index) + 1)  # the last is for the labels that are no level
                totals[: len(weights[j])] = weights[j]
                np.add.at(totals, positions, [*category.weights.values(), self.sums[1, j]])
                weights[j] = totals[:-1]
        changes = self._new_numbers(columns) if learns else {}
        return columns.extended(indexes, weights=columns.weights and tuple(weights), **changes)

    def _new_levels(self, j: int, columns: Columns, known: LevelIndex) -> Levels:
        category = self.categories[j]
        labels: list[Label | None] = list(
            without_respellings(category.levels) if category.text_rows else category.levels
        )
        if known and not columns.averages_unseen:
            labels = []
        if columns.means is not None:
            blanks = [label for label in category.levels if is_blank(label)]
            gaps = self.sums[1, j] + sum(category.weights[label] for label in (None, *blanks))
            labels = [label for label in labels if not is_blank(label)] if blanks else labels
            labels += [None] * bool(gaps or j in columns.indicated)
        new = tuple(itertools.compress(labels, (known.find_all(labels) < 0).tolist()))
        if category.text_rows and new:
            self._judge_levels(j, known, new)
        return new

    def _judge_levels(self, j: int, known: LevelIndex, new: Levels) -> None:
        pairs = twins(new)
        if known:
            found = ((known.twin(label), label) for label in new)
            pairs += [(str(known[at]), str(label)) for at, label in found if at >= 0]
        if 0 < len(known) < _JUDGED_LEVELS:  # a first chunk may have hidden numbers as text
            before, doubt = (
                doubt_about(self._title(j), levels, 2**62, is_stream=True)
                for levels in ([*known], [*known, *new])
            )
            if doubt and doubt.is_clear and before and not before.is_clear:
                raise TypeError(doubt.message)
        if pairs:
            warn(
                f"{self._title(j)} has levels that differ only by case or outer spaces, such as "
                f"{pairs[0][0]!r} and {pairs[0][1]!r}, and each is fitted by itself. Spell them "
                "alike if they are the same; if they are not, make the column a category"
            )

    def _new_numbers(self, columns: Columns) -> dict[str, Any]:
        """A mean that has stood in for a gap stays, since the indicator was learned beside it."""
        if columns.means is None:
            return {}
        present, absent, total = self.sums
        indicated = dict.fromkeys([*columns.indicated, *absent.nonzero()[0].tolist()])
        changes: dict[str, Any] = {
            "indicated": tuple(j for j in indicated if j not in self.categories)
        }
        if columns.counts is None:
            return changes
        means, counts = np.array((columns.means, columns.counts), float)
        moves = present > 0
        for j in columns.indicated:
            moves[j] &= not counts[j]
        counts += present
        with np.errstate(all="ignore"):
            np.add(means, (total - present * means) / counts, means, where=moves)
        return changes | {"means": tuple(means.tolist()), "counts": tuple(counts.tolist())}


def has_words(X: Matrix) -> bool:
    """Such a matrix, of words or hashes, keeps no means unless it has gaps."""
    return not isinstance(X, np.ndarray) and X.shape[1] > _MOST_MEANS


def _sums(X: Matrix, weights: Array | None) -> Array:
    """As `Census.sums`. A column with an infinity has a sum that is not finite."""
    weights = np.ones(X.shape[0]) if weights is None else weights
    with np.errstate(all="ignore"):
        absent, total = (_dense_sums if isinstance(X, np.ndarray) else _sparse_sums)(X, weights)
    present = weights.sum() - absent
    return np.array([present * (present > 1e-12 * absent), absent, total])


def _dense_sums(X: Array, weights: Array) -> tuple[Array, Array]:
    absent, total = np.zeros(X.shape[1]), np.einsum("i,ij->j", weights, X)
    if (with_gaps := np.isnan(total).nonzero()[0]).size:
        total[with_gaps], step = 0, 2**16 // len(with_gaps) + 1
        for start in range(0, len(X), step):  # in blocks, so that X is never copied whole
            block, shares = X[start : start + step, with_gaps], weights[start : start + step]
            gaps = np.isnan(block)
            absent[with_gaps] += np.einsum("i,ij->j", shares, gaps)
            total[with_gaps] += np.einsum("i,ij->j", shares, np.where(gaps, 0, block))
    return absent, total


def _sparse_sums(X: Matrix, weights: Array) -> tuple[Array, Array]:
    if not (gaps := np.isnan(X.data)).any():
        return np.zeros(X.shape[1]), weights @ X
    absent, total = (
        weights @ type(X)((values, X.indices, X.indptr), X.shape)
        for values in (gaps, np.where(gaps, 0, X.data))
    )
    return absent, total
