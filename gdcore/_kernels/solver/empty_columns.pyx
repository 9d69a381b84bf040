# The solver leaves out the empty columns of a very wide sparse matrix, if they are most.

cdef enum:  # only such a matrix repays the pass that finds them
    LEAST_NARROWED = 4096
    MOST_ENTRIES_A_COLUMN = 8


cdef void renumber_columns(Fit* fit, int64_t* places, int64_t count) noexcept nogil:
    """Gives the rows new indices, for the columns that `places` marks. They share the values."""
    cdef LinearSolver* m = &fit.linear
    cdef Matrix* matrix = &fit.rows.matrix
    cdef int64_t* kept = <int64_t*>reserve(&m.solver.workspace, count * sizeof(int64_t))
    cdef void* indices = reserve(&m.solver.workspace, m.shape.entries * (8 if matrix.wide else 4))
    cdef int64_t j, place = 0
    if m.solver.workspace.out_of_memory:
        return
    for j in range(matrix.width):
        if places[j]:
            kept[place], places[j] = j, place
            place += 1
    for j in range(m.shape.entries):
        set_index(matrix, indices, j, places[column_at(matrix, j)])
    m.kept, matrix.columns = kept, indices
    m.shape.width = matrix.width = count


cdef void leave_out_empty_columns(Fit* fit) noexcept nogil:
    """A column stays if it has an entry, or bounds that exclude zero."""
    cdef int64_t j, count = 0, width = fit.shape.width
    cdef bint is_thin = fit.shape.sparse and width * MOST_ENTRIES_A_COLUMN >= fit.shape.entries
    if not is_thin or width < LEAST_NARROWED:
        return
    cdef int64_t* used = <int64_t*>calloc(width, sizeof(int64_t))
    if not used:
        fit.linear.solver.workspace.out_of_memory = True
        return
    for j in range(fit.shape.entries):
        used[column_at(&fit.rows.matrix, j)] = True
    for j in range(fit.shape.outputs * width if fit.low else 0):
        if fit.low[j] > 0 or fit.high[j] < 0:
            used[j % width] = True
    for j in range(width):
        count += used[j]
    if 2 * count < width:
        renumber_columns(fit, used, count)
    free(used)
