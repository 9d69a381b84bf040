# The table of rules: each one's name, settings, slots and traits, and the kernel that runs it.
# The loop, the Python classes and the C library all read it, and know no rule otherwise.

include "sgd.pyx"
include "momentum.pyx"
include "rmsprop.pyx"
include "adam.pyx"
include "adagrad.pyx"
include "lion.pyx"

cdef enum:
    SGD, MOMENTUM, NESTEROV, RMSPROP, ADAM, ADAMW, ADAGRAD, LION, RULE_COUNT


cdef void describe_rule(Rule* rule, RuleRow* row) noexcept nogil:
    """Fills in the row and the traits of `rule.kind`. Both may depend on the rule's settings."""
    cdef RuleTraits* traits = &rule.traits
    cdef int kind = rule.kind
    if kind == SGD:
        start_row(row, rule, "sgd", lr=1e-3, weight_decay=0)
        traits.is_plain = traits.idle_is_linear = traits.decay_is_linear = True
    elif kind == MOMENTUM:
        start_row(row, rule, "momentum", lr=1e-3, weight_decay=0)
        describe_velocity(rule, row)
    elif kind == NESTEROV:
        start_row(row, rule, "nesterov", lr=1e-3, weight_decay=0)
        describe_velocity(rule, row)
        add_setting(row, "next_momentum", &rule.next_momentum, 0.9, up_to_one()).argument = NULL
        traits.looks_ahead = rule.lr_in_velocity != 0
    elif kind == RMSPROP:
        start_row(row, rule, "rmsprop", lr=1e-2, weight_decay=0)
        add_setting(row, "beta", &rule.beta2, 0.99, below_one())
        add_setting(row, "eps", &rule.eps, 1e-8, nonnegative())
        add_flag(row, "eps_in_sqrt", &rule.eps_in_sqrt)
        add_slot(row, "square", sizeof(real))
        traits.is_normalized = traits.idle_is_linear = True
    elif kind == ADAM:
        start_row(row, rule, "adam", lr=1e-3, weight_decay=0)
        describe_adam(rule, row)
    elif kind == ADAMW:
        start_row(row, rule, "adamw", lr=1e-3, weight_decay=1e-2)
        describe_adam(rule, row)
        traits.decay_is_decoupled = True
    elif kind == ADAGRAD:
        start_row(row, rule, "adagrad", lr=1e-2, weight_decay=0)
        add_setting(row, "eps", &rule.eps, 1e-10, nonnegative())
        add_slot(row, "square", sizeof(real))
        traits.is_normalized = traits.idle_is_linear = traits.idle_l1_adds_up = True
    elif kind == LION:
        start_row(row, rule, "lion", lr=1e-4, weight_decay=0)
        add_betas(row, rule, 0.9, 0.99)
        add_slot(row, "mean", sizeof(real))
        traits.has_momentum = traits.is_normalized = traits.decay_is_decoupled = True


cdef void describe_velocity(Rule* rule, RuleRow* row) noexcept nogil:
    add_setting(row, "momentum", &rule.momentum, 0.9, up_to_one())
    add_flag(row, "lr_in_velocity", &rule.lr_in_velocity).changes_state = True
    add_slot(row, "velocity", sizeof(real)).is_velocity = True
    rule.traits.has_momentum = rule.traits.idle_is_linear = rule.traits.decay_is_linear = True


cdef void describe_adam(Rule* rule, RuleRow* row) noexcept nogil:
    add_betas(row, rule, 0.9, 0.999)
    add_setting(row, "eps", &rule.eps, 1e-8, nonnegative())
    add_flag(row, "eps_in_sqrt", &rule.eps_in_sqrt)
    add_slot(row, "mean", sizeof(real))
    add_slot(row, "square", sizeof(real))
    rule.traits.has_momentum = rule.traits.is_normalized = True


cdef inline void run_rule(Coefficients c, const Span* span, L1Form l1_form) noexcept nogil:
    cdef real* x = <real*>span.x
    cdef const real* gradient = <const real*>span.gradient
    cdef int kind = c.rule.kind
    c.l1_form = l1_form
    if kind == SGD:
        sgd(c, x, gradient, span.size)
    elif kind == MOMENTUM:
        momentum(c, x, gradient, real_slot(span, 0), span.size)
    elif kind == NESTEROV:
        nesterov(c, x, gradient, real_slot(span, 0), span.size)
    elif kind == RMSPROP:
        rmsprop(c, x, gradient, real_slot(span, 0), span.size)
    elif kind == ADAM or kind == ADAMW:
        adam(c, x, gradient, real_slot(span, 0), real_slot(span, 1), span.size)
    elif kind == ADAGRAD:
        adagrad(c, x, gradient, real_slot(span, 0), span.size)
    elif kind == LION:
        lion(c, x, gradient, real_slot(span, 0), span.size)


cdef void apply_rule(const Coefficients* c, const Span* span) noexcept nogil:
    # Each form has its own loops: given a test, a compiler may work out every answer and blend.
    if not c.l1:
        run_rule(c[0], span, NO_L1)
    elif c.l1_factors:
        run_rule(c[0], span, FACTORED_L1)
    else:
        run_rule(c[0], span, UNIFORM_L1)


cdef bint find_rule(const char* name, Rule* rule, RuleRow* row) noexcept nogil:
    """Sets up the rule of this name with its defaults, if there is one."""
    cdef int kind, i
    memset(rule, 0, sizeof(Rule))
    for kind in range(RULE_COUNT):
        rule.kind = kind
        describe_rule(rule, row)
        if strcmp(name, row.name) == 0:
            for i in range(row.setting_count):
                row.settings[i].field[0] = row.settings[i].preset
            describe_rule(rule, row)
            return True
    return False
