# One call of the user's function, and whether it has answered. Its outputs arrive as zeros, and an
# exception in a numba or ctypes callback leaves them so. A zero's sign tells what was written.

cdef struct Question:
    const Function* function
    const void* x
    const int64_t* rows
    int64_t count
    int failure  # what the function returned


cdef inline bint ask(Question* q, const void* x, double* value, real* gradient) noexcept nogil:
    cdef const Function* f = q.function
    q.failure = f.callback(x, f.problem.size, q.rows, q.count, value, gradient, f.data)
    return not q.failure


cdef inline bint has_only(const real* values, int64_t size, real zero) noexcept nogil:
    for j in range(size):
        if to_bits(values[j]) != to_bits(zero):
            return False
    return True


cdef bint omits_slope(Question q, double value, real* gradient) noexcept nogil:
    """Whether a gradient of zeros was never written, though the value falls next to x.

    To leave it alone is right where the function is flat.
    """
    cdef int64_t j, size = q.function.problem.size
    cdef double other = 0, nudge = 3e-4 if sizeof(real) == 4 else 1e-7  # about √ε
    cdef const real* x = <const real*>q.x
    cdef real* near = NULL
    cdef bint falls = False
    for j in range(size):
        gradient[j] = <real>-0.0
    if ask(&q, x, &other, gradient) and has_only(gradient, size, <real>-0.0):
        near = <real*>malloc(size * sizeof(real))
    for _ in range(2 if near else 0):
        for j in range(size):  # unevenly, so that slopes do not cancel
            near[j] = <real>(x[j] + nudge * (fabs(x[j]) + 1) * (1 + 1 / (j + 1.5)))
            gradient[j] = 0
        other, nudge = 0, -nudge
        falls |= ask(&q, near, &other, gradient) and other != 0 and other < value
    free(near)
    memset(gradient, 0, size * sizeof(real))
    return falls


cdef inline bint answers(
    Question* q, double* value, real* gradient, bint checks_slope
) noexcept nogil:
    """Calls the function. If it `checks_slope`, a gradient of zeros costs more calls."""
    cdef int64_t size = q.function.problem.size
    memset(gradient, 0, size * sizeof(real))
    value[0] = -0.0
    if not ask(q, q.x, value, gradient):
        return False
    if q.function.always_writes or not has_only(gradient, size, 0):
        return True
    if value[0]:
        return not (checks_slope and omits_slope(q[0], value[0], gradient))
    if not signbit(value[0]):
        return True
    value[0] = 0  # a function whose value really is a negative zero will write it again
    return ask(q, q.x, value, gradient) and value[0] == 0 and signbit(value[0])
