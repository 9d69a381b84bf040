"""A linear model's solver with working sets of columns, as the kernels see it."""

from gdcore._binding.buffers cimport readable, row_numbers, writable
from gdcore._binding.core cimport Call, address, solver_kernels
from gdcore._binding.linear_solver cimport NativeLinearSolver
from gdcore._binding.passes cimport copied
from gdcore._kernels.interface cimport Job, Status
from gdcore._kernels.solver.lbfgs.interface cimport Log
from gdcore._kernels.solver.passes cimport interface as passes
from gdcore._kernels.solver.path cimport interface
from gdcore._kernels.solver.path.interface cimport Screen, PenaltyTerm
from libc.stdint cimport int64_t

from enum import IntEnum

import numpy as np

STRETCH, LEAST_SCREENED = passes.BATCH, interface.LEAST_SCREENED
Method = IntEnum(
    "Method",
    {
        "BY_GRAM": interface.BY_GRAM,
        "BY_COPY": interface.BY_COPY,
        "EVERY_COLUMN": interface.EVERY_COLUMN,
    },
)


cdef class NativeScreen(NativeLinearSolver):
    """Its steps are rounds on a working set, for as long as that is the quicker way.

    To resume, also assign `working_set`.
    """

    cdef Screen screen
    cdef object columns, factors
    cdef readonly object points

    def __init__(self, source, dict shape, loss, x, l2, l1, *others):
        super().__init__(source, shape, loss, x, l2, l1, *others)
        cdef Screen* screen = &self.screen
        self.columns = np.zeros(self.linear.shape.width, np.int64)
        screen.whole, screen.set.columns = &self.linear, <int64_t*>address(self.columns)
        self.set_terms((1, 0, l2), (1, 0, np.zeros_like(l2) if l1 is None else l1), 1)
        Call().finish(solver_kernels().open_screen(screen))

    def __dealloc__(self):
        solver_kernels().close_screen(&self.screen)

    def set_terms(self, l2, l1, Py_ssize_t most):
        """Each is the members of a ``PenaltyTerm``. `most` strengths will be solved at a time."""
        self.factors, self.points = (l2[2], l1[2]), np.empty((most, self.solver.size))
        self.screen.l2, self.screen.l1 = term(l2, self.solver.size), term(l1, self.solver.size)
        self.screen.stretch.points = <double*>address(self.points)

    @property
    def method(self):
        return Method(self.screen.set.method)

    @property
    def working_set(self):
        """Its method and its columns."""
        return self.method, self.columns[: self.screen.set.count].copy()

    @working_set.setter
    def working_set(self, given):
        method, columns = Method(given[0]), given[1]
        if len(columns):
            columns = np.unique(row_numbers(columns, len(self.columns)))
        self.columns[: len(columns)] = columns
        self.screen.set.method, self.screen.set.count = max(method, self.method), len(columns)

    cdef Status take_steps(self, Job* job, const Log* log) noexcept nogil:
        return solver_kernels().advance_screen(job, &self.screen, log)

    def solve(self, strengths):
        """The first of them and perhaps more. With none, it only starts.

        Their answers are the leading `points`. For each it returns the objective, the loss without
        the penalty, and the outcome. It writes into the arrays `l2` and `l1` that it was made with.
        """
        cdef Screen* screen = &self.screen
        cdef Call call = Call()
        cdef Job* job = call.start(NULL, self.threads)
        cdef Status status
        writable("l2", self.l2, np.float64, self.solver.size)
        writable("l1", self.limits[1], np.float64, self.solver.size)
        screen.stretch.count = min(len(strengths), len(self.points), STRETCH)
        for k in range(screen.stretch.count):
            screen.stretch.strengths[k] = strengths[k]
        self.attach(call)
        with nogil:
            status = solver_kernels().advance_path(job, screen)
        call.finish(status)
        return [
            (screen.stretch.losses[k], screen.stretch.data_losses[k], screen.stretch.outcomes[k])
            for k in range(screen.stretch.solved)
        ]

    def centred_gradient(self):
        """The coefficients' gradient after `solve`, less the part that the intercepts' explains."""
        cdef int64_t outputs = self.linear.shape.outputs, width = self.linear.shape.width
        gradient = copied(self.solver.here.gradient, self.solver.size)
        of_intercepts = np.outer(gradient[outputs * width :], self.shift[:width])
        return gradient[: outputs * width] - of_intercepts.ravel()

    def use_threads(self, int threads):
        self.threads = threads


cdef PenaltyTerm term(tuple given, Py_ssize_t size) except *:
    fixed, rate, factors = given
    return PenaltyTerm(fixed, rate, <const double*>readable("factors", factors, np.float64, size))
