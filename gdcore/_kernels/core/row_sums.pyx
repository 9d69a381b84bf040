# Sums over many rows, with the same bits at any thread count.
#
# The rows are cut into blocks by their number and cost alone. Threads sum a wave of blocks, each
# into a partial of its own, and the partials are then added in the order of the blocks.

cdef enum:
    LEAST_BLOCK_WORK = 1 << 16  # multiplications that repay the start of a thread
    MOST_BLOCK_WORK = 1 << 22   # keeps a wave short, and a float32 partial accurate
    USUAL_BLOCKS = 64
    FOLD_SHARE = 2048

# Sums over rows first to last: a vector into `partial`, unless null, and a scalar that it returns.
ctypedef double (*RowTask)(
    void* context, int64_t first, int64_t last, real* partial, void* scratch
) noexcept nogil

cdef struct RowSum:
    RowTask task
    void* context
    int64_t size, least_rows, most_rows
    int64_t buffers, partial_bytes  # a buffer holds one block's partial and value
    char* partials
    int64_t scratch_bytes
    char* scratch  # for each thread
    double* values
    double* total
    # The current wave
    int64_t count, block_rows, first_block, blocks, shares
    real* out


cdef void open_row_sum(
    Job* job, RowSum* sums, int64_t size, int64_t cost, int64_t scratch_bytes
) noexcept nogil:
    """Prepares to sum `size` numbers, at `cost` multiplications a row."""
    sums.size = size
    # A block must also outweigh the clearing and adding of its partial.
    sums.least_rows = (max(<int64_t>LEAST_BLOCK_WORK, 4 * size) // cost // 64 + 1) * 64
    sums.most_rows = max(sums.least_rows, MOST_BLOCK_WORK // cost)
    sums.buffers = job.threads * (4 if size < LEAST_BLOCK_WORK else 1)
    sums.scratch_bytes = whole_lines(scratch_bytes)
    sums.partial_bytes = whole_lines(size * sizeof(real))
    sums.scratch = <char*>reserve(job, job.threads * sums.scratch_bytes)
    sums.partials = <char*>reserve_uncleared(job, sums.buffers * sums.partial_bytes)
    sums.values = <double*>reserve(job, sums.buffers * sizeof(double))
    sums.total = <double*>reserve_uncleared(job, size * sizeof(double))


cdef inline real* partial_of(const RowSum* sums, int64_t buffer) noexcept nogil:
    return <real*>(sums.partials + buffer * sums.partial_bytes)


cdef inline void* scratch_of(const RowSum* sums, int64_t share) noexcept nogil:
    return sums.scratch + share * sums.scratch_bytes


cdef void sum_blocks(void* context, int64_t share) noexcept nogil:
    cdef RowSum* sums = <RowSum*>context
    cdef int64_t buffer, first, blocks = sums.blocks
    for buffer in range(blocks * share // sums.shares, blocks * (share + 1) // sums.shares):
        first = (sums.first_block + buffer) * sums.block_rows
        sums.values[buffer] = sums.task(
            sums.context,
            first,
            min(first + sums.block_rows, sums.count),
            partial_of(sums, buffer) if sums.out else NULL,
            scratch_of(sums, share),
        )


cdef void fold_partials(void* context, int64_t share) noexcept nogil:
    cdef RowSum* sums = <RowSum*>context
    cdef int64_t buffer, j, first = share * FOLD_SHARE
    cdef int64_t size = min(<int64_t>FOLD_SHARE, sums.size - first)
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


cdef inline Status sum_rows(
    Job* job, RowSum* sums, int64_t count, double* value, real* out
) noexcept nogil:
    """Runs the task over `count` rows. With a null `out`, only their value is summed."""
    if count < 2 * sums.least_rows:
        value[0] = sums.task(sums.context, 0, count, out, sums.scratch)
        return OK
    return sum_waves(job, sums, count, value, out)


cdef Status sum_waves(
    Job* job, RowSum* sums, int64_t count, double* value, real* out
) noexcept nogil:
    cdef int64_t buffer, blocks = 2
    while blocks < USUAL_BLOCKS and 2 * blocks * sums.least_rows <= count:
        blocks *= 2
    sums.block_rows = min((count - 1) // blocks + 1, sums.most_rows)
    blocks = (count - 1) // sums.block_rows + 1
    sums.count = count
    sums.out = out
    sums.first_block = 0
    value[0] = 0
    while sums.first_block < blocks:
        if sums.first_block and interrupted(job):
            return STOPPED
        sums.blocks = min(sums.buffers, blocks - sums.first_block)
        sums.shares = min(<int64_t>job.threads, sums.blocks)
        parallel(sum_blocks, sums, sums.shares, job.threads)
        for buffer in range(sums.blocks):
            value[0] += sums.values[buffer]
        if out:
            parallel(fold_partials, sums, (sums.size - 1) // FOLD_SHARE + 1, job.threads)
        sums.first_block += sums.blocks
    return OK
