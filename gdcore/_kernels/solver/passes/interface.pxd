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
    HESSIAN_TIMES       # the Hessian at x times `vector`, and then the curvature along that vector
    LEVERAGE      # the `LeverageSum`s at x, and each output's mean curvature
    RECESSION     # how many rows have each `RowChange` far along the direction x
    LOSERS        # (2, outputs, width): the rows that lose as one coefficient falls; or grows
    # For least squares on several targets: the gradient at x, each one's loss, and the weight of
    # the rows whose residuals exceed its intercept in `vector`
    EACH_TARGET
    # For least squares with one output
    GRAM          # the `leading` rows of the HESSIAN, from the diagonal on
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

cdef enum LeverageSum:
    LEVERAGES  # Σ (row · H⁻¹row)⁴ or more, for a Hessian H of at least diag(1 / scale)
    SATURATION  # Σ 1 / (the row's part of the mean curvature), over rows whose loss can tail off
    LEVERAGE_SUMS

cdef enum RowChange:  # of a row's loss; under softmax, once for each rival class
    GAINING, LOSING, UNMOVED, ROW_CHANGES

cdef enum:
    EXPONENTS = 2048
    BATCH = 8

cdef enum CurvaturePart:
    WORKING_CURVATURE  # made positive wherever a Newton step needs that
    POSITIVE_PART
    NEGATIVE_PART
    UNSATURATED  # 1, but 0 where the loss has tailed off to a curvature below `rounding`

cdef struct Request:  # each kind of pass reads only what it needs
    int kind
    int64_t size  # of the answer
    const double* x
    const double* start  # may be null
    double length
    double smoothing  # the width to which the loss's kink is smoothed; 0 for the loss itself
    double unit   # the reach of a move without smoothing; with it, that is a row's own
    double rounding  # the share of a score by which it may change without having moved
    bint if_rounded  # for a RECESSION: `rounding` counts only for entries that use their last bit
    const double* shift  # subtracted from a row with its 1; the last entry is 0
    # Of a Hessian
    int part
    bint coupled
    const int64_t* columns  # those covered besides the intercept, in order; null for all
    int64_t count
    double sampled  # the share of the rows to draw, by curvature times Σ scale · entry²
    const double* scale
    const double* basis  # may be null; else a Cholesky factor R, and each row becomes R⁻ᵀ row
    int64_t first_level, levels  # columns of which no row has two; see `hessian_entries`
    const double* vector  # for a HESSIAN_TIMES, laid out as x
    # Of a working set, which is in `columns`
    int64_t leading  # for a GRAM, so many of them come first, in order; the others need not be
    const double* points  # (count + 2, BATCH): their coefficients, their intercepts, and zeros

cdef struct KnownScores:
    double* x
    double* scores  # (outputs, rows)
    bint valid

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
    bint has_lengths   # once a sample has been drawn
    double* lengths
    double* factors    # of the rows in a Hessian
    int64_t* drawn
