# A tile is a few rows of a batch, scored and then differentiated while they are still in cache.
# Output k of its row i is at scores[k * TILE + i], so that a loss vectorizes across the rows.

cdef enum:
    TILE = 32
    TILE_VECTORS = TILE // <int>LANES

cdef struct Tile:
    int64_t count
    int64_t rows[TILE]
    bint consecutive
    int64_t upcoming[TILE]  # rows to prefetch


cdef inline int64_t batch_row(const Batch* batch, int64_t position) noexcept nogil:
    return batch.rows[position] if batch.rows else position


cdef inline void cut_tile(
    Tile* tile, const Batch* batch, int64_t first, int64_t count, int64_t distance
) noexcept nogil:
    """Takes `count` rows from position `first`, and those `distance` further on as upcoming."""
    cdef int64_t i, ahead = min(first + distance, batch.known - count)
    tile.count = count
    tile.consecutive = batch.rows == NULL
    for i in range(count):
        tile.rows[i], tile.upcoming[i] = batch_row(batch, first + i), batch_row(batch, ahead + i)
