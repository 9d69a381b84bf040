# What the methods of a `Screen` share.

cdef inline double term_at(const PenaltyTerm* term, double strength, int64_t j) noexcept nogil:
    return (term.fixed + term.rate * strength) * term.factors[j]


cdef inline double* point_of(const Screen* s, int index) noexcept nogil:
    return s.stretch.points + index * s.whole.solver.size


cdef void set_strength(Screen* s, double strength) noexcept nogil:
    for j in range(s.whole.solver.size):
        s.new_l2[j], s.new_l1[j] = term_at(&s.l2, strength, j), term_at(&s.l1, strength, j)
    change_penalty(s.whole, s.new_l2, s.new_l1)


cdef void measure_columns(Screen* s) noexcept nogil:
    cdef const LinearSolver* m = s.whole
    cdef bint centred = m.shape.intercept and not has_bounded_intercept(m)
    for j in range(m.shape.width):
        s.scales[j] = sqrt(m.columns.inverse_spread[j])
        s.centres[j] = m.columns.shift[j] + m.columns.mean[j] if centred else 0
    s.measured = True


cdef void keep_solution(Screen* s, Outcome outcome) noexcept nogil:
    """The whole model's present point is the answer at the stretch's first strength."""
    cdef const Solver* solver = &s.whole.solver
    copy(s.stretch.points, solver.here.x, solver.size)
    s.stretch.losses[0], s.stretch.data_losses[0] = solver.loss, s.whole.here.data_loss
    s.stretch.outcomes[0], s.stretch.solved = outcome, 1
