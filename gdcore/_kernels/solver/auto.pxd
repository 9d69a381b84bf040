# The boundary of "auto" on a linear model, for Python and C alike. All its arrays are float64, and
# laid out as the user's x, but for the matrix's values.

from gdcore._kernels.interface cimport Loss
from gdcore._kernels.solver.dual.interface cimport DualSolver
from gdcore._kernels.solver.lbfgs.interface cimport Log, Progress
from gdcore._kernels.solver.linear.interface cimport Answer, DataShape, LinearSolver
from gdcore._kernels.solver.passes.interface cimport RowBlock
from gdcore._kernels.solver.path.interface cimport PenaltyTerm, Screen
from libc.stdint cimport int64_t, uint64_t


cdef enum:
    MOST_HESSIAN_ENTRIES = 1 << 23  # 64 MiB
    FEW_CLASSES = 1000
    MOST_CLASSES_A_ROW = 10

cdef enum Algorithm:
    DUAL_ASCENT   # which may hand its x on to the next
    LBFGS
    WORKING_SETS  # of the columns, around L-BFGS or their Gram matrix

cdef struct Fit:  # the caller zeroes it, and fills it as far as `is_path`
    DataShape shape  # with all the columns
    Loss loss
    RowBlock rows    # its matrix and its targets, unless there is an `answer`
    Answer answer    # makes the passes over rows that are elsewhere
    void* source
    PenaltyTerm l2, l1  # their factors are for each coefficient, or null for ones
    const double* low   # bounds: both or neither
    const double* high
    double* x        # the start, and then each answer
    double tol       # negative for the default tests
    int64_t memory   # of L-BFGS; 0 for the default
    uint64_t seed
    bint may_use_dual, is_path

    int algorithm
    Progress progress  # its steps, evaluations and outcome are those of the whole fit
    const Log* log     # of the call at hand; null along a path
    DualSolver dual
    LinearSolver linear
    Screen screen


cdef inline bint has_stray_label(int64_t classes, int64_t rows) noexcept nogil:
    """A class without rows has no finite optimum, and a vast number of them fills the memory."""
    return classes > max(<int64_t>FEW_CLASSES, MOST_CLASSES_A_ROW * rows)
