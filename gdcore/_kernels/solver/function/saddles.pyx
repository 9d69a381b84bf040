# Looks for a direction that curves down, before a run claims a minimum.
#
# Conjugate gradients on a random vector are Lanczos's method, and meet such a direction as soon as
# their subspace has one. They can never shrink the residual's part along it, so a small residual
# shows that there is none. Each product with the Hessian is a difference of two gradients.

cdef enum:
    LEAST_LANCZOS = 8      # evaluations
    LANCZOS_AT_REST = 200  # if a parameter has no slope, and so may never have been tried
    STEPS_A_LANCZOS = 10  # that buy a further evaluation

cdef extern from *:
    # Of the residual's squared size in one dimension. One random vector in ten starts with less.
    const double LANCZOS_RESIDUAL "1e-2"


cdef inline bint is_inside(const FunctionSolver* f, int64_t j) noexcept nogil:
    """Whether the bounds leave room for a probe on both sides of a parameter."""
    cdef const Solver* solver = &f.solver
    cdef double x = solver.here.x[j]
    if not solver.low:
        return True
    return min(x - solver.low[j], solver.high[j] - x) > probe_length(f) * natural_size(f, j)


cdef void apply_diagonal_unpressed(Solver* solver, double* vector) noexcept nogil:
    """Preconditions a vector, and holds the parameters that their slopes press against a bound."""
    for j in range(solver.size):
        vector[j] *= as_function(solver).diagonal[j] * (not is_pressed(solver, j))


cdef inline double random_entry(int64_t j) noexcept nogil:
    """Gives a fixed number of either sign, and of a size from 1 to 2."""
    cdef uint64_t drawn = random_bits(0, j)
    return (1 + ldexp(<double>(drawn >> 11), -53)) * (1 if drawn & 1 else -1)


cdef double probe_along_step(FunctionSolver* f, Probe* probe) noexcept nogil:
    """Takes a short move, which bounds may cut. Returns its length, or 0 if it met no curvature."""
    cdef double largest = 0, length, factor, last_factor = 1
    for j in range(f.solver.size):
        largest = max(largest, fabs(f.solver.step[j]) / natural_size(f, j))
    length = probe_length(f) / largest
    for _ in range(MOST_RESIZES if isfinite(length) else 0):
        factor = read_probe(f, length, probe)
        if factor == 1 or last_factor > 1 > factor > 0:  # too long is better than too short
            return length
        if factor > 0 and probe.curvature < -probe.floor:  # it need not be like a parabola
            return length
        length, last_factor = length * factor, factor
    return 0


cdef bint curves_down_at_random(FunctionSolver* f) noexcept nogil:
    """Tries a direction and its opposite, for a fall of third order or one away from the bounds."""
    cdef Solver* solver = &f.solver
    cdef Probe probe = Probe(solver.scratch, solver.cg.product, 0, 0)
    cdef double* step = solver.step
    for j in range(solver.size):
        step[j] = random_entry(j) * (not is_pressed(solver, j))
        if not is_inside(f, j):  # then inwards
            step[j] = copysign(step[j], solver.low[j] + solver.high[j] - 2 * solver.here.x[j])
    for _ in range(2):
        if probe_along_step(f, &probe) and probe.curvature < -probe.floor:
            return True
        scale_by(step, -1, solver.size)
    return False


cdef bint multiply_by_differences(FunctionSolver* f) noexcept nogil:
    """Sets the product of conjugate gradients, unless a move for it curves down: then it says so.

    A parameter on a bound can move only one way, so the direction is then split into two moves.
    """
    cdef Solver* solver = &f.solver
    cdef ConjugateGradients* cg = &solver.cg
    cdef Probe probe = Probe(solver.scratch, cg.solution, 0, 0)  # nobody needs the solution
    cdef int64_t j, moves = 1
    cdef double length, sign = 1
    for j in range(solver.size):
        moves = 2 if cg.direction[j] and not is_inside(f, j) else moves
    clear(cg.product, solver.size)
    for _ in range(moves):
        for j in range(solver.size):
            solver.step[j] = sign * cg.direction[j] / (moves if is_inside(f, j) else 1)
        length = probe_along_step(f, &probe)
        if length and probe.curvature < -probe.floor:
            return True
        if length:
            add_multiple(cg.product, sign / length, probe.change, solver.size)
        sign = -sign
    return False


cdef bint curves_down_by_lanczos(FunctionSolver* f, int64_t evaluations) noexcept nogil:
    cdef Solver* solver = &f.solver
    cdef ConjugateGradients* cg = &solver.cg
    cdef int64_t j, last = solver.progress.evaluations + evaluations
    for j in range(solver.size):
        cg.residual[j] = random_entry(j) / sqrt(f.diagonal[j])
    cg.precondition = apply_diagonal_unpressed
    begin_cg(solver)
    cdef double enough = LANCZOS_RESIDUAL * cg.size / solver.size
    while cg.size > enough and solver.progress.evaluations < last:
        if multiply_by_differences(f):
            return True
        if not step_cg(solver, dot(cg.direction, cg.product, solver.size)):
            break
    return False


cdef bint finds_saddle(FunctionSolver* f) noexcept nogil:
    """Looks for a move that curves down, and makes it the newest pair, which L-BFGS ignores."""
    cdef Solver* solver = &f.solver
    cdef bint at_rest = not total_fall(f)
    cdef int64_t j, budget = LEAST_LANCZOS + solver.progress.steps // STEPS_A_LANCZOS
    solver.has_step, f.energy = False, first_energy(f)
    for j in range(solver.size):
        if at_rest or (fabs(solver.here.gradient[j]) < TINY_SIZE and not is_pressed(solver, j)):
            budget = max(budget, <int64_t>LANCZOS_AT_REST)
    cdef bint found = solver.status == OK and (
        (at_rest and curves_down_at_random(f))
        or (not f.probe_moves and curves_down_by_lanczos(f, budget))
    )
    if found and solver.status == OK:
        remember_step(solver)
        f.progress.saddle = pair_row(solver, 0) + 1
    return found
