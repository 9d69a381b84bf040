# Solves a linear model on a working set of its columns, at one strength or along a path of them.
#
# A round solves on the set, and then one pass over all the columns checks the others. Those that
# are pulled into use join the set. So the cost follows the columns in use, and full passes are few.

from gdcore._kernels.interface cimport Job
from gdcore._kernels.solver.lbfgs.interface cimport Quadratic
from gdcore._kernels.solver.linear.interface cimport LinearSolver
from gdcore._kernels.solver.passes.interface cimport BATCH, RowBlock
from libc.stdint cimport int64_t


cdef enum:
    LEAST_SCREENED = 500  # columns; with fewer, the set is all of them

cdef enum Method:  # of a round; a run can only go down this list
    BY_GRAM       # least squares, from the Gram matrix of the set
    BY_COPY       # a `LinearSolver` on a copy of the set's columns
    EVERY_COLUMN  # the whole model's own solver

cdef struct PenaltyTerm:  # on parameter j it is (fixed + rate · strength) · factors[j]
    double fixed, rate
    const double* factors

cdef struct WorkingSet:  # with the whole model's x and progress, all that a round hands on
    int method
    int64_t count
    int64_t* columns  # in order, with room for all

cdef struct Stretch:  # consecutive strengths of a path
    int count
    double strengths[BATCH]
    int solved       # the leading ones, by the last round
    double* points   # (BATCH, size)
    double losses[BATCH]
    double data_losses[BATCH]
    int outcomes[BATCH]
    double pivots[BATCH]  # see `least_pivot`
    # What bounds the rounding of sums that no pass has confirmed, or else 0: the residuals' size at
    # the last pass, plus each column's part of the scores' moves since then.
    double drifts[BATCH]

cdef struct Gram:  # of the centred columns of a working set, with the factor of those in use
    Job owner
    int64_t* columns
    double* diagonal  # without L2
    Quadratic quadratic

cdef struct Part:  # the model of a working set alone
    LinearSolver linear
    RowBlock rows  # whose workspace holds the copy of X
    bint is_open

cdef struct Screen:
    LinearSolver* whole  # a path writes into its `l2` and `l1`; its workspace holds the arrays here
    PenaltyTerm l2, l1
    Stretch stretch
    WorkingSet set
    # The rest only saves work.
    bint looks_ahead  # the set was chosen for strengths that are now solved
    double* ranks    # how hard each column is pulled from zero; infinite if it must be in the set
    bint measured    # the next two are filled
    double* scales   # from a column's gradient to its rank; 0 if it can change no score
    double* centres  # what a free intercept takes out of each column
    double* new_l2   # room for a change of the penalty
    double* new_l1
    double* table    # the points of a `SQUARES` pass
    double* sums     # and its answer
    double drift     # at the present point, as in a `Stretch`
    Gram gram
    Part part
