# The L-BFGS solver, as a unit of its own that is compiled in float64 for each instruction set.
#
# It keeps to the rules of ../kernels.pyx, and `real` is double here.

from gdcore._kernels.interface cimport *
from gdcore._kernels.runtime cimport *
from gdcore._kernels.solver.interface cimport *
from gdcore._kernels.solver.linear.interface cimport *
from gdcore._kernels.solver.passes.interface cimport *
from gdcore._kernels.solver.screening.interface cimport *
from gdcore._kernels.stream.interface cimport *
from gdcore._kernels.solver.table cimport *
from gdcore._kernels.vector cimport *
from libc.float cimport DBL_EPSILON, DBL_MIN, FLT_EPSILON
from libc.math cimport INFINITY, NAN, copysign, fabs, floor, isfinite, isnan, ldexp, log, pow, sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcmp, memcpy, memmove, memset, strcmp

include "../core/elementary.pyx"
include "../core/arrays.pyx"
include "../core/products.pyx"
include "../core/job.pyx"
include "../core/row_sums.pyx"
include "../core/shuffle.pyx"
include "../core/tiles.pyx"
include "../core/matrix.pyx"
include "../core/sparse_products.pyx"
include "../core/tile_products.pyx"
include "../losses/losses.pyx"
include "../losses/implicit.pyx"
include "../losses/smoothing.pyx"

include "status.pyx"
include "vectors.pyx"
include "cholesky.pyx"
include "quadratic.pyx"
include "history.pyx"
include "direction.pyx"
include "line_search.pyx"
include "iteration.pyx"

include "function/solver.pyx"

include "../stream/columns.pyx"
include "../stream/chunk.pyx"
include "../stream/steps.pyx"

include "passes/rows.pyx"
include "passes/gradient.pyx"
include "passes/curvature.pyx"
include "passes/moments.pyx"
include "passes/gram.pyx"
include "passes/hessian.pyx"
include "passes/recession.pyx"
include "passes/revision.pyx"
include "passes/working_set.pyx"
include "passes/block.pyx"
include "passes/shared.pyx"

include "linear/model.pyx"
include "linear/columns.pyx"
include "linear/start.pyx"
include "linear/plan.pyx"
include "linear/hessian.pyx"
include "linear/covered_columns.pyx"
include "linear/precondition.pyx"
include "linear/refinement.pyx"
include "linear/flat_directions.pyx"
include "linear/proximal.pyx"
include "linear/row_space.pyx"
include "linear/search.pyx"
include "linear/recession.pyx"
include "linear/saturation.pyx"
include "linear/tolerances.pyx"
include "linear/stopping.pyx"
include "linear/review.pyx"
include "linear/solver.pyx"
include "linear/inner.pyx"
include "linear/rounding.pyx"
include "linear/penalty_change.pyx"

include "screening/state.pyx"
include "screening/choice.pyx"
include "screening/active_set.pyx"
include "screening/gram.pyx"
include "screening/least_squares.pyx"
include "screening/part.pyx"
include "screening/rounds.pyx"

include "dual/solver.pyx"


cdef void fill "gdk_fill"(SolverKernels* table) noexcept nogil:
    table.advance = advance_solver
    table.close = close_solver
    table.open_function = open_function_solver

    table.learn_chunk = learn_chunk
    table.read_stream = read_stream

    table.open_rows = open_rows
    table.close_rows = close_rows
    table.answer = answer_request
    table.answer_gradients = answer_gradients
    table.answer_size = answer_size

    table.open_linear = open_linear_solver
    table.close_linear = close_linear_solver
    table.allows_plan = allows_plan
    table.round_to_float32 = round_to_float32
    table.keeps_promise = keeps_promise
    table.check_rounding = check_rounding

    table.dual_suits = dual_suits
    table.open_dual = open_dual
    table.advance_dual = advance_dual
    table.close_dual = close_dual

    table.open_screen = open_screen
    table.close_screen = close_screen
    table.advance_screen = advance_screen
    table.advance_path = advance_path
