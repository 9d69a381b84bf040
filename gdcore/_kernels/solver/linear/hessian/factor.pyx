# The preconditioner: the Hessian of some columns, and the diagonal of the others.
#
# With no column covered, that is standardization. With all of them and every row, a step is
# Newton's. The matrix is that of the shifted columns.

cdef inline double least_damping() noexcept nogil:
    """As a share of the diagonal: above a Hessian's rounding errors, so that it has a factor."""
    return 1e-11


cdef inline int64_t covered_column(const LinearSolver* m, int64_t i) noexcept nogil:
    cdef const Hessian* h = &details_of(m).hessian
    if i == h.size - 1:
        return m.shape.width
    return h.columns[i] if h.columns else i


cdef inline int64_t covered_parameter(const LinearSolver* m, int64_t index) noexcept nogil:
    cdef int64_t size = details_of(m).hessian.size
    return index_of(m, index // size, covered_column(m, index % size))


cdef inline Square block_of(const Hessian* h, double* values, int64_t block) noexcept nogil:
    return Square(values + block * h.order * h.order, h.order, h.order)


cdef inline double* diagonal_entry(const Hessian* h, int64_t index) noexcept nogil:
    return h.matrix + index * h.order + index % h.order


cdef bint open_hessian(LinearSolver* m) noexcept nogil:
    cdef Job* owner = &details_of(m).estimate
    cdef Hessian* h = &details_of(m).hessian
    cdef Estimate plan = m.progress.plan
    memset(h, 0, sizeof(Hessian))
    h.size = plan.count + 1
    h.blocks, h.order = matrices_of(&m.shape, plan), order_of(&m.shape, plan)
    cdef int64_t covered = h.blocks * h.order
    h.matrix = new_vector(owner, covered * h.order)
    h.damping, h.flattest = new_vector(owner, covered), new_vector(owner, covered)
    h.packed, h.spare = new_vector(owner, covered), new_vector(owner, covered)
    h.unseen = new_vector(owner, covered)
    if plan.count < m.shape.width:
        h.columns = <int64_t*>reserve(owner, plan.count * sizeof(int64_t))
    if plan.count < m.shape.width and plan.kind == BLOCKS:
        h.centre, h.inverse = new_vector(owner, coefficients(m)), new_vector(owner, coefficients(m))
    if m.progress.refined:
        h.basis, h.face = new_vector(owner, h.size * h.size), new_vector(owner, m.solver.size)
    if m.solver.face.free and plan.kind == WHOLE and not m.progress.refined:
        open_quadratic(owner, &h.quadratic, covered)
    h.factor = h.quadratic.factor.values if h.quadratic.x else h.matrix
    if m.keeps_hessian and plan.kind == WHOLE and not (h.quadratic.x or m.progress.refined):
        h.factor = new_vector(owner, covered * h.order)
    return has_memory(m, owner)


cdef inline double with_floor(double curvature, double usual) noexcept nogil:
    """Where no row has shown any, the next row to do so must not cause a huge step."""
    return curvature if curvature > 0 else 1e-3 * usual


cdef inline double usual_curvature(double of_intercept) noexcept nogil:
    return of_intercept if of_intercept > 0 else 1


cdef void estimate_diagonal(LinearSolver* m) noexcept nogil:
    """Each column's own curvature, once it is centred at its mean under the curvatures."""
    cdef Hessian* h = &details_of(m).hessian
    cdef int64_t j, k, width = m.shape.width
    cdef const double* shift = shift_of(m)
    cdef Request request = new_request(DIAGONAL, m.anchor)
    cdef double* first = details_of(m).sums
    cdef double* second
    cdef double level, mean, own
    request.width, request.shift = m.progress.anchor_width, shift
    for k in range(m.shape.outputs if ask(m, &request, first) else 0):
        second, level = first + width + 1, usual_curvature(first[width])
        for j in range(width):
            weigh_column(m, j, second[j] / level)
            mean = first[j] / level if m.progress.centred else 0
            own = max(second[j] - mean * first[j], 1e-8 * second[j])
            own = with_floor(own, level * m.columns.spread[j]) + m.l2[k * width + j]
            h.centre[k * width + j] = shift[j] + mean
            h.inverse[k * width + j] = 1 / own if is_live(m, j) else 0
        for j in range(h.size - 1):
            h.inverse[k * width + h.columns[j]] = 0
        if h.size == 1:
            h.matrix[k] = first[width]
        first += 2 * (width + 1)


cdef Request hessian_request(const LinearSolver* m, bint coupled) noexcept nogil:
    cdef const Hessian* h = &details_of(m).hessian
    cdef Request request = new_request(HESSIAN, m.anchor)
    request.width, request.shift, request.coupled = m.progress.anchor_width, shift_of(m), coupled
    request.columns, request.count = h.columns, h.size - 1
    request.share = <double>m.progress.plan.sample / m.shape.rows
    request.scale = m.columns.inverse_spread
    if is_newton_exact(m) and not is_zero(m.l2, m.solver.size):  # made-up curvature could hide L2's
        request.part = POSITIVE_PART
    return request


cdef inline double blur_damping(const LinearSolver* m, double blur) noexcept nogil:
    """Where columns can stand in for each other, this favours those whose terms round least.

    In float32 it also hides the gain that columns offer which agree but for their rounding.
    """
    if m.shape.single:
        return min(1e5 * blur, 1e-4)
    return min(1e16 * blur, 1e-7 if can_refine(m) else 1e-9)  # only QR sees below the damping


cdef inline bint is_newton_exact(const LinearSolver* m) noexcept nogil:
    """Then L2 alone is the curvature of a column whose rows are all on flat pieces of the loss."""
    return traits(m).shape == PIECEWISE and is_exact(m) and not m.progress.width


cdef void complete_diagonal(LinearSolver* m) noexcept nogil:
    """Adds L2 and the damping. A column that can change no score gets no curvature at all."""
    cdef Hessian* h = &details_of(m).hessian
    cdef int64_t i, column, index
    cdef double own, blur, level = 1
    for index in range(h.blocks * h.order):
        i = index % h.size
        column, own = covered_column(m, i), diagonal_entry(h, index)[0]
        if i == 0:
            h.level = level = usual_curvature(diagonal_entry(h, index + h.size - 1)[0])
        h.unseen[index] = not own > 0
        weigh_column(m, column, own / level)
        own = with_floor(own, level * m.columns.spread[column]) * is_live(m, column)
        if h.unseen[index] and m.l2[covered_parameter(m, index)] and is_newton_exact(m):
            own = min(own, 1e-3 * m.l2[covered_parameter(m, index)])
        blur = resolution(m, column) if m.progress.centred else resolution(m, m.shape.width)
        h.damping[index] = own * (least_damping() + blur_damping(m, blur))
        h.flattest[index] = own * clamp(16 * blur, 1e-24, 1e-6)
        own += h.damping[index] + m.l2[covered_parameter(m, index)]
        diagonal_entry(h, index)[0] = own * is_live(m, column)


cdef void factorize_covered(LinearSolver* m) noexcept nogil:
    """Leaves out the parameters that cannot move."""
    cdef Hessian* h = &details_of(m).hessian
    cdef const double* free = m.solver.face.free if m.progress.plan.kind == WHOLE else NULL
    cdef int64_t index, block
    cdef Square matrix
    if h.factor != h.matrix:
        copy(h.factor, h.matrix, h.blocks * h.order * h.order)
    for index in range(h.blocks * h.order):
        h.spare[index] = 0.01 * h.damping[index] or INFINITY
        if free and not free[covered_parameter(m, index)]:
            h.spare[index] = INFINITY
    for block in range(h.blocks):
        matrix = block_of(h, h.factor, block)
        factorize(&m.solver, &matrix, h.spare + block * h.order)
