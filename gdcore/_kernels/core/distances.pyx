# Squared distances of rows' gradients from their mean. Such a gradient is a slope times the row.

cdef inline double dense_distance(
    const real* row, int64_t width, double slope, const real* mean
) noexcept nogil:
    cdef double sums[8]
    cdef double gap, total = 0
    cdef int64_t block, j
    for j in range(8):
        sums[j] = 0
    for block in range(width // 8):
        for j in range(8):
            gap = slope * row[8 * block + j] - mean[8 * block + j]
            sums[j] += gap * gap
    for j in range(width // 8 * 8, width):
        gap = slope * row[j] - mean[j]
        total += gap * gap
    for j in range(8):
        total += sums[j]
    return total


cdef inline double row_distance(
    const Matrix* matrix, int64_t row, double slope, const real* mean
) noexcept nogil:
    """‖slope · row - mean‖², over the row's stored values alone."""
    cdef const real* values = <const real*>matrix.values
    cdef double gap, total = 0
    cdef int64_t position
    if not matrix.starts:
        return dense_distance(values + row * matrix.width, matrix.width, slope, mean)
    for position in range(row_start(matrix, row), row_start(matrix, row + 1)):
        gap = slope * values[position] - mean[column_at(matrix, position)]
        total += gap * gap
    return total


cdef double deviation_of_zeros(
    const Matrix* matrix, int64_t outputs, const real* mean, int64_t* used
) noexcept nogil:
    """The part of the values that a sparse matrix does not store. `used` arrives as zeros."""
    cdef double entry, total = 0
    cdef int64_t j, k
    for j in range(row_start(matrix, matrix.rows)):
        used[column_at(matrix, j)] += 1
    for k in range(outputs):
        for j in range(matrix.width):
            entry = mean[k * matrix.width + j]
            total += (matrix.rows - used[j]) * entry * entry
    return total
