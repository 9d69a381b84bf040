# Work on each fit that rests on sums of its points. A team shares the rows of one fit after
# another, or deals out the fits if they are many and small.

cdef enum:
    LONE_FIT_WORK = 1 << 20  # of a pass, up to which one of many fits goes to one thread

cdef struct FitRows:
    TracedPass p
    Job* job      # null if a member of a team runs the fit by itself
    UserSum* sum  # likewise
    void* scratch

# Works on one fit, in `room` of its own. It may add to the `totals` over the fits.
ctypedef Status (*FitTask)(void* query, FitRows* rows, real* room, real* totals) noexcept nogil

cdef struct EachFit:
    FitTask task
    void* query
    int64_t passes, room  # of a usual fit
    real* totals          # may be null, for one fit
    int64_t total_count
    const Traced* traced
    Job* job  # null if the fits run side by side
    UserSum sum
    Status status


cdef inline double score_rounding(const Traced* traced) noexcept nogil:
    return FLT_EPSILON if traced.calls_float32 else DBL_EPSILON


cdef Status sum_point(FitRows* rows, const real* x, real* sums) noexcept nogil:
    """Means over the rows, without the penalty. The loss is infinite unless all are finite."""
    cdef int64_t j, count = rows.p.batch.count
    cdef double unused, zero = 0, share = 1.0 / count
    cdef Status status = OK
    rows.p.x = x
    if not rows.job:
        gauss_newton_rows(&rows.p, 0, count, sums, rows.scratch)
    elif interrupted(rows.job):
        return STOPPED
    else:
        status = sum_tiles(rows.job, rows.sum, &rows.p, count, &unused, sums)
    for j in range(point_sums(rows.p.traced)):
        sums[j] *= share
        zero += 0 * sums[j]
    if zero != 0:
        sums[<int>POINT_LOSS] = INFINITY
    return status


cdef double run_fits(
    void* context, int64_t first, int64_t last, real* totals, void* scratch
) noexcept nogil:
    """A `RowTask` over fits, for an `EachFit`. Its scratch has a fit's room, and then a point's."""
    cdef EachFit* each = <EachFit*>context
    cdef FitRows rows
    cdef Status status
    rows.job, rows.sum, rows.scratch = each.job, &each.sum, <real*>scratch + each.room
    if totals:
        memset(totals, 0, each.total_count * sizeof(real))
    for fit in range(first, last):
        rows.p = pass_of_fit(each.traced, fit, NULL)
        status = each.task(each.query, &rows, <real*>scratch, totals)
        if status != OK:  # only the leader can meet one
            each.status = status
            break
    return 0


cdef Status run_fits_on_team(Job* job, void* argument) noexcept nogil:
    cdef EachFit* each = <EachFit*>argument
    cdef const Traced* traced = each.traced
    cdef int64_t cost = job.problem.cost // traced.fits + point_sums(traced)
    cdef void* scratch = NULL
    cdef double unused
    cdef UserSum* sum = &each.sum
    if traced.fits > 1 and cost * job.problem.rows <= LONE_FIT_WORK:
        cost *= job.problem.rows * each.passes
        open_item_sum(job, &sum.sums, each.total_count, cost, each.room + point_scratch(traced))
        sum.sums.task, sum.sums.context = run_fits, each
    else:
        open_tile_sum(job, sum, point_sums(traced), cost, point_scratch(traced), gauss_newton_rows)
        # A block must outweigh the clearing and adding of its matrix, even if its rows are sparse.
        sum.sums.least_rows = max(sum.sums.least_rows, traced.fit_size)
        sum.sums.most_rows = max(sum.sums.most_rows, traced.fit_size)
        each.job, scratch = job, reserve_reals(job, each.room)
    if job.out_of_memory:
        return NO_MEMORY
    # As the team's members do. A callback keeps its caller's mode, and switching is slow.
    cdef int former = flush_subnormals(not job.problem.calls_user or sum.flushes)
    if each.job:
        run_fits(each, 0, traced.fits, each.totals, scratch)
    else:
        each.status = sum_rows(job, &sum.sums, traced.fits, &unused, each.totals)
    flush_subnormals(former)
    return each.status


cdef Status for_each_fit(
    Job* job, FitTask task, void* query, int64_t passes, int64_t room, void* totals,
    int64_t total_count,
) noexcept nogil:
    cdef EachFit each
    memset(&each, 0, sizeof(EachFit))
    each.task, each.query, each.traced = task, query, <const Traced*>job.problem
    each.passes, each.room = passes, whole_vectors(room)
    each.totals, each.total_count = <real*>totals, total_count
    cdef bint is_serial = job.problem.calls_user and not job.problem.thread_safe
    job.threads = threads_for(job, 0 if is_serial else <double>job.problem.cost * job.problem.rows)
    cdef Status status = on_team(job, run_fits_on_team, &each)
    release(job)
    return status
