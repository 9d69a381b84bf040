"""The L-BFGS solver for linear models, as the kernels see it."""

from gdcore._binding.buffers cimport readable
from gdcore._binding.core cimport Call, address, solver_kernels
from gdcore._binding.passes cimport RowPasses, describe
from gdcore._binding.problems cimport fill_loss
from gdcore._binding.solver cimport NativeSolver
from gdcore._kernels.interface cimport FAILED, OK, Job, Status
from gdcore._kernels.solver.linear cimport interface
from gdcore._kernels.solver.linear.interface cimport LinearProgress, LinearSolver, DataShape
from gdcore._kernels.solver.passes.interface cimport Request
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from enum import IntEnum

import numpy as np

EstimateKind = IntEnum(
    "EstimateKind",
    {"WHOLE": interface.WHOLE, "ROW_SPACE": interface.ROW_SPACE, "BLOCKS": interface.BLOCKS},
)


cdef class NativeLinearSolver(NativeSolver):
    """`source` is the `RowPasses` of all the rows, or else a function of a request's keywords and
    the size of its answer. To resume, also copy into `anchor` and assign `linear_progress`.
    """

    def __init__(self, source, dict shape, loss, x, l2, l1, bounds, tol, memory, int threads):
        cdef LinearSolver* linear = &self.linear
        self.solver, self.source, self.l2 = &linear.solver, source, l2
        linear.shape = <DataShape>shape
        self.fill(x, bounds, l1, tol, memory, threads)
        cdef int64_t size = linear.shape.outputs * (linear.shape.width + 1)
        readable("x", self.x, np.float64, size)
        fill_loss(&linear.loss, loss)
        linear.l2 = <const double*>readable("l2", l2, np.float64, size)
        self.anchor, self.recession = np.zeros((2, size))
        self.shift = np.zeros(linear.shape.width + 1)
        linear.anchor = <double*>address(self.anchor)
        linear.recession = <double*>address(self.recession)
        linear.columns.shift = <double*>address(self.shift)
        if isinstance(source, RowPasses):
            linear.source = linear.rows = &(<RowPasses>source).rows
            linear.answer = solver_kernels().answer
            found = linear.rows.matrix.rows, linear.rows.matrix.width, linear.rows.targets.outputs
            if found != (linear.shape.rows, linear.shape.width, linear.shape.outputs):
                raise ValueError(f"the rows are not of the shape {shape}")
        else:
            linear.source, linear.answer = <void*>self, ask_python
        Call().finish(solver_kernels().open_linear(linear))

    def __dealloc__(self):
        solver_kernels().close_linear(&self.linear)

    cdef int attach(self, Call call) except -1:
        self.call = call
        return 0

    @property
    def linear_progress(self):
        return self.linear.progress

    @linear_progress.setter
    def linear_progress(self, dict given):
        cdef LinearProgress progress = given
        # Rows that are now in several blocks, or a file's own errors, can rule out the estimate.
        if solver_kernels().allows_plan(&self.linear, &progress):
            self.linear.progress = progress

    @property
    def data_loss(self):
        return self.linear.data_loss

    @property
    def gradient(self):
        """A copy of that at x, once the solver has evaluated it."""
        gradient = np.empty(self.solver.size)
        memcpy(address(gradient), self.solver.here.gradient, gradient.nbytes)
        return gradient

    def keeps_promise(self, double rise, double move):
        return solver_kernels().keeps_promise(&self.linear, rise, move)

    def rounded_to_float32(self, x):
        cdef const double* point = <const double*>readable("x", x, np.float64, self.solver.size)
        rounded = np.empty(self.solver.size)
        solver_kernels().round_to_float32(&self.linear, point, <double*>address(rounded))
        with np.errstate(over="ignore"):
            return rounded.astype(np.float32)

    @property
    def unsquarable(self):
        """A column whose squares overflow or underflow, and which of the two; or None."""
        if self.linear.overflowing >= 0:
            return self.linear.overflowing, "overflow"
        return (self.linear.underflowing, "underflow") if self.linear.underflowing >= 0 else None


cdef Status ask_python(Job* job, void* data, const Request* request, double* out) noexcept with gil:
    cdef NativeLinearSolver self = <NativeLinearSolver>data
    cdef const DataShape* shape = &self.linear.shape
    try:
        answer = self.source(describe(request, shape.outputs, shape.width), request.size)
        memcpy(out, readable("the answer", answer, np.float64, request.size), answer.nbytes)
    except BaseException as error:
        self.call.error = error
        return FAILED
    return OK
