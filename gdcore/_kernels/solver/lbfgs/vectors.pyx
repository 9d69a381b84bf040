# Operations on whole vectors. Sums are taken in a fixed order.

cdef enum:
    ENTRY_ULPS = 4, GRADIENT_ULPS = 8, VALUE_ULPS = 16  # the rounding of each, in units of ε


cdef inline double add_and_dot(
    double* target, double factor, const double* source, const double* other, int64_t size
) noexcept nogil:
    """In one pass, `add_multiple` unless the source is null, and the target's `dot` with other."""
    cdef vector sums[4]
    cdef vector entries, factors = splat(factor)
    cdef int64_t i, at = 0
    cdef int count
    for i in range(4):
        sums[i] = splat(0)
    while at + 4 * LANES <= size:
        for i in range(4):
            entries = load(<real*>target + at)
            if source:
                entries = multiply_add(factors, load(<const real*>source + at), entries)
                store(<real*>target + at, entries)
            sums[i] = multiply_add(entries, load(<const real*>other + at), sums[i])
            at += LANES
    while at < size:
        count = min(<int64_t>LANES, size - at)
        entries = load_part(<real*>target + at, count)
        if source:
            entries = multiply_add(factors, load_part(<const real*>source + at, count), entries)
            store_part(<real*>target + at, entries, count)
        sums[0] = multiply_add(entries, load_part(<const real*>other + at, count), sums[0])
        at += count
    entries = multiply_add(sums[0], splat(1), sums[1])
    return sum_lanes(multiply_add(entries, splat(1), multiply_add(sums[2], splat(1), sums[3])))


cdef double dot(const double* a, const double* b, int64_t size) noexcept nogil:
    return add_and_dot(<double*>a, 0, NULL, b, size)


cdef inline void add_multiple(
    double* target, double factor, const double* source, int64_t size
) noexcept nogil:
    for i in range(size):
        target[i] = fma(factor, source[i], target[i])


cdef inline void multiply_each(double* target, const double* factors, int64_t size) noexcept nogil:
    for i in range(size):
        target[i] *= factors[i]


cdef inline void scale_by(double* target, double factor, int64_t size) noexcept nogil:
    for i in range(size):
        target[i] *= factor


cdef inline void subtract(
    double* target, const double* a, const double* b, int64_t size
) noexcept nogil:
    for i in range(size):
        target[i] = a[i] - b[i]


cdef inline void copy(double* target, const double* source, int64_t size) noexcept nogil:
    memcpy(target, source, size * sizeof(double))


cdef inline void clear(double* target, int64_t size) noexcept nogil:
    memset(target, 0, size * sizeof(double))


cdef inline bint same_bits(const double* a, const double* b, int64_t size) noexcept nogil:
    return memcmp(a, b, size * sizeof(double)) == 0


cdef inline double* new_vector(Job* owner, int64_t size) noexcept nogil:
    return <double*>reserve(owner, size * sizeof(double))


cdef bint is_zero(const double* values, int64_t size) noexcept nogil:
    for i in range(size):
        if values[i]:
            return False
    return True
