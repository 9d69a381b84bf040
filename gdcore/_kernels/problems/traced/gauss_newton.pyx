# The gradient and the Gauss-Newton matrix of one fit, whose `parameters` are all of its x.
#
# That matrix is the Hessian without the model's own second derivatives: Σ curvature · J Jᵀ.

cdef enum:  # the places of a point's sums. The gradient is followed by the matrix's lower triangle.
    POINT_LOSS
    POINT_MAGNITUDE  # of the rows' losses
    POINT_SQUARES    # of the scores, under the curvatures
    POINT_GRADIENT


cdef inline int64_t triangle(int64_t rows) noexcept nogil:
    return rows * (rows + 1) // 2


cdef inline int64_t point_sums(const Traced* traced) noexcept nogil:
    return POINT_GRADIENT + traced.fit_size + triangle(traced.fit_size)


cdef inline int64_t point_scratch(const Traced* traced) noexcept nogil:
    """After the sums, it has the probabilities of softmax."""
    return scratch_reals(traced, point_sums(traced)) + traced.outputs * TILE


cdef void add_outer_products(
    const Traced* traced, real* registers, const real* factors, int64_t count, real* sums
) noexcept nogil:
    """Of the slopes that the registers have, into the matrix's sums."""
    cdef real scaled[TILE]
    cdef const real* slopes
    cdef int64_t i, j, k
    for j in range(traced.fit_size):
        slopes = slope_of(traced, registers, j)
        for i in range(TILE_VECTORS):
            store(&scaled[i * LANES], multiply_add(
                load(slopes + i * LANES), load(factors + i * LANES), splat(0)
            ))
        for k in range(j + 1):
            add_products(sums, scaled, slope_of(traced, registers, k), count)
            sums += LANES


cdef void add_softmax_products(
    const Traced* traced, real* registers, TileLosses* losses, int64_t count, real* sums
) noexcept nogil:
    """Softmax's curvature is Σ pₖ (eₖ - p)(eₖ - p)ᵀ, so each class takes a backward stage."""
    cdef real* chances = registers + scratch_reals(traced, point_sums(traced))
    cdef real* seeds = seeds_of(traced, registers)
    cdef int64_t i, j, k
    for k in range(traced.outputs):
        for j in range(traced.outputs):
            for i in range(TILE):
                seeds[j * TILE + i] = (j == k) * losses.weights[i] - chances[j * TILE + i]
        interpret(&traced.code, SECOND_STAGE, registers, count)
        for i in range(TILE):  # the chances are weighted, and so are both seeds
            losses.curvatures[i] = chances[k * TILE + i] / square(losses.weights[i] or 1)
        add_outer_products(traced, registers, losses.curvatures, count, sums)


cdef void seed_softmax(
    const Traced* traced, real* registers, const TileLosses* losses
) noexcept nogil:
    """Keeps the weighted probabilities, and seeds the gradient itself."""
    cdef real* chances = registers + scratch_reals(traced, point_sums(traced))
    cdef real* seeds = seeds_of(traced, registers)
    cdef int64_t i, k
    for k in range(traced.outputs):
        weigh_register(seeds + k * TILE, losses.weights, 1)
        for i in range(TILE):
            chances[k * TILE + i] = seeds[k * TILE + i]
            if losses.weights[i] and losses.y[i] == k:
                chances[k * TILE + i] += losses.weights[i]


cdef void seed_one_score(
    const Traced* traced, real* registers, TileLosses* losses, Unaliased slopes
) noexcept nogil:
    """Seeds the score's own derivatives, and leaves the weighted slopes to multiply them."""
    cdef const real* z = result_of(&traced.code, registers, 0)
    cdef real* seeds = seeds_of(traced, registers)
    cdef LossInfo loss = describe_loss(&traced.loss)
    cdef real on_residual = loss.link == IDENTITY_LINK, distance
    cdef int i
    copy_register(<real*>slopes, seeds)
    if loss.shape != QUADRATIC and not (loss.shape == CURVED and loss.convex):
        for i in range(TILE):
            distance = z[i] - losses.y[i] if on_residual != 0 else <real>1
            losses.curvatures[i] = usable_curvature(losses.curvatures[i], seeds[i], distance)
    weigh_register(slopes, losses.weights, 1)
    weigh_register(losses.curvatures, losses.weights, 1)
    for i in range(TILE):
        seeds[i] = <real>1 if losses.weights[i] != 0 else <real>0


cdef double gauss_newton_rows(
    void* context, int64_t first, int64_t last, real* partial, void* scratch
) noexcept nogil:
    """A `RowTask` for a `TracedPass`. Its partial is the sums of a point."""
    cdef const TracedPass* p = <const TracedPass*>context
    cdef const Traced* traced = p.traced
    cdef real* registers = <real*>scratch
    cdef real* sums = registers + scratch_reals(traced, 0)
    cdef real* gradient = sums + POINT_GRADIENT * LANES
    cdef real* matrix = gradient + traced.fit_size * LANES
    cdef const real* z = result_of(&traced.code, registers, 0)
    cdef real factors[TILE]
    cdef real ones[TILE]
    cdef int64_t j, count
    cdef TileLosses losses
    fill_register(ones, 1)
    fill_register(factors, 1)
    clear_tile_losses(&losses)
    load_parameters(p, registers, last - first)
    while first < last:
        count = min(<int64_t>TILE, last - first)
        find_tile_losses(p, first, count, registers, &losses, traced.outputs == 1)
        add_products(sums + POINT_LOSS * LANES, losses.values, ones, TILE)
        for j in range(TILE):
            losses.values[j] = magnitude(losses.values[j])
        add_products(sums + POINT_MAGNITUDE * LANES, losses.values, ones, TILE)
        if traced.outputs > 1:
            seed_softmax(traced, registers, &losses)
        else:
            seed_one_score(traced, registers, &losses, factors)
            for j in range(TILE):
                losses.values[j] = lane_chain(losses.curvatures[j], z[j] * z[j], 0)
            add_products(sums + POINT_SQUARES * LANES, losses.values, ones, TILE)
        interpret(&traced.code, SECOND_STAGE, registers, count)
        for j in range(traced.fit_size):
            add_products(gradient + j * LANES, slope_of(traced, registers, j), factors, count)
        if traced.outputs > 1:
            add_softmax_products(traced, registers, &losses, count, matrix)
        else:
            add_outer_products(traced, registers, losses.curvatures, count, matrix)
        first += count
    total_lanes(sums, point_sums(traced), partial)
    return 0
