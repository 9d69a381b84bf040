# The table of rules: each one's name, settings, slots, scalars and traits.
# The loop, the Python classes and the C library all read it, and know no rule otherwise.

include "sgd.pyx"
include "momentum.pyx"
include "rmsprop.pyx"
include "adam.pyx"
include "adagrad.pyx"
include "lion.pyx"
include "adamax.pyx"
include "nadam.pyx"
include "radam.pyx"
include "adadelta.pyx"
include "rprop.pyx"
include "asgd.pyx"
include "schedule_free.pyx"
include "prodigy.pyx"

cdef enum:
    SGD, MOMENTUM, NESTEROV, RMSPROP, ADAM, ADAMW, ADAGRAD, LION
    ADAMAX, NADAM, RADAM, ADADELTA, RPROP, ASGD, SCHEDULE_FREE, PRODIGY, RULE_COUNT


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
        add_setting(row, "dampening", &rule.dampening, 0, up_to_one())
    elif kind == NESTEROV:
        start_row(row, rule, "nesterov", lr=1e-3, weight_decay=0)
        describe_velocity(rule, row)
        add_setting(row, "next_momentum", &rule.next_momentum, 0.9, up_to_one()).argument = NULL
        traits.looks_ahead = rule.lr_in_velocity != 0
    elif kind == RMSPROP:
        start_row(row, rule, "rmsprop", lr=1e-2, weight_decay=0)
        describe_rmsprop(rule, row)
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
        add_setting(row, "lr_decay", &rule.lr_decay, 0, nonnegative())
        add_setting(row, "initial_accumulator_value", &rule.initial_square, 0, nonnegative())
        add_slot(row, "square", SQUARES).start = rule.initial_square
        traits.starts_slots = rule.initial_square != 0
        traits.is_normalized = traits.idle_is_linear = True
        traits.idle_l1_adds_up = rule.lr_decay == 0
    elif kind == LION:
        start_row(row, rule, "lion", lr=1e-4, weight_decay=0)
        add_betas(row, rule, 0.9, 0.99)
        add_slot(row, "mean", SIGNED)
        traits.has_momentum = traits.is_normalized = traits.decay_is_decoupled = True
    elif kind == ADAMAX:
        start_row(row, rule, "adamax", lr=2e-3, weight_decay=0)
        describe_mean(rule, row)
        add_slot(row, "peak", MAGNITUDES)
    elif kind == NADAM:
        start_row(row, rule, "nadam", lr=2e-3, weight_decay=0)
        describe_adam_variant(rule, row)
        add_setting(row, "momentum_decay", &rule.momentum_decay, 4e-3, nonnegative())
        add_scalar(row, "momentum_product")
    elif kind == RADAM:
        start_row(row, rule, "radam", lr=1e-3, weight_decay=0)
        describe_adam_variant(rule, row)
        traits.is_normalized, traits.adapts_lr = False, True  # its first steps are plain ones
    elif kind == ADADELTA:
        start_row(row, rule, "adadelta", lr=1, weight_decay=0)
        add_setting(row, "rho", &rule.beta2, 0.9, up_to_one())
        add_setting(row, "eps", &rule.eps, 1e-6, nonnegative())
        add_slot(row, "square", SQUARES)
        add_slot(row, "step_square", SQUARES)
        traits.is_normalized = True
    elif kind == RPROP:
        start_row(row, rule, "rprop", lr=1e-2, weight_decay=0)
        describe_rprop(rule, row)
    elif kind == ASGD:
        start_row(row, rule, "asgd", lr=1e-2, weight_decay=0)
        describe_asgd(rule, row)
    elif kind == SCHEDULE_FREE:
        start_row(row, rule, "schedulefree", lr=2.5e-3, weight_decay=0)
        describe_schedule_free(rule, row)
    elif kind == PRODIGY:
        start_row(row, rule, "prodigy", lr=1, weight_decay=0)
        describe_prodigy(rule, row)


cdef void describe_velocity(Rule* rule, RuleRow* row) noexcept nogil:
    add_setting(row, "momentum", &rule.momentum, 0.9, up_to_one())
    add_flag(row, "lr_in_velocity", &rule.lr_in_velocity).changes_state = True
    add_slot(row, "velocity", SIGNED).is_velocity = True
    rule.traits.has_momentum = rule.traits.idle_is_linear = rule.traits.decay_is_linear = True


cdef void describe_rmsprop(Rule* rule, RuleRow* row) noexcept nogil:
    add_setting(row, "beta", &rule.beta2, 0.99, below_one())
    add_setting(row, "eps", &rule.eps, 1e-8, nonnegative())
    add_flag(row, "eps_in_sqrt", &rule.eps_in_sqrt)
    add_flag(row, "centered", &rule.centered).changes_state = True
    add_setting(row, "momentum", &rule.momentum, 0, up_to_one()).changes_state = True
    if rule.centered:  # their difference cancels the leading digits
        add_slot(row, "square", EXACT)
        add_slot(row, "mean", EXACT)
    else:
        add_slot(row, "square", SQUARES)
    if rule.momentum:
        add_slot(row, "velocity", SIGNED).is_velocity = True
    rule.traits.is_normalized = True
    rule.traits.has_momentum = rule.momentum != 0
    rule.traits.idle_is_linear = row.slot_count == 1
    # At L1's optimum the gradient is steady but not zero, so its variance would vanish.
    rule.traits.refuses_l1 = rule.centered != 0


cdef void describe_mean(Rule* rule, RuleRow* row) noexcept nogil:
    """What Adam shares with all its relatives."""
    add_betas(row, rule, 0.9, 0.999)
    add_setting(row, "eps", &rule.eps, 1e-8, nonnegative())
    add_slot(row, "mean", SIGNED)
    rule.traits.has_momentum = rule.traits.is_normalized = True


cdef void describe_adam(Rule* rule, RuleRow* row) noexcept nogil:
    describe_mean(rule, row)
    add_flag(row, "eps_in_sqrt", &rule.eps_in_sqrt)
    add_flag(row, "eps_uncorrected", &rule.eps_uncorrected).argument = NULL
    add_flag(row, "amsgrad", &rule.amsgrad).changes_state = True
    add_slot(row, "square", SQUARES)
    if rule.amsgrad:
        add_slot(row, "peak_square", SQUARES)


cdef void describe_adam_variant(Rule* rule, RuleRow* row) noexcept nogil:
    describe_mean(rule, row)
    add_flag(row, "decoupled_weight_decay", &rule.decoupled)
    add_slot(row, "square", SQUARES)
    rule.traits.decay_is_decoupled = rule.decoupled != 0


cdef void describe_rprop(Rule* rule, RuleRow* row) noexcept nogil:
    add_setting(row, "eta_minus", &rule.eta_minus, 0.5, between(0, 1)).argument = "etas"
    add_setting(row, "eta_plus", &rule.eta_plus, 1.2, between(1, INFINITY)).argument = "etas"
    add_setting(row, "min_step", &rule.min_step, 1e-6, nonnegative()).argument = "step_sizes"
    add_setting(row, "max_step", &rule.max_step, 50, nonnegative()).argument = "step_sizes"
    add_slot(row, "previous", SIGNED)
    add_slot(row, "step_size", EXACT).start = rule.lr
    rule.traits.starts_slots = rule.traits.is_normalized = True
    rule.traits.adapts_lr = rule.traits.refuses_l1 = True


cdef void describe_asgd(Rule* rule, RuleRow* row) noexcept nogil:
    add_setting(row, "lambd", &rule.lambd, 1e-4, nonnegative())
    add_setting(row, "alpha", &rule.alpha, 0.75, nonnegative())
    add_setting(row, "t0", &rule.t0, 1e6, nonnegative())
    add_slot(row, "average", EXACT)
    add_scalar(row, "next_rate")
    add_scalar(row, "next_share")
    rule.traits.averages = rule.traits.adapts_lr = True


cdef void describe_schedule_free(Rule* rule, RuleRow* row) noexcept nogil:
    # At β₁ = 0 the average would leave no trace in x.
    add_setting(row, "beta1", &rule.beta1, 0.9, between(0, 1)).argument = "betas"
    add_setting(row, "beta2", &rule.beta2, 0.999, below_one()).argument = "betas"
    add_setting(row, "eps", &rule.eps, 1e-8, nonnegative())
    add_setting(row, "warmup_steps", &rule.warmup_steps, 0, nonnegative())
    add_setting(row, "r", &rule.r, 0, nonnegative())
    add_setting(row, "weight_lr_power", &rule.weight_lr_power, 2, nonnegative())
    add_slot(row, "z", EXACT).starts_at_x = True
    add_slot(row, "square", SQUARES)
    add_scalar(row, "weight_sum")
    add_scalar(row, "highest_rate")
    rule.traits.has_momentum = rule.traits.is_normalized = rule.traits.decay_is_decoupled = True
    rule.traits.starts_slots = rule.traits.averages = True
    rule.traits.adapts_lr = rule.traits.refuses_bounds = True


cdef void describe_prodigy(Rule* rule, RuleRow* row) noexcept nogil:
    describe_mean(rule, row)
    add_setting(row, "d0", &rule.d0, 1e-6, between(0, INFINITY))
    add_setting(row, "d_coef", &rule.d_coef, 1, between(0, INFINITY))
    add_flag(row, "decouple", &rule.decoupled).preset = True
    add_flag(row, "use_bias_correction", &rule.use_bias_correction)
    add_flag(row, "safeguard_warmup", &rule.safeguard_warmup)
    add_slot(row, "square", SQUARES)
    add_slot(row, "trace", SIGNED)
    add_slot(row, "start", EXACT).starts_at_x = True
    add_scalar(row, "distance")
    add_scalar(row, "numerator")
    add_scalar(row, "updates")
    rule.traits.decay_is_decoupled = rule.decoupled != 0
    rule.traits.starts_slots = rule.traits.measures_first = rule.traits.adapts_lr = True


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
