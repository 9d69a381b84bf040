# A failure or an interrupt is kept on the solver, so that its steps read without checks between.

cdef inline bint may_go_on(Solver* solver) noexcept nogil:
    if solver.status == OK and interrupted(solver.job):
        solver.status = STOPPED
    return solver.status == OK
