# The step of L-BFGS for many parameters and no bounds, in three passes over the pairs.
#
# It is the two-loop recursion, with the products of moves and changes kept from step to step, as
# in the compact form of Byrd, Nocedal and Schnabel (1994). Each loop then needs no vector until its
# end. A pass goes segment by segment, so that each long vector comes from memory only once in it.

cdef enum:
    SEGMENT = 512  # entries: several vectors' worth fit in the first-level cache


cdef inline int64_t segment_count(const Solver* solver) noexcept nogil:
    return (solver.size + SEGMENT - 1) // SEGMENT


cdef inline int64_t segment_size(const Solver* solver, int64_t first) noexcept nogil:
    return min(<int64_t>SEGMENT, solver.size - first)


cdef void open_compact(Job* owner, Compact* compact, int64_t memory) noexcept nogil:
    compact.pairs = <int64_t*>reserve(owner, memory * sizeof(int64_t))
    compact.segments = <const double**>reserve(owner, memory * sizeof(double*))
    compact.overlaps = new_vector(owner, (memory + 3) * memory)
    if compact.overlaps:
        compact.sums = compact.overlaps + memory * memory
        compact.segment_sums, compact.factors = compact.sums + memory, compact.sums + 2 * memory


cdef inline double* overlaps_of(const FunctionSolver* f, int64_t row) noexcept nogil:
    """The products of a pair's change with each move, by its row of the ring."""
    return f.compact.overlaps + row * f.solver.memory


cdef Product listed_segments(FunctionSolver* f, const double* ring, int64_t first) noexcept nogil:
    """Of the listed pairs' moves or changes. The caller adds a vector and a number for each."""
    cdef Compact* compact = &f.compact
    cdef int64_t k, size = segment_size(&f.solver, first)
    for k in range(compact.count):
        compact.segments[k] = ring + compact.pairs[k] * f.solver.size + first
    return Product(<const real**>compact.segments, compact.count, size, NULL, 1, 0, NULL, 0, NULL)


cdef void add_dots(
    Compact* compact, Product* segments, const double* vector, double* sums
) noexcept nogil:
    segments.matrix, segments.scores = <real*>vector, <real*>compact.segment_sums
    dots(segments)
    add_multiple(sums, 1, compact.segment_sums, compact.count)


cdef void add_combination(Compact* compact, Product* segments, double* vector) noexcept nogil:
    segments.matrix, segments.scores = <real*>vector, <real*>compact.factors
    combine(segments, True)


cdef void measure_moves(FunctionSolver* f) noexcept nogil:
    """The first pass: each move's product with the gradient, and with any change that is new."""
    cdef Solver* solver = &f.solver
    cdef Compact* compact = &f.compact
    cdef double* curvatures = cached_curvatures(solver)
    cdef const double* change
    cdef Product moves
    cdef int64_t row, segment, first
    compact.count = kept_pairs(solver)
    for row in range(compact.count):
        compact.pairs[row], compact.sums[row] = row, 0
        if not curvatures[row]:
            clear(overlaps_of(f, row), compact.count)
    for segment in range(segment_count(solver)):
        first = segment * SEGMENT
        moves = listed_segments(f, solver.moves, first)
        add_dots(compact, &moves, solver.here.gradient + first, compact.sums)
        for row in range(compact.count):
            if not curvatures[row]:
                change = solver.changes + row * solver.size + first
                add_dots(compact, &moves, change, overlaps_of(f, row))
    for row in range(compact.count):
        curvatures[row] = overlaps_of(f, row)[row]


cdef void first_loop(FunctionSolver* f) noexcept nogil:
    """Lists the pairs that keep the model convex, newest first, each with its change's factor."""
    cdef Solver* solver = &f.solver
    cdef Compact* compact = &f.compact
    cdef int64_t age, row, newer
    cdef double product
    compact.count = 0
    for age in range(kept_pairs(solver)):
        row = pair_row(solver, age)
        if 0 < cached_curvatures(solver)[row] < INFINITY:
            product = compact.sums[row]
            for newer in range(compact.count):
                product += compact.factors[newer] * overlaps_of(f, compact.pairs[newer])[row]
            compact.pairs[compact.count] = row
            compact.factors[compact.count] = -product / cached_curvatures(solver)[row]
            compact.count += 1


cdef void precondition_gradient(FunctionSolver* f) noexcept nogil:
    """The second pass: the vector between the two loops, and its product with each change."""
    cdef Solver* solver = &f.solver
    cdef Product changes
    cdef int64_t segment, first
    clear(f.compact.sums, f.compact.count)
    for segment in range(segment_count(solver)):
        first = segment * SEGMENT
        changes = listed_segments(f, solver.changes, first)
        copy(solver.step + first, solver.here.gradient + first, changes.width)
        add_combination(&f.compact, &changes, solver.step + first)
        multiply_each(solver.step + first, f.diagonal + first, changes.width)
        add_dots(&f.compact, &changes, solver.step + first, f.compact.sums)


cdef void second_loop(FunctionSolver* f) noexcept nogil:
    """Turns the changes' factors into those of the moves."""
    cdef Compact* compact = &f.compact
    cdef const double* overlaps
    cdef int64_t k, older
    cdef double product
    for k in reversed(range(compact.count)):
        product, overlaps = compact.sums[k], overlaps_of(f, compact.pairs[k])
        for older in range(k + 1, compact.count):
            product += compact.factors[older] * overlaps[compact.pairs[older]]
        compact.factors[k] = -compact.factors[k] - product / overlaps[compact.pairs[k]]


cdef double finish_step(FunctionSolver* f) noexcept nogil:
    """The third pass. Until now `step` has pointed uphill. Returns the slope along it."""
    cdef Solver* solver = &f.solver
    cdef Product moves
    cdef double* step
    cdef const double* x
    cdef double slope = 0, step_squares = 0, x_squares = 0
    cdef int64_t j, segment, first
    for segment in range(segment_count(solver)):
        first = segment * SEGMENT
        moves = listed_segments(f, solver.moves, first)
        step, x = solver.step + first, solver.here.x + first
        add_combination(&f.compact, &moves, step)
        for j in range(moves.width):
            solver.end[first + j] = solver.there.x[first + j] = x[j] - step[j]
        subtract(step, solver.end + first, x, moves.width)
        slope += dot(solver.here.gradient + first, step, moves.width)
        step_squares += dot(step, step, moves.width)
        x_squares += dot(x, x, moves.width)
    f.compact.step_norm, f.compact.x_norm = sqrt(step_squares), sqrt(x_squares)
    f.compact.is_placed = True
    return slope


cdef inline bint has_compact_step(const FunctionSolver* f) noexcept nogil:
    return f.solver.has_step and f.compact.overlaps != NULL


cdef inline double step_norm(const FunctionSolver* f) noexcept nogil:
    return f.compact.step_norm if has_compact_step(f) else norm(f.solver.step, f.solver.size)


cdef inline double x_norm(const FunctionSolver* f) noexcept nogil:
    return f.compact.x_norm if has_compact_step(f) else norm(f.solver.here.x, f.solver.size)


cdef inline bint is_at_origin(const FunctionSolver* f) noexcept nogil:
    """To the precision of the first x."""
    return x_norm(f) <= f.epsilon * f.progress.first_norm


cdef double compact_step(Solver* solver) noexcept nogil:
    cdef FunctionSolver* f = as_function(solver)
    measure_moves(f)
    first_loop(f)
    precondition_gradient(f)
    second_loop(f)
    return finish_step(f)
