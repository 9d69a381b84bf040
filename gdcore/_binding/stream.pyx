# A stream's columns, as the kernels see them.

include "../_kernels/rules/adagrad_idle.pyx"

# Places in a row of the table. An output's value is the first of its own fields.
CENTRE, FACTOR, FILLED = range(3)
GAIN = 2  # among an output's fields
COLUMN_FIELDS = sizeof(StreamColumn) // sizeof(double)
OUTPUT_FIELDS = sizeof(StreamCoef) // sizeof(double)
INTERCEPTS = INTERCEPT_SLOT


def decay_adagrad(values, sums, counts, double lr, double decay, double eps):
    """Takes so many idle steps on each coefficient and its sum of squares, in place."""
    cdef int64_t i, size = len(values)
    cdef double* x = <double*>writable("x", values, np.float64, size)
    cdef double* squares = <double*>writable("the squares", sums, np.float64, size)
    cdef const int64_t* steps = <const int64_t*>readable("the steps", counts, np.int64, size)
    cdef AdagradCoef coef
    for i in range(size):
        coef = decay_idly(AdagradCoef(x[i], squares[i]), steps[i], lr, decay, eps)
        x[i], squares[i] = coef.x, coef.squares


cdef const double* by_column(str name, values, int64_t width) except? NULL:
    return <const double*>readable(name, values, np.float64, width)


cdef class NativeStream:
    """`learn` changes the table in place, and `undo` takes that back, however it ended."""

    cdef Stream stream
    cdef object table, penalty, changed, former, intercepts
    cdef int64_t former_slots

    def __init__(self, table, dict tally, penalty, bint unscaled):
        cdef Stream* stream = &self.stream
        cdef int64_t width = len(table.slots)
        self.table, self.penalty = table, penalty
        stream.table = <void*>readable("the table", table.rows, np.float64, table.rows.size)
        stream.slots = <uint32_t*>readable("the table's slots", table.slots, np.uint32, width)
        stream.matrix.width, stream.targets.outputs, stream.tally = width, table.outputs, tally
        stream.l2, stream.l1, stream.factors_are_unscaled = penalty.l2, penalty.l1, unscaled
        stream.l2_factors = by_column("l2's factors", penalty.l2_factors, width)
        stream.l1_factors = by_column("l1's factors", penalty.l1_factors, width)
        if penalty.bounds is not None:
            stream.low = by_column("the lower bounds", penalty.bounds[0], width)
            stream.high = by_column("the upper bounds", penalty.bounds[1], width)

    @property
    def tally(self):
        return self.stream.tally

    @property
    def centred_columns(self):
        """After `learn`, those whose centre is not zero. A chunk changes every one of them."""
        changed = self.changed[: self.stream.changed_count if self.stream.has_centres else 0]
        return changed[self.table.field(CENTRE, changed) != 0]

    def coefs(self, columns=None):
        """As (columns, outputs), in the user's units."""
        cdef int64_t count = self.stream.matrix.width
        if columns is not None:
            columns = row_numbers(columns, count)
            count = len(columns)
        coefs = np.empty((count, self.stream.targets.outputs))
        solver_kernels().read_stream(
            &self.stream, <const int64_t*>address(columns), count, <double*>address(coefs)
        )
        return coefs

    def learn(
        self, X, targets, dict tuning, *, bint intercept, centred, double inherited_weight,
        double weight_scale, double first_step, double wild_score, double mean_y,
        bint shuffle, seed, int64_t epoch,
    ):
        """Steps on each row. Returns their mean loss, each taken before its step."""
        cdef Stream* stream = &self.stream
        cdef int64_t rows = X.shape[0], width = X.shape[1], outputs = targets.outputs
        if width != stream.matrix.width or outputs != stream.targets.outputs or not rows:
            raise ValueError("the chunk does not have the stream's columns and outputs")
        fill_matrix(&stream.matrix, X)
        fill_targets(&stream.targets, targets, np.float64, rows)
        centred = row_numbers(centred, width)
        stream.centred, stream.centred_count = <const int64_t*>address(centred), len(centred)
        stream.single, stream.intercept, stream.tuning = X.dtype == np.float32, intercept, tuning
        stream.inherited_weight, stream.weight_scale = inherited_weight, weight_scale
        stream.first_step, stream.wild_score = first_step, wild_score
        stream.mean_y, stream.epoch = mean_y, epoch
        stream.partition = Partition(rows, rows, 1, 0, BY_ROWS if shuffle else IN_ORDER, seed)

        table, most = self.table, min(width, X.size) + len(centred)
        room = table.room_for(most)
        stream.table = writable("the table", room, np.float64, room.size)
        stream.slots = <uint32_t*>writable("the table's slots", table.slots, np.uint32, width)
        stream.sums = <ColumnSums*>writable("the sums", table.sums, np.float64, 4 * len(room))
        stream.slot_count = self.former_slots = len(table.rows)
        self.changed = np.empty(most + 1, np.int64)
        self.former = np.empty((min(most, self.former_slots + len(centred)), room.shape[1]))
        stream.changed, stream.former = <int64_t*>address(self.changed), address(self.former)
        self.intercepts = room[INTERCEPT_SLOT].copy()

        cdef Call call = Call()
        cdef Job* job = call.start(NULL, 1)
        cdef Status status
        with nogil:
            status = solver_kernels().learn_chunk(job, stream)
        table.rows = room[: stream.slot_count]
        call.finish(status)
        if status == NOT_FINITE:
            raise ValueError(
                f"the squares of column {stream.faulty_column} of X overflow float64: rescale it"
            )
        if status == DIVERGED:
            raise ValueError(
                "the squares of a row's gradient overflow float64: rescale y, the offset or the "
                "weights"
            )
        return stream.loss_sum / (rows * weight_scale)

    def undo(self):
        if self.intercepts is None:
            return
        table, changed = self.table, self.changed[: self.stream.changed_count]
        slots = table.slots[changed]
        is_new = slots >= self.former_slots
        table.rows[slots[~is_new]] = self.former[: self.stream.former_count]
        table.rows[INTERCEPT_SLOT], table.rows[self.former_slots :] = self.intercepts, 0
        table.slots[changed[is_new]] = 0
        table.rows = table.rows[: self.former_slots]
