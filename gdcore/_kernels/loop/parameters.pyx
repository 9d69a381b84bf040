# The arrays of a run that have an element for each parameter, and copies of them in other layouts.

cdef struct Parameters:  # all but the first three arrays may be null
    int64_t size
    int64_t penalized  # the leading ones, which the penalty covers
    real* x
    real* gradient
    const Slots* slots
    double* total
    const real* low
    const real* high
    const real* l2_factors
    const real* l1_factors

cdef enum:  # places in a layout
    X_ARRAY, GRADIENT_ARRAY, TOTAL_ARRAY, LOW_ARRAY, HIGH_ARRAY, L2_ARRAY, L1_ARRAY, FIRST_SLOT
    MOST_ARRAYS = 7 + <int>MOST_SLOTS

cdef struct Array:  # of a linear model's coefficients
    char* start  # null if the run lacks it
    int64_t itemsize, by_column, by_output  # in bytes

cdef struct Layout:
    int count
    Array arrays[MOST_ARRAYS]

cdef struct Shard:  # some coefficients, side by side in pages of their own
    Layout layout
    Slots slots
    Parameters parameters


cdef inline Parameters parameters_of(const Problem* problem, const Run* run) noexcept nogil:
    return Parameters(
        problem.size, problem.penalty.count, <real*>run.state.x, <real*>run.gradient,
        &run.state.slots, run.state.total, <const real*>run.low, <const real*>run.high,
        <const real*>problem.penalty.l2_factors, <const real*>problem.penalty.l1_factors,
    )


cdef inline bint is_state(int place) noexcept nogil:
    """Whether a step changes the array, for good."""
    return place == X_ARRAY or place == TOTAL_ARRAY or place >= FIRST_SLOT


cdef inline char* element(const Array* array, int64_t column, int64_t output) noexcept nogil:
    return array.start + column * array.by_column + output * array.by_output


cdef Layout layout_of(const Problem* problem, const Run* run, int64_t width) noexcept nogil:
    """That of the run's own arrays, which is (outputs, width)."""
    cdef const void* starts[MOST_ARRAYS]
    cdef Layout layout
    cdef int64_t itemsize
    cdef int place
    starts[<int>X_ARRAY], starts[<int>GRADIENT_ARRAY] = run.state.x, run.gradient
    starts[<int>TOTAL_ARRAY] = run.state.total
    starts[<int>LOW_ARRAY], starts[<int>HIGH_ARRAY] = run.low, run.high
    starts[<int>L2_ARRAY] = problem.penalty.l2_factors
    starts[<int>L1_ARRAY] = problem.penalty.l1_factors
    layout.count = FIRST_SLOT + run.state.slots.count
    for place in range(layout.count):
        if place >= FIRST_SLOT:
            starts[place] = run.state.slots.arrays[place - FIRST_SLOT]
        itemsize = sizeof(double) if place == TOTAL_ARRAY else sizeof(real)
        layout.arrays[place] = Array(<char*>starts[place], itemsize, itemsize, width * itemsize)
    return layout


cdef void open_shard(
    Job* job, Shard* shard, const Layout* like, int64_t outputs, int64_t pitch, int64_t number
) noexcept nogil:
    """Reserves zeros of shape (outputs, pitch) for each array that `like` has.

    Each `number` begins at its own place in a page, or one thread's shards would evict each other.
    """
    cdef int64_t size = outputs * pitch, room = odd_pitch(size) * sizeof(real)
    cdef char* free_room = <char*>reserve_pages(job, (like.count + 1) * room + PAGE)
    cdef Array* arrays = &shard.layout.arrays[0]
    cdef int place
    if not free_room:
        return
    free_room += number * 13 * CACHE_LINE % PAGE
    shard.layout, shard.slots.count = like[0], like.count - FIRST_SLOT
    for place in range(like.count):
        if arrays[place].start:
            arrays[place].start, arrays[place].by_column = free_room, arrays[place].itemsize
            arrays[place].by_output = pitch * arrays[place].itemsize
            free_room += arrays[place].itemsize // sizeof(real) * room
    for place in range(shard.slots.count):
        shard.slots.arrays[place] = arrays[FIRST_SLOT + place].start
        shard.slots.itemsizes[place] = sizeof(real)
    shard.parameters = Parameters(
        size, size, <real*>arrays[<int>X_ARRAY].start, <real*>arrays[<int>GRADIENT_ARRAY].start,
        &shard.slots, <double*>arrays[<int>TOTAL_ARRAY].start,
        <real*>arrays[<int>LOW_ARRAY].start, <real*>arrays[<int>HIGH_ARRAY].start,
        <real*>arrays[<int>L2_ARRAY].start, <real*>arrays[<int>L1_ARRAY].start,
    )


cdef inline void copy_elements(
    char* target, int64_t target_stride, const char* source, int64_t source_stride,
    int64_t count, int64_t itemsize,
) noexcept nogil:
    cdef int64_t i
    if target_stride == source_stride == itemsize:
        memcpy(target, source, count * itemsize)
    elif itemsize == sizeof(real):  # a constant size makes each copy one instruction
        for i in range(count):
            memcpy(target + i * target_stride, source + i * source_stride, sizeof(real))
    else:
        for i in range(count):
            memcpy(target + i * target_stride, source + i * source_stride, itemsize)


cdef void copy_columns(
    const Layout* target, int64_t target_first, const Layout* source, int64_t source_first,
    int64_t count, int64_t outputs, bint only_state,
) noexcept nogil:
    """Copies `count` columns of each array but the gradient, unless the layouts share it."""
    cdef const Array* to
    cdef const Array* given
    cdef int64_t k
    cdef bint is_wanted
    cdef int place
    for place in range(source.count):
        to = &target.arrays[place]
        given = &source.arrays[place]
        is_wanted = is_state(place) or not (only_state or place == GRADIENT_ARRAY)
        if to.start == given.start or not is_wanted:
            continue
        for k in range(outputs):
            copy_elements(
                element(to, target_first, k), to.by_column, element(given, source_first, k),
                given.by_column, count, given.itemsize,
            )
