"""A stream's columns, as the kernels see them."""

from gdcore._binding.buffers cimport readable, row_numbers, writable
from gdcore._binding.core cimport Call, address, solver_kernels
from gdcore._binding.problems cimport fill_matrix, fill_targets
from gdcore._kernels.interface cimport (
    BY_ROWS,
    DIVERGED,
    IN_ORDER,
    NOT_FINITE,
    Job,
    Partition,
    Status,
)
from gdcore._kernels.solver.stream.interface cimport Stream, StreamCoef, StreamColumn
from libc.stdint cimport int64_t

import numpy as np

include "../_kernels/rules/adagrad_idle.pyx"

# Places in a row of the table. An output's value is the first of its own fields.
CENTRE = 0
COLUMN_FIELDS = sizeof(StreamColumn) // sizeof(double)
OUTPUT_FIELDS = sizeof(StreamCoef) // sizeof(double)


def decay_adagrad(
    double[::1] x, double[::1] squares, const int64_t[::1] steps,
    double lr, double decay, double eps,
):
    """Takes so many idle steps on each coefficient, in place."""
    cdef AdagradCoef coef
    cdef int64_t i
    for i in range(len(x)):
        coef = decay_idly(AdagradCoef(x[i], squares[i]), steps[i], lr, decay, eps)
        x[i], squares[i] = coef.x, coef.squares


cdef const double* by_column(str name, values, int64_t width) except? NULL:
    return <const double*>readable(name, values, np.float64, width)


cdef class NativeStream:
    """`learn` changes the table in place, and `undo` takes that back, however it ended."""

    cdef Stream stream
    cdef object table, penalty, saved, saved_columns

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
    def changed_columns(self):
        """Those of the last chunk, without the intercepts' place."""
        return self.saved_columns[1 : self.stream.saved_count]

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

        stream.saved_count, stream.loss_sum = 0, 0
        stream.capacity = min(width, X.size + len(centred)) + 1
        self.saved = np.empty((stream.capacity, self.table.shape[1]))
        self.saved_columns = np.empty(stream.capacity, np.int64)
        stream.saved = address(self.saved)
        stream.saved_columns = <int64_t*>address(self.saved_columns)

        cdef Call call = Call()
        cdef Job* job = call.start(NULL, 1)
        cdef Status status
        with nogil:
            status = solver_kernels().learn_chunk(job, stream)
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
        if count := self.stream.saved_count:
            self.table[self.saved_columns[:count]] = self.saved[:count]
