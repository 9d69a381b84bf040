# The proof that there is no finite optimum: a direction in which some rows gain and none lose.
#
# On the way out, Newton's steps keep changing those rows' scores while the gain vanishes. So does
# the way to a finite optimum that one huge entry hides, which is why a step alone proves nothing.

cdef bint can_recede(const LinearSolver* m) noexcept nogil:
    return traits(m).link in (LOG_LINK, LOGIT_LINK)


cdef inline bint is_open(const LinearSolver* m, int64_t j, double direction) noexcept nogil:
    """Whether a parameter can go that way for ever, at no cost."""
    cdef const Solver* solver = &m.solver
    if solver.low and isfinite(solver.high[j] if direction > 0 else solver.low[j]):
        return False
    return not is_penalized(m, j)


cdef bint clean_direction(const LinearSolver* m, double* direction, double share) noexcept nogil:
    """Centres it, and clears what is not open or negligible. Tells whether anything is left."""
    cdef const Columns* c = &m.columns
    cdef int64_t j, k, b, width = m.shape.width
    cdef double largest = 0, raw
    for k in range(m.shape.outputs):
        b = coefficients(m) + k
        direction[b] += dot(direction + k * width, c.shift, width)
        largest = max(largest, fabs(direction[b]))
        for j in range(width):
            direction[k * width + j] *= is_open(m, k * width + j, direction[k * width + j])
            largest = max(largest, fabs(direction[k * width + j]) * sqrt(c.spread[j]))
    cdef double negligible = share * largest
    for k in range(m.shape.outputs):
        for j in range(width + 1):
            b = parameter(m, k, j)
            direction[b] *= fabs(direction[b]) * sqrt(c.spread[j]) > negligible
        raw = direction[b] - dot(direction + k * width, c.shift, width)
        if fabs(raw) > negligible and not is_open(m, b, raw):
            return False
    return 1e-3 < largest < INFINITY


cdef bint lacks_a_class(LinearSolver* m) noexcept nogil:
    """Or has no count above zero. Only then can the intercepts recede by themselves."""
    cdef Request request = new_request(TARGET_MEANS, NULL)
    cdef double* means = details_of(m).sums
    cdef int64_t k
    for k in range(m.shape.outputs if ask(m, &request, means) else 0):
        if means[k] <= 0 or has_one_class(m, means[k]):
            return True
    return False


cdef bint recedes(LinearSolver* m, const double* direction) noexcept nogil:
    """If so, the solver's `recession` holds the direction, for the shifted columns.

    Its small parts are usually what is left of the finite fit. Beside an outlier they are real.
    """
    return recedes_without(m, direction, 1e-5) or recedes_without(m, direction, 1e-9)


cdef bint recedes_without(LinearSolver* m, const double* direction, double share) noexcept nogil:
    """Without the parts that are below that share of the largest."""
    cdef Request request = new_request(RECESSION, m.recession)
    cdef double weights[2]
    memmove(m.recession, direction, m.solver.size * sizeof(double))
    request.shift = m.columns.shift
    if not m.solver.low:
        centre_classes(m, m.recession)
    if not clean_direction(m, m.recession, share):
        return False
    if is_zero(m.recession, coefficients(m)) and not lacks_a_class(m):  # this spares the pass
        return False
    if not ask(m, &request, weights):
        return False
    return weights[<int>GAINING] > 0 and weights[<int>LOSING] == 0


cdef bint has_absent_class(LinearSolver* m) noexcept nogil:
    """Its intercept falls for ever, even once its probability has sunk below all rounding."""
    cdef Request request = new_request(TARGET_MEANS, NULL)
    cdef double* shares = details_of(m).sums
    cdef double* direction = m.solver.scratch
    cdef int64_t k
    if not (is_multiclass(&m.loss) and m.shape.intercept and ask(m, &request, shares)):
        return False
    clear(direction, m.solver.size)
    for k in range(m.shape.outputs):
        direction[coefficients(m) + k] = -1 if shares[k] <= 0 else 0
    return not is_zero(direction, m.solver.size) and recedes(m, direction)


cdef bint has_receded(LinearSolver* m) noexcept nogil:
    """Whether x is already so far out that the rows which would gain have no curvature left."""
    cdef Hessian* h = &details_of(m).hessian
    cdef double* direction = m.solver.scratch
    cdef int64_t k, index, width = m.shape.width, covered = h.blocks * h.order
    pack_step(m, m.solver.here.x, h.packed)
    copy(h.spare, h.packed, covered)
    for _ in range(3):  # each round keeps the flat directions, and shrinks the others
        multiply_each(h.packed, h.damping, covered)
        solve_covered(h, h.packed)
    clear(direction, m.solver.size)
    for index in range(covered):
        direction[covered_parameter(m, index)] = (h.spare if h.unseen[index] else h.packed)[index]
    for k in range(m.shape.outputs):
        direction[coefficients(m) + k] -= dot(direction + k * width, shift_of(m), width)
    if recedes(m, direction):
        return True
    scale_by(direction, -1, m.solver.size)
    return recedes(m, direction)
