# The functions of one compilation of the solver.

from gdcore._kernels.interface cimport Job, Loss, Status
from gdcore._kernels.solver.dual.interface cimport DualSolver
from gdcore._kernels.solver.function.interface cimport FunctionSolver
from gdcore._kernels.solver.lbfgs.interface cimport Log, Solver
from gdcore._kernels.solver.linear.interface cimport Answer, LinearProgress, LinearSolver
from gdcore._kernels.solver.passes.interface cimport Request, RowBlock
from gdcore._kernels.solver.path.interface cimport Screen
from gdcore._kernels.stream.interface cimport Stream
from libc.stdint cimport int64_t


cdef struct SolverKernels:
    Status (*advance)(Job* job, Solver* solver, const Log* log) noexcept nogil
    void (*close)(Solver* solver) noexcept nogil
    Status (*open_function)(FunctionSolver* solver) noexcept nogil

    Status (*learn_chunk)(Job* job, Stream* stream) noexcept nogil
    void (*read_stream)(
        const Stream* stream, const int64_t* columns, int64_t count, double* out
    ) noexcept nogil

    void (*open_rows)(RowBlock* rows) noexcept nogil
    void (*close_rows)(RowBlock* rows) noexcept nogil
    Answer answer
    Status (*answer_gradients)(
        Job* job, RowBlock** blocks, const Request* requests, int64_t count, double* out
    ) noexcept nogil
    int64_t (*answer_size)(const Request* request, int64_t outputs, int64_t width) noexcept nogil

    Status (*open_linear)(LinearSolver* solver) noexcept nogil
    void (*close_linear)(LinearSolver* solver) noexcept nogil
    void (*round_to_float32)(
        const LinearSolver* solver, const double* x, double* rounded
    ) noexcept nogil
    bint (*keeps_promise)(const LinearSolver* solver, double rise, double move) noexcept nogil
    Status (*check_rounding)(Job* job, LinearSolver* solver, bint* survives) noexcept nogil
    bint (*allows_plan)(const LinearSolver* solver, const LinearProgress* progress) noexcept nogil

    bint (*dual_suits)(
        const Loss* loss, int64_t rows, int64_t width, int64_t entries
    ) noexcept nogil
    Status (*open_dual)(DualSolver* solver) noexcept nogil
    Status (*advance_dual)(Job* job, DualSolver* solver, const Log* log) noexcept nogil
    void (*close_dual)(DualSolver* solver) noexcept nogil

    Status (*open_screen)(Screen* screen) noexcept nogil
    void (*close_screen)(Screen* screen) noexcept nogil
    Status (*advance_screen)(Job* job, Screen* screen, const Log* log) noexcept nogil
    Status (*advance_path)(Job* job, Screen* screen) noexcept nogil
