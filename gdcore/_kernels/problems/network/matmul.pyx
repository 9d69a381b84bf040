# The product of a layer's weights, or of their transpose, with the lines of another layer.

cdef enum:
    MATMUL_UNITS = 6
    MATMUL_VECTORS = 2 + 2 * (<int>REGISTERS == 32)

cdef struct Matmul:  # target line k = Σⱼ weights[k · by_target + j · by_source] · source line j
    const real* weights
    int64_t by_target, by_source
    const real* source
    real* target
    int64_t sources, targets, pitch


cdef inline void matmul_block(
    const Matmul* m, bint gated, int64_t unit, int units, int64_t row, int vectors
) noexcept nogil:
    cdef vector sums[MATMUL_UNITS * MATMUL_VECTORS]
    cdef vector values[MATMUL_VECTORS]
    cdef vector weight
    cdef const real* weights = m.weights + unit * m.by_target
    cdef const real* source = m.source + row
    cdef real* place
    cdef int64_t j, pitch = m.pitch, by_target = m.by_target, by_source = m.by_source
    cdef int k, v
    for k in range(units * vectors):
        sums[k] = splat(0)
    for j in range(m.sources):
        for v in range(vectors):
            values[v] = load(source + j * pitch + v * LANES)
        for k in range(units):
            weight = splat(weights[k * by_target + j * by_source])
            for v in range(vectors):
                sums[k * vectors + v] = multiply_add(weight, values[v], sums[k * vectors + v])
    for k in range(units):
        for v in range(vectors):
            place = m.target + (unit + k) * pitch + row + v * LANES
            weight = sums[k * vectors + v]
            store(place, multiply_add(weight, load(place), splat(0)) if gated else weight)


cdef inline void matmul_units(
    const Matmul* m, bint gated, int64_t unit, int units, int64_t rows
) noexcept nogil:
    cdef int64_t row = 0
    while row + (MATMUL_VECTORS - 1) * LANES < rows:
        matmul_block(m, gated, unit, units, row, MATMUL_VECTORS)
        row += MATMUL_VECTORS * LANES
    while row < rows:
        matmul_block(m, gated, unit, units, row, 1)
        row += LANES


cdef void matmul(const Matmul* m, int64_t rows, bint gated) noexcept nogil:
    """Stores the product, times the target if `gated`. Rows are rounded up to whole vectors."""
    cdef int64_t unit = 0
    while unit + MATMUL_UNITS <= m.targets:
        matmul_units(m, gated, unit, MATMUL_UNITS, rows)
        unit += MATMUL_UNITS
    if unit + 4 <= m.targets:
        matmul_units(m, gated, unit, 4, rows)
        unit += 4
    while unit < m.targets:
        matmul_units(m, gated, unit, 1, rows)
        unit += 1


cdef inline void transpose_block(
    const real* source, int64_t source_pitch, real* target, int64_t target_pitch
) noexcept nogil:
    """All the loads come first, which lets the compiler use shuffles."""
    cdef real square[4][4]
    cdef int i, j
    for i in range(4):
        for j in range(4):
            square[j][i] = source[i * source_pitch + j]
    for j in range(4):
        for i in range(4):
            target[j * target_pitch + i] = square[j][i]


cdef void transpose(
    const real* source, int64_t source_pitch, int64_t sources,
    real* target, int64_t target_pitch, int64_t targets,
) noexcept nogil:
    """Transposes, in squares of four. Both sizes are rounded up, so both arrays need padding."""
    cdef int64_t i, j
    for i in range((sources + 3) // 4):
        for j in range((targets + 3) // 4):
            transpose_block(
                source + 4 * (i * source_pitch + j), source_pitch,
                target + 4 * (j * target_pitch + i), target_pitch,
            )
