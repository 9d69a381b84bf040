# The C library: it checks its arguments, fills the kernels' structs and calls their tables.
#
# Like the kernels, it is compiled without Python and keeps no module-level state. include/gdcore.h
# describes each function, and the compiler checks these definitions against it.

from gdcore._kernels.interface cimport *
from gdcore._kernels.precision cimport *
from gdcore._kernels.problems.traced.interface cimport *
from gdcore._kernels.runtime cimport *
from libc.float cimport DBL_MAX, FLT_EPSILON
from libc.math cimport INFINITY, NAN, fabs, floor, isfinite, isinf, isnan, sqrt
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free, getenv, malloc, qsort
from libc.string cimport memchr, memcmp, memcpy, memset, strcmp, strlen, strncpy

include "../include/gdcore_types.pxd"
include "machine.pyx"
include "../_kernels/core/job.pyx"
include "settings.pyx"
include "arrays.pyx"
include "optimizer.pyx"
include "checksum.pyx"
include "state.pyx"
include "elements.pyx"
include "csr.pyx"
include "problem.pyx"
include "problem_kinds.pyx"
include "problem_arrays.pyx"
include "minimize.pyx"
include "solve/solve.pyx"
include "covariance.pyx"
include "model/load.pyx"
include "model/features.pyx"
include "model/predict.pyx"
