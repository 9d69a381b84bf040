# Runs traced code. A register holds one value for each row of a tile, so an instruction is a short
# vector loop, and choosing it costs little for each row.

include "functions.pyx"


cdef inline real* register_at(real* registers, int64_t number) noexcept nogil:
    return registers + number * TILE


cdef inline void fill_register(real* target, real value) noexcept nogil:
    for i in range(TILE_VECTORS):
        store(target + i * LANES, splat(value))


cdef inline void copy_register(real* target, const real* source) noexcept nogil:
    for i in range(TILE_VECTORS):
        store(target + i * LANES, load(source + i * LANES))


cdef void move_rows(void* target, const void* source, int64_t count) noexcept nogil:
    if count == TILE:
        copy_register(<real*>target, <const real*>source)
    else:
        memcpy(target, source, count * sizeof(real))


cdef void pad_register(real* target, int64_t count) noexcept nogil:
    """Repeats the last row to the end of its vector, as other values might be slow to compute."""
    while count % LANES:
        target[count] = target[count - 1]
        count += 1


cdef inline real* result_of(const Code* code, real* registers, int64_t number) noexcept nogil:
    return register_at(registers, code.results[number])


cdef inline real* input_of(const Code* code, real* registers, int64_t number) noexcept nogil:
    return register_at(registers, code.constant_count + number)


cdef void load_constants(const Code* code, real* registers) noexcept nogil:
    for i in range(code.constant_count):
        fill_register(register_at(registers, i), <real>code.constants[i])


cdef void apply_function(
    int operation, Unaliased target, const real* a, const real* b, uint64_t vectors
) noexcept nogil:
    """Applies a quick form, and then asks the C library for the lanes that are not finite."""
    cdef real* out = <real*>target
    cdef uint64_t i, lanes = vectors * LANES
    cdef vector zeros = splat(0)  # 0 · x is NaN unless x is finite
    if operation == EXP_OP:
        for i in range(lanes):
            out[i] = exponential(a[i])
    elif operation == EXPM1_OP:
        for i in range(lanes):
            out[i] = quick_expm1(a[i])
    elif operation == LOG_OP:
        for i in range(lanes):
            out[i] = logarithm(a[i])
    elif operation == LOG1P_OP:
        for i in range(lanes):
            out[i] = quick_log1p(a[i])
    elif operation == LOGADDEXP_OP:
        for i in range(lanes):
            out[i] = greater(a[i], b[i]) + log_one_plus(exponential(-magnitude(a[i] - b[i])))
    elif operation == POWER_OP:
        for i in range(lanes):
            out[i] = quick_power(a[i], b[i])
    elif operation == SIN_OP:
        for i in range(lanes):
            out[i] = quick_sine(a[i], 0)
    elif operation == COS_OP:
        for i in range(lanes):
            out[i] = quick_sine(a[i], 1)
    else:
        fill_register(out, NAN)
    for i in range(vectors):
        zeros = multiply_add(load(out + i * LANES), splat(0), zeros)
    for i in range(0 if sum_lanes(zeros) == 0 else lanes):
        if not isfinite(out[i]):
            out[i] = <real>from_library(operation, a[i], b[i])


cdef inline void apply_operation(
    int operation, Unaliased target, const real* a, const real* b, const real* c, uint64_t vectors
) noexcept nogil:
    cdef real* out = <real*>target
    cdef uint64_t i, lanes = vectors * LANES
    if operation == ADD_OP:
        for i in range(lanes):
            out[i] = a[i] + b[i]
    elif operation == SUBTRACT_OP:
        for i in range(lanes):
            out[i] = a[i] - b[i]
    elif operation == MULTIPLY_OP:
        for i in range(lanes):
            out[i] = a[i] * b[i]
    elif operation == DIVIDE_OP:
        for i in range(lanes):
            out[i] = a[i] / b[i]
    elif operation == CHAIN_OP:
        for i in range(lanes):
            out[i] = lane_chain(a[i], b[i])
    elif operation == LESS_OP:
        for i in range(lanes):
            out[i] = lane_where(a[i] < b[i], 1, 0)
    elif operation == LESS_EQUAL_OP:
        for i in range(lanes):
            out[i] = lane_where(a[i] <= b[i], 1, 0)
    elif operation == EQUAL_OP:
        for i in range(lanes):
            out[i] = lane_where(a[i] == b[i], 1, 0)
    elif operation == WHERE_OP:
        for i in range(lanes):
            out[i] = lane_where(a[i] == 0, c[i], b[i])
    elif operation == MINIMUM_OP:
        for i in range(lanes):
            out[i] = lane_where(a[i] == a[i], lesser(a[i], b[i]), a[i])
    elif operation == MAXIMUM_OP:
        for i in range(lanes):
            out[i] = lane_where(a[i] == a[i], greater(a[i], b[i]), a[i])
    elif operation == ABSOLUTE_OP:
        for i in range(lanes):
            out[i] = magnitude(a[i])
    elif operation == SQRT_OP:
        for i in range(lanes):
            out[i] = root(a[i])
    elif operation == EXPIT_OP:
        for i in range(lanes):
            out[i] = <real>1 / (<real>1 + exponential(-a[i]))
    elif operation == TANH_OP:
        for i in range(lanes):
            out[i] = lane_tanh(a[i])
    else:
        apply_function(operation, target, a, b, vectors)


cdef inline void run_stage(
    const Code* code, Stage stage, real* registers, int64_t vectors
) noexcept nogil:
    cdef const Instruction* it
    for i in range(code.starts[<int>stage], code.starts[<int>stage + 1]):
        it = code.instructions + i
        apply_operation(
            it.operation, register_at(registers, it.target), register_at(registers, it.a),
            register_at(registers, it.b), register_at(registers, it.c), vectors,
        )


cdef void interpret(const Code* code, Stage stage, real* registers, int64_t count) noexcept nogil:
    """Runs one stage on the first `count` rows, and on the rest of their last vector."""
    if count > <int>TILE - <int>LANES:  # with a constant length, the short loops are unrolled
        run_stage(code, stage, registers, TILE_VECTORS)
    else:
        run_stage(code, stage, registers, (count + LANES - 1) // LANES)
