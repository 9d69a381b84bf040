# A lazy rule penalizes a column only in the steps that touch it. Dividing its penalty by its chance
# of being in a batch makes up for the others, so that the run still heads for the optimum.

cdef const real* lazy_factors(
    Job* job, const real* counts, double absence, const void* given
) noexcept nogil:
    """`absence` is the chance that a batch lacks a given row."""
    cdef const Linear* linear = <const Linear*>job.problem
    cdef int64_t j, k, width = linear.matrix.width
    cdef real* factors = reserve_reals(job, job.problem.penalty.count)
    cdef double chance, factor
    for j in range(width if factors else 0):
        if counts[j]:
            chance = 1 - pow(absence, counts[j])
            for k in range(linear.targets.outputs):
                factor = (<const real*>given)[k * width + j] if given else 1
                factors[k * width + j] = <real>(factor / chance)
    return factors


cdef void make_penalty_lazy(Job* job, const Run* run, Penalty* penalty) noexcept nogil:
    cdef const Matrix* matrix = &(<const Linear*>job.problem).matrix
    if not (penalty.l2 or penalty.l1) or run.partition.size >= matrix.rows:
        return
    cdef real* counts = reserve_reals(job, matrix.width)
    cdef double absence = 1 - <double>run.partition.size / matrix.rows
    if not counts:
        return
    for position in range(row_start(matrix, 0), row_start(matrix, matrix.rows)):
        counts[column_at(matrix, position)] += 1
    if penalty.l2:
        penalty.l2_factors = lazy_factors(job, counts, absence, penalty.l2_factors)
    if penalty.l1:
        penalty.l1_factors = lazy_factors(job, counts, absence, penalty.l1_factors)


cdef inline void limit_lazy_decay(
    const Descent* descent, const Rule* rule, const Parameters* packed, int64_t size
) noexcept nogil:
    """Where a step is in proportion to the gradient, L2 must not carry a coefficient past zero."""
    cdef real* factors = <real*>packed.l2_factors
    if not (rule.lazy and factors and rule.traits.decay_is_linear):
        return
    cdef real most = <real>(1 / (rule.lr * descent.factored_l2))
    for j in range(size):
        factors[j] = lesser(factors[j], most)
