"""A model as the flat bytes that the C library reads. docs/export.md has the format."""

import enum
import itertools
import math
import struct
import zlib
from collections.abc import Iterator, Sequence

import numpy as np

from gdcore._data.levels import Label
from gdcore._data.tables import Columns
from gdcore._objectives.layers import ACTIVATIONS, Layers
from gdcore.losses import _Loss

_MAGIC = b"GDMODEL\n"
_SOFTMAX_LINK = 4
_MOST_UNITS = 32768  # in two consecutive layers, which prediction holds on the stack


class _Flags(enum.IntFlag):
    HAS_OFFSET = 1
    HAS_FEATURES = 2
    TAKES_MISSING = 4
    TAKES_UNSEEN = 8
    HAS_CLASSES = 16  # since version 2


class _Kind(enum.IntEnum):
    NUMBER = 0
    LEVEL = 1
    MISSING = 2


def encode(
    layers: Layers,
    loss: _Loss,
    labels: Sequence[Label] | None,
    has_offset: bool,
    columns: Columns | None,
) -> bytes:
    units = [len(coef) for coef in layers.coefs]
    if (most := max(map(sum, itertools.pairwise([0, *units])))) > _MOST_UNITS:
        raise ValueError(
            f"the C library takes at most {_MOST_UNITS:,} units in a layer and the next together, "
            f"but this model has {most:,}"
        )
    arrays = list(itertools.chain(*zip(layers.coefs, layers.intercepts, strict=True)))
    if not all(np.isfinite(array).all() for array in arrays):
        raise ValueError("the model has a weight that is not finite")
    numbers = _numbers(labels or (0, 1))
    # The header has room for two numbers. A file that needs no more stays readable as version 1.
    lists_classes = labels is not None and (len(labels) > 2 or numbers != list(labels))
    flags = _Flags.HAS_OFFSET * has_offset | _Flags.HAS_CLASSES * lists_classes
    if columns:
        flags |= _Flags.HAS_FEATURES | _Flags.TAKES_MISSING * (columns.means is not None)
        flags |= _Flags.TAKES_UNSEEN * bool(columns.averages_unseen)
    header = struct.pack(
        f"<8s4I2dq{len(units) + 1}q",
        _MAGIC,
        2 if lists_classes else 1,
        flags,
        _SOFTMAX_LINK if loss._multiclass else loss._link.value,
        list(ACTIVATIONS).index(layers.activation or "relu"),
        *numbers[:2],
        len(units),
        layers.coefs[0].shape[1],
        *units,
    )
    parts = [header, *(array.astype("<f8", copy=False).tobytes() for array in arrays)]
    if labels and lists_classes:
        parts.append(np.array(numbers, "<f8").tobytes())
    if columns:
        parts += _encode_features(columns)
    if labels and lists_classes:
        parts += (_text("class", str(label)) for label in labels)
    content = b"".join(parts)
    return content + struct.pack("<I", zlib.crc32(content))


def _numbers(labels: Sequence[Label]) -> list[float]:
    """What C predicts for each class: its label if float64 holds them all, and else its index."""
    are_numbers = all(not isinstance(each, str) and float(each) == each for each in labels)
    return list(map(float, labels if are_numbers else range(len(labels))))


def _text(kind: str, text: str) -> bytes:
    if "\0" in text:
        raise ValueError(f"the {kind} {text!r} has a null character, which ends a C string")
    return f"{text}\0".encode()


def _encode_features(columns: Columns) -> Iterator[bytes]:
    features = list(_features(columns))
    yield np.array([fill for *_, fill in features], "<f8").tobytes()
    yield bytes(kind for kind, *_ in features)
    seen = set()
    for name, (kind, column, level, _) in zip(columns.coded_names, features, strict=True):
        if (kind, column, level) in seen:  # such as the levels 1 and "1"
            raise ValueError(f"two features would both be named {name!r} in C")
        seen.add((kind, column, level))
        yield from (_text("feature", text) for text in (name, column, level))


def _features(columns: Columns) -> Iterator[tuple[_Kind, str, str, float]]:
    """The kind, column, level and fill of each coded column."""
    names = [str(name) if columns.named else f"x{name}" for name in columns.names]
    for j, (name, levels) in enumerate(zip(names, columns.levels, strict=True)):
        if levels is None:
            yield _Kind.NUMBER, name, "", columns.means[j] if columns.means else math.nan
            continue
        weights = columns.weights[j] if columns.weights else [0.0] * len(levels)
        total = sum(weights) or math.nan
        for level, weight in zip(levels, weights, strict=True):
            kind, text = (_Kind.MISSING, "") if level is None else (_Kind.LEVEL, str(level))
            yield kind, name, text, weight / total
    for j in columns.indicated:
        yield _Kind.MISSING, names[j], "", math.nan
