# Prediction from a fitted model, which is linear if it has one layer.
#
# Rows go through one at a time, so that none depends on its neighbours and no memory is allocated.

cdef void first_layer_sums(
    const Matrix* matrix, int64_t row, const real* weights, int64_t units, real* sums
) noexcept nogil:
    cdef int64_t unit
    if not matrix.starts:
        layer_sums(stored_row(matrix, row).values, matrix.width, weights, units, sums)
        return
    for unit in range(units):
        sums[unit] = row_dot(stored_row(matrix, row), weights + unit * matrix.width)


cdef void layer_sums(
    const real* inputs, int64_t width, const real* weights, int64_t units, real* sums
) noexcept nogil:
    cdef Product product = Product(&inputs, 1, width, <real*>weights, units, width, sums, 1, NULL)
    if units == 1:
        sums[0] = dense_dot(inputs, weights, width)
    else:
        dots(&product)


cdef inline void apply_each(ActivationFunction function, real* sums, int64_t count) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        sums[i] = function(sums[i]).value


cdef real* score_row(
    const Predictor* model, const Matrix* matrix, int64_t row, real* scratch
) noexcept nogil:
    """The layers take turns at the two ends of the scratch. Returns where the last one is."""
    cdef const real* weights = <const real*>model.parameters
    cdef const real* biases
    cdef real* inputs = NULL
    cdef real* sums = NULL
    cdef int64_t layer, unit, width, units
    for layer in range(model.depth):
        width, units = model.sizes[layer], model.sizes[layer + 1]
        inputs, sums = sums, scratch + (model.room - units if layer & 1 else 0)
        if layer == 0:
            first_layer_sums(matrix, row, weights, units, sums)
        else:
            if model.activation == RELU:
                apply_each(relu, inputs, width)
            elif model.activation == TANH:
                apply_each(hyperbolic_tangent, inputs, width)
            else:
                apply_each(sigmoid, inputs, width)
            layer_sums(inputs, width, weights, units, sums)
        biases = weights + units * width
        for unit in range(units):
            sums[unit] += biases[unit]
        weights = biases + units
    return sums


cdef int64_t largest_at(const real* scores, int64_t count) noexcept nogil:
    cdef int64_t k, best = 0
    for k in range(1, count):
        if scores[k] > scores[best]:
            best = k
    return best


cdef inline void write_predictions(
    const Predictor* model, const real* scores, int64_t count, real* out
) noexcept nogil:
    cdef int64_t k
    if count > 1 and model.multiclass:
        k = largest_at(scores, count)
        out[0] = <real>(model.labels[k] if model.labels else k)
        return
    for k in range(count):
        if model.link == IDENTITY_LINK:
            out[k] = scores[k]
        elif model.link == LOG_LINK:
            out[k] = exponential(scores[k])
        else:
            out[k] = <real>model.labels[scores[k] > 0]


cdef inline void write_probabilities(
    const Predictor* model, const real* scores, int64_t count, real* out
) noexcept nogil:
    cdef real top, odds, total = 0
    cdef int64_t k
    if count > 1 and model.multiclass:
        top = scores[largest_at(scores, count)]  # dividing by exp(top) keeps the sum in range
        if model.against_rest:
            top = min(top, <real>0)
            for k in range(count):
                out[k] = 1 / (exponential(top) + exponential(top - scores[k]))
        else:
            for k in range(count):
                out[k] = exponential(scores[k] - top)
        for k in range(count):
            total += out[k]
        for k in range(count):
            out[k] /= total
    elif count == 1:
        k, odds = scores[0] > 0, exponential(min(scores[0], -scores[0]))
        out[k] = 1 / (1 + odds)
        out[1 - k] = odds * out[k]
    else:  # each output is a label of its own
        for k in range(count):
            out[k] = sigmoid(scores[k]).value


cdef bint rows_are_finite(const Matrix* matrix) noexcept nogil:
    cdef int64_t first = 0, last = matrix.rows * matrix.width
    if matrix.starts:
        first, last = row_start(matrix, 0), row_start(matrix, matrix.rows)
    return all_finite(<const real*>matrix.values + first, last - first)


cdef inline void write_output(
    const Predictor* model, Answer answer, const real* scores, int64_t count, real* out
) noexcept nogil:
    if answer == PREDICTIONS:
        write_predictions(model, scores, count, out)
    elif answer == PROBABILITIES:
        write_probabilities(model, scores, count, out)
    else:
        memcpy(out, scores, count * sizeof(real))


cdef Status predict_rows(const Predictor* model, const Query* query, void* scratch) noexcept nogil:
    cdef const Matrix* matrix = &query.matrix
    cdef const real* offset = <const real*>query.offset
    cdef int64_t row, k, outputs = model.sizes[model.depth]
    cdef real* scores
    cdef real* out
    if not rows_are_finite(matrix) or (offset and not all_finite(offset, matrix.rows * outputs)):
        return NOT_FINITE
    for row in range(matrix.rows):
        scores = score_row(model, matrix, row, <real*>scratch)
        for k in range(outputs if offset else 0):
            scores[k] += offset[row * outputs + k]
        out = <real*>query.out + row * model.answers[<int>query.answer]
        write_output(model, query.answer, scores, outputs, out)
    return OK


cdef Status predict(const Predictor* model, const Query* query, void* scratch) noexcept nogil:
    """A linear score is finite only if its row is, so a single row usually needs no other check."""
    cdef const Matrix* matrix = &query.matrix
    cdef const real* weights = <const real*>model.parameters
    cdef real score
    if matrix.rows == 1 and model.room == 1 and not matrix.starts:  # one layer of one unit
        score = dense_dot(<const real*>matrix.values, weights, matrix.width) + weights[matrix.width]
        if query.offset:
            score += (<const real*>query.offset)[0]
        if isfinite(score):
            write_output(model, query.answer, &score, 1, <real*>query.out)
            return OK
    return predict_rows(model, query, scratch)
