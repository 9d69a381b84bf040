# The loss and its gradient in one reading of the matrix, keeping the rows' scores.

cdef inline void widen(
    const Survey* survey, int64_t first, int64_t count, real* out
) noexcept nogil:
    """Copies stored values, whichever their type."""
    cdef const float* values = <const float*>survey.matrix.values + first
    cdef int64_t i
    if survey.single:
        for i in range(count):
            out[i] = values[i]
    else:
        memcpy(out, <const real*>survey.matrix.values + first, count * sizeof(real))


cdef void widen_tile(
    const Survey* survey, int64_t first, int64_t count, Matrix* copy, int64_t* starts, real* values
) noexcept nogil:
    """Makes `copy` a matrix of these rows alone."""
    cdef const Matrix* matrix = &survey.matrix
    cdef int64_t i, start
    copy.values = values
    if not matrix.starts:
        widen(survey, first * matrix.width, count * matrix.width, values)
        return
    start = row_start(matrix, first)
    widen(survey, start, row_start(matrix, first + count) - start, values)
    copy.starts = starts
    copy.columns = <const char*>matrix.columns + start * (8 if matrix.wide else 4)
    for i in range(count + 1):
        if matrix.wide:
            starts[i] = row_start(matrix, first + i) - start
        else:
            (<int32_t*>starts)[i] = <int32_t>(row_start(matrix, first + i) - start)


cdef double gradient_rows(
    void* context, int64_t first, int64_t last, real* out, void* scratch
) noexcept nogil:
    """`out` is the `SUMS`, then the gradient, laid out as x."""
    cdef const Survey* survey = <const Survey*>context
    cdef int64_t i, k, count, rows = survey.matrix.rows, outputs = survey.targets.outputs
    cdef int64_t coefs = outputs * survey.matrix.width, most = tile_rows(&survey.matrix, outputs)
    cdef const real* x = <const real*>survey.x
    cdef const real* offset = <const real*>survey.targets.offset
    cdef real* slopes = <real*>scratch
    cdef real* scores
    cdef bint flat = all_zero(x, coefs)
    cdef Matrix matrix = survey.matrix
    cdef int64_t starts[TILE + 1]
    cdef Batch batch = Batch(NULL, rows, rows)
    cdef Tile tile
    memset(out, 0, (SUMS + coefs + outputs) * sizeof(real))
    while first < last:
        count = min(most, last - first)
        if survey.single:
            widen_tile(survey, first, count, &matrix, starts, slopes + outputs * TILE)
            cut_tile(&tile, &batch, 0, count, 0)
        else:
            cut_tile(&tile, &batch, first, count, most)
        if flat:
            memset(slopes, 0, outputs * TILE * sizeof(real))
        else:
            score_tile(&matrix, &tile, x, outputs, slopes)
        for k in range(outputs):
            scores = slopes + k * TILE
            for i in range(count):
                scores[i] += x[coefs + k]
            if offset:
                for i in range(count):
                    scores[i] += offset[(first + i) * outputs + k]
            memcpy(<real*>survey.by_row + k * rows + first, scores, count * sizeof(real))
        weigh_losses(survey, first, count, slopes, out)
        tile_gradient(&matrix, &tile, slopes, outputs, out + SUMS, True)
        for k in range(outputs):
            out[SUMS + coefs + k] += add_up(itself, slopes + k * TILE, count, 1)
        first += count
    return 0
