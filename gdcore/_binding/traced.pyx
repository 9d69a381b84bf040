# Traced code, and a model that is made of it, as the kernels see them.

LOSS_REGISTERS = MOST_LOSS_REGISTERS
FIT_NUMBERS = sizeof(FitState) // sizeof(double)
FAR = FAR_ERRORS, FAR_SHARE


def is_affordable(rows, size):
    """Whether Levenberg-Marquardt is, for one fit."""
    return affords_marquardt(rows, size)


cdef int require(bint holds, str what) except -1:
    if not holds:
        raise ValueError(f"{what} do not agree")
    return 0


def survey(states):
    """Whether any fit is running, the step that all have reached, and the most evaluations."""
    cdef int64_t fit, fits = len(states), pitch = states.shape[1]
    cdef const double* numbers = <const double*>readable("states", states, np.float64, fits * pitch)
    cdef const FitState* state
    cdef double least = INFINITY, most = 0, evaluations = 0
    require(pitch > FIT_NUMBERS, "the states and a fit")
    for fit in range(fits):
        state = <const FitState*>(numbers + fit * pitch)
        least = min(least, state.steps) if state.finding == <int>FIT_RUNNING else least
        most, evaluations = max(most, state.steps), max(evaluations, state.evaluations)
    return least < INFINITY, int(min(least, most)), int(evaluations)


cdef const int64_t* places_within(str name, values, int64_t limit) except NULL:
    cdef int64_t i, count = values.size
    cdef const int64_t* places = <const int64_t*>readable(name, values, np.int64, count)
    for i in range(count):
        if not 0 <= places[i] < limit:
            raise ValueError(f"{name} lie outside x")
    return places


cdef bint is_sound(const Code* code, int64_t count, int64_t inputs, int64_t results) noexcept:
    cdef int64_t i, given = code.constant_count + inputs, registers = code.registers
    cdef const Instruction* it
    cdef bint holds = 0 <= inputs <= given <= registers <= INT32_MAX
    for i in range(STAGES):
        holds &= 0 <= code.starts[i] <= code.starts[i + 1] <= count
    for i in range(count):
        it = code.instructions + i
        holds &= 0 <= it.operation < OPERATIONS and given <= it.target < registers
        holds &= min(it.a, it.b, it.c) >= 0 and max(it.a, it.b, it.c) < registers
        holds &= it.target not in (it.a, it.b, it.c)
    for i in range(results):
        holds &= 0 <= code.results[i] < registers
    return holds


cdef class NativeCode:
    """It owns a copy of an `Assembly`, and has checked each register that the copy names."""

    cdef CustomLoss loss
    cdef int64_t inputs, results
    cdef object owners

    def __init__(self, assembly):
        cdef Code* code = &self.loss.code
        cdef int stage
        instructions = np.array(assembly.instructions, np.int32).reshape(-1, 5)
        constants = np.array(assembly.constants, np.float64)
        results = np.array(assembly.results, np.int32)
        self.owners = instructions, constants, results
        self.inputs, self.results = assembly.inputs, results.size
        code.instructions = <const Instruction*>address(instructions)
        code.constants, code.constant_count = <const double*>address(constants), constants.size
        code.results, code.registers = <const int32_t*>address(results), assembly.registers
        self.loss.float32, self.loss.float64 = kernels_for(4), kernels_for(8)
        for stage in range(STAGES + 1):
            code.starts[stage] = assembly.starts[stage]
        require(is_sound(code, len(instructions), self.inputs, self.results), "code and registers")

    def as_loss(self, int link, int shape, bint convex):
        """A capsule for `fill_loss`, which lasts as long as this object does."""
        self.require_loss()
        self.loss.info = LossInfo(
            "custom", <Link>link, <LossShape>shape, convex, REAL_Y, NO_LIKELIHOOD,
            NULL, READ_ONLY, 0,
        )
        return PyCapsule_New(&self.loss, "CustomLoss", NULL)

    cdef int require_loss(self) except -1:
        fits = self.loss.code.registers <= MOST_LOSS_REGISTERS
        return require(fits and self.inputs == 2 and self.results == 3, "the code and a loss")

    def apply(self, z, y):
        """The value, the slope and the curvature of a loss, each with the shape of z."""
        self.require_loss()
        cdef Loss loss = Loss(0, 0, &self.loss)
        cdef int64_t count = z.size
        answers = np.empty((3, *z.shape))
        cdef double* out = <double*>address(answers)
        cdef Scores scores = Scores(
            readable("z", z, np.float64, count), readable("y", y, np.float64, count), count, 1,
            count, out, out + count, out + 2 * count,
        )
        kernels_for(8).apply_loss(&loss, &scores)
        return answers


cdef Column column_of(str name, array, int64_t rows, int64_t element) except *:
    """One of a C-ordered table's, or all of a vector. None gives one without values."""
    if array is None:
        return Column(NULL, 0, 0, False)
    cdef bint is_float32 = array.dtype == np.float32
    cdef int64_t width = array.shape[1] if array.ndim == 2 else 1
    cdef const char* start = <const char*>readable(
        name, array, np.float32 if is_float32 else np.float64, rows * width
    )
    require(0 <= element < width, "the model and the columns")
    return Column(start + element * (4 if is_float32 else 8), width, width > 1, is_float32)


cdef class TracedProblem(NativeProblem):
    """Without `data` it only gives scores. `places` is for several fits."""

    cdef Traced traced
    cdef object is_used

    def __init__(self, compiled, inputs, dtype, penalty, data=None, loss=None, places=None):
        """Without a `loss`, the score is the loss."""
        cdef Traced* traced = &self.traced
        cdef NativeCode code = <NativeCode?>compiled.code
        self.open(&traced.problem, np.empty(0, dtype))
        self.owners = [compiled, inputs, data, loss, places]
        self.has_rows, traced.problem.rows, self.is_used = True, inputs.rows, compiled.is_named
        traced.code, traced.outputs = code.loss.code, compiled.outputs
        traced.fits, traced.fit_size = 1 if places is None else len(data.is_live), compiled.size
        traced.parameter_count = compiled.parameters.size
        traced.parameters = places_within("the parameters", compiled.parameters, traced.fit_size)
        self.fill_columns(compiled, inputs)
        self.fill_lookups(compiled, inputs)
        variables = traced.parameter_count + traced.entry_count
        require(
            min(inputs.rows, traced.outputs, traced.fits) >= 1
            and code.inputs == variables + traced.column_count + traced.outputs
            and code.results == traced.outputs + variables,
            "the code and its inputs",
        )
        if loss is not None:
            fill_loss(&traced.loss, loss)
            require(traced.outputs == 1 or loss._multiclass, "the scores and the loss")
            traced.y = column_of("y", data.targets.y, inputs.rows, 0)
            require(traced.y.stride == traced.fits, "y and the fits")
        traced.weights = column_of("sample_weight", data and data.weights, inputs.rows, 0)
        require(traced.weights.stride in (0, 1, traced.fits), "the weights and the fits")
        if places is not None:
            self.fill_fits(data, places)
        self.kernels.bind_traced(&traced.problem)
        self.set_penalty(penalty)

    cdef int fill_fits(self, data, places) except -1:
        cdef Traced* traced = &self.traced
        cdef int64_t fits = traced.fits, size = fits * traced.fit_size
        self.require_dense()
        places_within("the last fit's places", places[:, 0] + (fits - 1) * places[:, 1], size)
        require(places.shape == (traced.fit_size, 2), "the places and x")
        traced.places = places_within("the places", places, size)
        traced.is_live = <uint8_t*>writable("is_live", data.is_live, np.bool_, fits)
        if data.first is not None:
            x, losses = data.first
            traced.first_x = readable("the first x", x, self.dtype, size)
            traced.first_losses = <double*>writable("the first losses", losses, np.float64, fits)
        return 0

    cdef void* keep(self, int64_t size) except NULL:
        cdef bytearray room = bytearray(size + 1)  # which the allocator aligns
        self.owners.append(room)
        return <char*>room

    cdef int fill_columns(self, compiled, inputs) except -1:
        cdef Column* columns = <Column*>self.keep(len(compiled.columns) * sizeof(Column))
        cdef int64_t i
        for i in range(len(compiled.columns)):
            field, element = compiled.columns[i]
            columns[i] = column_of("X", inputs.numbers[field], inputs.rows, element)
        self.traced.columns, self.traced.column_count = columns, len(compiled.columns)
        return 0

    cdef int fill_lookups(self, compiled, inputs) except -1:
        cdef Traced* traced = &self.traced
        cdef Lookup* lookups = <Lookup*>self.keep(len(compiled.lookups) * sizeof(Lookup))
        cdef int64_t i, start, rows, width, first_row
        for i in range(len(compiled.lookups)):
            number, start, rows, width, first_row = compiled.lookups[i]
            is_inside = start >= 0 and width > 0 and 0 < rows <= (traced.fit_size - start) // width
            require(is_inside and -1 <= first_row <= traced.table_rows, "a table and x")
            lookups[i] = Lookup(start, rows, width, first_row, <const int64_t*>readable(
                "an index", inputs.indices[number], np.int64, inputs.rows
            ))
            traced.entry_count += width
            traced.table_rows = max(traced.table_rows, first_row + rows if first_row >= 0 else 0)
        traced.lookups, traced.lookup_count = lookups, len(compiled.lookups)
        traced.dense_ranges = places_within("the ranges", compiled.dense_ranges, compiled.size + 1)
        traced.range_count = compiled.dense_ranges.size // 2
        return 0

    cdef int require_dense(self) except -1:
        cdef const Traced* traced = &self.traced
        is_dense = traced.parameter_count == traced.fit_size and not traced.lookup_count
        return require(is_dense, "the code and the parameters")

    def score(self, x, int64_t first, int64_t count, bint differentiates, int threads):
        """For a row of x for each fit: the scores of some rows, and their Jacobian.

        Unless it `differentiates`, that has no variables.
        """
        cdef const Traced* traced = &self.traced
        cdef Call call = Call()
        cdef Job* job = call.start(self.problem, threads)
        cdef Status status
        require(0 <= first < first + count <= traced.problem.rows, "the rows and the data")
        variables = traced.parameter_count + traced.entry_count if differentiates else 0
        scores = np.empty((len(x), traced.outputs, count), self.dtype)
        jacobian = np.empty((len(x), traced.outputs, variables, count), self.dtype)
        cdef TracedQuery query = TracedQuery(
            readable("x", x, self.dtype, len(x) * traced.fit_size), len(x), first, count,
            address(scores), address(jacobian if variables else None),
        )
        with nogil:
            status = self.kernels.score_traced(job, &query)
        call.finish(status)
        return scores, jacobian

    def fit(
        self, states, bounds, double tol, int64_t first_step, losses, times, clock, int threads
    ):
        """Advances each fit to step ``first_step + len(times)``, by Levenberg-Marquardt."""
        cdef Call call = Call()
        cdef Job* job = call.start(self.problem, threads)
        cdef int64_t size = self.problem.size, steps = len(times)
        cdef int64_t numbers = self.traced.fits * FIT_NUMBERS
        cdef Status status
        self.require_dense()
        require(self.dtype is np.float64 and self.traced.y.values != NULL, "method and problem")
        low, high = bounds or (None, None)
        cdef Fits fits = Fits(
            <double*>writable("states", states, np.float64, numbers + 2 * size),
            <const uint8_t*>readable("is_used", self.is_used, np.bool_, self.traced.fit_size),
            <const double*>readable("low", low, np.float64, size),
            <const double*>readable("high", high, np.float64, size),
            tol, first_step, steps,
            <double*>writable("losses", losses, np.float64, 2 * (steps + 1)),
            <double*>writable("times", times, np.float64, steps), NULL,
        )
        call.deadline = clock.origin + clock.deadline
        with nogil:
            status = self.kernels.fit_traced(job, &fits)
        call.finish(status)

    def infer(self, x, is_held, hessian, double resolution, int threads):
        """For a row of x for each fit, the outputs of an `Inference`, in its order."""
        cdef Call call = Call()
        cdef Job* job = call.start(self.problem, threads)
        cdef int64_t fits = self.traced.fits, size = self.traced.fit_size
        cdef Status status
        self.require_dense()
        require(self.dtype is np.float64 and is_held.size == fits * size, "method and problem")
        is_unknown, inverse = np.array(is_held, bool, order="C"), np.empty((fits, size, size))
        ranks, step, pearson = np.empty(fits, np.int64), np.empty((fits, size)), np.empty(fits)
        cdef Inference inference = Inference(
            <const double*>readable("x", x, np.float64, fits * size),
            <const double*>readable("hessian", hessian, np.float64, size * size),
            resolution, <uint8_t*>address(is_unknown), <double*>address(inverse),
            <int64_t*>address(ranks), <double*>address(step), <double*>address(pearson),
        )
        with nogil:
            status = self.kernels.infer_traced(job, &inference)
        call.finish(status)
        return is_unknown, inverse, ranks, step, pearson
