# Applies the factorized Hessian to a vector, which is centred on its way in and out.

cdef void solve_covered(const Hessian* h, double* vector) noexcept nogil:
    cdef Square factor, basis = Square(h.basis, h.size, h.size)
    cdef int64_t k, outputs = h.covered // h.size
    for k in range(outputs if h.basis else 0):
        solve_lower(&basis, vector + k * h.size)
    for k in range(h.blocks):
        factor = block_of(h, h.factor, k)
        solve_with_levels(&factor, h.levels, vector + k * h.order)
    for k in range(outputs if h.basis else 0):
        solve_upper(&basis, vector + k * h.size)


cdef void pack_gradient(
    const LinearSolver* m, const double* gradient, double* packed
) noexcept nogil:
    cdef const Hessian* h = &m.hessian
    cdef double of_intercept
    for index in range(h.covered):
        of_intercept = gradient[coefficients(m) + index // h.size]
        packed[index] = gradient[h.parameters[index]] - shift_of(m)[h.columns[index]] * of_intercept


cdef void pack_step(const LinearSolver* m, const double* step, double* packed) noexcept nogil:
    cdef int64_t index, k, width = m.shape.width
    for index in range(m.hessian.covered):
        packed[index] = step[m.hessian.parameters[index]]
    for k in range(m.shape.outputs):
        packed[(k + 1) * m.hessian.size - 1] += dot(step + k * width, shift_of(m), width)


cdef void unpack_step(const LinearSolver* m, const double* packed, double* step) noexcept nogil:
    clear(step, m.solver.size)
    for index in range(m.hessian.covered):
        step[m.hessian.parameters[index]] = packed[index]
    shift_point(m, step, shift_of(m), -1)


cdef void solve_with_hessian(Solver* solver, double* vector) noexcept nogil:
    cdef const LinearSolver* m = linear_of(solver)
    cdef const Hessian* h = &m.hessian
    pack_gradient(m, vector, h.packed)
    solve_covered(h, h.packed)
    if not (h.basis or m.progress.by_cg) and (m.shape.single or m.traits.shape == QUADRATIC):
        # What rounding has put into flat directions would be divided by the damping alone.
        copy(h.spare, h.packed, h.covered)
        multiply_each(h.spare, h.damping, h.covered)
        solve_covered(h, h.spare)
        subtract(h.packed, h.packed, h.spare, h.covered)
    unpack_step(m, h.packed, vector)
    hold(solver, vector)
    centre_if_free(m, vector)
