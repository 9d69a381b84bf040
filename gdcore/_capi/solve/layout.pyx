# From the user's parameters to the solver's, which lack the empty columns of a very wide matrix.

cdef enum:  # as in Python: only a very wide matrix repays the pass that finds them
    LEAST_NARROWED = 4096
    MOST_ENTRIES_A_COLUMN = 8


cdef inline int64_t place_of(const Solve* solve, int64_t parameter) noexcept nogil:
    """The user's index of one of the solver's parameters."""
    return solve.places[parameter] if solve.places else parameter


cdef void read_parameters(const Solve* solve, const void* array, double* out) noexcept nogil:
    """From an array like the user's x. `out` may be null, after a failed allocation."""
    cdef int64_t j
    for j in range(solve.size if out else 0):
        out[j] = element(array, solve.itemsize, place_of(solve, j))


cdef void write_point(Solve* solve, const double* x) noexcept nogil:
    cdef int64_t j
    for j in range(solve.size):
        set_element(solve.point, solve.itemsize, place_of(solve, j), x[j])


cdef int64_t mark_used_columns(const Solve* solve, uint8_t* used) noexcept nogil:
    """Those with entries, and those whose coefficients may not be zero. Returns their number."""
    cdef const Objective* objective = solve.objective
    cdef const Matrix* matrix = &objective.linear.matrix
    cdef int64_t j, count = 0
    cdef int itemsize = solve.itemsize
    for j in range(stored_entries(matrix)):
        used[index_at(matrix.columns, matrix.wide, j)] = True
    for j in range(objective.problem.penalty.count if objective.low else 0):
        if element(objective.low, itemsize, j) > 0 or element(objective.high, itemsize, j) < 0:
            used[j % matrix.width] = True
    for j in range(matrix.width):
        count += used[j]
    return count


cdef void list_places(
    const Solve* solve, const uint8_t* used, int64_t count, int64_t* places
) noexcept nogil:
    """The coefficients of the empty columns become zero."""
    cdef const Linear* linear = &solve.objective.linear
    cdef int64_t j, k, rank = 0, width = linear.matrix.width, outputs = linear.targets.outputs
    for k in range(outputs):
        for j in range(width):
            if used[j]:
                places[rank] = k * width + j
                rank += 1
            else:
                set_element(solve.point, solve.itemsize, k * width + j, 0)
        places[outputs * count + k] = outputs * width + k


cdef void renumber_columns(
    const Matrix* matrix, const int64_t* columns, int64_t count, int64_t* ranks, void* out
) noexcept nogil:
    """`ranks` is scratch for each of the matrix's columns."""
    cdef int64_t j
    for j in range(count):
        ranks[columns[j]] = j
    for j in range(stored_entries(matrix)):
        if matrix.wide:
            (<int64_t*>out)[j] = ranks[(<const int64_t*>matrix.columns)[j]]
        else:
            (<int32_t*>out)[j] = <int32_t>ranks[(<const int32_t*>matrix.columns)[j]]


cdef gd_status leave_out_empty_columns(Solve* solve, Matrix* matrix) noexcept nogil:
    """`matrix` is a copy of the problem's struct. It goes on sharing the values."""
    cdef Job* owner = &solve.workspace
    cdef int64_t entries = stored_entries(matrix), outputs = solve.objective.linear.targets.outputs
    if not matrix.starts or matrix.width < LEAST_NARROWED:
        return GD_OK
    if matrix.width * MOST_ENTRIES_A_COLUMN < entries:
        return GD_OK
    cdef uint8_t* used = <uint8_t*>reserve(owner, matrix.width)
    if not used:
        return GD_NO_MEMORY
    cdef int64_t count = mark_used_columns(solve, used)
    if 2 * count >= matrix.width:
        return GD_OK

    cdef int64_t* places = <int64_t*>reserve(owner, outputs * (count + 1) * sizeof(int64_t))
    cdef int64_t* ranks = <int64_t*>reserve(owner, matrix.width * sizeof(int64_t))
    cdef void* columns = reserve(owner, entries * (8 if matrix.wide else 4))
    if owner.out_of_memory:
        return GD_NO_MEMORY
    list_places(solve, used, count, places)
    renumber_columns(matrix, places, count, ranks, columns)
    solve.places, solve.size = places, solve.size - outputs * (matrix.width - count)
    matrix.columns, matrix.width = columns, count
    return GD_OK
