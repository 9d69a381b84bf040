# Operations on whole vectors. Sums are taken in a fixed order.

cdef inline double sum_vectors(const vector* sums) noexcept nogil:
    cdef vector one = splat(1)
    cdef vector left = multiply_add(sums[0], one, sums[1])
    return sum_lanes(multiply_add(left, one, multiply_add(sums[2], one, sums[3])))


cdef double dot(const double* a, const double* b, int64_t size) noexcept nogil:
    cdef const real* left = <const real*>a
    cdef const real* right = <const real*>b
    cdef vector sums[4]
    cdef int64_t i, at = 0
    cdef int count
    for i in range(4):
        sums[i] = splat(0)
    while at + 4 * LANES <= size:
        for i in range(4):
            sums[i] = multiply_add(load(left + at), load(right + at), sums[i])
            at += LANES
    while at < size:
        count = min(<int64_t>LANES, size - at)
        sums[0] = multiply_add(load_part(left + at, count), load_part(right + at, count), sums[0])
        at += count
    return sum_vectors(&sums[0])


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


cdef bint is_zero(const double* values, int64_t size) noexcept nogil:
    cdef int64_t i
    for i in range(size):
        if values[i]:
            return False
    return True
