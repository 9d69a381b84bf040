# The solver of a linear model. Its x is laid out as the passes take it, always with intercepts.

from gdcore._kernels.interface cimport Job, Loss, LossInfo, Status
from gdcore._kernels.solver.lbfgs.interface cimport Quadratic, Solver
from gdcore._kernels.solver.passes.interface cimport Request, RowBlock
from libc.stdint cimport int64_t


ctypedef Status (*Answer)(Job* job, void* rows, const Request* request, double* out) noexcept nogil

cdef enum EstimateKind:  # of the Hessian, from the best
    WHOLE      # over the covered columns
    ROW_SPACE  # the same as a matrix of rows by rows, for each output
    BLOCKS     # for each output its own Hessian
    BY_COLUMN  # the diagonal

cdef struct Estimate:
    int kind
    int64_t count   # of the covered columns
    int64_t sample  # of the rows

cdef struct LinearProgress:  # the estimate of the Hessian is not saved, but rebuilt from this
    bint started
    double baseline    # the loss of the best model with intercepts alone
    double first_loss  # that of the same intercepts, as far as the model allows them
    double unit, first_unit, least_unit  # of the scores
    double score_size  # a usual one at the baseline

    double smoothing  # the width to which the loss's kink is smoothed
    int64_t stage_steps  # taken at this smoothing
    double floor  # under a kink: a wider stage's certificate shows that no loss is below it

    Estimate plan
    bint refined  # by a second factorization, for nearly dependent columns
    bint centred  # the estimate is of the shifted columns, which needs free intercepts
    double anchor_smoothing
    int64_t age   # the steps since it was made
    double drift  # and their moves, added up

    double move  # the largest change of a score in a step, in units of its reach
    int64_t calm      # the latest steps that together changed nothing of note
    double calm_size  # and their share of what would be of note
    int64_t failures  # steps in a row that led nowhere
    bint by_cg        # the steps are Newton's, solved by conjugate gradients
    int64_t certified  # short ones in a row that left nothing unresolved
    double flatness    # the least curvature, as a share of a column's spread; 0 until measured
    bint resolved      # the last such step did, though it may not have been short
    bint saturated     # in it, some row's curvature was lost beside the others'

cdef struct ColumnSurvey:  # for each column, with the intercept's last
    double* shift   # its mean, if that is far from zero
    double* zeros
    double* mean    # of the shifted column
    double* spread  # its mean square; 0 for a column that can change no score
    double* inverse_spread
    double* size    # the root mean square of the column as it is
    double* weighted_size  # the same, less any outliers that the last Hessian gave no weight
    bint has_shift
    int64_t unsquarable  # the column that has made the solver's status NOT_FINITE

cdef struct DataShape:
    int64_t rows, entries, width, outputs
    bint sparse, single, intercept, has_offset
    bint distributed  # each pass is a round on other machines
    int64_t most_entries  # of a Hessian

cdef struct PointSums:  # what a pass found at a point
    double smoothing  # NaN until there has been one
    double loss       # the user's objective
    double data_loss  # and the same without the penalties
    double slack
    double magnitude  # of the value's terms
    double steepness  # the mean size of a row's slope
    double move
    bint shifted  # the gradient was summed over the shifted rows

cdef struct Hessian:  # any estimate but that in the rows' space
    double mean_curvature  # the rows'
    int64_t size     # of a row's covered part, with its 1
    int64_t covered  # the parameters: so many for each output in turn
    int64_t blocks, order  # so many matrices of this size
    int64_t levels   # that each has eliminated, and that come first in it
    double* matrix
    double* factor
    double* basis  # if it is refined
    Quadratic quadratic
    # For each covered parameter
    int64_t* parameters  # its place in x
    int64_t* columns
    double* damping
    double* flattest  # the least curvature that the data can hold in any direction
    double* unseen    # 1 if no row gave it any curvature
    double* packed
    double* spare
    # For each parameter, if the estimate is the diagonal
    double* centres  # subtracted from its column
    double* inverse  # of its curvature

cdef struct RowSpace:
    Job workspace  # holds the products from one estimate to the next
    double* products
    double* inverse  # of L2's damped diagonal
    double damped_for  # the curvature that the damping was fitted to
    double* factors
    double* roots    # of the rows' curvatures
    double* to_ones  # the solution for a move of the intercept
    double* by_row

cdef struct NewtonSolve:  # the present step, as conjugate gradients solve for it
    double* inverse    # for each column, of the least curvature that the Hessian can have along it
    double* leverages  # the answer of a LEVERAGE pass
    double curvature   # the rows' mean
    double rounding    # a residual that counts as none, for a column of size 1
    double goal        # the most that may be left to gain
    bint resolved   # what they left of the step is too small to matter
    bint is_bound   # so was the gradient itself, which bounds the gap without any model
    bint exhausted  # they ran out of iterations
    bint saturated  # some row's curvature is lost beside the others'

cdef struct LinearSolver:  # its opener zeroes it, and fills it as far as `keeps_hessian`
    Solver solver
    DataShape shape
    Loss loss
    double* l2  # for each parameter
    Answer answer
    void* source
    RowBlock* rows  # if they are all in one block of this process; else null
    int64_t outer_width  # of the model that it solves, or solves a part of
    const int64_t* kept  # the columns of that one which it has; null for all
    bint keeps_hessian   # beside its factor, for a change of the penalty

    LossInfo traits
    LinearProgress progress
    double* anchor     # where the estimate was made
    double* recession  # the direction without a minimum, if that is the outcome
    PointSums here, there
    double* sums  # room for a pass's answer
    bint surveyed  # the next three lines are filled
    ColumnSurvey columns
    double* target_means
    int64_t first_level, levels  # the columns that a Hessian eliminates
    bint estimated
    Job estimate  # owns the memory of the next two
    Hessian hessian
    RowSpace row_space
    NewtonSolve newton
