"""A model as the flat bytes that the C library reads. docs/export.md has the format."""

import enum
import itertools
import math
import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gdcore._data.levels import Label
from gdcore._data.tables import Columns
from gdcore._types import Array
from gdcore.losses import _Loss

_MAGIC = b"GDMODEL\n"
_SOFTMAX_LINK = 4
_ACTIVATIONS = "relu", "tanh", "logistic"
_MOST_UNITS = 32768  # in two consecutive layers, which prediction holds on the stack


class Layers(NamedTuple):
    """A model's parameters. A linear model has one layer."""

    coefs: Sequence[Array]  # each of shape (units, inputs)
    intercepts: Sequence[Array]
    activation: str = "relu"  # after each layer but the last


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


class _Feature(NamedTuple):
    kind: _Kind
    column: str
    level: str
    fill: float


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
    header = struct.pack(
        f"<8s4I2dq{len(units) + 1}q",
        _MAGIC,
        2 if lists_classes else 1,
        _flags(has_offset, columns) | _Flags.HAS_CLASSES * lists_classes,
        _SOFTMAX_LINK if loss._multiclass else loss._link.value,
        _ACTIVATIONS.index(layers.activation),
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
    yield np.array([each.fill for each in features], "<f8").tobytes()
    yield bytes(each.kind for each in features)
    seen = set()
    for name, (kind, column, level, _) in zip(columns.coded_names, features, strict=True):
        if (kind, column, level) in seen:  # such as the levels 1 and "1"
            raise ValueError(f"two features would both be named {name!r} in C")
        seen.add((kind, column, level))
        yield from (_text("feature", text) for text in (name, column, level))


def _features(columns: Columns) -> Iterator[_Feature]:
    """In the order of the coded columns."""
    names = [str(name) if columns.named else f"x{name}" for name in columns.names]
    for j, (name, levels) in enumerate(zip(names, columns.levels, strict=True)):
        if levels is None:
            yield _Feature(_Kind.NUMBER, name, "", columns.means[j] if columns.means else math.nan)
            continue
        weights = columns.weights[j] if columns.weights else [0.0] * len(levels)
        total = sum(weights) or math.nan
        for level, weight in zip(levels, weights, strict=True):
            kind, text = (_Kind.MISSING, "") if level is None else (_Kind.LEVEL, str(level))
            yield _Feature(kind, name, text, weight / total)
    for j in columns.indicated:
        yield _Feature(_Kind.MISSING, names[j], "", math.nan)


def _flags(has_offset: bool, columns: Columns | None) -> _Flags:
    flags = _Flags.HAS_OFFSET if has_offset else _Flags(0)
    if columns:
        flags |= _Flags.HAS_FEATURES
        if columns.means is not None:
            flags |= _Flags.TAKES_MISSING
        if columns.averages_unseen:
            flags |= _Flags.TAKES_UNSEEN
    return flags
