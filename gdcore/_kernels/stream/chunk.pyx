# A first reading of a chunk, which takes it into its columns' units.

cdef enum:
    SLOTS_AHEAD = 48  # indices by which a prefetch leads

cdef struct ColumnSums:  # over a chunk's non-zero entries in a column
    double centre, first, second  # the moments are about that centre
    double weight


cdef void list_columns(ColumnList* shared, uint32_t* slots) noexcept nogil:
    """Meanwhile a column's slot holds its place and a mark, which spares a table as wide as X."""
    cdef ColumnList found = shared[0]  # which the writes cannot alias
    cdef uint32_t held, count = 0, mark = 1U << 31
    cdef int64_t i, j, last = found.size - 1
    for i in range(found.size):
        prefetch_near(slots + index_at(found.indices, found.wide, min(i + SLOTS_AHEAD, last)))
        j = index_at(found.indices, found.wide, i)
        held = slots[j]
        if held < mark:
            found.columns[count], found.slots[count] = j, held
            slots[j] = held = mark + count
            count += 1
        found.places[i] = held - mark
    for i in range(count):
        slots[found.columns[i]] = found.slots[i]
    shared.count = count


cdef inline int64_t first_entry(const Matrix* matrix, int64_t row) noexcept nogil:
    return row_start(matrix, row) if matrix.starts else row * matrix.width


cdef inline double row_weight(const Stream* stream, int64_t row) noexcept nogil:
    cdef const double* weights = <const double*>stream.targets.weights
    return stream.settings.weight_scale * (weights[row] if weights else 1)


cdef inline const real* entries_at(
    const Stream* stream, int64_t first, int64_t count, real* room
) noexcept nogil:
    """Those of a float32 matrix are converted into the `room`."""
    if not stream.single:
        return <const real*>stream.matrix.values + first
    for i in range(count):
        room[i] = (<const float*>stream.matrix.values)[first + i]
    return room


cdef inline void add_entries(
    Unaliased by_column, const uint32_t* places, const real* entries, int64_t count, double weight
) noexcept nogil:
    cdef ColumnSums* sums
    cdef double counted, distance
    for i in range(count):
        sums = <ColumnSums*>by_column + (places[i] if places else i)
        counted, distance = weight if entries[i] else 0, entries[i] - sums.centre
        sums[0] = ColumnSums(
            sums.centre,
            sums.first + counted * distance,
            sums.second + counted * distance * distance,
            sums.weight + counted,
        )


cdef inline void widen_extremes(Extremes* seen, double entry) noexcept nogil:
    if not (seen.least or seen.greatest):
        seen[0] = Extremes(entry, entry)
    seen[0] = Extremes(lesser(seen.least, entry), greater(seen.greatest, entry))


cdef double sum_columns(const Stream* stream, ColumnSums* sums, real* room) noexcept nogil:
    """Returns the chunk's weight. A stream's first sums are about its first row: about zero, they
    would lose 1e9 ± 1."""
    cdef const uint32_t* places = stream.places
    cdef const double* y = <const double*>stream.targets.y
    cdef const double* offset = <const double*>stream.targets.offset
    cdef const real* entries
    cdef int64_t first, count
    cdef const StreamColumn* column
    cdef double weight, score, total = 0
    for i in range(stream.column_count):
        sums[i] = ColumnSums(table_column(stream, i).centre, 0, 0, 0)
    for row in range(stream.matrix.rows):
        weight = row_weight(stream, row)
        if not weight:
            continue
        first = first_entry(&stream.matrix, row)
        count = first_entry(&stream.matrix, row + 1) - first
        entries = entries_at(stream, first, count, room)
        for i in range(0 if stream.tally.weight + total else count):
            sums[places[first + i] if places else i].centre = entries[i]
        add_entries(sums, places + first if places else NULL, entries, count, weight)
        total += weight
        if stream.has_extremes:
            for i in range(count):
                column = table_column(stream, places[first + i] if places else i)
                widen_extremes(extremes_of(stream, column), entries[i])
            if y[row] > 0:
                score = log(y[row]) - (offset[row] if offset else 0)
                widen_extremes(extremes_of(stream, stream.intercepts), score)
    return total


cdef inline double largest_coef(const Stream* stream, const StreamColumn* column) noexcept nogil:
    cdef const StreamCoef* coefs = coefs_of(column)
    cdef double largest = 0
    for k in range(stream.targets.outputs):
        largest = greater(largest, fabs(coefs[k].value) - coefs[k].threshold)
    return stream.tally.trust * largest


cdef inline double factor_for(const StreamColumn* column, double squares) noexcept nogil:
    """The scale is that of the non-zero entries, so a rare indicator keeps its size."""
    cdef double filled = fabs(column.filled)
    if not isfinite(squares):
        return INFINITY
    if squares > 1e-24 * filled * square(column.centre) and squares > 1e-290:
        return sqrt(filled / squares)
    return column.factor


cdef inline void move_units(
    const Stream* stream, StreamColumn* column, ColumnSums sums, double chunk_weight
) noexcept nogil:
    """Takes a chunk's sums into a column's centre and factor, and notes whether it is in doubt."""
    cdef const StreamSettings* settings = &stream.settings
    cdef double weight = stream.tally.weight + chunk_weight
    cdef double zeros = chunk_weight - sums.weight
    cdef double first = sums.first - zeros * column.centre, former = column.factor
    cdef double second = sums.second + zeros * square(column.centre)
    cdef bint in_doubt = column.filled < 0
    if former:
        second += fabs(column.filled) / square(former)
    column.filled = fabs(column.filled) + sums.weight
    column.factor = factor_for(column, second)

    # What was learned while a column seemed narrow may be wild on a much wider range.
    if in_doubt or former > settings.tolerated_growth * column.factor:
        in_doubt = largest_coef(stream, column) * former > settings.wild_score * column.factor
    cdef double move = -column.centre  # centring would fill in a sparse column
    cdef bint is_full = not stream.places or column.filled >= (1 - 1e-12) * weight
    if settings.intercept and is_full:
        move = 0 if in_doubt else first / weight  # a wild coefficient would reach the intercept
    if move:
        column.centre += move
        column.factor = former
        column.factor = factor_for(column, second + move * (weight * move - 2 * first))
    if in_doubt:
        column.filled = -column.filled


cdef inline void rescale_coefs(
    const Stream* stream, int64_t place, const StreamColumn* former
) noexcept nogil:
    """Brings a column's coefficients up to date, and from its `former` units into the new."""
    cdef const StreamSettings* settings = &stream.settings
    cdef const StreamColumn* column = table_column(stream, place)
    cdef ColumnPenalty penalty = column_penalty(stream, former, place)
    cdef double value, kept, growth = to_user_units(former) / to_user_units(column)
    cdef double moved = to_user_units(former) * (column.centre - former.centre)
    cdef double trust = stream.tally.trust
    cdef bint uncentred = former.factor and former.centre and not column.centre
    # A few rows often understate a column's scale, and so overstate its coefficients.
    cdef bint is_young = former.factor and stream.tally.rows < settings.young_rows
    cdef StreamCoef coef
    for k in range(stream.targets.outputs):
        coef = penalized_coef(coefs_of(column)[k], penalty, column.clock - former.clock, trust)
        value, kept = trust * shrink(coef.value, coef.threshold), 1
        if (is_young or (uncentred and fabs(value) < settings.wild_score / 8)) and growth > 1:
            kept = 1 / growth  # it may be mere noise, which must not be carried as far as zero
        coef.value *= kept * growth
        coef.threshold *= kept * growth
        coef.trace *= kept * lesser(growth, settings.tolerated_growth)
        coefs_of(column)[k] = coef
        if moved:
            coefs_of(stream.intercepts)[k].value += kept * value * moved


cdef Status rescale_columns(Stream* stream, ColumnSums* sums, real* room) noexcept nogil:
    cdef double weight = sum_columns(stream, sums, room)
    cdef StreamColumn* column
    cdef StreamColumn former
    cdef ColumnPenalty penalty
    for i in range(stream.column_count):
        if stream.places and not (sums[i].weight or sums[i].centre):
            continue  # it is only in rows without weight
        column = table_column(stream, i)
        former = column[0]
        column.centre, column.clock = sums[i].centre, stream.tally.clock
        move_units(stream, column, sums[i], weight)
        if not isfinite(column.factor):
            stream.faulty_column = stream.columns[i]
            return NOT_FINITE
        rescale_coefs(stream, i, &former)
        stream.tally.entries += sums[i].weight if column.factor else 0
        stream.has_doubts |= column.filled < 0
        if stream.has_extremes:
            penalty = limited_penalty(stream, column, i)
            stream.has_bounds |= penalty.low > -INFINITY or penalty.high < INFINITY
    stream.tally.weight += weight
    stream.has_bounds |= stream.low != NULL
    return OK
