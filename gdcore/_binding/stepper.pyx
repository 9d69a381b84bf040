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
from gdcore._binding.formats cimport fill_spells, fill_state, read_format
from gdcore._binding.rules cimport fill_rule
from gdcore._kernels.interface cimport (
    ALL_PHASES,
    MOST_SCALARS,
    MOST_SLOTS,
    NATIVE,
    OK,
    UPDATE_PHASE,
    Rule,
    RuleRow,
    Selection,
    Slots,
    Status,
    Tensor,
)
from libc.stdint cimport int64_t
from libc.stdlib cimport qsort

import numpy as np

cdef int64_t WORTH_RELEASING_THE_GIL = 4096
cdef object ndarray = np.ndarray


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
    Its noise is a seed and its spells, which may be None. `steps` counts the updates.
    """

    def __init__(
        self, arrays, states, noises, rule_numbers, settings, clip_norm, check_finite, threads
    ):
        cdef int64_t i, count = len(arrays)
        cdef Tensor* tensor
        cdef RuleRow row
        self.states, self.noises, self.rule_count = states, noises, len(settings)
        self.rules = <Rule*>allocate(len(settings), sizeof(Rule))
        self.slots = <Slots*>allocate(count, sizeof(Slots))
        self.parameters = <Py_buffer*>allocate(count, sizeof(Py_buffer))
        self.extents = <Extent*>allocate(count, (MOST_SLOTS + 2) * sizeof(Extent))
        self.plan.tensors, self.plan.count = <Tensor*>allocate(count, sizeof(Tensor)), count
        self.plan.clip_norm, self.plan.check_finite = clip_norm, check_finite
        self.plan.threads, self.plan.unit = threads, 1
        for i in range(len(settings)):
            fill_rule(&self.rules[i], &row, settings[i], sizeof(double))
        for i in range(count):
            PyObject_GetBuffer(arrays[i], &self.parameters[i], PyBUF_RECORDS)
            tensor = &self.plan.tensors[i]
            if not read_format(&self.parameters[i], &tensor.precision.x):
                raise TypeError(f"array {i} must hold aligned floats, not {arrays[i].dtype}")
            tensor.kernels = kernels_for(max(arrays[i].itemsize, 4))
            tensor.rule = &self.rules[<int64_t>rule_numbers[i]]
            tensor.span.x = address(arrays[i])
            tensor.span.slots, tensor.span.size = &self.slots[i], arrays[i].size
            tensor.kernels.describe_rule(<Rule*>tensor.rule, &row)
            fill_state(tensor, &self.slots[i], &row, states[i])
            tensor.precision.seed, spells = noises[i]
            fill_spells(tensor, spells)
            self.size += tensor.span.size
        self.sort_extents()

    def __dealloc__(self):
        cdef int64_t i
        for i in range(self.plan.count):
            PyBuffer_Release(&self.parameters[i])
        PyMem_Free(self.plan.tensors)
        PyMem_Free(self.rules)
        PyMem_Free(self.slots)
        PyMem_Free(self.parameters)
        PyMem_Free(self.extents)

    @property
    def norm(self):
        """Of the last gradients, if they were clipped or checked."""
        return self.plan.norm / self.plan.unit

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

    def usable(self, int64_t i, gradient):
        """Whether `step` can take this as the gradient of array i."""
        return self.open(self.checked(i), gradient)

    def step(self, list gradients):
        """Takes a step, unless a gradient is not usable as it is: then returns False."""
        cdef int64_t i
        for i in range(self.plan.count):
            if not self.open(i, gradients[i]):
                return False
        self.run(ALL_PHASES)
        return True

    cdef int run(self, int phases) except -1:
        cdef Status status
        self.plan.phases = phases
        if self.size < WORTH_RELEASING_THE_GIL:
            status = kernels_for(8).step(&self.plan)
        else:
            with nogil:
                status = kernels_for(8).step(&self.plan)
        if status != OK:
            raise FloatingPointError
        self.steps += (phases & UPDATE_PHASE) != 0
        return 0

    cdef bint open(self, int64_t i, gradient) except -1:
        """Points array i at its gradient, which the caller keeps alive."""
        cdef Tensor* tensor = &self.plan.tensors[i]
        cdef Py_buffer view
        tensor.selection.index, tensor.span.gradient = NULL, NULL
        if gradient is None:
            return True
        if type(gradient) is SelectedRows:
            tensor.selection = (<SelectedRows>gradient).selection
            tensor.precision.gradient = NATIVE
            sums = (<SelectedRows>gradient).sums
            return self.point_at(i, <char*>address(sums), sums.nbytes)
        if type(gradient) is not ndarray:
            return False
        try:
            PyObject_GetBuffer(gradient, &view, PyBUF_RECORDS_RO)
        except ValueError:  # a dtype that no buffer can describe
            return False
        cdef bint usable = (
            read_gradient_format(&view, tensor)
            and same_shape(&view, &self.parameters[i])
            and self.point_at(i, <char*>view.buf, view.len)
        )
        PyBuffer_Release(&view)
        return usable

    cdef bint point_at(self, int64_t i, char* gradient, int64_t nbytes) noexcept:
        """False if a step would write to that memory."""
        cdef int64_t middle, low = 0, high = self.extent_count
        while low < high:
            middle = (low + high) // 2
            if self.extents[middle].end <= gradient:
                low = middle + 1
            else:
                high = middle
        if nbytes and low < self.extent_count and self.extents[low].start < gradient + nbytes:
            return False
        self.plan.tensors[i].span.gradient = gradient
        return True

    cdef void add_extent(self, void* start, int64_t nbytes) noexcept:
        if start and nbytes:
            self.extents[self.extent_count] = Extent(<char*>start, <char*>start + nbytes)
            self.extent_count += 1

    cdef bint sort_extents(self) noexcept:
        """Returns whether they all lie apart. An array at no address is left out."""
        cdef const Tensor* tensor
        cdef int64_t i, size
        cdef int slot
        self.extent_count = 0
        for i in range(self.plan.count):
            tensor = &self.plan.tensors[i]
            size = tensor.span.size if tensor.span.x else 0
            self.add_extent(tensor.span.x, self.parameters[i].len)
            self.add_extent(tensor.precision.master, size * tensor.kernels.itemsize)
            for slot in range(self.slots[i].count):
                self.add_extent(self.slots[i].arrays[slot], size * self.slots[i].itemsizes[slot])
        qsort(self.extents, self.extent_count, sizeof(Extent), by_start)
        for i in range(1, self.extent_count):
            if self.extents[i].start < self.extents[i - 1].end:
                return False
        return True


cdef int by_start(const void* a, const void* b) noexcept nogil:
    cdef char* first = (<const Extent*>a).start
    cdef char* second = (<const Extent*>b).start
    return (first > second) - (first < second)


cdef bint read_gradient_format(const Py_buffer* view, Tensor* tensor) noexcept:
    """Any tensor can read a gradient of 16 bits."""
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


cdef void* allocate(size_t count, size_t size) except NULL:
    cdef void* memory = PyMem_Calloc(count, size)
    if not memory:
        raise MemoryError
    return memory
