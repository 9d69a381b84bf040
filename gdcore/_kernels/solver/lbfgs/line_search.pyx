# A search for a length that meets the Wolfe conditions.

cdef enum:
    MOST_TRIALS = 60
    FIRST_STRETCH = 4, MOST_DOUBLINGS = 8  # a trial's most growth, which doubles while it is short
    MOST_SQUARINGS = 4  # of the factor below, while trials stay too long
    WIDE_BRACKET = 16  # a ratio of its ends, beyond which interpolation says little

cdef extern from *:
    const double LEAST_STRETCH "1.1", BLIND_SHRINK "0.1"  # so that the search always moves on
    const double END_MARGIN "0.05"  # of a bracket: a trial nearer to an end teaches little
    const double CLOSED_BRACKET "1e-6"  # of the length: no step needs more digits


cdef inline bint is_lower(const LineSearch* search, Trial trial) noexcept nogil:
    """Whether a trial has gained enough. Values drown in rounding first, so they only veto."""
    cdef double wanted = search.origin.value + search.decrease * trial.length * search.origin.slope
    return isfinite(trial.value) and isfinite(trial.slope) and trial.value <= wanted + search.noise


cdef inline double share_left(const LineSearch* search, Trial trial) noexcept nogil:
    return trial.slope / search.origin.slope


cdef inline bint is_acceptable(const LineSearch* search, Trial trial) noexcept nogil:
    return is_lower(search, trial) and search.least <= share_left(search, trial) <= search.most


cdef double interpolate(const LineSearch* search, Trial low, Trial high) noexcept nogil:
    """Finds where the slope is in the middle of its range, as a share of the way to `high`."""
    cdef double aim = search.origin.slope * (search.least + search.most) / 2
    cdef double below = low.slope - aim, above = high.slope - aim
    if not fabs(high.value - low.value) > search.noise:
        return below / (below - above)
    # The cubic through both values and slopes. Its terms are scaled, so that none overflows.
    cdef double secant = (high.value - low.value) / (high.length - low.length) - aim
    cdef double unit = max(fabs(below), fabs(above), fabs(secant))
    below, above, secant = below / unit, above / unit, secant / unit
    cdef double excess = below + above - 3 * secant
    cdef double spread = sqrt(excess * excess - below * above)
    return 1 - (above + spread - excess) / (above - below + 2 * spread)


cdef double next_length(
    const LineSearch* search, Trial low, Trial high, int repeats
) noexcept nogil:
    """Picks the next trial, after `repeats` in a row that fell on the same side."""
    cdef double share, most = FIRST_STRETCH << min(repeats, <int>MOST_DOUBLINGS)
    if high.length == INFINITY:
        share = interpolate(search, search.origin, low)
        share = clamp(share if share > 1 else INFINITY, LEAST_STRETCH, most)
        return min(low.length * share, search.longest)
    # A Newton step from a flat place can be too long by any power of ten.
    if low.length == 0 and repeats > 1:
        return high.length * pow(BLIND_SHRINK, <double>(1 << min(repeats - 1, <int>MOST_SQUARINGS)))
    if low.length and (high.length > WIDE_BRACKET * low.length or repeats > 1):
        return sqrt(low.length) * sqrt(high.length)
    share = interpolate(search, low, high)
    share = clamp(share, END_MARGIN, 1 - END_MARGIN) if isfinite(share) else BLIND_SHRINK
    return low.length + share * (high.length - low.length)


cdef inline bint is_exhausted(const LineSearch* search, Trial low, Trial high) noexcept nogil:
    """Whether more trials between these two are not worth their cost."""
    if low.length >= min(search.longest, high.length * (1 - CLOSED_BRACKET)):
        return True
    if search.noise == INFINITY:
        return False
    if not isfinite(high.value):  # a wall, from which the next step may lead away
        return low.length >= high.length / 2
    # Where the value has risen though the slope still falls, that is a bump or noise.
    return high.slope < 0 and WIDE_BRACKET * low.length >= high.length


cdef Trial search_line(Solver* solver, const LineSearch* search, Trial trial) noexcept nogil:
    """Searches from a first trial. Failing an acceptable one, gives the longest downhill one."""
    cdef Trial low = search.origin, high = Trial(INFINITY, INFINITY, INFINITY)
    cdef bint too_far, was_too_far = False
    cdef int tried, repeats = 0
    for tried in range(MOST_TRIALS):
        too_far = (
            not is_lower(search, trial)
            or trial.value > low.value + search.noise
            or share_left(search, trial) < search.least
        )
        if not too_far and share_left(search, trial) <= search.most:
            return trial
        repeats = repeats + 1 if tried and too_far == was_too_far else 0
        was_too_far = too_far
        if too_far:
            high = trial
        else:
            low = trial
        if is_exhausted(search, low, high) or solver.status != OK:
            break
        trial = search.attempt(solver, next_length(search, low, high, repeats))
    return low
