# The upper triangle of a Gram matrix Σ x xᵀ, from a tile of dense rows or from one sparse row.
#
# Both factors of a product take the root of the row's factor, so that their order changes no bit.
# A few products land below the diagonal.

cdef void add_dense_gram(
    const real* rows, int64_t count, int64_t leading, int64_t size, real* out
) noexcept nogil:
    """Adds to the triangle's `leading` rows. The tile's are `odd_pitch` apart."""
    cdef int64_t first, width, last = size, pitch = odd_pitch(size)
    cdef Matmul strip = Matmul(0, 0, count, rows, 1, pitch, rows, pitch, out, size, True)
    while last:  # the narrow strips are at the left, where they are short
        width = PANEL if last > PANEL + LANES else 2 * LANES  # or much lies below the diagonal
        first = max(last - width, last % LANES) if last >= LANES else 0
        strip.rows, strip.columns = min(leading, last), last - first
        strip.b, strip.c, last = rows + first, out + first, first
        matmul(&strip)


cdef inline void scatter_products(
    const Entries* entries, int64_t first, int count, real scale, real* out, int64_t size
) noexcept nogil:
    """Adds `count` entries times all from the first of them on."""
    cdef real* targets[4]
    cdef real factors[4]
    cdef int64_t column
    cdef real value
    for a in range(count):
        targets[a] = out + entries.columns[first + a] * size
        factors[a] = scale * entries.values[first + a]
    for b in range(first, entries.count):
        column, value = entries.columns[b], scale * entries.values[b]
        for a in range(count):
            targets[a][column] = fma(factors[a], value, targets[a][column])


cdef void add_sparse_gram(
    const Entries* entries, int64_t leading, real factor, real* out, int64_t size
) noexcept nogil:
    """Adds to the triangle's rows for the `leading` entries."""
    cdef real scale = root(factor)
    for first in range(leading // 4):
        scatter_products(entries, 4 * first, 4, scale, out, size)
    for first in range(leading // 4 * 4, leading):
        scatter_products(entries, first, 1, scale, out, size)


cdef int64_t bring_forward(Entries* entries, int64_t bound) noexcept nogil:
    """Moves the entries whose columns are below a bound to the front, in order, and counts them."""
    cdef int64_t j, count = 0
    for j in range(entries.count):
        if entries.columns[j] < bound:
            entries.columns[j], entries.columns[count] = entries.columns[count], entries.columns[j]
            entries.values[j], entries.values[count] = entries.values[count], entries.values[j]
            count += 1
    return count
