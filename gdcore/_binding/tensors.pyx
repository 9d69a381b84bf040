# torch's tensors, found through DLPack's C exchange interface.
#
# Between two steps the user may move, free or replace any parameter, gradient or tensor of state,
# so each step looks at them all. Through their Python attributes that takes longer than the
# arithmetic does on a model of a million parameters.

cdef extern from "pages.h":
    void gdk_prefer_huge_pages(void* start, size_t size)

cdef enum:  # of dlpack.h
    MAJOR_VERSION = 1
    CPU = 1
    FLOAT_CODE = 2
    COMPLEX_CODE = 5

# The layouts of these two structs are those of dlpack.h, in its major version 1.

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


def prefer_huge_pages(storage):
    """As NumPy does for its arrays. Call it before the memory is first written."""
    gdk_prefer_huge_pages(<void*><uintptr_t>storage.data_ptr(), storage.nbytes())


cdef class Watch:
    """The type and layout of a tensor, by which it is found again. It holds no reference to it."""

    cdef const ExchangeAPI* api
    cdef object tensor_type
    cdef DLTensor form
    cdef bytes axes     # which holds the form's shape and strides
    cdef int64_t reach  # from the first element to past the last
    cdef char* start    # where the tensor was last found
    cdef object storage, base, room  # a weak reference to what it lay in, and its address and size

    def __cinit__(self, tensor):
        self.tensor_type = type(tensor)
        capsule = tensor.__dlpack_c_exchange_api__
        self.api = <const ExchangeAPI*>PyCapsule_GetPointer(capsule, "dlpack_exchange_api")
        if self.api.major != MAJOR_VERSION or not self.api.describe:
            raise RuntimeError(f"this torch has DLPack {self.api.major}; upgrade gdcore")
        if not self.describe(tensor, &self.form):
            raise TypeError("a tensor has no memory on the CPU")
        cdef int axis, size = self.form.ndim * sizeof(int64_t)
        self.axes = (<char*>self.form.shape)[:size] + (<char*>self.form.strides)[:size]
        self.form.shape = <int64_t*><char*>self.axes
        self.form.strides = self.form.shape + self.form.ndim
        if tensor.numel():
            self.reach = 1
            for axis in range(self.form.ndim):
                self.reach += (self.form.shape[axis] - 1) * self.form.strides[axis]
        self.start = self.find(tensor)

    cdef bint describe(self, tensor, DLTensor* out) noexcept:
        if self.api.describe(<PyObject*>tensor, out):
            PyErr_Clear()  # it is sparse, or has no memory at all
            return False
        return out.device_type == CPU

    cdef char* find(self, tensor) except? NULL:
        """Where a tensor of this form begins. Null if it has another, or has lost its memory."""
        cdef DLTensor now
        if not (self.describe(tensor, &now) and is_alike(&now, &self.form)):
            return NULL
        if not self.reach:
            return <char*>self.form.shape  # an address that is never read
        cdef char* start = now.data + now.byte_offset
        # DLPack tells neither of a pending change of sign, nor how large the storage is.
        if now.code == COMPLEX_CODE and tensor.is_conj():
            return NULL
        if self.storage and start == self.start and (storage := self.storage()) is not None:
            if storage.nbytes() == self.room and storage.data_ptr() == self.base:  # quicker
                return start
        if tensor.is_neg():
            return NULL
        cdef int64_t offset = tensor.storage_offset(), room = tensor.untyped_storage().nbytes()
        if not now.data or room < (offset + self.reach) * (now.bits // 8):
            return NULL
        return start

    cdef char* aligned(self, char* start) noexcept:
        """The address, or null if the kernels cannot read a tensor there."""
        return NULL if self.reach and <uintptr_t>start % (self.form.bits // 8) else start

    cdef bint follow(self, tensor) except -1:
        """Finds the tensor anew. False if more than its address has changed."""
        cdef char* start = self.find(tensor) if type(tensor) is self.tensor_type else NULL
        if self.aligned(start) and (start != self.start or self.storage is None):
            storage = tensor.untyped_storage()
            self.start, self.storage = start, weakref.ref(storage)
            self.base, self.room = storage.data_ptr(), storage.nbytes()
        return start and start == self.start

    cdef double read_number(self) noexcept:
        """A float or an integer, of 32 or 64 bits."""
        if self.form.code == FLOAT_CODE:
            return (<double*>self.start)[0] if self.form.bits == 64 else (<float*>self.start)[0]
        return (<int64_t*>self.start)[0] if self.form.bits == 64 else (<int32_t*>self.start)[0]

    cdef void write_number(self, double value) noexcept:
        if self.form.code == FLOAT_CODE and self.form.bits == 64:
            (<double*>self.start)[0] = value
        elif self.form.code == FLOAT_CODE:
            (<float*>self.start)[0] = <float>value
        elif self.form.bits == 64:
            (<int64_t*>self.start)[0] = <int64_t>value
        else:
            (<int32_t*>self.start)[0] = <int32_t>value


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
