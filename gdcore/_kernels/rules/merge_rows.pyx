# Sums the gradients of rows that are named more than once.

cdef int64_t merge_rows(
    const Selection* given, const void* values, int64_t* index, void* sums, int64_t* scratch
) noexcept nogil:
    """Writes each row once, to `index` and `sums`, and returns how many there are.

    If no row is repeated, the values are their own sums, and those are not written.
    An index outside the table returns -1 - its position. `scratch` holds 5 · count numbers.
    """
    cdef int64_t* places = scratch
    cdef int64_t* table = scratch + given.count  # open addressing; an entry is a place, or -1
    cdef int64_t i, j, row, block, filled, unique = 0, inner = given.inner
    cdef uint64_t slot, slots = 2
    cdef const real* source = <const real*>values
    cdef real* target
    if given.count == 0:
        return 0
    while slots < <uint64_t>(2 * given.count):
        slots *= 2
    memset(table, 0xFF, slots * sizeof(int64_t))
    for i in range(given.count):
        row = given.index[i]
        if not 0 <= row < given.rows:
            return -1 - i
        slot = random_bits(0, row) & (slots - 1)
        while table[slot] >= 0 and index[table[slot]] != row:
            slot = (slot + 1) & (slots - 1)
        if table[slot] < 0:
            table[slot] = unique
            index[unique] = row
            unique += 1
        places[i] = table[slot]

    for block in range(given.outer if unique < given.count else 0):
        filled = 0
        for i in range(given.count):
            target = <real*>sums + (block * unique + places[i]) * inner
            if places[i] == filled:
                memcpy(target, source, inner * sizeof(real))
                filled += 1
            else:
                for j in range(inner):
                    target[j] += source[j]
            source += inner
    return unique
