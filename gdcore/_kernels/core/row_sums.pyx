# Sums over many rows, with the same bits at any thread count.
#
# The rows are cut into blocks by their number and cost alone. Threads sum a wave of blocks, each
# into a partial of its own, and the partials are then added in the order of the blocks.

cdef enum:
    LEAST_BLOCK_WORK = 1 << 16  # multiplications that repay the start of a thread
    MOST_BLOCK_WORK = 1 << 22   # keeps a wave short, and a float32 partial accurate
    USUAL_BLOCKS = 64
    SHORT_BLOCKS = 16  # the most that a batch is cut into, if that makes them shorter than usual
    LEAST_FOLD_PART = 1024

# Sums over rows first to last: a vector into `partial`, unless null, and a scalar that it returns.
ctypedef double (*RowTask)(
    void* context, int64_t first, int64_t last, real* partial, void* scratch
) noexcept nogil

cdef struct RowSum:
    # The current wave. It comes first, so that a step changes only this cache line.
    int64_t count, block_rows, first_block, blocks, parts
    real* out
    int64_t size, least_rows
    RowTask task
    void* context
    int64_t most_rows
    int64_t short_rows  # unless 0, the least in a block for a standing team, which starts quickly
    int64_t buffers, buffer_bytes  # a buffer holds one block's partial, and then its value
    char* partials
    int64_t scratch_bytes
    char* scratch  # for each thread
    double* total


cdef inline real* partial_of(const RowSum* sums, int64_t buffer) noexcept nogil:
    return <real*>(sums.partials + buffer * sums.buffer_bytes)


cdef void open_row_sum(
    Job* job, RowSum* sums, int64_t size, int64_t cost, int64_t scratch_bytes
) noexcept nogil:
    """Prepares to sum `size` numbers, at `cost` multiplications a row."""
    sums.size = size
    # A block must also outweigh the clearing and adding of its partial.
    sums.least_rows = (max(<int64_t>LEAST_BLOCK_WORK, 4 * size) // cost // 64 + 1) * 64
    sums.most_rows = max(sums.least_rows, MOST_BLOCK_WORK // cost)
    sums.short_rows = 0
    sums.buffers = job.threads * (4 if size < LEAST_BLOCK_WORK else 1)
    if size < LEAST_FOLD_PART:
        sums.buffers = max(sums.buffers, <int64_t>SHORT_BLOCKS)
    sums.scratch_bytes = line_pairs(scratch_bytes)
    sums.buffer_bytes = line_pairs(whole_lines(size * sizeof(real)) + sizeof(double))
    sums.scratch = <char*>reserve(job, job.threads * sums.scratch_bytes)
    sums.partials = <char*>reserve_uncleared(job, sums.buffers * sums.buffer_bytes)
    sums.total = <double*>reserve_uncleared(job, size * sizeof(double))


cdef inline double* value_of(const RowSum* sums, int64_t buffer) noexcept nogil:
    return <double*>(<char*>partial_of(sums, buffer) + whole_lines(sums.size * sizeof(real)))


cdef inline void* scratch_of(const RowSum* sums, int64_t part) noexcept nogil:
    return sums.scratch + part * sums.scratch_bytes


cdef inline int64_t row_block_count(const RowSum* sums, int64_t count) noexcept nogil:
    """Of so many rows, unless that would make the blocks too long."""
    cdef int64_t blocks = min(<int64_t>USUAL_BLOCKS, count // sums.least_rows)
    if sums.short_rows and blocks < SHORT_BLOCKS:
        blocks = min(<int64_t>SHORT_BLOCKS, count // sums.short_rows)
    return power_of_two_within(blocks)


cdef inline int64_t block_start(const RowSum* sums, int64_t buffer) noexcept nogil:
    return min((sums.first_block + buffer) * sums.block_rows, sums.count)


cdef void sum_blocks(void* context, int64_t part) noexcept nogil:
    cdef const RowSum* sums = <const RowSum*>context
    for buffer in range(sums.blocks * part // sums.parts, sums.blocks * (part + 1) // sums.parts):
        value_of(sums, buffer)[0] = sums.task(
            sums.context, block_start(sums, buffer), block_start(sums, buffer + 1),
            partial_of(sums, buffer) if sums.out else NULL, scratch_of(sums, part),
        )


cdef inline void fold_columns(const RowSum* sums, int64_t first, int64_t size) noexcept nogil:
    cdef double* total = sums.total + first
    cdef real* out = sums.out + first
    cdef const real* partial
    if sums.first_block == 0:
        memset(total, 0, size * sizeof(double))
    for buffer in range(sums.blocks):
        partial = partial_of(sums, buffer) + first
        for j in range(size):
            total[j] += partial[j]
    if (sums.first_block + sums.blocks) * sums.block_rows >= sums.count:
        for j in range(size):
            out[j] = <real>total[j]


cdef void fold_partials(void* context, int64_t part) noexcept nogil:
    cdef const RowSum* sums = <const RowSum*>context
    cdef int64_t first = part_start(sums.size, part, sums.parts, LINE_REALS)
    cdef int64_t last = part_start(sums.size, part + 1, sums.parts, LINE_REALS)
    while first < last:  # in pieces whose total stays in the first-level cache
        fold_columns(sums, first, min(<int64_t>LEAST_FOLD_PART, last - first))
        first += LEAST_FOLD_PART


cdef inline Status sum_rows(
    Job* job, RowSum* sums, int64_t count, double* value, real* out
) noexcept nogil:
    """Runs the task over `count` rows. With a null `out`, only their value is summed."""
    if count < 2 * (sums.short_rows or sums.least_rows):
        value[0] = sums.task(sums.context, 0, count, out, sums.scratch)
        return OK
    return sum_waves(job, sums, count, value, out)


cdef Status sum_waves(
    Job* job, RowSum* sums, int64_t count, double* value, real* out
) noexcept nogil:
    cdef int64_t block_rows = min((count - 1) // row_block_count(sums, count) + 1, sums.most_rows)
    cdef int64_t buffer, blocks = (count - 1) // block_rows + 1
    sums.count, sums.block_rows, sums.out = count, block_rows, out
    sums.first_block = 0
    value[0] = 0
    while True:
        sums.blocks = min(sums.buffers, blocks - sums.first_block)
        sums.parts = part_count(sums.blocks, job.threads)
        parallel(sum_blocks, sums, sums.parts, job.threads)
        for buffer in range(sums.blocks):
            value[0] += value_of(sums, buffer)[0]
        if out:
            sums.parts = part_count(sums.size // LEAST_FOLD_PART, job.threads)
            parallel(fold_partials, sums, sums.parts, job.threads)
        if sums.first_block + sums.blocks == blocks:
            return OK
        if interrupted(job):
            return STOPPED
        sums.first_block += sums.blocks
