# The boundary of dual coordinate ascent. All its arrays are float64, but for the matrix's values.

from gdcore._kernels.solver.passes.interface cimport RowBlock
from libc.stdint cimport int64_t, uint8_t, uint64_t


cdef enum DualStage:
    UNSTARTED
    SWEEPING    # steps on the rows that are active, in a shuffled order
    CERTIFYING  # a pass that finds the duality gap
    SOLVED
    ABANDONED   # it is better left to L-BFGS

cdef enum RowState:
    ACTIVE
    SHRINKING  # it is left out from the next sweep on
    SHRUNK

cdef struct DualRow:
    double slope, touch  # the tangent to its loss
    double length        # Σ entry² / l2

cdef struct Tally:  # over the rows of the pass at hand, each as it was met
    double loss, gap, magnitude  # their parts of the mean loss, the duality gap and the mean |loss|
    double shrinking, shrinking_loss  # the number to be left out, and their part of the loss
    # A miss is the distance of a score from its tangent's touch, where their slopes differ.
    double misses, squares  # their number, and the sum of their squares
    double missed_weight    # of the rows that miss by more than the promise

cdef struct DualProgress:  # with the coefficients and the rows, all that a run hands on
    int stage
    int64_t position  # in the sweep at hand
    Tally tally
    int64_t sweeps, epochs
    int64_t visits, unchecked_visits  # steps in this epoch, and since the gap was last found

    double baseline, baseline_intercept  # the best model with an intercept alone
    double first_unit, unit              # of the scores
    double intercept_length, longest     # as a `DualRow`'s length

    double intercept  # the caller sets its start
    double imbalance  # the mean slope, which is 0 at the optimum if there is an intercept
    double penalty, loss

    bint has_shrunk
    double shrunk_loss
    double clearance, margin_ratio  # from which a row is left out, and its ratio to a typical miss

    double estimate  # by the last sweep, of the factor by which the gap must still fall
    double underestimate  # the factor that was last certified, over its estimate
    double least_gap, former_least_gap  # so far, and up to the last look at the rate

cdef struct DualSolver:  # auto.pyx fills it
    RowBlock block
    bint has_intercept
    double l2
    const double* inverse_factors  # of l2, for each column, and a last 0; null for ones
    double tol  # negative for the default tests
    uint64_t seed
    double* coef  # the start, and then the iterate; it has room for the intercept
    DualRow* rows    # zeros for a new run
    uint8_t* states  # likewise
    DualProgress progress

    void* step        # the loss's `DualStep`
    double* by_row    # room for a number each
    int64_t* order    # of the sweep at hand
    int64_t active    # its length, or -1 until it is drawn
