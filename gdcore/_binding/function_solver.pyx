# The L-BFGS solver for functions, and its line search, as the kernels see it.

from gdcore._kernels.solver.function cimport interface
from gdcore._kernels.solver.function.interface cimport FunctionProgress, FunctionSolver

FEW_PARAMETERS = interface.FEW_PARAMETERS


def default_memory(size):
    return interface.default_memory(size)


cdef class NativeFunctionSolver(NativeSolver):
    """x is copied. `bounds` are flat float64 arrays; they and `tol` may be None."""

    cdef FunctionSolver function
    cdef NativeProblem problem
    cdef object bounds

    def __init__(
        self, NativeProblem problem not None, x, bounds, tol, memory, bint may_probe, int threads
    ):
        cdef FunctionSolver* function = &self.function
        cdef Solver* solver = &function.solver
        if memory < 1:
            raise ValueError(f"memory must be at least 1, not {memory}")
        self.solver, self.problem, self.threads, self.bounds = solver, problem, threads, bounds
        self.progress = &solver.progress
        self.x, size = np.array(x, np.float64), problem.problem.size
        solver.size, solver.memory, solver.tol = size, memory, -1 if tol is None else tol
        solver.here.x = <double*>writable("x", self.x, np.float64, size)
        if bounds is not None:
            solver.low = doubles("the lower bounds", bounds[0], size)
            solver.high = doubles("the upper bounds", bounds[1], size)
        function.kernels, function.problem = problem.kernels, problem.problem
        function.may_probe = may_probe
        start_call(NULL, 1).finish(solver_kernels().open_function(function))

    def __dealloc__(self):
        solver_kernels().close(&self.function.solver)

    cdef Job* begin_call(self) except NULL:
        self.call = self.problem.call = start_call(NULL, self.threads)
        return &self.call.job

    cdef Status take_steps(self, Job* job, const Log* log) noexcept nogil:
        return solver_kernels().advance(job, self.solver, log)

    def hint(self):
        numbers, arrays = self.iteration_hint()
        diagonal = copied(self.function.diagonal, self.solver.size)
        return numbers | {"function": self.function.progress}, arrays | {"diagonal": diagonal}

    def restore(self, dict numbers, dict arrays):
        cdef FunctionProgress progress = numbers["function"]
        self.restore_iteration(numbers, arrays)
        fill_from(self.function.diagonal, arrays["diagonal"], self.solver.size)
        finding = progress.finding if numbers["tol"] == self.solver.tol else 0
        progress.finding = records.Finding(finding)
        if not 0 < progress.saddle <= min(self.solver.progress.pairs, self.solver.memory):
            progress.saddle = 0
            if progress.plan == interface.LEAVE_SADDLE:
                progress.plan = interface.DESCEND  # the pair that it was to follow is gone
        self.function.progress = progress

    @property
    def finding(self):
        return records.Finding(self.function.progress.finding)

    @property
    def gradient(self):
        """A copy of that at x, or None before the first evaluation."""
        if not self.function.has_value:
            return None
        return copied(self.solver.here.gradient, self.solver.size)


cdef struct PythonLine:
    Solver solver  # of which a line search reads only the status
    void* attempt
    void* call


cdef Trial try_in_python(Solver* solver, double length) noexcept with gil:
    cdef PythonLine* line = <PythonLine*>solver
    cdef double value = NAN, slope = NAN
    try:
        value, slope = (<object>line.attempt)(length)
    except BaseException as error:
        (<Call>line.call).error, solver.status = error, FAILED
    return Trial(length, value, slope)


def wolfe_length(attempt, double value, double slope, double noise, double longest):
    """Searches a line, where `attempt(length)` gives the value and the slope. 0 if that fails."""
    cdef Call call = start_call(NULL, 1)
    cdef PythonLine line
    line.solver.status, line.attempt, line.call = OK, <void*>attempt, <void*>call
    # Slopes are judged as shares of the first, which at a saddle is zero.
    cdef Trial origin = Trial(0, value, -max(abs(slope), DBL_MIN))
    cdef LineSearch search = LineSearch(
        try_in_python, origin, ARMIJO, -WOLFE, WOLFE, noise, longest
    )
    cdef Trial found = try_in_python(&line.solver, longest)
    found = solver_kernels().search_line(&line.solver, &search, found)
    call.finish(line.solver.status)
    is_flat = abs(found.slope) <= WOLFE * abs(slope)
    return found.length if is_flat or found.value < value - noise else 0.0
