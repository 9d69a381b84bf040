# The gradient and the Gauss-Newton matrix of one fit, whose `parameters` are all of its x.
#
# That matrix is the Hessian without the model's own second derivatives: Σ curvature · J Jᵀ.

cdef enum:
    MOST_NARROW = 64  # parameters, for which a vector for each of the matrix's sums stays in cache


cdef inline int64_t lane_sums(const Traced* traced) noexcept nogil:
    """The leading sums of a point, which a task keeps as vectors."""
    cdef int64_t size = traced.fit_size
    return POINT_GRADIENT + size + (triangle(size) if size <= MOST_NARROW else 0)


cdef inline int64_t point_scratch(const Traced* traced) noexcept nogil:
    """After the sums it has the slopes in the scores, the tile's Jacobian, and its transpose."""
    cdef int64_t registers = traced.outputs + 2 * whole_vectors(traced.fit_size)
    return scratch_reals(traced, lane_sums(traced)) + registers * TILE


cdef inline void find_jacobian(const TracedTile* t, real* jacobian) noexcept nogil:
    """Carries the seeds back, to a register for each parameter or direction of the basis."""
    cdef const real* direction
    cdef int64_t i, j, k, size = t.traced.fit_size
    carry_seeds_back(t)
    for j in range(size):
        copy_register(register_at(jacobian, j), slope_of(t, j))
    for j in reversed(range(size if t.p.basis else 0)):
        direction = t.p.basis + triangle(j)
        for k in range(j):
            for i in range(TILE if direction[k] else 0):
                jacobian[j * TILE + i] += direction[k] * jacobian[k * TILE + i]


cdef inline void add_narrow_products(const TracedTile* t, const real* jacobian) noexcept nogil:
    cdef real* sums = t.sums + (POINT_GRADIENT + t.traced.fit_size) * LANES
    cdef real scaled[TILE]
    cdef int64_t i, j, k, count = t.count
    for j in range(t.traced.fit_size):
        for i in range(TILE):
            scaled[i] = jacobian[j * TILE + i] * t.curvatures[i]
        for k in range(j + 1):
            add_products(sums, scaled, jacobian + k * TILE, count)
            sums += LANES


cdef void add_wide_products(const TracedTile* t, real* jacobian, real* matrix) noexcept nogil:
    """A row of the matrix takes only the rows whose slope is not zero: few, for a table's entry."""
    cdef int64_t i, j, size = t.traced.fit_size, pitch = whole_vectors(size)
    cdef real* by_row = register_at(jacobian, pitch)
    cdef const real* rows[TILE]
    cdef real factors[TILE]
    cdef Product product = Product(&rows[0], 0, 0, NULL, 1, 0, &factors[0], 0, NULL)
    transpose(jacobian, TILE, size, by_row, pitch, t.count)
    for j in range(size):
        product.count, product.width, product.matrix = 0, j + 1, matrix + triangle(j)
        for i in range(t.count):
            if jacobian[j * TILE + i]:
                rows[product.count] = by_row + i * pitch
                factors[product.count] = jacobian[j * TILE + i] * t.curvatures[i]
                product.count += 1
        if product.count:
            combine(&product, True)


cdef void seed_class(TracedTile* t, const real* slopes, int64_t chosen) noexcept nogil:
    """Softmax's curvature is Σ pₖ (eₖ - p)(eₖ - p)ᵀ. The seeds become eₖ - p, for one class k."""
    cdef int64_t i
    cdef real chance
    for k in range(t.traced.outputs):
        for i in range(TILE):
            chance = slopes[k * TILE + i] + (t.y[i] == k)
            t.seeds[k * TILE + i] = (k == chosen) - chance if t.weights[i] else 0
            if k == chosen:
                t.curvatures[i] = chance * t.weights[i] if t.weights[i] else 0


cdef inline void seed_score(TracedTile* t, const LossInfo* loss) noexcept nogil:
    """For a row's only score: the seed becomes 1, and a step gets a positive curvature."""
    cdef const real* z = score_of(t, 0)
    cdef real on_residual = loss.link == IDENTITY_LINK, distance
    cdef real squares[TILE]
    cdef real seeds[TILE]
    if not (t.p.is_inference or loss.shape == QUADRATIC or (loss.shape == CURVED and loss.convex)):
        for i in range(TILE):
            distance = z[i] - t.y[i] if on_residual != 0 else <real>1
            t.curvatures[i] = usable_curvature(t.curvatures[i], t.seeds[i], distance)
    weigh_register(t.curvatures, t.weights, 1)
    for i in range(TILE):
        squares[i] = lane_chain(t.curvatures[i], z[i] * z[i])
        seeds[i] = lane_where(t.weights[i] != 0, 1, 0)
    add_products(t.sums + POINT_SQUARES * LANES, squares, t.ones, TILE)
    copy_register(t.seeds, seeds)


cdef void add_pearson_squares(const TracedTile* t, Link link) noexcept nogil:
    """Each is a row's squared slope, over the curvature that it would have if y were its mean."""
    cdef const real* z = score_of(t, 0)
    cdef TracedTile mean
    cdef Scores scores = Scores(
        z, &mean.y[0], TILE, 1, TILE, &mean.losses[0], &mean.weights[0], &mean.curvatures[0]
    )
    for i in range(TILE):
        mean.y[i] = exponential(z[i]) if link == LOG_LINK else z[i]
    apply_loss(&t.traced.loss, &scores)
    for i in range(TILE):
        mean.losses[i] = t.seeds[i] * t.seeds[i] / mean.curvatures[i] if t.weights[i] else 0
    add_products(t.sums + POINT_PEARSON * LANES, mean.losses, t.weights, TILE)


cdef double gauss_newton_rows(
    void* context, int64_t first, int64_t last, real* partial, void* scratch
) noexcept nogil:
    """A `RowTask` for a `TracedPass`. Its partial is the sums of a point."""
    cdef const TracedPass* p = <const TracedPass*>context
    cdef int64_t j, k, size = p.traced.fit_size, outputs = p.traced.outputs
    cdef int64_t in_lanes = lane_sums(p.traced)
    cdef real* slopes = <real*>scratch + scratch_reals(p.traced, in_lanes)
    cdef real* jacobian = register_at(slopes, outputs)
    cdef LossInfo loss = describe_loss(&p.traced.loss)
    cdef real factors[TILE]
    cdef TracedTile t
    memset(partial, 0, point_sums(p.traced) * sizeof(real))
    open_tiles(&t, p, first, last, scratch)
    while score_next_tile(&t):
        find_tile_losses(&t, &t.curvatures[0] if outputs == 1 else NULL)
        add_products(t.sums + POINT_LOSS * LANES, t.losses, t.ones, TILE)
        for j in range(TILE):
            t.losses[j] = magnitude(t.losses[j])
        add_products(t.sums + POINT_MAGNITUDE * LANES, t.losses, t.ones, TILE)
        if p.is_inference and loss.dispersion == ESTIMATED_DISPERSION:
            add_pearson_squares(&t, loss.link)
        for k in range(outputs):
            copy_register(register_at(slopes, k), register_at(t.seeds, k))
        for k in range(outputs):
            if outputs == 1:
                seed_score(&t, &loss)
            else:  # the classes' slopes add up to zero, so its seeds serve the gradient too
                seed_class(&t, slopes, k)
            find_jacobian(&t, jacobian)
            copy_register(factors, register_at(slopes, k))
            weigh_register(factors, t.weights, 1)
            for j in range(size):
                add_products(
                    t.sums + (POINT_GRADIENT + j) * LANES, jacobian + j * TILE, factors, t.count
                )
            if size <= MOST_NARROW:
                add_narrow_products(&t, jacobian)
            else:
                add_wide_products(&t, jacobian, partial + in_lanes)
    total_lanes(t.sums, in_lanes, partial)
    return 0


cdef double inner_product(const real* a, const real* b, int64_t size) noexcept nogil:
    cdef double total = 0
    if size > 4 * LANES:
        return dense_dot(a, b, size)
    while size:  # a vector would wait for the single numbers that were just stored
        size -= 1
        total += a[size] * b[size]
    return total


cdef inline double factor_row(const real* row, int64_t j, real* factor, real* spare) noexcept nogil:
    """Extends L D Lᵀ by a matrix's row j, and returns its pivot.

    The factor is L's lower triangle, and the caller puts D's inverse on its diagonal.
    """
    for k in range(j):
        spare[k] = row[k] - inner_product(spare, factor + triangle(k), k)
        factor[triangle(j) + k] = spare[k] * factor[triangle(k) + k]
    return row[j] - inner_product(spare, factor + triangle(j), j)
