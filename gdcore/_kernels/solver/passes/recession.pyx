# Which rows gain, and which lose, as the parameters go on without end in some direction.
#
# If some gain and none lose, the loss has no minimum. The direction is for the shifted rows.

cdef enum:
    GAINING, LOSING

cdef struct Move:
    double change, size  # of a score, and the sum of its terms' magnitudes


cdef Move move_of(const Pass* p, const Entries* entries, int64_t k) noexcept nogil:
    cdef int64_t i, j, width = p.rows.matrix.width
    cdef Move move = Move(0, 0)
    cdef double term
    for i in range(entries.count):
        j = entry_column(p, entries, i)
        j = k * width + j if j < width else p.outputs * width + k
        term = entries.values[i] * p.request.x[j]
        move.change += term
        move.size += fabs(term)
    return move


cdef inline bint is_felt(Move move) noexcept nogil:
    """A direction is known only so well, and a smaller change may be terms that should cancel."""
    return fabs(move.change) > 1e-6 * move.size


cdef double recession_task(
    void* context, int64_t first, int64_t last, real* out, void* scratch
) noexcept nogil:
    cdef const Pass* p = <const Pass*>context
    cdef const Loss* loss = &p.rows.targets.loss
    cdef Entries entries = open_entries(p, scratch)
    cdef Move move, own
    cdef int64_t k, row
    cdef real y, weight
    out[<int>GAINING] = out[<int>LOSING] = 0
    for row in range(first, last):
        y, weight = (<const real*>p.rows.targets.y)[row], weight_of(p.rows, row)
        read_row(p, row, &entries)
        if not is_multiclass(loss):
            move = move_of(p, &entries, 0)
            if is_felt(move):
                out[GAINING if tails_off(loss, y, move.change) else LOSING] += weight
        elif 0 <= y < p.outputs:
            own = move_of(p, &entries, <int64_t>y)
            for k in range(p.outputs):
                move = move_of(p, &entries, k)
                move = Move(move.change - own.change, move.size + own.size)
                if is_felt(move):
                    out[GAINING if move.change < 0 else LOSING] += weight
    return 0
