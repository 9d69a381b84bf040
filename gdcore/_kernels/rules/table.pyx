# The table of rules: a row of functions for each. The loop, the Python classes and the C library
# all go through it, and know no rule otherwise.

include "sgd.pyx"
include "momentum.pyx"
include "rmsprop.pyx"
include "adam.pyx"
include "adagrad.pyx"
include "adagrad_idle.pyx"
include "lion.pyx"
include "adamax.pyx"
include "nadam.pyx"
include "radam.pyx"
include "adadelta.pyx"
include "rprop.pyx"
include "asgd.pyx"
include "schedule_free.pyx"
include "prodigy.pyx"

ctypedef void (*DescribeRule)(Rule* rule, RuleRow* row) noexcept nogil
ctypedef void (*ApplyRule)(const Coefficients* c, const Span* span) noexcept nogil
ctypedef void (*AdvanceRule)(
    const Rule* rule, int64_t t, const StepSums* sums, double* scalars
) noexcept nogil
ctypedef void (*RuleAnswer)(const Rule* rule, real* x, const Span* span) noexcept nogil
ctypedef AdagradCoef (*DecayIdly)(
    AdagradCoef coef, int64_t steps, double lr, double decay, double eps
) noexcept nogil

cdef struct RuleKernels:  # all but the first two may be null
    DescribeRule describe  # fills in its name, settings, slots, scalars and traits
    ApplyRule apply        # takes the step on a span
    AdvanceRule advance    # brings its scalars to step t
    RuleAnswer answer      # turns a copy of x into the answer, if that is not x
    ApplyRule measure      # adds a span's part to `c.sums`, if the rule `measures_first`
    DecayIdly decay_idly   # many steps with no gradient but a decay's, if those are not linear


cdef inline RuleKernels rule_kernels(int kind) noexcept nogil:
    """Past the last row, all are null."""
    if kind == 0:
        return RuleKernels(describe_sgd, apply_sgd, NULL, NULL, NULL, NULL)
    elif kind == 1:
        return RuleKernels(describe_momentum, apply_momentum, NULL, NULL, NULL, NULL)
    elif kind == 2:
        return RuleKernels(describe_nesterov, apply_nesterov, NULL, nesterov_answer, NULL, NULL)
    elif kind == 3:
        return RuleKernels(describe_rmsprop, apply_rmsprop, NULL, NULL, NULL, NULL)
    elif kind == 4:
        return RuleKernels(describe_adam, apply_adam, NULL, NULL, NULL, NULL)
    elif kind == 5:
        return RuleKernels(describe_adamw, apply_adam, NULL, NULL, NULL, NULL)
    elif kind == 6:
        return RuleKernels(describe_adagrad, apply_adagrad, NULL, NULL, NULL, decay_idly)
    elif kind == 7:
        return RuleKernels(describe_lion, apply_lion, NULL, NULL, NULL, NULL)
    elif kind == 8:
        return RuleKernels(describe_adamax, apply_adamax, NULL, NULL, NULL, NULL)
    elif kind == 9:
        return RuleKernels(describe_nadam, apply_nadam, advance_nadam, NULL, NULL, NULL)
    elif kind == 10:
        return RuleKernels(describe_radam, apply_radam, advance_radam, NULL, NULL, NULL)
    elif kind == 11:
        return RuleKernels(describe_adadelta, apply_adadelta, NULL, NULL, NULL, NULL)
    elif kind == 12:
        return RuleKernels(describe_rprop, apply_rprop, NULL, NULL, NULL, NULL)
    elif kind == 13:
        return RuleKernels(describe_asgd, apply_asgd, advance_asgd, asgd_answer, NULL, NULL)
    elif kind == 14:
        return RuleKernels(
            describe_schedule_free, apply_schedule_free, advance_schedule_free,
            schedule_free_answer, NULL, NULL,
        )
    elif kind == 15:
        return RuleKernels(
            describe_prodigy, apply_prodigy, advance_prodigy, NULL, measure_prodigy, NULL
        )
    return RuleKernels(NULL, NULL, NULL, NULL, NULL, NULL)


cdef void describe_rule(Rule* rule, RuleRow* row) noexcept nogil:
    """Fills in the row and the traits of `rule.kind`. Both may depend on the rule's settings."""
    rule_kernels(rule.kind).describe(rule, row)


cdef bint find_rule(const char* name, Rule* rule, RuleRow* row) noexcept nogil:
    """Sets up the rule of this name with its defaults, if there is one."""
    memset(rule, 0, sizeof(Rule))
    while rule_kernels(rule.kind).describe:
        describe_rule(rule, row)
        if strcmp(name, row.name) == 0:
            for i in range(row.setting_count):
                row.settings[i].field[0] = row.settings[i].preset
            describe_rule(rule, row)
            return True
        rule.kind += 1
    return False
