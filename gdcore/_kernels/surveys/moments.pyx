# Weighted sums of the shifted rows and of their squares: by column, and by row.

cdef inline int64_t moment_tile_rows(const Survey* survey) noexcept nogil:
    return tile_rows(&survey.matrix, 1)


cdef inline void write_tile(
    const Survey* survey, int64_t first, int64_t count, real* tile, const real** rows
) noexcept nogil:
    cdef int64_t i, width = survey.matrix.width + 1
    for i in range(count):
        write_row(survey, surveyed_row(survey, first + i), tile + i * width)
        rows[i] = tile + i * width


cdef inline void square_each(real* values, int64_t size) noexcept nogil:
    cdef int64_t i
    for i in range(size):
        values[i] *= values[i]


cdef double dense_moments(
    void* context, int64_t first, int64_t last, real* out, void* scratch
) noexcept nogil:
    """`out` is (2, sets, width + 1): for each set of factors, Σ factor · x and Σ factor · x²."""
    cdef const Survey* survey = <const Survey*>context
    cdef int64_t width = survey.matrix.width + 1, sets = survey.sets
    cdef int64_t most = moment_tile_rows(survey)
    cdef const real* rows[TILE]
    cdef Product p = Product(&rows[0], 0, width, out, sets, width, NULL, survey.count, NULL)
    memset(out, 0, 2 * sets * width * sizeof(real))
    while first < last:
        p.count, p.scores = min(most, last - first), <real*>survey.factors + first
        write_tile(survey, first, p.count, <real*>scratch, rows)
        p.matrix = out
        combine(&p, True)
        square_each(<real*>scratch, p.count * width)
        p.matrix = out + sets * width
        combine(&p, True)
        first += p.count
    return 0


cdef double sparse_moments(
    void* context, int64_t first, int64_t last, real* out, void* scratch
) noexcept nogil:
    """`out` is (sets, width + 1, 2), so that a column's two sums share a cache line."""
    cdef const Survey* survey = <const Survey*>context
    cdef int64_t i, j, k, width = survey.matrix.width + 1
    cdef Entries entries = open_entries(survey, scratch)
    cdef real factor, value
    cdef real* sums
    memset(out, 0, 2 * survey.sets * width * sizeof(real))
    for i in range(first, last):
        list_entries(survey, surveyed_row(survey, i), &entries)
        for k in range(survey.sets):
            factor = (<const real*>survey.factors)[k * survey.count + i]
            for j in range(entries.count):
                sums, value = out + 2 * (k * width + entries.columns[j]), entries.values[j]
                sums[0], sums[1] = sums[0] + factor * value, sums[1] + factor * value * value
    return 0


cdef double dense_norms(
    void* context, int64_t first, int64_t last, real* out, void* scratch
) noexcept nogil:
    """Sets `by_row` to Σⱼ factors[j] · xⱼ²."""
    cdef const Survey* survey = <const Survey*>context
    cdef int64_t width = survey.matrix.width + 1, most = moment_tile_rows(survey)
    cdef const real* rows[TILE]
    cdef Product p = Product(&rows[0], 0, width, <real*>survey.factors, 1, width, NULL, 0, NULL)
    while first < last:
        p.count, p.scores = min(most, last - first), <real*>survey.by_row + first
        write_tile(survey, first, p.count, <real*>scratch, rows)
        square_each(<real*>scratch, p.count * width)
        dots(&p)
        first += p.count
    return 0


cdef double sparse_norms(
    void* context, int64_t first, int64_t last, real* out, void* scratch
) noexcept nogil:
    cdef const Survey* survey = <const Survey*>context
    cdef Entries entries = open_entries(survey, scratch)
    cdef int64_t i
    for i in range(first, last):
        list_entries(survey, surveyed_row(survey, i), &entries)
        square_each(entries.values, entries.count)
        (<real*>survey.by_row)[i] = sparse_dot(
            <const int64_t*>entries.columns, entries.values, entries.count,
            <const real*>survey.factors,
        )
    return 0
