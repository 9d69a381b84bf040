# The rules by name: how much state each keeps, how it decays, and which kernel runs it.

cdef enum:
    SGD, MOMENTUM, NESTEROV, RMSPROP, ADAM, ADAMW, ADAGRAD


cdef bint match_rule(
    const char* name, Rule* rule, const char* candidate, int kind, int slots
) noexcept nogil:
    if strcmp(name, candidate):
        return False
    rule.kind, rule.slots = kind, slots
    return True


cdef bint find_rule(const char* name, Rule* rule) noexcept nogil:
    return (
        match_rule(name, rule, "sgd", SGD, 0)
        or match_rule(name, rule, "momentum", MOMENTUM, 1)
        or match_rule(name, rule, "nesterov", NESTEROV, 1)
        or match_rule(name, rule, "rmsprop", RMSPROP, 1)
        or match_rule(name, rule, "adam", ADAM, 2)
        or match_rule(name, rule, "adamw", ADAMW, 2)
        or match_rule(name, rule, "adagrad", ADAGRAD, 1)
    )


cdef inline void add_weight_decay(Coefficients* c, const Rule* rule) noexcept nogil:
    if rule.kind == ADAMW:
        c.keep = <real>(1 - rule.lr * rule.weight_decay)
    else:
        c.decay += <real>rule.weight_decay


cdef void apply_rule(const Coefficients* c, const Span* span) noexcept nogil:
    # Each form has its own loops: given a test, a compiler may work out every answer and blend.
    if not c.l1:
        run_rule(c[0], span, NO_L1)
    elif c.l1_factors:
        run_rule(c[0], span, FACTORED_L1)
    else:
        run_rule(c[0], span, UNIFORM_L1)


cdef inline void run_rule(Coefficients c, const Span* span, L1Form l1_form) noexcept nogil:
    cdef real* x = <real*>span.x
    cdef const real* gradient = <const real*>span.gradient
    cdef real* first = <real*>span.first
    c.l1_form = l1_form
    if c.kind == SGD:
        sgd(c, x, gradient, span.size)
    elif c.kind == MOMENTUM:
        momentum(c, x, gradient, first, span.size)
    elif c.kind == NESTEROV:
        nesterov(c, x, gradient, first, span.size)
    elif c.kind == RMSPROP:
        rmsprop(c, x, gradient, first, span.size)
    elif c.kind == ADAM or c.kind == ADAMW:
        adam(c, x, gradient, first, <real*>span.second, span.size)
    elif c.kind == ADAGRAD:
        adagrad(c, x, gradient, first, span.size)


cdef inline Span part_of(const Span* whole, int64_t first, int64_t size) noexcept nogil:
    cdef Span part
    part.x = <real*>whole.x + first
    part.gradient = <const real*>whole.gradient + first
    part.first = <real*>whole.first + first if whole.first else NULL
    part.second = <real*>whole.second + first if whole.second else NULL
    part.size = size
    return part
