# A traced model on the rows of a batch: their scores, losses and gradients, a tile at a time.


cdef inline real* score_of(const TracedTile* t, int64_t output) noexcept nogil:
    if t.traced.callback:
        return called_score(t, output)
    return result_of(&t.traced.code, t.registers, output)


cdef inline real* slope_of(const TracedTile* t, int64_t variable) noexcept nogil:
    if t.traced.callback:
        return register_at(t.registers, variable)
    return result_of(&t.traced.code, t.registers, t.traced.outputs + variable)


cdef inline int64_t place_of(const Traced* traced, int64_t parameter) noexcept nogil:
    return traced.parameters[parameter] if traced.parameters else parameter


cdef inline int64_t scratch_reals(const Traced* traced, int64_t sums) noexcept nogil:
    """A task's scratch has the registers, and then a vector for each of its sums."""
    return traced.code.registers * TILE + sums * LANES


cdef void open_tiles(
    TracedTile* t, const TracedPass* p, int64_t first, int64_t last, void* scratch
) noexcept nogil:
    """Stands before a task's first tile, and sets all that is the same for each row."""
    cdef const Traced* traced = p.traced
    cdef const Code* code = &traced.code
    cdef int64_t j, inputs = traced.parameter_count + traced.column_count + traced.entry_count
    t.p, t.traced, t.registers = p, traced, <real*>scratch
    t.seeds, t.sums = input_of(code, t.registers, inputs), t.registers + scratch_reals(traced, 0)
    t.first, t.count, t.last = p.first + first, 0, p.first + last
    t.first_asked, t.asked, t.differentiates, t.has_failed = t.first, 0, True, False
    fill_register(t.ones, 1)
    # A short tile leaves some lanes unwritten, which are then read and given no weight.
    fill_register(t.y, 0)
    fill_register(t.losses, 0)
    fill_register(t.curvatures, 0)
    if not traced.callback:
        load_constants(code, t.registers)
        for j in range(traced.parameter_count):
            fill_register(input_of(code, t.registers, j), p.x[place_of(traced, j)])
        interpret(code, UNIFORM_STAGE, t.registers, min(last - first, <int64_t>TILE))


cdef bint score_next_tile(TracedTile* t) noexcept nogil:
    """Moves on to the next tile and finds its scores, or returns false if there is none."""
    cdef const Traced* traced = t.traced
    cdef real* target = input_of(&traced.code, t.registers, traced.parameter_count)
    t.first += t.count
    t.count = min(<int64_t>TILE, t.last - t.first)
    if not t.count:
        return False
    if traced.calls_float32:
        read_scores(t, <float*>callback_room(t))
    elif traced.callback:
        read_scores(t, <double*>callback_room(t))
    else:
        for j in range(traced.column_count):
            read_column(t, &traced.columns[j], target)
            target += TILE
        for j in range(traced.lookup_count):
            read_lookup(t, &traced.lookups[j], target)
            target += traced.lookups[j].width * TILE
        interpret(&traced.code, FIRST_STAGE, t.registers, t.count)
    return True


cdef inline void carry_seeds_back(const TracedTile* t) noexcept nogil:
    """Turns slopes in the scores into slopes in the variables."""
    if t.traced.calls_float32:
        read_slopes(t, <float*>callback_room(t))
    elif t.traced.callback:
        read_slopes(t, <double*>callback_room(t))
    else:
        interpret(&t.traced.code, SECOND_STAGE, t.registers, t.count)


cdef inline void weigh_register(Unaliased target, const real* weights, real scale) noexcept nogil:
    """A row of no weight counts for nothing, even if its value is not finite."""
    cdef real* values = <real*>target
    cdef real weight
    for i in range(TILE):
        weight = weights[i] * scale
        values[i] = weight * values[i] if weight != 0 else <real>0


cdef void find_tile_losses(TracedTile* t, real* curvatures) noexcept nogil:
    """Also sets the seeds to the unweighted slopes, and fills `curvatures` unless it is null."""
    cdef const Traced* traced = t.traced
    cdef real* z = score_of(t, 0) if traced.outputs == 1 else t.seeds  # where they are adjacent
    cdef Scores scores = Scores(
        z, &t.y[0], whole_vectors(t.count), traced.outputs, TILE, &t.losses[0], t.seeds, curvatures
    )
    if traced.y.values:
        read_column(t, &traced.y, t.y)
        for i in range(traced.outputs if traced.outputs > 1 else 0):
            copy_register(register_at(t.seeds, i), score_of(t, i))
        apply_loss(&traced.loss, &scores)
    else:
        copy_register(t.losses, score_of(t, 0))
        fill_register(t.seeds, 1)
    fill_register(t.weights, 1)
    if traced.weights.values:
        read_column(t, &traced.weights, t.weights)
    for i in range(TILE if t.count < TILE else 0):
        t.weights[i] = t.weights[i] if i < t.count else <real>0
    weigh_register(t.losses, t.weights, 1)


cdef inline void find_row_gradients(const TracedTile* t, real scale) noexcept nogil:
    """Finds each row's gradient, times its weight and the scale."""
    for k in range(t.traced.outputs):
        weigh_register(register_at(t.seeds, k), t.weights, scale)
    carry_seeds_back(t)


cdef inline void add_products(
    real* sums, const real* a, const real* b, int64_t count
) noexcept nogil:
    """Adds those of `count` rows to one vector of sums."""
    cdef vector total = load(sums)
    if count == TILE:
        for i in range(TILE_VECTORS):
            total = multiply_add(load(a + i * LANES), load(b + i * LANES), total)
    else:
        for i in range((count + LANES - 1) // LANES):
            total = multiply_add(load(a + i * LANES), load(b + i * LANES), total)
    store(sums, total)


cdef void total_lanes(real* sums, int64_t count, real* out) noexcept nogil:
    """Adds up each vector of sums, and clears it for the next task."""
    for j in range(count):
        out[j] = sum_lanes(load(sums + j * LANES))
        store(sums + j * LANES, splat(0))


cdef double traced_rows(
    void* context, int64_t first, int64_t last, real* partial, void* scratch
) noexcept nogil:
    """A `RowTask` for a `TracedPass`. Its partial has the slope of each of the `parameters`."""
    cdef const TracedPass* p = <const TracedPass*>context
    cdef int64_t i, j, parameters = p.traced.parameter_count, entries = p.traced.entry_count
    cdef const real* slopes
    cdef double total = 0
    cdef TracedTile t
    open_tiles(&t, p, first, last, scratch)
    t.differentiates = partial != NULL
    while score_next_tile(&t):
        find_tile_losses(&t, NULL)
        total += add_up(itself, t.losses, TILE, 1)
        if partial:
            find_row_gradients(&t, <real>(1.0 / p.batch.count))
            for j in range(parameters):
                add_products(t.sums + j * LANES, slope_of(&t, j), t.ones, t.count)
            for j in range(entries):
                slopes = slope_of(&t, parameters + j)
                for i in range(t.count):
                    p.entry_slopes[(t.first - p.first + i) * entries + j] = slopes[i]
    if partial:
        total_lanes(t.sums, parameters, partial)
    return total


cdef void open_tile_sum(
    Job* job, UserSum* rows, int64_t size, int64_t cost, int64_t scratch, RowTask task
) noexcept nogil:
    """For a task on a model's rows. `scratch` counts elements."""
    if job.problem.calls_user:  # in blocks even on one thread, which keeps float32's sums accurate
        job.most_rows = min(job.most_rows or INT64_MAX, <int64_t>MOST_USER_ROWS)
        open_user_sum(job, rows, size, scratch * sizeof(real), task, NULL)
    else:
        open_row_sum(job, &rows.sums, size, cost, scratch * sizeof(real))
        rows.sums.task = task


cdef inline Status sum_tiles(
    Job* job, UserSum* rows, TracedPass* p, int64_t count, double* value, real* out
) noexcept nogil:
    if job.problem.calls_user:
        rows.context = p
        return sum_user_rows(job, rows, count, value, out)
    if rows.sums.context != p:  # a write would take the line from the team's caches
        rows.sums.context = p
    return sum_rows(job, &rows.sums, count, value, out)
