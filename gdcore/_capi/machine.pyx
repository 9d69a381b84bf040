# The kernels that run here, and the memory that they work on.

cdef enum:
    CACHE_LINE = 64
    STAGGER = 17 * CACHE_LINE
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


cdef inline bint addressable(double count) noexcept nogil:
    return count < min(<double>(1LL << SIZE_BITS), <double><size_t>-1 / 128)


cdef inline size_t round_up(size_t size, size_t unit) noexcept nogil:
    return (size + unit - 1) // unit * unit


cdef inline bint misaligned(const void* array, int itemsize) noexcept nogil:
    return <uintptr_t>array & (itemsize - 1) != 0


cdef inline bint overlap(const void* a, const void* b, size_t size) noexcept nogil:
    return <uintptr_t>a < <uintptr_t>b + size and <uintptr_t>b < <uintptr_t>a + size
