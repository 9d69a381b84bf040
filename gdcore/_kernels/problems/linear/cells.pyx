# A sparse run's state, with a cell for each column, so that an entry of X costs one cache miss and
# not four. A cell has each output's coefficient, then likewise the gradient and the slots.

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
    cdef int64_t size = (2 + run.state.slots.count) * field + catches_up * sizeof(uint32_t)
    cdef char* start
    cdef int place
    cells.width, cells.outputs = width, linear.targets.outputs
    cells.layout = cells.whole = layout_of(problem, run, width)
    if width > COLUMNS_PER_ENTRY * row_start(&linear.matrix, linear.matrix.rows):
        if catches_up:
            start = <char*>reserve(job, width * sizeof(uint32_t))
            cells.reached = Array(start, sizeof(uint32_t), sizeof(uint32_t), 0)
        return
    size = 2 * power_of_two_within(size - 1) if size <= CACHE_LINE else (size + 7) // 8 * 8
    start = <char*>reserve(job, width * size)
    for place in range(cells.layout.count if start else 0):
        if place <= GRADIENT_ARRAY or place >= FIRST_SLOT:
            cells.layout.arrays[place] = Array(start, sizeof(real), size, sizeof(real))
            start += field
    if catches_up:
        cells.reached = Array(start, sizeof(uint32_t), size, 0)


cdef inline uint32_t* reached_at(const Cells* cells, int64_t column) noexcept nogil:
    return <uint32_t*>element(&cells.reached, column, 0)


cdef void copy_cell_group(void* context, int64_t share) noexcept nogil:
    """Into the cells until they are loaded, and out of them from then on."""
    cdef const Cells* cells = <const Cells*>context
    cdef int64_t first = share * COPIED_COLUMNS
    cdef int64_t count = min(<int64_t>COPIED_COLUMNS, cells.width - first)
    if cells.are_loaded:
        copy_columns(&cells.whole, first, &cells.layout, first, count, cells.outputs, True)
    else:
        copy_columns(&cells.layout, first, &cells.whole, first, count, cells.outputs, True)


cdef void copy_cells(Cells* cells, int threads) noexcept nogil:
    if cells.layout.arrays[<int>X_ARRAY].start != cells.whole.arrays[<int>X_ARRAY].start:
        parallel(copy_cell_group, cells, (cells.width - 1) // COPIED_COLUMNS + 1, threads)


cdef void load_cells(Cells* cells, int threads) noexcept nogil:
    copy_cells(cells, threads)
    cells.are_loaded = True


cdef void store_cells(Cells* cells, int threads) noexcept nogil:
    if cells.are_loaded:
        copy_cells(cells, threads)


cdef inline void exchange(
    char* packed, char* first, int64_t stride, const int64_t* columns, int64_t count,
    size_t itemsize, bint packing,
) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        if packing:
            memcpy(packed + i * itemsize, first + columns[i] * stride, itemsize)
        else:
            memcpy(first + columns[i] * stride, packed + i * itemsize, itemsize)


cdef inline void exchange_arrays(
    const Layout* packed, const Layout* cells, const int64_t* columns, int64_t count,
    int64_t output, bint packing,
) noexcept nogil:
    """Copies some columns of one output to their packed places, or what has changed back."""
    cdef const Array* array
    cdef char* first
    cdef char* own
    cdef int place
    for place in range(cells.count):
        array = &cells.arrays[place]
        if array.start and (packing or is_state(place) or place == GRADIENT_ARRAY):
            first = element(array, 0, output)
            own = packed.arrays[place].start
            if place == TOTAL_ARRAY:  # a constant size makes each copy one instruction
                exchange(own, first, array.by_column, columns, count, sizeof(double), packing)
            else:
                exchange(own, first, array.by_column, columns, count, sizeof(real), packing)
