# A stream's columns, as the kernels see them.

include "../_kernels/rules/adagrad_idle.pyx"

COLUMN_FIELDS = sizeof(StreamColumn) // sizeof(double)
OUTPUT_FIELDS = sizeof(StreamCoef) // sizeof(double)
INTERCEPTS = 1  # the slot of their record

cdef enum:
    SORTED_WIDTH = 128  # columns for each entry, from which a sort beats a number for each column


def decay_adagrad(values, sums, counts, double lr, double decay, double eps):
    """Takes so many idle steps on each coefficient and its sum of squares, in place."""
    cdef int64_t i, size = len(values)
    cdef double* x = <double*>writable("x", values, np.float64, size)
    cdef double* squares = <double*>writable("the squares", sums, np.float64, size)
    cdef const int64_t* steps = <const int64_t*>readable("the steps", counts, np.int64, size)
    cdef AdagradCoef coef
    for i in range(size):
        coef = decay_idly(AdagradCoef(x[i], squares[i]), steps[i], lr, decay, eps)
        x[i], squares[i] = coef.x, coef.squares


def distinct_columns(indices, int64_t width):
    """Those among the indices, in any order, and the place among them of each index."""
    cdef int64_t i, size = len(indices)
    if width > min(SORTED_WIDTH * size, INT32_MAX):
        columns = np.unique(indices)
        return columns.astype(np.int64), columns.searchsorted(indices).astype(np.uint32)
    indices, numbers = np.ascontiguousarray(indices, np.int32), np.zeros(width, np.uint32)
    columns, places = np.empty(size, np.uint32), np.empty(size, np.uint32)
    cdef const uint32_t* index = <const uint32_t*>address(indices)
    cdef uint32_t* number = <uint32_t*>address(numbers)  # of each column: its place, plus 1
    cdef uint32_t* column = <uint32_t*>address(columns)
    cdef uint32_t* place = <uint32_t*>address(places)
    cdef uint32_t j, count = 0
    for i in range(size):
        j = index[i]
        if j >= width:
            raise ValueError(CHANGED_INDICES)
        if not number[j]:
            column[count] = j
            number[j] = count = count + 1
        place[i] = number[j] - 1
    return columns[:count].astype(np.int64), places


cdef const double* by_column(str name, values, int64_t width) except? NULL:
    return <const double*>readable(name, values, np.float64, width)


cdef int fill_stream(Stream* stream, given, columns, records, int64_t intercepts) except -1:
    """From an `ImplicitStream`, for some of its columns. The intercepts have that record."""
    penalty, table = given.penalty, given.table
    cdef int64_t width = len(table.slots), fields = table.records.shape[1]
    memset(stream, 0, sizeof(Stream))
    stream.columns = <const int64_t*>readable("the columns", columns, np.int64, len(columns))
    stream.column_count, stream.targets.outputs = len(columns), table.outputs
    stream.table = <void*>readable("the records", records, np.float64, len(records) * fields)
    stream.record_bytes, stream.has_extremes = fields * sizeof(double), table.has_extremes
    stream.intercepts = <StreamColumn*>(<double*>stream.table + intercepts * fields)
    stream.tally, stream.factors_are_unscaled = given.tally, given.unscaled_factors
    stream.l2, stream.l1 = penalty.l2, penalty.l1
    stream.l2_factors = by_column("l2's factors", penalty.l2_factors, width)
    stream.l1_factors = by_column("l1's factors", penalty.l1_factors, width)
    if penalty.bounds is not None:
        stream.low = by_column("the lower bounds", penalty.bounds[0], width)
        stream.high = by_column("the upper bounds", penalty.bounds[1], width)
    return 0


def read_coefs(given, columns):
    """Of some columns, as (columns, outputs) in the user's units."""
    cdef Stream stream
    columns = row_numbers(columns, len(given.table.slots))
    fill_stream(&stream, given, columns, given.table.records, INTERCEPTS)
    slots, coefs = given.table.slots.take(columns), np.empty((len(columns), given.table.outputs))
    solver_kernels().read_stream(&stream, <const uint32_t*>address(slots), <double*>address(coefs))
    return coefs


def learn_chunk(given, columns, records, X, places, targets, dict settings):
    """Steps on each row, in the `records` of the `columns` and of the intercepts. Returns the new
    tally, and the sum of the rows' losses. `places` are as from `distinct_columns`."""
    cdef Stream stream
    cdef int64_t rows = X.shape[0]
    has_places = places is not None or (isinstance(X, np.ndarray) and X.shape[1] == len(columns))
    if not has_places or (len(records), targets.outputs) != (len(columns) + 1, given.table.outputs):
        raise ValueError("the chunk does not have the stream's columns and outputs")
    fill_stream(&stream, given, columns, records, len(columns))
    fill_matrix(&stream.matrix, X)
    fill_targets(&stream.targets, targets, np.float64, rows)
    stream.places = <const uint32_t*>readable("the places", places, np.uint32, X.size)
    stream.single, stream.settings = X.dtype == np.float32, settings
    order = BY_ROWS if settings["shuffle"] else IN_ORDER
    stream.partition = Partition(rows, rows, 1, 0, order, settings["seed"])

    cdef Call call = Call()
    cdef Job* job = call.start(NULL, 1)
    cdef Status status
    with nogil:
        status = solver_kernels().learn_chunk(job, &stream)
    call.finish(status)
    if status == NOT_FINITE:
        raise ValueError(
            f"the squares of column {stream.faulty_column} of X overflow float64: rescale it"
        )
    if status == DIVERGED:
        raise ValueError(
            "the squares of a row's gradient overflow float64: rescale y, the offset or the weights"
        )
    return stream.tally, stream.loss_sum
