# Sums, prefetches and copies of plain arrays. Sums are taken in double, in a fixed order.

cdef enum:
    CACHE_LINE = 64
    LINE_REALS = CACHE_LINE // sizeof(real)
    PARTIALS = 16  # independent sums, which the compiler may keep in vectors
    COPY_SHARE = 1 << 19  # bytes

ctypedef double (*Term)(double x) noexcept nogil


cdef inline real* reserve_reals(Job* job, int64_t count) noexcept nogil:
    return <real*>reserve(job, count * sizeof(real))


cdef inline double itself(double x) noexcept nogil:
    return x


cdef inline double absolute(double x) noexcept nogil:
    return fabs(x)


cdef inline double square(double x) noexcept nogil:
    return x * x


cdef inline double add_up(Term term, const real* values, int64_t size, double scale) noexcept nogil:
    cdef double partials[PARTIALS]
    cdef double total = 0
    cdef int64_t block, i, blocks = size // PARTIALS
    if blocks:
        for i in range(PARTIALS):
            partials[i] = 0
        for block in range(blocks):
            for i in range(PARTIALS):
                partials[i] += term(scale * values[block * PARTIALS + i])
        for i in range(PARTIALS // 4):
            total += (partials[i] + partials[i + 8]) + (partials[i + 4] + partials[i + 12])
    for i in range(blocks * PARTIALS, size):
        total += term(scale * values[i])
    return total


cdef double square_sum(const void* values, int64_t size, double scale) noexcept nogil:
    return add_up(square, <const real*>values, size, scale)


cdef inline void prefetch_all(const void* start, int64_t size) noexcept nogil:
    """Prefetches every cache line of `size` bytes."""
    cdef uintptr_t line = <uintptr_t>start & ~<uintptr_t>(CACHE_LINE - 1)
    while line < <uintptr_t>start + size:
        prefetch(<const void*>line)
        line += CACHE_LINE


cdef inline void prefetch_to_write(const void* start, int64_t size) noexcept nogil:
    """Takes back lines that other cores have read. Writes alone would do that one at a time."""
    cdef uintptr_t line = <uintptr_t>start & ~<uintptr_t>(CACHE_LINE - 1)
    while line < <uintptr_t>start + size:
        prefetch_own(<const void*>line)
        line += CACHE_LINE


cdef struct Copy:
    char* target
    const char* source
    int64_t size


cdef void copy_share(void* context, int64_t share) noexcept nogil:
    cdef const Copy* copy = <const Copy*>context
    cdef int64_t first = share * COPY_SHARE
    memcpy(copy.target + first, copy.source + first, min(<int64_t>COPY_SHARE, copy.size - first))


cdef void copy_bytes(void* target, const void* source, int64_t size, int threads) noexcept nogil:
    """The threads also share the faults of a new target's pages, which cost more than the copy."""
    cdef Copy copy = Copy(<char*>target, <const char*>source, size)
    cdef int64_t shares = (size + COPY_SHARE - 1) // COPY_SHARE
    parallel(copy_share, &copy, shares, resolve_threads(threads) if shares > 1 else 1)


cdef inline bint all_finite(const real* values, int64_t size) noexcept nogil:
    cdef vector zeros[4]  # 0 · x is NaN unless x is finite
    cdef real total = 0
    cdef int64_t block, i, blocks = size // (4 * LANES)
    for i in range(4):
        zeros[i] = splat(0)
    for block in range(blocks):
        for i in range(4):
            zeros[i] = multiply_add(load(values + (4 * block + i) * LANES), splat(0), zeros[i])
    for i in range(4):
        total += sum_lanes(zeros[i])
    for i in range(blocks * 4 * LANES, size):
        total += <real>0 * values[i]
    return total == 0
