# Preconditioned conjugate gradients. The caller forms each product, and decides when to stop.

cdef bint reserve_cg(Solver* solver) noexcept nogil:
    """Makes room for the vectors, unless there is some. Returns whether the solver may go on."""
    cdef ConjugateGradients* cg = &solver.cg
    cdef int64_t size = solver.size
    if not cg.solution:
        cg.solution = new_vector(&solver.workspace, 4 * size + 1)
        if not cg.solution:
            solver.status = NO_MEMORY
            return False
        cg.residual, cg.direction = cg.solution + size, cg.solution + 2 * size
        cg.product = cg.solution + 3 * size
    return solver.status == OK


cdef void turn_cg(Solver* solver) noexcept nogil:
    """Finds the next direction from the residual."""
    cdef ConjugateGradients* cg = &solver.cg
    cdef double former = cg.size
    copy(cg.product, cg.residual, solver.size)
    cg.precondition(solver, cg.product)
    cg.size = dot(cg.residual, cg.product, solver.size)
    scale_by(cg.direction, cg.size / former, solver.size)
    add_multiple(cg.direction, 1, cg.product, solver.size)


cdef void begin_cg(Solver* solver) noexcept nogil:
    """Starts from zero. The caller has set `precondition`, and put b in `residual`."""
    cdef ConjugateGradients* cg = &solver.cg
    clear(cg.solution, solver.size)
    clear(cg.direction, solver.size)
    cg.size, cg.gain = INFINITY, 0
    turn_cg(solver)


cdef bint step_cg(Solver* solver, double curvature) noexcept nogil:
    """Takes one step, given `product` and direction · product. Returns whether there was one."""
    cdef ConjugateGradients* cg = &solver.cg
    cdef double length = cg.size / curvature
    if not (curvature > 0 and 0 < length < INFINITY and solver.status == OK):
        return False
    add_multiple(cg.solution, length, cg.direction, solver.size)
    add_multiple(cg.residual, -length, cg.product, solver.size)
    cg.gain += length * cg.size / 2
    turn_cg(solver)
    return True
