# Each row's scores, for predictions, or its gradient, for the diagnostics.


cdef double answer_rows(
    void* context, int64_t first, int64_t last, real* unused, void* scratch
) noexcept nogil:
    """A `RowTask` for a `TracedQuery`, over the rows of one fit after another."""
    cdef const TracedQuery* q = <const TracedQuery*>context
    cdef const Traced* traced = q.traced
    cdef int64_t before
    cdef TracedPass p
    cdef TracedTile t
    for fit in range(first // q.count, (last - 1) // q.count + 1):
        p = pass_of_fit(traced, q.first_fit + fit, <const real*>q.x + fit * traced.fit_size)
        p.first, before = q.first, fit * q.count
        open_tiles(&t, &p, max(first - before, 0), min(last - before, q.count), scratch)
        while score_next_tile(&t):
            if q.differentiates:
                find_tile_losses(&t, NULL)
                find_row_gradients(&t, not traced.is_live or traced.is_live[p.fit])
            for j in range(q.answers):
                move_rows(
                    <real*>q.out + (fit * q.answers + j) * q.count + t.first - q.first,
                    slope_of(&t, j) if q.differentiates else score_of(&t, j), t.count,
                )
    return 0


cdef Status score_traced(Job* job, void* query) noexcept nogil:
    """Answers a `TracedQuery`."""
    cdef const TracedQuery* q = <const TracedQuery*>query
    cdef int64_t cost = job.problem.cost // q.traced.fits
    cdef Status status = NO_MEMORY
    cdef double unused
    cdef RowSum sums
    job.threads = threads_for(job, <double>cost * q.fits * q.count)
    open_row_sum(job, &sums, 0, cost, scratch_reals(q.traced, 0) * sizeof(real))
    sums.task, sums.context = answer_rows, query
    if not job.out_of_memory:
        status = sum_rows(job, &sums, q.fits * q.count, &unused, NULL)
    release(job)
    return status
