# The Hessian of the covered columns, which are shifted, and its factor.
#
# With every column and every row, a step by it is Newton's.

cdef extern from *:
    # As a share of the diagonal: above a Hessian's rounding errors, so that it has a factor.
    const double LEAST_DAMPING "1e-11"
    const double LEAST_PIVOT "0.01"  # of the damping: a smaller pivot is rounding
    # Of a column's spread: nothing flatter can be told from its entries' rounding.
    const double FLATTEST "1e-24"
    # Of a column's spread: a steeper direction is never put down to rounding.
    const double BLURRIEST "1e-6"
    const double SINGLE_BLUR "1e5", MOST_SINGLE_BLUR "1e-4"  # see `blur_damping`
    const double DOUBLE_BLUR "1e16", MOST_BLUR "1e-7"  # likewise


cdef inline Square block_of(const Hessian* h, double* values, int64_t block) noexcept nogil:
    """Gives one of the matrices, without its levels."""
    cdef int64_t dense = h.order - h.levels
    values += block * hessian_entries(h.order, h.levels) + h.levels * (dense + 1)
    return Square(values, dense, dense)


cdef inline double* diagonal_entry(const Hessian* h, int64_t index) noexcept nogil:
    cdef Square matrix = block_of(h, h.matrix, index // h.order)
    cdef int64_t i = index % h.order - h.levels
    return row_of(&matrix, i) + i if i >= 0 else level_diagonal(&matrix, h.levels) + h.levels + i


cdef void list_covered(LinearSolver* m) noexcept nogil:
    """Lists the covered parameters and their columns: any levels, the others, and the intercept."""
    cdef Hessian* h = &m.hessian
    for i in range(h.size - 1):
        h.columns[i] = i - h.levels if i < m.first_level + h.levels else i
    for i in range(h.levels):
        h.columns[i] = m.first_level + i
    if m.progress.plan.count < m.shape.width:
        choose_columns(m)
    h.columns[h.size - 1] = m.shape.width
    for k in range(m.shape.outputs):
        for i in range(h.size):
            h.columns[k * h.size + i] = h.columns[i]
            h.parameters[k * h.size + i] = index_of(m, k, h.columns[i])


cdef bint open_hessian(LinearSolver* m) noexcept nogil:
    cdef Job* owner = &m.estimate
    cdef Hessian* h = &m.hessian
    cdef Matrices each = matrices_of(m, m.progress.plan)
    cdef int64_t entries = each.count * hessian_entries(each.order, each.levels)
    h.blocks, h.order, h.levels = each.count, each.order, each.levels
    h.size, h.covered = m.progress.plan.count + 1, each.count * each.order
    h.factor = h.matrix = new_vector(owner, entries)
    h.parameters = <int64_t*>reserve(owner, h.covered * sizeof(int64_t))
    h.columns = <int64_t*>reserve(owner, h.covered * sizeof(int64_t))
    h.damping, h.flattest = new_vector(owner, h.covered), new_vector(owner, h.covered)
    h.packed, h.spare = new_vector(owner, h.covered), new_vector(owner, h.covered)
    h.unseen = new_vector(owner, h.covered)
    if m.progress.refined:
        h.basis = new_vector(owner, h.size * h.size)
    elif m.solver.face.free:
        open_quadratic(owner, &h.quadratic, h.covered)
        h.factor = h.quadratic.factor.values
    elif m.keeps_hessian and m.progress.plan.kind == WHOLE:
        h.factor = new_vector(owner, entries)
    if has_memory(m, owner):
        list_covered(m)
    return m.solver.status == OK


cdef void sum_covered(LinearSolver* m, const double* basis) noexcept nogil:
    """Fills the matrix by a pass. The rows are whitened by the basis, unless that is null."""
    cdef const Hessian* h = &m.hessian
    cdef Request request = new_request(HESSIAN, m.anchor)
    request.smoothing, request.basis = m.progress.anchor_smoothing, basis
    request.shift, request.coupled = shift_of(m), m.progress.plan.kind == WHOLE
    request.count = m.progress.plan.count
    request.columns = h.columns if request.count < m.shape.width else NULL
    request.first_level, request.levels = m.first_level, h.levels
    request.sampled = <double>m.progress.plan.sample / m.shape.rows
    request.scale = m.columns.inverse_spread
    if is_newton_exact(m) and not is_zero(m.l2, m.solver.size):  # made-up curvature could hide L2's
        request.part = POSITIVE_PART
    ask(m, &request, h.matrix)


cdef inline double blur_damping(const LinearSolver* m, double blur) noexcept nogil:
    """Where columns can stand in for each other, this favours those whose terms round least.

    In float32 it also hides the gain that columns offer which agree but for their rounding.
    """
    if m.shape.single:
        return min(SINGLE_BLUR * blur, MOST_SINGLE_BLUR)
    return min(DOUBLE_BLUR * blur, MOST_BLUR)


cdef inline bint is_newton_exact(const LinearSolver* m) noexcept nogil:
    """Whether a piecewise loss needs its true curvature, which on a flat piece is L2's alone."""
    return m.traits.shape == PIECEWISE and is_exact(m) and not m.progress.smoothing


cdef void complete_diagonal(LinearSolver* m) noexcept nogil:
    """Adds L2 and the damping. A column that can change no score gets no curvature at all."""
    cdef Hessian* h = &m.hessian
    cdef int64_t column
    cdef double own, blur, usual = 1
    for index in range(h.covered):
        column, own = h.columns[index], diagonal_entry(h, index)[0]
        if index % h.size == 0:
            h.mean_curvature = usual = usual_curvature(diagonal_entry(h, index + h.size - 1)[0])
        h.unseen[index] = not own > 0
        weigh_column(m, column, own / usual)
        own = with_floor(own, usual * m.columns.spread[column]) * is_live(m, column)
        if h.unseen[index] and m.l2[h.parameters[index]] and is_newton_exact(m):
            own = min(own, UNSEEN_SHARE * m.l2[h.parameters[index]])
        blur = resolution(m, column) if m.progress.centred else resolution(m, m.shape.width)
        h.damping[index] = own * (LEAST_DAMPING + blur_damping(m, blur))
        h.flattest[index] = own * clamp(square(ENTRY_ULPS) * blur, FLATTEST, BLURRIEST)
        own += h.damping[index] + m.l2[h.parameters[index]]
        diagonal_entry(h, index)[0] = own * is_live(m, column)


cdef void factorize_covered(LinearSolver* m) noexcept nogil:
    """Factorizes the Hessian, without the parameters that cannot move."""
    cdef Hessian* h = &m.hessian
    cdef const double* free = m.solver.face.free
    cdef Square matrix
    if h.factor != h.matrix:
        copy(h.factor, h.matrix, h.blocks * hessian_entries(h.order, h.levels))
    for index in range(h.covered):
        h.spare[index] = LEAST_PIVOT * h.damping[index] or INFINITY
        if free and not free[h.parameters[index]]:
            h.spare[index] = INFINITY
    for block in range(h.blocks):
        matrix = block_of(h, h.factor, block)
        factorize_with_levels(&m.solver, &matrix, h.levels, h.spare + block * h.order)


cdef void factorize_on_face(Solver* solver) noexcept nogil:
    factorize_covered(linear_of(solver))
