# Which estimates of the Hessian fit data of this shape, and what each costs.
#
# Costs are rough nanoseconds from fixed constants. Nothing is timed, so a fit takes the same path
# on every run and at every thread count.

cdef enum:
    # The fixed cost of a pass, in nanoseconds: in this process, and as a round on other machines.
    LOCAL_LATENCY = 3000, DISTRIBUTED_LATENCY = 30_000_000
    ROWS_A_PARAMETER = 16  # in the first sample
    LEAST_SAMPLE = 500
    WIDE_RATIO = 3, FEW_ROWS = 50  # with fewer columns for each row, their own Hessian is as cheap
    FULLER = 10  # times the mean share of entries, for the columns in use
    SPARE_PASSES = 20  # that least squares pays for all the rows, since it then needs one step

cdef extern from *:
    const double NEGLIGIBLE_COST "1e5"  # in nanoseconds: less than the rest of a call takes
    # Nanoseconds for each entry that a dense row adds to a Gram matrix.
    const double DENSE_PRODUCT "0.025"
    const double FACTOR_PRODUCT "0.01"  # nanoseconds for the cube of the order, in a factorization
    # Nanoseconds to read a sparse entry, and to use it for an output.
    const double SPARSE_ENTRY "0.6"
    const double DENSE_ENTRY "0.4"  # nanoseconds to read a dense entry
    const double DENSE_OUTPUT "0.06"  # nanoseconds to use it for an output
    const double ROW_LOSS "5.0"  # nanoseconds for a row's loss
    const double COLUMN_UPDATE "20.0"  # nanoseconds for a coefficient's part of a step
    const double ROW_DRAW "6.0"  # nanoseconds for a row's curvature and its chance in a sample
    const double SAMPLING_GAIN "1.3"  # a sample must be so much cheaper than all the rows
    const double FACTOR_ENTRY "4.0"  # nanoseconds for each entry of a factor
    const double SPARSE_PAIR "0.3", DENSE_PAIR "0.03"  # nanoseconds an entry, for two rows

cdef struct Matrices:  # of an estimate: so many of this order, each with so many levels eliminated
    int64_t count, order, levels


cdef inline double latency(const LinearSolver* m) noexcept nogil:
    return DISTRIBUTED_LATENCY if m.shape.distributed else LOCAL_LATENCY


cdef double pass_cost(const LinearSolver* m) noexcept nogil:
    cdef double outputs = m.shape.outputs
    cdef double per_entry = (
        SPARSE_ENTRY * (1 + outputs) if m.shape.sparse else DENSE_ENTRY + DENSE_OUTPUT * outputs
    )
    cdef double per_output = ROW_LOSS * m.shape.rows + COLUMN_UPDATE * m.shape.width
    return latency(m) + per_entry * m.shape.entries + outputs * per_output


cdef Matrices matrices_of(const LinearSolver* m, Estimate plan) noexcept nogil:
    """Levels can be eliminated only from a matrix of all the columns, for one output."""
    cdef int64_t outputs = m.shape.outputs
    if plan.kind == ROW_SPACE:
        return Matrices(outputs, m.shape.rows, 0)
    if plan.kind == WHOLE and outputs > 1:
        return Matrices(1, outputs * (plan.count + 1), 0)
    return Matrices(outputs, plan.count + 1, m.levels if plan.count == m.shape.width else 0)


cdef inline bint fits(const LinearSolver* m, Estimate plan) noexcept nogil:
    cdef Matrices each = matrices_of(m, plan)
    return <double>each.count * each.order * (each.order - each.levels) <= m.shape.most_entries


cdef inline bint is_coupled(const LinearSolver* m) noexcept nogil:
    """Whether the estimate models every interaction between the parameters that can move."""
    cdef int kind = m.progress.plan.kind
    return kind == WHOLE or (kind == ROW_SPACE and m.shape.outputs == 1)


cdef inline bint is_exact(const LinearSolver* m) noexcept nogil:
    return is_coupled(m) and m.progress.plan.sample == m.shape.rows


cdef double estimate_cost(const LinearSolver* m, Estimate plan) noexcept nogil:
    cdef const DataShape* shape = &m.shape
    cdef Matrices each = matrices_of(m, plan)
    cdef double size = plan.count + 1, filled = <double>shape.entries / shape.rows + 1
    cdef double dense = each.order - each.levels
    cdef double factoring = each.count * dense * (
        FACTOR_PRODUCT * dense * (dense + 3 * each.levels) + FACTOR_ENTRY * each.order
    )
    if plan.kind == BY_COLUMN:
        return pass_cost(m)
    if plan.kind == ROW_SPACE:
        filled *= SPARSE_PAIR if shape.sparse else DENSE_PAIR
        return factoring + square(shape.rows) * filled
    cdef double per_row = size * (DENSE_PRODUCT * size + 1)
    if shape.sparse:
        filled *= min(1.0, FULLER * size / (shape.width + 1))
        per_row = min(per_row, filled * (0.5 * filled + 2))
    per_row *= (shape.outputs + 1) / 2.0 if plan.kind == WHOLE else 1  # for each pair of outputs
    return latency(m) + shape.outputs * (ROW_DRAW * shape.rows + plan.sample * per_row) + factoring


cdef inline double passes_for(const LinearSolver* m, Estimate plan) noexcept nogil:
    """What the estimate costs, in passes over the rows."""
    return estimate_cost(m, plan) / pass_cost(m)


cdef bint is_on_offer(const LinearSolver* m, Estimate plan) noexcept nogil:
    """Whether it fits, and suits the problem. The rows' space takes the place of the columns'."""
    cdef bint has_face = m.solver.face.free != NULL
    cdef bint is_wide = m.shape.width > WIDE_RATIO * max(m.shape.rows, <int64_t>FEW_ROWS)
    if plan.kind == BY_COLUMN:
        return True
    if m.rows and not has_face and fits(m, Estimate(ROW_SPACE, 0, 0)):
        if is_wide or not fits(m, Estimate(BLOCKS, m.shape.width, 0)):
            return plan.kind == ROW_SPACE
    if plan.kind == BLOCKS:
        return m.shape.outputs > 1 and not has_face and fits(m, plan)
    return plan.kind == WHOLE and fits(m, plan)


cdef Estimate plan_of(const LinearSolver* m, int kind, double wanted) noexcept nogil:
    """Plans an estimate from at least so many rows, or from all if they cost little more.

    For a kind that is not on offer, it plans the diagonal.
    """
    cdef int64_t count = working_count(m) if kind == WHOLE else m.shape.width
    cdef Estimate whole = Estimate(kind, count, m.shape.rows)
    if kind == BY_COLUMN or not is_on_offer(m, whole):
        return Estimate(BY_COLUMN, 0, m.shape.rows)
    cdef double least = max(wanted, ROWS_A_PARAMETER * matrices_of(m, whole).order, LEAST_SAMPLE)
    cdef double spare = SPARE_PASSES if m.traits.shape == QUADRATIC else 1
    # Samples are drawn by lengths that hold for one shift only, which a bound would switch off.
    if least >= m.shape.rows or kind == ROW_SPACE or has_bounded_intercept(m):
        return whole
    cdef Estimate plan = Estimate(kind, count, <int64_t>least)
    return whole if passes_for(m, whole) <= SAMPLING_GAIN * passes_for(m, plan) + spare else plan


cdef inline bint suits_qr(const LinearSolver* m) noexcept nogil:
    """Whether one dense basis serves all the steps and outputs."""
    cdef Estimate plan = m.progress.plan
    return plan.kind == WHOLE and not (m.solver.face.free or matrices_of(m, plan).levels)


cdef bint allows_plan(const LinearSolver* m) noexcept nogil:
    """Whether a saved plan is one that this solver could have made."""
    cdef Estimate plan = m.progress.plan
    cdef bint may_choose = plan.kind == BY_COLUMN or m.solver.face.free != NULL
    if not (0 if may_choose else m.shape.width) <= plan.count <= m.shape.width:
        return False
    if m.progress.refined and not (is_exact(m) and suits_qr(m)):
        return False
    return 0 < plan.sample <= m.shape.rows and is_on_offer(m, plan)


cdef inline bint has_exact_model(const LinearSolver* m) noexcept nogil:
    """Whether the quadratic model is the objective, so that the next step's gain is the gap."""
    return m.traits.shape == QUADRATIC and is_exact(m)


cdef inline bint is_polishing(const LinearSolver* m) noexcept nogil:
    """Whether a Newton step takes so little work that it is worth the digits that it adds."""
    return is_exact(m) and estimate_cost(m, m.progress.plan) < latency(m) + NEGLIGIBLE_COST
