# A stream's table of columns, and the penalty that each still owes.
#
# Coefficients are those of standardized columns. A chunk reads and writes only the columns that
# it has, so each column notes when it was last penalized, and catches up when it is next used.

cdef extern from *:
    const double FAR_VALUE "10.0"  # from a column's centre, in its own scale
    const double FAR_MARGIN "0.5"  # that it may add to a score, above that of the largest y
    const double LEAST_FAR_ROOM "1.0"  # and in any case, above the typical score

cdef struct ColumnPenalty:  # on a column's standardized coefficients
    double l2, l1, low, high


cdef inline StreamColumn* table_column(const Stream* stream, int64_t place) noexcept nogil:
    return <StreamColumn*>(<char*>stream.table + place * stream.record_bytes)


cdef inline StreamCoef* coefs_of(const StreamColumn* column) noexcept nogil:
    return <StreamCoef*>(column + 1)


cdef inline Extremes* extremes_of(const Stream* stream, const StreamColumn* column) noexcept nogil:
    return <Extremes*>(coefs_of(column) + stream.targets.outputs)


cdef inline double to_user_units(const StreamColumn* column) noexcept nogil:
    """Until a column varies, its coefficients stay in the user's units."""
    return column.factor if column.factor else 1


cdef inline ColumnPenalty column_penalty(
    const Stream* stream, const StreamColumn* column, int64_t place
) noexcept nogil:
    cdef int64_t j = stream.columns[place]
    cdef double units = to_user_units(column), scale = units if stream.factors_are_unscaled else 1
    return ColumnPenalty(
        stream.l2 * stream.l2_factors[j] * scale * scale if stream.l2_factors else stream.l2,
        stream.l1 * stream.l1_factors[j] * scale if stream.l1_factors else stream.l1,
        stream.low[j] / units if stream.low else -INFINITY,
        stream.high[j] / units if stream.low else INFINITY,
    )


cdef inline ColumnPenalty limited_penalty(
    const Stream* stream, const StreamColumn* column, int64_t place
) noexcept nogil:
    """Under a log link, one far value can outweigh all the other rows, which would raise its
    coefficient again as soon as it had passed. So none may alone predict much more than any y."""
    cdef ColumnPenalty penalty = column_penalty(stream, column, place)
    cdef const Extremes* seen = extremes_of(stream, column)
    if not (stream.has_extremes and (seen.least or seen.greatest)):
        return penalty
    cdef double top = extremes_of(stream, stream.intercepts).greatest + FAR_MARGIN
    cdef double room = greater(top - coefs_of(stream.intercepts).value, LEAST_FAR_ROOM)
    cdef double below = (seen.least - column.centre) * column.factor
    cdef double above = (seen.greatest - column.centre) * column.factor
    if below < -FAR_VALUE:
        penalty.low = clamp(room / below, penalty.low, penalty.high)
    if above > FAR_VALUE:
        penalty.high = clamp(room / above, penalty.low, penalty.high)
    return penalty


cdef inline StreamCoef penalized_coef(
    StreamCoef coef, ColumnPenalty penalty, double elapsed, double trust
) noexcept nogil:
    """After the penalty of an `elapsed` time.

    L1 raises a threshold, and does not cut the value itself. Steps that cancel then leave the
    coefficient at exactly zero, where each would otherwise move it off again.
    """
    cdef double distance = elapsed * coef.gain, l2 = trust * penalty.l2
    cdef double decay = 1 / (1 + distance * l2), value = decay * coef.value
    cdef double threshold = decay * (coef.threshold + distance * penalty.l1)
    cdef double free = shrink(value, threshold)
    cdef double held = clamp(free, penalty.low * (1 / trust), penalty.high * (1 / trust))
    cdef double trace = decay * (coef.trace - distance * (l2 * free + copysign(penalty.l1, free)))
    cdef double at_bound = held + copysign(threshold, held if held else free)
    return StreamCoef(
        value if held == free else at_bound,
        threshold,
        coef.gain,
        trace if (held == free) & (free != 0) else 0,
    )


cdef void read_stream(const Stream* stream, const uint32_t* slots, double* out) noexcept nogil:
    """The coefficients in these slots of the table, as (columns, outputs) in the user's units."""
    cdef const StreamColumn* column
    cdef ColumnPenalty penalty
    cdef StreamCoef coef
    cdef double value, elapsed, trust = stream.tally.trust
    cdef int64_t i, k, outputs = stream.targets.outputs
    for i in range(stream.column_count):
        column = table_column(stream, slots[i])
        penalty, elapsed = limited_penalty(stream, column, i), stream.tally.clock - column.clock
        for k in range(outputs):
            coef = penalized_coef(coefs_of(column)[k], penalty, elapsed, trust)
            value = trust * shrink(coef.value, coef.threshold)
            out[i * outputs + k] = value * to_user_units(column)
