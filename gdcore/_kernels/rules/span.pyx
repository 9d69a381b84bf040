# Runs of parameters, their places in a rule's slots, and a rule's loop over one.

cdef inline Span part_of(const Span* whole, int64_t first, int64_t size) noexcept nogil:
    return Span(
        <real*>whole.x + first, <const real*>whole.gradient + first, whole.slots,
        whole.start + first, size,
    )


cdef inline char* slot_bytes(const Span* span, int slot) noexcept nogil:
    return <char*>span.slots.arrays[slot] + span.start * span.slots.itemsizes[slot]


cdef inline real* real_slot(const Span* span, int slot) noexcept nogil:
    """The span's part of a slot that has the parameters' type."""
    return <real*>span.slots.arrays[slot] + span.start


ctypedef void (*RuleLoop)(
    Coefficients c, real* x, const real* gradient, const Span* span, int64_t size
) noexcept nogil


cdef inline void apply_loop(
    RuleLoop loop, const Coefficients* given, const Span* span
) noexcept nogil:
    """Runs a rule's loop on a span. Each form of L1 gets its own copy of the loop: given a test
    inside it, a compiler may work out every answer and blend them."""
    cdef Coefficients c = given[0]
    if not c.l1:
        c.l1_form = NO_L1
        loop(c, <real*>span.x, <const real*>span.gradient, span, span.size)
    elif c.l1_factors:
        c.l1_form = FACTORED_L1
        loop(c, <real*>span.x, <const real*>span.gradient, span, span.size)
    else:
        c.l1_form = UNIFORM_L1
        loop(c, <real*>span.x, <const real*>span.gradient, span, span.size)
