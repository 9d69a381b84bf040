# Measures the Hessian by one short move for each parameter, and makes those moves the history.
#
# Each move is conjugate to the ones before it, so the model of L-BFGS becomes Newton's. The
# curvature along a narrow valley is then measured directly. In a Hessian taken axis by axis it
# would be a small difference of large entries, and lost in their errors.

cdef enum:
    MOST_RESIZES = 6  # of one probe
    RESIZE = 1000     # the factor of each
    LOST_DIGITS = 100  # the factor by which a gradient may be less exact than its type
    TILT_RATIO = 10000, TILT_PARTS = 10  # an effect that dwarfs the probe's own; a tilt is one part
    PARABOLA_PARTS = 20  # of a curvature: a value that is off by one part shows a higher order

cdef struct Probe:
    double* move
    double* change  # of the gradient
    double curvature  # move · change
    double floor      # a curvature that rounding alone could give


cdef inline Probe probe_at(const FunctionSolver* f, int64_t number) noexcept nogil:
    cdef int64_t start = number * f.solver.size
    return Probe(f.probe_moves + start, f.probe_changes + start, f.probe_curvatures[number], 0)


cdef inline double* waiting(const FunctionSolver* f) noexcept nogil:
    """1 for each parameter that has yet to be probed."""
    return f.solver.scratch


cdef inline double probe_length(const FunctionSolver* f) noexcept nogil:
    """Gives a little more than the usual square root, since most gradients lose some digits."""
    return pow(f.epsilon, 0.4)


cdef inline double first_energy(const FunctionSolver* f) noexcept nogil:
    """Guesses the size of the function's terms. At the origin, a value of zero gives no scale."""
    return max(fabs(f.solver.here.value), total_fall(f) * is_at_origin(f))


cdef inline double natural_size(const FunctionSolver* f, int64_t j) noexcept nogil:
    """Guesses a parameter's scale, of which a value near zero says nothing."""
    cdef double size = max(fabs(f.solver.here.x[j]), sqrt(f.diagonal[j]) * sqrt(f.energy))
    return size if size > TINY_SIZE else 1


cdef void make_conjugate(FunctionSolver* f, int64_t earlier) noexcept nogil:
    """Makes `step` conjugate to the earlier probes."""
    cdef Solver* solver = &f.solver
    cdef Probe other
    cdef double share
    for i in range(earlier):
        other = probe_at(f, i)
        share = dot(other.change, solver.step, solver.size) / other.curvature
        add_multiple(solver.step, -share, other.move, solver.size)


cdef bint tilt_probe(FunctionSolver* f, const Probe* probe, double length) noexcept nogil:
    """Leans `step` towards a parameter whose slope the probe changed far more than its own.

    Such a probe runs between the sides of a saddle, and no later one could be conjugate to it.
    """
    cdef double effect, largest = TILT_RATIO * max(fabs(probe.curvature), probe.floor)
    cdef int64_t k, chosen = -1
    for k in range(f.solver.size):
        effect = waiting(f)[k] * fabs(probe.change[k] * length) * natural_size(f, k)
        if effect > largest:
            chosen, largest = k, effect
    if chosen >= 0:
        f.solver.step[chosen] += natural_size(f, chosen) / <double>TILT_PARTS
    return chosen >= 0


cdef double read_probe(FunctionSolver* f, double length, Probe* probe) noexcept nogil:
    """Takes a probe along `step`. Returns the factor by which it should be resized, or 1.

    It grows if the gradient's change is lost in rounding, and shrinks if the function is not
    quadratic so far out. Outside the function's domain it also turns round.
    """
    cdef Solver* solver = &f.solver
    cdef int64_t size = solver.size
    look_along(f, solver.step, length)
    if not is_finite_point(&solver.there, size):
        return -1.0 / RESIZE
    subtract(probe.move, solver.there.x, solver.here.x, size)
    subtract(probe.change, solver.there.gradient, solver.here.gradient, size)
    probe.curvature = dot(probe.move, probe.change, size)
    cdef double slope = dot(probe.move, solver.here.gradient, size)
    cdef double terms = 0, rounding = LOST_DIGITS * f.epsilon
    for j in range(size):
        terms += fabs(probe.move[j] * solver.here.gradient[j])
    probe.floor = rounding * (rounding * f.energy + terms)
    if fabs(probe.curvature) <= probe.floor:
        # Along a valley's flat floor, a longer probe would only lead to a longer step of noise.
        return 1 if fabs(slope) < rounding * terms else RESIZE
    cdef double off_parabola = solver.there.value - solver.here.value - slope - probe.curvature / 2
    cdef double noise = sqrt(FLT_EPSILON) * fabs(solver.here.value) + rounding * f.energy
    cdef double allowed = fabs(probe.curvature) / <double>PARABOLA_PARTS + noise
    return 1.0 / RESIZE if fabs(off_parabola) > allowed else 1


cdef Probe take_probe(FunctionSolver* f, int64_t j, int64_t number) noexcept nogil:
    """Probes for parameter j, after so many others."""
    cdef Solver* solver = &f.solver
    cdef Probe probe = probe_at(f, number)
    cdef double length = probe_length(f), factor, last_factor = 1
    probe.curvature = probe.floor = 0
    clear(solver.step, solver.size)
    solver.step[j] = natural_size(f, j)
    for _ in range(MOST_RESIZES):
        make_conjugate(f, number)
        if not is_within_bounds(solver, j, solver.here.x[j] + length * solver.step[j]):
            length = -length
        factor = read_probe(f, length, &probe)
        if factor > 0 and tilt_probe(f, &probe, length):
            continue
        if factor == 1 or (last_factor > 1 > factor):  # too long is better than too short
            break
        length, last_factor = length * factor, factor
    if fabs(probe.curvature) < probe.floor and probe.move[j]:
        probe.change[j] += (probe.floor - probe.curvature) / probe.move[j]
        probe.curvature = probe.floor
    return probe


cdef int64_t next_to_probe(const FunctionSolver* f) noexcept nogil:
    """The largest parameter in the diagonal's units, which sets the scale for the rest; or -1."""
    cdef double size, largest = -1
    cdef int64_t j, chosen = -1
    for j in range(f.solver.size):
        size = fabs(f.solver.here.x[j]) / sqrt(f.diagonal[j])
        if waiting(f)[j] and size > largest:
            chosen, largest = j, size
    if chosen >= 0:
        waiting(f)[chosen] = 0
    return chosen


cdef void adopt_probes(FunctionSolver* f, int64_t count) noexcept nogil:
    """Makes the probes the history. Negative curvature counts as positive, to lead downhill."""
    cdef Solver* solver = &f.solver
    cdef double* hessian_diagonal = solver.scratch
    cdef Probe probe
    cdef int64_t i, j, size = solver.size
    forget_pairs(solver)
    clear(hessian_diagonal, size)
    f.progress.saddle = 0
    for i in range(count):
        probe = probe_at(f, i)
        if probe.curvature < 0:
            scale_by(probe.change, -1, size)
            f.progress.saddle = f.progress.saddle or i + 1
        copy(solver.moves + i * size, probe.move, size)
        copy(solver.changes + i * size, probe.change, size)
        for j in range(size):
            hessian_diagonal[j] += probe.change[j] / fabs(probe.curvature) * probe.change[j]
    for j in range(size):
        if DBL_MIN < hessian_diagonal[j] < INFINITY and (not solver.low or solver.face.free[j]):
            f.diagonal[j] = 1 / hessian_diagonal[j]
    solver.progress.pairs, f.progress.probed_at = count, solver.progress.steps + 1


cdef inline bint is_pressed(const Solver* solver, int64_t j) noexcept nogil:
    """Whether the bounds keep parameter j where it is, whatever the curvature."""
    if solver.low == NULL or solver.face.free[j]:
        return False
    return solver.here.gradient[j] != 0 or solver.low[j] == solver.high[j]


cdef void probe_hessian(FunctionSolver* f) noexcept nogil:
    """Measures the Hessian. It changes nothing that is saved unless all evaluations succeed."""
    cdef Solver* solver = &f.solver
    cdef double reach
    cdef Probe probe
    cdef int64_t j, count = 0
    solver.has_step, f.energy = False, first_energy(f)
    for j in range(solver.size):
        waiting(f)[j] = not is_pressed(solver, j)
    j = next_to_probe(f)
    while j >= 0 and solver.status == OK:
        probe = take_probe(f, j, count)
        if DBL_MIN < fabs(probe.curvature) < INFINITY and probe.move[j]:
            f.probe_curvatures[count] = probe.curvature
            count += 1
            reach = solver.here.x[j] / probe.move[j]
            f.energy = max(f.energy, fabs(probe.curvature) * reach * reach)
        j = next_to_probe(f)
    if solver.status == OK:
        adopt_probes(f, count)
