# Gram matrices Σ factor · x xᵀ of the shifted rows, one for each set of factors, none negative.
#
# `out` is (sets, pitch, pitch). The tasks fill its upper triangles, and `mirror` the rest.

cdef enum:
    GRAM_ROWS = 64
    GRAM_VECTORS = 3
    GRAM_OUTPUTS = 4 + 4 * (<int>REGISTERS == 32)


cdef inline int64_t gram_pitch(const Survey* survey) noexcept nogil:
    return (survey.matrix.width // PANEL + 1) * PANEL


cdef inline const real* in_panel(const real* panels, int64_t column) noexcept nogil:
    """A tile is cut into panels of a few columns, so that the products read it in order."""
    return panels + column // PANEL * PANEL * GRAM_ROWS + column % PANEL


cdef inline void gram_block(
    const real* panels, int64_t count, int64_t row, int64_t column, int vectors, real* out,
    int64_t pitch,
) noexcept nogil:
    cdef vector sums[GRAM_OUTPUTS * GRAM_VECTORS]
    cdef vector values[GRAM_VECTORS]
    cdef const real* right[GRAM_VECTORS]
    cdef const real* left = in_panel(panels, row)
    cdef vector factor
    cdef int64_t i
    cdef int k, v
    out += row * pitch + column
    for v in range(vectors):
        right[v] = in_panel(panels, column + v * LANES)
        for k in range(GRAM_OUTPUTS):
            sums[k * vectors + v] = splat(0)
            prefetch(out + k * pitch + v * LANES)
    for i in range(count):
        for v in range(vectors):
            values[v] = load(right[v] + i * PANEL)
        for k in range(GRAM_OUTPUTS):
            factor = splat(left[i * PANEL + k])
            for v in range(vectors):
                sums[k * vectors + v] = multiply_add(factor, values[v], sums[k * vectors + v])
    for k in range(GRAM_OUTPUTS):
        for v in range(vectors):
            store(
                out + k * pitch + v * LANES,
                multiply_add(sums[k * vectors + v], splat(1), load(out + k * pitch + v * LANES)),
            )


cdef inline void gram_strip(
    const real* panels, int64_t count, int64_t column, int vectors, real* out, int64_t pitch
) noexcept nogil:
    cdef int64_t row = 0
    while row < column + vectors * LANES:
        gram_block(panels, count, row, column, vectors, out, pitch)
        row += GRAM_OUTPUTS


cdef void gram_tile(const real* panels, int64_t count, real* out, int64_t pitch) noexcept nogil:
    cdef int64_t column = 0
    # The narrow strips come first, where they are short.
    while (pitch - column) % (GRAM_VECTORS * LANES):
        gram_strip(panels, count, column, 1, out, pitch)
        column += LANES
    while column < pitch:
        gram_strip(panels, count, column, GRAM_VECTORS, out, pitch)
        column += GRAM_VECTORS * LANES


cdef inline void pack_row(const real* row, real scale, int64_t pitch, real* panels) noexcept nogil:
    cdef int64_t panel
    cdef int v
    for panel in range(pitch // PANEL):
        for v in range(PANEL // LANES):
            store(
                panels + panel * PANEL * GRAM_ROWS + v * LANES,
                multiply_add(load(row + panel * PANEL + v * LANES), splat(scale), splat(0)),
            )


cdef double dense_grams(
    void* context, int64_t first, int64_t last, real* out, void* scratch
) noexcept nogil:
    cdef const Survey* survey = <const Survey*>context
    cdef int64_t i, k, count, pitch = gram_pitch(survey)
    cdef real* panels = <real*>scratch
    cdef real* rows = panels + GRAM_ROWS * pitch
    cdef real* row
    cdef const real* factors
    cdef real scales[GRAM_ROWS]
    memset(out, 0, survey.sets * pitch * pitch * sizeof(real))
    while first < last:
        count = min(<int64_t>GRAM_ROWS, last - first)
        for k in range(survey.sets):
            factors = <const real*>survey.factors + k * survey.count + first
            for i in range(count):
                scales[i] = root(factors[i])
            for i in range(count):
                row = rows + i * pitch if survey.sets > 1 else rows
                if k == 0:
                    prefetch_surveyed(survey, first + i)
                    write_row(survey, surveyed_row(survey, first + i), row)
                pack_row(row, scales[i], pitch, panels + i * PANEL)
            gram_tile(panels, count, out + k * pitch * pitch, pitch)
        first += count
    return 0


cdef inline void scatter_products(
    const Entries* entries, int64_t first, int count, real factor, real* out, int64_t pitch
) noexcept nogil:
    """`count` entries times all from the first of them on. A few land below the diagonal."""
    cdef real* targets[4]
    cdef real scales[4]
    cdef int64_t b, column
    cdef real value
    cdef int a
    for a in range(count):
        targets[a] = out + entries.columns[first + a] * pitch
        scales[a] = factor * entries.values[first + a]
    for b in range(first, entries.count):
        column, value = entries.columns[b], entries.values[b]
        for a in range(count):
            targets[a][column] = fma(scales[a], value, targets[a][column])


cdef double sparse_grams(
    void* context, int64_t first, int64_t last, real* out, void* scratch
) noexcept nogil:
    cdef const Survey* survey = <const Survey*>context
    cdef int64_t i, k, a, pitch = gram_pitch(survey)
    cdef Entries entries = open_entries(survey, scratch)
    cdef real factor
    memset(out, 0, survey.sets * pitch * pitch * sizeof(real))
    for i in range(first, last):
        prefetch_surveyed(survey, i)
        list_entries(survey, surveyed_row(survey, i), &entries)
        for k in range(survey.sets):
            factor = (<const real*>survey.factors)[k * survey.count + i]
            for a in range(entries.count // 4):
                scatter_products(&entries, 4 * a, 4, factor, out + k * pitch * pitch, pitch)
            for a in range(entries.count // 4 * 4, entries.count):
                scatter_products(&entries, a, 1, factor, out + k * pitch * pitch, pitch)
    return 0


cdef void mirror(real* matrix, int64_t pitch) noexcept nogil:
    cdef int64_t panel, i, j
    for panel in range(pitch // PANEL):
        for j in range((panel + 1) * PANEL):
            for i in range(max(panel * PANEL, j + 1), (panel + 1) * PANEL):
                matrix[i * pitch + j] = matrix[j * pitch + i]
