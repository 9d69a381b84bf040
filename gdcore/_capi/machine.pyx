# The kernels that run here, and the memory that they work on.

cdef enum:
    CACHE_LINE = 64
    SIZE_BITS = 52  # a larger count would not fit in memory, and its bytes might overflow

cdef struct Tables:  # each handle has its own, so the library has nothing to initialize or lock
    Kernels float32, float64
    const Kernels* chosen
    const char* name  # of their instruction set


cdef public const char* gd_instruction_set() noexcept nogil:
    cdef const char* wanted = getenv("GDCORE_ISA")
    cdef const char* name = instruction_set(0)
    cdef int rank = 0
    while name and wanted and wanted[0] and strcmp(name, wanted):
        rank += 1
        name = instruction_set(rank)
    return name


cdef public void gdk_get_services(void* out) noexcept nogil:
    (<Services*>out)[0] = Services(
        instruction_set, load_kernels, load_solver, threading, resolve_threads, set_quota,
        forget_stalls, seconds,
    )


cdef gd_status load_tables(Tables* tables, gd_dtype dtype) noexcept nogil:
    if dtype != GD_F32 and dtype != GD_F64:
        return GD_BAD_VALUE
    cdef const char* name = gd_instruction_set()
    if not name:
        return GD_BAD_ISA
    load_kernels(name, &tables.float32, &tables.float64)
    tables.name = name
    tables.chosen = &tables.float32 if dtype == GD_F32 else &tables.float64
    return GD_OK


cdef gd_status public_status(Status status) noexcept nogil:
    if status == NO_MEMORY:
        return GD_NO_MEMORY
    if status == NOT_FINITE:
        return GD_NOT_FINITE
    if status == FAILED:
        return GD_CALLBACK_FAILED
    return GD_DIVERGED if status == DIVERGED else GD_OK


cdef inline bint addressable(double count) noexcept nogil:
    return count < min(<double>(1LL << SIZE_BITS), <double><size_t>-1 / 128)


cdef inline size_t round_up(size_t size, size_t unit) noexcept nogil:
    return (size + unit - 1) // unit * unit


cdef inline bint misaligned(const void* array, int itemsize) noexcept nogil:
    return <uintptr_t>array & (itemsize - 1) != 0


cdef inline bint clashes(
    const void* out, size_t written, const void* array, size_t count, int itemsize
) noexcept nogil:
    """Whether an array is misaligned, or overlaps the bytes that are to be written."""
    cdef uintptr_t first = <uintptr_t>array, last = first + count * itemsize
    if misaligned(array, itemsize):
        return True
    return array and out and <uintptr_t>out < last and first < <uintptr_t>out + written


cdef inline bint are_unfit(void* out, const void* array, size_t count, int itemsize) noexcept nogil:
    """Of two arrays of one size: whether either is misaligned, or they overlap."""
    return misaligned(out, itemsize) or clashes(out, count * itemsize, array, count, itemsize)
