# The L-BFGS solver, as a unit of its own that is compiled in float64 for each instruction set.
#
# It keeps to the rules of ../kernels.pyx, and `real` is double here.

from gdcore._kernels.interface cimport *
from gdcore._kernels.runtime cimport *
from gdcore._kernels.solver.interface cimport *
from gdcore._kernels.solver.table cimport *
from gdcore._kernels.vector cimport *
from libc.float cimport DBL_EPSILON, DBL_MIN, FLT_EPSILON
from libc.math cimport INFINITY, NAN, copysign, exp, fabs, isfinite, isnan, ldexp, log, pow, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy, memset, strcmp

include "../core/elementary.pyx"
include "../core/arrays.pyx"
include "../core/products.pyx"
include "../core/job.pyx"

include "status.pyx"
include "vectors.pyx"
include "cholesky.pyx"
include "quadratic.pyx"
include "history.pyx"
include "direction.pyx"
include "line_search.pyx"
include "iteration.pyx"

include "function/solver.pyx"


cdef void fill "gdk_fill"(SolverKernels* table) noexcept nogil:
    table.advance = advance_solver
    table.close = close_solver
    table.open_function = open_function_solver
