# The functions of one compilation of the solver.

from gdcore._kernels.interface cimport Job, Status
from gdcore._kernels.solver.function.interface cimport FunctionSolver
from gdcore._kernels.solver.interface cimport Log, Solver


cdef struct SolverKernels:
    Status (*advance)(Job* job, Solver* solver, const Log* log) noexcept nogil
    void (*close)(Solver* solver) noexcept nogil
    Status (*open_function)(FunctionSolver* solver) noexcept nogil
