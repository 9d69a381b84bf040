# The functions of one compilation of the solver.

from gdcore._kernels.interface cimport Job, Status
from gdcore._kernels.solver.auto cimport Fit
from gdcore._kernels.solver.function.interface cimport FunctionSolver
from gdcore._kernels.solver.lbfgs.interface cimport LineSearch, Log, Solver, Trial
from gdcore._kernels.solver.linear.interface cimport Answer
from gdcore._kernels.solver.passes.interface cimport Request, RowBlock
from gdcore._kernels.stream.interface cimport ColumnList, Stream
from libc.stdint cimport int64_t, uint32_t


cdef struct SolverKernels:
    Status (*advance)(Job* job, Solver* solver, const Log* log) noexcept nogil
    void (*close)(Solver* solver) noexcept nogil
    Trial (*search_line)(Solver* solver, const LineSearch* search, Trial trial) noexcept nogil
    Status (*open_function)(FunctionSolver* solver) noexcept nogil

    void (*list_columns)(ColumnList* found, uint32_t* slots) noexcept nogil
    Status (*learn_chunk)(Job* job, Stream* stream) noexcept nogil
    void (*read_stream)(const Stream* stream, const uint32_t* slots, double* out) noexcept nogil

    void (*open_rows)(RowBlock* rows) noexcept nogil
    void (*close_rows)(RowBlock* rows) noexcept nogil
    Answer answer
    int64_t (*answer_size)(const Request* request, int64_t outputs, int64_t width) noexcept nogil

    Status (*open_fit)(Fit* fit) noexcept nogil
    Status (*advance_fit)(Job* job, Fit* fit, const Log* log) noexcept nogil
    Status (*advance_path)(Job* job, Fit* fit, double* answers) noexcept nogil
    Status (*check_other_answer)(Job* job, Fit* fit, const double* x, bint* near) noexcept nogil
    void (*write_for_user)(const Fit* fit, const double* vector, double* out) noexcept nogil
    void (*close_fit)(Fit* fit) noexcept nogil
