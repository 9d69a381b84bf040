# The gradient of tables of parameters, and steps on only those of their rows that a batch reads.
#
# A member of the team owns a range of each table's rows, and goes through the batch in order, so
# the bits do not depend on the team. The other rows' steps are those of ../linear/idle.pyx.

cdef enum:
    VISIT_GROUP = 64  # of a batch's rows, whose cache misses overlap
    FLUSH_WORK = 16   # between two flushes, for each parameter

cdef struct TableRow:
    uint32_t reached  # the step since the last flush up to which it is updated
    uint8_t is_touched, is_measured
    real lazy_factor  # one over its chance of being in a batch

cdef enum Visit:
    CATCH_UP, ADD_SLOPES, TAKE_STEP, FLUSH

cdef struct Tables:
    const TracedPass* rows
    Visit visit
    int64_t count, parts  # of the rows whose slopes are at hand, and of the team
    real* gradient
    bint is_last  # of the batch's chunks, so that a step follows
    # The rest is for steps.
    const Run* run
    TableRow* table_rows  # null unless steps skip rows
    Parameters whole
    Layout layout
    Descent descent
    IdleSteps idle


cdef void catch_up_row(const Tables* t, const Lookup* lookup, int64_t row) noexcept nogil:
    cdef TableRow* state = &t.table_rows[lookup.first_row + row]
    cdef int64_t j, since = state.reached, first = lookup.start + row * lookup.width
    state.reached = <uint32_t>t.idle.now
    for j in range(first, first + (lookup.width if since < t.idle.now else 0)):
        take_idle_steps(&t.idle, since, &t.run.rule, &t.layout, j, 0)


cdef void step_row(const Tables* t, const Lookup* lookup, int64_t row) noexcept nogil:
    cdef TableRow* state = &t.table_rows[lookup.first_row + row]
    cdef int64_t first = lookup.start + row * lookup.width
    cdef const Descent* descent = &t.descent
    cdef const Rule* rule = &t.run.rule
    cdef Descent lazy
    cdef double l2, full
    if not state.is_touched:
        return
    if state.lazy_factor:  # as in ../linear/lazy_penalty.pyx
        l2 = t.rows.traced.problem.penalty.l2 * step_factor(t.run, t.rows.batch.count)
        full = min(l2 * state.lazy_factor, 1 / rule.lr if rule.traits.decay_is_linear else INFINITY)
        lazy, descent = t.descent, &lazy
        lazy.penalized.decay += <real>(full - l2)
    descend(descent, &t.whole, first, first + lookup.width, t.gradient + first)
    memset(t.gradient + first, 0, lookup.width * sizeof(real))
    state.is_touched = state.is_measured = False
    state.reached = <uint32_t>t.idle.now + 1


cdef void prefetch_table_row(const Tables* t, const Lookup* lookup, int64_t row) noexcept nogil:
    cdef int64_t first = lookup.start + row * lookup.width, size = lookup.width * sizeof(real)
    prefetch_all(t.gradient + first, size)
    if t.table_rows and lookup.first_row >= 0:
        prefetch(t.table_rows + lookup.first_row + row)
        prefetch_all(t.whole.x + first, size)
        for slot in range(t.whole.slots.count):
            prefetch_all(<real*>t.whole.slots.arrays[slot] + first, size)


cdef void visit_lookup(
    const Tables* t, const Lookup* lookup, Visit visit, int64_t part, const real* slopes
) noexcept nogil:
    """Slopes are added for the rows at hand. The other visits are to those of the whole batch."""
    cdef const TracedPass* p = t.rows
    cdef int64_t first = p.first if visit == ADD_SLOPES else 0
    cdef int64_t last = p.first + t.count if visit == ADD_SLOPES else p.batch.count
    cdef int64_t low = lookup.rows * part // t.parts, high = lookup.rows * (part + 1) // t.parts
    cdef bint is_sparse = t.table_rows != NULL and lookup.first_row >= 0
    cdef int64_t rows[VISIT_GROUP]
    cdef int64_t positions[VISIT_GROUP]
    cdef int64_t i, j, owned, width = lookup.width
    cdef const real* own
    cdef real* gradient
    while first < last and (is_sparse or visit == ADD_SLOPES):
        owned = 0
        for i in range(first, min(first + VISIT_GROUP, last)):
            rows[owned], positions[owned] = row_in_table(lookup, &p.batch, i), i
            owned += <uint64_t>(rows[owned] - low) < <uint64_t>(high - low)
        for i in range(0 if visit == TAKE_STEP else owned):
            prefetch_table_row(t, lookup, rows[i])
        for i in range(owned):
            if visit == CATCH_UP:
                catch_up_row(t, lookup, rows[i])
            elif visit == TAKE_STEP:
                step_row(t, lookup, rows[i])
            else:
                own = slopes + (positions[i] - p.first) * p.traced.entry_count
                gradient = t.gradient + lookup.start + rows[i] * width
                for j in range(width):
                    gradient[j] += own[j]
                if is_sparse:
                    t.table_rows[lookup.first_row + rows[i]].is_touched = True
        first += VISIT_GROUP


cdef void flush_table(const Tables* t, const Lookup* lookup, int64_t part) noexcept nogil:
    for row in range(lookup.rows * part // t.parts, lookup.rows * (part + 1) // t.parts):
        catch_up_row(t, lookup, row)
        t.table_rows[lookup.first_row + row].reached = 0


cdef void visit_tables(void* context, int64_t part) noexcept nogil:
    """The last chunk's slopes are followed by the step, without a wait for the team."""
    cdef const Tables* t = <const Tables*>context
    cdef const Lookup* lookups = t.rows.traced.lookups
    cdef const real* slopes = t.rows.entry_slopes
    cdef int64_t i, flushed = 0, count = t.rows.traced.lookup_count
    for i in range(count):
        if t.visit != FLUSH:
            visit_lookup(t, &lookups[i], t.visit, part, slopes)
            slopes += lookups[i].width
        elif lookups[i].first_row == flushed:  # the first lookup of its table
            flush_table(t, &lookups[i], part)
            flushed += lookups[i].rows
    for i in range(count if t.visit == ADD_SLOPES and t.is_last else 0):
        visit_lookup(t, &lookups[i], TAKE_STEP, part, NULL)


cdef void share_visit(const Job* job, Tables* t, Visit visit, int64_t rows) noexcept nogil:
    """Tables that are not sparse may overlap, and then their rows can have no owners."""
    cdef int64_t i, most = rows // VISIT_GROUP
    for i in range(t.rows.traced.lookup_count):
        most *= t.rows.traced.lookups[i].first_row >= 0
    t.visit, t.parts = visit, part_count(most, job.threads)
    each_part(visit_tables, t, t.parts)


cdef inline real* list_gradient(
    const Tables* t, real* listed, int64_t first, int64_t last, real l2
) noexcept nogil:
    for j in range(first, last):
        listed[j - first] = t.gradient[j] + l2 * t.whole.x[j]
    return listed + last - first


cdef Status clip_tables(const Job* job, const Tables* t, Run* run) noexcept nogil:
    """By the norm over the rows that the batch has read, and over the other parameters."""
    cdef const Traced* traced = t.rows.traced
    cdef const Batch* batch = &t.rows.batch
    cdef const int64_t* ranges = traced.dense_ranges
    cdef const Lookup* lookup
    cdef TableRow* state
    cdef real* end = <real*>run.measured
    cdef real l2 = <real>(job.problem.penalty.l2 / run.weight_scale)
    cdef int64_t row, first
    for i in range(traced.range_count):
        end = list_gradient(t, end, ranges[2 * i], ranges[2 * i + 1], l2)
    for i in range(traced.lookup_count):
        lookup = &traced.lookups[i]
        for position in range(batch.count if lookup.first_row >= 0 else 0):
            row = row_in_table(lookup, batch, position)
            state, first = &t.table_rows[lookup.first_row + row], lookup.start + row * lookup.width
            if not state.is_measured:
                state.is_measured = True
                end = list_gradient(
                    t, end, first, first + lookup.width, l2 * (state.lazy_factor or <real>1)
                )
    return find_clipping(job, run, <real*>run.measured, end - <real*>run.measured, batch.count)


cdef void find_lazy_factors(Tables* t, const Traced* traced) noexcept nogil:
    cdef Batch every_row = Batch(NULL, traced.problem.rows, traced.problem.rows)
    cdef double absence = 1 - <double>t.run.partition.size / every_row.count
    cdef const Lookup* lookup
    cdef TableRow* state
    for i in range(traced.lookup_count):
        lookup = &traced.lookups[i]
        for position in range(every_row.count if lookup.first_row >= 0 else 0):
            state = &t.table_rows[lookup.first_row + row_in_table(lookup, &every_row, position)]
            state.lazy_factor += 1
    for i in range(traced.table_rows):
        state = &t.table_rows[i]
        if state.lazy_factor:
            state.lazy_factor = <real>(1 / (1 - pow(absence, state.lazy_factor)))


cdef void open_tables(Job* job, Tables* t, Run* run) noexcept nogil:
    """Prepares for steps that skip rows, if the rule allows them and they pay."""
    cdef const Traced* traced = <const Traced*>job.problem
    cdef const Problem* problem = job.problem
    cdef int64_t read = run.partition.size * traced.lookup_count
    cdef bint decays = decays_idly(problem, run, read, traced.table_rows)
    cdef bint defers = read < traced.table_rows and can_defer(problem, run)
    if not (run.rule.lazy or (defers and (decays or idle_steps_compose(problem, run)))):
        return
    t.run, t.whole = run, parameters_of(problem, run)
    t.layout = layout_of(problem, run, problem.size)
    t.table_rows = <TableRow*>reserve(job, traced.table_rows * sizeof(TableRow))
    if t.table_rows != NULL and run.rule.lazy and problem.penalty.l2 != 0:
        find_lazy_factors(t, traced)
    if run.rule.lazy and not run.state.total:
        return
    run.flush_interval = max(<int64_t>POLL_WORK, FLUSH_WORK * problem.size)
    open_idle(job, &t.idle, run, decays)


cdef inline bint puts_steps_off(const Tables* t) noexcept nogil:
    return t.idle.steps != NULL or t.idle.decay != 0
