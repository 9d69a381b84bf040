# A model that the user wrote for one row, as the kernels see it.

from gdcore._kernels.interface cimport Code, Loss, Problem
from libc.stdint cimport int64_t, uint8_t


cdef struct Column:  # row i of fit k is at values[i * stride + k * by_fit]
    const void* values
    int64_t stride, by_fit
    bint is_float32  # whatever the element type

cdef struct Lookup:  # a table in x, of which each row of the data reads one row
    int64_t start, rows, width
    int64_t first_row  # its number among those of all the sparse tables; -1 if it is not one
    const int64_t* index

# The inputs of its code are the parameters, the columns, the lookups' entries and a seed for each
# score. The results are the scores, and then the slopes of the parameters and of the entries.
cdef struct Traced:
    Problem problem
    Code code
    int64_t parameter_count, column_count, lookup_count, entry_count, outputs
    const int64_t* parameters  # their places in a fit's x
    const Column* columns
    const Lookup* lookups
    Loss loss
    Column y        # without values, the score is itself the row's loss
    Column weights  # without values, they are 1

    # A sparse table is read only through its lookups, so a step can skip most of its rows.
    int64_t table_rows, range_count
    const int64_t* dense_ranges  # the start and the end of each run of other parameters

    # Several fits share the columns, and each has its own y and `fit_size` parameters.
    int64_t fits, fit_size
    const int64_t* places   # of each parameter in x: the first fit's, and the distance to the next
    const uint8_t* is_live  # for each fit; the others count for nothing

cdef struct TracedQuery:  # for the scores of rows `first` on, and perhaps their derivatives
    const void* x  # (fits, fit_size)
    int64_t fits, first, count
    void* scores    # (fits, outputs, count)
    void* jacobian  # (fits, outputs, parameters and entries, count); may be null


# Levenberg and Marquardt's method, in float64

cdef enum FitFinding:
    FIT_RUNNING, FIT_AT_MINIMUM, FIT_STUCK, FIT_UNDETERMINED, FIT_BAD_START, FIT_BAD_DATA

cdef struct FitState:  # the start of a row of doubles. Its x and its parameters' scales follow.
    double finding
    double culprit  # the parameter that is undetermined
    double steps, evaluations, loss, first_loss
    double radius        # of the trust region, in the scaled parameters; 0 before the first step
    double independence  # the most that the parameters have had: see `factor_damped`

cdef struct Fits:
    double* states
    const double* low  # (fits, fit_size): both or neither
    const double* high
    double tol
    int64_t first_step, steps  # of this call
    # For each step and one more, the total loss of the fits that take it, and of those that have
    # just ended.
    double* losses
    double* times  # on the clock, after each step; left alone if the fits run side by side
