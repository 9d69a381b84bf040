# The losses, as functions of a score z, a target y and a parameter of their own.

cdef enum:
    SQUARED, LOGISTIC, SOFTMAX, POISSON, HINGE, SQUARED_HINGE, ABSOLUTE, HUBER, QUANTILE, TWEEDIE
    NEGATIVE_BINOMIAL
    LOSS_KINDS  # their number

cdef enum:
    STAGED_ROWS = 32  # that go through one stage of a loss before the next stage begins
    LOSS_COST = 16  # of one output of one row, in multiplications

cdef struct LossPoint:
    real value, slope, curvature

ctypedef LossPoint (*Pointwise)(real z, real y, real parameter) noexcept nogil
ctypedef void (*Staged)(const Scores* scores, int64_t first, int64_t count) noexcept nogil


cdef inline LossPoint squared_loss(real z, real y, real _) noexcept nogil:
    return LossPoint(<real>0.5 * (z - y) * (z - y), z - y, 1)


cdef inline LossPoint logistic_loss(real z, real y, real _) noexcept nogil:
    return logistic_from_odds(z, y, lesser_odds(z))


cdef inline real lesser_odds(real z) noexcept nogil:
    """Those against the likelier class, so that a confident score loses no digits."""
    return exponential(-magnitude(z))


cdef inline LossPoint logistic_from_odds(real z, real y, real odds) noexcept nogil:
    cdef real larger = <real>1 / (<real>1 + odds)
    cdef real smaller = odds * larger
    cdef real miss = <real>1 - y if z > 0 else -y
    return LossPoint(
        log_one_plus(odds) + miss * z, miss + (-smaller if z > 0 else smaller), smaller * larger
    )


cdef inline LossPoint poisson_loss(real z, real y, real _) noexcept nogil:
    cdef real mean = exponential(z)
    return LossPoint(mean - y * z, mean - y, mean)


cdef inline LossPoint hinge_loss(real z, real y, real _) noexcept nogil:
    cdef real sign = y + y - <real>1
    cdef real lack = <real>1 - sign * z
    return LossPoint(greater(0, lack), -sign if lack >= 0 else <real>0, 0)


cdef inline LossPoint squared_hinge_loss(real z, real y, real _) noexcept nogil:
    cdef real sign = y + y - <real>1
    cdef real lack = greater(0, <real>1 - sign * z)
    return LossPoint(lack * lack, <real>-2 * sign * lack, <real>2 if lack > 0 else <real>0)


cdef inline LossPoint absolute_loss(real z, real y, real _) noexcept nogil:
    return LossPoint(magnitude(z - y), <real>1 if z > y else <real>-1 if z < y else <real>0, 0)


cdef inline LossPoint huber_loss(real z, real y, real delta) noexcept nogil:
    cdef real slope = clamp(z - y, -delta, delta)
    cdef real curvature = <real>1 if slope == z - y else <real>0
    return LossPoint(slope * (z - y - <real>0.5 * slope), slope, curvature)


cdef inline LossPoint quantile_loss(real z, real y, real q) noexcept nogil:
    cdef real slope = <real>1 - q if z > y else -q if z < y else <real>0
    return LossPoint(slope * (z - y), slope, 0)


cdef inline LossPoint tweedie_loss(real z, real y, real power) noexcept nogil:
    cdef real a = <real>2 - power, b = <real>1 - power
    cdef real fitted = exponential(a * z)
    cdef real observed = y * exponential(b * z) if y else <real>0
    # At a power of 2 or 1, a term takes its limit, less a constant.
    return LossPoint(
        (fitted / a if a else z) - (observed / b if b else y * z),
        fitted - observed,
        a * fitted - b * observed,
    )


cdef inline LossPoint negative_binomial_loss(real z, real y, real alpha) noexcept nogil:
    """(y + 1/α) log(1 + αμ) - yz for the mean μ = exp(z), written in αμ or its inverse, whichever
    is at most 1. So it tends to Poisson's loss as α vanishes, and is finite where μ overflows."""
    # A branch on α alone would keep gcc from vectorizing the loop over the rows.
    alpha += <real>(1e-307 if sizeof(real) == 8 else 1e-37)  # 1/α must be finite
    cdef real size = <real>1 / alpha
    cdef real log_alpha = logarithm(<real>1 + alpha) - logarithm(<real>1 + size)
    cdef real mean = exponential(z)
    cdef real odds = alpha * mean
    cdef real small = lesser(<real>1 / odds, odds)
    cdef real share = <real>1 / (<real>1 + small), log_term = log_one_plus(small)
    cdef real log_ratio = log_term / small if small > <real>1e-20 else <real>1
    cdef real scaled = (<real>1 + alpha * y) * mean
    cdef real low_value = scaled * log_ratio - y * z
    cdef real high_value = size * z + (y + size) * (log_alpha + log_term)
    return LossPoint(
        high_value if odds > 1 else low_value,
        (size - y * small if odds > 1 else mean - y) * share,
        ((y + size) * small if odds > 1 else scaled) * share * share,
    )


cdef inline void logistic_rows(const Scores* scores, int64_t first, int64_t count) noexcept nogil:
    """In one loop, a row's chain of operations would be too long to overlap with the next's."""
    cdef const real* z = <const real*>scores.z + first
    cdef const real* y = <const real*>scores.y + first
    cdef real* value = <real*>scores.value + first
    cdef real* slope = <real*>scores.slope + first
    cdef real odds[STAGED_ROWS]
    cdef real unwanted[STAGED_ROWS]
    cdef real* curvature = <real*>scores.curvature + first if scores.curvature else &unwanted[0]
    cdef LossPoint point
    cdef int64_t i
    for i in range(count):
        odds[i] = lesser_odds(z[i])
    for i in range(count):
        point = logistic_from_odds(z[i], y[i], odds[i])
        value[i], slope[i], curvature[i] = point.value, point.slope, point.curvature


cdef void softmax_rows(const Scores* scores, int64_t first, int64_t count) noexcept nogil:
    cdef const real* z = <const real*>scores.z + first
    cdef const real* y = <const real*>scores.y + first
    cdef real* value = <real*>scores.value + first
    cdef real* slope = <real*>scores.slope + first
    cdef real top[STAGED_ROWS]
    cdef real total[STAGED_ROWS]
    cdef int64_t label[STAGED_ROWS]
    cdef bint valid  # a C caller's labels are not copied, and may have changed since their check
    cdef int64_t i, k, stride = scores.stride
    for i in range(count):
        top[i], total[i] = z[i], 0
    for k in range(1, scores.outputs):
        for i in range(count):
            top[i] = greater(z[k * stride + i], top[i])
    for i in range(count):
        valid = 0 <= y[i] < scores.outputs
        label[i] = <int64_t>y[i] if valid else 0
        value[i] = top[i] - z[label[i] * stride + i] if valid else <real>INFINITY
    for k in range(scores.outputs):
        for i in range(count):
            slope[k * stride + i] = exponential(z[k * stride + i] - top[i])
            total[i] += slope[k * stride + i]
    for i in range(count):
        value[i] += logarithm(total[i]) + <real>0 * total[i]  # the last term passes a NaN on
        total[i] = <real>1 / total[i]
    for k in range(scores.outputs):
        for i in range(count):
            slope[k * stride + i] *= total[i]
    for i in range(count):
        slope[label[i] * stride + i] -= <real>1


cdef inline void each_row(Pointwise function, real parameter, const Scores* scores) noexcept nogil:
    cdef const real* z = <const real*>scores.z
    cdef const real* y = <const real*>scores.y
    cdef real* value = <real*>scores.value
    cdef real* slope = <real*>scores.slope
    cdef real* curvature = <real*>scores.curvature
    cdef LossPoint point
    cdef int64_t i
    if curvature:
        for i in range(scores.count):
            point = function(z[i], y[i], parameter)
            value[i], slope[i], curvature[i] = point.value, point.slope, point.curvature
    else:
        for i in range(scores.count):
            point = function(z[i], y[i], parameter)
            value[i], slope[i] = point.value, point.slope


cdef inline void each_group(Staged function, const Scores* scores) noexcept nogil:
    cdef int64_t first = 0
    while first < scores.count:
        function(scores, first, min(<int64_t>STAGED_ROWS, scores.count - first))
        first += STAGED_ROWS


cdef void apply_loss(const Loss* loss, const Scores* scores) noexcept nogil:
    cdef real parameter = <real>loss.parameter
    if loss.kind == SOFTMAX:
        each_group(softmax_rows, scores)
    elif loss.kind == LOGISTIC and scores.count >= 2 * LANES:
        each_group(logistic_rows, scores)
    elif loss.kind == SQUARED:
        each_row(squared_loss, parameter, scores)
    elif loss.kind == LOGISTIC:
        each_row(logistic_loss, parameter, scores)
    elif loss.kind == POISSON:
        each_row(poisson_loss, parameter, scores)
    elif loss.kind == HINGE:
        each_row(hinge_loss, parameter, scores)
    elif loss.kind == SQUARED_HINGE:
        each_row(squared_hinge_loss, parameter, scores)
    elif loss.kind == ABSOLUTE:
        each_row(absolute_loss, parameter, scores)
    elif loss.kind == HUBER:
        each_row(huber_loss, parameter, scores)
    elif loss.kind == QUANTILE:
        each_row(quantile_loss, parameter, scores)
    elif loss.kind == TWEEDIE:
        each_row(tweedie_loss, parameter, scores)
    elif loss.kind == NEGATIVE_BINOMIAL:
        each_row(negative_binomial_loss, parameter, scores)


cdef inline LossInfo without_parameter(
    const char* name, Link link, LossShape shape, Support support
) noexcept nogil:
    return LossInfo(name, link, shape, True, support, NULL, READ_ONLY, 0)


cdef inline Support tweedie_support(double power) noexcept nogil:
    return REAL_Y if power <= 0 else NONNEGATIVE_Y if power < 2 else POSITIVE_Y


cdef inline LossInfo describe_loss(const Loss* loss) noexcept nogil:
    """The table of losses, which Python and the C library both read."""
    cdef LossInfo table[LOSS_KINDS]
    table[<int>SQUARED] = without_parameter("squared", IDENTITY_LINK, QUADRATIC, REAL_Y)
    table[<int>LOGISTIC] = without_parameter("logistic", LOGIT_LINK, CURVED, PROBABILITY_Y)
    table[<int>SOFTMAX] = without_parameter("softmax", LOGIT_LINK, CURVED, CLASS_Y)
    table[<int>POISSON] = without_parameter("poisson", LOG_LINK, CURVED, NONNEGATIVE_Y)
    table[<int>HINGE] = without_parameter("hinge", MARGIN_LINK, KINKED, BINARY_Y)
    table[<int>SQUARED_HINGE] = without_parameter("squared_hinge", MARGIN_LINK, PIECEWISE, BINARY_Y)
    table[<int>ABSOLUTE] = without_parameter("absolute", IDENTITY_LINK, KINKED, REAL_Y)
    table[<int>HUBER] = LossInfo(
        "huber", IDENTITY_LINK, PIECEWISE, True, REAL_Y, "delta", POSITIVE, 1
    )
    table[<int>QUANTILE] = LossInfo(
        "quantile", IDENTITY_LINK, KINKED, True, REAL_Y, "q", INSIDE_ONE, 0.5
    )
    table[<int>TWEEDIE] = LossInfo(
        "tweedie", LOG_LINK, CURVED, 1 <= loss.parameter <= 2, tweedie_support(loss.parameter),
        "power", TWEEDIE_POWER, 1.5,
    )
    table[<int>NEGATIVE_BINOMIAL] = LossInfo(
        "negative_binomial", LOG_LINK, CURVED, True, NONNEGATIVE_Y, "alpha", POSITIVE, 1
    )
    return table[loss.kind]


cdef bint find_loss(const char* name, Loss* loss) noexcept nogil:
    """Sets `loss` to the one of that name, with its default parameter, if there is one."""
    cdef Loss candidate
    cdef LossInfo info
    cdef int kind
    for kind in range(LOSS_KINDS):
        candidate = Loss(kind, 0)
        info = describe_loss(&candidate)
        if strcmp(name, info.name) == 0:
            loss[0] = Loss(kind, info.initial)
            return True
    return False
