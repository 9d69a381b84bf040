"""What the columns of some rows hold, from which their coding is chosen. Blocks' add up."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np

from gdcore import _checks
from gdcore._data.fields import Field
from gdcore._data.tables import Columns, Label, Levels, sorted_levels
from gdcore._data.text import require_categories
from gdcore._errors import warn
from gdcore._types import Array, Matrix

Missing: TypeAlias = Literal["refuse", "indicate"]
Unseen: TypeAlias = Literal["refuse", "average"]


class Policy(NamedTuple):
    """For missing values, and for levels that the training rows lacked."""

    indicates_missing: bool = False
    averages_unseen: bool = False

    @classmethod
    def read(cls, missing: Missing, unseen: Unseen) -> Self:
        return cls(
            _checks.choice("missing", missing, ("refuse", "indicate")) == "indicate",
            _checks.choice("unseen", unseen, ("refuse", "average")) == "average",
        )


@dataclass(frozen=True)
class _Category:
    levels: tuple[Label, ...]
    weights: Counter[Label | None]  # if any policy needs them
    text_rows: int  # those that are not missing, if it is text

    def __add__(self, other: Self) -> Self:
        """Where the blocks' levels differ, they are all those seen, sorted as pandas would."""
        same = self.levels == other.levels
        levels = self.levels if same else sorted_levels({*self.levels, *other.levels})
        return type(self)(levels, self.weights + other.weights, self.text_rows + other.text_rows)


@dataclass(frozen=True)
class Census:
    names: tuple[Label, ...]
    named: bool
    categories: dict[int, _Category]  # by position
    # For each column, if missing values are indicated: the weight of the rows with a value, that of
    # the others, and the weighted sum of its numbers.
    sums: Array

    @classmethod
    def of_table(cls, fields: Mapping[Label, Field], weights: Array | None, policy: Policy) -> Self:
        categories, sums = {}, np.zeros((3, len(fields)))
        for j, field in enumerate(fields.values()):
            if field.is_category or field.is_text:
                by_level = level_weights(field, weights) if any(policy) else Counter()
                text_rows = 0 if field.is_category else np.count_nonzero(field.factors.codes >= 0)
                categories[j] = _Category(field.levels, by_level, int(text_rows))
                sums[1, j] = by_level[None]
            elif policy.indicates_missing:
                numbers = field.numbers(np.dtype(np.float64))
                sums[:, j : j + 1] = _dense_sums(numbers[:, None], weights)
        return cls(tuple(fields), True, categories, sums)

    @classmethod
    def of_matrix(cls, X: Matrix, weights: Array | None) -> Self:
        sums = _dense_sums(X, weights) if isinstance(X, np.ndarray) else _sparse_sums(X, weights)
        return cls(tuple(range(X.shape[1])), False, {}, sums)

    def __add__(self, other: Self) -> Self:
        if (self.names, self.named) != (other.names, other.named):
            raise ValueError("the blocks of X differ in their columns")
        both = self.categories.keys() & other.categories.keys()
        merged = {j: self.categories[j] + other.categories[j] for j in both}
        categories = self.categories | other.categories | merged
        return replace(self, categories=categories, sums=self.sums + other.sums)

    def columns(self, policy: Policy) -> Columns:
        if index := [name for name in self.names if str(name).startswith("__index_level_")]:
            warn(
                f"column {index[0]!r} of X is a row index that pandas left in the table, and is "
                "fitted as a feature; drop it, or write the table without its index",
                UserWarning,
            )
        present, absent, total = self.sums
        has_gaps = (absent > 0) & policy.indicates_missing
        levels: list[Levels | None] = [None] * len(self.names)
        weights: list[tuple[float, ...]] = [()] * len(self.names)
        for j, category in self.categories.items():
            if category.text_rows:
                title = f"column {self.names[j]!r} of X"
                require_categories(title, category.levels, category.text_rows)
            levels[j] = its_levels = (*category.levels, None) if has_gaps[j] else category.levels
            if any(policy):
                by_level = {**category.weights, None: float(absent[j])}
                weights[j] = tuple(by_level.get(level, 0.0) for level in its_levels)
            has_gaps[j] = False
        means = np.divide(total, present, np.zeros(len(total)), where=present > 0)
        return Columns(
            self.names,
            tuple(levels),
            means=tuple(means.tolist()) if policy.indicates_missing else None,
            indicated=tuple(np.flatnonzero(has_gaps).tolist()),
            weights=tuple(weights) if any(policy) else None,
            averages_unseen=policy.averages_unseen,
            named=self.named,
        )


def level_weights(field: Field, weights: Array | None) -> Counter[Label | None]:
    labels, counter = field.labels, Counter[Label | None]()
    totals = np.bincount(field.factors.codes.astype(np.intp) % len(labels), weights, len(labels))
    for label, total in zip(labels, totals.astype(float).tolist(), strict=True):
        counter[label] += total
    return counter


def added_weights(columns: Columns, fields: Mapping[Label, Field], weights: Array | None) -> Array:
    """The weight that more rows give to each level of these columns, end to end."""
    added: list[Array] = [np.empty(0)]
    for j, (name, span) in enumerate(columns.spans.items()):
        if columns.levels[j] and name in fields:
            by_label = level_weights(fields[name], weights)
            places, totals = np.array(columns.places(j, list(by_label))), list(by_label.values())
            # An unknown label's place of -1 falls before the span.
            added.append(np.bincount(places + 1, totals, span.stop + 1)[span.start + 1 :])
    return np.concatenate(added)


def after_rows(columns: Columns, added: Array) -> Columns:
    """The same coding, whose average over the training rows now covers those too."""
    if columns.weights is None or len(added) != sum(map(len, columns.weights)):
        return columns
    more = iter(added.tolist())
    weights = tuple(tuple(weight + next(more) for weight in its) for its in columns.weights)
    return replace(columns, weights=weights)


def _dense_sums(X: Array, weights: Array | None) -> Array:
    sums, step = np.zeros((3, X.shape[1])), max(2**16 // max(X.shape[1], 1), 1)
    for start in range(0, len(X), step):  # in blocks, so that X is never copied whole
        block = X[start : start + step].astype(np.float64)
        shares = (
            np.ones((len(block), 1)) if weights is None else weights[start : start + step, None]
        )
        gaps = ~np.isfinite(block)  # an infinity is refused later, with its place
        block[gaps] = 0
        sums += [(each * shares).sum(axis=0) for each in (~gaps, gaps, block)]
    return sums


def _sparse_sums(X: Matrix, weights: Array | None) -> Array:
    weights = np.ones(X.shape[0]) if weights is None else weights
    by_entry, gaps = np.repeat(weights, np.diff(X.indptr)), ~np.isfinite(X.data)
    absent = np.bincount(X.indices, by_entry * gaps, X.shape[1])
    total = np.bincount(X.indices, by_entry * np.where(gaps, 0, X.data), X.shape[1])
    return np.array([weights.sum() - absent, absent, total])
