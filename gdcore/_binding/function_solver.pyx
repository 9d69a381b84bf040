"""The L-BFGS solver for functions, as the kernels see it."""

from gdcore._binding.buffers cimport writable
from gdcore._binding.core cimport Call, address, solver_kernels
from gdcore._binding.problems cimport NativeProblem
from gdcore._binding.solver cimport NativeSolver
from gdcore._kernels.solver.function cimport interface
from gdcore._kernels.solver.function.interface cimport FunctionProgress, FunctionSolver
from libc.string cimport memcpy

from enum import IntEnum

import numpy as np

FEW_PARAMETERS = interface.FEW_PARAMETERS

LAST_PLAN = interface.FINISH

Finding = IntEnum(
    "Finding",
    {
        "UNDECIDED": interface.UNDECIDED,
        "AT_MINIMUM": interface.AT_MINIMUM,
        "AT_PRECISION": interface.AT_PRECISION,
        "NO_DESCENT": interface.NO_DESCENT,
        "AT_WALL": interface.AT_WALL,
        "ENDLESS_FALL": interface.ENDLESS_FALL,
        "ENDLESS_TAIL": interface.ENDLESS_TAIL,
        "BAD_START": interface.BAD_START,
    },
)


def default_memory(size):
    return interface.default_memory(size)


cdef class NativeFunctionSolver(NativeSolver):
    """To resume, also copy into `diagonal` and assign `function_progress`."""

    cdef FunctionSolver function
    cdef NativeProblem problem
    cdef readonly object diagonal

    def __init__(
        self, NativeProblem problem not None, x, bounds, tol, memory, bint may_probe, int threads
    ):
        cdef FunctionSolver* function = &self.function
        self.solver, self.problem = &function.solver, problem
        self.fill(x, bounds, None, tol, memory, threads)
        self.diagonal = np.zeros(self.x.size)
        function.diagonal = <double*>writable("x", self.diagonal, np.float64, problem.problem.size)
        function.kernels, function.problem = problem.kernels, problem.problem
        function.may_probe = may_probe
        Call().finish(solver_kernels().open_function(function))

    def __dealloc__(self):
        solver_kernels().close(&self.function.solver)

    cdef int attach(self, Call call) except -1:
        return self.problem.attach(call)

    @property
    def function_progress(self):
        return self.function.progress

    @function_progress.setter
    def function_progress(self, dict given):
        cdef FunctionProgress progress = given
        if progress.plan == interface.LEAVE_SADDLE:
            if not 0 < progress.saddle <= min(self.solver.progress.pairs, self.solver.memory):
                progress.plan = interface.DESCEND  # the pair that it was to follow is gone
        if not 0 <= progress.saddle <= self.solver.memory:
            progress.saddle = 0
        self.function.progress = progress

    @property
    def gradient(self):
        """A copy of that at x, or None before the first evaluation."""
        if not self.function.has_value:
            return None
        gradient = np.empty(self.solver.size)
        memcpy(address(gradient), self.solver.here.gradient, gradient.nbytes)
        return gradient
