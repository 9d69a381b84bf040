# Weighted sums of the shifted rows and of their squares: by column, and by row.

cdef inline int64_t moment_tile_rows(const Survey* survey) noexcept nogil:
    return tile_rows(&survey.matrix, 1)


cdef inline void write_tile(
    const Survey* survey, int64_t first, int64_t count, real* tile, const real** rows
) noexcept nogil:
    cdef int64_t i, width = survey.matrix.width + 1
    for i in range(count):
        prefetch_all(stored_row(survey, first + i + 2 * count), min(width, 512) * sizeof(real))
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


cdef inline void add_moments(
    const index_t* columns, const real* values, int64_t count, real factor, real* out
) noexcept nogil:
    cdef real* sums
    cdef real term, square
    cdef int64_t j
    for j in range(count):
        sums, term = out + 2 * <int64_t>columns[j], factor * values[j]
        square = term * values[j]
        sums[0], sums[1] = sums[0] + term, sums[1] + square


cdef double sparse_moments(
    void* context, int64_t first, int64_t last, real* out, void* scratch
) noexcept nogil:
    """`out` is (sets, width + 1, 2), so that a column's two sums share a cache line."""
    cdef const Survey* survey = <const Survey*>context
    cdef const int32_t* starts = <const int32_t*>survey.matrix.starts
    cdef int64_t i, k, row, width = survey.matrix.width
    cdef Entries entries = open_entries(survey, scratch)
    cdef bint plain = is_plain(survey)
    cdef real factor
    cdef real* sums
    memset(out, 0, 2 * survey.sets * (width + 1) * sizeof(real))
    for i in range(first, last):
        row = surveyed_row(survey, i)
        if not plain:
            list_entries(survey, row, &entries)
        for k in range(survey.sets):
            factor = (<const real*>survey.factors)[k * survey.count + i]
            sums = out + 2 * k * (width + 1)
            if plain:
                add_moments(
                    <const int32_t*>survey.matrix.columns + starts[row],
                    <const real*>survey.matrix.values + starts[row],
                    starts[row + 1] - starts[row], factor, sums,
                )
                sums[2 * width] += factor
                sums[2 * width + 1] += factor
            else:
                add_moments(
                    <const int64_t*>entries.columns, entries.values, entries.count, factor, sums
                )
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


cdef inline real sparse_norm(
    const index_t* columns, const real* values, int64_t count, const real* factors
) noexcept nogil:
    cdef real total = 0
    cdef int64_t j
    for j in range(count):
        total += values[j] * values[j] * factors[columns[j]]
    return total


cdef double sparse_norms(
    void* context, int64_t first, int64_t last, real* out, void* scratch
) noexcept nogil:
    cdef const Survey* survey = <const Survey*>context
    cdef const int32_t* starts = <const int32_t*>survey.matrix.starts
    cdef const real* factors = <const real*>survey.factors
    cdef real* norms = <real*>survey.by_row
    cdef Entries entries = open_entries(survey, scratch)
    cdef int64_t i
    for i in range(first, last):
        if is_plain(survey):
            norms[i] = factors[survey.matrix.width] + sparse_norm(
                <const int32_t*>survey.matrix.columns + starts[i],
                <const real*>survey.matrix.values + starts[i], starts[i + 1] - starts[i], factors,
            )
        else:
            list_entries(survey, i, &entries)
            norms[i] = sparse_norm(
                <const int64_t*>entries.columns, entries.values, entries.count, factors
            )
    return 0
