# Coordinate descent on a quadratic with an L1 term.

cdef double descend_coordinates(const Lasso* lasso, int rounds) noexcept nogil:
    """Updates x and the gradient. Returns a lower bound on the decrease."""
    cdef const double* row
    cdef double* gradient = lasso.gradient
    cdef double curvature, moved, gain = 0
    cdef int64_t i, j, size = lasso.size
    for _ in range(rounds):
        for j in range(size):
            row = lasso.matrix + j * size
            curvature = row[j] + lasso.damping
            moved = shrink(lasso.x[j] - gradient[j] / curvature, lasso.bound[j] / curvature)
            moved -= lasso.x[j]
            if moved:
                lasso.x[j] += moved
                gain += 0.5 * curvature * moved * moved
                for i in range(size):
                    gradient[i] += moved * row[i]
    return gain
