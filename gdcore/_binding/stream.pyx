"""A stream's columns, as the kernels see them."""

from gdcore._binding.buffers cimport readable, row_numbers, writable
from gdcore._binding.core cimport Call, address, solver_kernels
from gdcore._binding.problems cimport fill_matrix, fill_targets
from gdcore._kernels.interface cimport (
    BY_ROWS,
    DIVERGED,
    IN_ORDER,
    NOT_FINITE,
    OK,
    Job,
    Partition,
    Status,
)
from gdcore._kernels.stream.interface cimport ColumnSums, Stream, StreamCoef, StreamColumn
from libc.stdint cimport int64_t, uint32_t

import numpy as np

include "../_kernels/rules/adagrad_idle.pyx"

# Places in a row of the table. An output's value is the first of its own fields.
CENTRE, FACTOR, FILLED = range(3)
GAIN = 2  # among an output's fields
COLUMN_FIELDS = sizeof(StreamColumn) // sizeof(double)
OUTPUT_FIELDS = sizeof(StreamCoef) // sizeof(double)
LINE_FIELDS = 8  # in a cache line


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


cdef const double* by_column(str name, values, int64_t width) except? NULL:
    return <const double*>readable(name, values, np.float64, width)


cdef class NativeStream:
    """`learn` changes the table in place, and `undo` takes that back, however it ended."""

    cdef Stream stream
    cdef object table, penalty, copies, sums
    cdef bint has_learned

    def __init__(self, table, int64_t outputs, dict tally, penalty, bint unscaled):
        cdef Stream* stream = &self.stream
        cdef int64_t width = len(table) - 1
        if outputs < 1 or width < 0:
            raise ValueError("a stream needs an output, and a place for its intercepts")
        size = (width + 1) * (COLUMN_FIELDS + outputs * OUTPUT_FIELDS)
        self.table, self.penalty = table, penalty
        stream.table = <void*>readable("the stream's table", table, np.float64, size)
        stream.matrix.width, stream.targets.outputs, stream.tally = width, outputs, tally
        stream.l2, stream.l1, stream.factors_are_unscaled = penalty.l2, penalty.l1, unscaled
        stream.l2_factors = by_column("l2's factors", penalty.l2_factors, width)
        stream.l1_factors = by_column("l1's factors", penalty.l1_factors, width)
        if penalty.bounds is not None:
            stream.low = by_column("the lower bounds", penalty.bounds[0], width)
            stream.high = by_column("the upper bounds", penalty.bounds[1], width)

    @property
    def tally(self):
        return self.stream.tally

    @property
    def centred_columns(self):
        """After `learn`, those whose centre is not zero. A chunk changes every one of them."""
        changed = np.sort(self.changed_columns()[: None if self.stream.has_centres else 0])
        return changed[self.table[changed, CENTRE] != 0]

    cdef changed_columns(self):
        return self.sums[: self.stream.column_count, 0]

    def coefs(self, columns=None):
        """As (columns, outputs), in the user's units."""
        cdef int64_t count = self.stream.matrix.width
        if columns is not None:
            columns = row_numbers(columns, count)
            count = len(columns)
        coefs = np.empty((count, self.stream.targets.outputs))
        solver_kernels().read_stream(
            &self.stream, <const int64_t*>address(columns), count, <double*>address(coefs)
        )
        return coefs

    def learn(
        self, X, targets, dict tuning, *, bint intercept, centred, double inherited_weight,
        double weight_scale, double first_step, double wild_score, double mean_y,
        bint shuffle, seed, int64_t epoch,
    ):
        """Steps on each row. Returns their mean loss, each taken before its step."""
        cdef Stream* stream = &self.stream
        cdef int64_t rows = X.shape[0], width = X.shape[1], outputs = targets.outputs
        if width != stream.matrix.width or outputs != stream.targets.outputs or not rows:
            raise ValueError("the chunk does not have the stream's columns and outputs")
        writable("the stream's table", self.table, np.float64, self.table.size)
        fill_matrix(&stream.matrix, X)
        fill_targets(&stream.targets, targets, np.float64, rows)
        centred = row_numbers(centred, width)
        stream.centred, stream.centred_count = <const int64_t*>address(centred), len(centred)
        stream.single, stream.intercept, stream.tuning = X.dtype == np.float32, intercept, tuning
        stream.inherited_weight, stream.weight_scale = inherited_weight, weight_scale
        stream.first_step, stream.wild_score = first_step, wild_score
        stream.mean_y, stream.epoch = mean_y, epoch
        stream.partition = Partition(rows, rows, 1, 0, BY_ROWS if shuffle else IN_ORDER, seed)

        stream.loss_sum, stream.capacity = 0, min(width, X.size + len(centred)) + 1
        if len(centred) > width or stream.capacity >> 32:
            raise ValueError("a chunk must use fewer than 2³² columns, and list each once")
        self.copies = np.empty(stream.capacity * self.table.shape[1] + LINE_FIELDS)
        first = -<int64_t>address(self.copies) // <int64_t>sizeof(double) % LINE_FIELDS
        self.copies = self.copies[first : first - LINE_FIELDS].reshape(stream.capacity, -1)
        self.sums = np.empty((stream.capacity, sizeof(ColumnSums) // sizeof(int64_t)), np.int64)
        places = np.empty(X.size if stream.matrix.starts else 0, np.uint32)
        stream.copies, stream.sums = address(self.copies), <ColumnSums*>address(self.sums)
        stream.places = <uint32_t*>address(places)

        cdef Call call = Call()
        cdef Job* job = call.start(NULL, 1)
        cdef Status status
        with nogil:
            status = solver_kernels().learn_chunk(job, stream)
        self.has_learned = status == OK
        call.finish(status)
        if status == NOT_FINITE:
            raise ValueError(
                f"the squares of column {stream.faulty_column} of X overflow float64: rescale it"
            )
        if status == DIVERGED:
            raise ValueError(
                "the squares of a row's gradient overflow float64: rescale y, the offset or the "
                "weights"
            )
        return stream.loss_sum / (rows * weight_scale)

    def undo(self):
        if self.has_learned:
            self.table[self.changed_columns()] = self.copies[: self.stream.column_count]
