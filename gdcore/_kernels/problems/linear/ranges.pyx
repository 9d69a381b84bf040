# Ranges of a sparse matrix's columns that are equal shares of a batch's work.

cdef enum:
    MOST_RANGES = 16
    LEAST_RANGE_ENTRIES = 240  # in a batch
    MOST_PARTIAL_SCORES = 1 << 22
    MOST_BUCKETS = 1 << 17  # of columns, between which a range may end
    SAMPLED_ENTRIES = 1 << 14
    COLUMN_COST = 3  # of fetching and stepping one, in entries

cdef struct Ranges:
    int64_t count
    int64_t starts[MOST_RANGES + 1]
    int shift           # column j is in bucket j >> shift,
    uint8_t* of_bucket  # and that is in this range


cdef inline int64_t range_of(const Ranges* ranges, int64_t column) noexcept nogil:
    return ranges.of_bucket[column >> ranges.shift] if ranges.count > 1 else 0


cdef inline int64_t first_range(const Ranges* ranges, int64_t part, int64_t parts) noexcept nogil:
    return ranges.count * part // parts


cdef inline int64_t first_column(const Ranges* ranges, int64_t part, int64_t parts) noexcept nogil:
    return ranges.starts[first_range(ranges, part, parts)]


cdef inline Row entries_within(
    const Matrix* matrix, const Batch* batch, int64_t i, int64_t low, int64_t high, int64_t parts
) noexcept nogil:
    """Those of the batch's row i in the columns from `low` up to `high`. It also prefetches."""
    cdef Row row = row_at(matrix, batch, i), upcoming = upcoming_row(matrix, batch, i)
    cdef int64_t first = count_below(row, low) if low else 0
    row = sparse_slice(row, first, count_below(row, high) if high < matrix.width else row.count)
    prefetch_row_columns(upcoming)
    prefetch_row_values(upcoming if parts <= 2 else row)
    return row


cdef void cut_ranges(Job* job, Ranges* ranges, const Matrix* matrix, int64_t rows) noexcept nogil:
    """For batches of so many rows, by a sample of the entries."""
    cdef int64_t entries = row_start(matrix, matrix.rows), batch = rows * row_entries(matrix)
    ranges.shift = 2
    while matrix.width >> ranges.shift > MOST_BUCKETS:
        ranges.shift += 1
    cdef int64_t i, bucket, buckets = ((matrix.width - 1) >> ranges.shift) + 1
    # So many sampled entries of a bucket are as many as a batch needs to touch all its columns.
    cdef int64_t full = (<int64_t>SAMPLED_ENTRIES << ranges.shift) // batch + 1
    cdef int64_t total = 0, seen = 0, current = 0
    cdef int32_t* costs = <int32_t*>reserve(job, buckets * sizeof(int32_t))
    ranges.of_bucket = <uint8_t*>reserve(job, buckets)
    if job.out_of_memory:
        return
    for i in range(SAMPLED_ENTRIES if entries else 0):
        costs[column_at(matrix, random_below(random_bits(0, i), entries)) >> ranges.shift] += 1
    for bucket in range(buckets):
        costs[bucket] += COLUMN_COST * <int32_t>min(costs[bucket], full)
        total += costs[bucket]
    for bucket in range(buckets):
        if current + 1 < ranges.count and seen * ranges.count >= (current + 1) * total:
            current += 1
            ranges.starts[current] = bucket << ranges.shift
        ranges.of_bucket[bucket] = <uint8_t>current
        seen += costs[bucket]


cdef void open_ranges(Job* job, Ranges* ranges, const Run* run) noexcept nogil:
    cdef const Linear* linear = <const Linear*>job.problem
    cdef int64_t i, rows = largest_batch(&run.partition)
    cdef int64_t by_work = rows * row_entries(&linear.matrix) // LEAST_RANGE_ENTRIES
    cdef int64_t by_room = MOST_PARTIAL_SCORES // (rows * linear.targets.outputs)
    ranges.count = power_of_two_within(min(by_work, by_room, <int64_t>MOST_RANGES))
    if ranges.count <= 2 or rows == 1 or not run.order or run.clip_norm:
        ranges.count = 1
    for i in range(1, ranges.count + 1):
        ranges.starts[i] = linear.matrix.width
    if ranges.count > 1:
        cut_ranges(job, ranges, &linear.matrix, rows)
