# A loss that the user wrote. Its code takes z and y, and gives the value, slope and curvature.

cdef void apply_custom(const Code* code, const Scores* scores) noexcept nogil:
    cdef vector room[MOST_LOSS_REGISTERS * TILE_VECTORS]
    cdef real* registers = <real*>&room[0]
    cdef real* z = input_of(code, registers, 0)
    cdef real* y = input_of(code, registers, 1)
    cdef int64_t count, first = 0
    load_constants(code, registers)
    interpret(code, UNIFORM_STAGE, registers, min(<int64_t>TILE, scores.count))
    while first < scores.count:
        count = min(<int64_t>TILE, scores.count - first)
        move_rows(z, <const real*>scores.z + first, count)
        move_rows(y, <const real*>scores.y + first, count)
        pad_register(z, count)
        pad_register(y, count)
        interpret(code, FIRST_STAGE, registers, count)
        move_rows(<real*>scores.value + first, result_of(code, registers, 0), count)
        move_rows(<real*>scores.slope + first, result_of(code, registers, 1), count)
        if scores.curvature:
            interpret(code, SECOND_STAGE, registers, count)
            move_rows(<real*>scores.curvature + first, result_of(code, registers, 2), count)
        first += count
