# A stream's table of columns: their units, and the penalty that each still owes.
#
# Coefficients are those of standardized columns. A chunk reads and writes only the columns that
# it has, so each column notes when it was last penalized, and catches up when it is next used.

cdef enum:
    COLUMNS_AHEAD = 24  # entries, by which a prefetch of their columns leads

cdef struct ColumnSums:  # over a chunk's non-zero entries, about the column's former centre
    double weight, first, second


cdef inline int64_t column_bytes(const Stream* stream) noexcept nogil:
    return sizeof(StreamColumn) + stream.targets.outputs * sizeof(StreamCoef)


cdef inline StreamColumn* table_column(const Stream* stream, int64_t j) noexcept nogil:
    return <StreamColumn*>(<char*>stream.table + j * column_bytes(stream))


cdef inline StreamColumn* saved_column(const Stream* stream, int64_t place) noexcept nogil:
    return <StreamColumn*>(<char*>stream.saved + place * column_bytes(stream))


cdef inline StreamCoef* coefs_of(const StreamColumn* column) noexcept nogil:
    return <StreamCoef*>(column + 1)


cdef inline double to_user_units(const StreamColumn* column) noexcept nogil:
    """Until a column varies, its coefficients stay in the user's units."""
    return column.factor if column.factor else 1


cdef inline double entry_at(const Stream* stream, int64_t position) noexcept nogil:
    if stream.single:
        return (<const float*>stream.matrix.values)[position]
    return (<const double*>stream.matrix.values)[position]


cdef inline int64_t first_entry(const Matrix* matrix, int64_t row) noexcept nogil:
    return row_start(matrix, row) if matrix.starts else row * matrix.width


cdef inline double row_weight(const Stream* stream, int64_t row) noexcept nogil:
    cdef const double* weights = <const double*>stream.targets.weights
    return stream.weight_scale * weights[row] if weights else stream.weight_scale


cdef inline bint has_only_l2(const Stream* stream) noexcept nogil:
    return not (stream.l1 or stream.l2_factors or stream.low)


cdef inline double penalize(
    const Stream* stream, const StreamColumn* column, int64_t j, StreamCoef* coef, double elapsed,
    bint only_l2,
) noexcept nogil:
    """Applies the penalty of an `elapsed` time, and returns the coefficient.

    L1 raises a threshold, and does not cut the value itself. Steps that cancel then leave the
    coefficient at exactly zero, where each would otherwise move it off again.
    """
    cdef double decay, distance = elapsed * coef.gain, l2 = stream.l2, l1 = stream.l1
    if only_l2:
        decay = 1 / (1 + distance * l2)
        coef.value *= decay
        coef.trace = decay * (coef.trace - distance * l2 * coef.value)
        return coef.value
    cdef double units = to_user_units(column), scale = units if stream.factors_are_unscaled else 1
    if stream.l2_factors:
        l2 *= stream.l2_factors[j] * scale * scale
    if stream.l1_factors:
        l1 *= stream.l1_factors[j] * scale
    cdef double threshold = coef.threshold + distance * l1, free = shrink(coef.value, threshold)
    decay = 1 / (1 + distance * l2)
    free *= decay
    coef.value, coef.threshold = decay * coef.value, decay * threshold
    coef.trace -= distance * (l2 * free + copysign(l1, free))
    coef.trace *= decay if free else 0
    if not stream.low:
        return free
    cdef double held = clamp(free, stream.low[j] / units, stream.high[j] / units)
    if held != free:
        coef.value, coef.trace = held + copysign(coef.threshold, held if held else free), 0
    return held


cdef void read_stream(
    const Stream* stream, const int64_t* columns, int64_t count, double* out
) noexcept nogil:
    """The coefficients of some columns, or of all if null, as (count, outputs) in user's units."""
    cdef const StreamColumn* column
    cdef StreamCoef coef
    cdef int64_t i, j, k, outputs = stream.targets.outputs
    cdef double value, elapsed
    for i in range(count):
        j = columns[i] if columns else i
        column = table_column(stream, j)
        elapsed = stream.tally.clock - column.clock
        for k in range(outputs):
            coef = coefs_of(column)[k]
            value = penalize(stream, column, j, &coef, elapsed, has_only_l2(stream))
            value *= to_user_units(column)
            # The change of units may have rounded it past a bound.
            out[i * outputs + k] = (
                clamp(value, stream.low[j], stream.high[j]) if stream.low else value
            )


cdef inline void save_column(Stream* stream, int64_t j) noexcept nogil:
    cdef StreamColumn* column = table_column(stream, j)
    cdef StreamColumn* saved = saved_column(stream, stream.saved_count)
    cdef int64_t k
    saved[0] = column[0]
    for k in range(stream.targets.outputs):
        coefs_of(saved)[k] = coefs_of(column)[k]
    stream.saved_columns[stream.saved_count] = j
    stream.saved_count += 1


cdef inline ColumnSums* sums_of(
    Stream* stream, ColumnSums* sums, int64_t j, double entry
) noexcept nogil:
    """Saves a column at its first `entry`. Until `rescale_column`, its clock is minus its place."""
    cdef StreamColumn* column = table_column(stream, j)
    if column.clock >= 0 and stream.saved_count < stream.capacity:
        save_column(stream, j)
        column.clock = 1 - stream.saved_count
        if not stream.tally.weight:  # sums about zero would lose the digits of 1e9 ± 1
            column.centre = entry
    # Only a second thread at work on the same stream could make the place wrong.
    return sums + min(<uint64_t><int64_t>-column.clock, <uint64_t>stream.capacity - 1)


cdef double sum_columns(Stream* stream, ColumnSums* sums) noexcept nogil:
    """Returns the chunk's weight."""
    cdef Matrix matrix = stream.matrix
    cdef int64_t row, first, position, j, last = first_entry(&matrix, matrix.rows) - 1
    cdef double weight, entry, total = 0
    cdef ColumnSums* into
    for position in range(stream.centred_count):  # the chunk may lack them, and so uncentre them
        sums_of(stream, sums, stream.centred[position], 0)
    for row in range(matrix.rows):
        weight, first = row_weight(stream, row), first_entry(&matrix, row)
        if not weight:
            continue
        total += weight
        for position in range(first, first_entry(&matrix, row + 1)):
            j, entry = position - first, entry_at(stream, position)
            if matrix.starts:
                j = column_at(&matrix, position)
                prefetch(
                    table_column(stream, column_at(&matrix, min(position + COLUMNS_AHEAD, last)))
                )
            into = sums_of(stream, sums, j, entry)
            if entry:
                entry -= table_column(stream, j).centre
                into.weight += weight
                into.first += weight * entry
                into.second += weight * entry * entry
    return total


cdef inline double largest_coef(const Stream* stream, const StreamColumn* column) noexcept nogil:
    cdef const StreamCoef* coefs = coefs_of(column)
    cdef double largest = 0
    cdef int64_t k
    for k in range(stream.targets.outputs):
        largest = greater(largest, fabs(coefs[k].value) - coefs[k].threshold)
    return largest


cdef inline double factor_for(const StreamColumn* column, double squares) noexcept nogil:
    """The scale is that of the non-zero entries, so a rare indicator keeps its size."""
    cdef double filled = fabs(column.filled)
    if not isfinite(squares):
        return INFINITY
    if squares > 1e-24 * filled * square(column.centre) and squares > 1e-290:
        return sqrt(filled / squares)
    return column.factor


cdef void move_units(
    const Stream* stream, StreamColumn* column, ColumnSums sums, double chunk_weight
) noexcept nogil:
    """Takes a chunk's sums into a column's centre and factor, and notes whether it is in doubt."""
    cdef double weight = stream.tally.weight + chunk_weight, zeros = chunk_weight - sums.weight
    cdef double first = sums.first - zeros * column.centre, former = column.factor
    cdef double second = sums.second + zeros * square(column.centre)
    cdef bint in_doubt = column.filled < 0
    if former:
        second += fabs(column.filled) / square(former)
    column.filled = fabs(column.filled) + sums.weight
    column.factor = factor_for(column, second)

    # What was learned while a column seemed narrow may be wild on a much wider range.
    if in_doubt or former > stream.tuning.tolerated_growth * column.factor:
        in_doubt = largest_coef(stream, column) * former > stream.wild_score * column.factor
    cdef double move = -column.centre  # centring would fill in a sparse column
    if stream.intercept and (not stream.matrix.starts or column.filled >= (1 - 1e-12) * weight):
        move = 0 if in_doubt else first / weight  # a wild coefficient would reach the intercept
    if move:
        column.centre += move
        column.factor = former
        column.factor = factor_for(column, second + move * (weight * move - 2 * first))
    if in_doubt:
        column.filled = -column.filled


cdef bint rescale_column(
    Stream* stream, int64_t place, const ColumnSums* sums, double chunk_weight
) noexcept nogil:
    """Brings a saved column up to date, in its new units. False if its squares overflow."""
    cdef int64_t k, j = stream.saved_columns[place]
    cdef const StreamColumn* former = saved_column(stream, place)
    cdef StreamColumn* column = table_column(stream, j)
    cdef StreamCoef* intercepts = coefs_of(table_column(stream, stream.matrix.width))
    cdef StreamCoef* coef
    move_units(stream, column, sums[0], chunk_weight)
    if not isfinite(column.factor):
        return False
    column.clock = stream.tally.clock
    if column.factor:
        stream.tally.entries += sums.weight

    cdef double value, kept, growth = to_user_units(former) / to_user_units(column)
    cdef double elapsed = stream.tally.clock - former.clock
    cdef bint uncentred = former.factor and former.centre and not column.centre
    for k in range(stream.targets.outputs):
        coef = coefs_of(column) + k
        value = penalize(stream, former, j, coef, elapsed, has_only_l2(stream))
        kept = 1
        if uncentred and growth > 1 and fabs(value) < stream.wild_score / 8:
            kept = 1 / growth  # it may be mere noise, which must not be carried as far as zero
        coef.value *= kept * growth
        coef.threshold *= kept * growth
        coef.trace *= kept * min(growth, stream.tuning.tolerated_growth)
        intercepts[k].value += (
            kept * value * to_user_units(former) * (column.centre - former.centre)
        )
    return True


cdef Status take_in_chunk(Job* job, Stream* stream) noexcept nogil:
    """Saves each column that the chunk will change, and takes the chunk into its units."""
    cdef ColumnSums* sums = <ColumnSums*>reserve(job, stream.capacity * sizeof(ColumnSums))
    cdef int64_t place
    if not sums:
        return NO_MEMORY
    save_column(stream, stream.matrix.width)  # the intercepts take place 0, so no clock is -0
    cdef double weight = sum_columns(stream, sums)
    for place in range(1, stream.saved_count):
        prefetch(table_column(stream, stream.saved_columns[min(place + 8, stream.saved_count - 1)]))
        if not rescale_column(stream, place, sums + place, weight):
            stream.faulty_column = stream.saved_columns[place]
            return NOT_FINITE
    stream.tally.weight += weight
    return OK
