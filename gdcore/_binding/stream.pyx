# A stream's columns, as the kernels see them.

include "../_kernels/rules/adagrad_idle.pyx"

COLUMN_FIELDS = sizeof(StreamColumn) // sizeof(double)
OUTPUT_FIELDS = sizeof(StreamCoef) // sizeof(double)
INTERCEPTS = 1  # the slot of their record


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


def distinct_columns(indices, slots):
    """Those among some checked indices, their `slots`, and the place among them of each index."""
    cdef ColumnList found
    cdef int64_t width = len(slots), most = min(len(indices), width)
    found.size, found.wide = len(indices), indices.itemsize == 8
    found.indices = readable("X.indices", indices, np.int64 if found.wide else np.int32, found.size)
    columns, theirs = np.empty(most, np.int64), np.empty(most, np.uint32)
    places = np.empty(found.size, np.uint32)
    found.columns, found.slots = <int64_t*>address(columns), <uint32_t*>address(theirs)
    found.places = <uint32_t*>address(places)
    solver_kernels().list_columns(&found, <uint32_t*>writable("slots", slots, np.uint32, width))
    return columns[: found.count], theirs[: found.count], places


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
    if (len(records), targets.outputs) != (len(columns) + 1, given.table.outputs):
        raise ValueError("the chunk does not have the stream's outputs")
    fill_stream(&stream, given, columns, records, len(columns))
    fill_matrix(&stream.matrix, X)
    fill_targets(&stream.targets, targets, np.float64, rows)
    if stream.matrix.starts:
        stream.places = <const uint32_t*>readable("the places", places[: X.size], np.uint32, X.size)
    elif X.shape[1] != len(columns):
        raise ValueError("the chunk does not have the stream's columns")
    stream.single, stream.settings = X.dtype == np.float32, settings
    order = BY_ROWS if settings["shuffle"] else IN_ORDER
    stream.partition = Partition(rows, rows, 1, 0, order, settings["seed"])

    cdef Call call = start_call(NULL, 1)
    cdef Status status
    with nogil:
        status = call.finish(solver_kernels().learn_chunk(&call.job, &stream))
    if status == NOT_FINITE:
        raise ValueError(
            f"the squares of column {stream.faulty_column} of X overflow float64: rescale it"
        )
    if status == DIVERGED:
        raise ValueError(
            "the squares of a row's gradient overflow float64: rescale y, the offset or the weights"
        )
    return stream.tally, stream.loss_sum
