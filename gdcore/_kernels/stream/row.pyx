# The row that a step works on. Its columns are copied out of the table into vectors, a lane for
# each entry. A sparse row's are copied back after its step, and a dense matrix's after its last.

cdef extern from "quads.h" nogil:
    void load_quads "gdk_load_quads"(void* fields, double** starts, int64_t offset)
    void store_quads "gdk_store_quads"(void* fields, double** starts, int64_t offset)

cdef enum:
    QUAD = 4  # the fields of a StreamColumn, and of a StreamCoef

cdef struct ColumnLanes:
    real centre[LANES]  # these four as in a StreamColumn
    real factor[LANES]
    real filled[LANES]
    real clock[LANES]
    real l2[LANES]  # and these as in a ColumnPenalty
    real l1[LANES]
    real low[LANES]
    real high[LANES]

cdef struct CoefLanes:
    real value[LANES]
    real threshold[LANES]
    real gain[LANES]
    real trace[LANES]

cdef struct StreamRow:
    int64_t count, blocks  # of its entries, and of their vectors
    double** records  # of its columns, in the table; the lanes beyond them have the `spare`
    double* spare
    ColumnLanes* columns
    CoefLanes* coefs  # (outputs, blocks)
    real* entries  # standardized
    real* sums     # for each output, the columns' part of its score, at full trust
    real* traces   # that of its score
    real* pulls    # minus the weighted slope
    real* reaches  # how far a unit of pull moves the score, at a rate of 1
    real* moves
    double haste   # multiplies the intercept's step
    RowLoss loss


cdef inline void set_lane_penalty(StreamRow* row, int64_t i, ColumnPenalty penalty) noexcept nogil:
    cdef ColumnLanes* columns = row.columns + i // LANES
    columns.l2[i % LANES], columns.l1[i % LANES] = penalty.l2, penalty.l1
    columns.low[i % LANES], columns.high[i % LANES] = penalty.low, penalty.high


cdef void open_stream_row(Job* job, const Stream* stream, StreamRow* row) noexcept nogil:
    cdef const Matrix* matrix = &stream.matrix
    cdef int64_t i, longest = 0, outputs = stream.targets.outputs
    for i in range(matrix.rows):
        longest = max(longest, first_entry(matrix, i + 1) - first_entry(matrix, i))
    cdef int64_t blocks = longest // LANES + 1
    row.count = row.blocks = 0
    row.records = <double**>reserve(job, blocks * LANES * sizeof(void*))
    row.spare = <double*>reserve(job, stream.record_bytes)
    row.columns = <ColumnLanes*>reserve(job, blocks * sizeof(ColumnLanes))
    row.coefs = <CoefLanes*>reserve(job, outputs * blocks * sizeof(CoefLanes))
    row.entries = <real*>reserve(job, (blocks * LANES + 7 * outputs) * sizeof(real))
    if job.out_of_memory:
        return
    row.sums = row.entries + blocks * LANES
    row.traces, row.pulls = row.sums + outputs, row.sums + 2 * outputs
    row.reaches, row.moves = row.sums + 3 * outputs, row.sums + 4 * outputs
    row.loss.scores, row.loss.slopes = row.sums + 5 * outputs, row.sums + 6 * outputs
    row.loss.loss, row.loss.outputs = &stream.targets.loss, outputs
    row.loss.link = describe_loss(row.loss.loss).link
    for i in range(blocks * LANES):
        set_lane_penalty(row, i, ColumnPenalty(stream.l2, stream.l1, -INFINITY, INFINITY))


cdef inline void prefetch_rows(const Stream* stream, int64_t near, int64_t far) noexcept nogil:
    """The records of the `near` row's columns, and the entries of the `far` one."""
    cdef int64_t i, first = first_entry(&stream.matrix, far), size = 4 if stream.single else 8
    cdef int64_t count = first_entry(&stream.matrix, far + 1) - first
    prefetch_all(<const char*>stream.matrix.values + first * size, count * size)
    if stream.places:
        prefetch_all(stream.places + first, count * sizeof(uint32_t))
        for i in range(row_start(&stream.matrix, near), row_start(&stream.matrix, near + 1)):
            prefetch_near(table_column(stream, stream.places[i]))


cdef inline void gather_row(const Stream* stream, StreamRow* shared, int64_t number) noexcept nogil:
    cdef int64_t b, i, k, first = first_entry(&stream.matrix, number), size = stream.record_bytes
    shared.count = first_entry(&stream.matrix, number + 1) - first
    shared.blocks = whole_vectors(shared.count) // LANES
    cdef StreamRow row = shared[0]  # which the writes cannot alias
    cdef const uint32_t* places = stream.places
    cdef char* table = <char*>stream.table
    for i in range(row.blocks * LANES):
        row.records[i] = row.spare if i >= row.count else <double*>(
            table + size * (places[first + i] if places else i)
        )
    for b in range(row.blocks):
        load_quads(row.columns + b, row.records + b * LANES, 0)
        for k in range(row.loss.outputs):
            load_quads(row.coefs + k * row.blocks + b, row.records + b * LANES, QUAD * (k + 1))
    if stream.l2_factors or stream.l1_factors or stream.has_bounds:
        for i in range(row.count):
            k = places[first + i] if places else i
            set_lane_penalty(&row, i, limited_penalty(stream, table_column(stream, k), k))


cdef inline void scatter_row(const StreamRow* shared) noexcept nogil:
    cdef StreamRow row = shared[0]
    for b in range(row.blocks):
        store_quads(row.columns + b, row.records + b * LANES, 0)
        for k in range(row.loss.outputs):
            store_quads(row.coefs + k * row.blocks + b, row.records + b * LANES, QUAD * (k + 1))


cdef inline vector times(vector a, vector b) noexcept nogil:
    return multiply_add(a, b, splat(0))


cdef inline void standardize_row(
    const Stream* stream, const StreamRow* shared, int64_t number
) noexcept nogil:
    cdef StreamRow row = shared[0]
    cdef int64_t b, first = first_entry(&stream.matrix, number)
    cdef const real* entries = entries_at(stream, first, row.count, row.entries)
    cdef vector entry
    for b in range(row.blocks):
        entry = load_some(entries + b * LANES, min(row.count - b * LANES, <int>LANES))
        entry = multiply_add(load(row.columns[b].centre), splat(-1), entry)
        store(row.entries + b * LANES, times(entry, load(row.columns[b].factor)))


cdef inline void penalize_lanes(
    Unaliased coef_lanes, const ColumnLanes* columns, double clock, double trust, Unaliased free
) noexcept nogil:
    cdef CoefLanes* coefs = <CoefLanes*>coef_lanes
    cdef StreamCoef coef
    for i in range(LANES):
        coef = penalized_coef(
            StreamCoef(coefs.value[i], coefs.threshold[i], coefs.gain[i], coefs.trace[i]),
            ColumnPenalty(columns.l2[i], columns.l1[i], columns.low[i], columns.high[i]),
            clock - columns.clock[i],
            trust,
        )
        coefs.value[i], coefs.threshold[i], coefs.trace[i] = coef.value, coef.threshold, coef.trace
        (<real*>free)[i] = shrink(coef.value, coef.threshold)


cdef inline void score_row(const Stream* stream, StreamRow* shared) noexcept nogil:
    """Penalizes the row's coefficients, and finds each output's score and its trace."""
    cdef StreamRow row = shared[0]
    cdef CoefLanes* coefs
    cdef double clock = stream.tally.clock, trust = stream.tally.trust
    cdef vector sums, traces
    cdef real free[LANES]
    for k in range(row.loss.outputs):
        coefs = row.coefs + k * row.blocks
        sums = traces = splat(0)
        for b in range(row.blocks):
            penalize_lanes(coefs + b, row.columns + b, clock, trust, free)
            sums = multiply_add(load(free), load(row.entries + b * LANES), sums)
            traces = multiply_add(load(coefs[b].trace), load(row.entries + b * LANES), traces)
        row.sums[k] = sum_lanes(sums)
        row.loss.scores[k] = coefs_of(stream.intercepts)[k].value + trust * row.sums[k]
        row.traces[k] = coefs_of(stream.intercepts)[k].trace + trust * sum_lanes(traces)
    for b in range(row.blocks):
        store(row.columns[b].clock, splat(clock))


cdef inline double lowered_gain(
    double gain, double first_gain, double pull, double entry
) noexcept nogil:
    """With an entry's gradient added to Adagrad's sum."""
    gain = first_gain if (gain == 0) & (entry != 0) else gain
    return gain / root(1 + square(gain * entry * pull))


cdef inline void lower_lanes(
    Unaliased gains, const real* entries, double first_gain, double pull, Unaliased directions
) noexcept nogil:
    for i in range(LANES):
        (<real*>gains)[i] = lowered_gain((<real*>gains)[i], first_gain, pull, entries[i])
        (<real*>directions)[i] = (<real*>gains)[i] * entries[i]


cdef inline double lower_gains(
    const Stream* stream, StreamRow* row, int64_t k, double first_gain, double pull
) noexcept nogil:
    """Adds the row's gradient to Adagrad's sums. Returns its reach."""
    cdef CoefLanes* coefs = row.coefs + k * row.blocks
    cdef StreamCoef* intercept = coefs_of(stream.intercepts) + k
    cdef vector reach = splat(0)
    cdef real directions[LANES]
    cdef bint has_intercept = stream.settings.intercept
    intercept.gain = lowered_gain(intercept.gain, first_gain, pull, has_intercept)
    for b in range(row.blocks):
        lower_lanes(coefs[b].gain, row.entries + b * LANES, first_gain, pull, directions)
        reach = multiply_add(load(directions), load(row.entries + b * LANES), reach)
    return stream.tally.trust * sum_lanes(reach) + has_intercept * row.haste * intercept.gain
