# gd_solve: Python's optimizer="auto", by the same compiled solvers.

from gdcore._kernels.runtime cimport load_solver
from gdcore._kernels.solver.dual.interface cimport ABANDONED, SOLVED, SWEEPING, DualRow, DualSolver
from gdcore._kernels.solver.function.interface cimport (
    BAD_START,
    FEW_PARAMETERS,
    FunctionSolver,
    default_memory,
)
from gdcore._kernels.solver.lbfgs.interface cimport MERGED, OPTIMAL, RUNNING, UNBOUNDED, Log, Solver
from gdcore._kernels.solver.linear.interface cimport DataShape, LinearSolver
from gdcore._kernels.solver.passes.interface cimport RowBlock
from gdcore._kernels.solver.path.interface cimport LEAST_SCREENED, PenaltyTerm, Screen
from gdcore._kernels.solver.table cimport SolverKernels

include "run.pyx"
include "layout.pyx"
include "function.pyx"
include "linear.pyx"
include "dual.pyx"

cdef enum:
    MOST_CLASSES_A_ROW = 10
    FEW_CLASSES = 1000


cdef bint has_stray_label(const Objective* objective) noexcept nogil:
    """A class without rows has no finite optimum, and a vast number of them fills the memory."""
    cdef int64_t most = max(<int64_t>FEW_CLASSES, MOST_CLASSES_A_ROW * objective.problem.rows)
    return objective.linear.targets.outputs > most


cdef gd_status run_solver(Solve* solve) noexcept nogil:
    if not is_linear(solve.objective):
        return solve_function(solve)
    cdef Targets targets = exact_targets(solve)
    if solve.workspace.out_of_memory:
        return GD_NO_MEMORY
    return (solve_dual if suits_dual(solve) else solve_linear)(solve, &targets)


cdef inline bint has_answer(gd_status status) noexcept nogil:
    return status in (
        GD_OK, GD_STOPPED_SHORT, GD_NO_OPTIMUM, GD_NEEDS_F64, GD_INTERRUPTED, GD_CALLBACK_FAILED
    )


cdef public gd_status gd_solve(const Objective* objective, void* x, double* loss) noexcept nogil:
    if not objective or not x:
        return GD_NULL_POINTER
    if is_linear(objective) and (not targets_fit(objective) or has_stray_label(objective)):
        return GD_BAD_TARGET
    cdef gd_status status = check_finite(objective.tables.chosen, x, objective.problem.size)
    if status != GD_OK:
        return status

    cdef Solve solve
    memset(&solve, 0, sizeof(Solve))
    solve.objective, solve.itemsize = objective, objective.tables.chosen.itemsize
    solve.size = objective.problem.size
    solve.job = new_job(objective, objective.solving.threads)
    load_solver(objective.tables.name, &solve.kernels)
    cdef size_t size = objective.problem.size * solve.itemsize
    solve.point = reserve(&solve.workspace, size)
    if not solve.point:
        return GD_NO_MEMORY
    memcpy(solve.point, x, size)
    keep_to_bounds(objective, solve.point)
    status = run_solver(&solve)
    if has_answer(status):
        memcpy(x, solve.point, size)
        if loss:
            loss[0] = solve.loss
    release(&solve.workspace)
    return status


cdef public gd_status gd_problem_set_progress(
    Objective* self, gd_progress progress, void* data
) noexcept nogil:
    if not self:
        return GD_NULL_POINTER
    self.solving.progress, self.solving.data = progress, data
    return GD_OK
