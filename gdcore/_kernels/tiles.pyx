# A tile is a few rows of a batch, scored and then differentiated while they are still in cache.
# Output k of its row i is at scores[k * TILE + i], so that a loss vectorizes across the rows.

cdef enum:
    TILE = 32

cdef struct Tile:
    int64_t count
    int64_t rows[TILE]
    bint consecutive
    bint prefetches  # the upcoming rows, if they are sparse
    int64_t upcoming[TILE]  # rows to prefetch


cdef inline void cut_tile(
    Tile* tile, const Batch* batch, int64_t first, int64_t count, int64_t distance
) noexcept nogil:
    """Takes `count` rows from position `first`, and those `distance` further on as upcoming."""
    cdef int64_t i, ahead = min(first + distance, batch.known - count)
    tile.count = count
    tile.consecutive, tile.prefetches = batch.rows == NULL, batch.rows != NULL
    if batch.rows and count == 1:  # the loop below may become a block copy, slow to start
        tile.rows[0], tile.upcoming[0] = batch.rows[first], batch.rows[ahead]
    elif batch.rows:
        for i in range(count):
            tile.rows[i], tile.upcoming[i] = batch.rows[first + i], batch.rows[ahead + i]
    else:
        for i in range(count):
            tile.rows[i], tile.upcoming[i] = first + i, ahead + i


cdef double judge_tile(
    const Targets* targets, const Tile* tile, real* scores, real scale
) noexcept nogil:
    """Returns the tile's weighted loss, and turns each score into `scale` times its slope."""
    cdef const real* all_y = <const real*>targets.y
    cdef const real* weights = <const real*>targets.weights
    cdef const real* offset = <const real*>targets.offset
    cdef int64_t i, k, count = tile.count, outputs = targets.outputs
    cdef real y[TILE]
    cdef real values[TILE]
    cdef real weight
    for i in range(count):
        y[i] = all_y[tile.rows[i]]
        prefetch(all_y + tile.upcoming[i])
    if offset:
        for i in range(count):
            prefetch(offset + tile.upcoming[i] * outputs)
            for k in range(outputs):
                scores[k * TILE + i] += offset[tile.rows[i] * outputs + k]

    cdef Scores arguments = Scores(scores, &y[0], count, outputs, TILE, &values[0], scores, NULL)
    apply_loss(&targets.loss, &arguments)

    if weights:
        for i in range(count):
            prefetch(weights + tile.upcoming[i])
            weight = weights[tile.rows[i]]
            # A row of no weight counts for nothing, even if its loss has overflowed.
            values[i] = weight * values[i] if weight else <real>0
            for k in range(outputs):
                scores[k * TILE + i] = weight * scores[k * TILE + i] if weight else <real>0
    for k in range(outputs):
        for i in range(count):
            scores[k * TILE + i] *= scale
    return add_up(itself, values, count, 1)
