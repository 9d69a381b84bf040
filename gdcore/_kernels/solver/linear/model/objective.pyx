# The objective of a linear model, from the passes over its rows.

cdef extern from *:
    # Of a score under a link: only a saturated row's is so large that it matters.
    const double SATURATED_ROUNDING "1e-10"
    const double HARMLESS_MOVE "1e-6"  # of a score: a thousandth of the promise
    const double VERY_FAR "1e3"  # times its spread: a mean that weights of any size must allow for
    const double NEARLY_HALF "0.499"  # so that rounding in the weights cannot move a median


cdef inline LinearSolver* linear_of(Solver* solver) noexcept nogil:
    return <LinearSolver*>solver


cdef bint can_recede(const LinearSolver* m) noexcept nogil:
    return m.traits.link in (LOG_LINK, LOGIT_LINK)


cdef inline int64_t coefficients(const LinearSolver* m) noexcept nogil:
    return m.shape.outputs * m.shape.width


cdef inline int64_t index_of(const LinearSolver* m, int64_t k, int64_t column) noexcept nogil:
    """Where output k's entry for a column is in x. The intercept's column is the last."""
    return k * m.shape.width + column if column < m.shape.width else coefficients(m) + k


cdef inline int64_t column_for(const LinearSolver* m, int64_t j) noexcept nogil:
    """The column of parameter j."""
    if j >= coefficients(m):
        return m.shape.width
    return j if j < m.shape.width else j % m.shape.width


cdef inline const double* shift_of(const LinearSolver* m) noexcept nogil:
    return m.columns.shift if m.progress.centred else m.columns.zeros


cdef void shift_point(
    const LinearSolver* m, double* x, const double* shift, double sign
) noexcept nogil:
    """Turns a point or a step into that for shifted columns or, with a sign of -1, back."""
    cdef int64_t k, width = m.shape.width
    for k in range(m.shape.outputs):
        x[coefficients(m) + k] += sign * dot(x + k * width, shift, width)


cdef void shift_gradient(
    const LinearSolver* m, double* gradient, const double* shift, double sign
) noexcept nogil:
    """Does the same for a gradient."""
    cdef int64_t k, width = m.shape.width
    for k in range(m.shape.outputs):
        add_multiple(gradient + k * width, -sign * gradient[coefficients(m) + k], shift, width)


cdef inline bint has_memory(LinearSolver* m, const Job* owner) noexcept nogil:
    if owner.out_of_memory:
        m.solver.status = NO_MEMORY
    return m.solver.status == OK


cdef bint ask(LinearSolver* m, Request* request, double* out) noexcept nogil:
    request.size = answer_size(request, m.shape.outputs, m.shape.width)
    if m.solver.status == OK:
        m.solver.status = m.answer(m.solver.job, m.source, request, out)
    return m.solver.status == OK


cdef double score_size(const LinearSolver* m) noexcept nogil:
    """A bound on the terms of a usual row's score, which sets that score's rounding error."""
    cdef const double* x = m.solver.here.x
    cdef double total = 0
    cdef int64_t j, k, width = m.shape.width
    for k in range(m.shape.outputs):
        total += fabs(x[coefficients(m) + k])
        for j in range(width):
            total += fabs(x[k * width + j]) * m.columns.weighted_size[j]
    return total


cdef double loss_noise(const LinearSolver* m) noexcept nogil:
    """The rounding error of the value at `here`."""
    cdef double magnitude = m.here.magnitude + is_multiclass(&m.loss)  # it takes log(1 + little)
    return VALUE_ULPS * DBL_EPSILON * (magnitude + m.here.steepness * score_size(m))


cdef inline double gradient_rounding(const LinearSolver* m) noexcept nogil:
    """Bounds the rounding error of the gradient at `here`, for a column of size 1."""
    return GRADIENT_ULPS * DBL_EPSILON * m.here.steepness


cdef inline double most_penalty(const LinearSolver* m) noexcept nogil:
    """Bounds the optimum's penalty, which would otherwise outweigh all that there is to gain."""
    return fabs(m.progress.first_loss) + fabs(m.solver.loss)


cdef double penalty_of(const LinearSolver* m, const double* x) noexcept nogil:
    cdef double* terms = m.solver.scratch
    cdef int64_t j, size = m.solver.size
    for j in range(size):
        terms[j] = 0.5 * m.l2[j] * x[j]
    for j in range(size if m.solver.l1 else 0):
        terms[j] += copysign(m.solver.l1[j], x[j])
    return dot(terms, x, size)


cdef inline double largest_move(const double* sums) noexcept nogil:
    """Bounds the change of any score, from the `LossSum`s."""
    return INFINITY if isnan(sums[<int>MOVES]) else pow(sums[<int>MOVES], 1.0 / 8)


cdef bint blurs_light_rows(const LinearSolver* m) noexcept nogil:
    """Whether a far column's rounding, in rows of great weight or count, could move others."""
    cdef const ColumnSurvey* c = &m.columns
    cdef double farthest = 0
    for j in range(m.shape.width if can_recede(m) else 0):
        farthest = max(farthest, fabs(c.shift[j]) * sqrt(c.inverse_spread[j]))
    cdef double total = m.target_means[0] * m.shape.rows  # over that of a row with a count of 1
    return farthest > VERY_FAR or DBL_EPSILON * total * farthest > HARMLESS_MOVE


cdef inline bint needs_shift(const LinearSolver* m) noexcept nogil:
    """Whether the steps need the digits that a far column's gradient has only if it is shifted."""
    return m.columns.has_shift and (m.progress.refined or m.progress.by_cg or blurs_light_rows(m))


cdef PointSums evaluate(
    LinearSolver* m, Iterate* point, const double* start, double smoothing
) noexcept nogil:
    """One pass at `point.x`. The move is that from `start`, which may be null."""
    cdef Request request = new_request(GRADIENT, point.x)
    request.start, request.smoothing, request.unit = start, smoothing, m.progress.unit
    request.rounding = SATURATED_ROUNDING if can_recede(m) else ENTRY_ULPS * DBL_EPSILON
    request.shift = m.columns.shift if needs_shift(m) else NULL
    ask(m, &request, m.sums)
    for j in range(m.solver.size):
        point.gradient[j] = fma(m.l2[j], point.x[j], m.sums[LOSS_SUMS + j])
    if request.shift:
        shift_gradient(m, point.gradient, request.shift, -1)
    if not m.shape.intercept:
        clear(point.gradient + coefficients(m), m.shape.outputs)
    cdef double penalty = penalty_of(m, point.x), data_loss = m.sums[<int>TRUE_LOSS]
    point.value = m.sums[<int>VALUE] + penalty
    return PointSums(
        smoothing=smoothing, loss=data_loss + penalty, data_loss=data_loss,
        slack=m.sums[<int>SLACK], magnitude=m.sums[<int>MAGNITUDE] + penalty,
        steepness=m.sums[<int>STEEPNESS], move=largest_move(m.sums), shifted=request.shift != NULL,
    )


cdef void move_to(LinearSolver* m, const Iterate* point, PointSums sums) noexcept nogil:
    """Makes an evaluated point the present one, unless its pass failed. It may be that already."""
    cdef Solver* solver = &m.solver
    if solver.status == OK:
        memmove(solver.here.x, point.x, solver.size * sizeof(double))
        memmove(solver.here.gradient, point.gradient, solver.size * sizeof(double))
        m.here, solver.here.value, solver.loss = sums, point.value, sums.loss
        solver.has_step = False


cdef const double* line_sums(
    LinearSolver* m, const double* start, const double* end, double length, double smoothing
) noexcept nogil:
    """The `LossSum`s between two points, and then the intercepts' gradient. X is not read."""
    cdef Request request = new_request(LINE, end)
    request.start, request.length, request.smoothing = start, length, smoothing
    ask(m, &request, m.sums)
    return m.sums


cdef double median_size(const double* shares) noexcept nogil:
    """Finds a median from each binary exponent's share, and so rounded down to a power of 2."""
    cdef double below = 0
    for exponent in range(EXPONENTS):
        below += shares[exponent]
        if below > NEARLY_HALF:
            return from_bits(<bits>exponent << MANTISSA)
    return 0


cdef double median_residual(LinearSolver* m, const double* x) noexcept nogil:
    cdef double shares[EXPONENTS]
    cdef Request request = new_request(RESIDUALS, x)
    return median_size(shares) if ask(m, &request, shares) else 0


cdef void centre_classes(const LinearSolver* m, double* x) noexcept nogil:
    """Subtracts the classes' mean vector, which changes no probability and lowers L2."""
    cdef int64_t j, k, outputs = m.shape.outputs
    cdef double mean
    for j in range(m.shape.width + 1 if is_multiclass(&m.loss) else 0):
        mean = 0
        for k in range(outputs):
            mean += x[index_of(m, k, j)] / outputs
        for k in range(outputs):
            x[index_of(m, k, j)] -= mean


cdef inline void centre_if_free(const LinearSolver* m, double* x) noexcept nogil:
    """Does so unless bounds or L1 have a say in that mean."""
    if not m.solver.face.free:
        centre_classes(m, x)


cdef bint has_bounded_intercept(const LinearSolver* m) noexcept nogil:
    for j in range(coefficients(m), m.solver.size if m.solver.low else 0):
        if m.solver.low[j] > -INFINITY or m.solver.high[j] < INFINITY:
            return True
    return False


cdef bint can_centre(const LinearSolver* m) noexcept nogil:
    """Whether no intercept is held, since centring a column moves the intercepts."""
    cdef const Solver* solver = &m.solver
    for j in range(coefficients(m), solver.size if solver.low else 0):
        if not solver.low[j] < solver.here.x[j] < solver.high[j]:
            return False
    return m.shape.intercept
