# The boundary of the kernels: plain structs, and one table of functions for each element type.
# A `void*` array holds elements of the table's type.

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t


cdef enum Status:
    OK
    NO_MEMORY
    NOT_FINITE  # a gradient, under check_finite or clip_norm
    STOPPED     # by the job's poll
    FAILED      # the user's function, which may also have written nothing
    DIVERGED
    CONVERGED

cdef enum Domain:  # the values that a setting may take
    # Of a double
    NONNEGATIVE, POSITIVE, INSIDE_ONE, BELOW_ONE, TWEEDIE_POWER
    # Of an int
    FLAG, THREADS, STATE_BITS, ACTIVATION
    # Of an int64_t
    COUNT, CLASSES, READ_ONLY


# Rules: rules/table.pyx describes each one

cdef enum:
    MOST_RULE_SETTINGS = 12
    MOST_SLOTS = 6  # a slot is an array of state, with an element for each parameter
    MOST_SCALARS = 6  # single numbers of state, and those worked out once a step

cdef struct RuleTraits:
    bint decay_is_decoupled  # weight decay scales x, and is not added to the gradient
    bint has_momentum        # past gradients set the direction
    bint is_normalized       # a parameter moves by about lr, whatever the size of its gradient
    bint looks_ahead         # a step uses the momentum of the next
    bint starts_slots        # some do not start at zero
    bint measures_first      # a step begins with sums over all the parameters
    bint averages            # its answer is an average, not x
    bint adapts_lr           # it derives its rates from lr, so that lr="auto" cannot steer it
    bint refuses_l1, refuses_bounds
    # For the shortcuts on sparse data, where most parameters are idle: their gradient is zero.
    bint is_plain         # the step is lr times the gradient
    bint idle_is_linear   # an idle step is a linear map of x and the only slot, if there is one
    bint decay_is_linear  # it stays so under L2 and weight decay
    bint idle_l1_adds_up  # it leaves each parameter's rate alone, so L1's steps can be summed

cdef struct Rule:  # a setting that the rule does not have is 0
    int kind  # the number of its row
    RuleTraits traits
    bint lazy, maximize
    double lr, weight_decay, momentum, next_momentum, beta1, beta2, eps
    double dampening, lr_decay, initial_square, momentum_decay
    double eta_minus, eta_plus, min_step, max_step  # Rprop
    double lambd, alpha, t0                         # ASGD
    double warmup_steps, r, weight_lr_power         # ScheduleFree
    double d0, d_coef                               # Prodigy
    # Flags
    double lr_in_velocity, eps_in_sqrt, eps_uncorrected, amsgrad, centered, decoupled
    double use_bias_correction, safeguard_warmup

cdef struct Range:
    double low, high
    bint includes_low, includes_high


cdef inline bint is_within(Range limits, double value) noexcept nogil:
    if value == limits.low or value == limits.high:
        return limits.includes_low if value == limits.low else limits.includes_high
    return limits.low < value < limits.high


cdef struct RuleSetting:
    const char* name
    const char* argument  # of the Python class; shared by the halves of a pair, null if C only
    double* field         # in the Rule that was described
    double preset         # the default
    Range allowed
    bint is_flag
    bint changes_state  # unless it is 0, there are other slots, or they mean something else

cdef enum SlotRange:  # what a slot holds
    SIGNED
    UNSIGNED  # never negative, as squares are
    EXACT     # what needs all its digits, such as a point

cdef struct SlotType:
    const char* name
    SlotRange range
    double start  # every element's first value, unless
    bint starts_at_x
    bint is_velocity  # a restart zeroes it

cdef struct RuleRow:
    const char* name
    int setting_count, slot_count, scalar_count
    RuleSetting settings[MOST_RULE_SETTINGS]
    SlotType slots[MOST_SLOTS]
    const char* scalars[MOST_SCALARS]  # the names of those that last from step to step


# Formats: formats/ describes each one

cdef enum:
    SCALE_BLOCK = 256  # elements that share a scale, and that a step unpacks at once

cdef enum Format:
    NATIVE  # the table's element type
    BFLOAT16, FLOAT16, SIGNED_BYTES, UNSIGNED_BYTES

cdef struct Packed:
    Format format
    void* values
    int32_t* scales  # of bytes, one for each block

cdef struct Spell:  # a time in which some weights have not moved: see rules/noise.pyx
    uint32_t digest
    uint32_t life, step  # of its beginning

cdef struct Precision:  # how a tensor's arrays are stored; all zeros for full precision
    Format x, gradient
    Format slots[MOST_SLOTS]
    int32_t* scales[MOST_SLOTS]
    void* master    # 16-bit weights in full precision; without it they are rounded stochastically
    uint64_t seed
    Spell* spells   # of weights so rounded: the array's next step, then one for each block; or null


# Steps

cdef struct Slots:  # in the order of the rule's row
    int count
    void* arrays[MOST_SLOTS]

cdef struct Span:  # consecutive parameters, with their gradient and their state
    void* x
    const void* gradient
    const Slots* slots
    int64_t start  # of the span within the slots
    int64_t size

cdef struct Selection:  # some rows of an array laid out as (outer, rows, inner)
    const int64_t* index
    int64_t count, outer, rows, inner

cdef struct Tensor:  # one array of an optimizer
    const Kernels* kernels  # of its element type
    const Rule* rule
    int64_t steps  # taken so far
    Span span      # a null gradient skips the array
    Precision precision
    Selection selection  # with an index, the gradient holds these rows alone, each once
    double scalars[MOST_SCALARS]

cdef struct StepSums:  # what a rule measures before a step
    double numerator, denominator

cdef struct Clipping:  # the factor on the gradient
    double scale
    double root  # its square root, which is in range even where the factor underflows

cdef enum:  # the phases of a step. Where other processes hold some arrays, each is a call.
    NORM_PHASE = 1    # measures the gradient's norm, if it is needed
    START_PHASE = 2   # fills the slots that do not start at zero, before an array's first step
    SUMS_PHASE = 4    # for a rule that `measures_first`
    UPDATE_PHASE = 8
    ALL_PHASES = 15

cdef struct Step:
    Tensor* tensors
    int64_t count
    double clip_norm  # 0 for none
    bint check_finite
    int threads  # 0 for the default
    int phases
    double norm, unit  # what the phases measure, for the later ones; the norm is times the unit
    StepSums sums


# Traced code: interpreter/ runs it, and _tracing/ writes it

cdef enum Operation:  # in the order of _tracing/operations.py
    ADD_OP, SUBTRACT_OP, MULTIPLY_OP, DIVIDE_OP, CHAIN_OP
    LESS_OP, LESS_EQUAL_OP, EQUAL_OP, WHERE_OP, MINIMUM_OP, MAXIMUM_OP, ABSOLUTE_OP
    SQRT_OP, POWER_OP, EXP_OP, EXPM1_OP, LOG_OP, LOG1P_OP, LOGADDEXP_OP, EXPIT_OP
    SIN_OP, COS_OP, ARCTAN2_OP, TANH_OP, ERF_OP
    OPERATIONS

cdef enum Stage:
    UNIFORM_STAGE  # what is the same for every row
    FIRST_STAGE
    SECOND_STAGE   # it leaves the first one's results alone, and so may be repeated
    STAGES

cdef enum:
    MOST_LOSS_REGISTERS = 256  # they are on the stack

cdef struct Instruction:
    int32_t operation
    int32_t target, a, b, c  # registers; the target is none of the others

cdef struct Code:  # its first registers hold the constants, and the next ones its inputs
    const Instruction* instructions
    int64_t starts[4]  # of each stage's instructions, and their end
    const double* constants
    int64_t constant_count, registers
    const int32_t* results  # their registers


# Problems

cdef struct Batch:
    const int64_t* rows  # null for 0, 1, 2 and so on
    int64_t count
    int64_t known  # entries of `rows` that can be read, to prefetch for the next batch

cdef struct Job:  # one call into the kernels
    const Problem* problem
    int threads
    bint (*poll)(void* listener) noexcept nogil  # true stops the job; may be null
    void* listener
    int64_t most_rows  # that one call of the user's function may get; 0 for any number
    int failure        # what that function returned
    void* workspace  # the problem's own
    void* reserved
    bint out_of_memory

cdef struct Penalty:  # Σ l2 / 2 · l2_factors · x² + l1 · l1_factors · |x|
    int64_t count  # the leading parameters that it and a weight decay cover; intercepts follow
    double l2, l1
    const void* l2_factors  # one for each of those parameters, or null for ones
    const void* l1_factors

cdef struct Problem:  # what the loop knows of an objective, and the first member of each kind
    int64_t rows, size
    Penalty penalty
    int64_t cost  # of a row, in multiplications
    bint calls_user   # `evaluate` runs code that the user wrote
    bint thread_safe  # which the team may run, on blocks of a batch
    # Reserves the workspace. `run` is null for a lone evaluation.
    void (*open)(Job* job, Run* run) noexcept nogil
    # The mean loss of a batch and, unless null, its gradient; both without the penalties.
    Status (*evaluate)(
        Job* job, const void* x, const Batch* batch, double* value, void* gradient
    ) noexcept nogil
    # The mean squared distance of the rows' gradients from their mean. Null for a function.
    Status (*variance)(Job* job, const void* x, double* variance) noexcept nogil

cdef struct Loss:
    int kind  # set by find_loss
    double parameter
    const CustomLoss* custom  # unless null, it stands in for the rest

cdef enum Support:  # the values that y may take
    REAL_Y, NONNEGATIVE_Y, POSITIVE_Y
    PROBABILITY_Y  # from 0 to 1
    BINARY_Y       # 0 or 1
    CLASS_Y        # 0 to outputs - 1: the loss takes all of a row's scores together

cdef enum Link:  # how the mean of y gives the score
    IDENTITY_LINK, LOG_LINK, LOGIT_LINK
    MARGIN_LINK  # there is no mean: the score's sign is the class
    UNKNOWN_LINK  # of a custom loss that is not least where its link would put the score

cdef enum LossShape:
    QUADRATIC
    CURVED     # its curvature changes by at most the exponential of a change of the score
    PIECEWISE  # parabolas and lines, joined without a kink
    KINKED

cdef enum Dispersion:  # the factor on y's variance, if the loss is a negative log-likelihood
    NO_LIKELIHOOD, UNIT_DISPERSION, ESTIMATED_DISPERSION

cdef struct LossInfo:  # a row of the table of losses
    const char* name
    Link link
    LossShape shape
    bint convex
    Support support
    Dispersion dispersion
    const char* parameter  # its name; null if the loss has none
    Domain domain
    double initial  # the parameter's default

cdef struct CustomLoss:
    LossInfo info
    Code code
    const Kernels* float32  # their `apply_custom` runs it, so that the solver needs no interpreter
    const Kernels* float64

cdef struct Scores:  # arguments of a loss: output k of row i is at z[k * stride + i]
    const void* z
    const void* y
    int64_t count, outputs, stride
    void* value
    void* slope      # laid out as z, which it may overwrite
    void* curvature  # may be null; softmax has none

cdef struct Targets:
    Loss loss
    int64_t outputs
    const void* y        # two classes are 0 and 1
    const void* weights  # with a mean of 1; may be null
    const void* offset   # (rows, outputs); may be null
    # Unless the loss is softmax, each output has a model of its own, and their losses add up.
    bint tabular  # y is then (rows, outputs); else it is the one output whose label is 1

cdef struct Matrix:  # C-ordered, or CSR if it has `starts`
    const void* values
    const void* columns
    const void* starts
    bint wide  # the indices have 64 bits, not 32
    int64_t rows, width

cdef enum Activation:
    RELU, TANH, SIGMOID

cdef struct Network:  # x is each layer's weights, as (units, inputs), and then all the biases
    Problem problem
    Matrix matrix
    Targets targets
    int64_t depth
    const int64_t* sizes  # the columns of the matrix, and the units of each layer
    Activation activation
    double dropout
    const void* shift  # both or neither: the first layer takes (row - shift) · scale
    const void* scale
    bint intercept  # of a linear model; a network always has its biases

ctypedef Network Linear  # with no hidden layer, and zeros from `depth` to `scale`

ctypedef int (*Callback)(
    const void* x, int64_t size, const int64_t* rows, int64_t count,
    double* value, void* gradient, void* data,
) noexcept nogil

cdef struct Function:
    Problem problem
    Callback callback
    void* data
    const int64_t* every_row  # passed for a full batch; null if the function has no rows
    int64_t* calls            # counts them, unless null
    bint always_writes        # its outputs, as the binding does for a Python function
    bint is_bounded           # so that it may be undefined next to x


# Prediction, in float64

cdef enum Output:  # in the order of the C library's gd_output
    PREDICTIONS, SCORES, PROBABILITIES

cdef struct Predictor:  # a fitted model
    int64_t depth
    const int64_t* sizes    # the features, and the units of each layer
    const void* parameters  # for each layer its weights, as (units, inputs), and then its biases
    Activation activation
    Link link
    bint multiclass
    bint against_rest     # then each class gets its own probability, as a share of their sum
    const double* labels  # of the classes; null for their indices
    int64_t answers[3]  # the numbers that a row gets, for each Output
    int64_t room        # of the scratch: the most units in two consecutive layers

cdef struct Query:
    Matrix matrix       # a row's columns may repeat, and need no order
    const void* offset  # (rows, outputs); may be null
    Output answer
    void* out


# Runs

cdef enum Shuffle:
    IN_ORDER
    BY_ROWS
    BY_BLOCKS

cdef struct Partition:  # batch b starts at b * size + min(b, larger)
    int64_t rows, batches, size, larger
    Shuffle shuffle
    uint64_t seed

cdef struct Cursor:  # how far a run has come
    int64_t epoch, batch
    int64_t steps     # of this rule, for its bias corrections
    int64_t averaged  # iterates in the total
    int64_t seen      # rows of this epoch
    double loss_sum, penalty
    double start  # the loss that divergence is measured from; if NaN, the first batch sets it
    double scalars[MOST_SCALARS]  # the rule's

cdef struct State:
    void* x
    Slots slots
    double* total  # of the iterates; null without averaging
    Cursor cursor

cdef struct Run:
    Rule rule
    const double* rates    # one for each step of the call, or null for the rule's own
    const double* momenta  # likewise, with one more
    bint rate_varies       # from step to step
    Partition partition
    bint summed      # a batch's gradient is a sum, not a mean
    double weight_scale  # multiplies the loss's gradient
    const void* low  # bounds: both or neither
    const void* high
    double threshold  # a full batch stops at this stationarity; negative for never
    double clip_norm  # 0 for none
    bint check_finite  # a gradient that is not finite is NOT_FINITE, and no divergence

    State state
    State snapshots[2]  # the starts of the last two epochs; a null x turns them off
    int64_t snapshot_count
    const void* first_x    # unless null, its loss is measured if the run seems to diverge
    bint guessed_start     # from one batch, so that this loss then replaces it
    bint checks_last_step  # whose outcome no batch has seen

    int64_t last_epoch
    double origin  # of the times, on the clock
    double pause  # return at the first epoch's end after this time
    double* losses  # one for each epoch of the call; may be null
    double* times   # likewise
    void* iterates  # x after each step of the call; may be null

    const Kernels* kernels  # the run's own table,
    const Kernels* float64  # and this one whatever its element type

    # Hooks, which may be null, and which end the call by any status but OK. `steer` precedes each
    # step. `report` follows each after which no update is put off, with the epoch's loss so far.
    Status (*steer)(void* owner, Run* run) noexcept nogil
    Status (*report)(void* owner, Run* run, double loss) noexcept nogil
    void* owner

    # A problem's `open` may replace `step` with a faster one that postpones some updates. `flush`
    # applies them whenever `work` reaches `flush_interval`. If it keeps the state in a layout of
    # its own, `publish` copies that to `state`. Both end each epoch, and either may be null.
    Status (*step)(Job* job, Run* run, const Batch* batch, double* value) noexcept nogil
    void (*flush)(Job* job, Run* run) noexcept nogil
    void (*publish)(Job* job, Run* run) noexcept nogil
    int64_t work, flush_interval  # in multiplications
    int shares  # the most threads that a step can use
    int64_t* order  # of the epoch's rows; null for a full batch
    void* gradient
    void* measured     # under clip_norm, room for a gradient with L2's part
    Clipping clipping  # of the step at hand

cdef struct Evaluation:  # of a whole objective, penalties included
    const void* x
    Batch batch
    double value, penalty  # the objective is their sum
    void* gradient  # may be null; it has L2's part, but not L1's


cdef struct Kernels:
    int itemsize

    bint (*find_rule)(const char* name, Rule* rule, RuleRow* row) noexcept nogil
    void (*describe_rule)(Rule* rule, RuleRow* row) noexcept nogil  # after a setting has changed
    Status (*step)(Step* step) noexcept nogil
    void (*update)(
        const Tensor* tensor, Clipping clipping, int64_t first, int64_t last, StepSums* sums
    ) noexcept nogil
    void (*start)(const Tensor* tensor) noexcept nogil
    double (*gradient_squares)(
        const Tensor* tensor, int64_t first, int64_t last, double scale
    ) noexcept nogil
    void (*tensor_answer)(const Tensor* tensor, void* out) noexcept nogil
    void (*unpack)(const Packed* array, int64_t size, void* values) noexcept nogil
    void (*pack)(const Packed* array, int64_t size, const void* values) noexcept nogil
    int64_t (*merge_rows)(
        const Selection* given, const void* values, int64_t* index, void* sums, int64_t* scratch
    ) noexcept nogil

    bint (*find_loss)(const char* name, Loss* loss) noexcept nogil
    LossInfo (*describe_loss)(const Loss* loss) noexcept nogil
    void (*apply_loss)(const Loss* loss, const Scores* scores) noexcept nogil
    void (*apply_custom)(const Code* code, const Scores* scores) noexcept nogil
    void (*copy_bytes)(void* target, const void* source, int64_t size, int threads) noexcept nogil
    int64_t (*find_not_finite)(const void* values, int64_t size, int threads) noexcept nogil
    bint (*is_canonical)(const Matrix* matrix, int threads) noexcept nogil
    bint (*rows_are_canonical)(const Matrix* matrix, int64_t first, int64_t last) noexcept nogil
    double (*penalty_value)(const Penalty* penalty, const void* x) noexcept nogil
    Status (*score_network)(Job* job, const void** parameters, void* scores) noexcept nogil
    void (*bind_linear)(Linear* linear) noexcept nogil
    void (*bind_network)(Network* network) noexcept nogil
    void (*start_network)(
        const Network* network, uint64_t seed, int threads, void* x
    ) noexcept nogil
    void (*bind_function)(Function* function) noexcept nogil
    # The next four take the structs of problems/traced/interface.pxd.
    void (*bind_traced)(Problem* traced) noexcept nogil
    Status (*score_traced)(Job* job, void* query) noexcept nogil
    # Only the float64 table has the next three.
    Status (*fit_traced)(Job* job, void* fits) noexcept nogil
    Status (*infer_traced)(Job* job, void* inference) noexcept nogil
    Status (*predict)(const Predictor* model, const Query* query, void* scratch) noexcept nogil

    void (*order_rows)(const Partition* partition, int64_t epoch, int64_t* order) noexcept nogil
    int64_t (*batch_start)(const Partition* partition, int64_t batch) noexcept nogil
    Status (*evaluate)(Job* job, Evaluation* evaluation) noexcept nogil
    double (*stationarity)(
        const Problem* problem, const Run* run, const void* x, const void* gradient, bint add_l2
    ) noexcept nogil
    bint (*diverged)(double start, double value) noexcept nogil
    Status (*judge_loss)(Job* job, Run* run, double loss) noexcept nogil
    void (*roll_back)(const Problem* problem, Run* run) noexcept nogil
    Status (*run_epochs)(Job* job, Run* run) noexcept nogil
