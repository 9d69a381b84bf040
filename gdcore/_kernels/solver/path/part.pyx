# A round for any loss: a `LinearSolver` of its own, on a copy of the working set's columns.
#
# Along a path, that solver and its Hessian last for as long as the set does.

cdef enum:
    COPIED_AT_ONCE = 4096  # rows between two checks for an interrupt


cdef inline void gather_dense(
    const Screen* s, int64_t row, const stored_t* values, stored_t* out
) noexcept nogil:
    cdef int64_t i
    for i in range(s.set.count):
        out[row * s.set.count + i] = values[row * s.whole.shape.width + s.set.columns[i]]


cdef void copy_dense(Screen* s, Part* part) noexcept nogil:
    cdef const Matrix* source = &s.whole.rows.matrix
    cdef int64_t row, count = s.set.count
    cdef void* values = reserve(&part.owner, source.rows * count * (4 if part.rows.single else 8))
    for row in range(source.rows if has_memory(s.whole, &part.owner) else 0):
        if row % COPIED_AT_ONCE == 0 and not may_go_on(&s.whole.solver):
            return
        if part.rows.single:
            gather_dense(s, row, <const float*>source.values, <float*>values)
        else:
            gather_dense(s, row, <const double*>source.values, <double*>values)
    part.rows.matrix.values, part.linear.shape.entries = values, source.rows * count


cdef inline void copy_entries(
    Screen* s, Part* part, const index_t* columns, const stored_t* values, const int64_t* places
) noexcept nogil:
    cdef const Matrix* source = &s.whole.rows.matrix
    cdef const index_t* starts = <const index_t*>source.starts
    cdef int64_t i, row, count = 0
    for i in range(starts[source.rows]):
        count += places[columns[i]] >= 0
    # An entry is written before it is known to be wanted, which takes one place more.
    cdef index_t* new_columns = <index_t*>reserve(&part.owner, (count + 1) * sizeof(index_t))
    cdef stored_t* new_values = <stored_t*>reserve(&part.owner, (count + 1) * sizeof(stored_t))
    cdef index_t* new_starts = <index_t*>reserve(&part.owner, (source.rows + 1) * sizeof(index_t))
    part.linear.shape.entries, count = count, 0
    for row in range(source.rows if has_memory(s.whole, &part.owner) else 0):
        if row % COPIED_AT_ONCE == 0 and not may_go_on(&s.whole.solver):
            return
        for i in range(starts[row], starts[row + 1]):
            new_columns[count], new_values[count] = <index_t>places[columns[i]], values[i]
            count += places[columns[i]] >= 0
        new_starts[row + 1] = <index_t>count
    part.rows.matrix.values = new_values
    part.rows.matrix.columns, part.rows.matrix.starts = new_columns, new_starts


cdef void copy_sparse(Screen* s, Part* part) noexcept nogil:
    cdef const Matrix* X = &s.whole.rows.matrix
    cdef int64_t* places = list_places(&part.owner, s.set.columns, s.set.count, X.width)
    if not has_memory(s.whole, &part.owner):
        return
    if X.wide and part.rows.single:
        copy_entries(s, part, <const int64_t*>X.columns, <const float*>X.values, places)
    elif X.wide:
        copy_entries(s, part, <const int64_t*>X.columns, <const double*>X.values, places)
    elif part.rows.single:
        copy_entries(s, part, <const int32_t*>X.columns, <const float*>X.values, places)
    else:
        copy_entries(s, part, <const int32_t*>X.columns, <const double*>X.values, places)


cdef void close_part(Part* part) noexcept nogil:
    close_linear_solver(&part.linear)
    close_rows(&part.rows)
    release(&part.owner)
    memset(part, 0, sizeof(Part))


cdef void open_part(Screen* s) noexcept nogil:
    cdef LinearSolver* whole = s.whole
    cdef Part* part = &kept_by(s).part
    close_part(part)
    part.rows.matrix, part.rows.single = whole.rows.matrix, whole.rows.single
    part.rows.targets, part.rows.share = whole.rows.targets, whole.rows.share
    part.linear.shape = whole.shape
    part.linear.shape.width = part.rows.matrix.width = s.set.count
    (copy_sparse if whole.rows.matrix.starts else copy_dense)(s, part)
    part.linear.source = part.linear.rows = &part.rows
    part.linear.answer, part.linear.kept = answer_request, s.set.columns
    if has_memory(whole, &part.owner):
        open_rows(&part.rows)
        whole.solver.status = open_inner_solver(&part.linear, whole)
    part.is_open = whole.solver.status == OK


cdef void adopt_part(Screen* s) noexcept nogil:
    """One pass over all the columns, at the part's point, which becomes the whole model's."""
    cdef LinearSolver* m = s.whole
    cdef const LinearSolver* part = &kept_by(s).part.linear
    cdef Solver* solver = &m.solver
    scatter(part, part.solver.here.x, solver.size, solver.there.x)
    move_to(m, &solver.there, evaluate(m, &solver.there, NULL, part.progress.smoothing))
    if solver.status == OK:
        scatter(part, part.recession, solver.size, m.recession)
        m.progress.smoothing, m.progress.unit = part.progress.smoothing, part.progress.unit


cdef void solve_by_copy(Screen* s) noexcept nogil:
    cdef Solver* solver = &s.whole.solver
    cdef ScreenDetails* kept = kept_by(s)
    cdef Part* part = &kept.part
    if part.is_open:
        part.linear.solver.job = solver.job
        gather(&part.linear, s.whole.l2, solver.size, 0, kept.l2)
        gather(&part.linear, solver.l1, solver.size, 0, kept.l1)
        change_penalty(&part.linear, kept.l2, kept.l1)
    else:
        open_part(s)
    if solver.status != OK:
        return
    cdef Outcome outcome = run_to_end(solver.job, &part.linear.solver)
    solver.status = part.linear.solver.status
    adopt_part(s)
    if solver.status != OK:
        close_part(part)
        return
    rank_here(s, s.stretch.strengths[0])
    if count_pulled_outside(s):
        close_part(part)
        choose_set(s, False)
    else:
        keep_solution(s, outcome)
