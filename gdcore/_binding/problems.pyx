# Objectives as the kernels see them.

CHANGED_INDICES = "the indices of X were changed after the objective was made; make it again"


cdef object float_type(array):
    return np.float32 if array.dtype == np.float32 else np.float64


cdef int fill_matrix(Matrix* matrix, object X) except -1:
    """From a C-ordered array or a CSR matrix. Only `is_canonical` reads all the indices."""
    matrix.rows, matrix.width = X.shape
    if isinstance(X, np.ndarray):
        matrix.values = readable("X", X, float_type(X), matrix.rows * matrix.width)
        matrix.starts = matrix.columns = NULL
        return 0
    values, starts = X.data, X.indptr
    matrix.wide = starts.itemsize == 8
    index_type = np.int64 if matrix.wide else np.int32
    matrix.starts = readable("X.indptr", starts, index_type, matrix.rows + 1)
    matrix.columns = readable("X.indices", X.indices, index_type, values.size)
    matrix.values = readable("X.data", values, float_type(values), values.size)
    if starts[0] != 0 or starts[matrix.rows] != values.size:
        raise ValueError(CHANGED_INDICES)
    return 0


def is_canonical(X):
    """Whether the indices of a CSR matrix are in range and in order."""
    cdef Matrix matrix
    cdef bint canonical
    fill_matrix(&matrix, X)
    with nogil:
        canonical = kernels_for(8).is_canonical(&matrix, 0)
    return canonical


cdef Loss named_loss(str name, double parameter) except *:
    cdef Loss loss
    if not kernels_for(8).find_loss(name.encode(), &loss):
        raise ValueError(f"there is no kernel for the loss {name!r}")
    return Loss(loss.kind, parameter, NULL)


cdef int fill_loss(Loss* loss, object given) except -1:
    """The caller keeps `given` alive, since a custom loss owns its code."""
    if (capsule := given._capsule) is None:
        loss[0] = named_loss(given._name, given._parameter)
    else:
        loss[0] = Loss(0, 0, <const CustomLoss*>PyCapsule_GetPointer(capsule, "CustomLoss"))
    return 0


def describe_loss(str name, double parameter):
    """The numbers of a loss's support, link, shape and dispersion, and whether it is convex."""
    cdef Loss loss = named_loss(name, parameter)
    cdef LossInfo info = kernels_for(8).describe_loss(&loss)
    return <int>info.support, <int>info.link, <int>info.shape, <int>info.dispersion, info.convex


def apply_loss(given, z, y):
    """Each row's loss, and its slope and curvature in each score. Softmax's curvature is left 0.

    All are float64. z, the slopes and the curvatures have a row for each output.
    """
    cdef Loss loss
    fill_loss(&loss, given)
    outputs, rows = z.shape
    if outputs < 1 or (outputs > 1 and not given._multiclass):
        raise ValueError(f"the loss {given!r} cannot take {outputs} scores for a row")
    value, slope, curvature = np.empty(rows), np.empty(z.shape), np.zeros(z.shape)
    cdef Scores scores = Scores(
        doubles("z", z, z.size), doubles("y", y, rows), rows, outputs, rows,
        address(value), address(slope), address(curvature),
    )
    with nogil:
        kernels_for(8).apply_loss(&loss, &scores)
    return value, slope, curvature


cdef int fill_targets(Targets* targets, object given, object dtype, int64_t rows) except -1:
    fill_loss(&targets.loss, given.loss)
    targets.outputs = given.outputs
    targets.tabular = given.y.ndim == 2
    targets.y = readable("y", given.y, dtype, rows * (targets.outputs if targets.tabular else 1))
    targets.weights = readable("sample_weight", given.weights, dtype, rows)
    targets.offset = readable("offset", given.offset, dtype, rows * targets.outputs)
    return 0


def verify_data(X, targets, bint indices):
    """Refuses arrays that their owner has resized or, if `indices`, whose indices went wrong."""
    cdef Matrix matrix
    cdef Targets unused
    fill_matrix(&matrix, X)
    fill_targets(&unused, targets, X.dtype, matrix.rows)
    for name, array in (targets.unrounded or {}).items():
        doubles(name, array, getattr(targets, name).size)
    if indices and matrix.starts and not is_canonical(X):
        raise ValueError(CHANGED_INDICES)


cdef object fill_penalty(Penalty* penalty, given, dtype):
    """Sets all but the count. Returns the factors, for the caller to keep alive."""
    penalty.l2, penalty.l1, penalty.l2_factors, penalty.l1_factors = given.l2, given.l1, NULL, NULL
    if given.l2_factors is None and given.l1_factors is None:
        return None
    # The strengths are multiplied in here, as a factor alone might overflow float32.
    l2, l1 = [each.astype(dtype, copy=False) for each in given.strengths(penalty.count)]
    if given.l2 and given.l2_factors is not None:
        penalty.l2, penalty.l2_factors = 1, readable("l2", l2, dtype, penalty.count)
    if given.l1 and given.l1_factors is not None:
        penalty.l1, penalty.l1_factors = 1, readable("l1", l1, dtype, penalty.count)
    return l2, l1


def penalty_value(given, coefs):
    cdef Penalty penalty
    penalty.count, dtype = coefs.size, float_type(coefs)
    _factors = fill_penalty(&penalty, given, dtype)
    cdef const void* x = readable("x", coefs, dtype, penalty.count)
    return kernels_for(coefs.itemsize).penalty_value(&penalty, x)


cdef class NativeProblem:
    """A subclass calls `open`, and keeps its arrays alive in `owners`."""

    cdef const Kernels* kernels
    cdef Problem* problem
    cdef const Matrix* matrix  # null for a function
    cdef bint has_rows
    cdef public int64_t most_rows  # in one call of a function; 0 for any number
    cdef object dtype, owners, factors
    cdef Call call  # the latest, to which a Python function reports its error

    cdef int open(self, Problem* problem, like) except -1:
        self.problem, self.dtype = problem, float_type(like)
        self.kernels = kernels_for(like.dtype.itemsize)
        return 0

    cdef int open_data(self, Matrix* matrix, Targets* targets, X, given) except -1:
        fill_matrix(matrix, X)
        fill_targets(targets, given, self.dtype, matrix.rows)
        if matrix.rows < 1 or targets.outputs < 1:
            raise ValueError("a problem needs a row and an output")
        self.matrix, self.has_rows = matrix, True
        return 0

    cdef int set_penalty(self, penalty) except -1:
        self.factors = fill_penalty(&self.problem.penalty, penalty, self.dtype)
        return 0

    cdef Call begin(self, int threads):
        call = self.call = start_call(self.problem, threads)
        return call

    cdef const void* point(self, x) except NULL:
        if x is None:
            raise TypeError("x must be an array")
        return readable("x", x, self.dtype, self.problem.size)

    cdef int verify_rows(self, const Batch* batch) except -1:
        """A batch's own CSR indices are verified, as a pass over all of X would outweigh it."""
        cdef int64_t i
        if not batch.count:
            raise ValueError("rows is empty")
        for i in range(batch.count if self.matrix and self.matrix.starts else 0):
            if not self.kernels.rows_are_canonical(self.matrix, batch.rows[i], batch.rows[i] + 1):
                raise ValueError(CHANGED_INDICES)
        return 0

    def evaluate(self, x, rows, gradient, int threads):
        """The mean loss over `rows`, or all if None, and the penalty.

        Unless None, `gradient` is filled, with L2's part but not L1's.
        """
        cdef Call call = self.begin(threads)
        cdef Batch batch = Batch(NULL, self.problem.rows, self.problem.rows)
        if rows is not None:
            rows = row_numbers(rows, self.problem.rows)
            batch = Batch(<const int64_t*>address(rows), len(rows), len(rows))
            self.verify_rows(&batch)
        cdef void* out = writable("the gradient", gradient, self.dtype, self.problem.size)
        cdef Evaluation evaluation = Evaluation(self.point(x), batch, 0, 0, out)
        call.job.most_rows = max(self.most_rows, 0)
        with nogil:
            call.finish(self.kernels.evaluate(&call.job, &evaluation))
        return evaluation.value, evaluation.penalty

    def variance(self, x, int threads):
        """Of the rows' gradients, for a linear model or a network."""
        cdef Call call = self.begin(threads)
        cdef const void* point = self.point(x)
        cdef double variance = 0
        if not self.problem.variance:
            raise TypeError("a function has no kernel for the variance")
        with nogil:
            call.finish(self.problem.variance(&call.job, point, &variance))
        return variance


cdef class LinearProblem(NativeProblem):
    cdef Linear linear

    def __init__(self, X, targets, bint intercept, penalty):
        self.owners = X, targets
        self.open(&self.linear.problem, X)
        self.open_data(&self.linear.matrix, &self.linear.targets, X, targets)
        self.linear.intercept = intercept
        self.kernels.bind_linear(&self.linear)
        self.set_penalty(penalty)
