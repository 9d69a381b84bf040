"""Where torch's tensors lie, read through DLPack's C exchange interface.

A step must look at every parameter, gradient and tensor of state. Through their Python attributes
that takes longer than the arithmetic does on a model of a million parameters.
"""

from cpython.exc cimport PyErr_Clear
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcpy

# The layouts of these two structs are those of dlpack.h, in its major version 1.

cdef enum:
    MAJOR_VERSION = 1
    CPU = 1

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


cdef class Borrowed:
    """A gradient with its parameter's type and layout, which `Stepper` reads where it lies."""


cdef class Footprint:
    """The memory, type and layout of a parameter, and of the tensors under `keys` in its state.

    `plain_type` is ``torch.Tensor``. `is_direct` says that the kernels step the parameter's own
    memory, as real numbers.
    """

    cdef const ExchangeAPI* api
    cdef DLTensor* seen  # the parameter first. It owns the shapes and strides.
    cdef Py_ssize_t count
    cdef list tensors, keys
    cdef dict entry
    cdef object plain_type
    cdef bint is_direct

    def __cinit__(self, plain_type, parameter, dict entry not None, keys, bint is_direct):
        capsule = plain_type.__dlpack_c_exchange_api__
        self.api = <const ExchangeAPI*>PyCapsule_GetPointer(capsule, "dlpack_exchange_api")
        if self.api.major != MAJOR_VERSION or not self.api.describe:
            raise RuntimeError(f"this torch has DLPack {self.api.major}; upgrade gdcore")
        self.entry, self.keys, self.is_direct = entry, list(keys), is_direct
        self.tensors = [parameter, *[entry[key] for key in keys]]
        self.plain_type = plain_type
        self.seen = <DLTensor*>PyMem_Calloc(len(self.tensors), sizeof(DLTensor))
        if not self.seen:
            raise MemoryError
        for tensor in self.tensors:
            self.remember(tensor)

    def __dealloc__(self):
        cdef Py_ssize_t i
        for i in range(self.count):
            PyMem_Free(self.seen[i].shape)
        PyMem_Free(self.seen)

    cdef int remember(self, tensor) except -1:
        cdef DLTensor found
        if not self.describe(tensor, &found):
            raise TypeError("a tensor has no memory on the CPU")
        cdef int64_t* axes = <int64_t*>PyMem_Calloc(2 * found.ndim + 1, sizeof(int64_t))
        if not axes:
            raise MemoryError
        if found.ndim:
            memcpy(axes, found.shape, found.ndim * sizeof(int64_t))
            memcpy(axes + found.ndim, found.strides, found.ndim * sizeof(int64_t))
        found.shape, found.strides = axes, axes + found.ndim
        self.seen[self.count] = found
        self.count += 1
        return 0

    cdef bint describe(self, tensor, DLTensor* out) noexcept:
        if self.api.describe(<PyObject*>tensor, out):
            PyErr_Clear()  # it is sparse, or has no memory at all
            return False
        return out.device_type == CPU

    def is_current(self, entry):
        """Whether `entry` is the same dict with the same tensors, and none has moved."""
        cdef DLTensor now
        cdef Py_ssize_t i
        if entry is not self.entry and (entry or self.entry):
            return False
        for i in range(self.count):
            if i and self.entry.get(self.keys[i - 1]) is not self.tensors[i]:
                return False
            if not (self.describe(self.tensors[i], &now) and is_alike(&now, &self.seen[i])):
                return False
            if start_of(&now) != start_of(&self.seen[i]):
                return False
        return True

    def borrow(self, gradient):
        """None unless the gradient is laid out as the parameter is."""
        cdef DLTensor found
        cdef int axis
        if not (self.is_direct and type(gradient) is self.plain_type):
            return None
        if gradient.is_sparse or gradient.is_neg():  # DLPack would not tell of the sign
            return None
        if not (self.describe(gradient, &found) and is_alike(&found, &self.seen[0])):
            return None
        if not found.data or <uintptr_t>start_of(&found) % (found.bits // 8):
            return None
        cdef Borrowed borrowed = Borrowed.__new__(Borrowed)
        borrowed.start, borrowed.nbytes = start_of(&found), found.bits // 8
        borrowed.owner = gradient
        for axis in range(found.ndim):
            borrowed.nbytes *= found.shape[axis]
        return borrowed


cdef inline char* start_of(const DLTensor* tensor) noexcept:
    return tensor.data + tensor.byte_offset if tensor.data else NULL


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
