# What a `Screen` keeps only to save work.

cdef struct Gram:  # of the centred columns of a working set, with the factor of those in use
    Job owner
    int64_t* columns
    double* diagonal  # without L2
    Quadratic quadratic
    int64_t factor_sizes[BATCH]  # at each of the stretch's points

cdef struct Part:  # the model of a working set alone
    Job owner
    LinearSolver linear
    RowBlock rows
    bint is_open

cdef struct ScreenDetails:
    Job owner
    double* ranks    # how hard each column is pulled from zero; infinite if it must be in the set
    double* scales   # from a column's gradient to its rank; 0 if it can change no score
    double* centres  # what a free intercept takes out of each column
    double* l2       # room for the penalty at a strength
    double* l1
    double* sums     # the answer of a `SQUARES` pass
    # What bounds the rounding of sums that no pass has confirmed, or else 0: the residuals' size at
    # the last pass, plus each column's part of the scores' moves since then.
    double drift          # at the present point
    double drifts[BATCH]  # at the stretch's
    bint measured    # `scales` and `centres` are filled
    bint looks_ahead  # the set was chosen for strengths that are now solved
    Gram gram
    Part part


cdef inline ScreenDetails* kept_by(const Screen* s) noexcept nogil:
    return <ScreenDetails*>s.details


cdef inline double term_at(const PenaltyTerm* term, double strength, int64_t j) noexcept nogil:
    return (term.fixed + term.rate * strength) * term.factors[j]


cdef inline double* point_of(const Screen* s, int index) noexcept nogil:
    return s.stretch.points + index * s.whole.solver.size


cdef void set_strength(Screen* s, double strength) noexcept nogil:
    cdef ScreenDetails* kept = kept_by(s)
    cdef int64_t j
    for j in range(s.whole.solver.size):
        kept.l2[j], kept.l1[j] = term_at(&s.l2, strength, j), term_at(&s.l1, strength, j)
    change_penalty(s.whole, kept.l2, kept.l1)


cdef void measure_columns(Screen* s) noexcept nogil:
    cdef const LinearSolver* m = s.whole
    cdef ScreenDetails* kept = kept_by(s)
    cdef bint centred = m.shape.intercept and not has_bounded_intercept(m)
    cdef int64_t j
    for j in range(m.shape.width):
        kept.scales[j] = sqrt(m.columns.inverse_spread[j])
        kept.centres[j] = m.columns.shift[j] + m.columns.mean[j] if centred else 0
    kept.measured = True


cdef void keep_solution(Screen* s, Outcome outcome) noexcept nogil:
    """The whole model's present point is the answer at the stretch's first strength."""
    cdef const Solver* solver = &s.whole.solver
    copy(s.stretch.points, solver.here.x, solver.size)
    s.stretch.losses[0], s.stretch.data_losses[0] = solver.loss, s.whole.here.data_loss
    s.stretch.outcomes[0], s.stretch.solved = outcome, 1
