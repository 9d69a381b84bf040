# The functions of one compilation of the solver.

from gdcore._kernels.interface cimport Job, Status
from gdcore._kernels.solver.function.interface cimport FunctionSolver
from gdcore._kernels.solver.interface cimport Log, Solver
from gdcore._kernels.solver.linear.interface cimport Answer, LinearProgress, LinearSolver
from gdcore._kernels.solver.passes.interface cimport Request, Rows
from gdcore._kernels.solver.stream.interface cimport Stream
from libc.stdint cimport int64_t


cdef struct SolverKernels:
    Status (*advance)(Job* job, Solver* solver, const Log* log) noexcept nogil
    void (*close)(Solver* solver) noexcept nogil
    Status (*open_function)(FunctionSolver* solver) noexcept nogil

    Status (*learn_chunk)(Job* job, Stream* stream) noexcept nogil
    void (*read_stream)(
        const Stream* stream, const int64_t* columns, int64_t count, double* out
    ) noexcept nogil

    void (*open_rows)(Rows* rows) noexcept nogil
    void (*close_rows)(Rows* rows) noexcept nogil
    Answer answer
    int64_t (*answer_size)(const Request* request, int64_t outputs, int64_t width) noexcept nogil

    Status (*open_linear)(LinearSolver* solver) noexcept nogil
    void (*close_linear)(LinearSolver* solver) noexcept nogil
    bint (*allows_plan)(const LinearSolver* solver, const LinearProgress* progress) noexcept nogil
