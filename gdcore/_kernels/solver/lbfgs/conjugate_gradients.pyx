# Preconditioned conjugate gradients. The caller forms each product, and decides when to stop.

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


cdef inline void move_cg(Solver* solver, double length, double curvature) noexcept nogil:
    """Moves along the direction, given `product` and direction · product."""
    cdef ConjugateGradients* cg = &solver.cg
    add_multiple(cg.solution, length, cg.direction, solver.size)
    add_multiple(cg.residual, -length, cg.product, solver.size)
    cg.gain += length * (cg.size - length * curvature / 2)


cdef bint step_cg(Solver* solver, double curvature) noexcept nogil:
    """Moves to the minimum along the direction, and turns. Returns whether there was one."""
    cdef double length = solver.cg.size / curvature
    if not (curvature > 0 and 0 < length < INFINITY and solver.status == OK):
        return False
    move_cg(solver, length, curvature)
    turn_cg(solver)
    return True


cdef inline double room_for_cg(const Solver* solver, int64_t j) noexcept nogil:
    """The length along the direction at which parameter j meets a limit of the face."""
    cdef const ConjugateGradients* cg = &solver.cg
    cdef double x = solver.here.x[j]
    return room_for(
        cg.solution[j], cg.direction[j], solver.face.low[j] - x, solver.face.high[j] - x
    )


cdef bint step_cg_on_face(Solver* solver, double curvature) noexcept nogil:
    """Steps no further than the first limit. A parameter that meets one is held there from now on,
    with its place in `end`, and the others start again.

    To project the solution instead would spoil it wherever columns are nearly dependent.
    """
    cdef ConjugateGradients* cg = &solver.cg
    cdef double room = INFINITY
    for j in range(solver.size if solver.face.free else 0):
        room = min(room, room_for_cg(solver, j))
    if not room * curvature < cg.size or solver.status != OK:
        return step_cg(solver, curvature)
    for j in range(solver.size):
        if room_for_cg(solver, j) <= room:
            solver.end[j] = (solver.face.high if cg.direction[j] > 0 else solver.face.low)[j]
            cg.solution[j] = solver.end[j] - solver.here.x[j]
            solver.face.free[j] = cg.direction[j] = 0
    move_cg(solver, max(room, 0.0), curvature)
    if solver.preconditioner.restrict_to_face:
        solver.preconditioner.restrict_to_face(solver)
    cg.size = INFINITY
    turn_cg(solver)
    return True
