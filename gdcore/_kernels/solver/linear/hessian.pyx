# The preconditioner: the Hessian of some columns, and the diagonal of the others.
#
# With no column covered, that is standardization. With all of them and every row, a step is
# Newton's. The matrix is that of the shifted columns, so a vector is centred on its way in and out.
#
# Cholesky's method cannot see directions that are flatter than its damping. For nearly dependent
# columns the estimate is refined, as in CholeskyQR2: a first factor whitens the rows, and their
# Hessian is factorized again, which doubles the digits.

cdef struct Hidden:
    double gain, move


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
    return parameter(m, index // size, covered_column(m, index % size))


cdef inline Square block_of(const Hessian* h, double* values, int64_t block) noexcept nogil:
    return Square(values + block * h.order * h.order, h.order, h.order)


cdef inline double* diagonal_entry(const Hessian* h, int64_t index) noexcept nogil:
    return h.matrix + index * h.order + index % h.order


cdef void select_largest(
    const double* ranks, int64_t size, int64_t count, int64_t* chosen
) noexcept nogil:
    """Lists, in order, where the `count` largest ranks are. It bisects on a threshold's bits."""
    cdef uint64_t trial, threshold = 0
    cdef int64_t j, above, ties = count
    cdef int bit
    for bit in reversed(range(64)):
        trial, above = threshold | <uint64_t>1 << bit, 0
        for j in range(size):
            above += ordered_bits(ranks[j]) >= trial
        if above >= count:
            threshold = trial
    for j in range(size):
        ties -= ordered_bits(ranks[j]) > threshold
    for j in range(size):
        if ordered_bits(ranks[j]) > threshold or (ordered_bits(ranks[j]) == threshold and ties):
            ties -= ordered_bits(ranks[j]) == threshold
            chosen[0], chosen = j, chosen + 1


cdef inline uint64_t ordered_bits(double x) noexcept nogil:
    cdef uint64_t pattern = to_bits(x)
    return ~pattern if pattern >> 63 else pattern | <uint64_t>1 << 63


cdef void choose_columns(LinearSolver* m, const Iterate* anchor) noexcept nogil:
    """The working set under bounds or L1, and else the fullest, whose interactions are largest."""
    cdef const Columns* c = &m.columns
    cdef double* ranks = m.solver.scratch
    cdef int64_t j
    for j in range(m.shape.width):
        if m.solver.face.free:
            ranks[j] = urgency(m, anchor, j)
        else:
            ranks[j] = square(c.mean[j] + c.shift[j]) / square(c.size[j]) if is_live(m, j) else -1
    select_largest(ranks, m.shape.width, m.progress.plan.count, details_of(m).hessian.columns)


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
            feel_column(m, j, second[j] / level)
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
    return request


cdef inline double blur_damping(const LinearSolver* m, double blur) noexcept nogil:
    """Where columns can stand in for each other, this favours those whose terms round least.

    In float32 it also hides the gain that columns offer which agree but for their rounding.
    """
    return min(1e5 * blur, 1e-4) if m.shape.single else min(1e16 * blur, 1e-7)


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
        feel_column(m, column, own / level)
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


cdef void solve_covered(const Hessian* h, double* vector) noexcept nogil:
    cdef Square factor, basis = Square(h.basis, h.size, h.size)
    cdef int64_t k, outputs = h.blocks * h.order // h.size
    for k in range(outputs if h.basis else 0):
        solve_lower(&basis, vector + k * h.size)
    for k in range(h.blocks):
        factor = block_of(h, h.factor, k)
        solve_factored(&factor, vector + k * h.order)
    for k in range(outputs if h.basis else 0):
        solve_upper(&basis, vector + k * h.size)


cdef void pack_gradient(
    const LinearSolver* m, const double* gradient, double* packed
) noexcept nogil:
    cdef const double* shift = shift_of(m)
    cdef int64_t i, k, column, size = details_of(m).hessian.size
    for k in range(m.shape.outputs):
        for i in range(size):
            column = covered_column(m, i)
            packed[k * size + i] = (
                gradient[parameter(m, k, column)] - shift[column] * gradient[coefficients(m) + k]
            )


cdef void pack_step(const LinearSolver* m, const double* step, double* packed) noexcept nogil:
    cdef int64_t i, k, width = m.shape.width, size = details_of(m).hessian.size
    for k in range(m.shape.outputs):
        for i in range(size):
            packed[k * size + i] = step[parameter(m, k, covered_column(m, i))]
        packed[k * size + size - 1] += dot(step + k * width, shift_of(m), width)


cdef void solve_with_hessian(Solver* solver, double* vector) noexcept nogil:
    cdef const LinearSolver* m = linear_of(solver)
    cdef const Hessian* h = &details_of(m).hessian
    cdef int64_t i, j, k, width = m.shape.width, covered = h.blocks * h.order
    cdef double* coefs
    cdef double pull, moved
    pack_gradient(m, vector, h.packed)
    solve_covered(h, h.packed)
    if not h.basis and (m.shape.single or traits(m).shape == QUADRATIC):
        # What rounding has put into flat directions would be divided by the damping alone.
        copy(h.spare, h.packed, covered)
        multiply_each(h.spare, h.damping, covered)
        solve_covered(h, h.spare)
        subtract(h.packed, h.packed, h.spare, covered)
    for k in range(m.shape.outputs):
        coefs, pull, moved = vector + k * width, vector[coefficients(m) + k], 0
        if h.inverse:
            for j in range(width):
                coefs[j] = (coefs[j] - h.centre[k * width + j] * pull) * h.inverse[k * width + j]
            if solver.face.free:
                multiply_each(coefs, solver.face.free + k * width, width)
            moved = dot(coefs, h.centre + k * width, width)
        else:
            clear(coefs, width)
        for i in range(h.size - 1):
            j = covered_column(m, i)
            coefs[j] = h.packed[k * h.size + i]
            moved += coefs[j] * shift_of(m)[j]
        vector[coefficients(m) + k] = h.packed[k * h.size + h.size - 1] - moved
    if solver.face.free:
        hold(solver, vector)
    else:
        centre_classes(m, vector)


cdef void centre_gradient(Solver* solver, double* gradient) noexcept nogil:
    """Or a column far from zero would be judged by the intercept's gradient, many times over."""
    cdef const LinearSolver* m = linear_of(solver)
    cdef const double* centre = details_of(m).hessian.centre
    cdef int64_t k, width = m.shape.width
    for k in range(m.shape.outputs):
        add_multiple(
            gradient + k * width, -gradient[coefficients(m) + k],
            centre + k * width if centre else shift_of(m), width,
        )


cdef void compensate_intercepts(Solver* solver) noexcept nogil:
    """A centred column's step came with one of the intercept, which must be cut off with it."""
    cdef const LinearSolver* m = linear_of(solver)
    cdef const double* centre = details_of(m).hessian.centre
    cdef int64_t j, k, b, width = m.shape.width
    cdef double change
    for k in range(m.shape.outputs if centre else 0):
        b, change = coefficients(m) + k, 0
        for j in range(k * width, (k + 1) * width):
            change += centre[j] * (solver.step[j] - (solver.end[j] - solver.here.x[j]))
        solver.end[b] = clamp(solver.end[b] + change, solver.face.low[b], solver.face.high[b])


cdef void whiten(LinearSolver* m) noexcept nogil:
    """Sets the basis to the factor of the outputs' summed Hessians."""
    cdef Hessian* h = &details_of(m).hessian
    cdef Request request = hessian_request(m, True)
    cdef Square basis = Square(h.basis, h.size, h.size)
    cdef const double* free = m.solver.face.free
    cdef int64_t i, k, index
    ask(m, &request, h.matrix)
    complete_diagonal(m)
    clear(h.basis, h.size * h.size)
    for i in range(h.size):
        for k in range(m.shape.outputs):
            index = k * h.size + i
            add_multiple(row_of(&basis, i) + i, 1, diagonal_entry(h, index), h.size - i)
        h.spare[i] = INFINITY if free and not free[covered_parameter(m, i)] else 0
    factorize(&m.solver, &basis, h.spare)


cdef void add_whitened_l2(LinearSolver* m) noexcept nogil:
    cdef Hessian* h = &details_of(m).hessian
    cdef Square basis = Square(h.basis, h.size, h.size)
    cdef double* row = h.packed
    cdef int64_t i, j, k
    for j in range(h.size - 1):
        clear(row, h.size)
        row[j] = sqrt(m.l2[covered_parameter(m, j)])
        if row[j] and may_go_on(&m.solver):
            solve_lower(&basis, row)
            for k in range(m.shape.outputs):
                for i in range(j, h.size):
                    add_multiple(diagonal_entry(h, k * h.size + i), row[i], row + i, h.size - i)


cdef void estimate_refined(LinearSolver* m) noexcept nogil:
    """A column is left out if it adds no more to the others than the rounding of its entries."""
    cdef Hessian* h = &details_of(m).hessian
    cdef Request request = hessian_request(m, True)
    cdef Square matrix = block_of(h, h.matrix, 0), basis = Square(h.basis, h.size, h.size)
    cdef int64_t index
    whiten(m)
    request.basis = h.basis
    ask(m, &request, h.matrix)
    add_whitened_l2(m)
    for index in range(h.order):
        if h.unseen[index]:
            diagonal_entry(h, index)[0] += diagonal_of(&basis, index % h.size) > 0
        h.spare[index] = max(
            h.flattest[index] * square(diagonal_of(&basis, index % h.size)),
            1e-13 * diagonal_entry(h, index)[0],
        )
        if m.solver.l1:  # then a flat direction may still lead downhill, as far as a zero
            diagonal_entry(h, index)[0] += 2 * h.spare[index]
    factorize(&m.solver, &matrix, h.spare)


cdef void refine_on_face(Solver* solver) noexcept nogil:
    cdef Hessian* h = &details_of(linear_of(solver)).hessian
    if not same_bits(h.face, solver.face.free, solver.size):
        h.face[0] = NAN
        estimate_refined(linear_of(solver))
        if solver.status == OK:
            copy(h.face, solver.face.free, solver.size)


cdef void estimate_covered(LinearSolver* m, const Iterate* anchor) noexcept nogil:
    cdef Hessian* h = &details_of(m).hessian
    cdef Preconditioner* preconditioner = &m.solver.preconditioner
    cdef Request request
    if not open_hessian(m):
        return
    preconditioner.solve, preconditioner.reduce = solve_with_hessian, centre_gradient
    if h.columns and h.size > 1:
        choose_columns(m, anchor)
    if m.progress.refined and m.solver.face.free:
        h.face[0], preconditioner.restrict_to_face = NAN, refine_on_face
    elif m.progress.refined:
        estimate_refined(m)
        return
    if h.inverse:
        estimate_diagonal(m)
    if h.size > 1 or not h.inverse:
        request = hessian_request(m, m.progress.plan.kind == WHOLE)
        request.laxity = curvature_laxity() if is_revised(m) else 0
        ask(m, &request, h.matrix)
    complete_diagonal(m)
    if h.quadratic.x:
        preconditioner.minimize = proximal_newton_step
    elif not m.progress.refined:
        preconditioner.compensate = compensate_intercepts
        factorize_covered(m)


cdef void remove_common_pull(const Hessian* h, int64_t outputs) noexcept nogil:
    """A shift of all the classes is flat indeed, and has no more to gain than the steps find."""
    cdef int64_t i, k
    cdef double pull, damping
    for i in range(h.size):
        pull = damping = 0
        for k in range(outputs):
            pull += h.packed[k * h.size + i]
            damping += h.damping[k * h.size + i]
        for k in range(outputs if damping else 0):
            h.packed[k * h.size + i] -= pull * (h.damping[k * h.size + i] / damping)


cdef Hidden find_hidden(LinearSolver* m) noexcept nogil:
    """The most that may be left to do in directions where the damping outweighs the curvature."""
    cdef Hessian* h = &details_of(m).hessian
    cdef int64_t index, column, covered = h.blocks * h.order
    cdef Hidden hidden = Hidden(0, 0)
    cdef double slope, step, rounding = 8 * DBL_EPSILON * details_of(m).here.steepness
    pack_gradient(m, least_subgradient(&m.solver), h.packed)
    for _ in range(3):  # each round keeps the flat directions, and shrinks the others
        solve_covered(h, h.packed)
        multiply_each(h.packed, h.damping, covered)
    if is_multiclass(&m.loss):
        remove_common_pull(h, m.shape.outputs)
    for index in range(covered):
        column = covered_column(m, index % h.size)
        slope = fabs(h.packed[index]) - rounding * m.columns.felt_size[column]
        if h.damping[index] and slope > 0:
            step = slope / max(h.flattest[index], m.l2[covered_parameter(m, index)])
            hidden.gain += slope * step / 2
            hidden.move += step * sqrt(m.columns.spread[column]) / m.progress.unit
    return hidden
