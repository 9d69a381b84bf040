# From the user's parameters to those of a `LinearSolver`, and back.
#
# The solver always has intercepts, and lacks the empty columns of a very wide sparse matrix.

cdef enum:  # only such a matrix repays the pass that finds them
    LEAST_NARROWED = 4096
    MOST_ENTRIES_A_COLUMN = 8


cdef inline int64_t user_coefficients(const Fit* fit) noexcept nogil:
    return fit.shape.outputs * fit.shape.width


cdef inline int64_t user_size(const Fit* fit) noexcept nogil:
    return user_coefficients(fit) + fit.shape.outputs * fit.shape.intercept


cdef inline int64_t user_index(const Fit* fit, int64_t j) noexcept nogil:
    """Tells where the solver's parameter j is in the user's x, if that is long enough."""
    cdef int64_t width = fit.linear.shape.width, coefs = coefficients(&fit.linear)
    if j >= coefs:
        return user_coefficients(fit) + j - coefs
    return j // width * fit.shape.width + fit.columns[j % width] if fit.columns else j


cdef double* lay_out(
    const Fit* fit, const double* given, int64_t size, double rest, double* out
) noexcept nogil:
    """Fills a solver's vector from the user's `size` values, or ones for null; the others are
    `rest`. Returns it, and does nothing if it is null."""
    cdef int64_t j, index
    for j in range(fit.linear.solver.size if out else 0):
        index = user_index(fit, j)
        out[j] = rest if index >= size else given[index] if given else 1
    return out


cdef void write_for_user(const Fit* fit, const double* vector, double* out) noexcept nogil:
    """Reverses that for a point or a gradient, with zeros for the empty columns."""
    cdef int64_t j
    if fit.columns:
        clear(out, user_size(fit))
    for j in range(coefficients(&fit.linear) + fit.shape.outputs * fit.shape.intercept):
        out[user_index(fit, j)] = vector[j]


cdef int64_t mark_used_columns(const Fit* fit, int64_t* used) noexcept nogil:
    """Marks those with entries or with bounds that exclude zero, and counts them."""
    cdef int64_t j, count = 0, width = fit.shape.width
    for j in range(fit.shape.entries):
        used[column_at(&fit.matrix, j)] = True
    for j in range(user_coefficients(fit) if fit.low else 0):
        if fit.low[j] > 0 or fit.high[j] < 0:
            used[j % width] = True
    for j in range(width):
        count += used[j]
    return count


cdef void renumber_columns(Fit* fit, int64_t* places, int64_t count) noexcept nogil:
    """Gives the solver's rows new indices, for the columns that `places` marks."""
    cdef Matrix* matrix = &fit.rows.matrix
    cdef int64_t j, entries = fit.shape.entries
    cdef int64_t* columns = <int64_t*>reserve(&fit.workspace, count * sizeof(int64_t))
    cdef void* indices = reserve(&fit.workspace, entries * (8 if matrix.wide else 4))
    if fit.workspace.out_of_memory:
        return
    count = 0
    for j in range(matrix.width):
        if places[j]:
            columns[count], places[j] = j, count
            count += 1
    for j in range(entries):
        if matrix.wide:
            (<int64_t*>indices)[j] = places[column_at(matrix, j)]
        else:
            (<int32_t*>indices)[j] = <int32_t>places[column_at(matrix, j)]
    fit.columns, matrix.columns = columns, indices
    fit.linear.shape.width = matrix.width = count


cdef void leave_out_empty_columns(Fit* fit) noexcept nogil:
    """Does so if they are most. The solver's rows go on sharing the user's values."""
    cdef int64_t count, width = fit.shape.width
    if not fit.shape.sparse or width < LEAST_NARROWED:
        return
    if width * MOST_ENTRIES_A_COLUMN < fit.shape.entries:
        return
    cdef int64_t* used = <int64_t*>calloc(width, sizeof(int64_t))
    fit.workspace.out_of_memory |= used == NULL
    if used:
        count = mark_used_columns(fit, used)
        if 2 * count < width:
            renumber_columns(fit, used, count)
    free(used)
