# The boundary of the L-BFGS solver. All its arrays are float64.

from gdcore._kernels.interface cimport Job, Status
from libc.stdint cimport int64_t


cdef enum Outcome:
    RUNNING
    OPTIMAL
    STALLED    # no step lowers the objective, though the optimum has not been shown
    UNBOUNDED  # there is no finite optimum
    MERGED     # optimal only if float32 columns that differ in their last digits count as repeated
    LOST_IN_FLOAT32  # the optimum was found, but is none once it is rounded

cdef struct Progress:  # with x and the history's pairs, all that the iteration hands on
    int64_t steps, evaluations
    int64_t pairs  # given to the history since it was last cleared
    bint reviewed  # the stopping tests have seen the last step
    int outcome
    double length    # of the last step, in units of its direction; 0 if it found no lower point
    double promised  # the gain that the quadratic model expected of it
    double gained    # and the gain that it brought

cdef struct Iterate:
    double* x
    double* gradient  # of the value, less its L1 term
    double value

cdef struct Face:  # where each parameter may move in one step, under bounds or L1
    double* slope  # the least subgradient, which is 0 at the optimum
    double* low
    double* high
    double* free   # 1, or 0 for a parameter that its bound or its kink holds

cdef struct Preconditioner:  # an estimate H of the Hessian, which the history's pairs correct
    # Replaces a vector by H⁻¹ times it. Entries that the solver's face holds are 0, and stay so.
    void (*solve)(Solver* solver, double* vector) noexcept nogil
    bint rescales  # H has the Hessian's shape but not its size, which the last pair supplies
    # May be null. For an H that couples the parameters: prepares `solve` for the present face.
    void (*restrict_to_face)(Solver* solver) noexcept nogil
    # May be null. Sets `end` to the minimum of the quadratic model, with its bounds and L1 term.
    void (*minimize)(Solver* solver) noexcept nogil
    # May be null. For an H in which parameters take others along: the gradient by such moves.
    void (*reduce)(Solver* solver, double* gradient) noexcept nogil
    # May be null. Adjusts `end` for the parts of `step` that the face has cut off.
    void (*compensate)(Solver* solver) noexcept nogil

cdef struct ConjugateGradients:  # solve H solution = b, for an H that the caller multiplies by
    double* solution
    double* residual
    double* direction
    double* product  # H times the direction; it has room for one more number
    void (*precondition)(Solver* solver, double* vector) noexcept nogil
    double size  # residual · preconditioned residual
    double gain  # b · solution / 2

cdef struct Solver:  # the first member of each kind of solver, which supplies the functions
    int64_t size
    const double* low  # bounds: both or neither
    const double* high
    const double* l1  # for each parameter; may be null
    double tol        # negative for the default tests
    Progress progress
    Iterate here     # the caller owns this x; the solver updates it after each step
    int64_t memory   # the most pairs
    double* moves    # (memory, size): the steps, as a ring
    double* changes  # and the changes of the gradient that they brought

    # Brings `here` and the preconditioner in line with the progress. It changes nothing that is
    # saved, so that a resumed run has the bits of an unbroken one.
    void (*prepare)(Solver* solver) noexcept nogil
    # Searches from `here` along `step`, and leaves the point in `there`. Returns the length.
    double (*search)(Solver* solver) noexcept nogil
    # Learns from a search that has just ended, before `there` becomes `here`. It cannot fail.
    void (*learn)(Solver* solver) noexcept nogil
    # Sets the outcome, or plans the next step. If a pass fails in it, it must change nothing.
    void (*review)(Solver* solver) noexcept nogil
    Preconditioner preconditioner

    Job* job        # of the call at hand
    Status status   # once it is not OK, passes do nothing, and the step is abandoned
    Job workspace   # owns the memory below
    Iterate there
    double* step
    double* end     # here + step, exactly on any bound or zero that it reaches
    double* scratch
    double* weights  # two for each pair
    ConjugateGradients cg
    Face face       # its arrays are null without bounds and L1
    bint has_step   # `step` is that of the present point and preconditioner
    bint cut_short  # by a limit that it does not allow for, so its length tells nothing
    double loss     # the user's objective at the answer; `here.value` may be smoothed

cdef struct Square:
    double* values
    int64_t size, pitch

cdef struct Quadratic:  # a convex one, with bounds and an L1 term
    Square matrix     # symmetric, with both triangles
    double* x
    double* gradient  # at x, without the L1 term
    double* l1
    double* low
    double* high
    # Workspace, for the variables that are free to move
    Square factor
    int64_t* free
    double* slope
    double* step
    double* moved

cdef struct Trial:
    double length, value, slope

cdef struct LineSearch:
    Trial (*attempt)(Solver* solver, double length) noexcept nogil
    Trial origin
    double decrease  # the share of the first slope that a step must keep on average
    double least, most  # the shares of the first slope that may be left at its end
    double noise    # a change of the value that may be rounding; infinite to go by slopes alone
    double longest

cdef extern from *:
    const double ARMIJO "1e-4"  # the usual Wolfe constants for steps that seldom need shortening
    const double WOLFE "0.9"  # the share of the first slope that a step may leave

cdef struct Log:  # the steps of one call
    int64_t most
    double origin, pause  # as for a run of epochs
    double* losses        # before each step; all three may be null
    double* lengths
    double* times
