"""Dual coordinate ascent, as the kernels see it."""

from gdcore._binding.buffers cimport readable, writable
from gdcore._binding.core cimport Call, kernels_for, solver_kernels
from gdcore._binding.problems cimport fill_matrix, fill_targets
from gdcore._kernels.interface cimport Job, Loss, Status
from gdcore._kernels.solver.dual.interface cimport DualRow, DualSolver
from gdcore._kernels.solver.lbfgs.interface cimport Log
from libc.stdint cimport int64_t, uint8_t

from enum import IntEnum

import numpy as np

ROW_NUMBERS = sizeof(DualRow) // sizeof(double)

Stage = IntEnum(  # in the order of the kernels' enum
    "Stage", "UNSTARTED TRYING_START ADOPTING SWEEPING CERTIFYING SOLVED ABANDONED", start=0
)


def suits(loss, int64_t rows, int64_t width, int64_t entries):
    """Whether a sparse problem of this shape is one for dual steps."""
    cdef Loss found
    if not kernels_for(8).find_loss(loss._name.encode(), &found):
        return False
    found.parameter = loss._parameter
    return solver_kernels().dual_suits(&found, rows, width, entries)


cdef class NativeDualSolver:
    """It works in place on `x`, `rows` and `states`. A new run has zeros in the last two, and None
    for `progress`."""

    cdef DualSolver solver
    cdef object owners
    cdef double* intercept  # in x; null without one

    def __init__(
        self, X, targets, bint intercept, double l2, inverse_factors, tol, seed,
        x not None, rows not None, states not None, progress,
    ):
        cdef DualSolver* solver = &self.solver
        self.owners = X, targets, inverse_factors, x, rows, states
        fill_matrix(&solver.matrix, X)
        count, width = solver.matrix.rows, solver.matrix.width
        fill_targets(&solver.targets, targets, np.float64, count)
        solver.single, solver.has_intercept, solver.l2 = X.dtype == np.float32, intercept, l2
        solver.tol, solver.seed = -1 if tol is None else tol, seed
        solver.inverse_factors = <const double*>readable(
            "the factors", inverse_factors, np.float64, width
        )
        solver.coef = <double*>writable("x", x, np.float64, width + intercept)
        solver.rows = <DualRow*>writable("rows", rows, np.float64, count * ROW_NUMBERS)
        solver.states = <uint8_t*>writable("states", states, np.uint8, count)
        if progress is not None:
            solver.progress = progress
            if solver.progress.position < 0:
                raise ValueError(f"a run cannot go on from {progress}")
        if intercept:
            self.intercept = solver.coef + solver.matrix.width
            solver.progress.intercept = self.intercept[0]
        Call().finish(solver_kernels().open_dual(solver))
        if not (solver.matrix.starts and solver.step):
            raise ValueError("dual steps need a sparse X, and a loss that has one")

    def __dealloc__(self):
        solver_kernels().close_dual(&self.solver)

    @property
    def progress(self):
        return self.solver.progress

    @property
    def epochs(self):
        return self.solver.progress.epochs

    @property
    def stage(self):
        return Stage(self.solver.progress.stage)

    def advance(self, losses, rates, times, clock):
        """Runs up to `len(losses)` epochs, and logs each one."""
        cdef Call call = Call()
        cdef Job* job = call.start(NULL, 1)
        cdef Log log = Log(len(losses), clock.origin, clock.pause, NULL, NULL, NULL)
        cdef Status status
        log.losses = <double*>writable("losses", losses, np.float64, log.most)
        log.lengths = <double*>writable("rates", rates, np.float64, log.most)
        log.times = <double*>writable("times", times, np.float64, log.most)
        call.deadline = clock.origin + clock.deadline
        with nogil:
            status = solver_kernels().advance_dual(job, &self.solver, &log)
        if self.intercept:
            self.intercept[0] = self.solver.progress.intercept
        call.finish(status)
