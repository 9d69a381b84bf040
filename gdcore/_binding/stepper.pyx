"""An optimizer's arrays as the kernels see them."""

from cpython.buffer cimport (
    PyBUF_RECORDS,
    PyBUF_RECORDS_RO,
    PyBuffer_IsContiguous,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from gdcore._binding.core cimport address, kernels_for
from gdcore._binding.formats cimport fill_state, read_format
from gdcore._binding.rules cimport change_rule, fill_rule
from gdcore._binding.tensors cimport Borrowed
from gdcore._kernels.interface cimport (
    MOST_SCALARS,
    NATIVE,
    OK,
    Rule,
    RuleRow,
    Selection,
    Slots,
    Status,
    Step,
    Tensor,
)
from libc.stdint cimport int64_t

import numpy as np

cdef int64_t WORTH_RELEASING_THE_GIL = 4096
cdef object ndarray = np.ndarray


cdef struct Extent:
    char* start
    char* end


cdef class SelectedRows:
    """Gradients of some rows of an array laid out as (outer, rows, inner), each row once."""

    cdef Selection selection
    cdef readonly object index, sums

    def __init__(self, index, values, int64_t outer, int64_t rows, int64_t inner):
        cdef int64_t count = len(index)
        cdef Selection given = Selection(<int64_t*>address(index), count, outer, rows, inner)
        self.index = np.empty(6 * count + 1, np.int64)  # the index, then scratch
        self.sums = np.empty_like(values)
        cdef int64_t* merged = <int64_t*>address(self.index)
        count = kernels_for(values.itemsize).merge_rows(
            &given, address(values), merged, address(self.sums), merged + count
        )
        if count < 0:
            raise ValueError(f"Rows: index {index[-1 - count]} is outside the {rows} rows")
        if count == given.count:
            self.sums = values
        self.selection = Selection(merged, count, outer, rows, inner)


cdef class Stepper:
    """Steps C-ordered float arrays in place. It serves one thread at a time.

    An array's state is its slots, each of 8 bits followed by its scales, then any master weights.
    """

    cdef Step plan
    cdef Rule* rules
    cdef Slots* slots
    cdef Py_buffer* parameters
    cdef Py_buffer* gradients
    cdef Extent* extents  # of the parameters, in the order of their addresses
    cdef int64_t extent_count, rule_count, size
    cdef object states

    def __init__(
        self, arrays, states, rule_numbers, settings, clip_norm, check_finite, threads, seeds=None
    ):
        cdef int64_t i, count = len(arrays)
        cdef Tensor* tensor
        cdef RuleRow row
        self.states, self.rule_count = states, len(settings)
        self.rules = <Rule*>allocate(len(settings), sizeof(Rule))
        self.slots = <Slots*>allocate(count, sizeof(Slots))
        self.parameters = <Py_buffer*>allocate(count, sizeof(Py_buffer))
        self.gradients = <Py_buffer*>allocate(count, sizeof(Py_buffer))
        self.extents = <Extent*>allocate(count, sizeof(Extent))
        self.plan = Step(
            <Tensor*>allocate(count, sizeof(Tensor)), count, clip_norm, check_finite, threads
        )
        for i in range(len(settings)):
            fill_rule(&self.rules[i], &row, settings[i], sizeof(double))
        for i in range(count):
            PyObject_GetBuffer(arrays[i], &self.parameters[i], PyBUF_RECORDS)
            tensor = &self.plan.tensors[i]
            if not read_format(&self.parameters[i], &tensor.precision.x):
                raise TypeError(f"array {i} must hold aligned floats, not {arrays[i].dtype}")
            tensor.precision.seed = seeds[i] if seeds else 0
            tensor.kernels = kernels_for(max(arrays[i].itemsize, 4))
            tensor.rule = &self.rules[<int64_t>rule_numbers[i]]
            tensor.span.x = address(arrays[i])
            tensor.span.slots, tensor.span.size = &self.slots[i], arrays[i].size
            tensor.kernels.describe_rule(<Rule*>tensor.rule, &row)
            fill_state(tensor, &self.slots[i], &row, states[i])
            self.size += tensor.span.size
        for _, i in sorted([(<size_t>self.parameters[i].buf, i) for i in range(count)]):
            if self.parameters[i].len:
                self.extents[self.extent_count] = extent_of(&self.parameters[i])
                self.extent_count += 1

    def __dealloc__(self):
        cdef int64_t i
        for i in range(self.plan.count):
            PyBuffer_Release(&self.parameters[i])
        PyMem_Free(self.plan.tensors)
        PyMem_Free(self.rules)
        PyMem_Free(self.slots)
        PyMem_Free(self.parameters)
        PyMem_Free(self.gradients)
        PyMem_Free(self.extents)

    @property
    def counts(self):
        """The steps that each array has taken."""
        return [self.plan.tensors[i].steps for i in range(self.plan.count)]

    @counts.setter
    def counts(self, counts):
        for i in range(self.plan.count):
            self.plan.tensors[i].steps = counts[i]

    def scalars(self, int64_t i):
        """Those of array i. The named ones of its rule's row come first."""
        return self.plan.tensors[self.checked(i)].scalars

    def set_scalars(self, int64_t i, values):
        cdef Tensor* tensor = &self.plan.tensors[self.checked(i)]
        tensor.scalars = [*values, *[0.0] * (MOST_SCALARS - len(values))]

    cdef int64_t checked(self, int64_t i) except -1:
        if not 0 <= i < self.plan.count:
            raise IndexError(f"there is no array {i}")
        return i

    def set_rates(self, int64_t number, double lr, double momentum, double next_momentum):
        cdef Rule* rule = &self.rules[number]
        rule.lr, rule.momentum, rule.next_momentum = lr, momentum, next_momentum

    def set_rules(self, list settings):
        """New settings for each rule. False at the first that `change_rule` does not take."""
        cdef int64_t i
        if len(settings) != self.rule_count:
            return False
        for i in range(self.rule_count):
            if not change_rule(&self.rules[i], settings[i]):
                return False
        return True

    def usable(self, int64_t i, gradient):
        """Whether `step` can take this as the gradient of array i."""
        cdef bint opened = self.open(i, gradient)
        PyBuffer_Release(&self.gradients[i])
        return opened

    def step(self, list gradients):
        """Takes a step, unless a gradient is not usable as it is: then returns False."""
        cdef Status status
        cdef int64_t i
        try:
            for i in range(self.plan.count):
                if not self.open(i, gradients[i]):
                    return False
            if self.size < WORTH_RELEASING_THE_GIL:
                status = kernels_for(8).step(&self.plan)
            else:
                with nogil:
                    status = kernels_for(8).step(&self.plan)
        finally:
            for i in range(self.plan.count):
                PyBuffer_Release(&self.gradients[i])
        if status != OK:
            raise FloatingPointError
        return True

    cdef bint open(self, int64_t i, gradient) except -1:
        cdef Tensor* tensor = &self.plan.tensors[i]
        cdef Py_buffer* view = &self.gradients[i]
        cdef char* start
        tensor.selection.index = NULL
        if gradient is None:
            tensor.span.gradient = NULL
        elif type(gradient) is Borrowed:
            tensor.precision.gradient = tensor.precision.x
            tensor.span.gradient = start = (<Borrowed>gradient).start
            if (<Borrowed>gradient).nbytes != <size_t>self.parameters[i].len:
                return False
            return not self.overlaps_a_parameter(Extent(start, start + self.parameters[i].len))
        elif type(gradient) is SelectedRows:
            tensor.selection = (<SelectedRows>gradient).selection
            tensor.precision.gradient = NATIVE
            sums = (<SelectedRows>gradient).sums
            tensor.span.gradient = start = <char*>address(sums)
            return not self.overlaps_a_parameter(Extent(start, start + <int64_t>sums.nbytes))
        elif open_gradient(gradient, view, tensor) and same_shape(view, &self.parameters[i]):
            tensor.span.gradient = view.buf
            return not self.overlaps_a_parameter(extent_of(view))
        else:
            return False
        return True

    cdef bint overlaps_a_parameter(self, Extent extent) noexcept:
        cdef int64_t middle, low = 0, high = self.extent_count
        while low < high:
            middle = (low + high) // 2
            if self.extents[middle].end <= extent.start:
                low = middle + 1
            else:
                high = middle
        return low < self.extent_count and self.extents[low].start < extent.end


cdef bint open_gradient(gradient, Py_buffer* view, Tensor* tensor) except -1:
    """Opens a view, for the caller to release. Any tensor can read a gradient of 16 bits."""
    if type(gradient) is not ndarray:
        return False
    try:
        PyObject_GetBuffer(gradient, view, PyBUF_RECORDS_RO)
    except ValueError:  # a dtype that no buffer can describe
        return False
    if not (PyBuffer_IsContiguous(view, b"C") and read_format(view, &tensor.precision.gradient)):
        return False
    return tensor.precision.gradient != NATIVE or view.itemsize == tensor.kernels.itemsize


cdef bint same_shape(const Py_buffer* a, const Py_buffer* b) noexcept:
    cdef int axis
    if a.ndim != b.ndim:
        return False
    for axis in range(a.ndim):
        if a.shape[axis] != b.shape[axis]:
            return False
    return True


cdef Extent extent_of(const Py_buffer* view) noexcept:
    return Extent(<char*>view.buf, <char*>view.buf + view.len)


cdef void* allocate(size_t count, size_t size) except NULL:
    cdef void* memory = PyMem_Calloc(count, size)
    if not memory:
        raise MemoryError
    return memory
