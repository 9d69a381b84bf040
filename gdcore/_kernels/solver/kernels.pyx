# The L-BFGS solver, as a unit of its own that is compiled in float64 for each instruction set.
#
# It keeps to the rules of ../kernels.pyx, and `real` is double here.

from gdcore._kernels.interface cimport *
from gdcore._kernels.runtime cimport *
from gdcore._kernels.solver.auto cimport *
from gdcore._kernels.solver.dual.interface cimport *
from gdcore._kernels.solver.function.interface cimport *
from gdcore._kernels.solver.lbfgs.interface cimport *
from gdcore._kernels.solver.linear.interface cimport *
from gdcore._kernels.solver.passes.interface cimport *
from gdcore._kernels.solver.path.interface cimport *
from gdcore._kernels.stream.interface cimport *
from gdcore._kernels.solver.table cimport *
from gdcore._kernels.vector cimport *
from libc.float cimport DBL_EPSILON, DBL_MIN, FLT_EPSILON, FLT_MANT_DIG
from libc.math cimport INFINITY, NAN, copysign, fabs, floor, isfinite, isnan, ldexp, log, pow, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcmp, memcpy, memmove, memset, strcmp

include "../core/elementary.pyx"
include "../core/job.pyx"
include "../core/arrays.pyx"
include "../core/products.pyx"
include "../core/matmul.pyx"
include "../core/team.pyx"
include "../core/row_sums.pyx"
include "../core/shuffle.pyx"
include "../core/tiles.pyx"
include "../core/matrix.pyx"
include "../core/tile_products.pyx"
include "../losses/losses.pyx"
include "../losses/implicit.pyx"
include "../losses/smoothing.pyx"

include "lbfgs/status.pyx"
include "lbfgs/vectors.pyx"
include "lbfgs/cholesky.pyx"
include "lbfgs/quadratic.pyx"
include "lbfgs/history.pyx"
include "lbfgs/direction.pyx"
include "lbfgs/conjugate_gradients.pyx"
include "lbfgs/line_search.pyx"
include "lbfgs/iteration.pyx"

include "../stream/columns.pyx"
include "../stream/chunk.pyx"
include "../stream/row.pyx"
include "../stream/steps.pyx"

include "function/evaluation.pyx"
include "function/diagonal.pyx"
include "function/bounded_model.pyx"
include "function/probes.pyx"
include "function/saddles.pyx"
include "function/stopping.pyx"
include "function/steps.pyx"
include "function/review.pyx"
include "function/solver.pyx"

include "passes/rows.pyx"
include "passes/sums.pyx"
include "passes/scores.pyx"
include "passes/gradient.pyx"
include "passes/curvature.pyx"
include "passes/moments.pyx"
include "passes/gram.pyx"
include "passes/hessian.pyx"
include "passes/recession.pyx"
include "passes/newton.pyx"
include "passes/squares.pyx"
include "passes/block.pyx"

include "linear/model/objective.pyx"
include "linear/model/columns.pyx"
include "linear/model/start.pyx"
include "linear/model/search.pyx"
include "linear/hessian/levels.pyx"
include "linear/hessian/covered_columns.pyx"
include "linear/hessian/plan.pyx"
include "linear/hessian/diagonal.pyx"
include "linear/hessian/factor.pyx"
include "linear/hessian/precondition.pyx"
include "linear/hessian/refinement.pyx"
include "linear/hessian/proximal.pyx"
include "linear/hessian/row_space.pyx"
include "linear/hessian/estimate.pyx"
include "linear/hessian/renewal.pyx"
include "linear/stopping/tolerances.pyx"
include "linear/stopping/goals.pyx"
include "linear/stopping/flat_directions.pyx"
include "linear/stopping/recession.pyx"
include "linear/stopping/certificate.pyx"
include "linear/stopping/newton_cg.pyx"
include "linear/stopping/plain_gram.pyx"
include "linear/stopping/saturation.pyx"
include "linear/stopping/review.pyx"
include "linear/selection.pyx"
include "linear/solver.pyx"
include "linear/float32.pyx"

include "dual/tiles.pyx"
include "dual/sweep.pyx"
include "dual/start.pyx"
include "dual/review.pyx"
include "dual/solver.pyx"

include "path/penalty_change.pyx"
include "path/state.pyx"
include "path/choice.pyx"
include "path/gram.pyx"
include "path/least_squares.pyx"
include "path/part.pyx"
include "path/rounds.pyx"

include "empty_columns.pyx"
include "auto.pyx"


cdef void fill "gdk_fill"(SolverKernels* table) noexcept nogil:
    table.advance = advance_solver
    table.close = close_solver
    table.search_line = search_line
    table.open_function = open_function_solver

    table.list_columns = list_columns
    table.learn_chunk = learn_chunk
    table.read_stream = read_stream

    table.open_rows = open_rows
    table.close_rows = close_rows
    table.answer = answer_request
    table.answer_size = answer_size

    table.open_fit = open_fit
    table.advance_fit = advance_fit
    table.advance_path = advance_fits_of_path
    table.check_other_answer = check_other_answer
    table.write_for_user = write_for_user
    table.close_fit = close_fit
