# Addresses of NumPy arrays, given out only once an array is what the kernel will take it for.
#
# None gives a null pointer. The caller keeps the array alive.

cdef object ndarray = np.ndarray


cdef void* address(object array, int layout=PyBUF_C_CONTIGUOUS) except? NULL:
    """Unchecked, for an array that the binding has made or knows."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, layout)
    cdef void* start = view.buf
    PyBuffer_Release(&view)
    return start


cdef const void* readable(str name, object array, object dtype, int64_t size) except? NULL:
    """The start of `size` aligned elements of `dtype`, in C order."""
    if array is None:
        return NULL
    if not isinstance(array, ndarray) or array.dtype != dtype:
        found = getattr(array, "dtype", type(array).__name__)
        raise TypeError(f"{name} must be an array of {np.dtype(dtype)}, not {found}")
    if array.size != size:
        raise ValueError(f"{name} has {array.size} elements, where {size} are needed")
    flags = array.flags
    if not (flags.c_contiguous and flags.aligned):
        raise ValueError(f"{name} must be aligned and in C order")
    if not flags.owndata and is_dangling(array):
        raise ValueError(f"{name} was resized or moved while it was in use")
    return address(array)


cdef void* writable(str name, object array, object dtype, int64_t size) except? NULL:
    cdef const void* start = readable(name, array, dtype, size)
    if start and not array.flags.writeable:
        raise ValueError(f"{name} is read-only")
    return <void*>start


cdef const double* doubles(str name, object array, int64_t size) except? NULL:
    return <const double*>readable(name, array, np.float64, size)


cdef object copied(const void* values, Py_ssize_t size, dtype=np.float64):
    if not values:
        return None
    array = np.empty(size, dtype)
    memcpy(address(array), values, array.nbytes)
    return array


cdef object row_numbers(object rows, int64_t limit):
    """Integers of any type as a C-ordered int64 vector, if they all lie in 0 to `limit` - 1."""
    if rows.dtype.kind not in "iu" or rows.ndim != 1:
        raise TypeError(f"rows must be a vector of integers, not {rows.ndim}-D {rows.dtype}")
    rows = np.require(rows, np.int64, ("C", "A"))
    cdef const int64_t* numbers = <const int64_t*>address(rows)
    cdef int64_t i, count = len(rows)
    for i in range(count):
        if not 0 <= numbers[i] < limit:
            raise ValueError(f"rows must lie in 0 to {limit - 1}")
    return rows


cdef bint is_dangling(view) except -1:
    """Whether the owner of a contiguous view's memory has let it go.

    NumPy's ``resize(refcheck=False)`` and torch's ``share_memory_()`` do so without telling views.
    """
    owner = view
    while isinstance(owner.base, ndarray):
        owner = owner.base
    if not view.size:
        return False
    start = <uintptr_t>address(owner, PyBUF_STRIDES)
    if owner.flags.owndata:
        return not 0 <= <object><uintptr_t>address(view) - start <= owner.nbytes - view.nbytes
    return hasattr(owner.base, "data_ptr") and owner.base.data_ptr() != start
