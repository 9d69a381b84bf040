"""A user's array, in any layout, as the C-ordered real array that the kernels step."""

import functools
import itertools
import math
from dataclasses import dataclass
from types import EllipsisType

import numpy as np
from numpy.typing import ArrayLike

from gdcore._binding.stepper import SelectedRows
from gdcore._data.state import state_array
from gdcore._optimizer.owners import location, view_of
from gdcore._rules import FirstOrderRule
from gdcore._types import Array

_INDEX = np.dtype(np.int64)


@dataclass(frozen=True, eq=False)
class Rows:
    """The gradient of some rows of an array, as of an embedding table.

    `Optimizer.step` updates only these rows and their state. Repeated indices are summed first.

    Parameters
    ----------
    index : array of int
        Positions along the first axis, from 0.
    values : array
        Their gradients, of shape ``index.shape + table.shape[1:]``.

    Examples
    --------
    >>> table = np.zeros((3, 1))
    >>> gd.Optimizer(table, gd.SGD(1.0)).step(gd.Rows([2, 2], [[1.0], [3.0]]))
    >>> table.ravel()
    array([ 0.,  0., -4.])
    """

    index: ArrayLike
    values: ArrayLike


class Parameter:
    """`memory` is the user's own where some order of the axes is contiguous, and else a copy."""

    def __init__(self, name: str, given: object) -> None:
        self.name, self.given = name, given
        self.array = array = _writable_view(name, given)
        self.foreign = not isinstance(given, np.ndarray)  # NumPy never moves what a view shows
        self._location = location(name, given)
        self._dtype = array.dtype.newbyteorder("=")
        self._axes = list(range(array.ndim))
        if not array.flags.c_contiguous:
            self._axes.sort(key=lambda axis: -abs(array.strides[axis]))
        self._ordered = array.transpose(self._axes)
        self.copied = not (self._ordered.flags.carray and array.dtype.isnative)
        self._stepped = np.empty(self._ordered.shape, self._dtype) if self.copied else self._ordered
        self.memory = _as_real(self._stepped)
        self.plain = array.flags.c_contiguous and array.dtype.kind == "f" and not self.copied
        self._converted: Array | None = None

    def moved(self) -> bool:
        """Whether the owner has changed the memory, type or layout, so that `array` is stale."""
        return self.foreign and location(self.name, self.given) != self._location

    def followed(self) -> "Parameter":
        """The same parameter, where it lies now."""
        new = Parameter(self.name, self.given)
        if (new.array.shape, new._dtype.kind) != (self.array.shape, self._dtype.kind):
            raise ValueError(
                f"{self.name} was {self._dtype} of shape {self.array.shape}, and is now "
                f"{new._dtype} of shape {new.array.shape}; make a new Optimizer"
            )
        return new

    def state_bytes(self, rule: FirstOrderRule) -> int:
        types = rule._slots(self.memory.dtype).values()
        return self.memory.size * sum(dtype.itemsize for dtype in types)

    def new_slots(self, rule: FirstOrderRule) -> dict[str, Array]:
        return {
            name: state_array(self.memory.size, dtype, i).reshape(self.memory.shape)
            for i, (name, dtype) in enumerate(rule._slots(self.memory.dtype).items())
        }

    def take_over(
        self, old: "Parameter", rule: FirstOrderRule, slots: dict[str, Array]
    ) -> dict[str, Array]:
        """The state of `old`, in this parameter's type and layout."""
        if (self._dtype, self._axes) == (old._dtype, old._axes):
            return slots
        own = self.new_slots(rule)
        for name, slot in own.items():
            self.shaped(slot)[...] = old.shaped(slots[name])
        return own

    def shaped(self, slot: Array) -> Array:
        """A view of an array laid out like `memory`, in the user's shape, and complex if it is."""
        if self._dtype.kind == "c":
            slot = slot.reshape(-1).view(f"c{2 * slot.itemsize}")
        return slot.reshape(self._ordered.shape).transpose(np.argsort(self._axes))

    def gradient(self, name: str, given: object) -> Array:
        """The gradient laid out like `memory`, and not copied if it already is."""
        gradient = self.numbers(name, given, self.array.shape).transpose(self._axes)
        if gradient.dtype == self._dtype and gradient.flags.c_contiguous:
            return _as_real(gradient)
        return self._buffered(gradient)

    def detach(self, gradient: Array) -> Array:
        """A private copy of a gradient laid out like `memory`."""
        return self._buffered(gradient.reshape(-1).view(self._dtype).reshape(self._ordered.shape))

    def _buffered(self, gradient: Array) -> Array:
        if self._converted is None:  # kept, so that later steps allocate nothing
            self._converted = np.empty(self._ordered.shape, self._dtype)
        np.copyto(self._converted, gradient, casting="unsafe")
        return _as_real(self._converted)

    def rows(self, name: str, given: Rows) -> SelectedRows:
        index = view_of(f"{name}.index", given.index)
        if index.size and index.dtype.kind not in "iu":
            raise TypeError(f"{name}.index must hold integers, not {index.dtype}")
        if not self.array.ndim:
            raise ValueError(f"{name} is Rows, but {self.name} has no axes")
        row_shape = self.array.shape[1:]
        values = self.numbers(f"{name}.values", given.values, index.shape + row_shape)
        values = values.reshape(index.size, *row_shape).transpose(self._axes)
        return SelectedRows(
            _contiguous(index, _INDEX).reshape(-1),
            _as_real(_contiguous(values, self._dtype)),
            *self._around_rows,
        )

    @functools.cached_property
    def _around_rows(self) -> tuple[int, int, int]:
        """`memory` as three axes, of which the middle one is the user's first."""
        axis, shape = self._axes.index(0), self.memory.shape
        return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])

    def copy_in(self, gradient: object) -> None:
        where = self._touched(gradient)
        self._stepped[where] = self._ordered[where]

    def copy_out(self, gradient: object) -> None:
        where = self._touched(gradient)
        self._ordered[where] = self._stepped[where]

    def _touched(self, gradient: object) -> EllipsisType | tuple[slice | Array, ...]:
        if not isinstance(gradient, Rows):
            return ...
        index = view_of("index", gradient.index).astype(np.int64).reshape(-1)
        return (*[slice(None)] * self._axes.index(0), index)

    def numbers(self, name: str, given: object, shape: tuple[int, ...]) -> Array:
        array = view_of(name, given)
        if array.dtype.kind not in "biuf" + self._dtype.kind:
            raise TypeError(f"{name} has dtype {array.dtype}, but {self.name} has {self._dtype}")
        if array.shape != shape and (array.size or math.prod(shape)):
            raise ValueError(f"{name} has shape {array.shape}, but {self.name} needs {shape}")
        return array.reshape(shape)


def _contiguous(array: Array, dtype: np.dtype[np.generic]) -> Array:
    return (
        array if array.dtype == dtype and array.flags.carray else np.array(array, dtype, order="C")
    )


def _as_real(array: Array) -> Array:
    return array[..., None].view(array.real.dtype) if array.dtype.kind == "c" else array


def _writable_view(name: str, given: object) -> Array:
    array = view_of(name, given)
    if array.dtype.char not in "fdFD":
        raise TypeError(f"{name} must be float32, float64 or their complex, not {array.dtype}")
    # Whatever has no memory of its own to expose is copied anew by each conversion.
    if array.size and _extent(view_of(name, given)) != _extent(array):
        raise TypeError(f"{name} is a {type(given).__name__}, which cannot be updated in place")
    if not array.flags.writeable:
        raise ValueError(f"{name} is read-only")
    reach = array.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if array.size and length > 1 and stride < reach:
            raise ValueError(f"{name} overlaps itself in memory")
        reach += stride * (length - 1)
    return array


def _extent(array: Array) -> tuple[int, int]:
    start = array.__array_interface__["data"][0]
    spans = [stride * (n - 1) for stride, n in zip(array.strides, array.shape, strict=True)]
    return (
        start + sum(span for span in spans if span < 0),
        start + sum(span for span in spans if span > 0) + array.itemsize,
    )


def refuse_overlap(parameters: list[Parameter]) -> None:
    placed = sorted(((_extent(p.array), p) for p in parameters), key=lambda pair: pair[0])
    for i, ((_, end), parameter) in enumerate(placed):
        for (start, _), other in itertools.islice(placed, i + 1, None):
            if start >= end:
                break
            if np.shares_memory(parameter.array, other.array):
                raise ValueError(f"{parameter.name} and {other.name} overlap in memory")
