# The driver of "auto" on a linear model, as the kernels see it.

from gdcore._kernels.solver cimport auto
from gdcore._kernels.solver.auto cimport DUAL_ASCENT, WORKING_SETS, Fit

cdef int64_t DUAL_ROW_NUMBERS = sizeof(DualRow) // sizeof(double)
MOST_HESSIAN_ENTRIES = auto.MOST_HESSIAN_ENTRIES


def has_stray_label(classes, rows):
    return auto.has_stray_label(classes, rows)


cdef class NativeFit(NativeSolver):
    """The arguments are the members of a ``Fit``; x is copied.

    `source` is the `RowPasses` of all the rows, or else a function of a request's keywords and the
    size of its answer.
    """

    cdef Fit fit
    cdef object source, owners

    def __init__(
        self, source, dict shape, loss, x, tuple l2, tuple l1, bounds, int threads, *,
        tol=None, memory=None, seed=0, bint may_use_dual=False, bint is_path=False,
    ):
        cdef Fit* fit = &self.fit
        self.solver, self.progress = &fit.linear.solver, &fit.progress
        self.x, self.threads = np.array(x, np.float64), threads
        self.source, self.owners = source, (l2, l1, bounds)
        fit.shape = shape
        cdef int64_t coefs = fit.shape.outputs * fit.shape.width
        cdef int64_t size = coefs + fit.shape.outputs * fit.shape.intercept
        fill_loss(&fit.loss, loss)
        if isinstance(source, RowPasses):
            fit.rows.matrix = (<RowPasses>source).rows.matrix
            fit.rows.targets = (<RowPasses>source).rows.targets
            found = fit.rows.matrix.rows, fit.rows.matrix.width, fit.rows.targets.outputs
            if found != (fit.shape.rows, fit.shape.width, fit.shape.outputs):
                raise ValueError(f"the rows are not of the shape {shape}")
        else:
            fit.source, fit.answer = <void*>self, ask_python
        fit.l2 = PenaltyTerm(l2[0], l2[1], doubles("L2's factors", l2[2], coefs))
        fit.l1 = PenaltyTerm(l1[0], l1[1], doubles("L1's factors", l1[2], coefs))
        if bounds is not None:
            fit.low = doubles("the lower bounds", bounds[0], size)
            fit.high = doubles("the upper bounds", bounds[1], size)
        fit.x = <double*>doubles("x", self.x, size)
        fit.tol, fit.memory, fit.seed = -1 if tol is None else tol, memory or 0, seed
        fit.may_use_dual, fit.is_path = may_use_dual, is_path
        start_call(NULL, 1).finish(solver_kernels().open_fit(fit))

    def __dealloc__(self):
        solver_kernels().close_fit(&self.fit)

    cdef Status take_steps(self, Job* job, const Log* log) noexcept nogil:
        return solver_kernels().advance_fit(job, &self.fit, log)

    def hint(self):
        cdef DualSolver* dual = &self.fit.dual
        cdef LinearSolver* linear = &self.fit.linear
        cdef WorkingSet* set = &self.fit.screen.set
        if self.is_dual:
            return {"dual": dual.progress}, {
                "coef": copied(dual.coef, self.fit.shape.width),
                "rows": copied(dual.rows, self.fit.shape.rows * DUAL_ROW_NUMBERS),
                "states": copied(dual.states, self.fit.shape.rows, np.uint8),
            }
        numbers, arrays = self.iteration_hint()
        numbers.update(linear=linear.progress, data_loss=linear.here.data_loss)
        numbers.update(method=self.working_set[0].value)
        arrays.update(anchor=copied(linear.anchor, self.solver.size), columns=self.columns)
        return numbers, arrays | {"working_set": copied(set.columns, set.count, np.int64)}

    def restore(self, dict numbers, dict arrays):
        if self.is_dual:
            self._restore_dual(numbers["dual"], arrays)
        elif "linear" in numbers and numbers["linear"]["started"]:
            self.restore_iteration(numbers, arrays)
            fill_from(self.fit.linear.anchor, arrays["anchor"], self.solver.size)
            self.fit.linear.progress, self.fit.progress = numbers["linear"], self.solver.progress
            if self.fit.algorithm == WORKING_SETS:
                self._restore_working_set(numbers, arrays.get("working_set"))

    def _restore_dual(self, progress, arrays):
        cdef DualSolver* dual = &self.fit.dual
        fill_from(dual.coef, arrays["coef"], self.fit.shape.width)
        fill_from(dual.rows, arrays["rows"], self.fit.shape.rows * DUAL_ROW_NUMBERS)
        fill_from(dual.states, arrays["states"], self.fit.shape.rows, np.uint8)
        dual.progress = progress
        if dual.progress.position < 0 or not 0 <= dual.progress.stage <= ABANDONED:
            raise ValueError(f"a run cannot go on from {progress}")
        if dual.progress.stage == SOLVED:  # perhaps under another tol
            dual.progress.stage = CERTIFYING
        self.fit.progress.steps = self.fit.progress.evaluations = dual.progress.epochs

    def _restore_working_set(self, numbers, columns):
        cdef WorkingSet* set = &self.fit.screen.set
        if columns is not None:
            columns = np.unique(row_numbers(columns, self.fit.linear.shape.width))
            fill_from(set.columns, columns, len(columns), np.int64)
            set.count = len(columns)
        set.method = max(set.method, records.Method(numbers["method"]))
        is_solved = numbers["iteration"]["outcome"] == OPTIMAL and numbers["tol"] == self.fit.tol
        if is_solved and set.method != EVERY_COLUMN:  # a further round would change x by rounding
            self.solver.progress.outcome = OPTIMAL

    @property
    def is_dual(self):
        return self.fit.algorithm == DUAL_ASCENT

    @property
    def linear_progress(self):
        return self.fit.linear.progress

    @property
    def working_set(self):
        """Its method, and the count of its columns."""
        cdef WorkingSet* set = &self.fit.screen.set
        return records.Method(set.method if self.fit.screen.whole else EVERY_COLUMN), set.count

    @property
    def numbers_held(self):
        """The solver's parameters, and its pairs of them."""
        return self.solver.size, self.solver.memory

    @property
    def columns(self):
        """Those that the solver's vectors are for, or None if they are for all."""
        return copied(self.fit.linear.kept, self.fit.linear.shape.width, np.int64)

    @property
    def unsquarable(self):
        """A solver's column whose squares overflow or underflow, and which of the two; or None."""
        if self.solver.status != NOT_FINITE:
            return None
        column = self.fit.linear.columns.unsquarable
        return column, "underflow" if self.fit.linear.columns.size[column] < 1 else "overflow"

    @property
    def gradient(self):
        """That at x, unless the last pass was of a part, a smoothing or another type."""
        cdef Fit* fit = &self.fit
        if fit.algorithm != auto.LBFGS or fit.progress.outcome != OPTIMAL:
            return None
        if fit.linear.progress.smoothing or fit.shape.single:
            return None
        gradient = np.empty_like(self.x)
        solver_kernels().write_for_user(fit, self.solver.here.gradient, <double*>address(gradient))
        return gradient

    def vectors(self):
        """Copies of the solver's own, which have intercepts and only its `columns`."""
        cdef LinearSolver* linear = &self.fit.linear
        cdef int64_t size = self.solver.size
        return {
            "x": copied(self.solver.here.x, size),
            "gradient": copied(self.solver.here.gradient, size),
            "low": copied(self.solver.low, size),
            "high": copied(self.solver.high, size),
            "l2_factors": copied(self.fit.screen.l2.factors, size),
            "l1_factors": copied(self.fit.screen.l1.factors, size),
            "recession": copied(linear.recession, size),
            "shift": copied(linear.columns.shift, linear.shape.width + 1),
        }

    def curved_moments(self):
        """The answer to a DIAGONAL request, at the solver's present point."""
        cdef LinearSolver* linear = &self.fit.linear
        cdef Job* job = self.begin_call()
        cdef Request request
        memset(&request, 0, sizeof(Request))
        request.kind, request.size, request.sampled = passes.DIAGONAL, 2 * self.solver.size, 1
        request.x, request.smoothing = self.solver.here.x, linear.progress.smoothing
        request.shift, moments = linear.columns.shift, np.empty(request.size)
        cdef double* out = <double*>address(moments)
        with nogil:
            self.call.finish(linear.answer(job, linear.source, &request, out))
        return moments.reshape(linear.shape.outputs, 2, -1)

    def is_near(self, x):
        """Whether another method's answer keeps the promise, once this one has the optimum."""
        x = np.asarray(x, np.float64)
        cdef const double* point = doubles("x", x, self.x.size)
        cdef Job* job = self.begin_call()
        cdef bint near = False
        with nogil:
            self.call.finish(solver_kernels().check_other_answer(job, &self.fit, point, &near))
        return near

    def solve(self, strengths):
        """Of a path: the first of them, and perhaps more. With none, it only starts.

        It returns a row for each x, and a list of their objectives and of their outcomes.
        """
        cdef Stretch* stretch = &self.fit.screen.stretch
        cdef Job* job = self.begin_call()
        stretch.count = min(len(strengths), BATCH if self.fit.screen.set.method == BY_GRAM else 1)
        for k in range(stretch.count):
            stretch.strengths[k] = strengths[k]
        points = np.empty((stretch.count, self.x.size))
        cdef double* answers = <double*>address(points)
        with nogil:
            self.call.finish(solver_kernels().advance_path(job, &self.fit, answers))
        losses = [stretch.losses[k] for k in range(stretch.solved)]
        outcomes = [records.Outcome(stretch.outcomes[k]) for k in range(stretch.solved)]
        return points[: stretch.solved], losses, outcomes


cdef Status ask_python(Job* job, void* data, const Request* request, double* out) noexcept with gil:
    cdef NativeFit self = <NativeFit>data
    cdef const DataShape* shape = &self.fit.linear.shape
    try:
        answer = self.source(describe(request, shape.outputs, shape.width), request.size)
        memcpy(out, readable("the answer", answer, np.float64, request.size), answer.nbytes)
    except BaseException as error:
        self.call.error = error
        return FAILED
    return OK
