# The direction of a step, which keeps to the bounds and lands on L1's zeros exactly.
#
# Where the preconditioner can minimize its model under those terms, this is a proximal Newton step.
# Otherwise it is L-BFGS on the parameters that are free, projected onto the bounds and, as in
# OWL-QN, onto the present orthant.

cdef enum:
    MOST_HALVINGS = 60


cdef void find_face(Solver* solver) noexcept nogil:
    cdef const Face* face = &solver.face
    cdef double x, l1, low, high, rightward, leftward, slope
    cdef double* gradient = face.slope
    copy(gradient, solver.here.gradient, solver.size)
    if solver.preconditioner.reduce:
        solver.preconditioner.reduce(solver, gradient)
    for j in range(solver.size):
        x, l1 = solver.here.x[j], solver.l1[j] if solver.l1 else 0
        low = solver.low[j] if solver.low else -INFINITY
        high = solver.high[j] if solver.high else INFINITY
        rightward = gradient[j] + (l1 if x >= 0 else -l1)
        leftward = gradient[j] + (l1 if x > 0 else -l1)
        slope = 0
        if rightward < 0 and x < high:
            slope = rightward
        elif leftward > 0 and x > low:
            slope = leftward
        if l1 and (x > 0 or (x == 0 and slope <= 0)):
            low = max(low, 0.0)
        if l1 and (x < 0 or (x == 0 and slope >= 0)):
            high = min(high, 0.0)
        face.low[j], face.high[j], face.free[j] = low, high, slope != 0 or low < x < high
        face.slope[j] = slope + (solver.here.gradient[j] - gradient[j]) if face.free[j] else 0


cdef inline const double* least_subgradient(const Solver* solver) noexcept nogil:
    """Gives the slope at `here` that is 0 at an optimum, once the face has been found."""
    return solver.face.slope if solver.face.slope else solver.here.gradient


cdef inline double room_for(double x, double step, double low, double high) noexcept nogil:
    """The length at which a step meets a limit."""
    return ((high if step > 0 else low) - x) / step if step else INFINITY


cdef inline double advanced(
    double x, double step, double length, double low, double high
) noexcept nogil:
    if length >= room_for(x, step, low, high):
        return high if step > 0 else low
    return clamp(x + length * step, low, high)


cdef void projected_step(Solver* solver) noexcept nogil:
    """Halves the step until its projection leads downhill."""
    cdef const Face* face = &solver.face
    two_loop(solver, face.slope)
    for _ in range(MOST_HALVINGS):
        for j in range(solver.size):
            solver.end[j] = advanced(solver.here.x[j], solver.step[j], 1, face.low[j], face.high[j])
        if solver.preconditioner.compensate:
            solver.preconditioner.compensate(solver)
        subtract(solver.scratch, solver.end, solver.here.x, solver.size)
        if dot(solver.scratch, face.slope, solver.size) < 0:
            break
        scale_by(solver.step, 0.5, solver.size)


cdef void find_step(Solver* solver) noexcept nogil:
    """Sets `step` and `end`, unless that has been done."""
    if solver.has_step:
        return
    solver.cut_short = False
    if solver.face.free:
        find_face(solver)
    if solver.preconditioner.minimize:
        solver.preconditioner.minimize(solver)
    elif not solver.face.free:
        two_loop(solver, solver.here.gradient)
        copy(solver.end, solver.here.x, solver.size)
        add_multiple(solver.end, 1, solver.step, solver.size)
    else:
        projected_step(solver)
    subtract(solver.step, solver.end, solver.here.x, solver.size)
    solver.has_step = solver.status == OK


cdef double longest_length(const Solver* solver) noexcept nogil:
    """How far the step may be stretched: within the bounds, and not past a zero that it reaches."""
    cdef double longest = INFINITY
    for j in range(solver.size if solver.face.free else 0):
        if solver.l1 != NULL and solver.l1[j] and solver.step[j] and solver.end[j] == 0:
            return 1
        if solver.low:
            longest = min(
                longest, room_for(solver.here.x[j], solver.step[j], solver.low[j], solver.high[j])
            )
    return max(longest, 1.0)


cdef void place_on_line(Solver* solver, double length) noexcept nogil:
    """Sets `there.x`."""
    if length == 1:
        copy(solver.there.x, solver.end, solver.size)
    elif solver.low:
        for j in range(solver.size):
            solver.there.x[j] = advanced(
                solver.here.x[j], solver.step[j], length, solver.low[j], solver.high[j]
            )
    else:
        copy(solver.there.x, solver.here.x, solver.size)
        add_multiple(solver.there.x, length, solver.step, solver.size)


cdef double l1_slope(const Solver* solver, double length) noexcept nogil:
    """The L1 term's derivative along the step: on leaving `here`, or on arriving at a length."""
    cdef double x, side, slope = 0
    for j in range(solver.size if solver.l1 else 0):
        x = solver.end[j] if length == 1 else solver.here.x[j] + length * solver.step[j]
        side = x if x else -solver.step[j] if length else solver.step[j]
        slope += copysign(solver.l1[j], side) * solver.step[j]
    return slope


cdef inline double first_slope(const Solver* solver) noexcept nogil:
    return dot(solver.here.gradient, solver.step, solver.size) + l1_slope(solver, 0)


cdef double promised_gain(const Solver* solver) noexcept nogil:
    """What the step gains if it leads to the minimum of a quadratic."""
    return -first_slope(solver) / 2
