# The order of an epoch's rows, and where its batches begin.

cdef enum:
    MOST_BLOCK_ROWS = 1024
    WINDOW_BLOCKS = 32
    SWAP_GROUP = 512
    SWAPS_AHEAD = 32


cdef inline uint64_t random_bits(uint64_t key, uint64_t counter) noexcept nogil:
    """Number `counter` of the SplitMix64 stream that starts at `key`."""
    cdef uint64_t z = key + (counter + 1) * 0x9E3779B97F4A7C15ULL
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ z >> 27) * 0x94D049BB133111EBULL
    return z ^ z >> 31


cdef inline int64_t random_below(uint64_t draw, uint64_t bound) noexcept nogil:
    if bound >> 32:
        return draw % bound
    return ((draw >> 32) * bound + ((draw & 0xFFFFFFFFULL) * bound >> 32)) >> 32


cdef void shuffle(int64_t* items, int64_t count, uint64_t key) noexcept nogil:
    """Fisher-Yates. Partners are drawn in groups, so that they can be prefetched."""
    cdef int64_t partners[SWAP_GROUP + SWAPS_AHEAD]
    cdef int64_t i, j, size, first = 1
    while first < count:
        size = min(<int64_t>SWAP_GROUP, count - first)
        for i in range(size + SWAPS_AHEAD):
            partners[i] = random_below(random_bits(key, first + i), first + i + 1)
        for i in range(size):
            prefetch_near(items + min(partners[i + SWAPS_AHEAD], count))
            j = partners[i]
            items[first + i], items[j] = items[j], items[first + i]
        first += size


cdef void count_from(int64_t first, int64_t* items, int64_t count) noexcept nogil:
    for i in range(count):
        items[i] = first + i


cdef void shuffle_blocks(int64_t* order, int64_t rows, uint64_t key) noexcept nogil:
    """Shuffles blocks of consecutive rows, then the rows within each window of a few blocks.

    A disk then reads whole blocks, while a batch still mixes distant rows.
    """
    cdef int64_t size = min(<int64_t>MOST_BLOCK_ROWS, rows // (8 * WINDOW_BLOCKS) + 1)
    cdef int64_t blocks = (rows - 1) // size + 1, window = WINDOW_BLOCKS * size
    cdef int64_t i, first, count, end = rows
    count_from(0, order, blocks)
    shuffle(order, blocks, random_bits(key, 0))
    for i in reversed(range(blocks)):  # from the back, no unread block number is overwritten
        first = order[i] * size
        count = min(size, rows - first)
        end -= count
        count_from(first, order + end, count)
    for i in range((rows - 1) // window + 1):
        shuffle(order + i * window, min(window, rows - i * window), random_bits(key, i + 1))


cdef void order_rows(const Partition* partition, int64_t epoch, int64_t* order) noexcept nogil:
    cdef uint64_t key = random_bits(random_bits(partition.seed, 0), epoch)
    if partition.shuffle == BY_BLOCKS:
        shuffle_blocks(order, partition.rows, key)
        return
    count_from(0, order, partition.rows)
    if partition.shuffle == BY_ROWS:
        shuffle(order, partition.rows, key)


cdef int64_t batch_start(const Partition* partition, int64_t batch) noexcept nogil:
    return min(partition.rows, batch * partition.size + min(batch, partition.larger))


cdef inline int64_t largest_batch(const Partition* partition) noexcept nogil:
    return partition.size + (partition.larger > 0)
