# Passes over one block of a linear model's rows, in float64 whatever X holds.

from gdcore._kernels.solver.passes cimport interface as passes
from gdcore._kernels.solver.passes.interface cimport Request, RowBlock

PassKind = IntEnum(
    "PassKind",
    {"DIAGONAL": passes.DIAGONAL, "GRADIENT": passes.GRADIENT, "HESSIAN": passes.HESSIAN},
)


cdef class RowPasses:
    """The targets' arrays are float64. Answers are weighted sums over the rows, times `share`.

    A point x always has intercepts. A `shift` is subtracted from each row of X, with a 1 appended:
    its last entry must be 0.
    """

    cdef RowBlock rows
    cdef object owners
    cdef int threads

    def __init__(self, X, targets, double share, int threads, weights=None):
        """Without `targets` it gives only moments, under the `weights`."""
        cdef RowBlock* rows = &self.rows
        self.owners, self.threads = (X, targets, weights), threads
        fill_matrix(&rows.matrix, X)
        if targets is None:
            rows.targets.outputs = 1
            rows.targets.weights = readable("weights", weights, np.float64, rows.matrix.rows)
        else:
            fill_targets(&rows.targets, targets, np.float64, rows.matrix.rows)
        rows.single, rows.share = X.dtype.itemsize == 4, share
        solver_kernels().open_rows(rows)

    def __dealloc__(self):
        solver_kernels().close_rows(&self.rows)

    def moments(self, shift):
        """Of the shifted rows and of their squares."""
        return self.answer(kind=passes.MOMENTS, shift=shift).reshape(2, -1)

    def loss(self, x):
        return self.answer(kind=passes.GRADIENT, x=x)[passes.TRUE_LOSS]

    def each_target(self, x, thresholds):
        """For least squares on several: the gradient, each one's loss, and the weight of its rows
        whose residuals exceed its threshold."""
        vector = np.concatenate([np.zeros(x.size - len(thresholds)), thresholds])
        return self.answer(kind=passes.EACH_TARGET, x=x, vector=vector)

    def hessian(self, x, shift, bint convex):
        """Its upper triangle, over each output's coefficients and intercept in turn."""
        request = dict(kind=passes.HESSIAN, x=x, shift=shift, coupled=True)
        total = self.answer(part=passes.POSITIVE_PART, **request)
        if not convex:
            total -= self.answer(part=passes.NEGATIVE_PART, **request)
        return total.reshape(x.size, x.size)

    def answer(
        self, *, int kind, x=None, start=None, double length=0, double smoothing=0, double unit=1,
        shift=None, int part=0, bint coupled=False, columns=None, double sampled=1, scale=None,
        basis=None, double rounding=0, int64_t leading=0, points=None, vector=None,
        bint if_rounded=False,
    ):
        """The keywords are the members of a ``Request``."""
        cdef int64_t outputs = self.rows.targets.outputs, entries = self.rows.matrix.width + 1
        cdef Request request
        request.levels, request.if_rounded = 0, if_rounded
        request.kind, request.part, request.coupled = kind, part, coupled
        request.length, request.smoothing, request.unit = length, smoothing, unit
        request.sampled, request.rounding = sampled, rounding
        request.x = <const double*>readable("x", x, np.float64, outputs * entries)
        request.start = <const double*>readable("start", start, np.float64, outputs * entries)
        request.vector = <const double*>readable("vector", vector, np.float64, outputs * entries)
        request.shift = <const double*>readable("shift", shift, np.float64, entries)
        request.scale = <const double*>readable("scale", scale, np.float64, entries)
        if columns is not None:
            columns = row_numbers(columns, entries - 1)
        request.columns = <const int64_t*>address(columns)
        request.count = entries - 1 if columns is None else len(columns)
        request.basis = <const double*>readable(
            "basis", basis, np.float64, (request.count + 1) ** 2
        )
        request.leading = min(max(leading, 0), request.count)
        request.points = <const double*>readable(
            "points", points, np.float64, (request.count + 2) * passes.BATCH
        )
        request.size = solver_kernels().answer_size(&request, outputs, entries - 1)
        out = np.empty(request.size)
        cdef double* sums = <double*>address(out)
        cdef Call call = Call()
        cdef Job* job = call.start(NULL, self.threads)
        cdef Status status
        with nogil:
            status = solver_kernels().answer(job, &self.rows, &request, sums)
        call.finish(status)
        return out


cdef object copied(const void* values, Py_ssize_t size, dtype=np.float64):
    if not values:
        return None
    array = np.empty(size, dtype)
    memcpy(address(array), values, array.nbytes)
    return array


cdef dict describe(const Request* request, Py_ssize_t outputs, Py_ssize_t width):
    """A request as the keywords of `answer`, which can be sent to another process."""
    return dict(
        kind=request.kind,
        x=copied(request.x, outputs * (width + 1)),
        start=copied(request.start, outputs * (width + 1)),
        vector=copied(request.vector, outputs * (width + 1)),
        if_rounded=request.if_rounded,
        length=request.length,
        smoothing=request.smoothing,
        unit=request.unit,
        rounding=request.rounding,
        shift=copied(request.shift, width + 1),
        part=request.part,
        coupled=request.coupled,
        columns=copied(request.columns, request.count, np.int64),
        sampled=request.sampled,
        scale=copied(request.scale, width + 1),
        basis=copied(request.basis, (request.count + 1) ** 2),
        leading=request.leading,
        points=copied(request.points, (request.count + 2) * passes.BATCH),
    )
