# What a solver may ask of a linear model's rows. Every answer is a sum over the rows, so the
# answers of several blocks add up to the whole model's.
#
# A point x is the coefficients, (outputs, width), and then an intercept for each output. A row
# "with its 1" has width + 1 entries, the last for the intercept.

from gdcore._kernels.interface cimport Job, Matrix, Targets
from libc.stdint cimport int64_t


cdef enum PassKind:
    TARGET_MEANS  # the mean of y, or the classes' shares; then the mean offsets
    MOMENTS       # (2, width + 1): the means of the shifted columns, and of their squares
    DIAGONAL      # (outputs, 2, width + 1): the same, weighted by the curvatures at x
    GRADIENT      # the `LossSum`s at x, and the gradient, which is of the shifted rows
    LINE          # the `LossSum`s at start + length · (x - start), and the intercepts' gradient
    RESIDUALS     # the weight of the rows for each binary exponent of |score - y| at x
    HESSIAN       # at x: (outputs · m)² if coupled, or else (outputs, m, m), for m = count + 1
    RECESSION     # how many rows have each `Fate` far along the direction x
    # For least squares with one output
    PRODUCTS      # (fresh_count, count): the means of the products of the shifted columns
    SQUARES       # (width + 2, BATCH): the gradient and then the loss, at each of the `points`

cdef enum LossSum:
    VALUE      # the mean loss, with its kink smoothed
    TRUE_LOSS
    SLACK      # what the smoothing adds to the duality gap
    MAGNITUDE  # the mean of |loss|, and
    STEEPNESS  # of |slope|, which set the value's rounding error
    MOVES      # Σ (change of score since `start` / reach)⁸, whose root bounds the largest
    SLOPE      # by the length, along a line
    LOSS_SUMS

cdef enum Fate:  # of a row's loss; under softmax, once for each rival class
    GAINING, LOSING, UNMOVED, FATES

cdef enum:
    EXPONENTS = 2048
    BATCH = 8

cdef enum CurvaturePart:
    WORKING_CURVATURE  # made positive wherever a Newton step needs that
    POSITIVE_PART
    NEGATIVE_PART

cdef struct Request:  # each kind of pass reads only what it needs
    int kind
    int64_t size  # of the answer
    const double* x
    const double* start  # may be null
    double length
    double width  # to which the loss's kink is smoothed; 0 for the loss itself
    double unit   # the reach of a move without smoothing; with it, that is a row's own
    double rounding  # the share of a score by which it may change without having moved
    const double* shift  # subtracted from a row with its 1; the last entry is 0
    # Of a Hessian
    int part
    bint coupled
    const int64_t* columns  # those covered besides the intercept, in order; null for all
    int64_t count
    double share  # of the rows, to draw by curvature times Σ scale · entry²; 1 takes them all
    const double* scale
    const double* basis  # may be null; else a Cholesky factor R, and each row becomes R⁻ᵀ row
    double laxity  # of a curvature, if that Hessian may be a revised one; else 0
    # Of a working set, which is in `columns`
    const int64_t* fresh  # places in it
    int64_t fresh_count
    const double* points  # (count + 2, BATCH): their coefficients, their intercepts, and zeros

cdef struct KnownScores:
    double* x
    double* scores  # (outputs, rows)
    bint valid

cdef struct Revised:  # the last Hessian that was asked for with a `laxity`
    bint valid
    const double* shift
    double* matrix
    double* curvature  # of each row, as it is counted there
    double* peaks      # of the diagonal

cdef struct RowBlock:  # a block, and what it remembers only to save work
    Matrix matrix
    bint single  # the matrix holds float32; all else is float64
    Targets targets
    double share  # turns a weighted sum over these rows into their part of the model's mean
    int64_t longest  # the most values stored in a row
    Job workspace
    KnownScores known[2]
    int newest
    double* curvature  # (outputs, rows), unweighted; for softmax, the slopes, which give it
    const double* curved  # the known scores whose gradient's pass left it there, or null
    double* lengths    # of the rows, once a sample has been drawn
    double* factors    # of the rows in a Hessian
    int64_t* drawn
    Revised revised
