# Operations on whole vectors. Sums are taken in a fixed order.

cdef double dot(const double* a, const double* b, int64_t size) noexcept nogil:
    cdef vector sums[4]
    cdef double total = 0
    cdef int64_t i, start = 0
    if size >= 4 * LANES:
        for i in range(4):
            sums[i] = splat(0)
        while start + 4 * LANES <= size:
            for i in range(4):
                sums[i] = multiply_add(
                    load(<const real*>a + start + i * LANES),
                    load(<const real*>b + start + i * LANES),
                    sums[i],
                )
            start += 4 * LANES
        for i in range(4):
            total += sum_lanes(sums[i])
    for i in range(start, size):
        total += a[i] * b[i]
    return total


cdef inline void add_multiple(
    double* target, double factor, const double* source, int64_t size
) noexcept nogil:
    cdef int64_t i
    for i in range(size):
        target[i] = fma(factor, source[i], target[i])


cdef inline void multiply_each(double* target, const double* factors, int64_t size) noexcept nogil:
    cdef int64_t i
    for i in range(size):
        target[i] *= factors[i]


cdef inline void scale_by(double* target, double factor, int64_t size) noexcept nogil:
    cdef int64_t i
    for i in range(size):
        target[i] *= factor


cdef inline void subtract(
    double* target, const double* a, const double* b, int64_t size
) noexcept nogil:
    cdef int64_t i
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
