"""`Summary`, and its forms as text, HTML and a DataFrame."""

import html
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gdcore._types import Array

if TYPE_CHECKING:
    from pandas import DataFrame

_COLUMNS = "coef", "errors", "p", "low", "high"
_LINE = 100  # the width to which notes are wrapped


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """What `summary` returns. It prints as a table, in a terminal or a notebook.

    Attributes
    ----------
    names : array of str
        As in ``"age"``, ``"colour=red"`` and, last, ``"intercept"``. An array's columns are
        ``"x0"`` and so on. With several outputs, each has its run of names, as in ``"2: age"``.
    coef, errors : arrays
        The estimates, and their standard errors. NaN marks a column that others determine.
    p : array
        Two-sided, for a coefficient of zero.
    low, high : arrays
        The ends of the intervals, whose coverage is `level`.
    deviance : float
        Twice the weighted sum of the rows' losses above those of a perfect fit, without a penalty.
    level : float
    notes : tuple of str
        The kind of errors, the base levels, and anything that limits the table's meaning.
    """

    names: Array
    coef: Array
    errors: Array
    p: Array
    low: Array
    high: Array
    deviance: float
    level: float
    notes: tuple[str, ...]
    _subject: str  # the loss and the number of rows

    def to_frame(self) -> "DataFrame":
        """A pandas DataFrame of `coef`, `errors`, `p`, `low` and `high`, indexed by `names`."""
        import pandas as pd

        return pd.DataFrame(self._numbers.T, self.names.tolist(), list(_COLUMNS))

    @classmethod
    def _joined(cls, tables: Sequence[Self], labels: Array | None) -> Self:
        """One table of several models of the same rows. Without `labels` they are numbered."""
        pairs = list(zip(range(len(tables)) if labels is None else labels, tables, strict=True))
        shared = [note for note in tables[0].notes if all(note in each.notes for each in tables)]
        own = [f"{k}: {note}" for k, each in pairs for note in each.notes if note not in shared]
        numbers: dict[str, Any] = {k: np.hstack([getattr(t, k) for t in tables]) for k in _COLUMNS}
        return replace(
            tables[0],
            names=np.array([f"{label}: {name}" for label, each in pairs for name in each.names]),
            **numbers,
            deviance=sum(each.deviance for each in tables),
            notes=(*shared, *own),
        )

    @property
    def _numbers(self) -> Array:
        return np.array([getattr(self, name) for name in _COLUMNS])

    @property
    def _title(self) -> str:
        return f"{self._subject}, deviance {self.deviance:,.8g}"

    def __repr__(self) -> str:
        rows = [[_printable(name), *numbers] for name, *numbers in self._cells()]
        first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = [
            "  ".join([name.ljust(first), *map(str.rjust, numbers, others)])
            for name, *numbers in rows
        ]
        notes = [textwrap.fill(_printable(note), _LINE) for note in self.notes]
        return "\n".join([self._title, "", *lines, "", *notes])

    def _repr_html_(self) -> str:
        head, *body = ([html.escape(cell) for cell in row] for row in self._cells())
        lines = [
            # These classes keep a notebook from reading the text between two $ signs as a formula.
            '<div class="tex2jax_ignore mathjax_ignore"><table>',
            f"<caption>{html.escape(self._title)}</caption>",
            f"<thead><tr><th>{'</th><th>'.join(head)}</th></tr></thead><tbody>",
            *(f"<tr><th>{name}</th><td>{'</td><td>'.join(rest)}</td></tr>" for name, *rest in body),
            "</tbody></table>",
            *(f"<p>{html.escape(note)}</p>" for note in self.notes),
            "</div>",
        ]
        return "\n".join(lines)

    def _cells(self) -> list[list[str]]:
        tail = 50 * (1 - self.level)
        return [["", "coef", "error", "p", f"{tail:g}%", f"{100 - tail:g}%"]] + [
            [str(name), f"{coef:.5g}", f"{error:.4g}", f"{p:.3g}", f"{low:.5g}", f"{high:.5g}"]
            for name, coef, error, p, low, high in zip(self.names, *self._numbers, strict=True)
        ]


def labelled(labels: Array, names: Array) -> Array:
    """A run of the names for each label."""
    return np.char.add(np.char.add(labels.astype(str), ": ")[:, None], names).ravel()


def _printable(text: str) -> str:
    """A line break or a terminal's control code in a name is shown, and not obeyed."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
