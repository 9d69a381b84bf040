# A model that the user wrote, as traced code for one row or as a callback for several.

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

ctypedef int (*ScoresCallback)(  # it fills (count, outputs) scores, and perhaps their Jacobian
    const void* x, int64_t size, const int64_t* rows, int64_t count,
    void* scores, void* jacobian, void* data,
) noexcept nogil

# The inputs of its code are the parameters, the columns, the lookups' entries and a seed for each
# score. The results are the scores, and then the slopes of the parameters and of the entries.
cdef struct Traced:
    Problem problem
    Code code
    int64_t parameter_count, column_count, lookup_count, entry_count, outputs
    const int64_t* parameters  # their places in a fit's x; null if they are all of it
    const Column* columns
    const Lookup* lookups
    Loss loss
    Column y        # without values, the score is itself the row's loss
    Column weights  # without values, they are 1

    # Unless null, it stands in for the code, the columns and the lookups.
    ScoresCallback callback
    void* data
    bint calls_float32  # whatever the element type

    # A sparse table is read only through its lookups, so a step can skip most of its rows.
    int64_t table_rows, range_count
    const int64_t* dense_ranges  # the start and the end of each run of other parameters

    # Several fits share the columns, and each has its own y and `fit_size` parameters.
    int64_t fits, fit_size
    const int64_t* places  # (fits, fit_size): of each parameter in x
    uint8_t* is_live       # for each fit; the others count for nothing
    # With these two, a fit that diverges ceases to be live, and a run puts it back at its start.
    double* first_losses  # a NaN is replaced by the next loss
    const void* first_x

cdef struct TracedQuery:  # about some rows of some fits
    const Traced* traced
    const void* x  # (fits, fit_size)
    int64_t first_fit, fits, first, count
    bint differentiates  # so a row's answers are not its scores, but its weighted loss's slopes
    int64_t answers
    void* out  # (fits, answers, count)


# Levenberg and Marquardt's method, in float64

cdef enum:  # the places of a point's sums. The gradient is followed by the matrix's lower triangle.
    POINT_LOSS
    POINT_MAGNITUDE  # of the rows' losses
    POINT_SQUARES    # of the scores, under the curvatures
    POINT_PEARSON    # only for an `Inference`
    POINT_GRADIENT

cdef enum FitFinding:
    FIT_RUNNING, FIT_AT_MINIMUM, FIT_STUCK, FIT_UNDETERMINED, FIT_BAD_START, FIT_BAD_DATA

cdef struct FitState:  # the start of a row of doubles. Its x and its parameters' scales follow.
    double finding
    double culprit  # the parameter that is undetermined
    double steps, evaluations, loss, first_loss
    double radius        # of the trust region, in the scaled parameters; 0 before the first step
    double independence  # the most that the parameters have had: see `factor_damped`

cdef struct Fits:
    double* states  # a new one has only its x and its steps
    const uint8_t* is_used  # whether each parameter ought to affect the loss; null if all do
    const double* low  # (fits, fit_size): both or neither
    const double* high
    double tol
    int64_t first_step, steps  # of this call
    # One fit may do without these two, which have an entry for each step.
    double* losses   # the total before it, in which a fit that has ended keeps its last loss
    double* seconds  # since the `origin`, after it; left alone if there are several fits
    double origin
    double* known  # for one fit, keeps the sums at its x from call to call; may be null


# The inverse of each fit's Gauss-Newton matrix, for standard errors; in float64

cdef extern from *:
    # x is no minimum if the step to it is longer than this many standard errors, and also changes
    # a parameter by this share.
    const double FAR_ERRORS "0.1"
    const double FAR_SHARE "1e-6"

cdef struct FitTotals:
    double rank, loss
    double pearson  # the mean of the squared Pearson residuals, if the dispersion needs it

cdef struct Inference:  # its arrays have a first axis for the fits
    const double* x
    const double* hessian  # unless null, it stands in for that matrix, with L2's part
    double resolution   # of the slopes, as a share of their size; 0 for float64's
    uint8_t* is_unknown  # arrives marking those to hold fixed; the undetermined ones are added
    double* inverse      # over the directions that the data determine
    double* step         # Newton's, or zeros if it is mere rounding
    FitTotals* totals


cdef inline int64_t triangle(int64_t rows) noexcept nogil:
    return rows * (rows + 1) // 2


cdef inline int64_t point_sums(const Traced* traced) noexcept nogil:
    return POINT_GRADIENT + traced.fit_size + triangle(traced.fit_size)


cdef inline bint affords_marquardt(double rows, double size) noexcept nogil:
    """Whether its matrix is small, or else takes no more than about a second to sum."""
    return size <= 32 or (size <= 200 and rows * size * size <= 1LL << 31)
