# Checks in one pass that a CSR matrix's indices are in range, and its columns rise in each row.

cdef struct Inspection:
    const Matrix* matrix
    int64_t shares
    bint canonical[SCAN_SHARES]


cdef bint inspect_rows(
    const Matrix* matrix, const index_t* columns, int64_t first, int64_t last
) noexcept nogil:
    """Counts the falls over all the entries, which vectorizes, less those where a row begins."""
    cdef const index_t* starts = <const index_t*>matrix.starts
    cdef int64_t j, row, falls = 0
    cdef bint inside = True
    for row in range(first, last):
        falls += starts[row + 1] < starts[row]
    if falls or starts[first] < 0 or starts[last] > starts[matrix.rows]:
        return False
    for j in range(starts[first] + 1, starts[last]):
        falls += columns[j] <= columns[j - 1]
    for row in range(first, last):
        j = starts[row]
        if j < starts[row + 1]:
            inside &= columns[j] >= 0 and columns[starts[row + 1] - 1] < matrix.width
            falls -= j > starts[first] and columns[j] <= columns[j - 1]
    return inside and falls == 0


cdef bint rows_are_canonical(const Matrix* matrix, int64_t first, int64_t last) noexcept nogil:
    if matrix.wide:
        return inspect_rows(matrix, <const int64_t*>matrix.columns, first, last)
    return inspect_rows(matrix, <const int32_t*>matrix.columns, first, last)


cdef void inspect_share(void* context, int64_t share) noexcept nogil:
    cdef Inspection* inspection = <Inspection*>context
    cdef const Matrix* matrix = inspection.matrix
    cdef int64_t first = matrix.rows * share // inspection.shares
    cdef int64_t last = matrix.rows * (share + 1) // inspection.shares
    inspection.canonical[share] = rows_are_canonical(matrix, first, last)


cdef bint is_canonical(const Matrix* matrix, int threads) noexcept nogil:
    """The last of the starts must already be known not to exceed the arrays' length."""
    cdef Inspection inspection
    cdef int64_t share
    inspection.matrix = matrix
    inspection.shares = scan_shares(row_start(matrix, matrix.rows))
    parallel(inspect_share, &inspection, inspection.shares, resolve_threads(threads))
    for share in range(inspection.shares):
        if not inspection.canonical[share]:
            return False
    return True
