# A stream's state, and one chunk. All arrays are float64, but for the matrix's values if `single`.

from gdcore._kernels.interface cimport Matrix, Partition, Targets
from libc.stdint cimport int64_t, uint32_t


cdef struct StreamColumn:  # in the table, each is followed by a StreamCoef for each output
    double centre, factor  # an entry is standardized as (entry - centre) · factor
    double filled          # the weight of its non-zero entries; negated while it is in doubt
    double clock           # the time up to which it has been penalized

cdef struct StreamCoef:
    double value, threshold  # the coefficient is the value, moved so far towards zero
    double gain              # one over the root of Adagrad's sum; 0 before the first step
    double trace             # the value's derivative by the logarithm of the rate

cdef struct ColumnSums:  # over a chunk's non-zero entries in a column, about its former centre
    int64_t column
    double centre, weight, first, second

cdef struct StreamTally:
    int64_t rows
    double weight, entries  # of all the rows, and of their non-zero entries
    double clock            # the penalty's time: Σ weight · rate over the rows
    double log_boost        # of the rate
    double pull_squares     # Σ (weight · slope)² over the rows
    double benefit_square   # a recent mean, of what a higher rate would have gained on a row

cdef struct StreamTuning:
    double adaptation, leak, least_log_boost, memory, largest_pull
    double steep_score, far_value, tolerated_growth
    double young_rows, scaling_rows, warm_rows

cdef struct Stream:
    void* table  # a column for each of the matrix's, and one for the intercepts
    StreamTally tally
    StreamTuning tuning
    bint intercept
    double l2, l1
    const double* l2_factors  # these four have an entry for each column, or are null
    const double* l1_factors
    const double* low
    const double* high
    bint factors_are_unscaled  # they are for the coefficients in the user's units
    double inherited_weight  # of the rows of an earlier fit
    const int64_t* centred  # the columns whose centre is not zero
    int64_t centred_count

    # One chunk
    Matrix matrix
    bint single
    Targets targets
    Partition partition
    int64_t epoch
    double weight_scale, first_step, mean_y
    double wild_score  # more than one column would usually add to a score
    double loss_sum  # weighted, with each row's taken before its step
    int64_t faulty_column
    int64_t column_count, capacity  # of those in use, each at a place; the intercepts' is 0
    ColumnSums* sums   # by place
    void* copies       # by place; after a chunk that ends well, the columns as they were before it
    uint32_t* places   # for each entry of a sparse matrix
    bint has_centres   # some column that the chunk has changed is centred
