# Which rows gain, and which lose, as the parameters go on without end in some direction.
#
# If some gain and none lose, the loss has no minimum. The direction is for the shifted rows.

cdef enum:
    RECESSION_COST = 4  # of an entry, in those of a plain product

cdef struct Move:
    double change, size  # of a score, and the sum of its terms' magnitudes


cdef inline bint uses_last_float32_bit(real value) noexcept nogil:
    """Whether a number does, as half of all rounded ones do and no integer below 2²³."""
    return to_bits(value) >> (MANTISSA - <int>FLT_MANT_DIG + 1) & 1


cdef Move move_of(const Pass* p, const Entries* entries, int64_t k) noexcept nogil:
    cdef int64_t i, j, width = p.rows.matrix.width
    cdef Move move = Move(0, 0)
    cdef double term
    for i in range(entries.count):
        j = entry_column(p, entries, i)
        j = k * width + j if j < width else p.outputs * width + k
        term = entries.values[i] * p.request.x[j]
        move.change += term
        if not p.request.if_rounded or uses_last_float32_bit(entries.values[i]):
            move.size += fabs(term)
    return move


cdef inline bint is_felt(const Pass* p, Move move) noexcept nogil:
    return fabs(move.change) > p.request.rounding * move.size


cdef inline RowChange change_of(const Pass* p, Move move, bint gains) noexcept nogil:
    if not is_felt(p, move):
        return UNMOVED
    return GAINING if gains else LOSING


cdef void recession_task(const Pass* p, Slice* s, real* out) noexcept nogil:
    cdef const Loss* loss = &p.rows.targets.loss
    cdef Entries* entries = &s.entries
    cdef Move move, own
    cdef real y
    for row in range(s.first, s.first + s.count):
        if not weight_of(p.rows, row):
            continue
        y = y_of(p.rows, row)
        read_row(p, row, entries)
        if not is_multiclass(loss):
            move = move_of(p, entries, 0)
            out[<int>change_of(p, move, tails_off(loss, y, move.change))] += 1
        elif 0 <= y < p.outputs:
            own = move_of(p, entries, <int64_t>y)
            for k in range(p.outputs):
                move = move_of(p, entries, k)
                move = Move(move.change - own.change, move.size + own.size)
                out[<int>change_of(p, move, move.change < 0)] += k != y


cdef void move_origin(const Pass* p, Entries* entries, double* intercepts) noexcept nogil:
    """Sets them to the changes of this row's scores, less what is not felt."""
    cdef Move move, other
    for k in range(p.outputs):
        move = move_of(p, entries, k)
        intercepts[k] = move.change if is_felt(p, move) else 0
        for earlier in range(k):
            other = move_of(p, entries, earlier)
            if not is_felt(p, Move(move.change - other.change, move.size + other.size)):
                intercepts[k] = intercepts[earlier]


cdef Status count_from_row(Pass* p, int64_t row, double* out) noexcept nogil:
    """Counts again, with the columns shifted by that row's entries."""
    cdef Request request = p.request[0]
    cdef int64_t width = p.rows.matrix.width
    cdef double* direction = new_vector(&p.job, point_size(p.rows))
    cdef double* origin = new_vector(&p.job, width + 1)
    cdef Entries entries = open_entries(p, new_vector(&p.job, 2 * most_entries(p)))
    if p.job.out_of_memory:
        return NO_MEMORY
    read_row(p, row, &entries)
    copy(direction, p.request.x, p.outputs * width)
    move_origin(p, &entries, direction + p.outputs * width)
    use_shift(p, origin)  # zeros, until the row is written there
    write_row(p, row, &entries, <real*>origin)
    request.x, origin[width] = direction, 0
    use_shift(p, origin)
    cdef Pass second = p[0]
    second.request = &request
    return sum_all(&second, recession_task, RECESSION_COST * reading_cost(p), out)


cdef Status sum_recession(Pass* p, double* out) noexcept nogil:
    """A column's mean is far from all its usual entries if one is an outlier. Their terms are then
    so large that their differences go unfelt, which they do not when measured from one of them."""
    cdef double again[<int>ROW_CHANGES]
    cdef Status status = sum_all(p, recession_task, RECESSION_COST * reading_cost(p), out)
    if status != OK or out[<int>LOSING]:
        return status
    for row in range(p.rows.matrix.rows):
        if weight_of(p.rows, row):
            status = count_from_row(p, row, again)
            out[<int>LOSING] = again[<int>LOSING] > 0
            break
    return status


cdef void losers_task(const Pass* p, Slice* s, real* out) noexcept nogil:
    """Counts the rows that stand in the way of each coefficient by itself, in either direction."""
    cdef const Loss* loss = &p.rows.targets.loss
    cdef Entries* entries = &s.entries
    cdef int64_t i, k, row, place, width = p.rows.matrix.width, coefs = p.outputs * width
    cdef bint loses[2]  # as the row's score falls, and as it grows
    cdef real y, value
    for row in range(s.first, s.first + s.count):
        y = y_of(p.rows, row)
        read_row(p, row, entries)
        for k in range(p.outputs if weight_of(p.rows, row) else 0):
            loses[0] = y == k if p.outputs > 1 else not tails_off(loss, y, -1)
            loses[1] = y != k if p.outputs > 1 else not tails_off(loss, y, 1)
            for i in range(entries.count - 1):
                place, value = k * width + entry_column(p, entries, i), entries.values[i]
                out[place] += value != 0 and loses[value < 0]
                out[coefs + place] += value != 0 and loses[value > 0]
