# A traced model on the rows of a batch: their scores, losses and gradients, a tile at a time.

cdef enum:
    DATA_AHEAD = 2 * TILE  # whose data is prefetched

cdef struct TracedPass:  # of one fit
    const Traced* traced
    const real* x
    Column y, weights
    Batch batch
    int64_t first  # the position in the batch from which a task's rows count
    real scale     # of the gradient
    real* entry_slopes  # for each of those rows

cdef struct TileLosses:
    real y[TILE]
    real weights[TILE]  # 0 beyond the tile's rows
    real values[TILE]
    real curvatures[TILE]


cdef inline Column column_of_fit(Column column, int64_t fit) noexcept nogil:
    if column.values:
        column.values = <const char*>column.values + fit * column.by_fit * (
            4 if column.is_float32 else 8
        )
    return column


cdef TracedPass pass_of_fit(const Traced* traced, int64_t fit, const Batch* batch) noexcept nogil:
    return TracedPass(
        traced, NULL, column_of_fit(traced.y, fit), column_of_fit(traced.weights, fit), batch[0],
        0, <real>(1.0 / batch.count), NULL,
    )


cdef inline void read_values(
    const stored_t* values, int64_t stride, const Batch* batch, int64_t first, int64_t count,
    real* out,
) noexcept nogil:
    cdef const int64_t* rows = batch.rows
    cdef int64_t i, ahead = min(first + DATA_AHEAD, batch.known - count)
    if rows:
        for i in range(count):
            out[i] = <real>values[rows[first + i] * stride]
            prefetch_near(values + rows[ahead + i] * stride)
    else:
        for i in range(count):
            out[i] = <real>values[(first + i) * stride]


cdef void read_column(
    const Column* column, const Batch* batch, int64_t first, int64_t count, real* out
) noexcept nogil:
    cdef bint is_plain = column.stride == 1 and column.is_float32 == (sizeof(real) == 4)
    if is_plain and not batch.rows:
        move_rows(out, <const real*>column.values + first, count)
    elif column.is_float32:
        read_values(<const float*>column.values, column.stride, batch, first, count, out)
    else:
        read_values(<const double*>column.values, column.stride, batch, first, count, out)
    pad_register(out, count)


cdef inline int64_t row_in_table(
    const Lookup* lookup, const Batch* batch, int64_t position
) noexcept nogil:
    """The index is the user's own array, which another thread may have changed since its check."""
    cdef int64_t row = lookup.index[batch_row(batch, position)]
    return row if <uint64_t>row < <uint64_t>lookup.rows else 0


cdef void read_lookup(
    const TracedPass* p, const Lookup* lookup, int64_t first, int64_t count, real* out
) noexcept nogil:
    cdef const real* table = p.x + lookup.start
    cdef const real* entries
    cdef int64_t i, j, width = lookup.width, last = p.batch.known - 1
    for i in range(whole_vectors(count)):
        prefetch(lookup.index + batch_row(&p.batch, min(first + DATA_AHEAD + i, last)))
        entries = table + row_in_table(lookup, &p.batch, min(first + TILE + i, last)) * width
        prefetch_all(entries, width * sizeof(real))
        entries = table + row_in_table(lookup, &p.batch, first + min(i, count - 1)) * width
        for j in range(width):
            out[j * TILE + i] = entries[j]


cdef inline real* seeds_of(const Traced* traced, real* registers) noexcept nogil:
    cdef int64_t before = traced.parameter_count + traced.column_count + traced.entry_count
    return input_of(&traced.code, registers, before)


cdef inline real* slope_of(const Traced* traced, real* registers, int64_t variable) noexcept nogil:
    return result_of(&traced.code, registers, traced.outputs + variable)


cdef void load_parameters(const TracedPass* p, real* registers, int64_t rows) noexcept nogil:
    """Sets all that is the same for each of so many rows."""
    cdef const Traced* traced = p.traced
    cdef int64_t j
    load_constants(&traced.code, registers)
    for j in range(traced.parameter_count):
        fill_register(input_of(&traced.code, registers, j), p.x[traced.parameters[j]])
    interpret(&traced.code, UNIFORM_STAGE, registers, min(rows, <int64_t>TILE))


cdef void trace_tile(
    const TracedPass* p, int64_t first, int64_t count, real* registers
) noexcept nogil:
    cdef const Traced* traced = p.traced
    cdef real* target = input_of(&traced.code, registers, traced.parameter_count)
    cdef int64_t j
    for j in range(traced.column_count):
        read_column(&traced.columns[j], &p.batch, first, count, target)
        target += TILE
    for j in range(traced.lookup_count):
        read_lookup(p, &traced.lookups[j], first, count, target)
        target += traced.lookups[j].width * TILE
    interpret(&traced.code, FIRST_STAGE, registers, count)


cdef inline void clear_tile_losses(TileLosses* losses) noexcept nogil:
    """A short tile leaves some lanes unwritten, which are then read and given no weight."""
    fill_register(losses.y, 0)
    fill_register(losses.values, 0)
    fill_register(losses.curvatures, 0)


cdef void weigh_register(Unaliased target, const real* weights, real scale) noexcept nogil:
    """A row of no weight counts for nothing, even if its value is not finite."""
    cdef real* values = <real*>target
    cdef real weight
    cdef int i
    for i in range(TILE):
        weight = weights[i] * scale
        values[i] = weight * values[i] if weight != 0 else <real>0


cdef void find_tile_losses(
    const TracedPass* p, int64_t first, int64_t count, real* registers, TileLosses* losses,
    bint is_curved,
) noexcept nogil:
    """Scores a tile, and finds its weighted losses. The seeds become their unweighted slopes."""
    cdef const Traced* traced = p.traced
    cdef real* seeds = seeds_of(traced, registers)
    cdef Scores scores = Scores(
        seeds, &losses.y[0], whole_vectors(count), traced.outputs, TILE, &losses.values[0], seeds,
        NULL,
    )
    cdef int64_t i
    if is_curved:
        scores.curvature = &losses.curvatures[0]
    trace_tile(p, first, count, registers)
    if not p.y.values:
        copy_register(losses.values, result_of(&traced.code, registers, 0))
        fill_register(seeds, 1)
    else:
        read_column(&p.y, &p.batch, first, count, losses.y)
        if traced.outputs == 1:
            scores.z = result_of(&traced.code, registers, 0)
        for i in range(traced.outputs if traced.outputs > 1 else 0):
            copy_register(seeds + i * TILE, result_of(&traced.code, registers, i))
        apply_loss(&traced.loss, &scores)
    if p.weights.values:
        read_column(&p.weights, &p.batch, first, count, losses.weights)
    else:
        fill_register(losses.weights, 1)
    for i in range(count, TILE):
        losses.weights[i] = 0
    weigh_register(losses.values, losses.weights, 1)


cdef inline void add_products(
    real* sums, const real* a, const real* b, int64_t count
) noexcept nogil:
    """Into one vector of sums."""
    cdef vector total = load(sums)
    cdef int64_t i
    if count == TILE:
        for i in range(TILE_VECTORS):
            total = multiply_add(load(a + i * LANES), load(b + i * LANES), total)
    else:
        for i in range((count + LANES - 1) // LANES):
            total = multiply_add(load(a + i * LANES), load(b + i * LANES), total)
    store(sums, total)


cdef void total_lanes(real* sums, int64_t count, real* out) noexcept nogil:
    """Adds up each vector of sums, and clears it for the next task."""
    cdef int64_t j
    for j in range(count):
        out[j] = sum_lanes(load(sums + j * LANES))
        store(sums + j * LANES, splat(0))


cdef double tile_total(const real* values) noexcept nogil:
    return add_up(itself, values, TILE, 1)


cdef inline int64_t scratch_reals(const Traced* traced, int64_t sums) noexcept nogil:
    """A task's scratch has the registers, and then a vector for each of its sums."""
    return traced.code.registers * TILE + sums * LANES


cdef double traced_rows(
    void* context, int64_t first, int64_t last, real* partial, void* scratch
) noexcept nogil:
    """A `RowTask` for a `TracedPass`. Its partial has the slope of each of the `parameters`."""
    cdef const TracedPass* p = <const TracedPass*>context
    cdef const Traced* traced = p.traced
    cdef real* registers = <real*>scratch
    cdef real* sums = registers + scratch_reals(traced, 0)
    cdef const real* slopes
    cdef int64_t i, j, count, entries = traced.entry_count
    cdef double total = 0
    cdef TileLosses losses
    clear_tile_losses(&losses)
    load_parameters(p, registers, last - first)
    while first < last:
        count = min(<int64_t>TILE, last - first)
        find_tile_losses(p, p.first + first, count, registers, &losses, False)
        total += tile_total(losses.values)
        if partial:
            for j in range(traced.outputs):
                weigh_register(seeds_of(traced, registers) + j * TILE, losses.weights, p.scale)
            interpret(&traced.code, SECOND_STAGE, registers, count)
            fill_register(losses.weights, 1)
            for j in range(traced.parameter_count):
                slopes = slope_of(traced, registers, j)
                add_products(sums + j * LANES, slopes, losses.weights, count)
            for j in range(entries):
                slopes = slope_of(traced, registers, traced.parameter_count + j)
                for i in range(count):
                    p.entry_slopes[(first + i) * entries + j] = slopes[i]
        first += count
    if partial:
        total_lanes(sums, traced.parameter_count, partial)
    return total
