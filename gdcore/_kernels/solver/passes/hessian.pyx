# The Hessian of the loss over the drawn rows, as a Gram matrix for each pair of outputs.
#
# The pairs are numbered as "sets": first each output with itself, and then the others.

cdef enum:
    ENTRIES_AT_ONCE = 1 << 16  # small Gram matrices share one reading of the rows
    SCATTER_COST = 16  # of a sparse product, in the multiplications of a dense one
    GRAM_ROWS = 64  # in a slice
    DRAWN_AHEAD = 6  # rows by which a prefetch leads its use
    SHORT_ROW_WIDTH = 32  # narrower dense rows in sequence need no prefetch

cdef struct OutputPair:
    int64_t lower, higher


cdef inline OutputPair pair_of_set(int64_t number, int64_t outputs) noexcept nogil:
    cdef int64_t higher = 1
    if number < outputs:
        return OutputPair(number, number)
    number -= outputs
    while number >= higher:
        number -= higher
        higher += 1
    return OutputPair(number, higher)


cdef inline real gram_factor(const Pass* p, OutputPair pair, int64_t position) noexcept nogil:
    """Gives a drawn row's factor. It is never negative: two classes' block is subtracted."""
    cdef const RowBlock* rows = p.rows
    cdef int64_t row = rows.drawn[position]
    if pair.lower == pair.higher:
        return rows.factors[position] * own_curvature(rows, pair.lower, row)
    cdef real both = probability_of(rows, pair.lower, row) * probability_of(rows, pair.higher, row)
    return rows.factors[position] * greater(0, both)


cdef inline int64_t gram_size(const Pass* p) noexcept nogil:
    return covered_size(p.request, p.rows.matrix.width)


cdef inline int64_t drawn_row(const Pass* p, int64_t position) noexcept nogil:
    """Gives its number, and prefetches a later one."""
    if p.request.sampled < 1 or p.rows.matrix.width >= SHORT_ROW_WIDTH:
        prefetch_stored_row(p.rows, p.rows.drawn[min(position + DRAWN_AHEAD, p.drawn - 1)])
    return p.rows.drawn[position]


cdef void write_drawn_rows(const Pass* p, Slice* s, real* out, int64_t pitch) noexcept nogil:
    """Whole rows of float64 go by vectors: on a short one, `write_row` is mostly its tests."""
    cdef int64_t i, j, width = p.rows.matrix.width, whole = width // LANES * LANES
    cdef int rest = <int>(width - whole)
    cdef const real* shift = p.shift
    cdef const real* row
    cdef vector values
    if p.rows.matrix.starts or p.rows.single or p.request.columns:
        for i in range(s.count):
            write_row(p, drawn_row(p, s.first + i), &s.entries, out + i * pitch)
        return
    cdef vector last_shifts = load_part(shift + whole, rest)
    for i in range(s.count):
        row = <const real*>p.rows.matrix.values + drawn_row(p, s.first + i) * width
        for j in range(whole // LANES):
            values = multiply_add(load(shift + j * LANES), splat(-1), load(row + j * LANES))
            store(out + j * LANES, values)
        values = multiply_add(last_shifts, splat(-1), load_part(row + whole, rest))
        store_part(out + whole, values, rest)
        out[width] = 1
        out += pitch


cdef void dense_grams_task(const Pass* p, Slice* s, real* out) noexcept nogil:
    cdef int64_t i, j, k, size = gram_size(p), pitch = odd_pitch(size)
    cdef int64_t margin = whole_vectors(size) - size  # so that the rows end with a whole vector
    cdef real* scaled = s.room + (GRAM_ROWS * pitch if p.sets > 1 else 0)
    cdef Square basis = Square(<double*>p.request.basis, size, size)
    cdef real scales[GRAM_ROWS]
    cdef vector values
    cdef OutputPair pair
    write_drawn_rows(p, s, s.room + margin, pitch)
    for i in range(s.count if basis.values else 0):
        solve_lower(&basis, <double*>s.room + i * pitch + margin)
    for k in range(p.sets):
        pair = pair_of_set(p.first_set + k, p.outputs)
        for i in range(s.count):
            scales[i] = gram_factor(p, pair, s.first + i)
        for i in range(s.count):  # by itself, this loop is vectorized
            scales[i] = root(scales[i])
        for i in range(s.count):
            for j in range(whole_vectors(size) // LANES):
                values = load(s.room + i * pitch + j * LANES)
                values = multiply_add(values, splat(scales[i]), splat(0))
                store(scaled + i * pitch + j * LANES, values)
        add_dense_gram(scaled + margin, s.count, p.request.leading or size, size, out)
        out += size * size


cdef void sparse_grams_task(const Pass* p, Slice* s, real* out) noexcept nogil:
    cdef int64_t i, k, leading, size = gram_size(p)
    cdef real factor
    for i in range(s.first, s.first + s.count):
        list_requested(p, drawn_row(p, i), &s.entries)
        leading = s.entries.count
        if p.request.leading:
            leading = bring_forward(&s.entries, p.request.leading)
        for k in range(p.sets):
            factor = gram_factor(p, pair_of_set(p.first_set + k, p.outputs), i)
            add_sparse_gram(&s.entries, leading, factor, out + k * size * size, size)


cdef inline int64_t hessian_entries(int64_t order, int64_t levels) noexcept nogil:
    """Counts the numbers of a Hessian whose block of levels is diagonal.

    They are that diagonal, then each level's row of the other variables, and then those variables'
    square matrix.
    """
    return levels + order * (order - levels)


cdef void level_grams_task(const Pass* p, Slice* s, real* out) noexcept nogil:
    """Sums each output's Hessian over sparse rows, in the form of `hessian_entries`."""
    cdef int64_t first_level = p.request.first_level, levels = p.request.levels
    cdef int64_t i, j, k, column, kept, level, others = gram_size(p) - levels
    cdef Entries* entries = &s.entries
    cdef real factor, value
    cdef real* hessian
    cdef real* cross
    for i in range(s.first, s.first + s.count):
        list_entries(p, drawn_row(p, i), entries)
        kept, level, value = 0, 0, 0
        for j in range(entries.count):  # takes the level out of the entries
            column = entries.columns[j]
            if first_level <= column < first_level + levels:
                level, value = column - first_level, entries.values[j]
            else:
                entries.columns[kept] = column if column < first_level else column - levels
                entries.values[kept] = entries.values[j]
                kept += 1
        entries.count = kept
        for k in range(p.outputs):
            factor = gram_factor(p, OutputPair(k, k), i)
            hessian = out + k * hessian_entries(gram_size(p), levels)
            cross = hessian + levels + level * others
            hessian[level] += factor * value * value
            for j in range(kept):
                cross[entries.columns[j]] += factor * value * entries.values[j]
            add_sparse_gram(entries, kept, factor, hessian + levels * (others + 1), others)


cdef Status sum_grams(const Pass* p, int64_t size, double* out) noexcept nogil:
    """Sums the pass's sets, which have `size` numbers in all.

    Sparse rows go entry by entry where that is cheaper. A `GRAM`'s always do, to keep its bits.
    """
    cdef const Request* request = p.request
    cdef PassSum work = PassSum(p, dense_grams_task, size, GRAM_ROWS, 0)
    cdef int64_t entries = min(row_entries(&p.rows.matrix) + p.shifted_count, gram_size(p))
    cdef int64_t padded = whole_vectors(gram_size(p))
    cdef int64_t dense_cost = (padded * padded + 1) // 2  # never 0, even with one lane
    cdef int64_t sparse_cost = SCATTER_COST * entries * entries
    cdef bint scatters = request.kind == GRAM or request.levels or sparse_cost < 2 * dense_cost
    if p.rows.matrix.starts and scatters and not request.basis:
        work.task = level_grams_task if request.levels else sparse_grams_task
        return sum_slices(work, p.drawn, p.sets * sparse_cost, out)
    work.room = min(p.sets, 2) * GRAM_ROWS * odd_pitch(gram_size(p))
    return sum_slices(work, p.drawn, p.sets * dense_cost, out)


cdef void place_block(
    const Pass* p, OutputPair pair, const double* gram, double* out
) noexcept nogil:
    """Copies a Gram matrix to its place in the upper triangle of the answer."""
    cdef int64_t i, j, size = gram_size(p)
    cdef int64_t stride = size * p.outputs if p.request.coupled else size
    out += pair.lower * size * stride + (pair.higher * size if p.request.coupled else 0)
    for i in range(size):
        if pair.lower == pair.higher:
            copy(out + i * stride + i, gram + i * size + i, size - i)
        else:
            for j in range(i, size):
                out[i * stride + j] = out[j * stride + i] = -gram[i * size + j]


cdef Status sum_blocks_of_hessian(Pass* p, double* out) noexcept nogil:
    """Fills only the upper triangles."""
    cdef int64_t k, entries = gram_size(p) * gram_size(p)
    cdef int64_t sets = p.outputs * (p.outputs + 1) // 2 if p.request.coupled else p.outputs
    cdef int64_t at_once = max(1, min(sets, ENTRIES_AT_ONCE // entries))
    cdef double* grams = new_vector(&p.job, at_once * entries)
    cdef Status status = OK if grams else NO_MEMORY
    clear(out, p.request.size)
    while p.first_set < sets and status == OK:
        p.sets = min(at_once, sets - p.first_set)
        status = sum_grams(p, p.sets * entries, grams)
        for k in range(p.sets):
            place_block(p, pair_of_set(p.first_set + k, p.outputs), grams + k * entries, out)
        p.first_set += p.sets
        if interrupted(&p.job):
            status = STOPPED
    return status


cdef Status sum_hessian(Pass* p, double* out) noexcept nogil:
    """Draws the rows of a `HESSIAN` or a `GRAM`, and sums it."""
    cdef RowBlock* rows = p.rows
    cdef const Request* request = p.request
    cdef Status status
    if request.sampled < 1 and not rows.has_lengths:  # all requests agree in shift and scale
        status = sum_all(p, lengths_task, reading_cost(p), NULL)
        if status != OK:
            return status
        rows.has_lengths = True
    p.drawn = draw_rows(rows, request.sampled) if request.sampled < 1 else take_every_row(rows)
    if request.kind == HESSIAN and not request.levels:
        return sum_blocks_of_hessian(p, out)
    p.sets = p.outputs
    return sum_grams(p, request.size, out)
