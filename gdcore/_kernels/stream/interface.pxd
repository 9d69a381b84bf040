# A stream's state, and one chunk. All arrays are float64, but for the matrix's values if `single`.

from gdcore._kernels.interface cimport Matrix, Partition, Targets
from libc.stdint cimport int64_t, uint32_t


cdef struct StreamColumn:  # in a table, each is followed by a StreamCoef for each output
    double centre, factor  # an entry is standardized as (entry - centre) · factor
    double filled          # the weight of its non-zero entries; negated while it is in doubt
    double clock           # the time up to which it has been penalized

cdef struct StreamCoef:
    double value, threshold  # the coefficient is the value, moved so far towards zero, times trust
    double gain              # one over the root of Adagrad's sum; 0 before the first step
    double trace             # the value's derivative by the logarithm of the rate

cdef struct Extremes:  # under a log link they end a record; both are 0 before the first entry
    double least, greatest

cdef struct StreamTally:
    int64_t rows
    double weight, entries  # of all the rows, and of their non-zero entries
    double clock            # the penalty's time: Σ weight · rate over the rows
    double log_boost        # of the rate
    double pull_squares     # Σ (weight · slope)² over the rows
    double benefit_square   # a recent mean, of what a higher rate would have gained on a row
    double trust            # multiplies all the coefficients; it falls while they predict nothing
    double trust_curvature  # a recent mean, of a row's loss as a function of that

cdef struct StreamSettings:  # `_solvers/stochastic/implicit.py` sets and explains them
    double adaptation, leak, least_log_boost, least_trust, memory, largest_pull
    double tolerated_growth, young_rows, scaling_rows, warm_rows
    double weight_scale, inherited_weight, first_step, wild_score, mean_y
    bint intercept
    int64_t epoch

cdef struct ColumnList:  # the distinct columns among some indices
    const void* indices
    bint wide
    int64_t size, count  # of the indices, and of the columns
    int64_t* columns
    uint32_t* slots   # of those, in the stream's table
    uint32_t* places  # among them, of each index

cdef struct Stream:
    void* table  # of records; for a chunk, a copy of those of its own columns
    int64_t record_bytes
    bint has_extremes
    StreamColumn* intercepts  # their record, whose extremes are of the scores that would fit y
    const int64_t* columns  # the user's numbers for those columns
    int64_t column_count
    StreamTally tally
    double l2, l1
    const double* l2_factors  # these four go by the user's numbers, or are null
    const double* l1_factors
    const double* low
    const double* high
    bint factors_are_unscaled  # they are for the coefficients in the user's units

    # One chunk
    StreamSettings settings
    Matrix matrix
    bint single
    const uint32_t* places  # in the table, of each entry's column; null for a dense matrix
    Targets targets
    Partition partition
    double loss_sum  # weighted, with each row's taken before its step
    int64_t faulty_column
    bint has_doubts, has_bounds  # any of its columns does
