"""A user's array, in any layout, as the C-ordered real array that the kernels step."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import EllipsisType

import numpy as np

from gdcore._binding.stepper import SelectedRows, Stepper
from gdcore._optimizer.formats import HALVES, is_bfloat16, name_of, widened
from gdcore._optimizer.owners import location, view_of
from gdcore._types import Array, Data, DType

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

    index: Data
    values: Data


class Parameter:
    """`memory` is the user's own where some order of the axes is contiguous, and else a copy."""

    def __init__(self, name: str, given: object) -> None:
        self.name, self.given = name, given
        self.array = array = _writable_view(name, given)
        self.foreign = not isinstance(given, np.ndarray)  # NumPy never moves what a view shows
        self._location = location(name, given)
        self._dtype = array.dtype.newbyteorder("=")
        self.axes = list(range(array.ndim))
        if not array.flags.c_contiguous:
            self.axes.sort(key=lambda axis: -abs(array.strides[axis]))
        self._ordered = array.transpose(self.axes)
        self.copied = not (self._ordered.flags.carray and array.dtype.isnative)
        self._stepped = np.empty(self._ordered.shape, self._dtype) if self.copied else self._ordered
        self.memory = _as_real(self._stepped)
        self._computed = np.dtype(np.float32) if self._dtype in HALVES else self._dtype
        self.real: DType = np.finfo(self._computed).dtype  # of the arithmetic
        self._is_complex = self._dtype.kind == "c"
        self.plain = array.flags.c_contiguous and not (self._is_complex or self.copied)
        self._converted: Array | None = None

    def moved(self) -> bool:
        """Whether the owner has changed the memory, type or layout, so that `array` is stale."""
        return self.foreign and location(self.name, self.given) != self._location

    def followed(self) -> "Parameter":
        """The same parameter, where it lies now."""
        new = Parameter(self.name, self.given)
        if (new.array.shape, new._is_complex) != (self.array.shape, self._is_complex):
            raise ValueError(
                f"{self.name} was {name_of(self._dtype)} of shape {self.array.shape}, and is now "
                f"{name_of(new._dtype)} of shape {new.array.shape}; make a new Optimizer"
            )
        return new

    def shaped(self, slot: Array, axes: list[int] | None = None) -> Array:
        """A view of an array laid out like `memory`, in the user's shape, and complex if it is.

        With `axes`, the array is laid out as it would be under that order of the axes.
        """
        axes = axes or self.axes
        if self._is_complex:
            slot = slot.reshape(-1).view(f"c{2 * slot.itemsize}")
        return slot.reshape([self.array.shape[axis] for axis in axes]).transpose(np.argsort(axes))

    def gradient(self, name: str, given: object) -> Array:
        """The gradient laid out like `memory`, and not copied if the kernels can read it."""
        gradient = self.numbers(name, given, self.array.shape).transpose(self.axes)
        dtype = gradient.dtype.newbyteorder("=")
        if self._is_complex or dtype not in HALVES:
            gradient, dtype = widened(gradient), self._computed
        if gradient.dtype == dtype and gradient.flags.c_contiguous:
            return _as_real(gradient)
        return self._buffered(gradient, dtype)

    def detach(self, gradient: Array) -> Array:
        """A private copy of what `gradient` returned."""
        dtype = self._dtype if self._is_complex else gradient.dtype
        return self._buffered(gradient.reshape(-1).view(dtype).reshape(self._ordered.shape), dtype)

    def _buffered(self, gradient: Array, dtype: DType) -> Array:
        # The buffer is kept, so that later steps allocate nothing.
        if self._converted is None or self._converted.dtype != dtype:
            self._converted = np.empty(self._ordered.shape, dtype)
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
        values = values.reshape(index.size, *row_shape).transpose(self.axes)
        return SelectedRows(
            _contiguous(index, _INDEX).reshape(-1),
            _as_real(_contiguous(widened(values), self._computed)),
            *self._around_rows,
        )

    @functools.cached_property
    def _around_rows(self) -> tuple[int, int, int]:
        """`memory` as three axes, of which the middle one is the user's first."""
        axis, shape = self.axes.index(0), self.memory.shape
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
        return (*[slice(None)] * self.axes.index(0), index)

    def numbers(self, name: str, given: object, shape: tuple[int, ...]) -> Array:
        array = view_of(name, given)
        if not (array.dtype.kind in "biuf" + self._computed.kind or is_bfloat16(array.dtype)):
            own = name_of(self._dtype)
            raise TypeError(f"{name} has dtype {array.dtype}, but {self.name} has {own}")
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
    if not (array.dtype.char in "efdFD" or is_bfloat16(array.dtype)):
        raise TypeError(
            f"{name} must be float32, float64, their complex or bfloat16, not {array.dtype}"
        )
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


def overlaps(arrays: list[Array]) -> Iterator[tuple[int, int]]:
    """The places in the list of each two arrays that share memory."""
    placed = sorted((_extent(array), place) for place, array in enumerate(arrays))
    for i, ((_, end), first) in enumerate(placed):
        for (start, _), second in itertools.islice(placed, i + 1, None):
            if start >= end:
                break
            if np.shares_memory(arrays[first], arrays[second]):
                yield first, second


def refuse_overlap(parameters: list[Parameter]) -> None:
    for first, second in overlaps([parameter.array for parameter in parameters]):
        names = parameters[first].name, parameters[second].name
        raise ValueError("{} and {} overlap in memory".format(*names))


def step_and_finish(stepper: Stepper, step: Callable[[], None], finish: Callable[[], None]) -> None:
    """`finish` follows a step that was taken, even under Ctrl-C, so it must bear being repeated."""
    taken = stepper.steps
    try:
        step()
        finish()
    except BaseException:
        if stepper.steps != taken:
            finish()
        raise
