# How a pass reads rows: by tiles as they are stored, or one at a time, shifted and with their 1.

cdef enum:
    PREFETCHED_ENTRIES = 64, LONG_ROW = 512  # the processor foresees the rest of a row by itself

cdef struct Pass:
    Job job  # the caller's threads and interrupts, with the pass's own memory
    RowBlock* rows
    const Request* request
    int64_t outputs
    const real* coef    # (outputs, width), which the rows are multiplied by; null for zeros
    real* scores        # at x; null if they are not kept
    const real* start   # the scores at the request's start
    real* curvature     # where the rows' curvatures are left; may be null
    const real* shift
    const int64_t* shifted  # the columns of a CSR matrix whose shift is not zero
    int64_t shifted_count
    const int64_t* places  # of a CSR matrix's columns among the request's, or -1; null for all
    int64_t drawn            # the number of rows in a Hessian
    int64_t first_set, sets  # of its blocks

cdef struct Entries:
    int64_t count
    int64_t* columns  # increasing
    real* values

cdef struct Slice:  # a few consecutive rows, with one thread's room for the work on them
    int64_t first, count
    real* scores      # (outputs, TILE), and as many spare numbers
    Entries entries   # of one row
    real* room        # for widened values, or as the task needs it
    Matrix matrix     # after `read_tile`, these two give the rows in float64
    Tile tile


cdef inline int64_t point_size(const RowBlock* rows) noexcept nogil:
    return rows.targets.outputs * (rows.matrix.width + 1)


cdef inline real weight_of(const RowBlock* rows, int64_t row) noexcept nogil:
    return (<const real*>rows.targets.weights)[row] if rows.targets.weights else <real>1


cdef inline real y_of(const RowBlock* rows, int64_t row) noexcept nogil:
    return (<const real*>rows.targets.y)[row]


cdef inline void set_index(
    const Matrix* matrix, void* indices, int64_t position, int64_t index
) noexcept nogil:
    """Writes into an array of the same type as the matrix's indices."""
    if matrix.wide:
        (<int64_t*>indices)[position] = index
    else:
        (<int32_t*>indices)[position] = <int32_t>index


cdef inline void widen(
    const RowBlock* rows, int64_t first, int64_t count, real* out
) noexcept nogil:
    """Copies stored values, whichever their type."""
    cdef const float* values = <const float*>rows.matrix.values + first
    if rows.single:
        for i in range(count):
            out[i] = values[i]
    else:
        memcpy(out, <const real*>rows.matrix.values + first, count * sizeof(real))


cdef inline int64_t first_value(const Matrix* matrix, int64_t row) noexcept nogil:
    return row_start(matrix, row) if matrix.starts else row * matrix.width


cdef void read_tile(const RowBlock* rows, Slice* s) noexcept nogil:
    """float32 values are widened into the room, which then stands for their part of the matrix."""
    cdef Batch batch = Batch(NULL, rows.matrix.rows, rows.matrix.rows)
    cdef int64_t first = first_value(&rows.matrix, s.first)
    s.matrix = rows.matrix
    cut_tile(&s.tile, &batch, s.first, s.count, 0 if rows.single else s.count)
    if rows.single:
        widen(rows, first, first_value(&rows.matrix, s.first + s.count) - first, s.room)
        s.matrix.values = <void*>(<uintptr_t>s.room - first * sizeof(real))


cdef inline const real* dense_row(const Slice* s, int64_t i) noexcept nogil:
    """Gives a row of a dense tile that has been read."""
    return <const real*>s.matrix.values + (s.first + i) * s.matrix.width


cdef inline void prefetch_stored_row(const RowBlock* rows, int64_t row) noexcept nogil:
    """Prefetches a row, since a sample's are too far apart for the processor to foresee."""
    cdef const Matrix* matrix = &rows.matrix
    cdef int64_t start = first_value(matrix, row), count = first_value(matrix, row + 1) - start
    cdef int64_t size = 4 if rows.single else 8, index = 8 if matrix.wide else 4
    if matrix.starts:
        count = min(count, <int64_t>PREFETCHED_ENTRIES)
        prefetch_all(index_address(matrix.columns, matrix.wide, start), count * index)
    if count < LONG_ROW:
        prefetch_all(<const char*>matrix.values + start * size, count * size)


cdef void use_shift(Pass* p, const double* shift) noexcept nogil:
    """Lists a sparse matrix's shifted columns too. The shift may be null."""
    cdef int64_t j, count = 0, width = p.rows.matrix.width if shift and p.rows.matrix.starts else 0
    for j in range(width):
        count += shift[j] != 0
    cdef int64_t* shifted = <int64_t*>reserve(&p.job, count * sizeof(int64_t)) if count else NULL
    p.shift, p.shifted, p.shifted_count = <const real*>shift, shifted, 0
    for j in range(width if shifted else 0):
        if shift[j]:
            shifted[p.shifted_count] = j
            p.shifted_count += 1


cdef int64_t* list_places(
    Job* job, const int64_t* columns, int64_t count, int64_t width
) noexcept nogil:
    """Where each column is among those given, or -1. The intercept's comes after them."""
    cdef int64_t* places = <int64_t*>reserve(job, (width + 1) * sizeof(int64_t))
    if places:
        memset(places, 0xFF, width * sizeof(int64_t))
        for j in range(count):
            places[columns[j]] = j
        places[width] = count
    return places


cdef inline int64_t most_entries(const Pass* p) noexcept nogil:
    return p.rows.longest + p.shifted_count + 1


cdef inline Entries open_entries(const Pass* p, void* room) noexcept nogil:
    """Lays out a row's entries in `room`, which is for twice `most_entries` numbers."""
    return Entries(0, <int64_t*>room, <real*>(<int64_t*>room + most_entries(p)))


cdef void merge_shifts(const Pass* p, Entries* entries) noexcept nogil:
    """Merges the shifted columns with the stored entries, which wait further along."""
    cdef int64_t* columns = entries.columns
    cdef real* values = entries.values
    cdef int64_t i, column, read = p.shifted_count, written = 0
    cdef bint is_stored
    for i in range(p.shifted_count + 1):
        column = p.shifted[i] if i < p.shifted_count else p.rows.matrix.width
        while columns[read] < column:
            columns[written], values[written] = columns[read], values[read]
            read += 1
            written += 1
        is_stored = columns[read] == column
        values[written] = (values[read] if is_stored else <real>0) - p.shift[column]
        columns[written] = column
        read += is_stored
        written += 1
    entries.count = written


cdef inline void list_entries(const Pass* p, int64_t row, Entries* entries) noexcept nogil:
    """Lists a sparse row's entries. A shifted column has one even where none is stored."""
    cdef const Matrix* matrix = &p.rows.matrix
    cdef int64_t start = row_start(matrix, row), count = row_start(matrix, row + 1) - start
    cdef int64_t* columns = entries.columns + p.shifted_count
    cdef real* values = entries.values + p.shifted_count
    widen(p.rows, start, count, values)
    for i in range(count):
        columns[i] = column_at(matrix, start + i)
    columns[count], values[count] = matrix.width, 1
    entries.count = count + 1
    if p.shifted_count:
        merge_shifts(p, entries)


cdef void list_requested(const Pass* p, int64_t row, Entries* entries) noexcept nogil:
    """Lists a sparse row's entries in the request's columns, by their places among those."""
    cdef int64_t i, place, kept = 0
    list_entries(p, row, entries)
    if p.places:
        for i in range(entries.count):
            place = p.places[entries.columns[i]]
            entries.columns[kept], entries.values[kept] = place, entries.values[i]
            kept += place >= 0
        entries.count = kept


cdef inline int64_t covered_size(const Request* request, int64_t width) noexcept nogil:
    """Counts the request's columns, with the intercept's."""
    return (request.count if request.columns else width) + 1


cdef inline void shift_row(
    const stored_t* row, const real* shift, const int64_t* columns, int64_t count, real* out
) noexcept nogil:
    if columns:
        for j in range(count):
            out[j] = row[columns[j]] - shift[columns[j]]
    else:
        for j in range(count):
            out[j] = row[j] - shift[j]


cdef inline void write_row(const Pass* p, int64_t row, Entries* entries, real* out) noexcept nogil:
    """Writes out the request's columns of a row. `entries` is workspace for a CSR matrix."""
    cdef const Matrix* matrix = &p.rows.matrix
    cdef const int64_t* columns = p.request.columns
    cdef int64_t j, count = covered_size(p.request, matrix.width) - 1
    if matrix.starts:
        list_requested(p, row, entries)
        memset(out, 0, count * sizeof(real))
        for j in range(entries.count):
            out[entries.columns[j]] = entries.values[j]
    elif p.rows.single:
        shift_row(<const float*>matrix.values + row * matrix.width, p.shift, columns, count, out)
    else:
        shift_row(<const double*>matrix.values + row * matrix.width, p.shift, columns, count, out)
    out[count] = 1


cdef void read_row(const Pass* p, int64_t row, Entries* entries) noexcept nogil:
    """Reads a row of a matrix of either kind, for a request that takes every column."""
    if p.rows.matrix.starts:
        list_entries(p, row, entries)
    else:
        write_row(p, row, entries, entries.values)
        entries.count = p.rows.matrix.width + 1


cdef inline int64_t entry_column(const Pass* p, const Entries* entries, int64_t i) noexcept nogil:
    return entries.columns[i] if p.rows.matrix.starts else i
