# Minimizes a `Quadratic` again after a small change, as of L1's strength.
#
# This is the active-set method of `minimize_quadratic`, but the factor is kept from call to call.
# A variable that comes into use is appended to it, and one that comes to rest is dropped.

cdef enum:
    MOST_RELEASES = 200


cdef inline bint is_factored(const Quadratic* q, int64_t position) noexcept nogil:
    return diagonal_of(&q.factor, position) > 0


cdef inline bint is_moving(const Quadratic* q, int64_t j) noexcept nogil:
    return diagonal_of(&q.matrix, j) > 0 and not is_resting(q, j)


cdef int64_t mark_unfactored(Quadratic* q) noexcept nogil:
    """Sets `moved` to 1 for the moving variables that the factor lacks, and counts them."""
    cdef int64_t i, j, count = 0
    for j in range(q.matrix.size):
        q.moved[j] = is_moving(q, j)
    for i in range(q.factor.size):
        if is_factored(q, i) and is_resting(q, q.free[i]):
            drop_variable(&q.factor, i)
        if is_factored(q, i):
            q.moved[q.free[i]] = 0
    for j in range(q.matrix.size):
        count += q.moved[j] != 0
    return count


cdef void update_factor(Solver* solver, Quadratic* q) noexcept nogil:
    """Appends the moving variables to the factor, or starts afresh if it has run out of room."""
    if q.factor.size + mark_unfactored(q) > q.factor.pitch:
        q.factor.size = 0
        mark_unfactored(q)
    cdef int64_t i, j, known = q.factor.size
    for j in range(q.matrix.size):
        if q.moved[j]:
            q.free[q.factor.size] = j
            q.step[q.factor.size] = 4 * DBL_EPSILON * diagonal_of(&q.matrix, j)
            q.factor.size += 1
    for i in range(q.factor.size):
        q.slope[i] = q.gradient[q.free[i]] + copysign(q.l1[q.free[i]], q.x[q.free[i]])
        for j in range(max(i, known), q.factor.size):
            row_of(&q.factor, i)[j] = row_of(&q.matrix, q.free[i])[q.free[j]]
    extend_factor(solver, &q.factor, q.step, known)


cdef bint release_resting(Quadratic* q) noexcept nogil:
    """One step of coordinate descent for each resting variable. Tells whether any has moved."""
    cdef bint released = False
    cdef double target
    cdef int64_t j
    for j in range(q.matrix.size):
        target = coordinate_minimum(q, j) if is_resting(q, j) else q.x[j]
        if fabs(target - q.x[j]) * diagonal_of(&q.matrix, j) > 1e-10 * fabs(q.gradient[j]):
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
