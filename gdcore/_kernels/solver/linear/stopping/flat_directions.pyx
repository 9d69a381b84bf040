# What the Hessian's damping may hide from the stopping test.

cdef enum:
    FLATTENINGS = 3  # rounds, each of which keeps the flat directions and shrinks the others

cdef struct Hidden:
    double gain, move


cdef Hidden find_hidden(LinearSolver* m, double flatness=1) noexcept nogil:
    """The most that may be left to do in directions where the damping outweighs the curvature.

    They are taken to have `flatness` times the least curvature that the data can hold.
    """
    cdef Hessian* h = &m.hessian
    cdef int64_t j, column
    cdef Hidden hidden = Hidden(0, 0)
    cdef double slope, step, rounding = gradient_rounding(m)
    pack_gradient(m, least_subgradient(&m.solver), h.packed)
    for _ in range(FLATTENINGS):
        solve_covered(h, h.packed)
        multiply_each(h.packed, h.damping, h.covered)
    for index in range(h.covered):
        column, j = h.columns[index], h.parameters[index]
        slope = fabs(h.packed[index]) - rounding * m.columns.weighted_size[column]
        if h.damping[index] and slope > 0:
            step = slope / max(flatness * h.flattest[index], m.l2[j])
            if m.solver.l1 and m.solver.l1[j]:
                step = min(step, most_penalty(m) / m.solver.l1[j])
            hidden.gain += slope * step / 2
            hidden.move += step * sqrt(m.columns.spread[column]) / m.progress.unit
    return hidden
