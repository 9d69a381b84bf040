# The inverse of a fit's Gauss-Newton matrix, with its digits right or not at all.
#
# Forming that matrix squares the Jacobian's condition number. So it is summed along a basis of
# combinations of the parameters, which Gram and Schmidt's method makes orthogonal under it. While
# that loses many digits, the rows are summed again along the better basis.

cdef extern from *:
    const double WEAK "1e-6"  # of its terms' curvature: the least that a direction must keep
    const double INVOLVED "1e-6"  # of its largest term: the least that makes a parameter part of it
    # A direction's slopes are rounded in proportion to its terms. At this share of their length
    # they have four digits left.
    const double FINEST "1e-12"
    const double SOLVED "1e-10"  # terms that are right to this share are as good as exact

cdef enum:
    MOST_ROUNDS = 8  # each gains three digits or more

cdef struct Basis:
    int64_t size
    real* directions  # a lower triangle: direction j is parameter j plus earlier ones, or else zero
    real* gradient    # along them, and followed by the matrix
    real* factor      # of that matrix, whose diagonal has 0 for a direction that is weak
    real* lengths     # the root of each parameter's own curvature
    real* terms       # the curvature that each direction would have if nothing cancelled
    real* spare
    uint8_t* is_unknown


cdef void add_known_part(
    const Basis* b, const Penalty* penalty, const real* hessian, const real* x
) noexcept nogil:
    """Adds what the rows do not give: L2's part, which a given Hessian already has."""
    cdef real* matrix = b.gradient + b.size
    cdef const real* direction
    for j in range(b.size if hessian or penalty.l2 else 0):
        direction = b.directions + triangle(j)
        for k in range(j + 1):
            b.spare[k] = l2_strength(penalty, k) * direction[k] if k < penalty.count else 0
        b.gradient[j] += inner_product(b.spare, x, j + 1)
        for k in range(j + 1 if hessian else 0):
            b.spare[k] = inner_product(hessian + k * b.size, direction, j + 1)
        for k in range(j + 1):
            matrix[triangle(j) + k] += inner_product(b.spare, b.directions + triangle(k), k + 1)


cdef void drop_direction(const Basis* b, int64_t j) noexcept nogil:
    """The parameters that it combines are not determined."""
    cdef real* direction = b.directions + triangle(j)
    cdef double largest = 0
    for k in range(j + 1):
        largest = max(largest, fabs(direction[k]) * b.lengths[k])
    for k in range(j):
        b.is_unknown[k] |= fabs(direction[k]) * b.lengths[k] > INVOLVED * largest
    b.is_unknown[j] = True
    memset(direction, 0, (j + 1) * sizeof(real))


cdef bint orthogonalize(const Basis* b, double resolution) noexcept nogil:
    """Takes from each direction what those before it explain. Returns whether any is left weak."""
    cdef const real* matrix = b.gradient + b.size
    cdef real* direction
    cdef real* factors
    cdef double pivot, length
    cdef bint has_weak = False
    for j in range(b.size):
        direction, factors, length = b.directions + triangle(j), b.factor + triangle(j), 0
        pivot = factor_row(matrix + triangle(j), j, b.factor, b.spare)
        factors[j], b.terms[j] = 0, matrix[triangle(j) + j]
        for k in range(j + 1):
            length += fabs(direction[k]) * b.lengths[k]
        if not (direction[j] and b.terms[j] > max(square(resolution * length), TINY)):
            drop_direction(b, j)
            continue
        for k in range(j):
            b.terms[j] += square(factors[k]) * b.terms[k]
            b.gradient[j] -= factors[k] * b.gradient[k]
            for i in range(k + 1 if factors[k] else 0):
                direction[i] -= factors[k] * b.directions[triangle(k) + i]
        if pivot > WEAK * b.terms[j]:
            factors[j] = 1 / pivot
        else:
            has_weak = True
    return has_weak


cdef int64_t write_inverse(const Basis* b, real* inverse, real* step) noexcept nogil:
    """Sums them over the directions that are not weak, and returns the number of those."""
    cdef const real* direction
    cdef int64_t i, j, k, rank = 0, size = b.size
    cdef real scaled
    memset(inverse, 0, size * size * sizeof(real))
    for k in range(size):
        step[k] = 0
        for j in range(k, size):
            direction = b.directions + triangle(j)
            scaled = direction[k] * b.factor[triangle(j) + j] if b.factor[triangle(j) + j] else 0
            if scaled:
                step[k] -= scaled * b.gradient[j]
                for i in range(k + 1):
                    inverse[k * size + i] += scaled * direction[i]
        for i in range(k):
            inverse[i * size + k] = inverse[k * size + i]
        if b.factor[triangle(k) + k]:
            rank += 1
        else:
            drop_direction(b, k)
    return rank


cdef bint is_solved(const Basis* b, const real* x, double rounding) noexcept nogil:
    """Whether Newton's step would change the scores by less than their terms' rounding."""
    cdef double change = 0, terms = 0
    for j in range(b.size):
        change += square(b.gradient[j]) * b.factor[triangle(j) + j]
        terms += square(b.lengths[j] * x[j])
    return change <= square(max(16 * rounding, SOLVED)) * terms


cdef Status infer_fit(void* query, FitRows* rows, real* sums, real* unused) noexcept nogil:
    """A `FitTask` for an `Inference`. If the sums are not finite, Pearson's is NaN."""
    cdef const Inference* q = <const Inference*>query
    cdef const Traced* traced = rows.p.traced
    cdef int64_t j, number, fit = rows.p.fit, size = traced.fit_size
    cdef const real* x = <const real*>q.x + fit * size
    cdef bint is_sound = not traced.is_live or traced.is_live[fit]
    cdef Status status
    cdef Basis b
    b.size, b.gradient, b.is_unknown = size, sums + <int>POINT_GRADIENT, q.is_unknown + fit * size
    rows.p.is_inference, b.directions = True, sums + point_sums(traced)
    b.factor, b.lengths = b.directions + triangle(size), b.directions + 2 * triangle(size)
    b.terms, b.spare = b.lengths + size, b.lengths + 2 * size
    memset(b.directions, 0, (2 * triangle(size) + size) * sizeof(real))
    for j in range(size):
        b.directions[triangle(j) + j] = not b.is_unknown[j]
    for number in range(MOST_ROUNDS):
        status = sum_point(rows, x, sums)
        if status != OK:
            return status
        add_known_part(&b, &traced.problem.penalty, <const real*>q.hessian, x)
        is_sound = is_sound and all_finite(sums, point_sums(traced))
        for j in range(size if number == 0 else 0):
            b.lengths[j] = sqrt(fabs(b.gradient[size + triangle(j) + j]))
        if not (is_sound and orthogonalize(&b, max(q.resolution, FINEST))):
            break
        rows.p.basis = b.directions
    q.totals[fit].rank = write_inverse(
        &b, <real*>q.inverse + fit * size * size, <real*>q.step + fit * size
    )
    if is_solved(&b, x, score_rounding(traced)):
        memset(q.step + fit * size, 0, size * sizeof(double))
    q.totals[fit].loss = sums[<int>POINT_LOSS]
    q.totals[fit].pearson = sums[<int>POINT_PEARSON] if is_sound else NAN
    return OK


cdef Status infer_traced(Job* job, void* query) noexcept nogil:
    """Answers an `Inference`."""
    cdef const Traced* traced = <const Traced*>job.problem
    cdef int64_t room = point_sums(traced) + 2 * triangle(traced.fit_size) + 3 * traced.fit_size
    return for_each_fit(job, infer_fit, query, 1, room, NULL, 0)
