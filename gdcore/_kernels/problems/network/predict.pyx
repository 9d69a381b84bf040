# Prediction from a fitted model, which is linear if it has one layer.
#
# Rows go through one at a time, so that none depends on its neighbours and no memory is allocated.

cdef void weigh_inputs(
    Row inputs, const real* weights, int64_t width, int64_t units, real* sums
) noexcept nogil:
    cdef Product p = Product(
        &inputs.values, 1, inputs.count, <real*>weights, units, width, sums, 1, NULL
    )
    if units > 1 and not inputs.columns:
        dots(&p)
        return
    for unit in range(units):
        sums[unit] = row_dot(inputs, weights + unit * width)


cdef inline void apply_each(ActivationFunction function, real* sums, int64_t count) noexcept nogil:
    for i in range(count):
        sums[i] = function(sums[i]).value


cdef real* score_row(const Predictor* model, Row inputs, real* scratch) noexcept nogil:
    """The layers take turns at the two ends of the scratch. Returns where the last one is."""
    cdef const real* weights = <const real*>model.parameters
    cdef real* sums = NULL
    cdef int64_t width, units
    for layer in range(model.depth):
        width, units = model.sizes[layer], model.sizes[layer + 1]
        if layer and model.activation == RELU:
            apply_each(relu, sums, width)
        elif layer and model.activation == TANH:
            apply_each(hyperbolic_tangent, sums, width)
        elif layer:
            apply_each(sigmoid, sums, width)
        sums = scratch + (model.room - units if layer & 1 else 0)
        weigh_inputs(inputs, weights, width, units, sums)
        for unit in range(units):
            sums[unit] += weights[units * width + unit]
        weights += units * (width + 1)
        inputs = Row(sums, NULL, units, False)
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


cdef inline void write_output(
    const Predictor* model, Output answer, const real* scores, int64_t count, real* out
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
    cdef Row entries = stored_rows(matrix, 0, matrix.rows)
    cdef real* scores
    cdef real* out
    if not all_finite(entries.values, entries.count):
        return NOT_FINITE
    if offset and not all_finite(offset, matrix.rows * outputs):
        return NOT_FINITE
    for row in range(matrix.rows):
        scores = score_row(model, stored_row(matrix, row), <real*>scratch)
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
