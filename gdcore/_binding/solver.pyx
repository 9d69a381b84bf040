# What the compiled solvers share, as the kernels see it.

cdef class NativeSolver:
    """A subclass points `solver` and `progress` into its own struct, and opens and closes that.

    Its `hint()` gives the numbers and the flat arrays that `restore` takes, before any `advance`.
    """

    cdef Solver* solver
    cdef const Progress* progress
    cdef Call call
    cdef public int threads
    cdef readonly object x

    cdef Job* begin_call(self) except NULL:
        self.call = start_call(NULL, self.threads)
        return &self.call.job

    cdef Status take_steps(self, Job* job, const Log* log) noexcept nogil:
        return FAILED

    cdef tuple iteration_hint(self):
        """Copies what L-BFGS hands on from step to step."""
        cdef Solver* solver = self.solver
        cdef int64_t kept = min(solver.progress.pairs, solver.memory) * solver.size
        return {"iteration": solver.progress, "memory": solver.memory, "tol": solver.tol}, {
            "x": copied(solver.here.x, solver.size),
            "moves": copied(solver.moves, kept),
            "changes": copied(solver.changes, kept),
        }

    cdef int restore_iteration(self, dict numbers, dict arrays) except -1:
        cdef Solver* solver = self.solver
        cdef Progress progress = numbers["iteration"]
        if min(progress.steps, progress.pairs) < 0 or max(progress.steps, progress.pairs) > 2.0**62:
            raise ValueError(f"a run cannot go on from {progress}")
        memory = numbers["memory"]
        if memory != solver.memory and progress.pairs > min(memory, solver.memory):
            progress.pairs = 0  # the order of the ring has changed
        cdef int64_t kept = min(progress.pairs, solver.memory) * solver.size
        fill_from(solver.here.x, arrays["x"], solver.size)
        if kept:
            fill_from(solver.moves, arrays["moves"], kept)
            fill_from(solver.changes, arrays["changes"], kept)
        # A run that has ended is judged afresh, perhaps under another tol.
        progress.reviewed &= progress.outcome == RUNNING
        progress.outcome = RUNNING
        solver.progress = progress
        return 0

    @property
    def loss(self):
        return self.solver.loss

    @property
    def steps(self):
        return self.progress.steps

    @property
    def evaluations(self):
        return self.progress.evaluations

    @property
    def outcome(self):
        return records.Outcome(self.progress.outcome)

    def advance(self, losses, lengths, times, clock):
        """Takes up to `len(losses)` steps, and logs each one's first loss, length and time."""
        cdef Job* job = self.begin_call()
        cdef Log log = Log(len(losses), clock.origin, clock.pause, NULL, NULL, NULL)
        log.losses = <double*>writable("losses", losses, np.float64, log.most)
        log.lengths = <double*>writable("lengths", lengths, np.float64, log.most)
        log.times = <double*>writable("times", times, np.float64, log.most)
        self.call.deadline = clock.origin + clock.deadline
        with nogil:
            self.call.finish(self.take_steps(job, &log))


cdef int fill_from(void* target, array, Py_ssize_t size, dtype=np.float64) except -1:
    memcpy(target, readable("a saved array", array, dtype, size), array.nbytes)
    return 0
