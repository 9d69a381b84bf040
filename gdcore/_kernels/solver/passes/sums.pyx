# Runs a task on each slice of the rows, and adds up the answers in a fixed order.

cdef enum:
    PARTIALS_ROOM = 1 << 23  # numbers for all threads: larger partial sums run at memory's speed
    PARTIAL_COST = 64, BLOCK_GROWTH = 8  # multiplications for each number of a partial; see below
    SPARSE_COST = 4  # of an entry, in the multiplications of a dense one
    GRAM_BLOCKS = 8, LEAST_GRAM_BLOCK = 128  # rows
    MOST_GRAM_ENTRIES = 1 << 20  # of X in a block, which keeps an interrupt prompt

# Adds a slice's part of an answer to `out`.
ctypedef void (*PassTask)(const Pass* p, Slice* s, real* out) noexcept nogil

cdef struct PassSum:
    const Pass* p
    PassTask task
    int64_t size        # of the answer
    int64_t slice_rows  # the most
    int64_t room        # numbers for the slice's `room`


cdef inline Request new_request(PassKind kind, const double* x) noexcept nogil:
    cdef Request request
    memset(&request, 0, sizeof(Request))
    request.kind, request.x, request.sampled = kind, x, 1
    return request


cdef Pass new_pass(const Job* caller, RowBlock* rows, const Request* request) noexcept nogil:
    """Its job is marked if memory runs out, and is to be released if there is a shift."""
    cdef Pass p
    memset(&p, 0, sizeof(Pass))
    p.job, p.rows, p.request, p.outputs = caller[0], rows, request, rows.targets.outputs
    p.job.reserved, p.job.threads = NULL, resolve_threads(caller.threads)
    use_shift(&p, request.shift)
    return p


cdef double run_pass_task(
    void* context, int64_t first, int64_t last, real* out, void* scratch
) noexcept nogil:
    """A `RowTask` for a `PassSum`."""
    cdef const PassSum* work = <const PassSum*>context
    cdef Slice s
    s.scores = <real*>scratch
    s.room = s.scores + 2 * work.p.outputs * TILE
    s.entries = open_entries(work.p, s.room + work.room)
    if work.size:
        memset(out, 0, work.size * sizeof(real))
    while first < last:
        s.first, s.count = first, min(work.slice_rows, last - first)
        work.task(work.p, &s, out)
        first += s.count
    return 0


cdef void size_blocks(const Pass* p, RowSum* sums, int64_t count, int64_t cost) noexcept nogil:
    # Two blocks repay their partials at this size. Each further one gains less, so they grow.
    cdef int64_t least = PARTIAL_COST * sums.size // cost
    cdef int64_t grown = <int64_t>sqrt(0.5 * count * least)
    sums.most_rows = max(sums.most_rows, 4 * sums.least_rows, BLOCK_GROWTH * least)
    sums.least_rows = max(sums.least_rows, least, min(grown, BLOCK_GROWTH * least))
    if p.request.kind == GRAM:  # by X alone, so that an entry's bits are the same in any request
        sums.most_rows = max(MOST_GRAM_ENTRIES // row_entries(&p.rows.matrix), 4 * LEAST_GRAM_BLOCK)
        sums.least_rows = min(max(<int64_t>LEAST_GRAM_BLOCK, count // GRAM_BLOCKS), sums.most_rows)


cdef Status sum_slices(PassSum work, int64_t count, int64_t cost, double* out) noexcept nogil:
    """Sums over `count` rows, of `cost` multiplications each. Without `out`, the task only writes
    by row."""
    cdef const Pass* p = work.p
    cdef Job job = p.job
    cdef RowSum sums
    cdef int64_t scratch = 2 * p.outputs * TILE + work.room + 2 * most_entries(p)
    cdef Status status = NO_MEMORY
    cdef double unused
    work.size = work.size if out else 0
    job.reserved = NULL
    job.threads = <int>min(<int64_t>job.threads, max(2, PARTIALS_ROOM // (work.size + 1)))
    if count * cost < 2 * LEAST_BLOCK_WORK:
        job.threads = 1
    sums.task, sums.context = run_pass_task, &work
    open_row_sum(&job, &sums, work.size, cost, scratch * sizeof(real))
    size_blocks(p, &sums, count, cost)
    if not job.out_of_memory:
        status = sum_rows(&job, &sums, count, &unused, <real*>out)
    release(&job)
    return status


cdef inline int64_t reading_cost(const Pass* p) noexcept nogil:
    """Gives the cost of using a row for each output, in the multiplications of a dense product."""
    return p.outputs * row_entries(&p.rows.matrix) * (SPARSE_COST if p.rows.matrix.starts else 1)


cdef inline int64_t widening_room(const Pass* p, int64_t rows) noexcept nogil:
    return rows * p.rows.longest if p.rows.single else 0


cdef PassSum by_tiles(const Pass* p, PassTask task) noexcept nogil:
    """Its slices are tiles of whole vectors, so that the losses' loops have no scalar tails."""
    cdef int64_t rows = max(<int64_t>DOT_ROWS, tile_rows(&p.rows.matrix, p.outputs) & -LANES)
    return PassSum(p, task, p.request.size, rows, widening_room(p, rows))


cdef Status sum_all(const Pass* p, PassTask task, int64_t cost, double* out) noexcept nogil:
    """Sums the request's answer over every row."""
    return sum_slices(by_tiles(p, task), p.rows.matrix.rows, cost, out)


cdef Status sum_by_scores(const Pass* p, PassTask task, double* out) noexcept nogil:
    """As `sum_all`, for a task that does not read X."""
    cdef PassSum work = PassSum(p, task, p.request.size, TILE, 0)
    return sum_slices(work, p.rows.matrix.rows, p.outputs * LOSS_COST, out)


cdef inline real tile_sum(const real* values, int64_t count) noexcept nogil:
    cdef vector total = splat(0)
    cdef int64_t i, whole = count // LANES
    for i in range(whole):
        total = multiply_add(load(values + i * LANES), splat(1), total)
    if count > whole * LANES:
        total = multiply_add(load_part(values + whole * LANES, count % LANES), splat(1), total)
    return sum_lanes(total)


cdef inline real tile_magnitude(const real* values, int64_t count) noexcept nogil:
    cdef real sizes[TILE]
    for i in range(count):
        sizes[i] = magnitude(values[i])
    return tile_sum(sizes, count)


cdef inline void weigh(
    const RowBlock* rows, int64_t first, int64_t count, real* values
) noexcept nogil:
    """Multiplies by the rows' weights. No weight gives 0, even if the loss has overflowed."""
    cdef const real* weights = <const real*>rows.targets.weights
    for i in range(count if weights else 0):
        values[i] = weights[first + i] * values[i] if weights[first + i] else <real>0


cdef inline real weighted_sum(const Pass* p, const Slice* s, real* values) noexcept nogil:
    """Sums a value for each row of a slice, and leaves them weighted."""
    weigh(p.rows, s.first, s.count, values)
    return tile_sum(values, s.count)
