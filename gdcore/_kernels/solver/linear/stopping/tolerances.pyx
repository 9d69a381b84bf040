# The numbers in the stopping tests. Cython has no float constants, so each is a function.

cdef inline double move_tolerance() noexcept nogil:
    """Of the last step, which is longer than what it leaves."""
    return 5e-4


cdef inline double trusted_drift() noexcept nogil:
    """A move changes a row's curvature by at most its exponential."""
    return 0.7


cdef inline double exact_model_move() noexcept nogil:
    """Allowed where a step solves the problem itself, and leaves only its own rounding."""
    return 0.05


cdef inline double smoothed_move() noexcept nogil:
    """Allowed in the last stage, in widths of the smoothing: few rows then leave or enter it."""
    return 0.3


cdef inline double receding_move() noexcept nogil:
    """A Newton step below 1 shows a finite optimum, and this leaves a margin."""
    return 0.1


cdef inline double smooth_gap() noexcept nogil:
    """The share of the possible gain that a smooth loss may leave, without a `tol`."""
    return 1e-7


cdef inline double kinked_gap() noexcept nogil:
    """The same under a kink, where the gain counts as at most the scores' unit."""
    return 1e-4


cdef inline double last_width() noexcept nogil:
    """Of a quantile's smoothing, in the scores' unit: well within the promised 1e-3."""
    return 2e-4


cdef inline double negligible_gain() noexcept nogil:
    """Over the rows' mean curvature: that of moving the scores by about 1e-9."""
    return 1e-18


cdef inline double quadratic_ratio() noexcept nogil:
    """Of one step's gain to the last's. Below it, Newton's steps are doubling the digits."""
    return 0.01


cdef inline double fast_ratio() noexcept nogil:
    """The same, where each move is at most a fifth of the last."""
    return 0.04


cdef inline double steady_ratio() noexcept nogil:
    """The same, where all the moves to come add up to about the last."""
    return 0.3


cdef inline double settled_ratio() noexcept nogil:
    """The same, under a piecewise loss whose rows no longer cross a bend."""
    return 1e-4


cdef inline double score_rounding() noexcept nogil:
    """As a share of the size of a score's terms."""
    return 64 * DBL_EPSILON
