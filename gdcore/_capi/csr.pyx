# The user's CSR matrix. The kernels need its columns to rise within each row.

cdef struct Entry:
    int64_t column
    double value


cdef inline int64_t index_at(const void* indices, bint wide, int64_t position) noexcept nogil:
    return (<const int64_t*>indices)[position] if wide else (<const int32_t*>indices)[position]


cdef inline int64_t stored_entries(const Matrix* matrix) noexcept nogil:
    if matrix.starts:
        return index_at(matrix.starts, matrix.wide, matrix.rows)
    return matrix.rows * matrix.width


cdef bint starts_rise(const Matrix* matrix) noexcept nogil:
    cdef int64_t row, start, former = 0
    for row in range(matrix.rows + 1):
        start = index_at(matrix.starts, matrix.wide, row)
        if start < former:
            return False
        former = start
    return addressable(<double>former)


cdef bint columns_are_inside(const Matrix* matrix) noexcept nogil:
    for j in range(index_at(matrix.starts, matrix.wide, 0), stored_entries(matrix)):
        if not 0 <= index_at(matrix.columns, matrix.wide, j) < matrix.width:
            return False
    return True


cdef int compare_entries(const void* first, const void* second) noexcept nogil:
    """By column, and then by value, so that repeated entries add up in a fixed order."""
    cdef const Entry* a = <const Entry*>first
    cdef const Entry* b = <const Entry*>second
    if a.column != b.column:
        return -1 if a.column < b.column else 1
    return (a.value > b.value) - (a.value < b.value)


cdef gd_status copy_sorted(Matrix* matrix, int itemsize, void** copy) noexcept nogil:
    """Points the matrix at a copy, in one block that the caller frees. Repeated entries add up."""
    cdef int64_t j, row, first, count, kept = 0, entries = stored_entries(matrix)
    cdef double total = 0
    copy[0] = malloc((matrix.rows + 1 + entries) * sizeof(int64_t) + entries * itemsize)
    cdef Entry* line = <Entry*>malloc(entries * sizeof(Entry)) if copy[0] else NULL  # one row's
    if not line:
        return GD_NO_MEMORY
    cdef int64_t* starts = <int64_t*>copy[0]
    cdef int64_t* columns = starts + matrix.rows + 1
    cdef void* values = columns + entries
    starts[0] = 0
    for row in range(matrix.rows):
        first = index_at(matrix.starts, matrix.wide, row)
        count = index_at(matrix.starts, matrix.wide, row + 1) - first
        for j in range(count):
            line[j].column = index_at(matrix.columns, matrix.wide, first + j)
            line[j].value = element(matrix.values, itemsize, first + j)
        qsort(line, count, sizeof(Entry), compare_entries)
        for j in range(count):
            total += line[j].value
            if j + 1 == count or line[j + 1].column != line[j].column:
                columns[kept] = line[j].column
                set_element(values, itemsize, kept, total)
                kept, total = kept + 1, 0
        starts[row + 1] = kept
    free(line)
    matrix[0] = Matrix(values, columns, starts, True, matrix.rows, matrix.width)
    return GD_OK


cdef gd_status adopt_csr(const Kernels* kernels, Matrix* matrix, void** copy) noexcept nogil:
    """Checks the indices. `copy` stays null unless they need sorting."""
    cdef int index_size = 8 if matrix.wide else 4
    if misaligned(matrix.starts, index_size) or misaligned(matrix.columns, index_size):
        return GD_BAD_ARRAY
    if index_at(matrix.starts, matrix.wide, 0) != 0 or not starts_rise(matrix):
        return GD_BAD_INDEX
    if kernels.is_canonical(matrix, 1):
        return GD_OK
    if not columns_are_inside(matrix):
        return GD_BAD_INDEX
    if kernels.find_not_finite(matrix.values, stored_entries(matrix), 1) >= 0:  # a NaN has no order
        return GD_NOT_FINITE
    return copy_sorted(matrix, kernels.itemsize, copy)
