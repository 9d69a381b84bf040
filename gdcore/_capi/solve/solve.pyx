# gd_solve: Python's optimizer="auto", by the same compiled solvers.

from gdcore._kernels.solver.auto cimport *
from gdcore._kernels.solver.function.interface cimport *
from gdcore._kernels.solver.lbfgs.interface cimport *
from gdcore._kernels.solver.linear.interface cimport DataShape
from gdcore._kernels.solver.path.interface cimport PenaltyTerm
from gdcore._kernels.solver.table cimport SolverKernels

include "run.pyx"
include "function.pyx"
include "linear.pyx"
include "nonlinear.pyx"

cdef inline bint has_answer(gd_status status) noexcept nogil:
    return status in (
        GD_OK, GD_STOPPED_SHORT, GD_NO_OPTIMUM, GD_NEEDS_F64, GD_INTERRUPTED, GD_CALLBACK_FAILED
    )


cdef public gd_status gd_solve(const Objective* objective, void* x, double* loss) noexcept nogil:
    if not objective or not x:
        return GD_NULL_POINTER
    if is_network(objective):
        return GD_UNSUPPORTED
    if not targets_fit(objective) or has_stray_label(
        objective.targets.outputs, objective.problem.rows
    ):
        return GD_BAD_TARGET
    cdef gd_status status = check_finite(objective.tables.chosen, x, objective.problem.size)
    if status != GD_OK:
        return status

    cdef Solve solve
    memset(&solve, 0, sizeof(Solve))
    solve.objective, solve.itemsize = objective, objective.tables.chosen.itemsize
    solve.job = new_job(objective, objective.solving.threads)
    load_solver(objective.tables.name, &solve.kernels)
    cdef size_t size = objective.problem.size * solve.itemsize
    solve.point = reserve(&solve.workspace, size)
    if not solve.point:
        return GD_NO_MEMORY
    memcpy(solve.point, x, size)
    keep_to_bounds(objective, solve.point)
    solve.x = <double*>as_doubles(&solve, solve.point, objective.problem.size)
    solve.low = as_doubles(&solve, objective.low, objective.problem.size)
    solve.high = as_doubles(&solve, objective.high, objective.problem.size)
    solve.tol = objective.solving.tol or -1
    cdef bint was_training = objective.is_training
    (<Objective*>objective).is_training = True
    if solve.workspace.out_of_memory:
        status = GD_NO_MEMORY
    elif is_linear(objective):
        status = solve_linear(&solve)
    else:
        status = (solve_nonlinear if is_nonlinear(objective) else solve_function)(&solve)
    (<Objective*>objective).is_training = was_training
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
    self.revision += 1
    self.solving.progress, self.solving.data = progress, data
    return GD_OK
