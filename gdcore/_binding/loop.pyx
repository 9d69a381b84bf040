# A first-order run as the kernels see it.

cdef int64_t LARGEST_COUNT = 1LL << 62  # leaves room to count on without overflow
cdef dict SHUFFLES = {False: IN_ORDER, True: BY_ROWS, "blocks": BY_BLOCKS}
cdef dict OUTCOMES = {
    STOPPED: records.LoopExit.STOPPED,
    DIVERGED: records.LoopExit.DIVERGED,
    CONVERGED: records.LoopExit.CONVERGED,
}


cdef Partition native_partition(given) except *:
    rows, batches, size, larger = given.rows, given.batches, given.size, given.larger
    last_start = (batches - 1) * size + min(batches - 1, larger)
    if not (1 <= size <= rows and batches >= 1 and 0 <= larger < rows and last_start < rows):
        raise ValueError(f"{given} does not divide its rows into batches")
    return Partition(rows, batches, size, larger, SHUFFLES[given.shuffle], given.seed)


def diverged(double start, double value):
    return kernels_for(8).diverged(start, value)


def split_rows(given, int64_t epoch):
    """The rows of each batch of an epoch."""
    cdef Partition partition = native_partition(given)
    cdef int64_t batch
    order = np.empty(partition.rows, np.int64)
    kernels_for(8).order_rows(&partition, epoch, <int64_t*>address(order))
    starts = [kernels_for(8).batch_start(&partition, batch) for batch in range(given.batches + 1)]
    return [order[first:last] for first, last in itertools.pairwise(starts)]


cdef class Loop:
    """Runs epochs on `arrays`: x, the rule's slots, and the total of the iterates, or None."""

    cdef NativeProblem native
    cdef Run run
    cdef int threads
    cdef CompiledRule rule
    cdef list owners

    def __init__(
        self, NativeProblem native not None, dict rule, partition, arrays, *,
        bint summed, double weight_scale, bounds, int threads, double clip_norm=0,
    ):
        self.native, self.threads = native, threads
        self.rule = CompiledRule(rule)
        self.run.rule = self.rule.rule
        self.run.partition = native_partition(partition)
        if native.has_rows and partition.rows != native.problem.rows:
            raise ValueError(f"{partition} is not of the objective's {native.problem.rows} rows")
        self.run.summed, self.run.weight_scale = summed, weight_scale
        self.run.threshold, self.run.clip_norm = -1, clip_norm
        self.run.kernels, self.run.float64 = native.kernels, kernels_for(8)
        self.fill_state(&self.run.state, arrays)
        self.owners = [arrays, bounds]
        for i in range(2):
            self.owners.append([None if a is None else np.empty_like(a) for a in arrays])
            self.fill_state(&self.run.snapshots[i], self.owners[-1])
        if bounds is not None:
            self.run.low, self.run.high = native.point(bounds[0]), native.point(bounds[1])

    cdef int fill_state(self, State* state, arrays) except -1:
        x, *slots, total = arrays
        size = self.native.problem.size
        self.native.point(x)
        state.x = writable("x", x, self.native.dtype, size)
        state.total = <double*>writable("the total of the iterates", total, np.float64, size)
        state.slots.count = self.rule.row.slot_count
        for i, (name, slot) in enumerate(zip(self.rule.slots, slots, strict=True)):
            state.slots.arrays[i] = writable(f"the {name}", slot, self.native.dtype, size)
        return 0

    @property
    def cursor(self):
        cdef dict cursor = self.run.state.cursor
        cursor["scalars"] = dict(zip(self.rule.scalars, cursor["scalars"]))
        return records.Cursor(**cursor)

    @cursor.setter
    def cursor(self, given):
        cdef dict cursor = vars(given)
        for name in ("epoch", "batch", "steps", "averaged", "seen"):
            if not 0 <= cursor[name] <= LARGEST_COUNT:
                raise ValueError(f"a run cannot go on from {name}={cursor[name]}")
        scalars = [given.scalars.get(name, 0.0) for name in self.rule.scalars]
        scalars += [0.0] * (MOST_SCALARS - len(scalars))
        self.run.state.cursor = cursor | {"scalars": scalars}

    def answer(self):
        """A new array with the answer of a rule that `averages`."""
        cdef const State* state = &self.run.state
        cdef Tensor tensor
        memset(&tensor, 0, sizeof(Tensor))
        tensor.rule, tensor.steps = &self.run.rule, state.cursor.steps
        tensor.span = Span(state.x, NULL, &state.slots, 0, self.native.problem.size)
        answer = np.empty(tensor.span.size, self.native.dtype)
        self.native.kernels.tensor_answer(&tensor, address(answer))
        return answer

    def stop_at_stationarity(self, double threshold):
        self.run.threshold = threshold

    def stationarity(self, x, gradient):
        """For a gradient that has L2's part."""
        return self.native.kernels.stationarity(
            self.native.problem, &self.run, self.native.point(x), self.native.point(gradient), False
        )

    def put_off_start(self, x):
        """Has the loss at x measured only if the run seems to diverge. It keeps x."""
        self.run.first_x, self.run.guessed_start = self.native.point(x), True
        self.owners.append(x)

    def has_diverged(self, double loss):
        cdef Call call = self.native.begin(self.threads)
        cdef Status status
        with nogil:
            status = call.finish(self.native.kernels.judge_loss(&call.job, &self.run, loss))
        return status == DIVERGED

    def roll_back(self):
        self.native.kernels.roll_back(self.native.problem, &self.run)

    def advance(self, rates, momenta, losses, times, clock, iterates=None):
        """Runs up to `len(losses)` epochs. `iterates`, unless None, gets x after each step.

        `rates` may be one number, and `momenta` None. There may be more of them than steps.
        """
        cdef Call call = self.native.begin(self.threads)
        cdef Status status
        cdef const Cursor* cursor = &self.run.state.cursor
        cdef int64_t epochs = len(losses), batches = self.run.partition.batches
        if cursor.batch > batches:
            raise ValueError(f"a run cannot go on from batch={cursor.batch} of {batches}")
        steps = max(<object>epochs * batches - cursor.batch, 0)
        call.deadline = clock.origin + clock.deadline
        if isinstance(rates, float):
            self.run.rule.lr, self.run.rates = rates, NULL
        else:
            self.run.rates = doubles("rates", rates[:steps], steps)
        self.run.rate_varies = self.run.rates != NULL
        self.run.momenta = NULL
        if momenta is not None:
            self.run.momenta = doubles("momenta", momenta[: steps + 1], steps + 1)
        self.run.losses = <double*>writable("losses", losses, np.float64, epochs)
        self.run.times = <double*>writable("times", times, np.float64, epochs)
        size = 0 if iterates is None else steps * self.native.problem.size
        self.run.iterates = writable("iterates", iterates, self.native.dtype, size)
        self.run.last_epoch = cursor.epoch + epochs
        self.run.origin, self.run.pause = clock.origin, clock.pause
        with nogil:
            status = call.finish(self.native.kernels.run_epochs(&call.job, &self.run))
        return OUTCOMES.get(status, records.LoopExit.FINISHED)
