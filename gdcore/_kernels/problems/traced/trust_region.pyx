# The step of Levenberg and Marquardt: to the minimum of the Gauss-Newton model within a trust
# region and within bounds. It follows Moré, "The Levenberg-Marquardt algorithm" (1978).

cdef extern from *:
    # Of a parameter's curvature. It is added, so that a singular matrix still has a factor.
    const double RIDGE "1e-14"

cdef enum:
    MOST_DAMPINGS = 30

cdef enum Freedom:
    IS_FREE
    IS_HELD    # by a bound, or because the data say nothing of it
    IS_PINNED  # to the bound that this step would cross

cdef struct Marquardt:  # the workspace of one fit
    FitRows rows
    int64_t size
    FitState* state
    real* x
    real* scales  # the root of the most curvature that each parameter has had
    const real* low
    const real* high
    real* here   # the sums at x
    real* there  # and at the trial
    real* trial
    real* step
    real* spare
    real* factor  # L of L D Lᵀ, with D's inverse on its diagonal
    uint8_t* freedom
    double rounding  # of a score
    double noise, least_gain  # the rounding of the loss, and of what a step promises
    double independence


cdef inline real* model_row(const Marquardt* m, int64_t j) noexcept nogil:
    return m.here + POINT_GRADIENT + m.size + triangle(j)


cdef inline real curvature_of(const Marquardt* m, int64_t j) noexcept nogil:
    return model_row(m, j)[j]


cdef double scaled_length(const Marquardt* m, const real* values) noexcept nogil:
    cdef double total = 0
    for j in range(m.size):
        total += square(m.scales[j] * values[j])
    return sqrt(total)


cdef void factor_damped(Marquardt* m, double damping) noexcept nogil:
    """Factors the free parameters' matrix. It also finds their independence: the least share of
    one's curvature that those before it leave unexplained."""
    cdef double pivot, own
    cdef real* row
    m.independence = 1
    for j in range(m.size):
        row, own = m.factor + triangle(j), curvature_of(m, j)
        pivot = max(factor_row(model_row(m, j), j, m.factor, m.spare), 0.0) + RIDGE * own
        row[j] = 0
        if m.freedom[j] == IS_FREE:
            row[j] = 1 / (pivot + damping * square(m.scales[j]))
            m.independence = min(m.independence, pivot / own)


cdef void substitute_back(const Marquardt* m, real* values) noexcept nogil:
    for j in reversed(range(m.size)):
        for k in range(j + 1, m.size):
            values[j] -= m.factor[triangle(k) + j] * values[k]


cdef double solve_damped(const Marquardt* m, real* values) noexcept nogil:
    """Solves in place. Returns the inner product of the values and their solution."""
    cdef double total = 0
    for j in range(m.size):
        values[j] -= inner_product(m.factor + triangle(j), values, j)
    for j in range(m.size):
        total += values[j] * (values[j] * m.factor[triangle(j) + j])
        values[j] *= m.factor[triangle(j) + j]
    substitute_back(m, values)
    return total


cdef double find_damped_step(Marquardt* m, double damping) noexcept nogil:
    """Returns what it would gain, if it is undamped and no parameter is pinned."""
    factor_damped(m, damping)
    for j in range(m.size):
        m.step[j] = -m.here[POINT_GRADIENT + j]
    for k in range(m.size):
        for j in range(m.size if m.freedom[k] == IS_PINNED else 0):
            m.step[j] -= model_row(m, max(j, k))[min(j, k)] * (m.trial[k] - m.x[k])
    return solve_damped(m, m.step) / 2


cdef bint place_trial(Marquardt* m) noexcept nogil:
    """At the step's end. Pins the parameters that would cross a bound, and tells if any did."""
    cdef bint crossed = False
    for j in range(m.size):
        if m.freedom[j] != IS_PINNED:
            m.trial[j] = m.x[j] + m.step[j]
            if m.low and (m.trial[j] < m.low[j] or m.trial[j] > m.high[j]):
                m.trial[j] = clamp(m.trial[j], m.low[j], m.high[j])
                m.freedom[j], crossed = IS_PINNED, True
    return crossed


cdef double find_trial(Marquardt* m) noexcept nogil:
    """Starts from the undamped step. Returns the scaled length, before the bounds had their say."""
    cdef double damping = 0, radius = m.state.radius, length = scaled_length(m, m.step)
    for _ in range(MOST_DAMPINGS):  # Newton's method on 1 / length, which is nearly linear
        if not length > 1.1 * radius:
            break
        for j in range(m.size):
            m.trial[j] = square(m.scales[j]) * m.step[j] / length
        damping += (length / radius - 1) / solve_damped(m, m.trial)
        find_damped_step(m, damping)
        length = scaled_length(m, m.step)
    while place_trial(m):
        find_damped_step(m, damping)
    for j in range(m.size):
        m.step[j] = m.trial[j] - m.x[j]
        if m.freedom[j] == IS_PINNED:
            m.freedom[j] = IS_FREE
    return length


cdef double model_gain(const Marquardt* m) noexcept nogil:
    cdef double rise = 0
    for j in range(m.size):
        rise += m.step[j] * (
            m.here[POINT_GRADIENT + j] + inner_product(model_row(m, j), m.step, j)
            + 0.5 * curvature_of(m, j) * m.step[j]
        )
    return -rise
