# The minimum of a convex quadratic with bounds and an L1 term.
#
# Coordinate descent finds which variables rest on a bound or at zero. An active-set Newton method
# then settles the others, which coordinate descent alone would do slowly where they are correlated.

cdef enum:
    MOST_RELEASES = 200  # rounds of the active-set method
    SWEEPS = 5  # of coordinate descent before them
    PAIR_ULPS = 1000  # a curvature below so many ε of its terms is rounding error

cdef extern from *:
    const double ROUNDED_PULL "1e-10"  # of the gradient: a smaller pull is its rounding


cdef void open_quadratic(Job* owner, Quadratic* q, int64_t size) noexcept nogil:
    q.matrix = Square(new_vector(owner, size * size), size, size)
    q.factor = Square(new_vector(owner, size * size), size, size)
    q.free = <int64_t*>reserve(owner, size * sizeof(int64_t))
    q.x, q.gradient = new_vector(owner, size), new_vector(owner, size)
    q.l1, q.low, q.high = new_vector(owner, size), new_vector(owner, size), new_vector(owner, size)
    q.slope, q.step = new_vector(owner, size), new_vector(owner, size)
    q.moved = new_vector(owner, size)


cdef void set_variable(Quadratic* q, int64_t i, const Solver* solver, int64_t j) noexcept nogil:
    """Makes variable i the solver's parameter j."""
    q.x[i], q.gradient[i] = solver.here.x[j], solver.here.gradient[j]
    q.l1[i] = solver.l1[j] if solver.l1 else 0
    q.low[i] = solver.low[j] if solver.low else -INFINITY
    q.high[i] = solver.high[j] if solver.high else INFINITY


cdef void bfgs_update(Quadratic* q, const double* move, const double* change) noexcept nogil:
    """Corrects the matrix so that it maps a move to its change of the gradient."""
    cdef int64_t i, size = q.matrix.size
    cdef double* image = q.moved
    cdef double uncoupled = 0
    for i in range(size):
        image[i] = dot(row_of(&q.matrix, i), move, size)
        uncoupled += diagonal_of(&q.matrix, i) * move[i] * move[i]
    cdef double modelled = dot(move, image, size), curvature = dot(move, change, size)
    if min(modelled, curvature) > PAIR_ULPS * DBL_EPSILON * uncoupled:
        for i in range(size):
            add_multiple(row_of(&q.matrix, i), -image[i] / modelled, image, size)
            add_multiple(row_of(&q.matrix, i), change[i] / curvature, change, size)


cdef inline void move_variable(Quadratic* q, int64_t j, double target) noexcept nogil:
    add_multiple(q.gradient, target - q.x[j], row_of(&q.matrix, j), q.matrix.size)
    q.x[j] = target


cdef inline bint is_resting(const Quadratic* q, int64_t j) noexcept nogil:
    return not q.low[j] < q.x[j] < q.high[j] or (q.l1[j] > 0 and q.x[j] == 0)


cdef bint descend_coordinates(Quadratic* q, bint only_resting) noexcept nogil:
    """Takes one sweep of coordinate descent. Tells whether any variable has moved."""
    cdef bint moved = False
    cdef double curvature, target
    for j in range(q.matrix.size):
        curvature = diagonal_of(&q.matrix, j)
        if curvature > 0 and (is_resting(q, j) or not only_resting):
            target = shrink(q.x[j] - q.gradient[j] / curvature, q.l1[j] / curvature)
            target = clamp(target, q.low[j], q.high[j])
            if fabs(target - q.x[j]) * curvature > ROUNDED_PULL * fabs(q.gradient[j]):
                move_variable(q, j, target)
                moved = True
    return moved


cdef inline bint is_factored(const Quadratic* q, int64_t position) noexcept nogil:
    return diagonal_of(&q.factor, position) > 0


cdef int64_t mark_unfactored(Quadratic* q) noexcept nogil:
    """Sets `moved` to 1 for the moving variables that the factor lacks, and counts them."""
    cdef int64_t i, j, count = 0
    for j in range(q.matrix.size):
        q.moved[j] = diagonal_of(&q.matrix, j) > 0 and not is_resting(q, j)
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
            q.step[q.factor.size] = ENTRY_ULPS * DBL_EPSILON * diagonal_of(&q.matrix, j)
            q.factor.size += 1
    for i in range(q.factor.size):
        q.slope[i] = q.gradient[q.free[i]] + copysign(q.l1[q.free[i]], q.x[q.free[i]])
        for j in range(max(i, known), q.factor.size):
            row_of(&q.factor, i)[j] = row_of(&q.matrix, q.free[i])[q.free[j]]
    factorize(solver, &q.factor, q.step, known)


cdef inline double next_stop(const Quadratic* q, int64_t j, double direction) noexcept nogil:
    """The bound or the zero that variable j meets first."""
    if direction > 0:
        return min(q.high[j], 0.0) if q.l1[j] and q.x[j] < 0 else q.high[j]
    return max(q.low[j], 0.0) if q.l1[j] and q.x[j] > 0 else q.low[j]


cdef void settle_factored(Solver* solver, Quadratic* q) noexcept nogil:
    """Minimizes over the factor's variables. Each that meets a stop on the way stays there."""
    cdef int64_t i, j, blocked, count = q.factor.size
    cdef double length, room
    clear(q.moved, count)
    while may_go_on(solver):
        for i in range(count):
            q.step[i] = -q.slope[i]
        solve_factored(&q.factor, q.step)
        length, blocked = 1, -1
        for i in range(count):
            if q.step[i]:
                j = q.free[i]
                room = (next_stop(q, j, q.step[i]) - q.x[j] - q.moved[i]) / q.step[i]
                if room < length:
                    length, blocked = max(room, 0.0), i
        add_multiple(q.moved, length, q.step, count)
        if blocked < 0:
            break
        scale_by(q.slope, 1 - length, count)  # as along any Newton step
        move_variable(q, q.free[blocked], next_stop(q, q.free[blocked], q.step[blocked]))
        q.moved[blocked] = 0
        drop_variable(&q.factor, blocked)
    for i in range(count):
        j = q.free[i]
        if q.moved[i]:
            move_variable(q, j, clamp(q.x[j] + q.moved[i], q.low[j], q.high[j]))


cdef void follow_quadratic(Solver* solver, Quadratic* q) noexcept nogil:
    """Minimizes it again after a small change, as of L1's strength, with the factor it has.

    A variable that comes into use is appended to that, and one that comes to rest is dropped.
    """
    for _ in range(MOST_RELEASES):
        update_factor(solver, q)
        settle_factored(solver, q)
        if solver.status != OK or not descend_coordinates(q, True):
            return


cdef void minimize_quadratic(Solver* solver, Quadratic* q) noexcept nogil:
    """Updates x and the gradient. A variable without curvature stays where it is."""
    for _ in range(SWEEPS if descend_coordinates(q, True) else 0):
        descend_coordinates(q, False)
    q.factor.size = 0
    follow_quadratic(solver, q)
