# Passes over one block of a linear model's rows, in float64 whatever X holds.

from gdcore._kernels.solver.passes cimport interface as passes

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
        vector = np.zeros(x.size)
        vector[-self.rows.targets.outputs :] = thresholds
        return self.answer(kind=passes.EACH_TARGET, x=x, vector=vector)

    def hessian(self, x, shift, bint convex):
        """Over each output's coefficients and intercept in turn."""
        request = dict(kind=passes.HESSIAN, x=x, shift=shift, coupled=True)
        upper = self.answer(part=passes.POSITIVE_PART, **request)
        if not convex:
            upper -= self.answer(part=passes.NEGATIVE_PART, **request)
        upper = upper.reshape(x.size, x.size)
        return upper + upper.T - np.diag(upper.diagonal())

    def answer(
        self, *, int kind, x=None, start=None, double length=0, double smoothing=0, double unit=1,
        shift=None, int part=0, bint coupled=False, columns=None, double sampled=1, scale=None,
        basis=None, double rounding=0, int64_t leading=0, points=None, vector=None,
        bint if_rounded=False,
    ):
        """The keywords are the members of a ``Request``."""
        cdef int64_t outputs = self.rows.targets.outputs, width = self.rows.matrix.width
        cdef Request request
        request.kind, request.part, request.coupled = kind, part, coupled
        request.length, request.smoothing, request.unit = length, smoothing, unit
        request.sampled, request.rounding, request.if_rounded = sampled, rounding, if_rounded
        request.x = doubles("x", x, outputs * (width + 1))
        request.start = doubles("start", start, outputs * (width + 1))
        request.vector = doubles("vector", vector, outputs * (width + 1))
        request.shift = doubles("shift", shift, width + 1)
        request.scale = doubles("scale", scale, width + 1)
        columns = None if columns is None else row_numbers(columns, width)
        request.columns = <const int64_t*>address(columns)
        request.count = width if columns is None else len(columns)
        request.leading, request.levels = min(max(leading, 0), request.count), 0
        request.basis = doubles("basis", basis, (request.count + 1) ** 2)
        request.points = doubles("points", points, (request.count + 2) * passes.BATCH)
        request.size = solver_kernels().answer_size(&request, outputs, width)
        out = np.empty(request.size)
        cdef double* sums = <double*>address(out)
        cdef Call call = start_call(NULL, self.threads)
        with nogil:
            call.finish(solver_kernels().answer(&call.job, &self.rows, &request, sums))
        return out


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
