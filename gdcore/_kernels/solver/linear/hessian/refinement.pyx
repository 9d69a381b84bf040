# A more exact Hessian, by QR.
#
# Cholesky's method cannot see directions that are flatter than its damping. For nearly dependent
# columns the estimate is refined, as in CholeskyQR2: a first factor whitens the rows, and their
# Hessian is factorized again, which doubles the digits.

cdef extern from *:
    # Of its diagonal entry: above the rounding of a factorization.
    const double LEAST_REFINED_PIVOT "1e-13"


cdef void whiten(LinearSolver* m) noexcept nogil:
    """Sets the basis to the factor of the outputs' summed Hessians."""
    cdef Hessian* h = &m.hessian
    cdef Square basis = Square(h.basis, h.size, h.size)
    for i in range(h.size):
        for k in range(m.shape.outputs):
            add_multiple(row_of(&basis, i) + i, 1, diagonal_entry(h, k * h.size + i), h.size - i)
    clear(h.spare, h.size)
    factorize(&m.solver, &basis, h.spare)


cdef void add_whitened_l2(LinearSolver* m) noexcept nogil:
    cdef Hessian* h = &m.hessian
    cdef Square basis = Square(h.basis, h.size, h.size)
    cdef double* row = h.packed
    for j in range(h.size - 1):
        clear(row, h.size)
        row[j] = sqrt(m.l2[h.parameters[j]])
        if row[j] and may_go_on(&m.solver):
            solve_lower(&basis, row)
            for k in range(m.shape.outputs):
                for i in range(j, h.size):
                    add_multiple(diagonal_entry(h, k * h.size + i), row[i], row + i, h.size - i)


cdef void drop_blurred(LinearSolver* m) noexcept nogil:
    """Drops each column that differs from a sum of others by no more than their rounding."""
    cdef Hessian* h = &m.hessian
    cdef Square factor = block_of(h, h.matrix, 0), basis = Square(h.basis, h.size, h.size)
    cdef double* direction = h.packed  # of curvature 1
    for index in range(h.order):
        if diagonal_of(&factor, index) < 2 or not may_go_on(&m.solver):
            continue  # the first factor saw most of its curvature
        clear(direction, h.order)
        direction[index] = 1
        solve_upper(&factor, direction)
        for k in range(m.shape.outputs):
            solve_upper(&basis, direction + k * h.size)
        multiply_each(direction, direction, h.order)
        if dot(direction, h.flattest, h.order) > 1:
            drop_variable(&factor, index)


cdef void factorize_refined(LinearSolver* m) noexcept nogil:
    """Factorizes the whitened Hessian, without columns that add only their rounding."""
    cdef Hessian* h = &m.hessian
    cdef Square matrix = block_of(h, h.matrix, 0), basis = Square(h.basis, h.size, h.size)
    whiten(m)
    sum_covered(m, h.basis)
    add_whitened_l2(m)
    for index in range(h.order):
        if h.unseen[index]:
            diagonal_entry(h, index)[0] += diagonal_of(&basis, index % h.size) > 0
        h.spare[index] = max(
            h.flattest[index] * square(diagonal_of(&basis, index % h.size)),
            LEAST_REFINED_PIVOT * diagonal_entry(h, index)[0],
        )
    factorize(&m.solver, &matrix, h.spare)
    drop_blurred(m)
