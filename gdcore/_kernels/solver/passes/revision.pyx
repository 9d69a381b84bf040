# A Hessian of one output that is brought up to date, and not summed afresh.
#
# From one point of a path to the next, most rows keep their curvature. Only those whose curvature
# has changed by more than the request's `laxity` are read. So this answer depends on earlier ones.

cdef inline double least_kept_share() noexcept nogil:
    """Of a diagonal entry's peak. Below it, the rounding of what was subtracted would show."""
    return 1e-3


cdef inline bint has_changed(const Pass* p, int64_t row) noexcept nogil:
    cdef double counted = p.rows.revised.curvature[row]
    return fabs(p.rows.curvature[row] - counted) > p.request.laxity * counted


cdef bint is_worth_revising(const Pass* p) noexcept nogil:
    cdef const RowBlock* rows = p.rows
    cdef int64_t row, changed = 0, vanished = 0
    if not rows.revised.valid or rows.revised.shift != p.request.shift:
        return False
    for row in range(rows.matrix.rows):
        changed += has_changed(p, row)
        vanished += rows.curvature[row] < 1e-100 * rows.revised.curvature[row]
    return not vanished and 4 * changed < 3 * rows.matrix.rows


cdef int64_t list_changes(const Pass* p, double sign) noexcept nogil:
    """Draws the rows whose curvature has risen, or else fallen, with factors for the change."""
    cdef const RowBlock* rows = p.rows
    cdef double* counted = rows.revised.curvature
    cdef int64_t row, count = 0
    cdef double change
    for row in range(rows.matrix.rows):
        change = sign * (rows.curvature[row] - counted[row]) * weight_of(rows, row)
        if change > 0 and has_changed(p, row):
            rows.drawn[count], rows.factors[count] = row, change / rows.curvature[row]
            counted[row] = rows.curvature[row]
            count += 1
    return count


cdef Status add_changes(Job* job, Pass* p, double sign, double* room) noexcept nogil:
    p.first_set = 0
    cdef Status status = sum_hessian(job, p, list_changes(p, sign), room)
    add_multiple(p.rows.revised.matrix, sign, room, p.request.size)
    return status


cdef bint keeps_its_digits(const Revised* revised, int64_t order) noexcept nogil:
    """It also notes the diagonal's peaks."""
    cdef bint kept = True
    cdef int64_t j
    for j in range(order):
        revised.peaks[j] = max(revised.peaks[j], revised.matrix[j * (order + 1)])
        kept &= revised.matrix[j * (order + 1)] >= least_kept_share() * revised.peaks[j]
    return kept


cdef Status revise_hessian(Job* job, Pass* p, double* out) noexcept nogil:
    cdef RowBlock* rows = p.rows
    cdef Revised* revised = &rows.revised
    cdef int64_t order = rows.matrix.width + 1
    cdef Status status = OK
    if not (
        has_room(rows, &revised.matrix, p.request.size)
        and has_room(rows, &revised.curvature, rows.matrix.rows)
        and has_room(rows, &revised.peaks, order)
    ):
        return NO_MEMORY
    cdef bint revises = is_worth_revising(p)
    if revises:
        status = add_changes(job, p, 1, out)
        status = add_changes(job, p, -1, out) if status == OK else status
    if status == OK and not (revises and keeps_its_digits(revised, order)):
        p.first_set = 0
        status = sum_hessian(job, p, take_every_row(rows), revised.matrix)
        copy(revised.curvature, rows.curvature, rows.matrix.rows)
        clear(revised.peaks, order)
        keeps_its_digits(revised, order)
    revised.valid, revised.shift = status == OK, p.request.shift
    copy(out, revised.matrix, p.request.size)
    return status
