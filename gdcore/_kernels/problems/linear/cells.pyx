# A sparse run's state, with a cell for each column, so that an entry of X costs one cache miss and
# not four. A cell has the slots, the coefficient and the gradient, each for every output.

cdef enum:
    COPIED_COLUMNS = 512   # whose cells stay in the cache while each array is copied
    COLUMNS_PER_ENTRY = 2  # beyond this many, an epoch's entries do not repay copying to cells

cdef struct Cells:
    int64_t width, outputs
    Layout whole   # the run's own arrays
    Layout layout  # the same as `whole`, if cells would not pay
    Array reached  # the step up to which each column is updated; null if idle steps change nothing
    bint are_loaded


cdef void open_cells(
    Job* job, Cells* cells, const Problem* problem, const Run* run, bint catches_up
) noexcept nogil:
    cdef const Linear* linear = <const Linear*>job.problem
    cdef int64_t width = linear.matrix.width, field = linear.targets.outputs * sizeof(real)
    cdef bint repays = width <= COLUMNS_PER_ENTRY * row_start(&linear.matrix, linear.matrix.rows)
    cdef int64_t fields = 2 + run.state.slots.count if repays else 0
    cdef int64_t size = fields * field + catches_up * sizeof(uint32_t)
    cdef int place
    cells.width, cells.outputs = width, linear.targets.outputs
    cells.layout = cells.whole = layout_of(problem, run, width)
    if size:  # no cell straddles a cache line that would hold it
        size = 2 * power_of_two_within(size - 1) if size <= CACHE_LINE else (size + 7) // 8 * 8
    cdef char* start = <char*>reserve(job, width * size)
    for place in range(GRADIENT_ARRAY + 1 if repays and start else 0):
        if start_of(&cells.whole, place) and place != TOTAL_ARRAY:
            cells.layout.arrays[place] = Array(start, size, sizeof(real))
            start += field
    if catches_up:
        cells.reached = Array(start, size, 0)


cdef void copy_cell_group(void* context, int64_t share) noexcept nogil:
    cdef const Cells* cells = <const Cells*>context
    cdef const Layout* given = &cells.layout if cells.are_loaded else &cells.whole
    cdef const Layout* to = &cells.whole if cells.are_loaded else &cells.layout
    cdef int64_t k, first = share * COPIED_COLUMNS
    cdef int64_t count = min(<int64_t>COPIED_COLUMNS, cells.width - first)
    for k in range(cells.outputs):
        copy_stretch(Stretch(to, k, first, NULL), Stretch(given, k, first, NULL), count, X_ARRAY)


cdef void copy_cells(Cells* cells, int threads) noexcept nogil:
    """Into the cells the first time, and out of them from then on."""
    parallel(copy_cell_group, cells, (cells.width - 1) // COPIED_COLUMNS + 1, threads)
    cells.are_loaded = True
