# The boundary of the solver for functions.

from gdcore._kernels.interface cimport Kernels, Problem
from gdcore._kernels.solver.lbfgs.interface cimport Quadratic, Solver
from libc.stdint cimport int64_t


cdef enum:
    FEW_PARAMETERS = 50  # so few that an evaluation for each costs little beside the whole run

cdef enum StepKind:  # the kinds of step
    DESCEND          # by the model of L-BFGS
    NEWTON           # likewise, just after probes have made the model exact
    LEAVE_SADDLE     # along negative curvature
    SHRINK_TO_ORIGIN
    RESCALE_BY_PAIRS   # these two are gradient steps that ignore the model
    RESCALE_BY_SIZES
    FINISH           # the last step, which needs no search

cdef enum Finding:  # why a run ends
    UNDECIDED
    AT_MINIMUM
    AT_PRECISION   # as near to a minimum as the function's rounding allows
    NO_DESCENT
    AT_WALL        # beyond which the function is not finite
    ENDLESS_FALL   # the value has no lower limit
    ENDLESS_TAIL   # it has one, which no finite point reaches
    BAD_START      # the value or the gradient is not finite there

cdef struct FunctionProgress:  # with the diagonal, what this kind adds to `Progress`
    int plan  # of the next step; until the review, of the last
    int finding
    double first_value, first_norm  # where the run began
    int64_t calm_steps  # negligible ones in a row
    int64_t probed_at   # the number of the step that the last probes came before, from 1
    double probed_gain  # what Newton's step promised there
    int64_t saddle      # one more than the number of a probe that met negative curvature, or 0
    bint tried_origin
    bint met_wall  # in the search along the model's last step

cdef struct FunctionSolver:  # the caller zeroes it, and fills it as far as `may_probe`
    Solver solver
    const Kernels* kernels  # of the problem's element type
    const Problem* problem
    bint may_probe     # for few parameters; it takes effect if the memory holds a pair for each

    FunctionProgress progress
    double* diagonal  # an estimate of the inverse Hessian's; zeros until the run begins
    double epsilon  # of the element type
    bint has_value  # `here` has been evaluated
    double placed   # the length of the trial that is in `there`
    int found       # the finding of a search, until its step is whole
    bint found_wall  # likewise
    double found_length  # likewise: where its first trial puts the minimum, by the slopes
    double energy   # during probes: the size of the function's terms
    float* single_x  # both null for a float64 problem
    float* single_gradient
    double* probe_moves  # (size, size); null without probes
    double* probe_changes
    double* probe_curvatures
    Quadratic quadratic  # for few parameters with bounds


cdef inline int64_t default_memory(int64_t size) noexcept nogil:
    """For few parameters, room for the probes and as many steps."""
    return max(2 * size, 20) if size <= FEW_PARAMETERS else 20
