# A stream's table of columns: their units, and the penalty that each still owes.
#
# Coefficients are those of standardized columns. A chunk reads and writes only the columns that
# it has, so each column notes when it was last penalized, and catches up when it is next used.


cdef inline int64_t column_bytes(const Stream* stream) noexcept nogil:
    return sizeof(StreamColumn) + stream.targets.outputs * sizeof(StreamCoef)


cdef inline StreamColumn* table_column(const Stream* stream, int64_t j) noexcept nogil:
    return <StreamColumn*>(<char*>stream.table + j * column_bytes(stream))


cdef inline StreamColumn* copied_column(const Stream* stream, int64_t place) noexcept nogil:
    return <StreamColumn*>(<char*>stream.copies + place * column_bytes(stream))


cdef inline StreamCoef* coefs_of(const StreamColumn* column) noexcept nogil:
    return <StreamCoef*>(column + 1)


cdef inline void copy_column(
    const Stream* stream, const StreamColumn* source, StreamColumn* target
) noexcept nogil:
    cdef int64_t k
    target[0] = source[0]
    for k in range(stream.targets.outputs):
        coefs_of(target)[k] = coefs_of(source)[k]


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


cdef inline void move_units(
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


cdef bint rescale_column(Stream* stream, int64_t place, double chunk_weight) noexcept nogil:
    """Copies a column, and brings it up to date in its new units. False if its squares overflow."""
    cdef const ColumnSums* sums = stream.sums + place
    cdef int64_t k, j = sums.column
    cdef const StreamColumn* former = table_column(stream, j)
    cdef StreamColumn* column = copied_column(stream, place)
    cdef StreamCoef* intercepts = coefs_of(copied_column(stream, 0))
    cdef StreamCoef* coef
    copy_column(stream, former, column)
    column.centre = sums.centre
    move_units(stream, column, sums[0], chunk_weight)
    if not isfinite(column.factor):
        return False
    column.clock = stream.tally.clock
    if column.factor:
        stream.tally.entries += sums.weight

    cdef double value, kept, growth = to_user_units(former) / to_user_units(column)
    cdef double elapsed = stream.tally.clock - former.clock
    cdef bint uncentred = former.factor and former.centre and not column.centre
    # A few rows often understate a column's scale, and so overstate its coefficients.
    cdef bint is_young = former.factor and stream.tally.rows < stream.tuning.young_rows
    for k in range(stream.targets.outputs):
        coef = coefs_of(column) + k
        value = penalize(stream, former, j, coef, elapsed, has_only_l2(stream))
        kept = 1
        if growth > 1 and (is_young or (uncentred and fabs(value) < stream.wild_score / 8)):
            kept = 1 / growth  # it may be mere noise, which must not be carried as far as zero
        coef.value *= kept * growth
        coef.threshold *= kept * growth
        coef.trace *= kept * min(growth, stream.tuning.tolerated_growth)
        intercepts[k].value += (
            kept * value * to_user_units(former) * (column.centre - former.centre)
        )
    return True
