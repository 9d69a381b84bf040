# Traced code, and a model that is made of it, as the kernels see them.
#
# The code's registers and places come from a `Program`, which was checked whole before it was
# assembled. Only the arrays, which their owners may change, are checked here.

FIT_NUMBERS = sizeof(FitState) // sizeof(double)
FAR = FAR_ERRORS, FAR_SHARE


def is_affordable(rows, size):
    """Whether Levenberg-Marquardt is, for one fit."""
    return affords_marquardt(rows, size)


def survey(states):
    """Whether any fit is running, the step that all have reached, and the most evaluations."""
    cdef int64_t fit, fits = len(states), pitch = states.shape[1]
    cdef const double* numbers = doubles("states", states, fits * pitch)
    cdef const FitState* state
    cdef double least = INFINITY, most = 0, evaluations = 0
    for fit in range(fits):
        state = <const FitState*>(numbers + fit * pitch)
        least = min(least, state.steps) if state.finding == <int>FIT_RUNNING else least
        most, evaluations = max(most, state.steps), max(evaluations, state.evaluations)
    return least < INFINITY, int(min(least, most)), int(evaluations)


cdef class NativeCode:
    """It owns the arrays of a `Code`."""

    cdef CustomLoss loss
    cdef object owners

    def __init__(self, instructions, starts, constants, int64_t registers, results):
        cdef Code* code = &self.loss.code
        instructions, results = np.array(instructions, np.int32), np.array(results, np.int32)
        constants = np.array(constants, np.float64)
        self.owners = instructions, constants, results
        code.instructions, code.starts = <const Instruction*>address(instructions), starts
        code.constants, code.constant_count = <const double*>address(constants), constants.size
        code.results, code.registers = <const int32_t*>address(results), registers
        self.loss.float32, self.loss.float64 = kernels_for(4), kernels_for(8)

    def as_loss(self, int link, int shape, bint convex):
        """A capsule for `fill_loss`, which lasts as long as this object does."""
        self.loss.info = LossInfo(
            "custom", <Link>link, <LossShape>shape, convex, REAL_Y, NO_LIKELIHOOD,
            NULL, READ_ONLY, 0,
        )
        return PyCapsule_New(&self.loss, "CustomLoss", NULL)

    def apply(self, z, y):
        """The value, the slope and the curvature of a loss, each with the shape of z."""
        cdef Loss loss = Loss(0, 0, &self.loss)
        cdef int64_t count = z.size
        if self.loss.code.registers > MOST_LOSS_REGISTERS:
            raise ValueError(
                f"the loss and its derivatives hold {self.loss.code.registers} values at once, but "
                f"the limit is {<int>MOST_LOSS_REGISTERS}"
            )
        answers = np.empty((3, *z.shape))
        cdef double* out = <double*>address(answers)
        cdef Scores scores = Scores(
            doubles("z", z, count), doubles("y", y, count), count, 1, count, out, out + count,
            out + 2 * count,
        )
        kernels_for(8).apply_loss(&loss, &scores)
        return answers


cdef class TracedProblem(NativeProblem):
    """Without `data` it only gives scores, and without a `loss` the score is the loss."""

    cdef Traced traced
    cdef object is_used

    def __init__(self, model, fields, indices, dtype, penalty, data=None, loss=None, places=None):
        """`places` is for several fits."""
        cdef Traced* traced = &self.traced
        self.open(&traced.problem, np.empty(0, dtype))
        self.owners = [model, fields, indices, data, loss, places]
        self.has_rows, traced.problem.rows, self.is_used = True, fields.rows, model.is_named
        traced.code, traced.outputs = (<NativeCode?>model.code).loss.code, model.outputs
        traced.fits, traced.fit_size = len(data.is_live) if data else 1, model.size
        traced.parameters = <const int64_t*>address(model.parameters)
        traced.parameter_count = len(model.parameters)
        self.fill_columns(model, fields)
        self.fill_lookups(model, indices)
        if loss is not None:
            fill_loss(&traced.loss, loss)
            traced.y = self.column("y", data.targets.y, traced.fits, 0, 1)
        if data and data.weights is not None:
            width = traced.fits if data.weights.ndim == 2 else 1
            traced.weights = self.column("sample_weight", data.weights, width, 0, width > 1)
        if places is not None:
            traced.places = <const int64_t*>address(places)
            traced.is_live = <uint8_t*>writable("is_live", data.is_live, np.bool_, traced.fits)
        if data and data.first is not None:
            x, losses = data.first
            traced.first_x = readable("the first x", x, self.dtype, traced.fits * traced.fit_size)
            traced.first_losses = <double*>writable("its losses", losses, np.float64, traced.fits)
        self.kernels.bind_traced(&traced.problem)
        self.set_penalty(penalty)

    cdef Column column(self, str name, table, int64_t width, int64_t first, bint by_fit) except *:
        cdef const char* start = <const char*>readable(
            name, table, float_type(table), self.problem.rows * width
        )
        cdef int itemsize = table.itemsize
        return Column(start + first * itemsize, width, by_fit, itemsize == sizeof(float))

    cdef void* keep(self, int64_t size) except NULL:
        cdef bytearray room = bytearray(size + 1)  # which the allocator aligns
        self.owners.append(room)
        return <char*>room

    cdef int fill_columns(self, model, fields) except -1:
        cdef Column* columns = <Column*>self.keep(len(model.columns) * sizeof(Column))
        self.traced.columns, self.traced.column_count = columns, len(model.columns)
        for i, (key, width, element) in enumerate(model.columns):
            columns[i] = self.column("X", fields.numbers(key), width, element, False)
        return 0

    cdef int fill_lookups(self, model, indices) except -1:
        cdef Traced* traced = &self.traced
        cdef Lookup* lookups = <Lookup*>self.keep(len(model.lookups) * sizeof(Lookup))
        cdef const void* index
        traced.lookups, traced.lookup_count = lookups, len(model.lookups)
        for i, (number, start, rows, width, first_row) in enumerate(model.lookups):
            index = readable("an index", indices[number], np.int64, traced.problem.rows)
            lookups[i] = Lookup(start, rows, width, first_row, <const int64_t*>index)
            traced.entry_count += width
            traced.table_rows = max(traced.table_rows, first_row + rows if first_row >= 0 else 0)
        traced.dense_ranges = <const int64_t*>address(model.dense_ranges)
        traced.range_count = len(model.dense_ranges) // 2
        return 0

    def answer(self, x, int64_t first_fit, slice rows, bint differentiates, int threads):
        """The `out` of a `TracedQuery`. x has a row for each fit from `first_fit` on."""
        cdef const Traced* traced = &self.traced
        cdef Call call = start_call(self.problem, threads)
        first, last, _ = rows.indices(traced.problem.rows)
        answers = traced.parameter_count + traced.entry_count if differentiates else traced.outputs
        out = np.empty((len(x), answers, last - first), self.dtype)
        cdef TracedQuery query = TracedQuery(
            traced, readable("x", x, self.dtype, len(x) * traced.fit_size), first_fit, len(x),
            first, last - first, differentiates, answers, address(out),
        )
        with nogil:
            call.finish(self.kernels.score_traced(&call.job, &query))
        return out

    def fit(self, states, bounds, double tol, int64_t first, log, clock, int threads):
        """Takes a step for each row of a history's `log`. It needs dense float64 code."""
        cdef Call call = start_call(self.problem, threads)
        cdef int64_t size = self.problem.size, numbers = self.traced.fits * FIT_NUMBERS
        low, high = bounds or (None, None)
        losses, _, times = log
        cdef Fits fits = Fits(
            <double*>writable("states", states, np.float64, numbers + 2 * size),
            <const uint8_t*>address(self.is_used), doubles("low", low, size),
            doubles("high", high, size), tol, first, len(losses), <double*>address(losses),
            <double*>address(times), clock.origin, NULL,
        )
        call.deadline = clock.origin + clock.deadline
        with nogil:
            call.finish(self.kernels.fit_traced(&call.job, &fits))

    def infer(self, x, is_held, hessian, double resolution, int threads):
        """For a row of x for each fit, the outputs of an `Inference`. It needs the same code."""
        cdef Call call = start_call(self.problem, threads)
        cdef int64_t fits = self.traced.fits, size = self.traced.fit_size
        is_unknown, inverse = np.full((fits, size), is_held, bool), np.empty((fits, size, size))
        step, totals = np.empty((fits, size)), np.empty((fits, sizeof(FitTotals) // sizeof(double)))
        cdef Inference inference = Inference(
            doubles("x", x, fits * size), doubles("hessian", hessian, size * size), resolution,
            <uint8_t*>address(is_unknown), <double*>address(inverse), <double*>address(step),
            <FitTotals*>address(totals),
        )
        with nogil:
            call.finish(self.kernels.infer_traced(&call.job, &inference))
        return is_unknown, inverse, step, totals
