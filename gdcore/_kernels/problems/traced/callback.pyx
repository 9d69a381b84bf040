# A model whose scores and Jacobian come from a callback, and not from traced code.
#
# It is asked for some hundreds of rows at a time, which then fill the registers tile by tile. Those
# are the slopes, the seeds and the scores. The room after them has x, and then the answer's scores
# and Jacobian, all in the callback's own type.

cdef enum:
    MOST_ASKED_ROWS = 16 * TILE
    ANSWER_ROOM = 3072  # numbers that stay in the first-level cache


cdef inline int64_t answer_size(const Traced* traced) noexcept nogil:
    """The numbers in one row's answer."""
    return traced.outputs * (traced.fit_size + 1)


cdef inline int64_t asked_rows(const Traced* traced) noexcept nogil:
    cdef int64_t rows = min(ANSWER_ROOM // answer_size(traced), traced.problem.rows + TILE - 1)
    return TILE * max(min(rows, <int64_t>MOST_ASKED_ROWS) // TILE, 1)


cdef int64_t callback_registers(const Traced* traced) noexcept nogil:
    cdef int64_t room = traced.fit_size + asked_rows(traced) * answer_size(traced)
    return traced.fit_size + 2 * traced.outputs + room // TILE + 1


cdef inline real* called_score(const TracedTile* t, int64_t output) noexcept nogil:
    return register_at(t.seeds, t.traced.outputs + output)


cdef inline void* callback_room(const TracedTile* t) noexcept nogil:
    return called_score(t, t.traced.outputs)


cdef inline bint holds_only(const stored_t* values, int64_t size, stored_t zero) noexcept nogil:
    for i in range(size):
        if memcmp(values + i, &zero, sizeof(stored_t)):
            return False
    return True


cdef void call_model(TracedTile* t, stored_t* x) noexcept nogil:
    """Asks for the rows. The callback fails unless it writes some scores, and some of any Jacobian.

    They arrive as negative zeros. If those stay, a second call on positive ones tells whether they
    were the answer.
    """
    cdef const Traced* traced = t.traced
    cdef int64_t i, size = traced.fit_size, count = t.asked * traced.outputs
    cdef int64_t entries = count * size if t.differentiates else 0
    cdef int64_t in_order[MOST_ASKED_ROWS]
    cdef const int64_t* rows = t.p.batch.rows + t.first if t.p.batch.rows else &in_order[0]
    cdef stored_t* scores = x + size
    cdef stored_t* jacobian = scores + count if entries else NULL
    cdef stored_t zero = -0.0
    cdef bint lacks_scores = True, lacks_jacobian = entries > 0
    cdef int failure = 0
    count_from(t.first, in_order, 0 if t.p.batch.rows else t.asked)
    for i in range(size):
        x[i] = <stored_t>t.p.x[i]
    for _ in range(2):
        for i in range(count + entries):
            scores[i] = zero
        failure = traced.callback(x, size, rows, t.asked, scores, jacobian, traced.data)
        if failure:
            break
        lacks_scores = lacks_scores and holds_only(scores, count, zero)
        lacks_jacobian = lacks_jacobian and holds_only(jacobian, entries, zero)
        if not (lacks_scores or lacks_jacobian):
            return
        zero = 0
    t.has_failed = True
    fail(t.registers, failure)


cdef void read_scores(TracedTile* t, stored_t* room) noexcept nogil:
    cdef int64_t i, k, outputs = t.traced.outputs
    if t.first == t.first_asked + t.asked:
        t.first_asked, t.asked = t.first, min(t.last - t.first, asked_rows(t.traced))
        if not t.has_failed:
            call_model(t, room)
    room += t.traced.fit_size + (t.first - t.first_asked) * outputs
    for k in range(outputs):
        for i in range(TILE):  # the lanes beyond the rows count for nothing, and lie in the room
            called_score(t, k)[i] = <real>room[i * outputs + k]


cdef inline void add_chained(
    Unaliased slopes, const real* seeds, const stored_t* values, int64_t stride
) noexcept nogil:
    cdef int64_t i
    for i in range(TILE):
        (<real*>slopes)[i] += lane_chain(seeds[i], <real>values[i * stride])


cdef void read_slopes(const TracedTile* t, const stored_t* room) noexcept nogil:
    """The seeds times the tile's Jacobian, as the second stage of traced code gives."""
    cdef int64_t j, k, size = t.traced.fit_size, outputs = t.traced.outputs, pitch = outputs * size
    cdef const stored_t* jacobian = room + size + t.asked * outputs
    cdef real* slopes
    jacobian += (t.first - t.first_asked) * pitch
    for j in range(size):
        slopes = register_at(t.registers, j)
        fill_register(slopes, 0)
        for k in range(outputs):
            add_chained(slopes, register_at(t.seeds, k), jacobian + k * size + j, pitch)
