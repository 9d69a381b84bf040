"""Steps of torch's tensors, which are found through DLPack's C exchange interface.

Between two steps the user may move, free or replace any parameter, gradient or tensor of state, so
each step looks at them all. Through their Python attributes that takes longer than the arithmetic
does on a model of a million parameters.
"""

from cpython.exc cimport PyErr_Clear
from cpython.mem cimport PyMem_Free
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer
from gdcore._binding.rules cimport change_rule
from gdcore._binding.stepper cimport Stepper, allocate
from gdcore._kernels.interface cimport NORM_PHASE, SUMS_PHASE, UPDATE_PHASE, StepSums, Tensor
from gdcore._kernels.precision cimport has_scales
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcpy


cdef extern from "pages.h":
    void gdk_prefer_huge_pages(void* start, size_t size)

# These constants and the layouts of the two structs are those of dlpack.h, in its major version 1.

cdef enum:
    MAJOR_VERSION = 1
    CPU = 1
    FLOAT_CODE = 2
    COMPLEX_CODE = 5

cdef struct DLTensor:
    char* data
    int32_t device_type, device_id, ndim
    uint8_t code, bits
    uint16_t lanes
    int64_t* shape
    int64_t* strides
    uint64_t byte_offset

cdef struct ExchangeAPI:
    uint32_t major, minor
    void* former_version
    void* owning_functions[3]
    int (*describe)(PyObject* tensor, DLTensor* out) noexcept

cdef struct Watched:
    DLTensor form  # it owns the shape and the strides
    int64_t reach  # from the first element to past the last
    char* start    # where it was last found


def prefer_huge_pages(storage):
    """As NumPy does for its arrays. Call it before the memory is first written."""
    gdk_prefer_huge_pages(<void*><uintptr_t>storage.data_ptr(), storage.nbytes())


cdef class Footprint:
    """The type and layout of a parameter and of the tensors in its entry, and where they lie.

    `arrays` are the keys of the state, in the order that `Stepper` takes, and `scalars` those of
    the rule's single numbers. `unwrap` gives this process's part of a sharded tensor, or else None.
    A parameter that `is_copied` is stepped in a buffer, and cannot be followed to another address.
    """

    cdef const ExchangeAPI* api
    cdef Watched* watched  # the parameter, the arrays, the scalars, and the count if it is a tensor
    cdef Py_ssize_t count, first_scalar, end_of_scalars, entry_size
    cdef object plain_type, parameter, unwrap
    cdef list keys, types
    cdef dict entry
    cdef bint is_copied, step_is_int
    cdef int64_t steps
    cdef readonly bint has_moved

    def __cinit__(
        self, plain_type, parameter, dict entry not None, list arrays, list scalars, int64_t steps,
        unwrap, bint is_copied,
    ):
        capsule = plain_type.__dlpack_c_exchange_api__
        self.api = <const ExchangeAPI*>PyCapsule_GetPointer(capsule, "dlpack_exchange_api")
        if self.api.major != MAJOR_VERSION or not self.api.describe:
            raise RuntimeError(f"this torch has DLPack {self.api.major}; upgrade gdcore")
        self.plain_type, self.parameter, self.unwrap = plain_type, parameter, unwrap
        self.entry, self.entry_size = entry, len(entry)
        self.steps, self.is_copied = steps, is_copied
        self.step_is_int = type(entry.get("step")) is int
        self.keys = arrays + scalars + ["step"] * isinstance(entry.get("step"), plain_type)
        self.first_scalar = 1 + len(arrays)
        self.end_of_scalars = self.first_scalar + len(scalars)
        tensors = [parameter, *[entry[key] for key in self.keys]]
        self.types = [type(tensor) for tensor in tensors]
        self.watched = <Watched*>allocate(len(tensors), sizeof(Watched))
        for tensor in tensors:
            self.remember(self.local(tensor))

    def __dealloc__(self):
        cdef Py_ssize_t i
        for i in range(self.count):
            PyMem_Free(self.watched[i].form.shape)
        PyMem_Free(self.watched)

    cdef object local(self, tensor):
        return tensor if self.unwrap is None else self.unwrap(tensor)

    cdef bint describe(self, tensor, DLTensor* out) noexcept:
        if self.api.describe(<PyObject*>tensor, out):
            PyErr_Clear()  # it is sparse, or has no memory at all
            return False
        return out.device_type == CPU

    cdef int remember(self, tensor) except -1:
        cdef Watched* new = &self.watched[self.count]
        cdef int axis
        if not self.describe(tensor, &new.form):
            raise TypeError("a tensor has no memory on the CPU")
        cdef int64_t* axes = <int64_t*>allocate(2 * new.form.ndim + 1, sizeof(int64_t))
        if new.form.ndim:
            memcpy(axes, new.form.shape, new.form.ndim * sizeof(int64_t))
            memcpy(axes + new.form.ndim, new.form.strides, new.form.ndim * sizeof(int64_t))
        new.form.shape, new.form.strides = axes, axes + new.form.ndim
        self.count += 1
        if tensor.numel():
            new.reach = 1
            for axis in range(new.form.ndim):
                new.reach += (new.form.shape[axis] - 1) * new.form.strides[axis]
        new.start = self.find(tensor, new)
        return 0

    cdef char* find(self, tensor, const Watched* like) except? NULL:
        """Where a tensor of this form begins. Null if it has another, or has lost its memory."""
        cdef DLTensor now
        cdef int64_t itemsize = like.form.bits // 8
        if not (self.describe(tensor, &now) and is_alike(&now, &like.form)):
            return NULL
        if not like.reach:
            return <char*>like  # an address that is never read
        cdef char* start = now.data + now.byte_offset
        # DLPack tells neither of a pending change of sign, nor how large the storage is.
        if start != like.start and tensor.is_neg():
            return NULL
        if now.code == COMPLEX_CODE and tensor.is_conj():
            return NULL
        cdef int64_t offset = tensor.storage_offset(), room = tensor.untyped_storage().nbytes()
        if not now.data or room < (offset + like.reach) * itemsize:
            return NULL
        return start

    cpdef bint follow(self, state) except -1:
        """Finds the tensors anew. False if the entry in `state` needs more than new addresses."""
        cdef Watched* each
        cdef char* start
        cdef Py_ssize_t i
        entry = state.get(self.parameter)
        if entry is not self.entry and (entry or self.entry):
            return False
        if len(self.entry) != self.entry_size:
            return False
        for i in range(self.count):
            each = &self.watched[i]
            tensor = self.entry.get(self.keys[i - 1]) if i else self.parameter
            start = self.find(self.local(tensor), each) if type(tensor) is self.types[i] else NULL
            if not start or start != each.start:
                if not is_aligned(start, each) or (self.is_copied and i == 0):
                    return False
                each.start, self.has_moved = start, True
        if self.step_is_int and type(self.entry.get("step")) is not int:
            return False
        return 0 <= self.read_steps() < 2.0**62

    cdef char* find_gradient(self, gradient) except? NULL:
        """Null unless it is a plain tensor that is laid out as the parameter is."""
        if self.is_copied or type(gradient) is not self.plain_type or gradient.is_sparse:
            return NULL
        cdef char* start = self.find(gradient, &self.watched[0])
        return start if is_aligned(start, &self.watched[0]) else NULL

    cdef double read_steps(self) except? -1:
        if self.count > self.end_of_scalars:
            return read_number(&self.watched[self.end_of_scalars])
        return self.entry["step"] if self.step_is_int else self.steps

    cdef int restore(self, Tensor* tensor) except -1:
        cdef Py_ssize_t i
        tensor.steps = <int64_t>self.read_steps()
        for i in range(self.first_scalar, self.end_of_scalars):
            tensor.scalars[i - self.first_scalar] = read_number(&self.watched[i])
        return 0

    cdef int record(self, const Tensor* tensor) except -1:
        """Adds to the count as it is now, since another process may share it."""
        cdef Py_ssize_t i
        self.steps = <int64_t>self.read_steps() + 1
        if self.count > self.end_of_scalars:
            write_number(&self.watched[self.end_of_scalars], self.steps)
        elif self.step_is_int:
            self.entry["step"] = self.steps
        for i in range(self.first_scalar, self.end_of_scalars):
            write_number(&self.watched[i], tensor.scalars[i - self.first_scalar])
        return 0


cdef class TensorStepper(Stepper):
    """Takes a step in phases, so that other processes can add to what each one measures.

    Call `follow` and `read` first, and keep the gradients alive. The state has its first values.
    """

    cdef list footprints

    def __init__(self, list footprints, *arguments):
        super().__init__(*arguments)
        self.footprints = footprints

    def set_rules(self, list settings):
        """New settings for each rule. False at the first that `change_rule` does not take.

        The sign of a rate is left to the caller to check.
        """
        cdef int64_t i
        cdef double lr
        if len(settings) != self.rule_count:
            return False
        for i in range(self.rule_count):
            lr = settings[i]["lr"]
            if not change_rule(&self.rules[i], settings[i] | {"lr": abs(lr)}):
                return False
            self.rules[i].lr = lr
        return True

    def follow(self, state, list gradients):
        """False if an array with a gradient cannot be followed, or some have come to overlap."""
        cdef Footprint footprint
        cdef bint has_moved = False
        cdef int64_t i
        for i in range(self.plan.count):
            footprint = self.footprints[i]
            if footprint.follow(state):
                has_moved |= self.move(i, footprint)
            elif gradients[i] is None:
                has_moved |= self.plan.tensors[i].span.x != NULL
                self.plan.tensors[i].span.x = NULL
            else:
                return False
        return self.sort_extents() if has_moved else True

    cdef bint move(self, int64_t i, Footprint footprint) noexcept:
        """Points array i and its state at where they were found. Returns whether that is new."""
        cdef Tensor* tensor = &self.plan.tensors[i]
        cdef const Watched* found = footprint.watched
        cdef void* x = self.parameters[i].buf if footprint.is_copied else <void*>found.start
        cdef bint has_moved = assign(&tensor.span.x, x)
        cdef int slot
        for slot in range(self.slots[i].count):
            found += 1
            has_moved |= assign(&self.slots[i].arrays[slot], found.start)
            if has_scales(tensor.precision.slots[slot]):
                found += 1
                tensor.precision.scales[slot] = <int32_t*>found.start
        if found + 1 < footprint.watched + footprint.first_scalar:
            has_moved |= assign(&tensor.precision.master, found[1].start)
        return has_moved

    def read(self, list gradients):
        """Points at the gradients, and lists those to convert and then pass to `usable`."""
        return [i for i in range(self.plan.count) if not self.open(i, gradients[i])]

    cdef bint open(self, int64_t i, gradient) except -1:
        cdef Tensor* tensor = &self.plan.tensors[i]
        cdef char* start = (<Footprint>self.footprints[i]).find_gradient(gradient)
        if not start:
            return Stepper.open(self, i, gradient)
        tensor.selection.index, tensor.precision.gradient = NULL, tensor.precision.x
        return self.point_at(i, start, self.parameters[i].len)

    def restore_counters(self):
        """Takes the counts and the scalars from the entries."""
        cdef int64_t i
        for i in range(self.plan.count):
            if self.plan.tensors[i].span.gradient:
                (<Footprint>self.footprints[i]).restore(&self.plan.tensors[i])

    def measure_norm(self):
        try:
            self.run(NORM_PHASE)
        except FloatingPointError:  # the norm itself tells
            pass
        return self.norm

    def measure_sums(self, double norm):
        self.plan.norm, self.plan.unit = norm, 1
        self.run(SUMS_PHASE)
        return self.plan.sums.numerator, self.plan.sums.denominator

    def update(self, double norm, double numerator, double denominator):
        """Also advances the entries' counters. No interrupt can come between the two."""
        cdef int64_t i
        self.plan.norm, self.plan.unit, self.plan.sums = norm, 1, StepSums(numerator, denominator)
        self.run(UPDATE_PHASE)
        for i in range(self.plan.count):
            if self.plan.tensors[i].span.gradient:
                (<Footprint>self.footprints[i]).record(&self.plan.tensors[i])


cdef inline bint assign(void** pointer, void* value) noexcept:
    """Returns whether that changed it."""
    cdef bint differs = pointer[0] != value
    pointer[0] = value
    return differs


cdef inline bint is_aligned(const char* start, const Watched* like) noexcept:
    """Null is not."""
    return start and not (like.reach and <uintptr_t>start % (like.form.bits // 8))


cdef bint is_alike(const DLTensor* a, const DLTensor* b) noexcept:
    cdef int axis
    if a.ndim != b.ndim or a.code != b.code or a.bits != b.bits:
        return False
    for axis in range(a.ndim):
        if a.shape[axis] != b.shape[axis]:
            return False
        if a.shape[axis] > 1 and a.strides[axis] != b.strides[axis]:
            return False
    return True


cdef double read_number(const Watched* number) noexcept:
    """A float or an integer, of 32 or 64 bits."""
    if number.form.code == FLOAT_CODE:
        return (<double*>number.start)[0] if number.form.bits == 64 else (<float*>number.start)[0]
    return (<int64_t*>number.start)[0] if number.form.bits == 64 else (<int32_t*>number.start)[0]


cdef void write_number(const Watched* number, double value) noexcept:
    if number.form.code == FLOAT_CODE and number.form.bits == 64:
        (<double*>number.start)[0] = value
    elif number.form.code == FLOAT_CODE:
        (<float*>number.start)[0] = <float>value
    elif number.form.bits == 64:
        (<int64_t*>number.start)[0] = <int64_t>value
    else:
        (<int32_t*>number.start)[0] = <int32_t>value
