# A few rows with their tangents, so that their losses and their gaps are found in vectors.

cdef struct TilePoints:
    double scores[TILE]
    double values[TILE]
    double slopes[TILE]
    double curvatures[TILE]

cdef struct Visit:  # to a tile
    int64_t count
    int64_t rows[TILE]
    double y[TILE]
    double offsets[TILE]
    double shares[TILE]   # of the weight of all the rows
    double slopes[TILE]   # of the tangents as they were met; at a kink, the loss has many
    double shrinks[TILE]  # 1 for a row that is to be left out
    TilePoints touches    # of those tangents
    TilePoints points     # at the rows' present scores


cdef inline double share_of(const DualSolver* solver, int64_t row) noexcept nogil:
    return weight_of(&solver.block, row) * solver.block.share


cdef inline bint is_kinked(const DualSolver* solver) noexcept nogil:
    return describe_loss(&solver.block.targets.loss).shape == KINKED


cdef inline bint has_own_unit(const DualSolver* solver) noexcept nogil:
    """Whether the scores are in the unit of y."""
    return describe_loss(&solver.block.targets.loss).link == IDENTITY_LINK


cdef inline int64_t tile_count(const DualSolver* solver) noexcept nogil:
    return (solver.block.matrix.rows - 1) // TILE + 1


cdef void gather_tile(
    const DualSolver* solver, const int64_t* order, int64_t first, Visit* visit
) noexcept nogil:
    """From position `first` of a sweep's order, or of all the rows that have weight."""
    cdef const Targets* targets = &solver.block.targets
    cdef int64_t position, row, i = 0, last = solver.active if order else solver.block.matrix.rows
    for position in range(first, min(first + TILE, last)):
        row = order[position] if order else position
        if order and position + TILE < last:
            prefetch(solver.rows + order[position + TILE])
            prefetch(<const double*>targets.y + order[position + TILE])
        visit.rows[i], visit.shares[i] = row, share_of(solver, row)
        visit.y[i], visit.shrinks[i] = y_of(&solver.block, row), 0
        visit.offsets[i] = (<const double*>targets.offset)[row] if targets.offset else 0
        visit.touches.scores[i], visit.slopes[i] = solver.rows[row].touch, solver.rows[row].slope
        i += visit.shares[i] > 0
    visit.count = i


cdef void find_points(
    const DualSolver* solver, const Visit* visit, TilePoints* points
) noexcept nogil:
    """Finds the loss at the scores that `points` has."""
    cdef Scores scores = Scores(
        &points.scores[0], &visit.y[0], visit.count, 1, TILE,
        &points.values[0], &points.slopes[0], &points.curvatures[0],
    )
    apply_loss(&solver.block.targets.loss, &scores)


cdef void add_to_tally(DualSolver* solver, const Visit* visit) noexcept nogil:
    """A row's part of the gap is its loss's height above its tangent."""
    cdef Tally* tally = &solver.progress.tally
    cdef const TilePoints* touches = &visit.touches
    cdef const TilePoints* points = &visit.points
    cdef const double* shares = &visit.shares[0]
    cdef int64_t i, count = visit.count
    cdef double miss, band = PROMISE * solver.progress.unit
    cdef real losses[TILE]
    cdef real gaps[TILE]
    cdef real differs[TILE]
    cdef real misses[TILE]
    cdef real missed[TILE]
    for i in range(count):
        miss, losses[i] = points.scores[i] - touches.scores[i], shares[i] * points.values[i]
        gaps[i] = shares[i] * (points.values[i] - touches.values[i] - visit.slopes[i] * miss)
        differs[i] = points.slopes[i] != visit.slopes[i]
        misses[i] = fabs(miss) * differs[i]
        missed[i] = shares[i] if misses[i] > band else 0
    tally.loss += tile_sum(losses, count)
    tally.magnitude += tile_magnitude(losses, count)
    tally.gap += tile_sum(gaps, count)
    tally.shrinking += tile_sum(<const real*>visit.shrinks, count)
    tally.shrinking_loss += dot(<double*>losses, visit.shrinks, count)
    tally.misses += tile_sum(differs, count)
    tally.squares += dot(<double*>misses, <double*>misses, count)
    tally.missed_weight += tile_sum(missed, count)


cdef double median_residual_of(const DualSolver* solver) noexcept nogil:
    """Finds the median distance of the touches from y, rounded down to a power of 2."""
    cdef double shares[EXPONENTS]  # for each binary exponent
    cdef int64_t exponent
    memset(shares, 0, sizeof(shares))
    for row in range(solver.block.matrix.rows):
        exponent = exponent_of(solver.rows[row].touch - y_of(&solver.block, row))
        shares[exponent] += share_of(solver, row)
    return median_size(shares)
