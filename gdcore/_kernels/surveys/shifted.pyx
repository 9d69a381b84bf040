# One row as the curvature surveys see it: less the columns' shifts, and with a 1 at its end.

cdef struct Entries:
    int64_t count
    int64_t* columns  # increasing
    real* values


cdef inline int64_t surveyed_row(const Survey* survey, int64_t position) noexcept nogil:
    return survey.rows[position] if survey.rows else position


cdef inline const real* stored_row(const Survey* survey, int64_t position) noexcept nogil:
    """Where a dense matrix holds a row, or its last one. The address is only for a prefetch."""
    cdef int64_t row = surveyed_row(survey, min(position, survey.count - 1))
    cdef int64_t size = survey.matrix.width * (4 if survey.single else 8)
    return <const real*>(<const char*>survey.matrix.values + row * size)


cdef inline void prefetch_surveyed(const Survey* survey, int64_t position) noexcept nogil:
    """A sample's rows are too far apart for the processor to foresee."""
    cdef const Matrix* matrix = &survey.matrix
    cdef int64_t start, count, size = 4 if survey.single else 8, index = 8 if matrix.wide else 4
    if not matrix.starts:
        if matrix.width < 512:
            prefetch_all(stored_row(survey, position + 4), matrix.width * size)
    elif survey.rows and position + 8 < survey.count:
        prefetch(<const char*>matrix.starts + survey.rows[position + 8] * index)
        start = row_start(matrix, survey.rows[position + 4])
        count = min(row_start(matrix, survey.rows[position + 4] + 1) - start, 64)
        prefetch_all(<const char*>matrix.values + start * size, count * size)
        prefetch_all(<const char*>matrix.columns + start * index, count * index)


cdef inline bint is_plain(const Survey* survey) noexcept nogil:
    """Whether a CSR matrix's rows can be read where they are, without `list_entries`."""
    return not (survey.single or survey.shifted_count or survey.matrix.wide)


cdef inline int64_t most_entries(const Survey* survey) noexcept nogil:
    return survey.longest + survey.shifted_count + 1


cdef inline Entries open_entries(const Survey* survey, void* scratch) noexcept nogil:
    return Entries(0, <int64_t*>scratch, <real*>(<int64_t*>scratch + most_entries(survey)))


cdef inline void list_entries(const Survey* survey, int64_t row, Entries* entries) noexcept nogil:
    """For a CSR matrix. A shifted column has an entry even where none is stored."""
    cdef const Matrix* matrix = &survey.matrix
    cdef int64_t start = row_start(matrix, row), count = row_start(matrix, row + 1) - start
    cdef int64_t* columns = entries.columns
    cdef real* values = entries.values
    cdef int64_t i, column, spare = survey.shifted_count
    # The stored entries wait further along, and are merged towards the front.
    widen(survey, start, count, values + spare)
    for i in range(count):
        columns[spare + i] = column_at(matrix, start + i)
    columns[spare + count], values[spare + count] = matrix.width, 1
    entries.count = count + 1
    if not spare:
        return
    cdef int64_t read = spare, written = 0
    for i in range(spare + 1):
        column = survey.shifted[i] if i < spare else matrix.width
        while columns[read] < column:
            columns[written], values[written] = columns[read], values[read]
            read += 1
            written += 1
        if columns[read] == column:
            values[written] = values[read] - (<const real*>survey.shift)[column]
            read += 1
        else:
            values[written] = -(<const real*>survey.shift)[column]
        columns[written] = column
        written += 1
    entries.count = written


cdef inline void write_row(const Survey* survey, int64_t row, real* out) noexcept nogil:
    """For a matrix of either kind."""
    cdef const Matrix* matrix = &survey.matrix
    cdef const real* shift = <const real*>survey.shift
    cdef const float* single = <const float*>matrix.values
    cdef const real* twice = <const real*>matrix.values
    cdef int64_t j, width = matrix.width
    if matrix.starts:
        for j in range(width):
            out[j] = -shift[j]
        for j in range(row_start(matrix, row), row_start(matrix, row + 1)):
            out[column_at(matrix, j)] += <real>single[j] if survey.single else twice[j]
    elif survey.single:
        for j in range(width):
            out[j] = single[row * width + j] - shift[j]
    else:
        for j in range(width):
            out[j] = twice[row * width + j] - shift[j]
    out[width] = 1
