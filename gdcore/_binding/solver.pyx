"""What the kinds of L-BFGS solver share, as the kernels see it."""

from gdcore._binding.buffers cimport readable, writable
from gdcore._binding.core cimport Call, address, solver_kernels
from gdcore._kernels.interface cimport Job, Status
from gdcore._kernels.solver.lbfgs.interface cimport MERGED, OPTIMAL, RUNNING, STALLED, UNBOUNDED, Log
from libc.math cimport NAN

from enum import IntEnum

import numpy as np

Outcome = IntEnum(
    "Outcome",
    dict(RUNNING=RUNNING, OPTIMAL=OPTIMAL, STALLED=STALLED, UNBOUNDED=UNBOUNDED, MERGED=MERGED),
)


cdef class NativeSolver:
    """A subclass points `solver` at its own struct, calls `fill`, and opens and closes it.

    To resume, copy into `moves` and `changes` and assign `progress`, before the first `advance`.
    """

    cdef int fill(self, x, bounds, l1, tol, Py_ssize_t memory, int threads) except -1:
        """x is copied. `bounds` and `l1` are flat float64 arrays; they and `tol` may be None."""
        cdef Solver* solver = self.solver
        if memory < 1:
            raise ValueError(f"memory must be at least 1, not {memory}")
        self.x, self.limits, self.threads = np.array(x, np.float64), (bounds, l1), threads
        size = self.x.size
        self.moves, self.changes = np.empty((2, memory, size))
        solver.size, solver.memory, solver.tol = size, memory, -1 if tol is None else tol
        solver.here.x, solver.loss = <double*>address(self.x), NAN
        solver.moves, solver.changes = <double*>address(self.moves), <double*>address(self.changes)
        solver.l1 = <const double*>readable("l1", l1, np.float64, size)
        if bounds is not None:
            solver.low = <const double*>readable("the lower bounds", bounds[0], np.float64, size)
            solver.high = <const double*>readable("the upper bounds", bounds[1], np.float64, size)
        return 0

    cdef int attach(self, Call call) except -1:
        return 0

    cdef Status take_steps(self, Job* job, const Log* log) noexcept nogil:
        return solver_kernels().advance(job, self.solver, log)

    @property
    def progress(self):
        return self.solver.progress

    @progress.setter
    def progress(self, dict progress):
        if min(progress["steps"], progress["pairs"]) < 0 or progress["pairs"] > 1 << 62:
            raise ValueError(f"a run cannot go on from {progress}")
        self.solver.progress = progress

    @property
    def steps(self):
        return self.solver.progress.steps

    @property
    def outcome(self):
        return Outcome(self.solver.progress.outcome)

    @property
    def loss(self):
        return self.solver.loss

    def advance(self, losses, lengths, times, clock):
        """Takes up to `len(losses)` steps, and logs each one's first loss, length and time."""
        cdef Call call = Call()
        cdef Job* job = call.start(NULL, self.threads)
        cdef Log log = Log(len(losses), clock.origin, clock.pause, NULL, NULL, NULL)
        cdef Status status
        log.losses = <double*>writable("losses", losses, np.float64, log.most)
        log.lengths = <double*>writable("lengths", lengths, np.float64, log.most)
        log.times = <double*>writable("times", times, np.float64, log.most)
        call.deadline = clock.origin + clock.deadline
        self.attach(call)
        with nogil:
            status = self.take_steps(job, &log)
        call.finish(status)
