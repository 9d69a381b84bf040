# Minimizes a `Quadratic` again after a small change, as of L1's strength.
#
# This is the active-set method of `minimize_quadratic`, but the factor is kept from call to call.
# A variable that comes into use is appended to it, and one that comes to rest is dropped.

cdef enum:
    MOST_RELEASES = 200

cdef extern from *:
    const double ROUNDED_PULL "1e-10"  # of the gradient: a smaller pull is its rounding


cdef bint release_resting(Quadratic* q) noexcept nogil:
    """One step of coordinate descent for each resting variable. Tells whether any has moved."""
    cdef bint released = False
    cdef double target
    cdef int64_t j
    for j in range(q.matrix.size):
        target = coordinate_minimum(q, j) if is_resting(q, j) else q.x[j]
        if fabs(target - q.x[j]) * diagonal_of(&q.matrix, j) > ROUNDED_PULL * fabs(q.gradient[j]):
            move_variable(q, j, target)
            released = True
    return released


cdef void follow_quadratic(Solver* solver, Quadratic* q) noexcept nogil:
    for _ in range(MOST_RELEASES):
        update_factor(solver, q)
        settle_factored(solver, q)
        if solver.status != OK or not release_resting(q):
            return


cdef double least_pivot(const Quadratic* q) noexcept nogil:
    """The least share of a free variable's curvature that the others leave to it."""
    cdef double inverse, largest = 1
    cdef int64_t i
    for i in range(q.factor.size):
        inverse = square(diagonal_of(&q.factor, i)) * diagonal_of(&q.matrix, q.free[i])
        largest = max(largest, inverse)
    return 1 / largest
