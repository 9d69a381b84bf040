# A sweep on a team, with the same bits at any size of the team.
#
# Each part owns a range of columns, which stays in its cache. While the leader visits one tile, the
# parts add the last tile's changes to their columns, and find their shares of the next one's
# products. So a product lacks the changes of up to two tiles. Most of what those would add lies
# along the rows' main direction, and the leader puts that back; `overlap.pyx` bounds the rest.

cdef enum:
    MOST_PARTS = 16
    LEAST_PART_ENTRIES = 4  # of a row
    VISIT_COST = 16  # of the leader's work on a row, in entries
    CUT_SAMPLE = 2048  # entries
    RARE_COST = 4  # of an entry whose column is not in the cache, beside one whose column is
    VALUES_AHEAD = 8  # rows

cdef extern from *:
    # Of the scores' first unit: what a fixed product has room for while the coefficients are small.
    const double LEAST_TERM_BOUND "256.0"

cdef struct ColumnPart:  # even and odd tiles take turns in the arrays of two
    uint64_t products[2][TILE]
    Slice entries[2][TILE]

cdef struct ColumnParts:
    ColumnPart each[MOST_PARTS]
    int64_t count
    int64_t first_columns[MOST_PARTS]
    int64_t* cuts  # (rows, count + 1): where each part's entries begin

cdef struct EntrySample:
    int64_t columns[CUT_SAMPLE]
    int64_t costs[CUT_SAMPLE]
    int64_t total

cdef struct TeamSweep:
    int64_t phase  # the number of the tile that the leader visits
    double unseen  # the last tile's changes, times its rows' common parts
    double changes[2][TILE]
    DualSolver* solver  # the leader's
    DualSolver steady   # a copy for the parts, in lines to which nobody writes
    Slice positions
    double rounder  # for fixed products


cdef inline Slice tile_at(const TeamSweep* sweep, int64_t number) noexcept nogil:
    """Its positions, which are none outside the slice at hand."""
    cdef int64_t first = sweep.positions.first + number * TILE
    return Slice(first, first if number < 0 else min(first + TILE, sweep.positions.last))


cdef void sweep_columns(const TeamSweep* sweep, int64_t number) noexcept nogil:
    """Adds the last tile's changes, and finds the next one's products, in a part's columns."""
    cdef const DualSolver* solver = &sweep.steady
    cdef ColumnParts* parts = <ColumnParts*>solver.parts
    cdef Slice last = tile_at(sweep, sweep.phase - 1), next = tile_at(sweep, sweep.phase + 1)
    cdef int64_t i, turn = (sweep.phase + 1) & 1, index = 8 if solver.matrix.wide else 4
    cdef int64_t count = next.last - next.first, pitch = parts.count + 1
    cdef const int64_t* cuts = parts.cuts + number
    cdef const int64_t* cut
    cdef Slice* entries = parts.each[number].entries[turn]
    prefetch_all(sweep.changes[turn], TILE * sizeof(double))
    for i in range(TILE):
        if i < last.last - last.first and sweep.changes[turn][i]:
            follow_change(solver, entries[i], sweep.changes[turn][i])
        if i < count:
            cut = cuts + solver.order[next.first + i] * pitch
            entries[i] = Slice(cut[0], cut[1])
            prefetch_all(<char*>solver.matrix.columns + cut[0] * index, (cut[1] - cut[0]) * index)
        if i < min(count, <int64_t>VALUES_AHEAD):
            fetch_entries(solver, entries[i])
    for i in range(count):
        cut = cuts + solver.order[min(next.last + i, solver.active - 1)] * pitch
        prefetch_all(cut, sizeof(Slice))
        parts.each[number].products[turn][i] = fixed_product(
            solver, entries[i], entries[min(i + VALUES_AHEAD, count - 1)], sweep.rounder
        )


cdef void visit_with_parts(TeamSweep* sweep) noexcept nogil:
    cdef DualSolver* solver = sweep.solver
    cdef const ColumnParts* parts = <const ColumnParts*>solver.parts
    cdef int64_t i, part, turn = sweep.phase & 1
    cdef double common, product, own = 0, unit = sweep.rounder / 1.5 * DBL_EPSILON
    cdef uint64_t sums[TILE]
    cdef double changes[TILE]
    cdef Visit visit
    memset(sums, 0, sizeof(sums))
    for part in range(parts.count):
        for i in range(TILE):
            sums[i] += parts.each[part].products[turn][i]
    begin_visit(solver, &visit, Slice(tile_at(sweep, sweep.phase).first, sweep.positions.last))
    for i in range(visit.tile.count):
        common = solver.rows[visit.tile.rows[i]].common
        product = unit * <int64_t>sums[i] - common * (sweep.unseen + own)
        changes[i] = visit_row(solver, &visit, i, product)
        own += common * changes[i]
    end_visit(solver, &visit)
    copy(sweep.changes[turn], changes, visit.tile.count)
    sweep.unseen = own


cdef void sweep_part(void* context, int64_t number) noexcept nogil:
    cdef TeamSweep* sweep = <TeamSweep*>context
    if number == 0 and sweep.phase >= 0:
        visit_with_parts(sweep)
    sweep_columns(sweep, number)


cdef void sweep_on_team(DualSolver* solver, Slice positions) noexcept nogil:
    cdef const DualProgress* progress = &solver.progress
    cdef double bound = max(  # of a product's terms, by Cauchy and Schwarz
        sqrt(2 * fabs(progress.penalty) * progress.longest), LEAST_TERM_BOUND * progress.first_unit
    )
    cdef TeamSweep sweep
    sweep.solver, sweep.steady, sweep.positions = solver, solver[0], positions
    sweep.rounder = 1.5 * from_bits(to_bits(8 * bound) >> MANTISSA << MANTISSA)
    sweep.phase, sweep.unseen = -1, 0
    while positions.first + (sweep.phase - 1) * TILE < positions.last:
        each_part(sweep_part, &sweep, (<const ColumnParts*>solver.parts).count)
        sweep.phase += 1


cdef void sample_entries(const Matrix* X, EntrySample* sample) noexcept nogil:
    """Takes a column that it meets only once for a rare one."""
    cdef int64_t i, j, repeats
    for i in range(CUT_SAMPLE):
        sample.columns[i] = column_at(X, <int64_t>(golden_fraction(i) * row_start(X, X.rows)))
    sample.total = 0
    for i in range(CUT_SAMPLE):
        repeats = 0
        for j in range(CUT_SAMPLE):
            repeats += sample.columns[j] == sample.columns[i]
        sample.costs[i] = 1 if repeats > 1 else RARE_COST
        sample.total += sample.costs[i]


cdef int64_t column_quantile(const EntrySample* sample, int64_t width, double share) noexcept nogil:
    """The first column of a cache line that has that share of the sample's cost below it."""
    cdef int64_t i, middle, below, low = 0, high = width
    while low < high:
        middle, below = (low + high) // 2, 0
        for i in range(CUT_SAMPLE):
            below += sample.costs[i] * (sample.columns[i] < middle)
        low, high = (middle + 1, high) if below < share * sample.total else (low, middle)
    return low - low % LINE_REALS


cdef void cut_rows(void* context, int64_t number) noexcept nogil:
    """Fills a part's share of the `cuts`."""
    cdef const Matrix* X = &(<const DualSolver*>context).matrix
    cdef const ColumnParts* parts = <const ColumnParts*>(<const DualSolver*>context).parts
    cdef int64_t* cut
    cdef int64_t row, i
    for row in range(X.rows * number // parts.count, X.rows * (number + 1) // parts.count):
        cut = parts.cuts + row * (parts.count + 1)
        cut[0], cut[parts.count] = row_start(X, row), row_start(X, row + 1)
        for i in range(1, parts.count):
            cut[i] = cut[0] + count_below(stored_row(X, row), parts.first_columns[i])


cdef bint open_parts(DualSolver* solver) noexcept nogil:
    """Gives them equal work, of which the leader's includes its visits."""
    cdef const Matrix* X = &solver.matrix
    cdef int64_t i, length = row_entries(X), most = min(length // LEAST_PART_ENTRIES, MOST_PARTS)
    cdef int64_t count = part_count(most, solver.threads)
    cdef double visits = <double>VISIT_COST / length
    cdef double leaders = greater(0, (1 + visits) / count - visits)
    cdef EntrySample sample
    cdef ColumnParts* parts = <ColumnParts*>reserve(&solver.workspace, sizeof(ColumnParts))
    cdef void* cuts = reserve(&solver.workspace, X.rows * (count + 1) * sizeof(int64_t))
    if solver.workspace.out_of_memory:
        return False
    solver.parts, parts.count, parts.cuts = parts, count, <int64_t*>cuts
    if count > 1:
        sample_entries(X, &sample)
    for i in range(1, count):
        parts.first_columns[i] = column_quantile(
            &sample, X.width, leaders + (1 - leaders) * (i - 1) / (count - 1)
        )
    each_part(cut_rows, solver, count)
    return True
