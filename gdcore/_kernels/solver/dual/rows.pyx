# One CSR row against float64 coefficients, for either type of value and of index.

cdef enum:
    ROWS_AHEAD = 4  # by which the prefetch of a row leads its step


cdef inline double row_dot(
    const index_t* columns, const stored_t* values, int64_t count, const double* coef
) noexcept nogil:
    """Multiplies a row of either type by the coefficients, as `sparse_dot` cannot."""
    cdef double sums[4]
    cdef int64_t block, i
    clear(sums, 4)
    for block in range(count // 4):
        for i in range(4):
            sums[i] = fma(values[4 * block + i], coef[columns[4 * block + i]], sums[i])
    for i in range(count // 4 * 4, count):
        sums[0] = fma(values[i], coef[columns[i]], sums[0])
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef inline void row_add(
    const index_t* columns, const stored_t* values, int64_t count, double amount,
    const double* factors, double* coef,
) noexcept nogil:
    """Adds a multiple of a row. Its columns differ, so four entries are read before any write."""
    cdef double sums[4]
    cdef int64_t block, i
    if factors:
        for i in range(count):
            coef[columns[i]] = fma(amount * factors[columns[i]], values[i], coef[columns[i]])
        return
    for block in range(count // 4):
        for i in range(4):
            sums[i] = fma(amount, values[4 * block + i], coef[columns[4 * block + i]])
        for i in range(4):
            coef[columns[4 * block + i]] = sums[i]
    for i in range(count // 4 * 4, count):
        coef[columns[i]] = fma(amount, values[i], coef[columns[i]])


cdef inline double row_squares(
    const index_t* columns, const stored_t* values, int64_t count, const double* factors
) noexcept nogil:
    cdef double sums[8]
    cdef int64_t block, i
    clear(sums, 8)
    if factors:
        for i in range(count):
            sums[i & 3] += square(values[i]) * factors[columns[i]]
    else:
        for block in range(count // 8):
            for i in range(8):
                sums[i] += square(values[8 * block + i])
        for i in range(count // 8 * 8, count):
            sums[0] += square(values[i])
    return add_up(itself, <real*>sums, 8, 1)
