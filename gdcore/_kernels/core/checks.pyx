# Checks of the data, each in one pass that the threads share.

cdef enum:
    SCAN_BLOCK = 4096
    SCAN_SHARES = 64

# The index of the first fault among things first to last of the subject, or -1.
ctypedef int64_t (*Search)(const void* subject, int64_t first, int64_t last) noexcept nogil

cdef struct Scan:
    Search search
    const void* subject
    int64_t size
    int64_t found[SCAN_SHARES]


cdef void scan_share(void* context, int64_t share) noexcept nogil:
    cdef Scan* scan = <Scan*>context
    scan.found[share] = scan.search(
        scan.subject, scan.size * share // SCAN_SHARES, scan.size * (share + 1) // SCAN_SHARES
    )


cdef int64_t find_fault(
    Search search, const void* subject, int64_t size, int64_t entries, int threads
) noexcept nogil:
    """Searches `size` things, which hold so many entries in all."""
    cdef Scan scan
    cdef int64_t share
    if entries < SCAN_SHARES * SCAN_BLOCK:
        return search(subject, 0, size)
    scan.search, scan.subject, scan.size = search, subject, size
    parallel(scan_share, &scan, SCAN_SHARES, resolve_threads(threads))
    for share in range(SCAN_SHARES):
        if scan.found[share] >= 0:
            return scan.found[share]
    return -1


cdef int64_t search_not_finite(const void* subject, int64_t i, int64_t last) noexcept nogil:
    cdef const real* values = <const real*>subject
    while i < last and all_finite(values + i, min(<int64_t>SCAN_BLOCK, last - i)):
        i += SCAN_BLOCK
    while i < last and isfinite(values[i]):
        i += 1
    return i if i < last else -1


cdef int64_t find_not_finite(const void* values, int64_t size, int threads) noexcept nogil:
    """The index of the first NaN or infinity, or -1."""
    return find_fault(search_not_finite, values, size, size, threads)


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
    """Whether a CSR matrix's indices are in range, and its columns rise in each row."""
    if matrix.wide:
        return inspect_rows(matrix, <const int64_t*>matrix.columns, first, last)
    return inspect_rows(matrix, <const int32_t*>matrix.columns, first, last)


cdef int64_t search_disorder(const void* matrix, int64_t first, int64_t last) noexcept nogil:
    return -1 if rows_are_canonical(<const Matrix*>matrix, first, last) else first


cdef bint is_canonical(const Matrix* matrix, int threads) noexcept nogil:
    """The last of the starts must already be known not to exceed the arrays' length."""
    cdef int64_t entries = row_start(matrix, matrix.rows)
    return find_fault(search_disorder, matrix, matrix.rows, entries, threads) < 0
