# Runs a survey: one pass over the rows of a linear model, for the methods that use curvature.
#
# Surveys compute in float64 whatever the matrix holds, so only the float64 table offers them.

cdef enum:
    MOST_PARTIALS = 1 << 23  # entries in all the threads' partial sums, if there are over two
    SCATTER_COST = 16  # of a sparse product, in the multiplications of a dense one


cdef Status run_survey(Job* job, SurveyKind kind, const Survey* survey, double* out) noexcept nogil:
    """`out[0]` gets the task's own sum, and the rest its array."""
    cdef const Matrix* matrix = &survey.matrix
    cdef bint sparse = matrix.starts != NULL
    cdef int64_t k, outputs = survey.targets.outputs, width = matrix.width + 1
    cdef int64_t pitch = gram_pitch(survey), entries = row_entries(matrix) + survey.shifted_count
    cdef int64_t size = 0, cost = entries * (4 if sparse else 1)
    cdef int64_t scratch = 2 * most_entries(survey) if sparse else moment_tile_rows(survey) * width
    cdef RowSum sums
    if kind == GRADIENT:
        sums.task = gradient_rows
        size, cost = SUMS + outputs * width, outputs * (cost + LOSS_COST)
        scratch = outputs * TILE + survey.single * tile_rows(matrix, outputs) * survey.longest
    elif kind == JUDGE:
        sums.task = judge_rows
        size, cost, scratch = SUMS + outputs, outputs * LOSS_COST, 2 * outputs * TILE
    elif kind == MOMENTS:
        sums.task = sparse_moments if sparse else dense_moments
        size, cost = 2 * survey.sets * width, 2 * survey.sets * cost
    elif kind == NORMS:
        sums.task = sparse_norms if sparse else dense_norms
    else:
        size = survey.sets * pitch * pitch
        cost = survey.sets * entries * entries * SCATTER_COST // 2
        sums.task = sparse_grams
        if not sparse or cost > size // 2:
            sums.task = dense_grams
            cost, scratch = size // 2, 2 * GRAM_ROWS * pitch

    job.threads = <int>min(resolve_threads(job.threads), max(2, MOST_PARTIALS // (size + 1)))
    sums.context = <void*>survey
    open_row_sum(job, &sums, size, cost, scratch * sizeof(real))
    # These partials are large, and clearing and adding one runs at the speed of memory.
    sums.least_rows = max(sums.least_rows, 64 * size // cost)
    sums.most_rows = max(sums.most_rows, 4 * sums.least_rows)
    cdef Status status = NO_MEMORY
    if not job.out_of_memory:
        status = sum_rows(job, &sums, survey.count, out, <real*>(out + 1))
    release(job)
    if kind == GRAMS and status == OK:
        for k in range(survey.sets):
            mirror(<real*>(out + 1) + k * pitch * pitch, pitch)
    return status
