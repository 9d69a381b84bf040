# A round for any loss: a `LinearSolver` of its own, on a copy of the working set's columns.
#
# Along a path, that solver and its Hessian last for as long as the set does.

cdef enum:
    COPIED_AT_ONCE = 4096  # rows between two checks for an interrupt


cdef inline void copy_value(
    bint single, const void* source, int64_t position, void* target, int64_t place
) noexcept nogil:
    if single:
        (<float*>target)[place] = (<const float*>source)[position]
    else:
        (<double*>target)[place] = (<const double*>source)[position]


cdef void copy_dense(Screen* s, RowBlock* rows) noexcept nogil:
    """Narrows a block that shares the whole model's matrix to a copy of the set's columns."""
    cdef Matrix X = rows.matrix
    cdef int64_t i, row, count = s.set.count
    cdef void* values = reserve(&rows.workspace, X.rows * count * (4 if rows.single else 8))
    for row in range(X.rows if has_memory(s.whole, &rows.workspace) else 0):
        if row % COPIED_AT_ONCE == 0 and not may_go_on(&s.whole.solver):
            return
        for i in range(count):
            copy_value(
                rows.single, X.values, row * X.width + s.set.columns[i], values, row * count + i
            )
    rows.matrix.values, s.part.linear.shape.entries = values, X.rows * count


cdef void copy_sparse(Screen* s, RowBlock* rows) noexcept nogil:
    cdef Matrix X = rows.matrix
    cdef Job* owner = &rows.workspace
    cdef int64_t* places = list_places(owner, s.set.columns, s.set.count, X.width)
    cdef int64_t i, row, count = 0, index = 8 if X.wide else 4
    for i in range(row_start(&X, X.rows) if places else 0):
        count += places[column_at(&X, i)] >= 0
    # An entry is written before it is known to be wanted, which takes one place more.
    cdef void* values = reserve(owner, (count + 1) * (4 if rows.single else 8))
    cdef void* columns = reserve(owner, (count + 1) * index)
    cdef void* starts = reserve(owner, (X.rows + 1) * index)
    s.part.linear.shape.entries, count = count, 0
    for row in range(X.rows if has_memory(s.whole, owner) else 0):
        if row % COPIED_AT_ONCE == 0 and not may_go_on(&s.whole.solver):
            return
        for i in range(row_start(&X, row), row_start(&X, row + 1)):
            copy_value(rows.single, X.values, i, values, count)
            set_index(&X, columns, count, places[column_at(&X, i)])
            count += places[column_at(&X, i)] >= 0
        set_index(&X, starts, row + 1, count)
    rows.matrix.values, rows.matrix.columns, rows.matrix.starts = values, columns, starts


cdef void close_part(Part* part) noexcept nogil:
    close_linear_solver(&part.linear)
    close_rows(&part.rows)
    memset(part, 0, sizeof(Part))


cdef void open_part(Screen* s) noexcept nogil:
    cdef LinearSolver* whole = s.whole
    cdef Part* part = &s.part
    close_part(part)
    part.rows.matrix, part.rows.single = whole.rows.matrix, whole.rows.single
    part.rows.targets, part.rows.share = whole.rows.targets, whole.rows.share
    part.linear.shape = whole.shape
    (copy_sparse if whole.rows.matrix.starts else copy_dense)(s, &part.rows)
    part.linear.shape.width = part.rows.matrix.width = s.set.count
    part.linear.source = part.linear.rows = &part.rows
    part.linear.answer, part.linear.kept = answer_request, s.set.columns
    if whole.solver.status == OK:
        open_rows(&part.rows)
        whole.solver.status = open_inner_solver(&part.linear, whole)
    part.is_open = whole.solver.status == OK


cdef void adopt_part(Screen* s) noexcept nogil:
    """One pass over all the columns, at the part's point, which becomes the whole model's."""
    cdef LinearSolver* m = s.whole
    cdef const LinearSolver* part = &s.part.linear
    cdef Solver* solver = &m.solver
    scatter(part, part.solver.here.x, solver.size, solver.there.x)
    move_to(m, &solver.there, evaluate(m, &solver.there, NULL, part.progress.smoothing))
    if solver.status == OK:
        scatter(part, part.recession, solver.size, m.recession)
        m.progress.smoothing, m.progress.unit = part.progress.smoothing, part.progress.unit


cdef void solve_by_copy(Screen* s) noexcept nogil:
    cdef Solver* solver = &s.whole.solver
    cdef Part* part = &s.part
    if part.is_open:
        part.linear.solver.job = solver.job
        gather(&part.linear, s.whole.l2, solver.size, 0, s.new_l2)
        gather(&part.linear, solver.l1, solver.size, 0, s.new_l1)
        change_penalty(&part.linear, s.new_l2, s.new_l1)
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
