# The one loop of every rule, over a run of parameters.

# Returns a parameter's next value, and updates its element of each slot. g has any coupled decay.
ctypedef real (*Update)(const Coefficients* c, real x, real g, real* state) noexcept nogil


cdef inline real* real_slot(const Span* span, int slot) noexcept nogil:
    """The span's part of a slot that has the parameters' type."""
    return <real*>span.slots.arrays[slot] + span.start


cdef inline void update_each(
    Update update, Coefficients c, L1Form l1_form, const Span* span, Unaliased weights
) noexcept nogil:
    """`weights` is the span's x. With more tests of overlap, clang would not vectorize."""
    cdef real* x = <real*>weights
    cdef const real* gradient = <const real*>span.gradient
    cdef real* slots[MOST_SLOTS]
    cdef real state[MOST_SLOTS]
    cdef real l1 = c.l1
    c.l1_form = l1_form
    for slot in range(c.slot_count):
        slots[slot] = real_slot(span, slot)
    for i in range(span.size):
        for slot in range(c.slot_count):
            state[slot] = slots[slot][i]
        if l1_form == FACTORED_L1:
            c.l1 = l1 * c.l1_factors[i]
        x[i] = update(&c, x[i], seen_gradient(&c, gradient[i], x[i]), &state[0])
        for slot in range(c.slot_count):
            slots[slot][i] = state[slot]


cdef inline void apply_loop(
    Update update, int slot_count, Coefficients c, const Span* span
) noexcept nogil:
    """Each form of L1 gets its own copy of the loop: given a test inside it, a compiler may work
    out every answer and blend them."""
    # No store can reach these copies, so what a rule works out from them leaves the loop.
    cdef Rule rule = c.rule[0]
    cdef double scalars[MOST_SCALARS]
    for i in range(MOST_SCALARS):
        scalars[i] = c.scalars[i]
    c.rule, c.scalars, c.slot_count = &rule, &scalars[0], slot_count
    if not c.l1:
        update_each(update, c, NO_L1, span, span.x)
    elif c.l1_factors:
        update_each(update, c, FACTORED_L1, span, span.x)
    else:
        update_each(update, c, UNIFORM_L1, span, span.x)
