# A chunk's own columns. They are numbered by their first use, and its steps work on copies.
#
# The copies lie close together, where the table's columns would each miss the cache and the TLB.
# The table changes only when the chunk has ended well.

cdef enum:
    COLUMNS_AHEAD = 16  # by which a prefetch from the table leads
    LEAST_SLOT_BITS = 6

cdef struct Directory:  # a hash table from columns to places, with linear probing
    uint32_t* slots  # 0, the intercepts' place, marks an empty one
    int bits


cdef inline uint64_t first_slot(const Directory* directory, int64_t j) noexcept nogil:
    return <uint64_t>j * 0x9E3779B97F4A7C15ULL >> (64 - directory.bits)


cdef inline uint32_t* slot_of(
    const Directory* directory, const ColumnSums* sums, int64_t j
) noexcept nogil:
    cdef uint64_t slot = first_slot(directory, j)
    while directory.slots[slot] and sums[directory.slots[slot]].column != j:
        slot = (slot + 1) & ((<uint64_t>1 << directory.bits) - 1)
    return directory.slots + slot


cdef bint make_room(
    Job* job, const Stream* stream, Directory* directory, int64_t more
) noexcept nogil:
    """Keeps the slots at most half full after so many more columns. False without memory."""
    cdef int64_t place, needed = 2 * (stream.column_count + more)
    if directory.slots and needed <= <int64_t>1 << directory.bits:
        return True
    while 2 * needed > <int64_t>1 << directory.bits:
        directory.bits += 1
    directory.slots = <uint32_t*>reserve(job, sizeof(uint32_t) << directory.bits)
    if not directory.slots:
        return False
    for place in range(1, stream.column_count):
        slot_of(directory, stream.sums, stream.sums[place].column)[0] = <uint32_t>place
    return True


cdef inline uint32_t add_column(Stream* stream, ColumnSums sums) noexcept nogil:
    stream.sums[stream.column_count] = sums
    stream.column_count += 1
    return <uint32_t>(stream.column_count - 1)


cdef inline void add_entry(ColumnSums* sums, double entry, double weight) noexcept nogil:
    if entry:
        entry -= sums.centre
        sums.weight += weight
        sums.first += weight * entry
        sums.second += weight * entry * entry


cdef inline ColumnSums no_sums(
    const Stream* stream, int64_t j, double centre, double entry
) noexcept nogil:
    """A first chunk's are about an entry: sums about zero would lose the digits of 1e9 ± 1."""
    return ColumnSums(j, centre if stream.tally.weight else entry, 0, 0, 0)


cdef void sum_dense_columns(Stream* stream) noexcept nogil:
    cdef int64_t row, j, width = stream.matrix.width
    cdef double weight, centre
    for row in range(stream.matrix.rows):
        weight = row_weight(stream, row)
        if not weight:
            continue
        for j in range(stream.column_count - 1, width):
            centre = table_column(stream, j).centre
            add_column(stream, no_sums(stream, j, centre, entry_at(stream, row * width + j)))
        for j in range(width):
            add_entry(stream.sums + j + 1, entry_at(stream, row * width + j), weight)


cdef void sum_sparse_row(
    Stream* shared, Directory directory, int64_t first, int64_t end, double weight
) noexcept nogil:
    cdef Stream stream = shared[0]  # which the writes cannot alias
    cdef int64_t position, j
    cdef uint32_t* slot
    cdef double entry
    cdef ColumnSums sums
    for position in range(first, end):  # without branches, these loads overlap
        j = column_at(&stream.matrix, position)
        prefetch(&stream.sums[directory.slots[first_slot(&directory, j)]].centre)
    for position in range(first, end):
        j, entry = column_at(&stream.matrix, position), entry_at(&stream, position)
        slot = slot_of(&directory, stream.sums, j)
        if slot[0]:
            add_entry(stream.sums + slot[0], entry, weight)
        elif stream.column_count < stream.capacity:
            sums = no_sums(&stream, j, 0, entry)
            add_entry(&sums, entry, weight)
            slot[0] = add_column(&stream, sums)
        stream.places[position] = slot[0]
    shared.column_count = stream.column_count


cdef bint sum_sparse_columns(Job* job, Stream* stream) noexcept nogil:
    """False without memory."""
    cdef Directory directory = Directory(NULL, LEAST_SLOT_BITS)
    cdef int64_t i, j, first, end
    for i in range(stream.centred_count):  # the chunk may lack them, and so uncentre them
        j = stream.centred[i]
        add_column(stream, no_sums(stream, j, table_column(stream, j).centre, 0))
    for i in range(stream.matrix.rows):
        first, end = row_start(&stream.matrix, i), row_start(&stream.matrix, i + 1)
        if not make_room(job, stream, &directory, end - first):
            return False
        if row_weight(stream, i):
            sum_sparse_row(stream, directory, first, end, row_weight(stream, i))
    return True


cdef inline void prefetch_column(const Stream* stream, int64_t place) noexcept nogil:
    prefetch(table_column(stream, stream.sums[min(place, stream.column_count - 1)].column))


cdef Status take_in_chunk(Job* job, Stream* stream) noexcept nogil:
    """Copies each column that the chunk will change, and takes the chunk into its units."""
    cdef int64_t row, place
    cdef double weight = 0
    for row in range(stream.matrix.rows):
        weight += row_weight(stream, row)
    stream.column_count = 0
    add_column(stream, no_sums(stream, stream.matrix.width, 0, 0))
    copy_column(stream, table_column(stream, stream.matrix.width), copied_column(stream, 0))
    if not stream.matrix.starts:
        sum_dense_columns(stream)
    elif not sum_sparse_columns(job, stream):
        return NO_MEMORY
    for place in range(1, stream.column_count):
        prefetch_column(stream, place + COLUMNS_AHEAD)
        if not rescale_column(stream, place, weight):
            stream.faulty_column = stream.sums[place].column
            return NOT_FINITE
    stream.tally.weight += weight
    return OK


cdef void swap_copies(Stream* stream) noexcept nogil:
    """Exchanges the copies with the table's columns, which the caller may then put back."""
    cdef int64_t place, i, fields = column_bytes(stream) // sizeof(double)
    cdef double* kept
    cdef double* copy
    stream.has_centres = False
    for place in range(stream.column_count):
        prefetch_column(stream, place + COLUMNS_AHEAD)
        stream.has_centres |= copied_column(stream, place).centre != 0
        kept = <double*>table_column(stream, stream.sums[place].column)
        copy = <double*>copied_column(stream, place)
        for i in range(fields):
            kept[i], copy[i] = copy[i], kept[i]
