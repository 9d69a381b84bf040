"""Text that should not become a category. Casting a column to one overrules these tests."""

import re
from collections.abc import Sequence

_AS_CATEGORY = 'If it is a category, make it one, as by .astype("category") in pandas'

_NO_VALUE = {
    "",
    "-",
    "--",
    ".",
    "?",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "none",
    "null",
    "missing",
    "unknown",
}
_NUMBER = r"[-+(]?[$€£¥]? ?[-+]?(\d[\d,.' _]*|\.\d+)(e[-+]?\d+)? ?[%$€£¥]?\)?|[-+]?inf(inity)?"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_TIME = r"\d\d?:\d\d(:\d\d(\.\d+)?)? ?([ap]m)? ?(z|utc|[-+]\d\d:?\d\d)?"
_DAY = (
    r"\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d|\d{4})"
    rf"|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH}\.? \d\d?,? \d{{4}}"
)
_DATE = rf"({_DAY})([t ]{_TIME})?|{_TIME}"

_SAMPLE = 1000  # of the levels
_NEARLY_ALL = 0.9  # which leaves room for typing errors
# Free text has several words and seldom repeats. So does a short table's column of labels, though.
_WORDS, _LONG_WORDS, _LEAST_SENTENCES, _LEAST_IDENTIFIERS = 3, 6, 20, 100


def require_categories(title: str, levels: Sequence[object], rows: int) -> None:
    """`rows` counts those that are not missing."""
    sample = (str(level).strip() for level in levels[:: len(levels) // _SAMPLE + 1])
    texts = [text for text in sample if text.lower() not in _NO_VALUE]
    if not texts:
        return
    if example := _nearly_all(_DATE, texts):
        raise dates_error(title, repr(example))
    if example := _nearly_all(_NUMBER, texts):
        raise TypeError(
            f"{title} holds numbers as text, such as {example!r}. Make it numeric, as by "
            f'pandas.to_numeric(errors="coerce"). {_AS_CATEGORY}'
        )
    words = sum(len(text.split()) for text in texts) / len(texts)
    enough = len(levels) >= _LEAST_SENTENCES or words >= _LONG_WORDS
    is_prose = words >= _WORDS and len(levels) > rows / 2 and enough
    if is_prose or (len(levels) >= _LEAST_IDENTIFIERS and len(levels) > _NEARLY_ALL * rows):
        raise TypeError(
            f"{title} looks like free text or an identifier: it has {len(levels):,} different "
            f"values in {rows:,} rows, such as {texts[0]!r:.60}. Drop it, or make features of it, "
            f"as with scikit-learn's HashingVectorizer. {_AS_CATEGORY}"
        )


def dates_error(title: str, example: str) -> TypeError:
    return TypeError(
        f"{title} holds dates or times ({example}). Make it numeric, such as the days since a "
        f"start, or take parts of it, such as the month. {_AS_CATEGORY}"
    )


def _nearly_all(pattern: str, texts: Sequence[str]) -> str | None:
    """An example, if they match."""
    matches = list(filter(re.compile(pattern, re.IGNORECASE).fullmatch, texts))
    return matches[0] if len(matches) >= _NEARLY_ALL * len(texts) else None
