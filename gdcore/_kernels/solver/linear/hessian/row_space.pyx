# The preconditioner for few rows and many columns, from a matrix of rows by rows.
#
# For L2's damped diagonal D and the rows' curvatures C, Woodbury's identity gives the step
# D⁻¹(g - Xᵀα), where (C⁻¹ + X D⁻¹Xᵀ) α = X D⁻¹g + b. The intercept's step b makes Σα its gradient.

cdef enum:
    PRODUCT_ROWS = 20  # multiplied by all the others in one reading of X
    PRODUCT_ULPS = 64  # the rounding of two rows' product, in units of ε

cdef extern from *:
    const double COLUMN_DAMPING "1e-13"  # for each column, whose terms the identity cancels


cdef void multiply_rows(
    LinearSolver* m, const double* coefs, int64_t outputs, int64_t count, double* out
) noexcept nogil:
    """The first `count` shifted rows times each set of coefficients, as (outputs, rows)."""
    cdef int64_t i, k, width = m.shape.width
    cdef double at_shift
    if may_go_on(&m.solver):
        m.solver.status = multiply_block(m.solver.job, m.rows, coefs, outputs, count, out)
    for k in range(outputs):
        at_shift = dot(coefs + k * width, m.columns.shift, width)
        for i in range(count):
            out[k * m.shape.rows + i] -= at_shift


cdef void multiply_row_pairs(LinearSolver* m, RowSpace* space) noexcept nogil:
    """Fills the lower triangle of X D⁻¹Xᵀ."""
    cdef Job* owner = &m.estimate
    cdef Request request = new_request(MOMENTS, NULL)
    cdef int64_t i, count, first = 0, rows = m.shape.rows, width = m.shape.width
    cdef double* coefs = new_vector(owner, PRODUCT_ROWS * width + 1)
    request.shift = m.columns.shift
    cdef Pass p = new_pass(m.solver.job, m.rows, &request)
    owner.out_of_memory |= p.job.out_of_memory
    cdef Entries entries = open_entries(&p, new_vector(owner, 2 * most_entries(&p)))
    while first < rows and has_memory(m, owner):
        count = min(<int64_t>PRODUCT_ROWS, rows - first)
        for i in range(count):
            write_row(&p, first + i, &entries, <real*>coefs + i * width)
            multiply_each(coefs + i * width, space.inverse, width)
        multiply_rows(m, coefs, count, first + count, space.products + first * rows)
        first += count
    release(&p.job)


cdef double damping_curvature(const LinearSolver* m, const RowSpace* space) noexcept nogil:
    """A power of 16 near the mean curvature, or 0 if L2 outweighs the damping for it anyway.

    The identity subtracts numbers as large as columns / damping from each other.
    """
    cdef int64_t j, size = m.shape.outputs * m.shape.rows
    cdef double usual = usual_curvature(dot(space.roots, space.roots, size) / m.shape.outputs)
    usual = pow(16, floor(log(usual) / log(16)))
    usual *= max(LEAST_DAMPING, COLUMN_DAMPING * m.shape.width)
    for j in range(m.shape.width):
        if usual * m.columns.spread[j] > m.l2[j]:
            return usual
    return 0


cdef void renew_products(LinearSolver* m, RowSpace* space) noexcept nogil:
    cdef double usual = damping_curvature(m, space)
    if not space.products:
        space.inverse = new_vector(&space.workspace, m.shape.width)
        space.products = new_vector(&space.workspace, m.shape.rows * m.shape.rows)
        space.damped_for = NAN
    if usual == space.damped_for or not has_memory(m, &space.workspace):
        return
    for j in range(m.shape.width):
        space.inverse[j] = 1 / max(m.l2[j], usual * m.columns.spread[j]) if is_live(m, j) else 0
    multiply_row_pairs(m, space)
    space.damped_for = usual if m.solver.status == OK else NAN


cdef void solve_in_rows(const LinearSolver* m, int64_t k, double* vector) noexcept nogil:
    cdef const RowSpace* space = &m.row_space
    cdef int64_t i, rows = m.shape.rows
    cdef const double* roots = space.roots + k * rows
    cdef Square factor = Square(space.factors + k * rows * rows, rows, rows)
    for i in range(rows):  # a row without weight may hold anything
        vector[i] = vector[i] * roots[i] if roots[i] else 0
    solve_factored(&factor, vector)
    multiply_each(vector, roots, rows)


cdef void factorize_rows(LinearSolver* m, RowSpace* space, int64_t k) noexcept nogil:
    cdef int64_t i, j, rows = m.shape.rows
    cdef const double* roots = space.roots + k * rows
    cdef Square matrix = Square(space.factors + k * rows * rows, rows, rows)
    cdef double scale
    for i in range(rows):
        for j in range(i, rows):
            scale = roots[i] * roots[j]
            row_of(&matrix, i)[j] = scale * space.products[j * rows + i] if scale else 0
        row_of(&matrix, i)[i] += 1 + PRODUCT_ULPS * DBL_EPSILON * diagonal_of(&matrix, i)
        space.by_row[i], space.to_ones[k * rows + i] = 0, 1
    factorize(&m.solver, &matrix, space.by_row)
    solve_in_rows(m, k, space.to_ones + k * rows)


cdef void solve_with_rows(Solver* solver, double* vector) noexcept nogil:
    cdef LinearSolver* m = linear_of(solver)
    cdef const RowSpace* space = &m.row_space
    cdef int64_t k, rows = m.shape.rows, width = m.shape.width, outputs = m.shape.outputs
    cdef double* intercepts = vector + coefficients(m)
    cdef double* combined = m.sums
    cdef double* alpha
    cdef double lack, stiffness
    shift_gradient(m, vector, m.columns.shift, 1)
    for k in range(outputs):
        multiply_each(vector + k * width, space.inverse, width)
    multiply_rows(m, vector, outputs, rows, space.by_row)
    for k in range(outputs):
        alpha = space.by_row + k * rows
        solve_in_rows(m, k, alpha)
        lack = intercepts[k] - add_up(itself, <real*>alpha, rows, 1)
        stiffness = add_up(itself, <real*>space.to_ones + k * rows, rows, 1)
        intercepts[k] = lack / stiffness if m.shape.intercept and stiffness > 0 else 0
        add_multiple(alpha, intercepts[k], space.to_ones + k * rows, rows)
    if may_go_on(solver):
        solver.status = combine_block_rows(solver.job, m.rows, space.by_row, combined)
    for k in range(outputs):
        lack = add_up(itself, <real*>space.by_row + k * rows, rows, 1)
        add_multiple(combined + k * width, -lack, m.columns.shift, width)
        multiply_each(combined + k * width, space.inverse, width)
        add_multiple(vector + k * width, -1, combined + k * width, width)
    shift_point(m, vector, m.columns.shift, -1)
    centre_classes(m, vector)


cdef void estimate_row_space(LinearSolver* m) noexcept nogil:
    cdef Job* owner = &m.estimate
    cdef RowSpace* space = &m.row_space
    cdef int64_t k, row, rows = m.shape.rows, outputs = m.shape.outputs
    cdef Request request = new_request(DIAGONAL, m.anchor)
    cdef Pass p = new_pass(m.solver.job, m.rows, &request)
    space.factors = new_vector(owner, outputs * rows * rows)
    space.roots = new_vector(owner, outputs * rows)
    space.to_ones = new_vector(owner, outputs * rows)
    space.by_row = new_vector(owner, outputs * rows)
    request.smoothing = m.progress.anchor_smoothing
    if has_memory(m, owner):
        m.solver.status = prepare_pass(&p)
    for k in range(outputs if m.solver.status == OK else 0):
        for row in range(rows):
            space.roots[k * rows + row] = sqrt(m.rows.share * moment_factor(&p, k, row))
    if m.solver.status == OK:
        renew_products(m, space)
    for k in range(outputs if m.solver.status == OK else 0):
        factorize_rows(m, space, k)
    m.solver.preconditioner.solve = solve_with_rows
