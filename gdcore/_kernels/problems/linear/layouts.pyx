# Other layouts for a linear model's coefficients, and for all that a run holds for each of them.

cdef enum:  # places in a layout, after the slots. A step changes those up to the gradient.
    X_ARRAY = <int>MOST_SLOTS
    TOTAL_ARRAY, GRADIENT_ARRAY, LOW_ARRAY, HIGH_ARRAY, L2_ARRAY, L1_ARRAY
    ARRAYS

cdef struct Array:
    char* start  # null if the run lacks it
    int64_t by_column, by_output  # in bytes

cdef struct Layout:
    Array arrays[ARRAYS]

cdef struct Shard:  # some coefficients, side by side in pages of their own
    Layout layout
    Slots slots
    Parameters parameters

cdef struct Stretch:  # some columns of one output
    const Layout* layout
    int64_t output
    int64_t first          # they follow this one,
    const int64_t* listed  # unless they are listed


cdef inline real* element(Array array, int64_t column, int64_t output) noexcept nogil:
    return <real*>(array.start + column * array.by_column + output * array.by_output)


cdef inline real* real_at(
    const Layout* layout, int place, int64_t column, int64_t output
) noexcept nogil:
    return element(layout.arrays[place], column, output)


cdef inline real* start_of(const Layout* layout, int place) noexcept nogil:
    return <real*>layout.arrays[place].start


cdef inline void set_array(
    Layout* layout, int place, const void* start, int64_t pitch
) noexcept nogil:
    """For an array of shape (outputs, pitch)."""
    cdef int64_t itemsize = sizeof(double) if place == TOTAL_ARRAY else sizeof(real)
    layout.arrays[place] = Array(<char*>start, itemsize, pitch * itemsize)


cdef Layout layout_of(const Problem* problem, const Run* run, int64_t width) noexcept nogil:
    """That of the run's own arrays."""
    cdef const Slots* slots = &run.state.slots
    cdef Layout layout
    for slot in range(MOST_SLOTS):
        set_array(&layout, slot, slots.arrays[slot] if slot < slots.count else NULL, width)
    set_array(&layout, X_ARRAY, run.state.x, width)
    set_array(&layout, TOTAL_ARRAY, run.state.total, width)
    set_array(&layout, GRADIENT_ARRAY, run.gradient, width)
    set_array(&layout, LOW_ARRAY, run.low, width)
    set_array(&layout, HIGH_ARRAY, run.high, width)
    set_array(&layout, L2_ARRAY, problem.penalty.l2_factors, width)
    set_array(&layout, L1_ARRAY, problem.penalty.l1_factors, width)
    return layout


cdef void open_shard(
    Job* job, Shard* shard, const Run* run, const Layout* like, int64_t outputs, int64_t pitch,
    int64_t number,
) noexcept nogil:
    """Reserves zeros of shape (outputs, pitch) for each array that `like` has.

    Each `number` begins at its own place in a page, or one thread's shards would evict each other.
    """
    cdef int64_t size = outputs * pitch, room = odd_pitch(size) * sizeof(real)
    cdef char* start = <char*>reserve_pages(job, (ARRAYS + 1) * room + PAGE)
    cdef Layout* own = &shard.layout
    if not start:
        return
    start += number * 13 * CACHE_LINE % PAGE
    for place in range(ARRAYS):
        if start_of(like, place):
            set_array(own, place, start, pitch)
            start += own.arrays[place].by_column // sizeof(real) * room
    shard.slots = run.state.slots
    for place in range(shard.slots.count):
        shard.slots.arrays[place] = start_of(own, place)
    shard.parameters = Parameters(
        size, size, start_of(own, X_ARRAY), start_of(own, GRADIENT_ARRAY), &shard.slots,
        <double*>start_of(own, TOTAL_ARRAY), start_of(own, LOW_ARRAY), start_of(own, HIGH_ARRAY),
        start_of(own, L2_ARRAY), start_of(own, L1_ARRAY),
    )


cdef inline real* nth_element(Array array, Stretch s, int64_t i) noexcept nogil:
    return element(array, s.listed[i] if s.listed else s.first + i, s.output)


cdef inline void copy_stretch(
    Stretch target, Stretch source, int64_t count, int last_place
) noexcept nogil:
    """Copies `count` columns of each array up to a place, unless the layouts share it."""
    cdef Array to, given
    cdef int place
    for place in range(last_place + 1):
        to, given = target.layout.arrays[place], source.layout.arrays[place]
        for i in range(count if to.start != given.start else 0):
            if place == TOTAL_ARRAY:  # a constant size makes each copy one instruction
                memcpy(nth_element(to, target, i), nth_element(given, source, i), sizeof(double))
            else:
                nth_element(to, target, i)[0] = nth_element(given, source, i)[0]
