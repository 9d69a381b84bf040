# A solver may have only some columns of an outer model: the user's, or another solver's.

cdef inline int64_t outer_index(const LinearSolver* m, int64_t j) noexcept nogil:
    """Tells where parameter j is in the outer model's x, if that is long enough."""
    cdef int64_t width = m.shape.width
    if j >= coefficients(m):
        return m.shape.outputs * m.outer_width + j - coefficients(m)
    return j // width * m.outer_width + m.kept[j % width] if m.kept else j


cdef double* gather(
    const LinearSolver* m, const double* outer, int64_t size, double rest, double* out
) noexcept nogil:
    """Fills a vector from so many of the outer model's values, or ones for null; the others are
    `rest`. Returns it, and does nothing if it is null."""
    cdef int64_t index
    for j in range(m.solver.size if out else 0):
        index = outer_index(m, j)
        out[j] = rest if index >= size else outer[index] if outer else 1
    return out


cdef double* gathered(
    LinearSolver* m, const double* outer, int64_t size, double rest
) noexcept nogil:
    """Does so in a new vector, which the solver owns."""
    return gather(m, outer, size, rest, new_vector(&m.solver.workspace, m.solver.size))


cdef void scatter(
    const LinearSolver* m, const double* vector, int64_t size, double* outer
) noexcept nogil:
    """Reverses that for a point or a gradient, with zeros for the other columns."""
    if m.kept:
        clear(outer, size)
    for j in range(m.solver.size):
        if outer_index(m, j) < size:
            outer[outer_index(m, j)] = vector[j]
