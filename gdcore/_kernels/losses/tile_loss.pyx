# The loss of a tile's rows, with their offsets and weights.

cdef void add_target_losses(
    const Targets* targets, const Tile* tile, real* scores, real* totals
) noexcept nogil:
    """For outputs that each have a target of their own. Turns their scores into slopes."""
    cdef const real* all_y = <const real*>targets.y
    cdef int64_t i, k, count = tile.count, outputs = targets.outputs
    cdef int64_t pitch = outputs if targets.tabular else 1
    cdef real y[TILE]
    cdef real values[TILE]
    cdef real* own
    cdef Scores arguments
    for i in range(count):
        totals[i] = 0
        prefetch(all_y + tile.upcoming[i] * pitch)
    for k in range(outputs):
        own = scores + k * TILE
        for i in range(count):
            y[i] = all_y[tile.rows[i] * pitch + k] if targets.tabular else all_y[tile.rows[i]] == k
        arguments = Scores(own, &y[0], count, 1, TILE, &values[0], own, NULL)
        apply_loss(&targets.loss, &arguments)
        for i in range(count):
            totals[i] += values[i]


cdef double tile_loss(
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
    if offset:
        for i in range(count):
            prefetch(offset + tile.upcoming[i] * outputs)
            for k in range(outputs):
                scores[k * TILE + i] += offset[tile.rows[i] * outputs + k]

    cdef Scores arguments = Scores(scores, &y[0], count, outputs, TILE, &values[0], scores, NULL)
    if outputs > 1 and not is_multiclass(&targets.loss):
        add_target_losses(targets, tile, scores, values)
    else:
        for i in range(count):
            y[i] = all_y[tile.rows[i]]
            prefetch(all_y + tile.upcoming[i])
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
