# Each loss over the rows of some `Scores`.

cdef enum:
    SOFTMAX_ROWS = 32  # that go through one stage before the next stage begins


cdef void softmax_rows(const Scores* scores, int64_t first, int64_t count) noexcept nogil:
    cdef const real* z = <const real*>scores.z + first
    cdef const real* y = <const real*>scores.y + first
    cdef real* value = <real*>scores.value + first
    cdef real* slope = <real*>scores.slope + first
    cdef real top[SOFTMAX_ROWS]
    cdef real total[SOFTMAX_ROWS]
    cdef int64_t label[SOFTMAX_ROWS]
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
        value[i] += logarithm(total[i])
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
    if curvature:
        for i in range(scores.count):
            point = function(z[i], y[i], parameter)
            value[i], slope[i], curvature[i] = point.value, point.slope, point.curvature
    else:
        for i in range(scores.count):
            point = function(z[i], y[i], parameter)
            value[i], slope[i] = point.value, point.slope


cdef void apply_softmax(real _, const Scores* scores) noexcept nogil:
    cdef int64_t first = 0
    while first < scores.count:
        softmax_rows(scores, first, min(<int64_t>SOFTMAX_ROWS, scores.count - first))
        first += SOFTMAX_ROWS


cdef void apply_logistic(real parameter, const Scores* scores) noexcept nogil:
    each_row(logistic_loss, parameter, scores)


cdef void apply_squared(real parameter, const Scores* scores) noexcept nogil:
    each_row(squared_loss, parameter, scores)


cdef void apply_poisson(real parameter, const Scores* scores) noexcept nogil:
    each_row(poisson_loss, parameter, scores)


cdef void apply_hinge(real parameter, const Scores* scores) noexcept nogil:
    each_row(hinge_loss, parameter, scores)


cdef void apply_squared_hinge(real parameter, const Scores* scores) noexcept nogil:
    each_row(squared_hinge_loss, parameter, scores)


cdef void apply_absolute(real parameter, const Scores* scores) noexcept nogil:
    each_row(absolute_loss, parameter, scores)


cdef void apply_huber(real parameter, const Scores* scores) noexcept nogil:
    each_row(huber_loss, parameter, scores)


cdef void apply_quantile(real parameter, const Scores* scores) noexcept nogil:
    each_row(quantile_loss, parameter, scores)


cdef void apply_tweedie(real parameter, const Scores* scores) noexcept nogil:
    each_row(tweedie_loss, parameter, scores)


cdef void apply_negative_binomial(real parameter, const Scores* scores) noexcept nogil:
    each_row(negative_binomial_loss, parameter, scores)
